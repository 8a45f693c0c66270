import numpy as np

from tests import reference_implementations
from tests.extractors.helpers import fit_components
from tests.helpers import assert_same_axes


def test_npar_matches_reference_implementation_with_tied_distances_and_singleton_class():
    rng = np.random.default_rng(0)
    X, y = rng.integers(4, size=(70, 5)).astype(float), np.append(rng.integers(2, size=69), 2)
    expected = reference_implementations.fit_npar(X, y, k=4, beta=1)
    assert_same_axes(fit_components("npar:shrinkage=0.05:k=4:beta=1", X, y), expected)
