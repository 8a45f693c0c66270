"""Significance tests for score differences: the corrected resampled t-test, Wilcoxon's, Friedman's, and Holm's step."""

import math
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import chdtrc, stdtr, stdtrit

from fecli.core.arrays import Bools, Floats, Ints
from fecli.metrics.rounding import compute_score_unit

SIGNIFICANCE_LEVEL = 0.05
SCORE_COMPARISON_DECIMALS = 12
"""Scores that agree to this many decimals, in their `compute_score_unit`, are tied."""
_MAX_EXACT_WILCOXON_SIZE = 200
"""With more differences than this, the normal approximation is as good as the exact distribution."""
_MIN_DISJOINT_FRACTION = 0.9
"""The fraction of a time-series test window that must precede the next window for both to count."""
_ZERO_TOLERANCE = 1e-14


@dataclass(frozen=True, eq=False)
class ResamplingCorrection:
    """The parameters of the corrected resampled t-test, which allows for the overlap between a dataset's runs."""

    test_train_ratio: float
    """Test rows per training row."""
    run_indices: Ints
    """The runs that enter the test."""

    @staticmethod
    def from_split_sizes(split_kind: str, train_sizes: Floats, test_sizes: Floats) -> ResamplingCorrection | None:
        """Compute the parameters of the corrected resampled t-test: the test-to-train size ratio and the splits to use.

        `train_sizes` and `test_sizes` hold each split's row counts. If `split_kind` is "time" (time-series splits),
        test windows that overlap a later one by over 10% are excluded. Return None if fewer than two splits remain, or
        if `split_kind` is "given" (a single user-supplied test set).
        """
        run_indices = np.arange(len(train_sizes))
        ratio = test_sizes[0] / max(train_sizes[0], 1)
        if split_kind == "time":
            disjoint_runs: list[int] = []
            for index in np.argsort(-train_sizes, kind="stable").tolist():
                window_end = train_sizes[index] + _MIN_DISJOINT_FRACTION * test_sizes[index]
                if not disjoint_runs or window_end <= train_sizes[disjoint_runs[-1]]:
                    disjoint_runs.append(index)
            run_indices = np.array(disjoint_runs)
            ratio = test_sizes[run_indices].sum() / max(float(train_sizes[run_indices].sum()), 1)
        if split_kind == "given" or len(run_indices) < 2:
            return None
        return ResamplingCorrection(float(ratio), run_indices)


def _compute_corrected_standard_errors(differences: Floats, test_train_ratio: float) -> Floats:
    """Return Nadeau and Bengio's standard error of each column mean of `differences`, paired score differences.

    Each row is one train/test split. The splits overlap, so the variance is scaled by 1 / split_count +
    `test_train_ratio` (test rows per training row) instead of 1 / split_count.
    """
    return np.asarray(np.sqrt((1 / len(differences) + test_train_ratio) * differences.var(axis=0, ddof=1)))


def compute_corrected_t_test(differences: Floats, test_train_ratio: float) -> Floats:
    """Return the two-sided p-value of Nadeau and Bengio's corrected resampled t-test for each column.

    `differences` holds paired score differences, one row per train/test split. `test_train_ratio` is test rows per
    training row. The scores must have a magnitude near 1. A constant column gets 1 if it is zero, and 0 otherwise.
    """
    absolute_means = np.abs(differences.mean(axis=0))
    standard_errors = _compute_corrected_standard_errors(differences, test_train_ratio)
    p_values = 2 * stdtr(len(differences) - 1, -absolute_means / np.maximum(standard_errors, _ZERO_TOLERANCE))
    is_varying = standard_errors > _ZERO_TOLERANCE
    is_zero = absolute_means < _ZERO_TOLERANCE
    results: Floats = np.where(is_varying, p_values, is_zero)
    return results


def _subtract_from_best(scores: Floats) -> Floats:
    """Return the column with the highest mean minus each column of `scores`, of shape (split_count, config_count)."""
    return scores[:, [scores.mean(axis=0).argmax()]] - scores


def compute_tied_with_best_mask(scores: Floats, correction: ResamplingCorrection | None) -> Bools:
    """Return a mask of the pipelines that are not significantly different from the best (corrected resampled t-test).

    `scores` has shape (split_count, config_count), and higher is better. `correction` adjusts the variance for
    overlapping train/test splits; if it is None, no test is possible and the mask is all False.
    """
    if correction is None:
        return np.zeros(scores.shape[1], bool)
    differences = _subtract_from_best(scores)[correction.run_indices] / compute_score_unit(scores)
    return compute_corrected_t_test(differences, correction.test_train_ratio) >= SIGNIFICANCE_LEVEL


def compute_noninferior_mask(scores: Floats, correction: ResamplingCorrection | None, tolerance: float) -> Bools:
    """Mark the configurations that are at most `tolerance` worse than the best, with one-sided 95% confidence.

    `scores` has shape (split_count, config_count), higher is better, and `tolerance` is in the same unit. `correction`
    adjusts the variance for overlapping splits; if it is None, no configuration is marked.
    """
    if correction is None:
        return np.zeros(scores.shape[1], bool)
    differences = _subtract_from_best(scores)[correction.run_indices]
    standard_errors = _compute_corrected_standard_errors(differences, correction.test_train_ratio)
    upper_bounds = differences.mean(axis=0) + stdtrit(len(differences) - 1, 1 - SIGNIFICANCE_LEVEL) * standard_errors
    return np.asarray(upper_bounds <= tolerance + 10.0**-SCORE_COMPARISON_DECIMALS * compute_score_unit(scores))


def apply_holm_correction(p_values: Floats) -> Floats:
    """Adjust p-values for multiple comparisons by the Holm-Bonferroni method."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(p_values))
    scaled = p_values[order] * np.arange(len(p_values), 0, -1)
    monotonic = np.maximum.accumulate(scaled)
    adjusted[order] = np.minimum(monotonic, 1)
    return adjusted


def _rank_ascending(values: Floats) -> Floats:
    """Rank `values` from 1 for the smallest. Tied values get their average rank."""
    _, inverse, counts = np.unique(np.round(values, SCORE_COMPARISON_DECIMALS), return_inverse=True, return_counts=True)
    return np.asarray(np.cumsum(counts) - (counts - 1) / 2)[inverse]


def compute_method_ranks(scores: Floats) -> Floats:
    """Rank the methods within each row of (dataset_count, method_count), from 1 for the highest score."""
    return np.array([_rank_ascending(-row / compute_score_unit(row)) for row in scores])


def compute_friedman_p_value(scores: Floats) -> float:
    """Return the p-value of Friedman's χ² test, corrected for ties, on `scores` of shape (dataset_count, method_count).

    The null hypothesis is that all methods have the same expected rank.
    """
    method_count = scores.shape[1]
    centered_ranks = compute_method_ranks(scores) - (method_count + 1) / 2
    sum_of_squares = float(np.sum(centered_ranks**2))
    if not sum_of_squares:
        return 1.0
    statistic = (method_count - 1) * np.sum(centered_ranks.sum(axis=0) ** 2) / sum_of_squares
    return float(chdtrc(method_count - 1, statistic))


def compute_wilcoxon_test(differences: Floats) -> tuple[float, float]:
    """Run the Wilcoxon signed-rank test on paired `differences`; return the signed rank sum and the two-sided p-value.

    Zero differences are ranked and split evenly between the signs (Demšar, 2006). The p-value is exact, even with ties,
    for up to 200 nonzero differences, and uses the normal approximation for more.
    """
    signs = np.sign(np.round(differences, SCORE_COMPARISON_DECIMALS))
    doubled_ranks = (2 * _rank_ascending(np.abs(differences))).astype(int)  # Average ranks are multiples of 0.5.
    rank_sum = float(signs @ doubled_ranks) / 2
    doubled_ranks = doubled_ranks[signs != 0]
    if len(doubled_ranks) > _MAX_EXACT_WILCOXON_SIZE:
        return rank_sum, math.erfc(abs(2 * rank_sum) / math.sqrt(2 * float(doubled_ranks @ doubled_ranks)))
    null_distribution = np.zeros(doubled_ranks.sum() + 1)  # The probability of each sum of the positive ranks.
    null_distribution[0] = 1
    for rank in doubled_ranks:
        null_distribution = (null_distribution + np.roll(null_distribution, rank)) / 2
    smaller_sum = round((doubled_ranks.sum() - abs(2 * rank_sum)) / 2)
    return rank_sum, min(2 * float(null_distribution[: smaller_sum + 1].sum()), 1.0)
