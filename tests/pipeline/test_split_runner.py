"""Test rows do not leak into fitting."""

import numpy as np
import pytest

from tests.helpers import ALL_EXTRACTORS, CASES, write_csv


def test_extractors_score_near_baseline_on_noise(fecli):
    path = CASES / "noise_exposes_leakage.csv"
    sweep = fecli("sweep", path, f"--size 1 --runs 10 --classifier knn --fe {','.join(ALL_EXTRACTORS)}")
    auto_alpha = fecli("evaluate", path, "--fe srda --alpha auto --classifier knn")
    assert max(map(float, sweep.get_column("accuracy") + auto_alpha.get_column("accuracy"))) < 0.7


@pytest.mark.parametrize(
    "flags", ["--fe select:components=3", "--sampler condense:steps=2 --size 40% --classifier boost"]
)
def test_select_and_condense_score_at_baseline_on_noise(fecli, flags):
    write_csv("noise.csv", np.random.default_rng(0).normal(size=(300, 60)), np.arange(300) % 2)
    assert float(fecli("evaluate noise.csv --folds 4", flags).rows[0]["accuracy"]) == pytest.approx(0.5, abs=0.09)


@pytest.mark.parametrize("extractor", ["npar", "srda --alpha auto", "pca"])
def test_loadings_are_independent_of_test_rows(fecli, tmp_path, extractor):
    original_lines = fecli("sample glass --holdout 30% --format csv").out.splitlines()
    modified_lines = ["9,9,9,9,9,9,9,9,9,1,test" if line.endswith(",test") else line for line in original_lines]
    for name, lines in [("a", original_lines), ("b", modified_lines)]:
        command = f"extract --fe {extractor} --sampler herding --size 50% --loadings {name}.csv"
        fecli(command, stdin="\n".join(lines) + "\n")
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()
