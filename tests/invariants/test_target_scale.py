"""Results do not depend on the offset or the scale of a regression target."""

import pytest

import fecli
from tests.invariants.exceptions import assert_invariant
from tests.invariants.helpers import (
    ROUNDING_TOLERANCE,
    list_cases,
    make_table,
    make_train_and_test,
    parametrize_cases,
    predict_test_rows,
)

OFFSET = 1e8
"""In standard deviations. float64 then holds the target exactly, and float32 holds none of its variation."""


def draw_transformations(rng):
    """Return the (scale, offset) of a tiny unit, and of a large unit with a distant origin."""
    large_scale = 2.0 ** rng.integers(20)
    return [(10 ** rng.uniform(-15, -9), 0), (large_scale, rng.choice([-1, 1]) * OFFSET * large_scale)]


@parametrize_cases(list_cases(tasks=["regression"]))
def test_predictions_follow_target_offset_and_scale(case, rng):
    train, test = make_train_and_test(rng, case.task)
    expected = predict_test_rows(case, train, test)
    for scale, offset in draw_transformations(rng):
        actual = predict_test_rows(case, *(table.assign(y=table.y * scale + offset) for table in (train, test)))
        assert_invariant("target scale", case, (actual - offset) / scale, expected, test)


def test_cross_validation_scores_follow_target_offset_and_scale(rng):
    table = make_table(rng, "regression", 120)
    expected = fecli.evaluate(table, folds=3, jobs=1).iloc[0]
    for scale, offset in draw_transformations(rng):
        actual = fecli.evaluate(table.assign(y=table.y * scale + offset), folds=3, jobs=1).iloc[0]
        assert [actual.r2, actual.rmse / scale] == pytest.approx([expected.r2, expected.rmse], abs=ROUNDING_TOLERANCE)


def test_gate_follows_target_offset_and_scale(fecli, rng):
    table = make_table(rng, "regression", 120)
    table.to_csv("table.csv", index=False)
    rmse = float(fecli("evaluate table.csv --runs 1").rows[0]["rmse"])
    for scale, offset in draw_transformations(rng):
        table.assign(y=table.y * scale + offset).to_csv("table.csv", index=False)
        fecli(f"evaluate table.csv --runs 1 --max rmse={1.01 * rmse * scale}")
        fecli(f"evaluate table.csv --runs 1 --max rmse={0.99 * rmse * scale}", code=3)
