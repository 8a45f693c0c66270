import numpy as np
import scipy.linalg

from fecli import estimators
from tests.helpers import assert_same_axes


def test_par_on_regression_target_matches_sliced_inverse_regression_and_recovers_direction():
    X = np.random.default_rng(0).normal(size=(2000, 5))
    direction = np.array([2, -1, 0, 0, 1]) / 6**0.5
    y = np.exp(X @ direction) + 0.1 * np.random.default_rng(1).normal(size=2000)
    actual = estimators.PAR(components=2, shrinkage=0, scale="none").fit(X, y).components_.T
    actual /= np.linalg.norm(actual, axis=0)
    bin_means = np.array([X[indices].mean(axis=0) for indices in np.split(np.argsort(y), 10)]) - X.mean(axis=0)
    expected = scipy.linalg.eigh(bin_means.T @ bin_means / 10, np.cov(X.T, bias=True))[1][:, :-3:-1]
    assert_same_axes(actual, expected / np.linalg.norm(expected, axis=0))
    assert abs(actual[:, 0] @ direction) > 0.99
