import numpy as np
import pytest

from fecli.estimators import Boost
from tests.helpers import make_blobs
from tests.learners.helpers import fit_learner, fit_lightgbm, predict_probabilities


@pytest.mark.parametrize("class_sizes", [(700, 600), (700, 600, 500)])
def test_boost_probabilities_match_lightgbm(class_sizes):
    X, y = make_blobs(class_sizes)
    X[::7, 1] = np.nan
    np.testing.assert_allclose(Boost().fit(X, y).predict_proba(X), fit_lightgbm(X, y).predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("exponent_range", [(40, 120), (0, 300)])
@pytest.mark.parametrize("sign", [1, -1])
def test_boost_on_p_values_matches_boost_on_their_logarithms(exponent_range, sign):
    exponents = np.random.default_rng(0).uniform(*exponent_range, (300, 1))
    y = (exponents[:, 0] > 100).astype(int)
    X = sign * 10**-exponents
    expected = predict_probabilities(fit_learner("boost:rounds=10", -sign * exponents, y), -sign * exponents)
    predictor = fit_learner("boost:rounds=10", X, y)
    np.testing.assert_array_equal(predictor.compute_scores(X), predictor.to_serializable().compute_scores(X))
    assert np.abs(predict_probabilities(predictor, X) - expected).mean() < 0.01


@pytest.mark.parametrize("unit", [1e-200, 1e-40, 1e200])
def test_boost_does_not_depend_on_feature_unit(unit):
    X, y = make_blobs()
    expected = fit_learner("boost:rounds=10", X, y).compute_scores(X)
    np.testing.assert_allclose(fit_learner("boost:rounds=10", X * unit, y).compute_scores(X * unit), expected)


@pytest.mark.parametrize("offset", [-1e9, 0, 273.15])
def test_boost_imputes_mean_only_if_training_column_is_complete(offset):
    X = np.linspace(-1, 1, 200)[:, None]
    y = (np.abs(X[:, 0] - 0.1) < 0.4).astype(int)
    missing = np.full((1, 1), np.nan)
    complete = fit_learner("boost:rounds=20", X + offset, y)
    for predictor in (complete, complete.to_serializable()):
        assert predict_probabilities(predictor, missing)[0, 1] > 0.8
    incomplete = fit_learner("boost:rounds=20", np.where(X > 0.7, np.nan, X + offset), y)
    assert predict_probabilities(incomplete, missing)[0, 1] < 0.2
