"""Test whether the numbers of a target are ordered quantities or arbitrary class codes."""

import math
from collections.abc import Callable

import numpy as np

from fecli.core.arrays import Floats, Matrix, create_class_sum_function

_MIN_VALUE_COUNT = 8
"""With fewer distinct values, class codes are too often ordered by chance, and classification loses little."""
_MAX_VALUE_COUNT = 200
_MIN_Z_SCORE = 6
"""A feature is informative if its between-value sum of squares is this many standard deviations above chance."""
_MAX_ADJACENT_DISTANCE_RATIO = 0.25
"""The expected ratio is 1 for arbitrary codes, and 6 / (k² + k) for a linear trend over k values."""


def is_ordered_target(targets: Floats, get_features: Callable[[], Matrix]) -> bool:
    """Return whether the feature means of adjacent values of `targets` are much closer than those of any two values.

    This is von Neumann's ratio over the informative features, corrected for sampling noise. `get_features` returns one
    row per target, and is called only if there are 8 to 200 distinct targets. Rows with a NaN target are ignored.
    """
    is_labeled = np.isfinite(targets)
    _, codes, counts = np.unique(targets[is_labeled], return_inverse=True, return_counts=True)
    row_count = len(codes)
    if not _MIN_VALUE_COUNT <= len(counts) <= min(_MAX_VALUE_COUNT, row_count / 2):
        return False
    features = get_features()
    if not isinstance(features, np.ndarray):
        return False
    features = _standardize_columns(features[is_labeled])
    means = create_class_sum_function(codes, len(counts))(features) / counts[:, None]
    degrees_of_freedom = len(counts) - 1
    between_squares = counts @ means**2
    within_squares = (features**2).sum(axis=0) - between_squares
    noise_squares = within_squares * degrees_of_freedom / (row_count - len(counts))
    signal_squares = between_squares - noise_squares
    is_informative = signal_squares > _MIN_Z_SCORE * math.sqrt(2 / degrees_of_freedom) * noise_squares
    pair_weights = 1 / (1 / counts[1:] + 1 / counts[:-1])
    adjacent_distances = (pair_weights @ np.diff(means, axis=0) ** 2 - noise_squares) / pair_weights.sum()
    pair_distances = 2 * signal_squares / (row_count - counts @ counts / row_count)
    max_distance = _MAX_ADJACENT_DISTANCE_RATIO * pair_distances[is_informative].sum()
    return bool(adjacent_distances[is_informative].sum() < max_distance)


def _standardize_columns(features: Floats) -> Floats:
    """Return the non-constant columns of `features` with mean 0 and variance 1, and with 0 in place of NaN."""
    is_varying = np.fmax.reduce(features, axis=0) > np.fmin.reduce(features, axis=0)
    varying = features[:, is_varying].astype(float)
    centered = np.nan_to_num(varying - np.nanmean(varying, axis=0))
    centered /= np.abs(centered).max(axis=0)  # Squares of extreme magnitudes would overflow or underflow.
    return np.asarray(centered / centered.std(axis=0))
