"""Distinguish duplicate rows from rows that are equal by coincidence."""

import numpy as np

from fecli.core.arrays import Floats, Ints, Matrix, sample_indices
from fecli.core.hashing import HashArray, compute_row_hashes, hash_values

_MAX_CHECKED_ROWS = 20_000
_MIN_DUPLICATED_COUNT = 3
_MIN_DUPLICATED_FRACTION = 0.05
"""Duplicates matter once this fraction of a class's distinct rows has them, and at least `_MIN_DUPLICATED_COUNT`."""
_COINCIDENCE_SAFETY_FACTOR = 4
"""Multiplies the expected repeats, because columns have dependencies that a row's near neighbors do not show."""
_MAX_EXPECTED_REPEATS = 0.5
"""A row with more expected repeats lies in a low-cardinality region, where repeats are not evidence of duplication."""


def sample_checked_rows(row_count: int) -> Ints:
    """Return the indices of the rows, among `row_count`, that `has_duplicate_rows` checks."""
    return sample_indices(row_count, _MAX_CHECKED_ROWS)


def has_duplicate_rows(values: Matrix, labels: Ints, table_row_count: int) -> bool:
    """Return whether any class has substantially more duplicated feature rows than random collisions would give.

    Collisions are estimated from each column's value frequencies. The excess must be at least 3, and at least 5% of the
    class's distinct rows. `values` (features) and `labels` (class indices) may be a subset of a table with
    `table_row_count` rows; the 5% is then multiplied by the fraction of the table that is checked.
    """
    row_indices = sample_checked_rows(len(labels))
    values = values[row_indices]
    _, first_indices, counts = np.unique(compute_row_hashes(values), return_index=True, return_counts=True)
    class_indices = labels[row_indices[first_indices]] + 1  # Unlabeled rows become class 0.
    # The threshold shrinks with the sampling rate, because a sample has both rows of fewer duplicate pairs.
    min_fraction = _MIN_DUPLICATED_FRACTION * len(row_indices) / table_row_count
    min_counts = np.maximum(min_fraction * np.bincount(class_indices), _MIN_DUPLICATED_COUNT)
    if not (np.bincount(class_indices, counts > 1) >= min_counts).any():
        return False
    expected_repeats = _estimate_coincidental_repeats(values[first_indices], counts)
    is_informative = expected_repeats < _MAX_EXPECTED_REPEATS
    excess_repeats = is_informative * ((counts > 1) - _COINCIDENCE_SAFETY_FACTOR * expected_repeats)
    return bool((np.bincount(class_indices, excess_repeats) >= min_counts).any())


def _estimate_coincidental_repeats(distinct_rows: Matrix, counts: Ints) -> Floats:
    """Return, for each of `distinct_rows`, the expected number of duplicates that arise by chance.

    `counts` has the number of occurrences of each row. For each column, the estimate counts the rows that differ in
    that column only, and scales that by the frequency of the row's own value there. The maximum over the columns is
    returned. The result is all zeros for a sparse matrix.
    """
    expected_repeats = np.zeros(len(counts))
    if not isinstance(distinct_rows, np.ndarray):
        return expected_repeats
    row_hashes = compute_row_hashes(distinct_rows)
    for column_index, column_values in enumerate(distinct_rows.T):
        value_hashes = hash_values(column_values, np.full(1, column_index))
        value_codes = compute_duplicate_groups(value_hashes)
        frequencies = np.bincount(value_codes)[value_codes] / len(counts)
        other_column_codes = compute_duplicate_groups(row_hashes - value_hashes)
        neighbor_counts = np.bincount(other_column_codes, counts)[other_column_codes] - counts
        column_repeats = neighbor_counts * frequencies / np.maximum(1 - frequencies, 0.5)
        expected_repeats = np.maximum(expected_repeats, column_repeats)
    return expected_repeats


def compute_duplicate_groups(row_hashes: HashArray) -> Ints:
    """Return an integer ID for each entry of `row_hashes`, such that duplicate rows (equal hashes) have the same ID."""
    return np.unique(row_hashes, return_inverse=True)[1]
