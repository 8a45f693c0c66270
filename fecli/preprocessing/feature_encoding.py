"""Feature encoding: impute missing values, one-hot encode categorical columns, drop constant columns, and scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fecli.core.arrays import Floats, Ints, LazyMatrix, Matrix
from fecli.core.fitted_state import are_indices_in_range, define_array_field
from fecli.core.onnx_graph import Tensor
from fecli.data.dataset import UNSEEN_CATEGORY, Feature
from fecli.preprocessing.step import PreprocessingStep
from fecli.runtime import limits
from fecli.runtime.thread_pool import stack_batches, sum_batches
lazy from fecli.core.sparse import standardize_sparse

NUMERIC_CODE = -1
"""The category code of an encoded column that is numeric rather than a one-hot indicator."""
MAX_ONE_HOT_CATEGORIES = 32
"""By default, a column with more categories is high-cardinality: only its frequent categories get an indicator."""
_MAX_MATERIALIZED_VALUES = 1 << 24
"""An encoded matrix of up to 128 MB stays in memory. A larger one is recomputed in batches on each pass."""
_BLOCK_EXPONENT = 0.25
_MIN_RELATIVE_STD = 4e-16
"""A column is constant if its standard deviation is at most this fraction of its mean, which is rounding error."""


@dataclass(frozen=True, eq=False)
class FeatureEncoder(PreprocessingStep):
    """Imputation, one-hot encoding and scaling. Each output column is (value or indicator - center) / scale."""

    kind = "encoder"
    accepts_sparse = True

    feature_indices: Ints = define_array_field("feature_indices", "encoded", is_integer=True)
    """The input column that each encoded column comes from."""
    category_codes: Ints = define_array_field("category_codes", "encoded", is_integer=True)
    """The category that each encoded column indicates, or NUMERIC_CODE."""
    impute_values: Floats = define_array_field("impute_values", "inputs")
    """The mean of each numeric input column, and the mode of each categorical one."""
    center: Floats = define_array_field("center", "encoded")
    scale: Floats = define_array_field("scale", "encoded", is_positive=True)

    def is_valid(self, axis_lengths: dict[str, int]) -> bool:
        """Return whether an encoder loaded from a model file has output columns, each from an existing input column.

        `axis_lengths` maps the name of each array dimension to its length. "inputs" and "encoded" are the input and
        output column counts.
        """
        return axis_lengths["encoded"] > 0 and are_indices_in_range(self.feature_indices, axis_lengths["inputs"])

    def accepts_input(self, category_counts: Ints) -> bool:
        """Return whether every one-hot encoded category exists in its input column.

        `category_counts` has the number of categories of each input column; 0 for a numeric column.
        """
        codes = self.category_codes
        return bool(((codes >= NUMERIC_CODE) & (codes < category_counts[self.feature_indices])).all())

    def get_output_category_counts(self, category_counts: Ints) -> Ints:
        """Return the number of categories of each output column: all 0, because every encoded column is numeric."""
        return np.zeros(len(self.feature_indices), np.intp)

    def get_output_features(self, features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        """Return the encoded columns. A one-hot indicator is named FEATURE=CATEGORY, such as soil=clay."""
        sources = [features[index] for index in self.feature_indices]
        return tuple(
            Feature(f"{source.name}={source.categories[code]}" if source.categories else source.name)
            for source, code in zip(sources, self.category_codes, strict=True)
        )

    def transform(self, values: Matrix) -> Matrix:
        """Impute, one-hot encode and scale the rows `values`. Sparse input gives a sparse linear operator."""
        if not isinstance(values, np.ndarray):
            return standardize_sparse(values[:, self.feature_indices], self.center, self.scale)
        row_count = len(values)
        column_count = len(self.feature_indices)
        limits.require_memory(
            2 * row_count * column_count,
            f"Encoding {row_count:,} rows as {column_count:,} columns",
            "Use fewer rows with --size.",
        )
        return stack_batches(lambda batch: self._encode_batch(values[batch]), row_count, column_count)

    def transform_lazily(self, values: Matrix) -> Matrix:
        """Impute, one-hot encode and scale the rows `values`, deferring the work if the result would exceed 128 MB.

        In that case, return a `LazyEncodedMatrix`, which computes rows when they are accessed.
        """
        is_large = isinstance(values, np.ndarray) and len(values) * len(self.feature_indices) > _MAX_MATERIALIZED_VALUES
        return LazyEncodedMatrix(self, values) if is_large else self.transform(values)

    @cached_property
    def _indicator_codes(self) -> Floats:
        """For each output column, the index of the category that it one-hot encodes, or NaN if it is numeric."""
        return np.where(self.category_codes == NUMERIC_CODE, np.nan, self.category_codes)

    @cached_property
    def _numeric_indices(self) -> Ints:
        """The indices of the output columns that hold a numeric feature rather than a one-hot indicator."""
        return np.flatnonzero(self.category_codes == NUMERIC_CODE)

    def _encode_batch(self, values: Floats) -> Floats:
        """Impute, one-hot encode and scale one dense batch of rows."""
        if np.isnan(values.sum()):
            values = np.where(np.isnan(values), self.impute_values, values)
        if len(self._numeric_indices) == len(self.feature_indices) == values.shape[1]:  # only scaling is needed
            return (values - self.center) * (1 / self.scale)
        matrix = values.take(self.feature_indices, axis=1, mode="clip")
        if len(self._numeric_indices) < len(self.feature_indices):
            np.equal(matrix, self._indicator_codes, out=matrix, casting="unsafe")
            matrix[:, self._numeric_indices] = values[:, self.feature_indices[self._numeric_indices]]
        matrix -= self.center
        matrix *= 1 / self.scale
        return matrix

    def add_onnx_nodes(self, values: Tensor) -> Tensor:
        """Return the result of `transform` as a value in the ONNX graph of `values`."""
        matrix = values.fill_missing(self.impute_values).take_columns(self.feature_indices)
        indicators = matrix.compare_equal(self._indicator_codes).cast_to(float)
        matrix = values.graph.add_node("Where", self.category_codes == NUMERIC_CODE, matrix, indicators)
        return (matrix - self.center) * (1 / self.scale)


class LazyEncodedMatrix(LazyMatrix):
    """An encoded matrix whose rows are computed on demand. It supports row indexing and matrix multiplication."""

    def __init__(self, encoder: FeatureEncoder, values: Floats) -> None:
        self._encoder = encoder
        self._values = values
        self.shape = len(values), len(encoder.feature_indices)

    def __getitem__(self, row_indices: slice | Ints) -> Floats:
        return np.asarray(self._encoder.transform(self._values[row_indices]))

    def __matmul__(self, other: Floats) -> Floats:
        return np.asarray(stack_batches(lambda batch: self[batch] @ other, *self.shape, min_batch_rows=64))


def fit_encoder(
    values: Matrix,
    category_counts: Ints,
    scaling: str,
    max_one_hot_categories: float = MAX_ONE_HOT_CATEGORIES,
    weights: Floats | None = None,
    blocks: Sequence[Sequence[int]] = (),
) -> FeatureEncoder:
    """Fit imputation, one-hot encoding and scaling to the training `values`, and drop constant columns.

    `category_counts` has the number of categories of each column; 0 for a numeric column. `scaling` is "minmax" or
    "none"; any other value gives z-scores. In a column with more than `max_one_hot_categories` categories, only those
    with at least 1 / `max_one_hot_categories` of the rows are encoded. `weights` are optional sample weights.
    Each of `blocks` lists the columns of a vector, which share one scale.
    """
    if not isinstance(values, np.ndarray):
        category_counts = np.zeros_like(category_counts)  # a sparse table's categorical columns are already 0 or 1
    numeric_indices = np.flatnonzero(category_counts == 0)
    categorical_indices = np.flatnonzero(category_counts)
    numeric_values = values[:, numeric_indices] if len(categorical_indices) else values
    impute_values = np.zeros(len(category_counts))
    impute_values[numeric_indices], std = compute_mean_and_std(numeric_values, weights)
    is_varying = std > _MIN_RELATIVE_STD * np.abs(impute_values[numeric_indices])
    feature_indices = numeric_indices[is_varying]
    category_codes = np.full(is_varying.sum(), NUMERIC_CODE)
    center: Floats = impute_values[feature_indices]
    scale: Floats = std[is_varying]
    if scaling == "minmax" and len(feature_indices):
        center, scale = (statistic[is_varying] for statistic in _compute_min_and_range(numeric_values))
    for block in blocks:
        is_in_block = np.isin(feature_indices, block)
        scale[is_in_block] = _compute_block_scale(scale[is_in_block])
    if len(categorical_indices):
        codes = values[:, categorical_indices] if len(numeric_indices) else values
        impute_values[categorical_indices], indicator_columns, indicator_codes, fractions = _select_indicators(
            codes, category_counts[categorical_indices], max_one_hot_categories, weights
        )
        is_zscore = scaling not in ("minmax", "none")
        feature_indices = np.append(feature_indices, categorical_indices[indicator_columns])
        order = np.argsort(feature_indices, kind="stable")
        feature_indices = feature_indices[order]
        category_codes = np.append(category_codes, indicator_codes)[order]
        center = np.append(center, fractions if is_zscore else np.zeros(len(fractions)))[order]
        scale = np.append(scale, np.sqrt(fractions * (1 - fractions)) if is_zscore else np.ones(len(fractions)))[order]
    if not len(feature_indices):  # all columns are constant: keep one column of zeros, so that later steps have input
        return FeatureEncoder(np.zeros(1, int), np.full(1, NUMERIC_CODE), impute_values, impute_values[:1], np.ones(1))
    if scaling == "none":
        center = np.zeros(len(feature_indices))
        scale = np.ones(len(feature_indices))
    return FeatureEncoder(feature_indices, category_codes, impute_values, center, scale)


def _compute_block_scale(scales: Floats) -> float:
    """Return the common scale of a vector's d elements, from the `scales` that each would have alone.

    The scaled vector has the total variance of √d scaled columns. Its share of the squared distance between two rows
    then varies as much as that of one column.
    """
    return math.hypot(*scales.tolist()) / math.pow(max(len(scales), 1), _BLOCK_EXPONENT)


def compute_mean_and_std(values: Matrix, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """Return each column's weighted mean, and its standard deviation after mean imputation of missing values."""
    row_count, column_count = values.shape
    weights = np.ones(row_count) if weights is None else weights
    if not isinstance(values, np.ndarray):
        mean = weights @ values / weights.sum()
        variance = weights @ (values * values) / weights.sum() - mean**2
        return mean, np.sqrt(np.where(variance > 1e-12 * mean**2, variance, 0))
    reference_row = get_reference_row(values)

    def compute_moments(batch: slice) -> Floats:
        """Return the weighted count, sum and sum of squares of each column's non-missing offsets in `batch`."""
        offsets = values[batch] - reference_row
        batch_weights = weights[batch]
        counts = np.full(column_count, batch_weights.sum())
        sums = batch_weights @ offsets
        if np.isnan(sums).any():
            is_missing = np.isnan(offsets)
            offsets[is_missing] = 0
            counts = counts - batch_weights @ is_missing
            sums = batch_weights @ offsets
        offsets *= offsets
        return np.array([counts, sums, batch_weights @ offsets])

    counts, sums, squared_sums = sum_batches(compute_moments, row_count, column_count)
    mean_offset = sums / np.maximum(counts, 1e-300)
    return reference_row + mean_offset, np.sqrt(np.maximum(squared_sums - sums * mean_offset, 0) / weights.sum())


def get_reference_row(values: Floats) -> Floats:
    """Return one non-missing value of each column (0 if there is none), to subtract before computing moments.

    The subtraction makes constant columns exactly 0, and avoids cancellation in columns with a large offset.
    """
    reference_row: Floats = values[0].copy()
    is_missing = np.isnan(reference_row)
    if is_missing.any():
        reference_row[is_missing] = np.nan_to_num(np.fmax.reduce(values[:, is_missing], axis=0))
    return reference_row


def _compute_min_and_range(values: Matrix) -> tuple[Floats, Floats]:
    """Return each column's minimum and its maximum minus minimum, ignoring missing values."""
    if isinstance(values, np.ndarray):
        minimum = np.fmin.reduce(values, axis=0)
        maximum = np.fmax.reduce(values, axis=0)
    else:
        minimum = values.min(axis=0).toarray().ravel()
        maximum = values.max(axis=0).toarray().ravel()
    return minimum, maximum - minimum


def compute_flat_category_indices(codes: Floats, category_counts: Ints) -> Ints:
    """Map ordinal-encoded `codes`, of shape (row_count, column_count), to indices that are unique across columns.

    Each column's codes are offset by the sum of the preceding `category_counts` (the number of categories per column).
    Missing values (NaN) and unseen categories (negative codes) get the extra index `category_counts.sum()`.
    """
    flat_indices: Floats = codes + (np.cumsum(category_counts) - category_counts).astype(float)
    if not codes.min(initial=0) >= 0:
        flat_indices[~(codes >= 0)] = category_counts.sum()
    return flat_indices.astype(np.intp)


def add_flat_category_nodes(codes: Tensor, category_counts: Ints) -> Tensor:
    """Return the result of `compute_flat_category_indices` as a value in the ONNX graph of `codes`."""
    offsets: Floats = np.cumsum(category_counts, dtype=float) - category_counts
    is_unknown = (codes > UNSEEN_CATEGORY).apply("Not")
    return (codes + offsets).replace_where(is_unknown, float(category_counts.sum()))


def _select_indicators(
    codes: Floats, category_counts: Ints, max_categories: float, weights: Floats | None
) -> tuple[Ints, Ints, Ints, Floats]:
    """Choose the categories that get a one-hot indicator, counting missing values as their column's mode.

    `codes` has ordinal-encoded columns, `category_counts` their numbers of categories, and `weights` optional sample
    weights. If over `max_categories` categories occur in a column, a category needs 1 / `max_categories` of the rows.
    Return four arrays: each column's mode, and each indicator's column index, category code and fraction of the rows.
    """
    total_weight = len(codes) if weights is None else weights.sum()
    total_category_count = int(category_counts.sum())
    starts = np.cumsum(category_counts) - category_counts

    def count_categories(batch: slice) -> Floats:
        """Return the weighted row count of every category in `batch`, then the count of missing values."""
        value_weights = None if weights is None else np.repeat(weights[batch], len(category_counts))
        flat_indices = compute_flat_category_indices(codes[batch], category_counts).ravel()
        return np.bincount(flat_indices, value_weights, total_category_count + 1).astype(float)

    counts = sum_batches(count_categories, len(codes), len(category_counts))[:total_category_count]
    column_indices = np.repeat(np.arange(len(category_counts)), category_counts)
    modes = np.lexsort((-counts, column_indices))[starts]
    counts[modes] += total_weight - np.add.reduceat(counts, starts)
    observed = np.flatnonzero(counts)
    cardinalities = np.bincount(column_indices[observed])
    is_first = np.zeros(len(observed), bool)
    is_first[np.cumsum(cardinalities) - cardinalities] = True
    # A column with two categories needs one indicator, and a column with one category needs none.
    is_informative = ~is_first | (cardinalities[column_indices[observed]] > 2)
    is_high_cardinality = cardinalities[column_indices[observed]] > max_categories
    is_frequent = counts[observed] * max_categories >= total_weight
    selected = observed[is_informative & (is_frequent | ~is_high_cardinality)]
    selected_columns = column_indices[selected]
    return modes - starts, selected_columns, selected - starts[selected_columns], counts[selected] / total_weight
