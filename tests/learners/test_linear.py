import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from fecli import estimators
from tests.helpers import make_blobs


def test_linear_matches_sklearn_logistic_regression():
    for class_sizes in ((40, 30), (30, 20, 20)):
        X, y = make_blobs(class_sizes)
        actual = estimators.Linear(scale="zscore").fit(X, y).predict_proba(X)
        np.testing.assert_allclose(actual, LogisticRegression().fit(scale(X), y).predict_proba(scale(X)), atol=1e-6)


@pytest.mark.parametrize("penalty", [0.1, 30])
def test_linear_solution_has_zero_penalized_gradient(penalty):
    X, y = make_blobs((40, 30), separation=1)
    probabilities = estimators.Linear(penalty=penalty, scale="zscore").fit(X, y).predict_proba(X)
    log_odds = np.log(probabilities[:, 1] / probabilities[:, 0])
    coefficients = np.linalg.lstsq(scale(X), log_odds - log_odds.mean())[0]
    np.testing.assert_allclose(scale(X).T @ (y - probabilities[:, 1]), penalty * coefficients, atol=0.02)
