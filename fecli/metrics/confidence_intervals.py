"""Confidence intervals for test scores, with effective sample sizes for grouped and time series data."""

import math
from collections.abc import Callable

import numpy as np

from fecli.core.arrays import Floats, Ints, compute_dense_ranks
from fecli.data.dataset import Dataset
from fecli.metrics.design_effect import estimate_design_effect
from fecli.metrics.predictions import LabeledPredictions

Z_SCORE_95 = 1.959964
"""The half-width of a two-sided 95% confidence interval, in standard errors."""
_JACKKNIFE_BATCH_COUNT = 40
_TIME_BLOCK_COUNT = 10


def compute_cluster_ids(dataset: Dataset, row_indices: Ints) -> Ints:
    """Return a cluster ID for each row in `row_indices`, for cluster-robust confidence intervals.

    Rows that are not independent have the same ID: those with the same group ID (such as one patient) or, in a time
    series, consecutive rows of the same class. Otherwise each row has its own ID.
    """
    return np.asarray(compute_clusterings(dataset, row_indices)[0])


def compute_clusterings(dataset: Dataset, row_indices: Ints) -> Ints:
    """Return `build_clusterings` of the rows of `dataset` in `row_indices`."""
    groups = None if dataset.groups is None else dataset.groups[row_indices]
    times = None if dataset.times is None else dataset.times[row_indices]
    return build_clusterings(dataset.strata[row_indices], groups, times)


def build_clusterings(labels: Ints, groups: Ints | None, times: Floats | None) -> Ints:
    """Return the partitions of the rows into possibly correlated clusters, with shape (clustering_count, row_count).

    The first has the `groups`, or else the runs of equal `labels` in the order of `times`, or else single rows. With
    `times`, a second has contiguous time blocks.
    """
    cluster_ids = np.arange(len(labels)) if groups is None else groups
    if times is None:
        return cluster_ids[np.newaxis]
    order = np.argsort(times, kind="stable")
    if groups is None:
        cluster_ids[order] = np.cumsum(np.diff(labels[order], prepend=0) != 0)
    return np.stack([cluster_ids, compute_time_blocks(times)])


def compute_time_blocks(times: Floats) -> Ints:
    """Return each row's index among 10 contiguous blocks of similar size in the order of `times`.

    Equal times share a block, unless there are fewer distinct times than blocks.
    """
    if len(np.unique(times)) < _TIME_BLOCK_COUNT:
        ranks = np.argsort(np.argsort(times, kind="stable"))
    else:
        ranks = np.searchsorted(np.sort(times), times)
    return ranks * _TIME_BLOCK_COUNT // max(len(times), 1)


def estimate_recall_sample_sizes(predictions: LabeledPredictions, clusterings: Ints) -> Floats:
    """Return the effective sample size of each class's recall, given the correlation of errors within `clusterings`."""
    labels = predictions.y_true
    weights = predictions.row_weights
    is_correct = (labels == predictions.y_pred).astype(float)
    sizes = compute_effective_sample_sizes(np.arange(len(labels)), labels, weights)[:-1]
    for label in np.flatnonzero(sizes):
        mask = labels == label
        sizes[label] /= estimate_design_effect(is_correct[mask], weights[mask], clusterings[:, mask])
    return sizes


def compute_effective_sample_sizes(cluster_ids: Ints, labels: Ints, weights: Floats | None = None) -> Floats:
    """Return Kish's effective sample size of each class and, as the last entry, of all rows.

    Rows with equal `cluster_ids` are treated as one observation with their total weight.
    """
    effective_sizes = []
    class_masks = [labels == label for label in range(labels.max(initial=0) + 1)]
    for selection in [*class_masks, np.ones(len(labels), bool)]:
        clusters = compute_dense_ranks(cluster_ids[selection])
        sizes = np.bincount(clusters, None if weights is None else weights[selection]).astype(float)
        effective_sizes.append(sizes.sum() ** 2 / (sizes @ sizes) if sizes.any() else 0)
    return np.array(effective_sizes)


def compute_subset_effective_sizes(dataset: Dataset, row_indices: Ints) -> Floats:
    """Return the effective sample size of the rows in `row_indices`: per class and, as the last entry, in total."""
    return compute_effective_sample_sizes(compute_cluster_ids(dataset, row_indices), dataset.strata[row_indices])


def compute_weighted_effective_sizes(dataset: Dataset, row_indices: Ints) -> Floats:
    """Return `compute_subset_effective_sizes` of the distinct `row_indices`, allowing for their sample weights.

    Divisible counts are that many independent rows. Any other unequal weights reduce the effective sample size.
    """
    labels = dataset.strata[row_indices]
    weights = None if dataset.weights is None else dataset.weights[row_indices]
    if dataset.has_divisible_counts:
        class_sizes = np.bincount(labels, weights).astype(float)
        return np.append(class_sizes, class_sizes.sum())
    return compute_effective_sample_sizes(compute_cluster_ids(dataset, row_indices), labels, weights)


def compute_recall_sample_sizes(dataset: Dataset, row_indices: Ints, predictions: LabeledPredictions) -> Floats:
    """Return the effective sample size of each class's recall on the rows of `dataset` in `row_indices`.

    If `predictions` has one entry for each of those rows, the correlation of their errors is estimated.
    """
    if dataset.has_divisible_counts or not np.array_equal(predictions.y_true, dataset.strata[row_indices]):
        return compute_weighted_effective_sizes(dataset, row_indices)[:-1]
    return estimate_recall_sample_sizes(predictions, compute_clusterings(dataset, row_indices))


def compute_wilson_interval(proportion: float, sample_size: float) -> tuple[float, float]:
    """Return the 95% Wilson score interval of a `proportion` measured on `sample_size` independent rows."""
    correction = Z_SCORE_95**2 / sample_size
    center = proportion + correction / 2
    half_width = math.sqrt(correction * proportion * (1 - proportion) + correction**2 / 4)
    return max((center - half_width) / (1 + correction), 0), min((center + half_width) / (1 + correction), 1)


def compute_jackknife_standard_error(score_rows: Callable[[Ints], float], cluster_ids: Ints) -> float:
    """Estimate the standard error of a metric by the delete-a-group jackknife.

    `score_rows(row_indices)` computes the metric on a subset of the rows. The rows are partitioned into at most 40
    batches, keeping rows with equal `cluster_ids` together, and each batch is left out in turn. The result is infinite
    if fewer than two of the resulting scores are not NaN.
    """
    row_batches = compute_dense_ranks(cluster_ids) % _JACKKNIFE_BATCH_COUNT
    batch_count = row_batches.max() + 1 if row_batches.any() else 0
    scores = np.array([score_rows(np.flatnonzero(row_batches != batch)) for batch in range(batch_count)])
    scores = scores[~np.isnan(scores)]
    return math.sqrt((len(scores) - 1) * scores.var()) if len(scores) > 1 else math.inf
