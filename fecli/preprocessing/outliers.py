"""Outlier handling, which keeps extreme values from dominating a column's scale.

There are two treatments, each applied only to the columns that need it. Both use the distance from the median.

- An outlier, such as a sentinel value or a typo, lies far beyond every inlier. It is replaced with the median, unless
  the outliers on its side may predict the class. Then it is clipped, and remains the column's most extreme value.
  In a column that had no outliers in training, a value beyond the training range is valid, and is not replaced.
  The exception is a small, wide table with outliers in many columns, where a column can lack them by chance.
- A heavy-tailed column gets an asinh transform, which is logarithmic in the tails and preserves order.
"""

import math
from dataclasses import dataclass

import numpy as np

from fecli.core.arrays import Bools, Floats, Ints, get_weighted_spaced_indices
from fecli.core.fitted_state import define_array_field
from fecli.core.onnx_graph import Tensor
from fecli.core.sample_weights import get_row_counts
from fecli.preprocessing.step import PreprocessingStep
from fecli.runtime.thread_pool import create_batch_slices, map_in_threads

_SUBSAMPLE_ROW_COUNT = 1000
"""Medians and thresholds are estimated from at most this many rows."""
_OUTLIER_RATIO = 4
"""An outlier is over this many times as far from the median as the farthest inlier. Smooth tails have no such jump."""
_MAX_OUTLIER_FRACTION = 0.1
"""More rows than this beyond a jump are a cluster, not outliers. The asinh transform keeps such a cluster distinct."""
_HEAVY_TAIL_RATIO = 15
"""A tail is heavy if the root mean square distance is this many median distances. A Gaussian column has 1.5, and the
skewed counts of typical tables have up to 10; those lose accuracy on a logarithmic scale."""
_MIN_OFF_MEDIAN_COUNT = 8
"""A column is left unchanged if fewer values than this differ from its median."""
_MAX_ISOLATED_COLUMNS = 2
"""Outliers in at most this many columns say nothing about the other columns."""
_MAX_UNHANDLED_ROW_FRACTION = 0.01
"""The fraction of new rows that may be expected to have an outlier in a column without outlier handling."""
_CLEAN_COLUMN_FACTOR = 5
"""If a column without training outliers needs a threshold, it is this many times the usual one."""
_NO_THRESHOLD = 1e200
"""The threshold of a column without outlier handling. It is finite because JSON has no infinity."""


@dataclass(frozen=True, eq=False)
class OutlierTransformer(PreprocessingStep):
    """Replaces outliers, then applies the asinh transform to heavy-tailed columns."""

    kind = "outlier_transform"

    median: Floats = define_array_field("median", "inputs")
    threshold: Floats = define_array_field("threshold", "inputs", is_positive=True)
    """A value farther than this from the median is an outlier."""
    low_fill: Floats = define_array_field("low_fill", "inputs")
    """The replacement for an outlier below the median."""
    high_fill: Floats = define_array_field("high_fill", "inputs")
    asinh_scale: Floats = define_array_field("asinh_scale", "inputs")
    """The distance from the median at which a heavy-tailed column becomes logarithmic; 0 for any other column."""

    def accepts_input(self, category_counts: Ints) -> bool:
        """Return whether this transformer, loaded from a model file, leaves every categorical column unchanged.

        `category_counts` has the number of categories of each input column; 0 for a numeric column.
        """
        is_categorical = category_counts > 0
        has_no_outliers = (self.threshold[is_categorical] > category_counts.max()).all()
        return bool(has_no_outliers) and not self.asinh_scale[is_categorical].any()

    def transform(self, values: Floats) -> Floats:
        """Replace outliers and compress heavy tails. Returns `values` itself, not a copy, if nothing changes."""
        return self.replace_outliers(values, self.find_outlier_indices(values))

    def find_outlier_indices(self, values: Floats) -> Ints:
        """Return the flat, row-major indices of the outliers in `values`."""

        def find_batch_outliers(batch: slice) -> Ints:
            """Return the flat indices into `values` of the outliers in the rows of `batch`."""
            distances = values[batch] - self.median
            is_outlier = np.abs(distances, out=distances) > self.threshold
            return np.flatnonzero(is_outlier) + int(batch.start) * len(self.median)

        return np.concatenate(list(map_in_threads(find_batch_outliers, create_batch_slices(*values.shape))))

    def replace_outliers(self, values: Floats, outlier_indices: Ints) -> Floats:
        """Return `values` with outliers set to their fitted replacements, and heavy-tailed columns asinh-transformed.

        `outlier_indices` indexes the row-major flattened `values`, which is not modified.
        """
        heavy_tailed = np.flatnonzero(self.asinh_scale > 0)
        if not len(heavy_tailed) and not len(outlier_indices):
            return values
        transformed = values.copy()
        row_indices, column_indices = np.divmod(outlier_indices, len(self.median))
        is_high = values[row_indices, column_indices] > self.median[column_indices]
        fill_values = np.where(is_high, self.high_fill[column_indices], self.low_fill[column_indices])
        transformed[row_indices, column_indices] = fill_values
        transformed[:, heavy_tailed] = np.arcsinh(
            (transformed[:, heavy_tailed] - self.median[heavy_tailed]) / self.asinh_scale[heavy_tailed]
        )
        return transformed

    def add_onnx_nodes(self, values: Tensor) -> Tensor:
        """Return the result of `transform` as a value in the ONNX graph of `values`."""
        offsets = values - self.median
        values = values.replace_where(offsets > self.threshold, self.high_fill)
        values = values.replace_where(offsets.apply("Neg") > self.threshold, self.low_fill)
        is_heavy_tailed = self.asinh_scale > 0
        if not is_heavy_tailed.any():
            return values
        scaled = (values - self.median) / np.where(is_heavy_tailed, self.asinh_scale, 1)
        return values.graph.add_node("Where", is_heavy_tailed, scaled.compute_arcsinh(), values)


class OutlierDetector:
    """Finds the outliers of a training matrix once, for both supervised and unsupervised outlier handling."""

    def __init__(self, values: Floats, is_checked: Bools, weights: Floats | None = None) -> None:
        """Find the outliers of the columns of `values` that `is_checked` marks."""
        self._values = values
        self._row_counts = get_row_counts(weights)
        self._subsample = values[get_weighted_spaced_indices(len(values), _SUBSAMPLE_ROW_COUNT, weights)]
        self._transformer = _fit_thresholds(self._subsample, is_checked)
        self.outlier_indices = self._transformer.find_outlier_indices(values)

    def fit_transform(self, labels: Ints | None = None) -> tuple[OutlierTransformer, Floats]:
        """Choose the replacement values for outliers, and return the transformer and the transformed training matrix.

        With class `labels`, a column's outliers are clipped if their class distribution differs significantly from that
        of all rows, and otherwise replaced with the median. Without `labels` they are clipped, unless more than two and
        more than half of the checked columns have outliers; then they are treated as errors and get the median.
        """
        median = self._transformer.median
        threshold = self._transformer.threshold
        row_indices, column_indices = np.divmod(self.outlier_indices, len(median))
        sides = np.sign(self._values[row_indices, column_indices] - median[column_indices])
        fill_by_side = {-1: median.copy(), 1: median.copy()}
        clippable_columns = np.unique(column_indices).tolist()
        checked_count = np.count_nonzero(threshold < _NO_THRESHOLD)
        if labels is None and len(clippable_columns) > max(_MAX_ISOLATED_COLUMNS, checked_count / 2):
            clippable_columns = []
        for column in clippable_columns:
            for side, fill_values in fill_by_side.items():
                outlier_rows = row_indices[(column_indices == column) & (sides == side)]
                if not len(outlier_rows):
                    continue
                if labels is None:
                    fill_values[column] += side * self._compute_max_inlier_distance(column, side)
                elif _has_different_class_distribution(labels, outlier_rows, self._row_counts):
                    margin = threshold[column] / _OUTLIER_RATIO
                    fill_values[column] += side * (self._compute_max_inlier_distance(column, side) + margin)
        threshold = self._relax_clean_thresholds(np.bincount(column_indices, minlength=len(median)) > 0)
        transformer = OutlierTransformer(
            median, threshold, fill_by_side[-1], fill_by_side[1], self._transformer.asinh_scale
        )
        return transformer, transformer.replace_outliers(self._values, self.outlier_indices)

    def _relax_clean_thresholds(self, has_outliers: Bools) -> Floats:
        """Return the thresholds for new rows: none for a clean column, where `has_outliers` is False.

        If errors occur at a rate r per cell, a column of n rows is clean with probability exp(−r · n). That gives r.
        If over 1% of new rows would then have an error in a clean column, those columns keep a wider threshold.
        """
        threshold = self._transformer.threshold
        is_clean = ~has_outliers & (threshold < _NO_THRESHOLD)
        clean_count = np.count_nonzero(is_clean)
        affected_count = np.count_nonzero(has_outliers)
        if clean_count and affected_count > _MAX_ISOLATED_COLUMNS:
            row_count = len(self._values) if self._row_counts is None else self._row_counts.sum()
            error_rate = math.log1p(affected_count / clean_count) / row_count
            if error_rate * clean_count > _MAX_UNHANDLED_ROW_FRACTION:
                return np.where(is_clean, _CLEAN_COLUMN_FACTOR * threshold, threshold)
        return np.where(is_clean, _NO_THRESHOLD, threshold)

    def _compute_max_inlier_distance(self, column_index: int, side: int) -> float:
        """Return how far a column's inliers extend below (`side` = -1) or above (`side` = 1) its median."""
        offsets = side * (self._subsample[:, column_index] - self._transformer.median[column_index])
        return float(offsets[offsets <= self._transformer.threshold[column_index]].max())


def _fit_thresholds(values: Floats, is_checked: Bools) -> OutlierTransformer:
    """Fit per-column outlier thresholds to `values`, and return a transformer that replaces outliers with the median.

    An outlier is over 4 times as far from the median as the farthest inlier. Heavy-tailed columns are also transformed
    with asinh. Only the columns that `is_checked` marks are changed.
    """
    numeric_indices = np.flatnonzero(is_checked)
    positions = np.arange(len(numeric_indices))
    columns = values.T[numeric_indices]
    columns.sort(axis=1)  # missing values sort last
    non_missing_counts = np.count_nonzero(columns == columns, axis=1)
    numeric_medians = columns[positions, non_missing_counts // 2]
    numeric_medians[non_missing_counts == 0] = 0
    offsets = columns - numeric_medians[:, None]
    distances: Floats = np.abs(offsets)
    np.fmax(distances, 0, out=distances)  # missing values get distance 0
    distances.sort(axis=1)
    off_median_counts = np.count_nonzero(distances, axis=1)
    has_enough_values = off_median_counts >= _MIN_OFF_MEDIAN_COUNT

    # The farthest inlier is the value before the first jump that has few enough rows beyond it.
    tail = distances[:, -1 - int(_MAX_OUTLIER_FRACTION * len(values)) :]
    row_counts_beyond = np.arange(tail.shape[1])[::-1]
    is_jump = np.ones(tail.shape, bool)
    is_jump[:, :-1] = tail[:, 1:] > _OUTLIER_RATIO * tail[:, :-1]
    is_jump &= 2 * row_counts_beyond <= off_median_counts[:, None]
    max_inlier_distances = tail[positions, is_jump.argmax(axis=1)]

    median_distances = distances[positions, -1 - off_median_counts // 2]
    np.minimum(distances, max_inlier_distances[:, None], out=distances)
    squared_sums = np.einsum("ij,ij->i", distances, distances)
    is_heavy_tailed = squared_sums > off_median_counts * (_HEAVY_TAIL_RATIO * median_distances) ** 2

    median = np.zeros(len(is_checked))
    threshold = np.full(len(is_checked), _NO_THRESHOLD)
    asinh_scale = np.zeros(len(is_checked))
    median[numeric_indices] = numeric_medians
    threshold[numeric_indices] = np.where(has_enough_values, _OUTLIER_RATIO * max_inlier_distances, _NO_THRESHOLD)
    asinh_scale[numeric_indices] = np.where(has_enough_values & is_heavy_tailed, median_distances, 0)
    return OutlierTransformer(median, threshold, median, median, asinh_scale)


def _has_different_class_distribution(labels: Ints, row_indices: Ints, row_counts: Floats | None) -> bool:
    """Return whether a G-test at about the 1% level rejects that `labels[row_indices]` is a random sample of `labels`.

    `row_counts` has the number of rows that each label stands for; None means 1.
    """
    class_counts = np.bincount(labels, row_counts)
    class_fractions = class_counts / class_counts.sum()
    counts = np.bincount(labels[row_indices], None if row_counts is None else row_counts[row_indices])
    classes = np.flatnonzero(counts)
    statistic = 2 * counts[classes] @ np.log(counts[classes] / counts.sum() / class_fractions[classes])
    degrees_of_freedom = max(int(np.count_nonzero(class_fractions)) - 1, 1)
    return bool(statistic > degrees_of_freedom + 4 * math.sqrt(2 * degrees_of_freedom))
