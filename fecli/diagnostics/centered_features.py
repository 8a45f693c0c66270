"""Recognize the training rows of a projection from its output alone, for a table that has no metadata."""

import numpy as np

from fecli.core.arrays import Floats

_MAX_RELATIVE_MEAN = 1e-9
"""The mean of n other rows is about 1 / √n of the mean absolute value, far above this rounding error."""


class CenteringChecker:
    """Tests whether every feature has mean 0. A projection is centered on exactly the rows that it was fitted to."""

    def __init__(self, feature_count: int) -> None:
        self._sums = np.zeros(feature_count)
        self._absolute_sums = np.zeros(feature_count)

    def add_rows(self, values: Floats, weights: Floats) -> None:
        """Add `values`, of shape (row_count, feature_count), with one sample weight per row."""
        self._sums += weights @ values
        self._absolute_sums += weights @ np.abs(values)

    @property
    def is_centered(self) -> bool:
        """Whether the added rows are not all zero, and the weighted mean of each feature is 0 up to rounding."""
        has_zero_mean = np.abs(self._sums) <= _MAX_RELATIVE_MEAN * self._absolute_sums
        return bool(self._absolute_sums.any() and has_zero_mean.all())
