"""The LightGBM proxy models with which the `condense` and `coreset` samplers score rows.

A teacher is fitted to many rows, and estimates each row's noise-free target. A student is fitted to a candidate
sample, and shows what a model would learn from it.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from fecli.core.arrays import Floats, Ints
from fecli.data.dataset import Dataset, to_dense
from fecli.learners.lightgbm_backend import BoostedModel, BoostingParams, train_booster
from fecli.preprocessing.feature_ranks import rank_numeric_features
from fecli.runtime.thread_pool import map_in_threads
from fecli.splitting.quantile_bins import winsorize_target
from fecli.splitting.splitter import assign_rows_to_folds
from fecli.splitting.stratification import shuffle_by_class_weight

MAX_TEACHER_ROWS = 200_000
_MAX_FEATURES = 100
"""On a wider dataset, proxy models use only this many features: those most important to a screening model."""
_SCREENING_PARAMS = BoostingParams(round_count=40, learning_rate=0.3, max_bins=15, l2_penalty=3)
_MAX_SCREENING_CELLS = 4_000_000
_MIN_SCREENING_ROWS = 4000


class ProxyModelTrainer:
    """Fits teacher and student models to subsets of one dataset.

    `dataset` has its regression target winsorized and at most `_MAX_FEATURES` features. `labels` numbers the classes,
    or the target's quantile bins, consecutively from 0. `sample_weights` has mean 1.
    """

    def __init__(self, dataset: Dataset, rng: np.random.Generator) -> None:
        self.dataset = winsorize_target(dataset)
        self.labels: Ints = np.unique(dataset.strata, return_inverse=True)[1]
        self.sample_weights = dataset.row_weights / dataset.row_weights.mean()
        self.weighted_class_counts = np.bincount(self.labels, self.sample_weights).astype(float)
        self.class_count = len(self.weighted_class_counts)
        self._rng = rng
        if self.dataset.values.shape[1] > _MAX_FEATURES:
            self.dataset = self.dataset.select_features(self._screen_features())
        self._ranked_dataset = rank_numeric_features(self.dataset)

    def _screen_features(self) -> list[int]:
        """Return the ascending indices of the `_MAX_FEATURES` (100) features with the highest gain importance.

        The importances come from a small LightGBM model fitted to a subsample of the rows.
        """
        row_count = max(_MAX_SCREENING_CELLS // self.dataset.values.shape[1], _MIN_SCREENING_ROWS)
        row_order = shuffle_by_class_weight(self.labels, self.weighted_class_counts**-0.5, self._rng)
        trees_per_round = 1 if self.dataset.schema.is_regression else max(self.class_count - 1, 1)
        params = replace(_SCREENING_PARAMS, round_count=math.ceil(_SCREENING_PARAMS.round_count / trees_per_round))
        row_indices = np.sort(row_order[:row_count])
        subset = rank_numeric_features(self.dataset.take_rows(row_indices))
        subset = replace(subset, weights=None if subset.weights is None else self.sample_weights[row_indices])
        gains = train_booster(subset, self.labels[row_indices], self.class_count, params).compute_gain_importances()
        return sorted(np.argsort(-gains, kind="stable")[:_MAX_FEATURES].tolist())

    def get_feature_values(self, row_indices: Ints) -> Floats:
        """Return the dense input of the proxy models for the rows at `row_indices`: numeric features are ranks."""
        return to_dense(self._ranked_dataset.values[row_indices])

    def fit_student(self, row_indices: Ints, params: BoostingParams) -> BoostedModel:
        """Fit a LightGBM model to the rows at `row_indices`, to simulate training on that sample.

        The sample's class distribution is not corrected. Its rows are unweighted, because they were drawn by weight.
        """
        subset = replace(self._ranked_dataset.take_rows(row_indices), weights=None)
        return train_booster(subset, self.labels[row_indices], self.class_count, params)

    def fit_teacher(
        self, row_indices: Ints, params: BoostingParams, class_weights: Floats | float = 1.0
    ) -> BoostedModel:
        """Fit a LightGBM model to the rows at `row_indices`, reweighted to the class distribution of the whole dataset.

        `class_weights` further multiplies the weight of each class.
        """
        subset_counts = np.bincount(self.labels[row_indices], self.sample_weights[row_indices], self.class_count)
        subset_counts = np.maximum(subset_counts, 1e-9)
        weights = class_weights * self.weighted_class_counts / subset_counts
        row_weights = None if self.dataset.weights is None else self.sample_weights[row_indices]
        subset = replace(self._ranked_dataset.take_rows(row_indices), weights=row_weights)
        weights = weights * len(row_indices) / (weights @ subset_counts)
        return train_booster(subset, self.labels[row_indices], self.class_count, params, weights)

    @cached_property
    def _fold_ids(self) -> Ints:
        """The fold, 0 or 1, of each dataset row, for out-of-fold predictions.

        Rows with the same group ID share a fold. Without groups, a time series is cut into an earlier and a later half.
        """
        return assign_rows_to_folds(self.dataset, 2, self._rng)

    def fit_cross_fitted_models(
        self, row_indices: Ints, params: BoostingParams, class_weights: Floats | float = 1.0
    ) -> list[BoostedModel]:
        """Fit two LightGBM models for out-of-fold prediction: model f uses the `row_indices` outside fold f (0 or 1).

        If all of `row_indices` are in fold f, model f uses them all. Rows are reweighted to the class distribution of
        the whole dataset, and then multiplied by `class_weights` (one per class, or a scalar).
        """
        complements = [row_indices[self._fold_ids[row_indices] != fold] for fold in (0, 1)]
        train_sets = [indices if len(indices) else row_indices for indices in complements]
        return list(map_in_threads(lambda indices: self.fit_teacher(indices, params, class_weights), train_sets))

    def predict(self, model: BoostedModel, row_indices: Ints) -> Floats:
        """Return probabilities of shape (row_count, class_count), or targets of shape (row_count, 1) for regression."""
        X = self.get_feature_values(row_indices)
        if self.dataset.schema.is_regression:
            return model.predict_regression_targets(X)[:, None]
        return model.predict_probabilities(X)[:, : self.class_count]

    def predict_out_of_fold(self, fold_models: list[BoostedModel], row_indices: Ints) -> Floats:
        """Predict each row in `row_indices` with `fold_models[f]`, the model that was trained without the row's fold f.

        Return probabilities of shape (row_count, class_count), or targets of shape (row_count, 1) for regression.
        """
        predictions = np.zeros((len(row_indices), 1 if self.dataset.schema.is_regression else self.class_count))
        for fold, model in enumerate(fold_models):
            is_in_fold = self._fold_ids[row_indices] == fold
            predictions[is_in_fold] = self.predict(model, row_indices[is_in_fold])
        return predictions
