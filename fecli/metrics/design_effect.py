"""The design effect: the factor by which correlation within clusters inflates the variance of a score."""

import numpy as np
lazy from scipy.special import ndtri, stdtrit

from fecli.core.arrays import Floats, Ints, compute_dense_ranks

_UPPER_QUANTILE = 0.975
_MIN_DEGREES_OF_FREEDOM = 2
_DOMINANT_CLUSTER_FRACTION = 0.1
_DOMINANT_CLUSTER_RATIO = 3
"""A dominant cluster has over a tenth of the total weight, and over this many times the mean cluster weight."""
_MIN_INFLUENCE_RANGE = 1e-12


def estimate_design_effect(influences: Floats, weights: Floats, clusterings: Ints) -> float:
    """Return the factor, at least 1, by which clusters inflate the variance of the weighted mean of `influences`.

    `clusterings` has shape (clustering_count, row_count) and holds cluster IDs; the largest effect is returned.
    Constant `influences` say nothing about correlation, so each cluster of the first clustering then counts once.
    """
    if not weights.any():
        return 1.0
    if np.ptp(influences) <= _MIN_INFLUENCE_RANGE * np.abs(influences).max():
        return max(float(weights.sum() ** 2 / (weights @ weights)) / len(np.unique(clusterings[0])), 1.0)
    return max(_estimate_variance_ratio(influences, weights, compute_dense_ranks(ids)) for ids in clusterings)


def _estimate_variance_ratio(influences: Floats, weights: Floats, clusters: Ints) -> float:
    """Return the cluster-robust (CR2) variance over the variance of independent rows, widened by Student's t.

    `clusters` has each row's dense cluster index. The residual of a dominant cluster is a single observation, so its
    variance is at least what the intraclass correlation of the other clusters implies.
    """
    cluster_weights = np.bincount(clusters, weights)
    if len(cluster_weights) == len(clusters):
        return 1.0
    fractions = cluster_weights / cluster_weights.sum()
    if fractions.max() == 1:
        return float(weights.sum() ** 2 / (weights @ weights))
    residuals = weights * (influences - np.average(influences, weights=weights))
    independent_variance = residuals @ residuals
    variances = np.bincount(clusters, residuals) ** 2 / (1 - fractions)
    is_dominant = fractions > max(_DOMINANT_CLUSTER_FRACTION, _DOMINANT_CLUSTER_RATIO / len(fractions))
    if is_dominant.any():
        is_other = ~is_dominant[clusters]
        correlation = _estimate_intraclass_correlation(influences[is_other], compute_dense_ranks(clusters[is_other]))
        squared_weights = np.bincount(clusters, weights**2)
        pair_weights = squared_weights + correlation * (cluster_weights**2 - squared_weights)
        implied_variances = independent_variance * pair_weights / squared_weights.sum()
        variances[is_dominant] = np.maximum(variances, implied_variances)[is_dominant]
    other_fractions = fractions[~is_dominant]
    effective_cluster_count = other_fractions.sum() ** 2 / (other_fractions @ other_fractions)
    degrees_of_freedom = max(float(effective_cluster_count) - 1, _MIN_DEGREES_OF_FREEDOM)
    quantile_ratio = stdtrit(degrees_of_freedom, _UPPER_QUANTILE) / ndtri(_UPPER_QUANTILE)
    return max(float(quantile_ratio**2 * variances.sum() / independent_variance), 1.0)


def _estimate_intraclass_correlation(values: Floats, clusters: Ints) -> float:
    """Return the correlation, from 0 to 1, between the `values` of two rows with the same index in `clusters`."""
    residuals = values - values.mean()
    sizes = np.bincount(clusters)
    cross_products = np.bincount(clusters, residuals) ** 2 - np.bincount(clusters, residuals**2)
    denominator = residuals.var() * np.sum(sizes - 1)
    return float(np.clip(np.sum(cross_products / sizes) / denominator, 0, 1)) if denominator else 0.0
