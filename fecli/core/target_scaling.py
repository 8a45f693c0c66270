"""Standardization of a regression target, for solvers that use float32 or absolute tolerances."""

import numpy as np

from fecli.core.arrays import Floats


def standardize_target(targets: Floats, weights: Floats | None) -> tuple[Floats, float, float]:
    """Return `(targets − center) / scale`, the center and the scale.

    These are the mean and the standard deviation under the optional sample `weights`. A constant target has scale 1.
    """
    offsets = targets - targets[0]  # makes a constant target exactly 0
    max_offset = float(np.abs(offsets).max())
    if not max_offset:
        return offsets, float(targets[0]), 1.0
    offsets /= max_offset  # keeps the squares from underflowing or overflowing
    mean = float(np.average(offsets, weights=weights))
    offsets -= mean
    std = float(np.average(offsets**2, weights=weights)) ** 0.5 or 1.0
    return offsets / std, float(targets[0]) + mean * max_offset, std * max_offset
