"""The report of `fecli compare` on each factor, and on identical configurations."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
import scipy.stats

RUN_COUNT = 10
TEST_TRAIN_RATIO = 1 / 4
ACCURACY_GAINS = {"herding": 0.05, "npar": 0.1}


def make_trials(datasets=("a",), samplers=("random", "herding"), sizes=(0.5, 1), extractors=("pca", "npar")):
    """Return synthetic trials. As in a sweep, all samplers have the same score at size 100%."""
    rng = np.random.default_rng(0)
    rows = []
    for dataset, size, fe, run in itertools.product(datasets, sizes, extractors, range(RUN_COUNT)):
        base_accuracy = rng.normal(0.6 + ACCURACY_GAINS.get(fe, 0), 0.01)
        for sampler in samplers:
            gain = 0 if size == 1 else rng.normal(ACCURACY_GAINS.get(sampler, 0), 0.01)
            rows.append([dataset, sampler, size, fe, 0, "nb", run, base_accuracy + gain])
    return pd.DataFrame(rows, columns=["dataset", "sampler", "size", "fe", "alpha", "classifier", "run", "accuracy"])


def run_compare(fecli, trials, flags="--format markdown"):
    trials.to_csv("trials.csv", index=False)
    return fecli("compare trials.csv", flags)


def get_report_sections(fecli, trials, flags=""):
    text = run_compare(fecli, trials, f"--format markdown {flags}").out.replace("\\", "").replace("*", "")
    return dict(section.split("\n", 1) for section in text.split("### ")[1:])


def get_table_row(section, name):
    line = re.search(rf"^\| *{name} *\|(.*)\|$", section, re.MULTILINE)
    return [cell.strip() for cell in line[1].split("|")]


def test_report_starts_with_one_section_per_varying_factor(fecli):
    sections = get_report_sections(fecli, make_trials())
    assert list(sections) == ["Which sampler? a: 10 runs", "Which extractor? a: 10 runs", "a: 10 runs"]
    assert "herding is the best sampler: it significantly outperforms random." in sections["Which sampler? a: 10 runs"]
    assert "npar is the best extractor: it significantly outperforms pca." in sections["Which extractor? a: 10 runs"]


def test_factor_levels_are_tested_on_means_over_common_configs(fecli):
    trials = make_trials(samplers=("random", "kdtree"), sizes=(0.2, 0.5))
    unshared = make_trials(samplers=("random",), sizes=(0.1,)).assign(accuracy=0.1)
    section = get_report_sections(fecli, pd.concat([trials, unshared]))["Which sampler? a: 10 runs"]
    means = trials.pivot_table("accuracy", "run", "sampler")
    worse, better = means.mean().sort_values().index
    differences = means[better] - means[worse]
    t = differences.mean() / np.sqrt((1 / RUN_COUNT + TEST_TRAIN_RATIO) * differences.var())
    _, score, _, p, _ = get_table_row(section, worse)
    assert float(score) == pytest.approx(100 * means[worse].mean(), abs=0.05)
    assert float(p) == pytest.approx(2 * scipy.stats.t.sf(t, RUN_COUNT - 1), abs=0.0005)
    assert f"{better} ranks first, but is not significantly better than any other sampler." in section
    assert "the 4 configurations" in section


def test_loss_metric_ranks_ascending_and_names_nonsignificant_level(fecli):
    trials = make_trials(extractors=("pca", "par", "npar")).rename(columns={"accuracy": "log_loss"})
    section = get_report_sections(fecli, trials, "--metric log_loss")["Which extractor? a: 10 runs"]
    assert re.search(
        r"(pca|par) ranks first: .* outperforms npar, .* not significantly different from (par|pca)\.", section
    )


def test_factor_levels_are_compared_across_and_within_datasets(fecli):
    section = get_report_sections(fecli, make_trials("abcdefg"))["Which extractor? Across 7 datasets"]
    assert get_table_row(section, "pca")[3] == f"{2 / 2**7:.3f}"
    section = get_report_sections(fecli, make_trials("ab"))["Which extractor? Across 2 datasets"]
    assert "not significantly better than any other extractor" in section
    assert "npar outperforms pca on a and b." in section


def test_single_factor_has_no_factor_section(fecli):
    assert list(get_report_sections(fecli, make_trials(sizes=(0.5,), extractors=("pca",)))) == ["a: 10 runs"]


def test_factor_levels_without_common_config_are_not_compared(fecli):
    trials = make_trials(samplers=("random",), sizes=(1,))
    trials.loc[trials.fe == "npar", "classifier"] = "knn"
    assert "cannot be compared" in get_report_sections(fecli, trials)["Which classifier?"]


def test_identical_configs_are_listed_once(fecli):
    table, notes = get_report_sections(fecli, make_trials())["a: 10 runs"].rsplit("|", 1)
    assert "random 100% pca" in table
    assert "herding 100%" not in table
    assert "random 100% pca = herding 100% pca; random 100% npar = herding 100% npar." in notes
    result = run_compare(fecli, make_trials(), "--format csv")
    assert len(result.rows) == 6 * 5 / 2
    assert "random 100% pca = herding 100% pca" in result.err


def test_configs_that_differ_in_one_run_are_both_listed(fecli):
    trials = make_trials("ab")
    trials.loc[trials.index[-1], "accuracy"] += 0.001
    result = run_compare(fecli, trials, "--format csv")
    names = {*result.get_column("method"), *result.get_column("versus")}
    assert "herding 100% npar" in names
    assert "herding 100% pca" not in names


def test_report_states_when_all_methods_are_identical(fecli):
    trials = make_trials(sizes=(1,), extractors=("pca",))
    table, notes = get_report_sections(fecli, trials)["a: 10 runs"].rsplit("|", 1)
    assert "herding" not in table
    assert "in every run: random = herding." in notes
    assert run_compare(fecli, trials, "--format csv").get_column("verdict") == ["cannot be told apart"]
