import numpy as np
import pytest
import scipy.linalg

from fecli.core.training import Training
from fecli.registry import EXTRACTORS
from tests.extractors.helpers import fit_components
from tests.helpers import make_blobs


def test_reda_objective_is_nondecreasing_with_fixed_sigma():
    X, y = make_blobs()
    objectives = []
    for state in EXTRACTORS.parse_method("reda:sigma=0.6").iter_solutions(Training(X, y)):
        squared_errors = np.sum(((X - X.mean(0)) @ state.coefficients + state.intercept - np.eye(3)[y]) ** 2, axis=1)
        objectives.append(np.exp(-squared_errors / 0.36).sum() - 0.1 / 0.36 * np.sum(state.coefficients**2))
    assert len(objectives) > 5
    assert np.diff(objectives).min() > -1e-9
    assert objectives[-1] > objectives[0]


def test_reda_is_more_robust_to_label_noise_than_srda():
    X, y = make_blobs((150, 150), separation=2.5)
    y_noisy = np.where(np.arange(300) % 5 == 0, 1 - y, y)

    def compute_angle(method):
        clean, noisy = (fit_components(method, X, labels)[:, :1] for labels in (y, y_noisy))
        return scipy.linalg.subspace_angles(clean, noisy)[0]

    assert compute_angle("reda") < compute_angle("srda")


def test_reda_alpha_bounds_satisfy_dcg_equation_3_with_equality():
    X, y = make_blobs(separation=1)
    reda, training = EXTRACTORS.parse_method("reda:sigma=2"), Training(X, y)
    *_, state = reda.iter_solutions(training)

    def compute_max_exponent(alpha):
        shifted_minima = np.array([X[y == label].min(0) - alpha * (label + 1) for label in range(3)])
        outputs = (shifted_minima - X.mean(0)) @ state.coefficients + state.intercept
        return np.sum((outputs - np.eye(3)) ** 2, axis=1).max() / state.sigma_squared

    assert [compute_max_exponent(bound) for bound in reda.compute_alpha_bounds(training)] == pytest.approx([13, 13])
