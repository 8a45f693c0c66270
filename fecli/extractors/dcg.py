"""Dispelling Classes Gradually, or DCG (Fekri Ershad and Hashemi): shift the classes apart before extraction.

With classes numbered from 1, a training row x of class c becomes x − α·c·1. Only the extractor is fitted to the shifted
rows. The learner is trained on projections of the unshifted rows, because test rows have no label to be shifted by.
"""

from functools import cached_property

import numpy as np

from fecli.core.arrays import Floats, Ints, Matrix
from fecli.core.training import Training
lazy from fecli.core.sparse import subtract_outer_product


class DCGShiftedData(Training):
    """A view of training data in which class c is shifted by −alpha·c in every column.

    Only the class means change. An extractor that needs only scatter matrices therefore makes no pass over the rows,
    and the shifted rows are computed only on request.
    """

    def __init__(self, unshifted: Training, alpha: float) -> None:
        super().__init__(
            unshifted.source_matrix,
            unshifted.labels,
            unshifted.shift_direction,
            unshifted.encoded_column_count,
            unshifted.weights,
        )
        self._unshifted = unshifted
        self._class_shifts = alpha * np.arange(1.0, len(self.class_counts) + 1)
        self._whiteners = unshifted._whiteners  # they depend only on the within-class scatter

    @cached_property
    def matrix(self) -> Matrix:
        """The training matrix, with alpha·c subtracted from the rows of class c = 1, 2, ... to separate the classes.

        For sparse data it is a SciPy `LinearOperator`, which avoids a dense copy.
        """
        if self.is_sparse:
            return subtract_outer_product(self._unshifted.matrix, self._class_shifts[self.labels], self.shift_direction)
        return self.get_rows(slice(None))

    def get_rows(self, row_indices: slice | Ints) -> Floats:
        """Return the training rows at `row_indices`, shifted to separate the classes.

        Every value in a row of class c = 1, 2, ... has alpha·c subtracted; alpha is the constructor's shift strength.
        """
        shifts = self._class_shifts[self.labels[row_indices], None]
        return self._unshifted.get_rows(row_indices) - shifts * self.shift_direction

    @cached_property
    def class_means(self) -> Floats:
        """The class means after the shift that separates the classes, of shape (class_count, column_count).

        The mean of class c = 1, 2, ... has alpha·c subtracted; alpha is the constructor's shift strength.
        """
        return self._unshifted.class_means - self._class_shifts[:, None] * self.shift_direction

    @cached_property
    def within_scatter(self) -> Floats:
        """The pooled within-class covariance matrix, which shifting each class by a constant does not change."""
        return self._unshifted.within_scatter


def apply_dcg_shift(training: Training, alpha: float) -> Training:
    """Return a view of the labeled matrix `training`, with alpha·c subtracted from the rows of class c = 1, 2, ...

    This moves the classes apart before a feature extractor is fitted; the method is called DCG (dispelling classes
    gradually). If `alpha` is 0, return `training` itself.
    """
    return DCGShiftedData(training, alpha) if alpha else training


def compute_problem_maker_range(training: Training) -> tuple[float, float]:
    """Return the (low, high) interval of shift strengths α that would move some two class means closer together.

    The shift subtracts α·c from every value in the rows of class c = 1, 2, ... of the labeled matrix `training`, and is
    meant to separate the classes. The paper on this method (dispelling classes gradually) calls the interval in which
    it fails the "problem maker range". Consecutive classes get closer if α is between 0 and twice the difference of
    their means, averaged over the columns.
    """
    limits = 2 * np.diff(training.class_means @ training.shift_direction) / training.encoded_column_count
    return float(limits.min(initial=0)), float(limits.max(initial=0))
