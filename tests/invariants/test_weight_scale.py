"""Results do not depend on the scale of relative weights: non-integers, or integers too large to be row counts."""

import numpy as np
import pandas as pd
import pytest

import fecli
from fecli.errors import UsageError
from tests.invariants.exceptions import assert_invariant
from tests.invariants.helpers import (
    ROUNDING_TOLERANCE,
    list_cases,
    make_table,
    make_train_and_test,
    parametrize_cases,
    predict_test_rows,
)


def draw_weights(rng, row_count):
    """Return non-integer weights, and the same weights as large integers, as small fractions or with a mean near 40."""
    integers = rng.integers(2_000, 30_000, row_count)
    return integers / 10_000, [integers * 25, integers * 1e-9, integers / 400]


@parametrize_cases(list_cases())
def test_predictions_are_invariant_to_weight_scale(case, rng):
    train, test = make_train_and_test(rng, case.task)
    weights, scaled_weights = draw_weights(rng, len(train))

    def predict_with_weights(weights):
        return predict_test_rows(case, train.assign(w=weights), test.assign(w=1), weight="w")

    if not case.method_class.takes_weights:
        with pytest.raises(UsageError, match="weights"):
            predict_with_weights(weights)
        return
    actual = predict_with_weights(scaled_weights[0] if case.is_regression else scaled_weights[rng.integers(1, 3)])
    assert_invariant("weight scale", case, actual, predict_with_weights(weights), test)


@pytest.mark.parametrize(("task", "metric"), [("binary", "log_loss"), ("multiclass", "auc"), ("regression", "mae")])
def test_cross_validation_scores_are_invariant_to_weight_scale(task, metric, rng):
    table = make_table(rng, task, 120)
    weights, scaled_weights = draw_weights(rng, len(table))
    expected, *results = (
        fecli.evaluate(table.assign(w=column), weight="w", target="y", metric=metric, folds=3, jobs=1)
        for column in (weights, *scaled_weights)
    )
    for actual in results:
        pd.testing.assert_frame_equal(actual, expected, atol=ROUNDING_TOLERANCE)


def test_confidence_intervals_are_invariant_to_weight_scale(fecli, rng):
    table = make_table(rng, "binary", 120)
    weights, scaled_weights = draw_weights(rng, len(table))
    intervals = []
    for column in (weights, *scaled_weights):
        table.assign(w=column).to_csv("table.csv", index=False)
        report = fecli("evaluate table.csv --target y --weight w --runs 1 --format markdown").out
        intervals.append(pd.Series([report]).str.findall(r"[\d.]+ \(\d+ to \d+\)")[0])
    assert intervals[0]
    np.testing.assert_array_equal(intervals[1:], [intervals[0]] * len(scaled_weights))
