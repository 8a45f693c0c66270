import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis

from fecli.extractors.nca import compute_nca_gradient
from tests import reference_implementations
from tests.extractors.helpers import fit_components
from tests.helpers import make_blobs


def test_nca_gradient_matches_finite_difference():
    X, y = make_blobs((8, 8, 6), columns=3)
    A, direction = np.random.default_rng(1).normal(size=(2, 3, 2)) * 0.4
    upper, lower = (
        reference_implementations.compute_nca_objective(A + step * direction, X, y) for step in (1e-5, -1e-5)
    )
    assert np.sum(compute_nca_gradient(A, X, y, len(X)) * direction) == pytest.approx((upper - lower) / 2e-5, rel=1e-3)


def test_nca_accuracy_matches_sklearn_on_circular_boundary_with_noise_columns():
    X = np.random.default_rng(0).normal(size=(700, 10))
    y = (np.hypot(X[:, 0], X[:, 1]) > 1.18).astype(int)

    def compute_accuracy(components):
        return KNeighborsClassifier().fit(X[:400] @ components, y[:400]).score(X[400:] @ components, y[400:])

    sklearn_accuracy = compute_accuracy(NeighborhoodComponentsAnalysis().fit(X[:400], y[:400]).components_.T)
    assert compute_accuracy(fit_components("nca:components=2", X[:400], y[:400])) > max(sklearn_accuracy - 0.03, 0.9)
