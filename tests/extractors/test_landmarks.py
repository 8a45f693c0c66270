import numpy as np
import pytest
import scipy.linalg

from fecli.core.nearest_neighbors import NearestNeighborIndex
from tests.extractors.helpers import fit_components
from tests.helpers import make_blobs


@pytest.mark.parametrize("method", ["npar", "lpp", "lfda"])
def test_landmarks_limit_neighbor_search_and_approximate_exact_components(method, monkeypatch):
    X, y = make_blobs((9000, 6000, 60), columns=4)
    X[:, 0] += 6 * (np.arange(len(X)) % 2)  # two clusters, because lpp is unsupervised
    index_sizes, original_init = [], NearestNeighborIndex.__init__

    def record_index_size(index, points, *arguments):
        index_sizes.append(len(points.exact_coordinates))
        original_init(index, points, *arguments)

    monkeypatch.setattr(NearestNeighborIndex, "__init__", record_index_size)
    approximate = fit_components(f"{method}:components=2", X, y)
    assert sum(index_sizes) < 5200
    exact = fit_components(f"{method}:components=2:anchors=all", X, y)
    assert scipy.linalg.subspace_angles(X @ approximate, X @ exact).min() < 0.15


@pytest.mark.parametrize("method", ["npar", "lpp", "lfda"])
def test_all_rows_are_landmarks_when_anchors_equals_row_count(method):
    X, y = make_blobs()
    np.testing.assert_array_equal(
        fit_components(f"{method}:anchors={len(X)}", X, y), fit_components(f"{method}:anchors=all", X, y)
    )
