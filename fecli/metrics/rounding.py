"""Round and format scores relative to their magnitude, since a loss such as RMSE is in the unit of the target."""

import math

import numpy as np

from fecli.core.arrays import Floats

_MIN_FIXED_POINT_MAGNITUDE = 0.01
"""A fixed number of decimals would lose the significant digits of a smaller value."""


def compute_typical_magnitude(scores: Floats) -> float:
    """Return the median absolute value of the `scores` that are neither zero nor NaN, or 1 if there is none."""
    magnitudes = np.sort(np.abs(scores[np.abs(scores) > 0]))
    return float(magnitudes[len(magnitudes) // 2]) if len(magnitudes) else 1.0


def compute_score_unit(scores: Floats) -> float:
    """Return a power of two near the typical magnitude of `scores`. Dividing by it causes no rounding error."""
    return math.ldexp(1, math.frexp(compute_typical_magnitude(scores))[1])


def round_score(value: float, decimals: int, magnitude: float) -> float:
    """Round `value` to `decimals`, plus one for each leading zero if `magnitude`, that of the scores, is below 0.01."""
    if 0 < magnitude < _MIN_FIXED_POINT_MAGNITUDE:
        decimals -= math.ceil(math.log10(magnitude))
    return round(value, decimals)


def format_decimal(value: float, decimals: int) -> str:
    """Format `value` with that many `decimals`, or with that many significant digits if it is below 0.01."""
    return f"{value:.{decimals}{'g' if 0 < abs(value) < _MIN_FIXED_POINT_MAGNITUDE else 'f'}}"
