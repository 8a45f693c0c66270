"""Exact k-nearest-neighbor search at the speed of a single-precision matrix product.

The product approximates every distance with a known error bound. Where that bound leaves the order ambiguous, the few
candidates are recomputed in double precision. Distances that agree to nine digits are tied, and the lower row index
wins a tie.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.spatial import KDTree

from fecli.core.arrays import Floats, Ints, compute_squared_row_norms
from fecli.core.bucketed_distances import (
    RecomputedDistances,
    StoredDistances,
    choose_bucket_size,
    find_approximate_nearest,
)
from fecli.runtime.thread_pool import create_batch_slices, stack_batches

_PADDING_DISTANCE = 1e37
_TIE_BITS = 22
"""The low mantissa bits that are rounded away before exact distances are compared."""
MAX_KD_TREE_COLUMNS = 8
_MIN_RECOMPUTED_ROWS = 30_000
_MIN_KD_TREE_PAIRS = 3e8
"""Above this many query-reference pairs, a kd-tree saves more time than importing SciPy costs."""


class PointSet:
    """Points for a neighbor search: the exact rows, and an approximate copy of each row x as [x, 1, |x|²].

    The copy is centered and scaled to a maximum norm of 1. Point sets that are compared must share that transform: one
    is a slice of the other, or was constructed with the other as its `reference`.
    """

    def __init__(self, rows: Floats, reference: PointSet | None = None) -> None:
        self.exact_coordinates = rows
        self._center: Floats = reference._center if reference else rows[:: len(rows) // 32 + 1].mean(axis=0)
        centered = rows - self._center
        squared_norms = compute_squared_row_norms(centered)
        self._scale: float = reference._scale if reference else 1 / (math.sqrt(squared_norms.max()) or 1)
        squared_norms *= self._scale**2
        # Clip outliers to avoid overflow. At that distance every reference row is a candidate anyway.
        if reference and squared_norms.max(initial=0) > 1e24:
            centered = np.clip(centered, -1e12 / self._scale, 1e12 / self._scale)
            squared_norms = np.minimum(squared_norms, 1e30)
        # In few dimensions, neighbors are closer together than single precision can resolve.
        self.approximate_coordinates: Floats = np.empty(
            (len(rows), rows.shape[1] + 2), np.float32 if rows.shape[1] > 3 else float
        )
        centered *= self._scale
        self.approximate_coordinates[:, :-2] = centered
        self.approximate_coordinates[:, -2] = 1
        self.approximate_coordinates[:, -1] = squared_norms

    def __getitem__(self, row_indices: slice | Ints) -> PointSet:
        subset = object.__new__(PointSet)
        subset.exact_coordinates = self.exact_coordinates[row_indices]
        subset.approximate_coordinates = self.approximate_coordinates[row_indices]
        subset._center = self._center
        subset._scale = self._scale
        return subset


class NearestNeighborIndex:
    """An index that finds up to `k` nearest neighbors among the `reference` points, which must number at least `k`."""

    def __init__(self, reference: PointSet, k: int) -> None:
        rows = reference.exact_coordinates
        self._retained_indices = _drop_excess_duplicates(rows, k) if len(rows) > 4096 else None
        reference = reference if self._retained_indices is None else reference[self._retained_indices]
        self._reference_rows = reference.exact_coordinates
        self._k = k
        approximate = reference.approximate_coordinates
        row_count, column_count = approximate.shape
        # Row i is in bucket i % bucket_count, so that a search can discard whole buckets by their minimum distance.
        self._bucket_size = choose_bucket_size(row_count, k)
        is_large = row_count >= _MIN_RECOMPUTED_ROWS and k * self._bucket_size * column_count <= row_count
        if is_large:  # The distances to the nearest buckets are computed twice, so smaller buckets cost less.
            self._bucket_size = math.ceil(self._bucket_size / 2)
        self._bucket_count = math.ceil((row_count + 1) / self._bucket_size)
        # The dot product of a query [q, 1, |q|²] with [−2r, |r|², 1] is its squared distance to the reference row r.
        factors = np.zeros((self._bucket_size * self._bucket_count, column_count), approximate.dtype)
        np.multiply(approximate, -2, out=factors[:row_count])
        factors[:row_count, -2] = approximate[:, -1]
        factors[row_count:, -2] = _PADDING_DISTANCE
        factors[:, -1] = 1
        factors = factors.reshape(self._bucket_size, self._bucket_count, -1)
        self._distance_factors = factors.swapaxes(1, 2).copy()
        self._factors_by_bucket = factors.swapaxes(0, 1).copy() if is_large else None
        """Set if computing the nearest buckets' distances twice costs less than storing all distances."""

    def find_neighbors(self, queries: PointSet, first_sorted_rank: int | None = None, k: int | None = None) -> Ints:
        """Return the row indices of each query's nearest neighbors, of shape (query_count, k).

        `k` defaults to, and must not exceed, that of the index. From column `first_sorted_rank` on, each column holds
        the neighbor of exactly that rank; earlier columns hold the nearer neighbors in any order. By default, the set
        of neighbors is exact but its order is not.
        """
        k = k or self._k
        first_checked_rank = k - 1 if first_sorted_rank is None else max(first_sorted_rank - 1, 0)
        query_count = len(queries.exact_coordinates)
        row_count, column_count = self._reference_rows.shape
        padded_row_count = self._bucket_size * self._bucket_count
        if column_count <= MAX_KD_TREE_COLUMNS and query_count * row_count > _MIN_KD_TREE_PAIRS and row_count > k:
            search = self._search_kd_tree
            cost_per_query = 64
            min_batch_rows = 1
        else:
            search = self._search_brute_force
            cost_per_query = padded_row_count // 8
            max_batch_rows = 64 if self._factors_by_bucket is None else 128
            min_batch_rows = min(max_batch_rows, max(4, (max_batch_rows << 17) // padded_row_count))
        neighbors: Ints = stack_batches(
            lambda batch: search(queries[batch], k, first_checked_rank), query_count, cost_per_query, min_batch_rows
        )
        return neighbors if self._retained_indices is None else self._retained_indices[neighbors]

    @cached_property
    def _kd_tree(self) -> Any:
        """The SciPy kd-tree over the indexed rows, built on first use."""
        return KDTree(self._reference_rows, leafsize=24, balanced_tree=False)

    def _search_kd_tree(self, queries: PointSet, k: int, first_checked_rank: int) -> Ints:
        """Find each query's `k` nearest neighbors with a kd-tree, as indices of shape (query_count, k).

        Distances are recomputed exactly for a query if rounding error could swap two of its neighbors. Only neighbors
        at zero-based rank `first_checked_rank` or later are checked; the order of nearer ones is not guaranteed.
        """
        rows = queries.exact_coordinates
        distances, neighbors = self._kd_tree.query(rows, k + 1)
        tolerance = 1e-7 * distances[:, -1] + 1e-10 * np.sqrt(compute_squared_row_norms(rows))
        ambiguous = np.flatnonzero(np.diff(distances[:, first_checked_rank:]).min(axis=1) <= tolerance)
        if len(ambiguous):
            radii = (distances[:, -1] + tolerance)[ambiguous]
            candidates = self._kd_tree.query_ball_point(rows[ambiguous], radii, return_sorted=True)
            query_indices = np.repeat(np.arange(len(candidates)), list(map(len, candidates)))
            neighbors[ambiguous, :-1] = self._rank_exactly(
                rows[ambiguous], k, query_indices, np.concatenate(candidates)
            )
        return np.asarray(neighbors[:, :-1])

    def _search_brute_force(self, queries: PointSet, k: int, first_checked_rank: int) -> Ints:
        """Find each query's `k` nearest neighbors with a matrix product, as indices of shape (query_count, k).

        Distances are recomputed exactly for a query if rounding error could swap two of its neighbors. Only neighbors
        at zero-based rank `first_checked_rank` or later are checked; the order of nearer ones is not guaranteed.
        """
        coordinates = queries.approximate_coordinates
        if self._factors_by_bucket is None:
            distances = StoredDistances(coordinates, self._distance_factors)
        else:
            distances = RecomputedDistances(coordinates, self._distance_factors, self._factors_by_bucket)
        epsilon = float(np.finfo(coordinates.dtype).eps)
        neighbors, distance_bits, lost_bit_count = find_approximate_nearest(distances, k + 1)
        checked_distances = distance_bits.T[first_checked_rank:].copy().view(coordinates.dtype)
        kth_distances = np.abs(checked_distances[-2])
        # The rounding error of the product grows with (|q| + |r|)², which is at most 8|q|² + 2 distance².
        relative_error = distances.error_factor * (self._distance_factors.shape[1] + 4) * epsilon
        tolerance = (
            8 * relative_error * coordinates[:, -1]
            + (2 * relative_error + 2**lost_bit_count * epsilon + 1e-8) * kth_distances
            + 1e-20
        )
        ambiguous = ((checked_distances[1:] - checked_distances[:-1]).min(axis=0) <= tolerance).nonzero()[0]
        if len(ambiguous):
            squared_radii = (kth_distances + 2 * tolerance)[ambiguous, None]
            is_candidate = (distances.take_queries(ambiguous) <= squared_radii).swapaxes(0, 1).ravel()
            pair_indices = np.divmod(is_candidate.nonzero()[0], self._bucket_size * self._bucket_count)
            neighbors[ambiguous, :-1] = self._rank_exactly(queries.exact_coordinates[ambiguous], k, *pair_indices)
        return neighbors[:, :-1]

    def _rank_exactly(self, queries: Floats, k: int, query_indices: Ints, candidate_indices: Ints) -> Ints:
        """Return each query's `k` nearest candidates by double-precision distance, of shape (len(queries), k).

        Indexed row `candidate_indices[i]` is a candidate neighbor of `queries[query_indices[i]]`. These pairs must be
        sorted by query and then by candidate. The result holds values of `candidate_indices`, nearest first.
        """
        # The small offset keeps rounding error around zero from breaking a tie.
        distances = 1e-22 * compute_squared_row_norms(queries)[query_indices]
        for batch in create_batch_slices(len(query_indices), queries.shape[1]):
            differences = queries.take(query_indices[batch], axis=0)
            differences -= self._reference_rows.take(candidate_indices[batch], axis=0)
            distances[batch] += compute_squared_row_norms(differences)
        rounded_distances = (distances.view(np.int64) + (1 << _TIE_BITS - 1)) >> _TIE_BITS
        order = ((query_indices << 63 - _TIE_BITS) | rounded_distances).argsort(kind="stable")
        query_starts = query_indices.searchsorted(np.arange(len(queries)))
        return np.asarray(candidate_indices[order[query_starts[:, None] + np.arange(k)]])


def _drop_excess_duplicates(rows: Floats, k: int) -> Ints | None:
    """Return the ascending indices that keep at most `k` duplicates of each row, or None if no row has more."""
    hashes = rows @ np.sqrt(np.arange(2.0, rows.shape[1] + 2) * np.pi)
    sorted_hashes = np.sort(hashes)
    if not (sorted_hashes[k:] == sorted_hashes[:-k]).any():
        return None
    order = np.argsort(hashes, kind="stable")
    sorted_rows = rows[order]
    distinct_row_ids = np.cumsum(np.append(True, (sorted_rows[1:] != sorted_rows[:-1]).any(axis=1)))
    is_retained = np.append(np.ones(k, bool), distinct_row_ids[k:] != distinct_row_ids[:-k])
    retained_indices: Ints = order[is_retained]
    retained_indices.sort()
    return retained_indices


def find_neighbors_excluding_self(
    rows: Floats, k: int, query_indices: Ints | None = None, first_sorted_rank: int | None = None
) -> Ints:
    """Return the indices of the `k` nearest other rows, for each row in `query_indices` (default: all rows).

    `rows` has one point per row, and `k` must be less than `len(rows)`. The result has shape (query_count, k). Its
    columns from index `first_sorted_rank` on are sorted by distance, so 0 sorts them all. By default, only the last
    column is ordered: it has the k-th nearest neighbor.
    """
    query_indices = np.arange(len(rows)) if query_indices is None else query_indices
    points = PointSet(rows)
    neighbors = NearestNeighborIndex(points, k + 1).find_neighbors(
        points[query_indices], k if first_sorted_rank is None else first_sorted_rank
    )
    is_other_row = neighbors != query_indices[:, None]
    is_other_row[is_other_row.all(axis=1), -1] = False  # earlier duplicates displaced the query from its neighbors
    return np.asarray(neighbors[is_other_row]).reshape(len(query_indices), k)
