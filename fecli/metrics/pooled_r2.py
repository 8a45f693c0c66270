"""R² of pooled predictions, for splits whose test sets are too small or too uniform to have an R² of their own.

A split then scores 1 − (its squared errors) / (an equal part of the pooled sum of squares). The mean of these scores
is the R² of the pooled predictions, so summaries, trials files and significance tests need no special case.
"""

from collections.abc import Iterable

import numpy as np

from fecli.data.dataset import Dataset, Split
from fecli.metrics.predictions import LabeledPredictions
from fecli.metrics.scores import compute_metric_scores

_MIN_TEST_OBSERVATIONS = 10
"""Fewer rows or groups do not estimate the variance of the target."""
_MIN_VARIANCE_FRACTION = 0.01
"""A test set is too uniform if its target variance is at most this fraction of the pooled variance."""


def compute_pooled_r2_denominator(dataset: Dataset, splits: Iterable[Split]) -> float | None:
    """Return the total sum of squares of the pooled test targets, divided by the number of `splits`.

    Return None if `dataset` is not a regression, or if every test set can have its own R². Windows of a time series
    count as uniform only if they are constant, because pooling them credits the model with the trend.
    """
    if dataset.regression_targets is None or dataset.test_mask is not None:
        return None
    moments = np.array([_compute_test_moments(dataset, split) for split in splits if len(split.test_indices)])
    if len(moments) < 2:
        return None
    observation_counts, weights, means, variances = moments.T
    pooled_variance = np.average(variances + (means - np.average(means, weights=weights)) ** 2, weights=weights)
    min_variance = 0 if dataset.split_strategy in ("time", "blocks") else _MIN_VARIANCE_FRACTION * pooled_variance
    if observation_counts.min() >= _MIN_TEST_OBSERVATIONS and variances.min() > min_variance:
        return None
    return float(pooled_variance * weights.mean()) or None


def _compute_test_moments(dataset: Dataset, split: Split) -> tuple[int, float, float, float]:
    """Return the number of rows or groups, total weight, target mean and target variance of the test set of `split`."""
    targets = dataset.y[split.test_indices]
    weights = None if dataset.weights is None or split.divides_counts else dataset.weights[split.test_indices]
    total_weight = len(targets) if weights is None else float(weights.sum())
    observation_count = len(targets)
    if dataset.groups is not None and dataset.split_strategy == "group":
        observation_count = len(set(dataset.groups[split.test_indices].tolist()))
    offsets = targets - targets[0]  # A constant target then has a variance of exactly 0.
    mean_offset = np.average(offsets, weights=weights)
    variance = np.average((offsets - mean_offset) ** 2, weights=weights)
    return observation_count, total_weight, targets[0] + mean_offset, variance


def compute_split_scores(
    predictions: LabeledPredictions, metric_names: Iterable[str], r2_denominator: float | None
) -> dict[str, float]:
    """Score one split's `predictions` by each metric. `r2_denominator` is from `compute_pooled_r2_denominator`."""
    scores = compute_metric_scores(predictions, metric_names)
    if r2_denominator is not None and "r2" in scores:
        squared_errors = (predictions.y_true - predictions.y_pred) ** 2
        scores["r2"] = 1 - float(squared_errors @ predictions.row_weights) / r2_denominator
    return scores
