"""The two meanings of sample weights: row counts, which stand for repeated rows, and relative weights."""

import numpy as np

from fecli.core.arrays import Floats, Ints

_MAX_MEAN_COUNT = 5
_MAX_TOTAL_COUNT = 100_000
_MIN_MEAN_CLASS_WEIGHT = 0.1
_MAX_MEAN_RELATIVE_WEIGHT = 100
"""Larger weights would in effect disable regularization, and make an SVM slow."""


def are_row_counts(weights: Floats) -> bool:
    """Return whether the sample `weights` are row counts: integers with a sum up to 100,000 or a mean up to 5.

    Any other weights are relative, so their scale has no meaning.
    """
    return bool(weights.sum() <= max(_MAX_MEAN_COUNT * len(weights), _MAX_TOTAL_COUNT)) and not (weights % 1).any()


def get_row_counts(weights: Floats | None) -> Floats | None:
    """Return the sample `weights` if they are row counts, or None if they are relative or None."""
    return weights if weights is not None and are_row_counts(weights) else None


def compute_mean_row_count(weights: Floats | None) -> float:
    """Return how many rows a row stands for on average: the mean of `weights` if they are row counts, otherwise 1."""
    return float(weights.mean()) if weights is not None and are_row_counts(weights) else 1.0


def normalize_weights(weights: Floats, labels: Ints | None = None) -> Floats:
    """Return row counts unchanged, and relative sample `weights` at a scale that does not depend on the given one.

    That scale is a mean of 1. With class `labels`, it is raised until every class has a mean weight of 0.1, so that
    a rare class which a sampler kept whole is not regularized away. The overall mean is at most 100.
    """
    if are_row_counts(weights):
        return weights
    weights = weights / weights.max()  # makes equal weights exactly 1
    unit = float(weights.mean())
    if labels is not None:
        row_counts = np.bincount(labels)
        class_means = np.bincount(labels, weights)[row_counts > 0] / row_counts[row_counts > 0]
        rare_class_unit = float(class_means.min()) / _MIN_MEAN_CLASS_WEIGHT
        unit = float(np.clip(rare_class_unit, unit / _MAX_MEAN_RELATIVE_WEIGHT, unit))
    return weights / unit
