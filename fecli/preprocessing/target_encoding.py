"""Target encoding, which represents a high-cardinality categorical column as a few numeric columns.

A category's encoding is the mean target (or class distribution) of its training rows minus that of all rows. It is
shrunk toward 0 to the extent that the differences between categories look like noise (Micci-Barreca 2001, with an
empirical Bayes prior). Training rows get out-of-fold encodings, so a row's target never leaks into its features.
"""

from dataclasses import dataclass

import numpy as np

from fecli.core.arrays import Floats, Ints, compute_squared_row_norms
from fecli.core.fitted_state import are_indices_in_range, define_array_field
from fecli.core.onnx_graph import Tensor
from fecli.core.sample_weights import normalize_weights
from fecli.core.target_scaling import standardize_target
from fecli.data.dataset import Dataset, Feature
from fecli.preprocessing.feature_encoding import add_flat_category_nodes, compute_flat_category_indices
from fecli.preprocessing.step import PreprocessingStep
from fecli.splitting.quantile_bins import winsorize_target
from fecli.splitting.splitter import assign_rows_to_folds

_FOLD_COUNT = 5
_MAX_DIMENSION_COUNT = 16
"""With more classes than this, each class is represented by a random vector of this length."""
_MIN_PRIOR_WEIGHT = 0.5
"""In rows, as is the maximum."""
_MAX_PRIOR_WEIGHT = 1e6


@dataclass(frozen=True, eq=False)
class TargetEncoder(PreprocessingStep):
    """Appends the target encodings of high-cardinality columns to the input columns."""

    kind = "target_encoder"
    is_cross_fitted = True

    feature_indices: Ints = define_array_field("feature_indices", "encoded_features", is_integer=True)
    """The high-cardinality input columns."""
    category_counts: Ints = define_array_field("category_counts", "encoded_features", is_integer=True, is_positive=True)
    encodings: Floats = define_array_field("encodings", "categories", "dimensions")
    """One row per category of each such column, then a row of zeros for missing values and unseen categories."""

    def is_valid(self, axis_lengths: dict[str, int]) -> bool:
        """Return whether a loaded encoder has valid column indices, and one encoding per category plus one for NaN.

        `axis_lengths` maps the name of each array dimension to its length. "inputs" is the input column count, and
        "categories" is the number of stored encodings.
        """
        return (
            are_indices_in_range(self.feature_indices, axis_lengths["inputs"])
            and sum(self.category_counts.tolist()) + 1 == axis_lengths["categories"]
        )

    def accepts_input(self, category_counts: Ints) -> bool:
        """Return whether each target-encoded column has the same number of categories as when the encoder was fitted.

        `category_counts` has the number of categories of each input column; 0 for a numeric column.
        """
        return np.array_equal(self.category_counts, category_counts[self.feature_indices])

    @property
    def output_column_count(self) -> int:
        """The number of target encoding columns that are appended to the input columns."""
        return len(self.feature_indices) * int(self.encodings.shape[1])

    def get_output_category_counts(self, category_counts: Ints) -> Ints:
        """Return the input columns' numbers of categories, then 0 (numeric) for each appended encoding column."""
        return np.append(category_counts, np.zeros(self.output_column_count, np.intp))

    def get_output_features(self, features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        """Return the input `features`, followed by one numeric feature per appended target encoding column.

        Those are named "<source feature>:evidence_<n>", where n = 1, 2, ... numbers the encoding's dimensions.
        """
        return features + tuple(
            Feature(f"{features[index].name}:evidence_{dimension + 1}")
            for index in self.feature_indices
            for dimension in range(self.encodings.shape[1])
        )

    def transform(self, values: Floats) -> Floats:
        """Return the feature matrix `values` with the target encodings of its high-cardinality columns appended.

        Use it only for test or prediction data: on the encoder's own training rows, the encodings leak the target.
        """
        flat_indices = compute_flat_category_indices(values[:, self.feature_indices], self.category_counts)
        return np.hstack([values, self.encodings[flat_indices].reshape(len(values), self.output_column_count)])

    def add_onnx_nodes(self, values: Tensor) -> Tensor:
        """Return the result of `transform` as a value in the ONNX graph of `values`."""
        if not self.output_column_count:
            return values
        flat_indices = add_flat_category_nodes(values.take_columns(self.feature_indices), self.category_counts)
        return values.append_columns(
            flat_indices.gather_rows_from(self.encodings).reshape_rows(self.output_column_count)
        )


def find_high_cardinality_columns(values: Floats, category_counts: Ints, max_categories: float) -> Ints:
    """Return the indices of the columns in which more than `max_categories` categories occur in `values`.

    `category_counts` has the number of possible categories of each column; 0 for a numeric column.
    """
    candidate_indices = np.flatnonzero(category_counts > max_categories)
    cardinalities = []
    for column_index in candidate_indices.tolist():
        counts = np.bincount(_get_category_indices(values, column_index, category_counts))
        cardinalities.append(np.count_nonzero(counts[: category_counts[column_index]]))
    return candidate_indices[np.greater(cardinalities, max_categories)]


def fit_target_encoder(values: Floats, dataset: Dataset, column_indices: Ints) -> tuple[TargetEncoder, Floats]:
    """Fit smoothed target encoding to the categorical columns at `column_indices` of the feature matrix `values`.

    `dataset` supplies the target and sample weight of each row. Return the encoder for test or prediction data, and a
    copy of `values` with out-of-fold encodings appended as columns, for training without target leakage.
    """
    rng = np.random.default_rng(0)
    category_counts = dataset.schema.category_counts
    targets = encode_targets_as_vectors(dataset, rng, _MAX_DIMENSION_COUNT)
    fold_indices = assign_rows_to_folds(dataset, _FOLD_COUNT, rng)
    weights = dataset.row_weights if dataset.weights is None else normalize_weights(dataset.weights)
    category_encodings = []
    row_encodings = []
    for column_index in column_indices:
        category_indices = _get_category_indices(values, column_index, category_counts)
        encodings, out_of_fold = _cross_fit_encodings(
            category_indices, int(category_counts[column_index]), targets, fold_indices, weights
        )
        category_encodings.append(encodings)
        row_encodings.append(out_of_fold)
    category_encodings.append(np.zeros((1, targets.shape[1])))
    encoder = TargetEncoder(column_indices, category_counts[column_indices], np.vstack(category_encodings))
    return encoder, np.hstack([values, *row_encodings])


def compute_class_lifts(counts: Floats) -> Floats:
    """Return the lift P(class | category) / P(class), shrunk toward 1 by empirical Bayes smoothing.

    `counts` is the contingency table of row counts. It and the result have shape (category_count, class_count).
    """
    row_counts = counts.sum(axis=1)
    class_priors = (counts.sum(axis=0) + 1) / (row_counts.sum() + counts.shape[1])
    residual_sums = counts - row_counts[:, None] * class_priors
    prior_weight = _estimate_prior_weight(row_counts, residual_sums, float(class_priors @ (1 - class_priors)))
    return np.asarray(1 + residual_sums / (row_counts + prior_weight)[:, None] / class_priors)


def _get_category_indices(values: Floats, column_index: int, category_counts: Ints) -> Ints:
    """Return the ordinal-encoded column `values[:, column_index]` as integer category indices.

    `category_counts` has each column's number of categories. A missing value or unseen category gets the extra index
    `category_counts[column_index]`.
    """
    return compute_flat_category_indices(values[:, [column_index]], category_counts[[column_index]])[:, 0]


def encode_targets_as_vectors(dataset: Dataset, rng: np.random.Generator, max_length: int) -> Floats:
    """Return each row's target as a numeric vector of at most `max_length` values.

    A regression target is winsorized and standardized. The vector is [0] or [1] for two classes, one-hot for up to
    `max_length` classes, and otherwise a random Gaussian vector per class.
    """
    if dataset.regression_targets is not None:
        return standardize_target(winsorize_target(dataset).y, dataset.weights)[0][:, None]
    classes, labels = np.unique(dataset.strata, return_inverse=True)
    if len(classes) == 2:
        return labels[:, None].astype(float)
    shape = len(classes), max_length
    class_vectors: Floats = np.eye(len(classes)) if len(classes) <= max_length else rng.standard_normal(shape)
    return class_vectors[labels]


def _cross_fit_encodings(
    category_indices: Ints, category_count: int, targets: Floats, fold_indices: Ints, weights: Floats
) -> tuple[Floats, Floats]:
    """Compute the smoothed target encoding of one categorical column, with cross-fitting to prevent target leakage.

    `category_indices`, `fold_indices` and `weights` have each row's category, fold and sample weight; the category
    index `category_count` marks a missing value. `targets` has shape (row_count, dimension_count). Return the encoding
    of each category fitted on all rows, and the encoding of each row fitted on the other folds.
    """
    bins = fold_indices * (category_count + 1) + category_indices
    shape = (_FOLD_COUNT, category_count + 1)
    counts = np.bincount(bins, weights, shape[0] * shape[1]).reshape(shape)
    sums = np.stack([np.bincount(bins, weights * target, counts.size).reshape(shape) for target in targets.T], axis=2)
    squares = np.bincount(fold_indices, weights * compute_squared_row_norms(targets), _FOLD_COUNT)
    total_counts = counts.sum(axis=0)
    total_sums = sums.sum(axis=0)
    out_of_fold = [
        _compute_shrunk_means(total_counts - counts[fold], total_sums - sums[fold], squares.sum() - squares[fold])
        for fold in range(_FOLD_COUNT)
    ]
    return _compute_shrunk_means(total_counts, total_sums, squares.sum())[:-1], np.concatenate(out_of_fold)[bins]


def _compute_shrunk_means(row_counts: Floats, target_sums: Floats, sum_of_squares: float) -> Floats:
    """Return the smoothed (empirical Bayes) target encoding of each category, relative to the overall mean target.

    It is (category mean − overall mean) · n / (n + m), for a category of n rows and an estimated smoothing strength m.
    `row_counts` and `target_sums` have each category's n and sum of target vectors, then an entry for missing values,
    whose encoding is 0. `sum_of_squares` is the sum of the squared targets of all rows, for estimating their variance.
    """
    total_count = max(float(row_counts.sum()), 1)
    overall_mean = target_sums.sum(axis=0) / total_count
    residual_sums = target_sums - row_counts[:, None] * overall_mean
    residual_sums[-1] = 0
    variance = float(sum_of_squares / total_count - overall_mean @ overall_mean)
    prior_weight = _estimate_prior_weight(row_counts[:-1], residual_sums[:-1], variance)
    return np.asarray(residual_sums / (row_counts + prior_weight)[:, None])


def _estimate_prior_weight(row_counts: Floats, residual_sums: Floats, total_variance: float) -> float:
    """Estimate the smoothing strength of target encoding by empirical Bayes, as a pseudo-count of rows.

    It is the target's within-category variance divided by its between-category variance, clamped to [0.5, 1e6].
    `row_counts` and `residual_sums` have each category's row count and sum of (target − overall mean). `total_variance`
    is the target's variance over all rows.
    """
    category_weights = 1 / np.maximum(row_counts, 1)  # so that a few large categories do not dominate
    products = (compute_squared_row_norms(residual_sums) - row_counts * total_variance) @ category_weights
    between_variance = float(products) / max(float((row_counts * (row_counts - 1.0)) @ category_weights), 1)
    if between_variance * _MAX_PRIOR_WEIGHT <= total_variance:
        return _MAX_PRIOR_WEIGHT
    return max((total_variance - between_variance) / between_variance, _MIN_PRIOR_WEIGHT)
