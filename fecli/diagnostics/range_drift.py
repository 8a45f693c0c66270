"""Detect data drift: features whose test or inference values lie outside their training range."""

from collections.abc import Sequence

import numpy as np

from fecli.core.arrays import Matrix, get_evenly_spaced_indices
from fecli.data.dataset import Feature
from fecli.diagnostics.training_fingerprint import TrainingFingerprint
from fecli.messages import format_list, logger

_CHECKED_CELLS_PER_BATCH = 40_000
_MIN_CHECKED_ROWS_PER_BATCH = 200
_MIN_OUTSIDE_COUNT = 5
_MIN_OUTSIDE_FRACTION = 0.4
"""A feature has drifted if this fraction of its values is outside the range, and at least `_MIN_OUTSIDE_COUNT`."""
_FAR_RANGE_WIDTHS = 3
_MIN_FAR_FRACTION = 0.03
"""It has also drifted if this fraction is outside by more than `_FAR_RANGE_WIDTHS` times the width of the range."""


class RangeDriftChecker:
    """Counts the values outside each feature's training range, one batch at a time."""

    def __init__(self, fingerprint: TrainingFingerprint) -> None:
        self._fingerprint = fingerprint
        self._row_count = 0
        self._outside_counts = np.zeros(len(fingerprint.lower_bounds))
        self._far_counts = np.zeros(len(fingerprint.lower_bounds))

    def add_rows(self, values: Matrix) -> None:
        """Add a batch of rows to the per-feature counts of values outside the training range.

        `values` has shape (row_count, feature_count). The counts are estimated from evenly spaced rows, and a sparse
        matrix is skipped.
        """
        if not isinstance(values, np.ndarray):
            return
        sample_size = max(_CHECKED_CELLS_PER_BATCH // values.shape[1], _MIN_CHECKED_ROWS_PER_BATCH)
        sample = values[get_evenly_spaced_indices(len(values), sample_size)]
        weight = len(values) / max(len(sample), 1)
        distances_below = self._fingerprint.lower_bounds - sample
        distances_above = sample - self._fingerprint.upper_bounds
        distances = np.maximum(distances_below, distances_above)
        widths = self._fingerprint.upper_bounds - self._fingerprint.lower_bounds
        self._row_count += len(values)
        self._outside_counts += weight * np.count_nonzero(distances > 0, axis=0)
        self._far_counts += weight * np.count_nonzero((distances > _FAR_RANGE_WIDTHS * widths) & (widths > 0), axis=0)

    def warn_about_drift(self, table_name: str, features: Sequence[Feature]) -> None:
        """Log a warning about the test table `table_name` if any of `features` has drifted out of its training range.

        A feature has drifted if, of the rows checked so far, at least 40% (and 5 rows) are outside the range, or over
        3% are more than 3 range widths outside it.
        """
        has_drifted = self._outside_counts >= max(_MIN_OUTSIDE_FRACTION * self._row_count, _MIN_OUTSIDE_COUNT)
        has_drifted |= self._far_counts > _MIN_FAR_FRACTION * self._row_count
        if names := [features[index].name for index in np.flatnonzero(has_drifted).tolist()]:
            logger.warning(
                f"{table_name}: values of {format_list(names)} are outside the training range. "
                "Check for data drift or a changed unit."
            )
