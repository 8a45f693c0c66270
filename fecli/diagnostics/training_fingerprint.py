"""The summary of its training rows that a model stores, to detect train/test overlap and range drift."""

from dataclasses import dataclass

import numpy as np

from fecli.core.arrays import Floats, Ints, Matrix, get_evenly_spaced_indices, group_indices_by_label
from fecli.core.fitted_state import FittedState, define_array_field
from fecli.core.hashing import compute_row_hashes
from fecli.data.dataset import Dataset

_MAX_ROW_HASHES = 1024
_MAX_CLASS_HASHES = 128
_MAX_TOTAL_CLASS_HASHES = 2048
"""Each class has up to `_MAX_CLASS_HASHES` hashes of its own, within this total, so that a rare class is checked."""
_HASH_BITS = 40
_LABEL_BITS = 63 - _HASH_BITS
_RANGE_SAMPLE_ROWS = 2000
_RANGE_TAIL_FRACTION = 0.005
"""The fraction of a feature's values that lies beyond each end of its training range."""
_UNBOUNDED = 1e200
"""The bound of a feature that has no range. It is finite so that JSON can store it."""


@dataclass(frozen=True, eq=False)
class TrainingFingerprint(FittedState):
    """A sample of the hashes of the training rows, and the range of each feature."""

    row_hashes: Ints = define_array_field("row_hashes", "hashes", is_integer=True)
    """The smallest hashes of the training rows that occur once: a random sample that any other file can reproduce."""
    max_hash: Ints = define_array_field("max_hash", is_integer=True)
    """`row_hashes` has every such row whose hash is at most this value."""
    collision_rate: Floats = define_array_field("collision_rate")
    """The Good–Turing estimate of the fraction of new rows that equal such a row by coincidence."""
    hash_sum: Ints = define_array_field("hash_sum", is_integer=True)
    """The sum of the hashes of all rows. It identifies the complete table even if most rows repeat."""
    lower_bounds: Floats = define_array_field("lower_bounds", "features")
    upper_bounds: Floats = define_array_field("upper_bounds", "features")
    class_max_hashes: Ints = define_array_field("class_max_hashes", "classes", is_integer=True)
    """`max_hash` for the rows of each class. It is empty for regression, and for model formats before version 4."""
    class_collision_rates: Floats = define_array_field("class_collision_rates", "classes")
    """An upper confidence bound on `collision_rate` for the new rows of each class."""


def compute_fingerprint_hashes(values: Matrix) -> Ints:
    """Return a 40-bit hash of each row of `values`, by which test rows are matched to training rows."""
    return (compute_row_hashes(values) >> np.uint64(64 - _HASH_BITS)).astype(np.int64)


def _count_distinct_hashes(row_hashes: Ints, labels: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the distinct `row_hashes` in ascending order, with each one's row count and its smallest label.

    Sorting the labels as the low bits of the hashes is five times as fast as an argsort.
    """
    packed = np.sort((row_hashes << _LABEL_BITS) + (labels + 1))
    sorted_hashes = packed >> _LABEL_BITS
    starts = np.flatnonzero(np.diff(sorted_hashes, prepend=-1))
    return sorted_hashes[starts], np.diff(starts, append=len(packed)), (packed[starts] & ((1 << _LABEL_BITS) - 1)) - 1


def compute_training_fingerprint(dataset: Dataset) -> TrainingFingerprint:
    """Summarize the training rows in `dataset`, to detect train/test overlap and data drift in later test data.

    The summary has up to 1,024 row hashes, up to 128 more for each class, and the 0.5th to 99.5th percentile range of
    each numeric feature.
    """
    all_hashes = compute_fingerprint_hashes(dataset.values)
    hashes, counts, labels = _count_distinct_hashes(all_hashes, dataset.strata)
    class_count = 0 if dataset.schema.is_regression else len(dataset.schema.classes)
    class_collision_rates = np.zeros(class_count)
    collision_rate = 0.0
    # Repeated rows are expected in new data too, unless they are duplicates in a table without a time column.
    if not dataset.split_constraints.group_duplicates or dataset.split_constraints.time_column:
        if class_count and (counts > 1).any():
            is_paired = np.isin(all_hashes, hashes[counts == 2])
            paired_counts = np.bincount(dataset.strata[is_paired] + 1, minlength=class_count + 1)[1:]
            class_collision_rates = (np.sqrt(paired_counts + 1) + 1) ** 2 / np.maximum(dataset.class_counts, 1)
        hashes = hashes[counts == 1]
        labels = labels[counts == 1]
        collision_rate = min(2 * np.count_nonzero(counts == 2) / len(dataset), 1)
    max_hash = hashes[_MAX_ROW_HASHES - 1] if len(hashes) > _MAX_ROW_HASHES else 1 << _HASH_BITS
    class_max_hashes = np.maximum(_compute_class_max_hashes(hashes, labels, class_count), max_hash)
    is_stored = hashes <= (class_max_hashes[labels] if class_count else max_hash)
    lower_bounds = np.full(len(dataset.schema.features), -_UNBOUNDED)
    upper_bounds = -lower_bounds
    if isinstance(dataset.values, np.ndarray):
        sorted_values = np.sort(dataset.values[get_evenly_spaced_indices(len(dataset), _RANGE_SAMPLE_ROWS)], axis=0)
        value_counts = np.count_nonzero(~np.isnan(sorted_values), axis=0)
        numeric_indices = np.flatnonzero((dataset.schema.category_counts == 0) & (value_counts > 0))
        tail_counts = (_RANGE_TAIL_FRACTION * value_counts[numeric_indices]).astype(int)
        lower_bounds[numeric_indices] = sorted_values[tail_counts, numeric_indices]
        upper_ranks = value_counts[numeric_indices] - 1 - tail_counts
        upper_bounds[numeric_indices] = sorted_values[upper_ranks, numeric_indices]
    return TrainingFingerprint(
        row_hashes=hashes[is_stored],
        max_hash=np.array(max_hash),
        collision_rate=np.array(collision_rate),
        hash_sum=np.array(all_hashes.sum()),
        lower_bounds=lower_bounds,
        upper_bounds=upper_bounds,
        class_max_hashes=class_max_hashes,
        class_collision_rates=np.clip(class_collision_rates, collision_rate, 1),
    )


def _compute_class_max_hashes(hashes: Ints, labels: Ints, class_count: int) -> Ints:
    """Return the largest hash to store for each of `class_count` classes. `hashes` ascends, and has class `labels`."""
    max_hashes = np.full(class_count, 1 << _HASH_BITS)
    limit = min(_MAX_CLASS_HASHES, max(_MAX_TOTAL_CLASS_HASHES // max(class_count, 1), 1))
    for label, indices in enumerate(group_indices_by_label(labels + 1, class_count + 1)[1:] if class_count else []):
        if len(indices) > limit:
            max_hashes[label] = hashes[indices[limit - 1]]
    return max_hashes
