"""Approximate distances from queries to reference rows, in buckets that a search can discard by their minimum.

Reference row i is in bucket i % bucket_count. Its `factors` have shape (bucket_size, column_count, bucket_count), and
their product with a query's coordinates is the squared distance. Distances are compared as the integers of their bits.
"""

import math

import numpy as np

from fecli.core.arrays import Floats, Ints

_MAX_FULL_SORT_LENGTH = 256
"""NumPy sorts rows up to this length as fast as it partitions them."""
_SLAB_DISTANCE_COUNT = 750_000
"""This many distances stay in the CPU cache."""


def _view_as_integers(distances: Floats) -> Ints:
    return distances.view(np.int32 if distances.itemsize == 4 else np.int64)


class StoredDistances:
    """Computes all distances at once."""

    error_factor = 1
    """How many separately rounded computations of a distance a selection depends on."""

    def __init__(self, coordinates: Floats, factors: Floats) -> None:
        self.bucket_size, _, self.bucket_count = factors.shape
        self._distances: Floats = coordinates @ factors

    def compute_bucket_minima(self) -> Ints:
        """Return the bits of each query's smallest distance to each bucket, of shape (query_count, bucket_count)."""
        minima: Ints = _view_as_integers(self._distances).min(axis=0)
        return minima

    def take_buckets(self, buckets: Ints) -> Floats:
        """Return the distances to each query's `buckets`, of shape (query_count, bucket_size, buckets per query)."""
        flat_buckets = buckets + np.arange(0, len(buckets) * self.bucket_count, self.bucket_count)[:, None]
        return self._distances.reshape(self.bucket_size, -1).take(flat_buckets, axis=1, mode="wrap").swapaxes(0, 1)

    def take_queries(self, query_indices: Ints) -> Floats:
        """Return all distances of some queries, of shape (bucket_size, len(query_indices), bucket_count)."""
        return self._distances.take(query_indices, axis=1)


class RecomputedDistances(StoredDistances):
    """Keeps only the minima, and computes other distances again. That is faster if all would not fit in the cache.

    `factors_by_bucket` has the `factors` in the shape (bucket_count, bucket_size, column_count).
    """

    error_factor = 2

    def __init__(self, coordinates: Floats, factors: Floats, factors_by_bucket: Floats) -> None:
        self.bucket_size, _, self.bucket_count = factors.shape
        self._coordinates = coordinates
        self._factors = factors
        self._factors_by_bucket = factors_by_bucket

    def compute_bucket_minima(self) -> Ints:
        slab_size = max(_SLAB_DISTANCE_COUNT // (len(self._coordinates) * self.bucket_count), 1)
        minima = _view_as_integers(self._coordinates @ self._factors[0])
        for start in range(1, self.bucket_size, slab_size):
            distances = self._coordinates @ self._factors[start : start + slab_size]
            np.minimum(minima, _view_as_integers(distances).min(axis=0), out=minima)
        return minima

    def take_buckets(self, buckets: Ints) -> Floats:
        factors = self._factors_by_bucket.take(buckets, axis=0).reshape(len(buckets), -1, self._coordinates.shape[1])
        distances: Floats = np.matvec(factors, self._coordinates)
        return distances.reshape(*buckets.shape, self.bucket_size).swapaxes(1, 2)

    def take_queries(self, query_indices: Ints) -> Floats:
        distances: Floats = self._coordinates[query_indices] @ self._factors
        return distances


def choose_bucket_size(row_count: int, k: int) -> int:
    """Return the number of distances per bucket, for finding the `k` smallest of `row_count` without a full sort.

    The search splits the distances into equal buckets, keeps the `k` buckets with the smallest minima, and sorts only
    their contents. A size near sqrt(row_count / 2k) balances the two costs; 1 means no bucketing.
    """
    balanced_size = round(math.sqrt(row_count / (2 * k + 2)))
    if row_count < max(_MAX_FULL_SORT_LENGTH, 8 * k) or balanced_size <= 1:
        return 1
    size_for_full_sort = math.ceil((row_count + 1) / _MAX_FULL_SORT_LENGTH)
    return max(balanced_size, min(size_for_full_sort, 2 * balanced_size))


def find_approximate_nearest(distances: StoredDistances, count: int) -> tuple[Ints, Ints, int]:
    """Select each query's `count` smallest distances, and return (row indices, distances, inexact bit count).

    Only the buckets with the smallest minima are sorted. Both returned arrays have shape (query_count, count). The
    distances are reinterpreted as integers, and the third value is the number of their low bits that may be wrong,
    because sorting stores indices there.
    """
    buckets, minima, bucket_bit_count = _select_smallest(distances.compute_bucket_minima(), count)
    if distances.bucket_size == 1:
        return buckets, minima, bucket_bit_count
    query_count = len(buckets)
    candidates = distances.take_buckets(buckets).reshape(query_count, -1)
    positions, smallest, bit_count = _select_smallest(_view_as_integers(candidates), count)
    offsets_in_bucket = positions // count
    positions += np.arange(0, query_count * count, count, dtype=positions.dtype)[:, None] - offsets_in_bucket * count
    row_indices = buckets.ravel().take(positions, mode="wrap") + offsets_in_bucket * distances.bucket_count
    return row_indices, smallest, max(bit_count, bucket_bit_count) + 1


def _select_smallest(float_bits: Ints, count: int) -> tuple[Ints, Ints, int]:
    """Return the column indices and values of each row's `count` smallest entries, and the overwritten bit count.

    `float_bits` holds non-negative floats viewed as integers, which sort in the same order. Its lowest bits are
    overwritten in place with the column index, so that `sort` can replace the much slower `argsort`. The results are in
    ascending order of value.
    """
    column_count = float_bits.shape[1]
    index_bit_count = (column_count - 1).bit_length()
    float_bits &= -1 << index_bit_count
    float_bits |= np.arange(column_count, dtype=float_bits.dtype)
    if column_count > _MAX_FULL_SORT_LENGTH:
        float_bits.partition(count - 1, axis=1)
        float_bits = float_bits[:, :count]
    float_bits.sort(axis=1)
    smallest = float_bits[:, :count].copy()
    return smallest & (1 << index_bit_count) - 1, smallest, index_bit_count
