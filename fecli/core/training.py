"""The encoded training matrix, with cached class means and scatter matrices that all methods share."""

from functools import cached_property
from typing import Any

import numpy as np

from fecli.core import linalg
from fecli.core.arrays import Floats, Ints, LazyMatrix, Matrix, create_class_sum_function, group_indices_by_label
from fecli.runtime import limits
from fecli.runtime.thread_pool import sum_batches


class Training:
    """An encoded training matrix with its labels, sample weights and cached statistics.

    Labels run from 0 to class_count − 1, and each occurs at least once. The cached scatter matrices are divided by the
    total sample weight.
    """

    def __init__(
        self,
        matrix: Matrix,
        labels: Ints,
        shift_direction: Floats | None = None,
        encoded_column_count: int = 0,
        weights: Floats | None = None,
    ) -> None:
        self.source_matrix = matrix
        """An array, a sparse linear operator, or a `LazyMatrix` that computes its rows on demand."""
        self.labels = labels
        self.y: Any = labels
        """The target for third-party estimators: the labels or, in regression, the values that were binned."""
        self.weights = weights
        self.class_counts: Any = np.bincount(labels, weights)
        self.total_weight = float(self.class_counts.sum())
        """The sum of the sample weights, or the row count without weights."""
        self.class_priors: Floats = self.class_counts / self.total_weight
        self.row_count: int = matrix.shape[0]
        self.column_count: int = matrix.shape[1]
        self.is_sparse = not isinstance(matrix, np.ndarray | LazyMatrix)
        self.is_wide = self.column_count > self.row_count + 1 and not self.is_sparse
        self.encoded_column_count = encoded_column_count or self.column_count
        """The column count of the original encoded matrix, which exceeds `column_count` in a `row_space`."""
        self.shift_direction = np.ones(self.column_count) if shift_direction is None else shift_direction
        """The direction along which the DCG (dispelling classes gradually) shift moves the classes."""
        self._whiteners: dict[float, Floats] = {}

    @cached_property
    def matrix(self) -> Matrix:
        """The whole preprocessed training matrix, of shape (row_count, column_count).

        If its rows are otherwise computed on demand to save memory (`LazyMatrix`), this computes and caches them all.
        """
        return self.source_matrix[:] if isinstance(self.source_matrix, LazyMatrix) else self.source_matrix

    def get_rows(self, row_indices: slice | Ints) -> Floats:
        """Return the preprocessed training rows at `row_indices` as a dense array, without computing the other rows."""
        return np.asarray(self.source_matrix[row_indices])

    def _apply_weights(self, rows: Floats, batch: slice) -> Floats:
        """Multiply `rows`, which correspond to the training rows in `batch`, by their sample weights."""
        return rows if self.weights is None else rows * self.weights[batch, None]

    @cached_property
    def class_row_indices(self) -> list[Ints]:
        """The ascending row indices of each class."""
        return group_indices_by_label(self.labels, len(self.class_counts))

    @cached_property
    def class_means(self) -> Floats:
        """The weighted mean of each class, of shape (class_count, column_count)."""
        class_count = len(self.class_counts)
        if self.is_sparse:
            sums: Floats = (self.matrix.T @ self._apply_weights(np.eye(class_count)[self.labels], slice(None))).T
        else:
            sums = sum_batches(self._sum_rows_by_class, self.row_count, self.column_count)
        return np.asarray(sums / self.class_counts[:, None])

    def _sum_rows_by_class(self, batch: slice) -> Floats:
        """Return the weighted per-class sums of the rows in `batch`, of shape (class_count, column_count)."""
        sum_by_class = create_class_sum_function(self.labels[batch], len(self.class_counts))
        return sum_by_class(self._apply_weights(self.get_rows(batch), batch))

    @cached_property
    def overall_mean(self) -> Floats:
        """The weighted mean of all rows, of shape (column_count,)."""
        return np.asarray(self.class_priors @ self.class_means)

    @cached_property
    def within_scatter(self) -> Floats:
        """The pooled within-class scatter matrix, of shape (column_count, column_count)."""
        limits.require_memory(
            6 * self.column_count**2,
            f"The scatter matrix of {self.column_count:,} columns",
            "Sample fewer rows than columns with --rows, or --ignore some columns.",
        )
        means = self.class_means

        def compute_batch_scatter(batch: slice) -> Floats:
            residuals: Floats = self.get_rows(batch) - means.take(self.labels[batch], axis=0)
            return np.asarray(residuals.T @ self._apply_weights(residuals, batch))

        scatter = sum_batches(compute_batch_scatter, self.row_count, self.column_count, min_batch_rows=2048)
        return np.asarray(scatter / self.total_weight)

    def compute_scatter_about(self, center: Floats, row_indices: Ints) -> Floats:
        """Return the unweighted, unnormalized sum of (x − center)(x − center)ᵀ over the rows in `row_indices`."""

        def compute_batch_scatter(batch: slice) -> Floats:
            offsets = self.get_rows(row_indices[batch]) - center
            return np.asarray(offsets.T @ offsets)

        return sum_batches(compute_batch_scatter, len(row_indices), self.column_count, min_batch_rows=2048)

    @cached_property
    def between_root(self) -> Floats:
        """A square-root factor B of the between-class scatter matrix BᵀB, of shape (class_count, column_count).

        Row c is the mean of class c minus the overall mean, times the square root of the class prior.
        """
        return (self.class_means - self.overall_mean) * np.sqrt(self.class_priors)[:, None]

    @cached_property
    def total_scatter(self) -> Floats:
        """The covariance matrix: the within-class plus the between-class scatter."""
        return np.asarray(self.within_scatter + self.between_root.T @ self.between_root)

    def resolve_shrinkage(self, shrinkage: float | str) -> float:
        """Return a numeric covariance `shrinkage` unchanged, or replace "auto" with a value from 0.01 to 0.6.

        The automatic value grows with the number of columns per row.
        """
        if not isinstance(shrinkage, str):
            return shrinkage
        columns_per_row = self.encoded_column_count / max(self.total_weight - len(self.class_counts), 1)
        return min(0.01 + 0.25 * columns_per_row**2, 0.6)

    def get_whitening_matrix(self, shrinkage: float | str) -> Floats:
        """Return the cached matrix W such that Wᵀ S W = I, where S is the regularized within-class covariance matrix.

        `shrinkage` (0 to 1) moves S toward a multiple of the identity; "auto" derives it from the columns per row.
        """
        shrinkage = self.resolve_shrinkage(shrinkage)
        if shrinkage not in self._whiteners:
            self._whiteners[shrinkage] = linalg.compute_whitening_matrix(
                self.within_scatter, shrinkage, self.encoded_column_count
            )
        return self._whiteners[shrinkage]

    @cached_property
    def row_space(self) -> tuple[Floats, Training]:
        """(basis, the centered training data in that basis): a lossless reduction for more columns than rows.

        The orthonormal basis, from a QR decomposition, has shape (column_count, row_count + 1). It spans the centered
        rows and `self.shift_direction`, the vector along which an extractor may translate classes to separate them.
        """
        limits.require_memory(
            4 * self.row_count * self.column_count, "The row space of this table", "Sample fewer rows with --size."
        )
        basis, triangular = np.linalg.qr(np.vstack([self.matrix - self.overall_mean, self.shift_direction]).T)
        coordinates = np.ascontiguousarray(triangular.T)
        return basis, Training(coordinates[:-1], self.labels, coordinates[-1], self.encoded_column_count, self.weights)
