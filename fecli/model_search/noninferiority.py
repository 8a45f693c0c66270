"""A non-inferiority test: is a smaller pipeline within a tolerance of the best one, on held-out rows?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fecli.core.arrays import Ints
from fecli.metrics.confidence_intervals import compute_effective_sample_sizes, compute_jackknife_standard_error
from fecli.metrics.predictions import LabeledPredictions, concatenate_predictions
from fecli.metrics.scores import Metric

_Z_SCORE_90 = 1.644854
"""The half-width of a 90% interval in standard errors. Its lower end is a one-sided 95% confidence bound."""
_RULE_OF_THREE = 3
"""Two models that agree on all of n test rows may still disagree on about 3 in n unseen rows."""


@dataclass(frozen=True)
class PairedDifference:
    """A candidate's score minus the best one's, in percentage points, with a 90% interval. Negative means worse."""

    points: float
    lower_bound: float
    upper_bound: float

    @property
    def half_width(self) -> float:
        """The distance from the difference to either end of its interval."""
        return self.upper_bound - self.points

    def is_within_tolerance(self, tolerance: float) -> bool:
        """Return whether the candidate is at most `tolerance` percentage points worse, with 95% confidence."""
        return self.lower_bound >= -tolerance


NO_DIFFERENCE = PairedDifference(0, 0, 0)


def compute_fold_score(folds: Sequence[LabeledPredictions], metric: Metric) -> float:
    """Return the score of the pooled `folds` or, since probabilities of different models differ, their mean score."""
    if not metric.needs_probabilities:
        return metric.compute_score(concatenate_predictions(folds))
    scores = [score for fold in folds if len(fold.y_true) and not math.isnan(score := metric.compute_score(fold))]
    return float(np.mean(scores)) if scores else math.nan


def compute_paired_difference(
    candidate: Sequence[LabeledPredictions],
    best: Sequence[LabeledPredictions],
    metric: Metric,
    point_size: float,
    cluster_ids: Ints,
    block_ids: Ints | None = None,
) -> PairedDifference:
    """Return the score of `candidate` minus that of `best` in percentage points, with a confidence interval.

    The interval is 90% two-sided, from the jackknife standard error plus a rule-of-three term for small samples.
    `candidate` and `best` have the predictions of each fold for the same rows, and a positive difference means that
    `candidate` is better. `point_size` is one percentage point in the units of `metric`, such as 0.01 for accuracy.
    Rows with the same value in `cluster_ids` are correlated, and count as one observation. If there are `block_ids`,
    such as of time periods, the jackknife leaves out entire blocks.
    """
    fold_starts = np.cumsum([0, *(len(fold.y_true) for fold in best)])

    def subtract_scores(row_indices: Ints) -> float:
        fold_rows = np.split(row_indices, np.searchsorted(row_indices, fold_starts[1:-1]))
        offsets = [rows - start for rows, start in zip(fold_rows, fold_starts, strict=False)]
        candidate_score, best_score = (
            compute_fold_score(list(map(LabeledPredictions.take_rows, folds, offsets, strict=True)), metric)
            for folds in (candidate, best)
        )
        return metric.direction * (candidate_score - best_score) / point_size

    points = subtract_scores(np.arange(fold_starts[-1]))
    standard_error = compute_jackknife_standard_error(subtract_scores, cluster_ids if block_ids is None else block_ids)
    unobserved_difference = _estimate_unobserved_difference(concatenate_predictions(best), metric, cluster_ids)
    half_width = math.hypot(_Z_SCORE_90 * standard_error, 100 * unobserved_difference)
    return PairedDifference(points, points - half_width, points + half_width)


def _estimate_unobserved_difference(predictions: LabeledPredictions, metric: Metric, cluster_ids: Ints) -> float:
    """Return the difference in `metric`, as a fraction, that the test rows of `predictions` may fail to show.

    It is 3 / n for an effective sample size of n. For a metric that depends on a rare class, it is at least the effect
    of one row of the rarest class.
    """
    labels = np.zeros_like(cluster_ids) if predictions.is_regression else predictions.y_true
    # An unobserved disagreement affects a typical cluster, so cluster sizes are ignored.
    cluster_labels = np.unique(np.column_stack([cluster_ids, labels]), axis=0)[:, 1]
    cluster_counts = np.append(np.bincount(cluster_labels), len(np.unique(cluster_ids)))
    row_sizes = compute_effective_sample_sizes(np.arange(len(labels)), labels, predictions.weights)
    effective_sizes = np.minimum(row_sizes, cluster_counts)
    class_sizes = effective_sizes[:-1][effective_sizes[:-1] > 0]
    is_binary_log_loss = metric.needs_probabilities and len(class_sizes) == 2
    overall_difference = _RULE_OF_THREE / float(effective_sizes[-1])
    if not metric.class_weight_exponent and not is_binary_log_loss:
        return overall_difference
    scores_one_class = metric.uses_positive_class and predictions.positive_index is not None
    averaged_class_count = 1 if scores_one_class else len(class_sizes)
    return max(overall_difference, 1 / float(class_sizes.min() * averaged_class_count))
