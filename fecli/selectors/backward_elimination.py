"""Feature selection by backward elimination, scored by cross-validated gradient-boosted trees.

1. While there are more than 12 features, each step drops those with the lowest gain importance, as in recursive
   feature elimination. A very wide table is first screened by univariate scores.
2. From 12 features down, each of the least important ones is left out in turn, and the one whose removal gives the
   lowest validation loss is dropped.
3. The remaining features are swapped with the most recently dropped ones while that lowers the validation loss.

Because trees score whole subsets, a duplicate of a selected feature adds nothing, and interacting features are kept
together. Without a requested count, the result is the smallest subset for which

    best_score − score ≤ max(0.002, standard error of the paired difference).
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fecli.core.arrays import Floats, Ints, compute_softmax, compute_squared_row_norms
from fecli.data.dataset import Dataset, Split, to_dense
from fecli.errors import UsageError
from fecli.learners.lightgbm_backend import BoostedModel, BoostingParams, train_booster
from fecli.metrics.predictions import LabeledPredictions
from fecli.metrics.scores import METRICS, Metric
from fecli.preprocessing.text.screening import encode_text_features
from fecli.runtime.thread_pool import map_in_threads
from fecli.selectors.selected_features import SelectedFeatures
from fecli.selectors.univariate_scores import compute_univariate_scores
from fecli.splitting.quantile_bins import winsorize_target
from fecli.splitting.splitter import create_inner_splits
from fecli.splitting.stratification import create_stratified_index_sampler, shuffle_by_class_weight
from fecli.splitting.weighted_sampling import allocate_rare_class_counts, draw_bounded_subset, get_unequal_weights

type FeatureSubset = tuple[int, ...]
"""Ascending indices into `FeatureSchema.selection_names`, in which a text or a vector is one feature."""

# The subsample on which features are selected.
_MAX_CELLS = 4_000_000
_MIN_ROWS = 4000
_MAX_ROWS = 30_000

# Validation.
_MODEL_PARAMS = BoostingParams(round_count=20, learning_rate=0.35, max_bins=63, l2_penalty=3)
_FOLD_COUNT = 3
_TARGET_VALIDATION_ROWS = 1500
"""Only as many folds are used as it takes to reach this many validation rows."""
_MIN_VALIDATION_ROWS = 200
"""With fewer rows, comparing subsets by validation loss overfits, so only gain importance is used."""

# Elimination.
_MAX_MODEL_FEATURES = 2000
"""More features than this, or than there are rows, are screened by univariate scores, since trees would fit noise."""
_ROWS_PER_SCREENED_FEATURE = 8
_MAX_ROUNDS = 120
"""With many features, boosting needs more rounds to find interactions."""
_MIN_FEATURES_TO_HALVE = 61
"""A step drops half of this many features or more, and a quarter of fewer."""
_MAX_STEPWISE_FEATURES = 12
"""From this many features down, each step drops one."""
_REMOVAL_CANDIDATES = 4
_SWAP_CANDIDATES = 6
_MAX_SWAPS = 2

# The choice of the feature count.
_SCORE_TOLERANCE = 0.002
_AUC_TOLERANCE = 0.01
_MAX_STANDARDIZED_LOSS = 5
"""Once a subset loses this multiple of the tolerance, smaller subsets are not tried."""


@dataclass(frozen=True, eq=False)
class _SubsetScore:
    """The cross-validation result of one feature subset."""

    loss: float
    """The Brier score or the normalized squared error, which has less variance than the metric."""
    score: float
    """The metric, oriented so that higher is better, and scaled so that one point is 0.01."""
    row_scores: Floats
    """Each validation row's correctness or loss, for the standard error of a paired difference."""
    gains: Floats
    """The gain importance of each feature in the subset."""
    auc: float
    """NaN unless the AUC must be preserved."""

    def compute_standardized_loss(self, best: _SubsetScore) -> float:
        """Return by how many standard errors this feature subset's validation score is below that of `best`.

        The standard error is that of the paired per-row differences, clamped to a minimum of 0.002.
        """
        standard_error = float(np.std(self.row_scores - best.row_scores)) / math.sqrt(len(best.row_scores))
        return (best.score - self.score) / max(_SCORE_TOLERANCE, standard_error)

    def is_within_tolerance(self, best: _SubsetScore) -> bool:
        """Return whether this feature subset's validation score is at most about one standard error below `best`'s.

        If the ROC AUC was computed, it must also be at most `_AUC_TOLERANCE` (0.01) below that of `best`.
        """
        has_lower_auc = self.auc < best.auc - _AUC_TOLERANCE
        return self.compute_standardized_loss(best) <= 1 and not has_lower_auc


class BackwardElimination:
    """Backward feature elimination on one dataset. Requests for different feature counts share the work."""

    def __init__(
        self,
        dataset: Dataset,
        metric: Metric,
        rng: np.random.Generator,
        preserves_auc: bool = False,
        kept_columns: Collection[str] = (),
    ) -> None:
        """Subsample `dataset` and create the validation folds.

        With `preserves_auc`, the automatic feature count must preserve the AUC as well as `metric`. That keeps
        features that identify a rare class, which accuracy would not miss. The features of `kept_columns` are never
        dropped.
        """
        self._metric = metric
        self._preserves_auc = preserves_auc
        self._feature_names = tuple(dataset.schema.selection_names)
        self._feature_count = len(self._feature_names)
        self._input_column_count = len(dataset.schema.features)
        if dataset.has_divisible_counts:  # Validation folds then divide the copies of a row.
            dataset = replace(dataset.take_rows(dataset.get_repeated_row_indices()), weights=None)
        max_rows = min(max(_MAX_CELLS // self._input_column_count, _MIN_ROWS), _MAX_ROWS)
        subset = encode_text_features(winsorize_target(_subsample_rows(dataset, max_rows, metric, rng))).dataset
        index_by_name = {name: index for index, name in enumerate(self._feature_names)}
        derived_features = subset.schema.features[self._input_column_count :]
        names = [feature.selection_name for feature in dataset.schema.features]
        names += [feature.column_name for feature in derived_features]
        self._required_features = {
            index_by_name[feature.selection_name]
            for feature in dataset.schema.features
            if feature.column_name in kept_columns or feature.name in kept_columns
        }
        self._name_indices = np.array([index_by_name[name] for name in names])
        """For each column of the matrix, including those derived from text, the feature that it belongs to."""
        self._dataset = (
            subset if subset.weights is None else replace(subset, weights=subset.weights / subset.weights.mean())
        )
        self._max_model_features = min(max(len(subset), _MAX_STEPWISE_FEATURES), _MAX_MODEL_FEATURES)
        self._can_validate = len(subset) >= _MIN_VALIDATION_ROWS
        self._labels: Ints = np.unique(subset.strata, return_inverse=True)[1]
        self._class_totals = np.bincount(self._labels, self._dataset.weights)
        self._class_weights = metric.compute_class_weights(self._class_totals / min(self._class_totals.min(), 1))
        folds = create_inner_splits(self._dataset, _FOLD_COUNT, rng)[::-1]
        resubstitution = Split(np.arange(len(subset)), np.arange(len(subset)))
        self._splits = folds[: math.ceil(_TARGET_VALIDATION_ROWS * _FOLD_COUNT / len(subset))] or [resubstitution]
        self._path: list[FeatureSubset] = [tuple(range(self._feature_count))]
        """The features that remain after each elimination step."""
        self._eliminated: list[int] = []
        """The dropped features, in the order of their elimination."""
        self._score_cache: dict[FeatureSubset, _SubsetScore] = {}
        self._selection_cache: dict[int | None, SelectedFeatures] = {}

    def select_features(self, count: int | None) -> SelectedFeatures:
        """Select `count` features by backward elimination, and return them with a ranking of all features.

        If `count` is None, select the fewest whose validation score is within one standard error of the best subset's.
        """
        if count and count < len(self._required_features):
            raise UsageError(
                f"--keep names {len(self._required_features)} features, but select has components={count}."
            )
        if count not in self._selection_cache:
            self._selection_cache[count] = (
                self._rank_features(min(count, self._feature_count))
                if count
                else self.select_features(self._find_min_feature_count())
            )
        return self._selection_cache[count]

    def _rank_features(self, count: int) -> SelectedFeatures:
        """Select `count` features by backward elimination, and return a ranking of all features.

        The selected features come first, by LightGBM gain importance. The others follow in reverse elimination order.
        """
        if count == len(self._required_features):  # There is nothing to choose.
            remaining = tuple(sorted(self._required_features))
            eliminated = [feature for feature in reversed(self._path[0]) if feature not in self._required_features]
        else:
            remaining = self._eliminate_down_to(count)
            eliminated = self._eliminated[: self._feature_count - count]
        selected = self._refine_by_swaps(remaining, eliminated[-_SWAP_CANDIDATES:])
        gains = self._compute_gains(selected, _MODEL_PARAMS)
        importances = np.zeros(self._feature_count)
        importances[list(selected)] = gains / (gains.sum() or 1)
        best_first = np.array(selected)[np.argsort(-gains, kind="stable")]
        unselected = [feature for feature in reversed([*eliminated, *remaining]) if feature not in selected]
        ranked_indices = np.append(best_first, unselected).astype(np.intp)
        name_indices = self._name_indices[: self._input_column_count]
        return SelectedFeatures(self._feature_names, ranked_indices, count, name_indices, importances)

    def _eliminate_down_to(self, count: int) -> FeatureSubset:
        """Return the indices of the `count` features that remain, running more elimination steps if necessary."""
        while len(features := self._path[-1]) > count:
            is_stepwise = len(features) <= _MAX_STEPWISE_FEATURES and self._can_validate
            dropped = [self._find_least_useful(features)] if is_stepwise else self._find_low_importance(features)
            self._eliminated += dropped
            self._path.append(_remove_features(features, dropped))
        return _remove_features(self._path[0], self._eliminated[: self._feature_count - count])

    def _get_column_indices(self, features: FeatureSubset) -> list[int]:
        """Return the ascending indices of the matrix columns that belong to `features`."""
        return list(np.flatnonzero(np.isin(self._name_indices, features)).tolist())

    def _sum_gains(self, model: BoostedModel, features: FeatureSubset) -> Floats:
        """Return the gain importance of each of `features` in `model`, summed over the feature's matrix columns."""
        positions = np.searchsorted(features, self._name_indices[self._get_column_indices(features)])
        return np.bincount(positions, model.compute_gain_importances()).astype(float)

    def _fit_model(self, row_indices: Ints, features: FeatureSubset, params: BoostingParams) -> BoostedModel:
        """Fit a class-weighted LightGBM model to the given rows and features."""
        subset = self._dataset.select_features(self._get_column_indices(features)).take_rows(row_indices)
        return train_booster(subset, self._labels[row_indices], len(self._class_weights), params, self._class_weights)

    def _compute_gains(self, features: FeatureSubset, params: BoostingParams) -> Floats:
        """Fit a LightGBM model to all rows, and return the gain importance of each of `features`."""
        return self._sum_gains(self._fit_model(np.arange(len(self._dataset)), features, params), features)

    @cached_property
    def _univariate_scores(self) -> Floats:
        """Each feature's association with the labels: a Kruskal-Wallis or Pearson χ² statistic, as a z-score."""
        scores = compute_univariate_scores(self._dataset.values, self._dataset.schema.category_counts, self._labels)
        max_scores = np.full(self._feature_count, -np.inf)
        np.maximum.at(max_scores, self._name_indices, scores)
        return max_scores

    def _find_low_importance(self, features: FeatureSubset) -> list[int]:
        """Return the least important of `features` (column indices), worst first, to drop in one elimination step.

        Up to about half are dropped, by LightGBM gain importance, with ties broken by a univariate χ² score. If the
        features outnumber the rows or exceed 2,000, more can be dropped, ranked by the χ² score alone.
        """
        univariate_scores = self._univariate_scores[list(features)]
        if len(features) > self._max_model_features:
            keep_count = min(
                max(len(self._dataset) // _ROWS_PER_SCREENED_FEATURE, _MAX_STEPWISE_FEATURES), _MAX_MODEL_FEATURES
            )
            return self._take_droppable(
                features, np.argsort(univariate_scores, kind="stable"), len(features) - keep_count
            )
        params = _MODEL_PARAMS
        if len(self._class_weights) <= 2 or self._dataset.schema.is_regression:  # multiclass has a tree per class
            params = replace(params, round_count=int(np.clip(len(features) // 2, params.round_count, _MAX_ROUNDS)))
        gains = self._compute_gains(features, params)
        keep_fraction = 0.5 if len(features) >= _MIN_FEATURES_TO_HALVE else 0.75
        keep_count = max(int(keep_fraction * len(features)), min(_MAX_STEPWISE_FEATURES, len(features) - 1))
        return self._take_droppable(features, np.lexsort((univariate_scores, gains)), len(features) - keep_count)

    def _take_droppable(self, features: FeatureSubset, order: Ints, count: int) -> list[int]:
        """Return the first `count` of `features`, by their positions in `order`, that need not be kept."""
        ordered = (features[position] for position in order.tolist())
        return [feature for feature in ordered if feature not in self._required_features][:count]

    def _find_least_useful(self, features: FeatureSubset) -> int:
        """Return the element of `features` (column indices) whose removal gives the lowest validation loss.

        Only the four with the lowest LightGBM gain importance are tried. For a time series all are tried, because a
        feature with a high gain, such as the month, may not generalize.
        """
        gains = self._score_subsets([features])[0].gains
        candidate_count = _REMOVAL_CANDIDATES if self._dataset.times is None else len(features)
        candidates = self._take_droppable(features, np.argsort(gains, kind="stable"), candidate_count)
        return candidates[self._find_lowest_loss([_remove_features(features, [feature]) for feature in candidates])]

    def _refine_by_swaps(self, selected: FeatureSubset, candidates: list[int]) -> FeatureSubset:
        """Return the feature subset `selected`, improved by up to two swaps with the feature indices in `candidates`.

        A swap adds the best candidate and drops the least useful feature. It is kept if the validation loss decreases.
        """
        for _ in range(_MAX_SWAPS):
            supersets = [tuple(sorted((*selected, feature))) for feature in candidates if feature not in selected]
            if not supersets or not self._can_validate or len(selected) == len(self._required_features):
                break
            superset = supersets[self._find_lowest_loss(supersets)]
            swapped = _remove_features(superset, [self._find_least_useful(superset)])
            before, after = self._score_subsets([selected, swapped])
            if after.loss >= before.loss:
                break
            selected = swapped
        return selected

    def _find_min_feature_count(self) -> int:
        """Return the smallest feature count whose validation score is not significantly below the best subset's."""
        min_count = max(len(self._required_features), 1)
        stepwise_count = max(_MAX_STEPWISE_FEATURES, min_count)
        self._eliminate_down_to(stepwise_count)
        subsets = [subset for subset in self._path if stepwise_count < len(subset) <= self._max_model_features]
        for count in range(min(stepwise_count, self._feature_count), min_count - 1, -1):
            subsets.append(self._eliminate_down_to(count))
            results = self._score_subsets(subsets)
            best = max(results, key=lambda result: result.score)
            if results[-1].compute_standardized_loss(best) > _MAX_STANDARDIZED_LOSS:
                break
        passing_count = min(
            len(subset) for subset, result in zip(subsets, results, strict=True) if result.is_within_tolerance(best)
        )
        failing_count = max((len(subset) for subset in subsets if len(subset) < passing_count), default=passing_count)
        # One step can drop many features, so also try half of the step that failed.
        midpoint = self._eliminate_down_to(math.ceil((passing_count + failing_count) / 2))
        return len(midpoint) if self._score_subsets([midpoint])[0].is_within_tolerance(best) else passing_count

    def _find_lowest_loss(self, subsets: list[FeatureSubset]) -> int:
        """Return the index in `subsets` of the feature subset with the lowest validation loss."""
        return int(np.argmin([result.loss for result in self._score_subsets(subsets)]))

    def _score_subsets(self, subsets: list[FeatureSubset]) -> list[_SubsetScore]:
        """Return the cross-validation result of each feature subset, computing the uncached ones in parallel."""
        uncached = [subset for subset in dict.fromkeys(subsets) if subset not in self._score_cache]
        self._score_cache.update(zip(uncached, map_in_threads(self._cross_validate, uncached), strict=True))
        return [self._score_cache[subset] for subset in subsets]

    def _cross_validate(self, features: FeatureSubset) -> _SubsetScore:
        """Fit a LightGBM model to `features` on each validation split, and score the pooled predictions."""
        models = [self._fit_model(split.train_indices, features, _MODEL_PARAMS) for split in self._splits]
        X = self._dataset.values[:, self._get_column_indices(features)]
        raw_scores = [
            model.predict_raw_scores(to_dense(X[split.test_indices]))
            for model, split in zip(models, self._splits, strict=True)
        ]
        test_indices = np.concatenate([split.test_indices for split in self._splits])
        predictions, errors = self._convert_raw_scores(np.vstack(raw_scores), test_indices)
        weights = self._class_weights[self._labels[test_indices]] * self._dataset.row_weights[test_indices]
        weights /= weights.mean()
        score = self._metric.to_higher_is_better(self._metric.compute_score(predictions))
        score *= 0.01 / self._metric.get_tolerance_unit(self._dataset)
        is_continuous = self._metric.needs_probabilities or predictions.is_regression
        needs_auc = self._preserves_auc and not predictions.is_regression
        return _SubsetScore(
            loss=float(np.mean(errors * weights)),
            score=np.nan_to_num(score),
            row_scores=(errors / 2 if is_continuous else predictions.y_true == predictions.y_pred) * weights,
            gains=np.sum([self._sum_gains(model, features) for model in models], axis=0),
            auc=METRICS["auc"].compute_score(predictions) if needs_auc else math.nan,
        )

    def _convert_raw_scores(self, raw_scores: Floats, row_indices: Ints) -> tuple[LabeledPredictions, Floats]:
        """Convert LightGBM's raw scores for the rows at `row_indices` to predictions and per-row losses.

        The loss is the Brier score or, for regression, the squared error divided by the target's variance.
        """
        weights = None if self._dataset.weights is None else self._dataset.weights[row_indices]
        if self._dataset.regression_targets is not None:
            targets = self._dataset.regression_targets[row_indices]
            errors = (targets - raw_scores[:, -1]) ** 2 / (targets.var() or 1)
            return LabeledPredictions(targets, raw_scores[:, -1], None, weights), errors
        labels = self._labels[row_indices]
        probabilities = compute_softmax(raw_scores)
        positive_class = int(self._class_totals.argmin()) if len(self._class_weights) == 2 else None
        errors = compute_squared_row_norms(probabilities) - 2 * probabilities[np.arange(len(labels)), labels] + 1
        return LabeledPredictions(labels, probabilities.argmax(axis=1), probabilities, weights, positive_class), errors


def _subsample_rows(dataset: Dataset, max_rows: int, metric: Metric, rng: np.random.Generator) -> Dataset:
    """Return at most `max_rows` rows of `dataset` on which to select features for `metric`, keeping rare classes."""
    if len(dataset) > max_rows and metric.class_weight_exponent:  # the metric's class weights undo the oversampling
        sampling_weights = METRICS["f1"].compute_class_weights(dataset.class_counts)
        row_order = shuffle_by_class_weight(dataset.strata, sampling_weights, rng)
        return dataset.subset_rows(np.sort(row_order[:max_rows]))
    has_rare_class = allocate_rare_class_counts(dataset.class_counts, max_rows).any()
    if len(dataset) <= max_rows or (not has_rare_class and get_unequal_weights(dataset) is None):
        return dataset.subset_rows(create_stratified_index_sampler(dataset.strata, rng)(min(max_rows, len(dataset))))
    row_indices, weights = draw_bounded_subset(dataset, dataset.strata, max_rows, rng)
    subset = dataset.subset_rows(row_indices)
    return subset if weights is None else replace(subset, weights=weights)


def _remove_features(features: FeatureSubset, removed: list[int]) -> FeatureSubset:
    """Return the feature indices in `features` that are not in `removed`, in ascending order."""
    return tuple(sorted(set(features) - set(removed)))
