import numpy as np
import pytest

from fecli import estimators
from fecli.preprocessing.feature_ranks import rank_numeric_features
from tests.helpers import make_dataset


def test_rank_numeric_features_gives_dense_ranks_and_keeps_missing_values():
    X = np.array([[-3.0], [np.nan], [1e-200], [-3.0], [0.0]])
    ranked = rank_numeric_features(make_dataset(X, np.zeros(5, int)))
    np.testing.assert_array_equal(ranked.values[:, 0], [1, np.nan, 3, 1, 2])


@pytest.mark.parametrize("sampler", [estimators.Coreset, estimators.Condense])
def test_sample_is_invariant_to_feature_offset_and_unit(sampler):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3)).round(2)
    y = X[:, 0] * X[:, 1] + rng.normal(size=1500)
    expected = sampler(rows=500).fit(X, y).sample_indices_
    np.testing.assert_array_equal(sampler(rows=500).fit(X * [1e-60, 1, 3] + [0, 1e9, 7], y).sample_indices_, expected)
