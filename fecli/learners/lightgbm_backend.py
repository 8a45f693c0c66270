"""LightGBM training and prediction on unencoded feature values. Results do not depend on the thread count."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fecli.core.arrays import Floats, Ints, compute_softmax, get_evenly_spaced_indices
from fecli.core.sample_weights import compute_mean_row_count, get_row_counts
from fecli.core.target_scaling import standardize_target
from fecli.data.dataset import Dataset, to_dense
from fecli.preprocessing.target_encoding import TargetEncoder, fit_target_encoder
from fecli.runtime import lightgbm_loader
from fecli.runtime.thread_pool import get_thread_count, stack_batches

MAX_NATIVE_CATEGORIES = 255
"""Trees overfit a column with more categories, so its target encoding replaces it."""
_MAX_LOW_CARDINALITY = 4
"""A column with at most this many categories is never target-encoded."""
_MIN_CATEGORY_ROWS = 10
"""A category with fewer rows is rare: LightGBM does not split on it."""
_MAX_RARE_FRACTION = 1 / 3
_MIN_THREADED_CELLS_PER_LEAF = 30_000
"""Threads synchronize at every split, so with fewer matrix cells per leaf they cost more time than they save."""
_MIN_PREDICTION_BATCH_ROWS = 2048
DEFAULT_MIN_LEAF_ROWS = 20
"""LightGBM's default `min_data_in_leaf`."""
_MIN_LEAVES_PER_CLASS = 25
_MIN_FEATURE_EXPONENT = -80
"""LightGBM reads a magnitude below 1e-35 as 0, so a feature with values below 2 ** -80 (1e-24) is scaled up."""
_MAX_FEATURE_EXPONENT = 990
"""Scaled features and their scales stay below 2 ** 990 (1e298), which LightGBM and model files can hold."""
_MAX_SCALING_ROWS = 2000
_TEXT_SCORE_BINS = 127
_TEXT_COMPONENT_BINS = 31
_TEXT_FEATURE_FRACTION = 0.5
_ROWS_PER_TEXT_PENALTY = 400
_MAX_TEXT_PENALTY_FACTOR = 15
_TEXT_MIN_GAIN = 0.3


@dataclass(frozen=True)
class BoostingParams:
    """LightGBM hyperparameters.

    The defaults are LightGBM's, except for `l2_penalty`: without it, training diverges on a very rare class.
    """

    round_count: int = 100
    learning_rate: float = 0.1
    max_leaves: int = 31
    min_leaf_rows: int | None = None
    """None selects `compute_min_leaf_rows`."""
    l2_penalty: float = 1.0
    max_bins: int = 255


@dataclass(frozen=True, eq=False)
class BoostedModel:
    """A `lightgbm.Booster` with the transformations of its inputs and outputs."""

    booster: Any
    target_encoder: TargetEncoder
    """Encodes the high-cardinality columns."""
    impute_values: Floats
    """The replacement for a missing value of each input feature, or NaN where the trees handle missing values."""
    feature_scales: Floats
    """The factor by which each input feature is multiplied."""
    target_center: float
    target_scale: float
    """The output is `target_center + target_scale * (sum of the trees)`. For a classifier these are 0 and 1."""

    def predict_raw_scores(self, X: Floats) -> Floats:
        """Return unnormalized log probabilities, of shape (row_count, class_count).

        A model with one output (binary or regression) returns it as the second column, after a column of zeros.
        """

        def predict_batch(batch: slice) -> Floats:
            """Return the raw scores of the rows `X[batch]`, with at least two columns."""
            scores = self.target_center + self.target_scale * self._predict(X[batch], raw_score=True)
            return scores if scores.ndim == 2 else np.column_stack([np.zeros(len(scores)), scores])

        if not len(X):
            return np.zeros((0, max(self.booster.num_model_per_iteration(), 2)))
        return stack_batches(predict_batch, len(X), self.booster.num_trees(), min_batch_rows=_MIN_PREDICTION_BATCH_ROWS)

    def predict_probabilities(self, X: Floats) -> Floats:
        """Return class probabilities, of shape (row_count, class_count)."""
        return compute_softmax(self.predict_raw_scores(X))

    def predict_regression_targets(self, X: Floats) -> Floats:
        """Return a regression model's predictions, of shape (row_count,)."""
        return self.predict_raw_scores(X)[:, -1]

    def predict_leaf_indices(self, X: Floats, round_count: int) -> Ints:
        """Return each row's leaf in each tree of the first `round_count` rounds, of shape (row_count, tree_count)."""

        def predict_batch(batch: slice) -> Ints:
            """Return the leaf indices of the rows `X[batch]`."""
            return self._predict(X[batch], num_iteration=round_count, pred_leaf=True).astype(np.int16)

        return stack_batches(predict_batch, len(X), round_count, min_batch_rows=_MIN_PREDICTION_BATCH_ROWS)

    def _predict(self, X: Floats, **predict_options: Any) -> Floats:
        """Impute and scale `X`, append the target encodings of its columns, and return LightGBM's predictions.

        `predict_options`, such as `raw_score=True`, are passed to `lightgbm.Booster.predict`, which uses one thread.
        """
        if (is_missing := np.isnan(X)).any():
            X = np.where(is_missing, self.impute_values, X)
        X = _scale_features(X, self.feature_scales)
        encoded = self.target_encoder.transform(X) if self.target_encoder.output_column_count else X
        with lightgbm_loader.limit_openmp_threads(1):
            return np.asarray(self.booster.predict(encoded, **predict_options))

    def compute_gain_importances(self) -> Floats:
        """Return each input feature's gain importance: the total training loss reduction of the splits on it.

        The gain of a target encoding column is added to the feature that it was derived from. For regression, gains are
        in units of the target's variance.
        """
        gains = self.booster.feature_importance("gain")
        feature_count = len(gains) - self.target_encoder.output_column_count
        encoded_sources = np.repeat(self.target_encoder.feature_indices, self.target_encoder.encodings.shape[1])
        return np.bincount(np.append(np.arange(feature_count), encoded_sources), gains, feature_count).astype(float)


def _fit_impute_values(X: Floats, category_counts: Ints, weights: Floats) -> Floats:
    """Return the weighted mean of each numeric column of `X` that has no missing values, and NaN for the others.

    In such a column LightGBM would read a missing value as 0, whose meaning depends on the column's offset.
    `category_counts` has the number of categories of each column; 0 for a numeric column.
    """
    means: Floats = np.einsum("i,ij->j", weights / weights.sum(), X)
    means[category_counts > 0] = np.nan
    return means


def _fit_feature_scales(X: Floats) -> Floats:
    """Return a power of 2 for each column of `X` that keeps LightGBM from reading its smallest values as 0.

    It is 1 for a column without such values. Multiplying by a power of 2 is exact, so no values are merged.
    """
    exponents = np.frexp(X[get_evenly_spaced_indices(len(X), _MAX_SCALING_ROWS)])[1]  # 0 for zeros and NaN
    scales = np.ones(X.shape[1])
    for column_index in np.flatnonzero(exponents.min(axis=0, initial=0) < _MIN_FEATURE_EXPONENT):
        column_exponents = np.frexp(X[:, column_index])[1]
        max_shift = _MAX_FEATURE_EXPONENT - column_exponents.max(initial=0)
        scales[column_index] = 2.0 ** min(_MIN_FEATURE_EXPONENT - column_exponents.min(), max_shift)
    return scales


def _scale_features(X: Floats, scales: Floats) -> Floats:
    """Return `X` with each column multiplied by its entry in `scales`, or `X` itself if all of them are 1."""
    if (scales == 1).all():
        return X
    with np.errstate(over="ignore"):  # infinity is beyond every threshold, as the exact product would be
        return X * scales


def _find_columns_to_target_encode(X: Floats, category_counts: Ints, weights: Floats | None) -> Ints:
    """Return the indices of the categorical columns to target-encode, because LightGBM handles them poorly.

    Those have over 255 categories, or have over 4 categories with more than a third of the rows in categories of fewer
    than 10 rows. `category_counts` has the number of categories of each column; 0 for a numeric column. Sample
    `weights` apply only if they are row counts.
    """
    counts = get_row_counts(weights)
    max_rare_rows = _MAX_RARE_FRACTION * (len(X) if counts is None else counts.sum())
    needs_encoding = category_counts > MAX_NATIVE_CATEGORIES
    for column_index in np.flatnonzero((category_counts > _MAX_LOW_CARDINALITY) & ~needs_encoding):
        codes = X[:, column_index]
        is_known = codes >= 0
        row_counts = np.bincount(codes[is_known].astype(np.intp), None if counts is None else counts[is_known])
        needs_encoding[column_index] = row_counts[row_counts < _MIN_CATEGORY_ROWS].sum() > max_rare_rows
    return np.flatnonzero(needs_encoding)


def compute_min_leaf_rows(row_count: int, class_count: int) -> int:
    """Return the default minimum row count per tree leaf (LightGBM's `min_data_in_leaf`).

    It is sized to allow 25 leaves per class, and clamped to between 2 and LightGBM's default of 20.
    """
    return int(np.clip(row_count // (_MIN_LEAVES_PER_CLASS * max(class_count, 2)), 2, DEFAULT_MIN_LEAF_ROWS))


def _compute_row_count_params(dataset: Dataset, class_count: int, params: BoostingParams) -> dict[str, Any]:
    """Return the LightGBM parameters that are numbers of rows, for `class_count` classes (1 for regression).

    LightGBM counts rows without their weights. If the sample weights of `dataset` are row counts, the parameters are
    therefore chosen for the repeated rows, and divided by the mean weight.
    """
    mean_count = compute_mean_row_count(dataset.weights)
    min_leaf_rows = params.min_leaf_rows or compute_min_leaf_rows(round(len(dataset) * mean_count), class_count)
    row_count_params = {
        "min_data_in_leaf": round(min_leaf_rows / mean_count),
        "min_data_per_group": math.ceil(5 * min_leaf_rows / mean_count),
        "min_data_in_bin": math.ceil(min(min_leaf_rows, 3) / mean_count),
        "cat_smooth": _MIN_CATEGORY_ROWS / mean_count,
    }
    if mean_count > 1 and dataset.regression_targets is not None:  # the Hessian is the weight, so this limit is exact
        row_count_params |= {"min_data_in_leaf": 0, "min_sum_hessian_in_leaf": min_leaf_rows - 0.5}
    return row_count_params


def _compute_text_params(dataset: Dataset, column_count: int, params: BoostingParams) -> dict[str, Any]:
    """Return the LightGBM parameters for a `dataset` with features derived from text, and none for any other.

    Those features are many, correlated and noisy, so trees are regularized more, which is also faster.
    `column_count` includes the target encodings that follow the dataset's features.
    """
    features = dataset.schema.features
    if not any(feature.is_text_derived for feature in features):
        return {}
    bin_counts = [params.max_bins] * column_count
    for index, feature in enumerate(features):
        if feature.is_text_derived:
            bin_counts[index] = min(params.max_bins, _TEXT_COMPONENT_BINS if feature.is_in_block else _TEXT_SCORE_BINS)
    return {
        "max_bin_by_feature": bin_counts,
        "feature_fraction": _TEXT_FEATURE_FRACTION,
        "lambda_l2": params.l2_penalty * min(1 + len(dataset) / _ROWS_PER_TEXT_PENALTY, _MAX_TEXT_PENALTY_FACTOR),
        "min_gain_to_split": 0 if dataset.schema.is_regression else _TEXT_MIN_GAIN,
    }


def train_booster(
    dataset: Dataset, labels: Ints, class_count: int, params: BoostingParams, class_weights: Floats | None = None
) -> BoostedModel:
    """Train a LightGBM classifier or, if `dataset` has a regression target, a squared-error regressor.

    `labels` has each row's class index, below `class_count`; for regression, its quantile bin. `class_weights` has one
    entry per class or bin, and multiplies the dataset's sample weights.
    """
    X = to_dense(dataset.values)
    category_counts = dataset.schema.category_counts
    impute_values = _fit_impute_values(X, category_counts, dataset.row_weights)
    feature_scales = _fit_feature_scales(X)
    X = _scale_features(X, feature_scales)
    encoded_indices = _find_columns_to_target_encode(X, category_counts, dataset.weights)
    target_encoder = TargetEncoder(encoded_indices, encoded_indices, np.zeros((1, 1)))  # encodes no columns
    if len(encoded_indices):
        target_encoder, X = fit_target_encoder(X, dataset, encoded_indices)
        X[:, encoded_indices] = 0
    sample_weights = dataset.weights if class_weights is None else class_weights[labels] * dataset.row_weights
    objective = "multiclass" if class_count > 2 else "binary"
    y: Floats | Ints = labels
    target_center = 0.0
    target_scale = 1.0
    if dataset.regression_targets is not None:
        objective = "regression"
        class_count = 1
        y, target_center, target_scale = standardize_target(dataset.regression_targets, sample_weights)
    lightgbm_params = _compute_row_count_params(dataset, class_count, params) | {
        "objective": objective,
        "num_class": class_count if class_count > 2 else 1,
        "learning_rate": params.learning_rate,
        "num_leaves": params.max_leaves,
        "lambda_l2": params.l2_penalty,
        "max_bin": params.max_bins,
        "feature_pre_filter": False,
        "deterministic": True,
        "force_col_wise": True,
        "verbose": -1,
    }
    lightgbm_params |= _compute_text_params(dataset, X.shape[1], params)
    lightgbm = lightgbm_loader.import_lightgbm()
    categorical_indices = np.setdiff1d(np.flatnonzero(category_counts), encoded_indices).tolist()
    thread_count = get_thread_count() if X.size >= _MIN_THREADED_CELLS_PER_LEAF * params.max_leaves else 1
    with lightgbm_loader.limit_openmp_threads(thread_count):
        train_set = lightgbm.Dataset(
            X, y, weight=sample_weights, categorical_feature=categorical_indices, params=lightgbm_params
        )
        booster = lightgbm.train(lightgbm_params, train_set, params.round_count, keep_training_booster=True)
    return BoostedModel(booster, target_encoder, impute_values, feature_scales, target_center, target_scale)
