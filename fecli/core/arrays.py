"""Array type aliases and small NumPy routines: index selection, distances, softmax and per-class sums."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.signedinteger[Any]]
type Bools = NDArray[np.bool_]
type Strings = NDArray[np.object_]
type Matrix = Floats | Any
"""Shape (row_count, column_count): a float array or, for sparse data, a SciPy sparse array or linear operator."""

_MAX_BINCOUNT_BINS_PER_ROW = 8
"""`np.bincount` is faster than sorting while there are at most this many possible codes per row."""


class LazyMatrix(ABC):
    """A dense matrix whose rows are computed on access, because it is too large to store."""

    @abstractmethod
    def __getitem__(self, row_indices: Any) -> Floats:
        """Return the rows selected by a slice or an index array."""


_MAX_SCANNED_LABELS = 8
"""For this many labels, one comparison of all rows per label is faster than a sort or `np.bincount`."""
_MIN_SCANNED_ROWS = 10_000


def get_evenly_spaced_indices(row_count: int, max_count: int) -> Ints:
    """Return up to `max_count` evenly spaced indices in `range(row_count)`, as a deterministic subsample."""
    return np.arange(row_count) if row_count <= max_count else np.arange(max_count) * row_count // max_count


def get_weighted_spaced_indices(row_count: int, max_count: int, weights: Floats | None) -> Ints:
    """Return up to `max_count` row indices, evenly spaced in cumulative sample weight (systematic resampling).

    A row with a large entry in `weights` can occur several times. If `weights` is None, all rows have equal weight.
    """
    if weights is None:
        return get_evenly_spaced_indices(row_count, max_count)
    cumulative_weights = np.cumsum(weights)
    index_count = min(max(round(cumulative_weights[-1]), row_count), max_count)
    positions = np.arange(index_count) * cumulative_weights[-1] / index_count
    return np.asarray(np.searchsorted(cumulative_weights, positions, "right").clip(0, row_count - 1))


def sample_indices(row_count: int, max_count: int) -> Ints:
    """Draw up to `max_count` distinct indices in `range(row_count)` with a fixed seed, and return them sorted.

    Unlike evenly spaced indices, these include some adjacent rows.
    """
    if row_count <= max_count:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(0).choice(row_count, max_count, replace=False))


def compute_slices_from_lengths(lengths: Sequence[int]) -> list[slice]:
    """Return consecutive slices of these lengths: [2, 3] gives [slice(0, 2), slice(2, 5)]."""
    return [slice(start, stop) for start, stop in pairwise(accumulate(lengths, initial=0))]


def compute_squared_row_norms(matrix: Floats) -> Floats:
    """Return the squared Euclidean norm of each row."""
    if matrix.size > 1 << 17:  # einsum avoids a temporary copy of a large matrix
        return np.asarray(np.einsum("ij,ij->i", matrix, matrix))
    return np.asarray((matrix * matrix) @ _get_cached_ones(matrix.shape[1], matrix.dtype))


@lru_cache(64)
def _get_cached_ones(length: int, dtype: Any) -> Floats:
    """Return a shared vector of ones, which callers must not modify."""
    return np.ones(length, dtype)


def compute_squared_distances(left: Floats, right: Floats) -> Floats:
    """Return the pairwise squared Euclidean distances, of shape (len(left), len(right)).

    The rows should be roughly centered, because the expansion |a|² − 2a·b + |b|² loses precision far from the origin.
    """
    distances: Floats = (-2 * left) @ right.T
    distances += compute_squared_row_norms(left)[:, None]
    distances += compute_squared_row_norms(right)
    return np.maximum(distances, 0, out=distances)


def compute_clipped_exp(exponents: Floats) -> Floats:
    """Apply `exp` in place to non-positive `exponents`, clipped at −200 because subnormal results are slow."""
    np.maximum(exponents, -200, out=exponents)
    return np.exp(exponents, out=exponents)


def compute_softmax(logits: Floats) -> Floats:
    """Convert `logits` of shape (row_count, class_count) to probabilities that sum to 1 in each row."""
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=1, keepdims=True))


def find_first_argmax(values: Floats, axis: int = -1, tolerance: float = 1e-9) -> Ints:
    """Return the first index within the relative `tolerance` of the maximum, so that rounding cannot break a tie."""
    max_values = values.max(axis=axis, keepdims=True)
    indices: Ints = (values >= max_values - tolerance * np.abs(max_values)).argmax(axis=axis)
    return indices


def compute_dense_ranks(codes: Ints) -> Ints:
    """Renumber integer `codes` consecutively from 0, keeping their order: [7, 2, 7] gives [1, 0, 1]."""
    if codes.min(initial=0) < 0 or codes.max(initial=0) > _MAX_BINCOUNT_BINS_PER_ROW * len(codes):
        return np.unique(codes, return_inverse=True)[1]
    ranks = np.cumsum(np.bincount(codes) > 0) - 1
    return ranks[codes]


def count_labels(labels: Ints, label_count: int) -> Ints:
    """Return `np.bincount(labels, minlength=label_count)` for `labels` in `range(label_count)`."""
    if label_count <= _MAX_SCANNED_LABELS and len(labels) > _MIN_SCANNED_ROWS:
        return np.array([np.count_nonzero(labels == label) for label in range(label_count)])
    return np.bincount(labels, minlength=label_count)


def group_indices_by_label(labels: Ints, label_count: int) -> list[Ints]:
    """Return the ascending row indices of each label in `range(label_count)`."""
    if label_count <= _MAX_SCANNED_LABELS:
        return [np.flatnonzero(labels == label) for label in range(label_count)]
    order = np.argsort(labels.astype(np.int16), kind="stable")  # NumPy uses radix sort for 16-bit integers
    ends = np.cumsum(np.bincount(labels, minlength=label_count)).tolist()
    return [order[start:end] for start, end in pairwise([0, *ends])]


def create_class_sum_function(labels: Ints, class_count: int) -> Callable[[Floats], Floats]:
    """Return a function that sums the rows of a matrix by their `labels`, to shape (class_count, column_count)."""
    if class_count <= 32:
        one_hot = (np.arange(class_count)[:, None] == labels).astype(float)
        # For a few classes, one vector product per class is faster than a matrix product.
        if class_count <= 4:
            return lambda matrix: (one_hot[:, None] @ matrix)[:, 0]
        return lambda matrix: one_hot @ matrix

    def sum_with_bincount(matrix: Floats) -> Floats:
        column_count = matrix.shape[1]
        flat_indices = (labels[:, None] * column_count + np.arange(column_count)).ravel()
        sums = np.bincount(flat_indices, matrix.ravel(), class_count * column_count)
        return sums.reshape(class_count, column_count).astype(float)

    return sum_with_bincount


def compute_gaussian_coefficients(means: Floats, variances: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the coefficients of x, x² and 1 in each Gaussian's log density, without the 2π term."""
    quadratic = -0.5 / variances
    return means / variances, quadratic, quadratic * means**2 - 0.5 * np.log(variances)


def compute_gaussian_log_densities(X: Floats, means: Floats, variances: Floats) -> Floats:
    """Return the log density of each row of `X` under each diagonal Gaussian, of shape (gaussian_count, row_count).

    `means` and `variances` have shape (gaussian_count, column_count). Missing values (NaN) in `X` are skipped, and the
    2π term is omitted. `X` and `means` should be roughly centered, to preserve precision.
    """
    linear, quadratic, constant = compute_gaussian_coefficients(means, variances)
    log_densities: Floats = linear @ X.T
    if math.isnan(log_densities[0].sum()):
        is_observed = ~np.isnan(X)
        X = np.where(is_observed, X, 0)
        log_densities = linear @ X.T + constant @ is_observed.T
    else:
        log_densities += constant.sum(axis=1, keepdims=True)
    log_densities += quadratic @ np.square(X).T
    return log_densities


def estimate_distinct_count(value_counts: Ints, row_count: float) -> float:
    """Estimate the number of distinct values in a column of `row_count` rows, with the Chao1 estimator.

    `value_counts` has the frequency of each distinct value in a random subset of the rows.
    """
    sample_size = int(value_counts.sum())
    if sample_size >= row_count or not sample_size:
        return len(value_counts)
    singleton_count = np.count_nonzero(value_counts == 1)
    doubleton_count = np.count_nonzero(value_counts == 2)
    unseen_count = singleton_count * (singleton_count - 1) / (2 * doubleton_count + 2)
    return float(len(value_counts) + min(unseen_count, singleton_count * (row_count - sample_size) / sample_size))
