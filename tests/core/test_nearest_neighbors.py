import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fecli.core import nearest_neighbors
from fecli.core.nearest_neighbors import NearestNeighborIndex, PointSet, find_neighbors_excluding_self

POINT_GENERATORS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "ties": lambda rng, shape: rng.integers(3, size=shape).astype(float),
    "offset": lambda rng, shape: 1e9 + rng.integers(50, size=shape),
    "distant_clusters": lambda rng, shape: rng.normal(size=shape) * 1e-3 + 1e3 * rng.integers(2, size=(shape[0], 1)),
    "outliers": lambda rng, shape: rng.standard_cauchy(size=shape),
    "large_magnitude": lambda rng, shape: rng.normal(size=shape) * 1e60,
}


def assert_matches_brute_force(reference, queries, k):
    distances = cdist(queries, reference, "sqeuclidean")
    nearest_indices = np.argsort(distances, axis=1, kind="stable")[:, :k]
    points = PointSet(reference)
    index, query_points = NearestNeighborIndex(points, k), PointSet(queries, reference=points)
    for actual, expected in [
        (index.find_neighbors(query_points, 0), nearest_indices),
        (np.sort(index.find_neighbors(query_points)), np.sort(nearest_indices)),
    ]:
        # Indices may differ only where the distances agree to nine digits without being exact ties.
        is_different = (actual != expected).any(axis=1)
        actual_distances, expected_distances = (
            np.sort(np.take_along_axis(distances, indices, 1)[is_different]) for indices in (actual, expected)
        )
        np.testing.assert_allclose(actual_distances, expected_distances, rtol=2e-9)
        assert not is_different.any() or (distances != np.rint(distances)).any()


@pytest.mark.parametrize("distribution", POINT_GENERATORS)
@pytest.mark.parametrize(
    ("row_count", "column_count", "k"),
    [(5, 2, 5), (200, 1, 3), (300, 12, 15), (1500, 21, 16), (6000, 5, 5), (700, 6, 200)],
)
def test_find_neighbors_is_exact_and_breaks_ties_by_row_index(distribution, row_count, column_count, k):
    points = POINT_GENERATORS[distribution](np.random.default_rng(row_count), (row_count + 150, column_count))
    assert_matches_brute_force(points[:row_count], points[row_count - 3 :], k)


@pytest.mark.parametrize("distribution", POINT_GENERATORS)
@pytest.mark.parametrize("column_count", [3, 9])
def test_find_neighbors_is_exact_with_recomputed_distances(distribution, column_count, monkeypatch):
    monkeypatch.setattr(nearest_neighbors, "_MIN_RECOMPUTED_ROWS", 0)
    monkeypatch.setattr("fecli.core.bucketed_distances._SLAB_DISTANCE_COUNT", 100_000)
    points = POINT_GENERATORS[distribution](np.random.default_rng(0), (3150, column_count))
    assert_matches_brute_force(points[:3000], points[2997:], 4)


@pytest.mark.parametrize("distribution", ["normal", "ties", "offset"])
def test_find_neighbors_is_exact_with_kd_tree(distribution, monkeypatch):
    monkeypatch.setattr(nearest_neighbors, "_MIN_KD_TREE_PAIRS", 0)
    points = POINT_GENERATORS[distribution](np.random.default_rng(0), (900, 3))
    assert_matches_brute_force(points[:700], points[700:], 7)


def test_find_neighbors_returns_valid_indices_for_distant_query():
    points = PointSet(np.random.default_rng(0).normal(size=(400, 5)))
    indices = NearestNeighborIndex(points, 3).find_neighbors(PointSet(np.full((2, 5), 1e80), reference=points))
    assert indices.shape == (2, 3)
    assert indices.max() < 400


def test_find_neighbors_excluding_self_handles_duplicate_rows():
    indices = find_neighbors_excluding_self(np.zeros((6, 4)), 2)
    assert np.sort(indices).tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1], [0, 1]]
