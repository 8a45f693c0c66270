"""Predictions do not depend on the unit of a feature: its scale and its origin."""

import pytest

from tests.helpers import ALL_EXTRACTORS
from tests.invariants.exceptions import assert_invariant
from tests.invariants.helpers import (
    MethodCase,
    list_cases,
    make_train_and_test,
    parametrize_cases,
    predict_test_rows,
)

OFFSET = 1e7
"""In standard deviations. It leaves float64 nine digits of the feature's variation, and float32 one."""


def assert_unit_invariance(case, rng, **keywords):
    """Compare the predictions of `case` after rescaling two features, and after adding `OFFSET` to a third."""
    tables = make_train_and_test(rng, case.task)
    expected = predict_test_rows(case, *tables, **keywords)
    small_scale, large_scale = 10 ** rng.uniform([-60, 6], [-40, 14])  # LightGBM reads a value below 1e-35 as zero
    scaled = [table.assign(x0=table.x0 * small_scale, x2=table.x2 * large_scale) for table in tables]
    assert_invariant("feature scale", case, predict_test_rows(case, *scaled, **keywords), expected, tables[1])
    shifted = [table.assign(x1=table.x1 + OFFSET) for table in tables]
    assert_invariant("feature origin", case, predict_test_rows(case, *shifted, **keywords), expected, tables[1])


@parametrize_cases(list_cases())
def test_predictions_are_invariant_to_feature_unit(case, rng):
    assert_unit_invariance(case, rng)


@pytest.mark.parametrize("learner", ["nb:density=gaussian", "knn", "svm", "tree"])
def test_combined_methods_are_invariant_to_feature_unit(learner, rng):
    sampler, extractor = rng.choice(["kdtree", "herding"]), rng.choice(ALL_EXTRACTORS)
    assert_unit_invariance(
        MethodCase("classifier", learner, "multiclass"), rng, sampler=sampler, size=0.7, fe=extractor
    )
