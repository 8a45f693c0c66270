"""Integer weights are row counts: they give the results of the table with each row repeated that many times."""

import re

import numpy as np
import pandas as pd
import pytest

import fecli
from tests.invariants.exceptions import assert_invariant
from tests.invariants.helpers import (
    ROUNDING_TOLERANCE,
    SCORE_TOLERANCE,
    TASKS,
    list_cases,
    make_table,
    make_train_and_test,
    parametrize_cases,
    predict_test_rows,
    repeat_rows,
)

FRACTION_TOLERANCE = 0.25
"""For a fraction near 0.9 in two samples of 40 rows: four standard deviations of the difference."""


def make_skewed_table(rng, task):
    """Return a table in which 100 rows have 91% of the weight, and the other 400 have the opposite target."""
    heavy_rows = make_table(rng, task, 100).assign(w=40)
    light_rows = make_table(rng, task, 400).assign(w=1)
    light_rows[["x0", "x1"]] *= -1
    return pd.concat([heavy_rows, light_rows]).sample(frac=1, random_state=rng, ignore_index=True)


@parametrize_cases(list_cases("fe", "classifier") + list_cases("sampler", tasks=["multiclass"]))
def test_weighted_fit_matches_fit_to_repeated_rows(case, rng):
    train, test = make_train_and_test(rng, case.task)
    train = train.assign(w=rng.integers(0, 4, len(train)))
    actual = predict_test_rows(case, train, test.assign(w=1), weight="w")
    assert_invariant("repeated rows", case, actual, predict_test_rows(case, repeat_rows(train), test), test)


@parametrize_cases(list_cases("sampler", tasks=["binary", "regression"]))
def test_weighted_sample_has_distribution_of_sample_of_repeated_rows(case, rng):
    table = make_skewed_table(rng, case.task)

    def compute_heavy_fractions(source, **keywords):
        """Return the fractions of the sample's rows, and of its weight, that come from the rows of weight 40."""
        sample = fecli.sample(source, target="y", sampler=case.name, rows=40, jobs=1, **keywords)
        is_heavy = sample.x3.isin(table.x3[table.w > 1])
        return [is_heavy.mean(), np.average(is_heavy, weights=sample.get("fecli_weight", sample.get("w")))]

    expected = compute_heavy_fractions(repeat_rows(table))
    assert compute_heavy_fractions(table, weight="w") == pytest.approx(expected, abs=FRACTION_TOLERANCE)


@pytest.mark.parametrize(
    ("task", "metric"),
    [("binary", "auc"), ("binary", "f1"), ("multiclass", "log_loss"), ("regression", "mae")],
)
def test_weighted_scores_match_scores_of_repeated_rows(task, metric, rng):
    train, test = (table.assign(w=rng.integers(0, 4, len(table))) for table in make_train_and_test(rng, task))
    keywords = {"target": "y", "metric": metric, "jobs": 1}
    actual = fecli.classify(train, test=test, weight="w", **keywords).attrs
    expected = fecli.classify(repeat_rows(train), test=repeat_rows(test), **keywords).attrs
    assert actual == pytest.approx(expected, abs=ROUNDING_TOLERANCE)


@pytest.mark.parametrize("task", TASKS)
def test_weighted_cross_validation_matches_repeated_rows(task, rng):
    table = make_table(rng, task, 200).assign(w=rng.integers(1, 6, 200))
    metric = "r2" if task == "regression" else "accuracy"
    actual = fecli.evaluate(table, target="y", weight="w", folds=4, jobs=1)[metric][0]
    assert actual == pytest.approx(fecli.evaluate(repeat_rows(table), folds=4, jobs=1)[metric][0], abs=SCORE_TOLERANCE)


def test_split_of_frequency_table_matches_split_of_repeated_rows(rng):
    """Each combination of categories is one row, so the model fails unless a split divides a row's count."""
    table = pd.MultiIndex.from_product([list("abcd"), list("efg"), ["no", "yes"]], names=["u", "v", "y"]).to_frame(
        False
    )
    is_majority = np.ravel([rng.permutation([True, False]) for _ in range(len(table) // 2)])
    table["w"] = np.where(is_majority, 80, 20)
    keywords = {"target": "y", "classifier": "tree", "runs": 3, "jobs": 1}
    actual = fecli.evaluate(table, weight="w", **keywords).accuracy[0]
    assert actual == pytest.approx(fecli.evaluate(repeat_rows(table), **keywords).accuracy[0], abs=SCORE_TOLERANCE)


@pytest.mark.parametrize("task", TASKS)
def test_weighted_report_matches_report_of_repeated_rows(fecli, task, rng):
    """The baseline, per-class metrics and confusion matrix are compared, without their confidence intervals."""
    train, test = (
        table.assign(w=rng.integers(1, 3, len(table)) + 3 * (table.x0 > 0.5))
        for table in make_train_and_test(rng, task)
    )

    def get_report_lines(train, test, flags=""):
        train.to_csv("train.csv", index=False)
        test.to_csv("test.csv", index=False)
        report = fecli("evaluate train.csv --test test.csv --target y --format markdown", flags).out
        lines = re.sub(r" \([-\d.]+ to [-\d.]+\)", "", report).splitlines()
        return [line.split() for line in lines if "baseline" in line or re.match(r"\| *(no|yes|k\d) ", line)]

    actual = get_report_lines(train, test, "--weight w")
    assert actual
    assert actual == get_report_lines(repeat_rows(train), repeat_rows(test))
