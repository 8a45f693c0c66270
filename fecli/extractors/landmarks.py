"""Landmark subsampling, which bounds the cost of the neighbor-based scatter matrices of `npar`, `lpp` and `lfda`.

Each of those matrices is a mean, over rows, of a function of the row's neighbors. It is estimated from a bounded number
of landmark rows (the `anchors` hyperparameter), whose neighbors are searched among a bounded set of reference rows.
"""

import math
from dataclasses import dataclass

import numpy as np

from fecli.core.arrays import Ints
from fecli.method import ParameterConstraint

LANDMARK_COUNT = ParameterConstraint(int, 1, 1e9, choices=("all",))
_REFERENCE_ROWS_PER_LANDMARK = 5
"""On real tables, 2 loses accuracy, and searching all rows gains none."""
_MIN_CLASS_FRACTION = 0.02
"""Every class gets at least this fraction of the landmarks, so that a rare class has more than one or two."""


@dataclass(frozen=True, eq=False)
class LandmarkSet:
    """The landmarks of one class, and the rows among which neighbors are searched."""

    reference_indices: Ints
    """The indices of the training rows to search."""
    landmark_indices: Ints
    """Indices into `reference_indices`."""


def select_landmarks(class_row_indices: list[Ints], landmark_count: int | str) -> list[LandmarkSet]:
    """Draw a deterministic stratified subsample of about `landmark_count` rows as neighbor search queries.

    `class_row_indices` has the row indices of each class. Return, per class, its query rows (landmarks) and a superset,
    up to five times as large, in which to search for neighbors. A `landmark_count` of "all" selects every row.
    """
    row_count = sum(len(row_indices) for row_indices in class_row_indices)
    if isinstance(landmark_count, str) or row_count <= landmark_count:
        return [LandmarkSet(row_indices, np.arange(len(row_indices))) for row_indices in class_row_indices]
    min_quota = landmark_count * min(_MIN_CLASS_FRACTION, 1 / len(class_row_indices))
    rng = np.random.default_rng(0)
    landmark_sets = []
    for row_indices in class_row_indices:
        quota = math.ceil(max(landmark_count * len(row_indices) / row_count, min_quota))
        references = row_indices[_sample_jittered(len(row_indices), _REFERENCE_ROWS_PER_LANDMARK * quota, rng)]
        landmark_sets.append(LandmarkSet(references, _sample_jittered(len(references), quota, rng)))
    return landmark_sets


def _sample_jittered(row_count: int, sample_size: int, rng: np.random.Generator) -> Ints:
    """Draw one random index from each of `sample_size` equal intervals of `range(row_count)`.

    Return all indices if `row_count` <= `sample_size`. Unlike a fixed stride, this is unbiased for periodic row orders.
    """
    if row_count <= sample_size:
        return np.arange(row_count)
    edges = np.arange(sample_size + 1) * row_count // sample_size
    return rng.integers(edges[:-1], edges[1:])
