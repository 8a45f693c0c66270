"""Decide whether a split divides each row's count between its sides, as it would divide the repeated rows."""

from dataclasses import replace

import numpy as np

from fecli.core.sample_weights import are_row_counts
from fecli.data.dataset import Dataset, Split
from fecli.diagnostics.duplicates import has_duplicate_rows, sample_checked_rows
from fecli.tables.loading.loader import LoadedTable


def mark_frequency_table(loaded: LoadedTable) -> LoadedTable:
    """Return `loaded` with `is_frequency_table` set if the table with its rows repeated would be split at random.

    That requires weights that are row counts, and no groups or times. Also, the repeats must be explained by chance, as
    in a frequency table, because duplicate rows would otherwise be a group. That also holds under
    `--group none`, so that dividing a count never leaks a row into its own test set.
    """
    dataset = loaded.dataset
    if dataset.weights is None or dataset.groups is not None or dataset.times is not None:
        return loaded
    if dataset.weights.max() <= 1 or not are_row_counts(dataset.weights):
        return loaded
    if _has_duplicates_when_repeated(loaded):
        return loaded
    return replace(loaded, dataset=replace(dataset, is_frequency_table=True))


def divide_counts(dataset: Dataset, split: Split) -> tuple[Dataset, Dataset]:
    """Return all rows of `dataset` twice: weighted by their training counts in `split`, and by their test counts.

    The second has the rows with a nonzero count marked in its `test_mask`.
    """
    train_counts = np.bincount(split.train_indices, split.train_counts, len(dataset)).astype(float)
    test_counts = np.bincount(split.test_indices, minlength=len(dataset)).astype(float)
    return replace(dataset, weights=train_counts), replace(dataset, weights=test_counts, test_mask=test_counts > 0)


def _has_duplicates_when_repeated(loaded: LoadedTable) -> bool:
    """Return whether the table `loaded`, with each row repeated by its count, has more duplicates than by chance."""
    repeated_indices = loaded.dataset.get_repeated_row_indices()
    checked_indices = repeated_indices[sample_checked_rows(len(repeated_indices))]
    row_indices, repeats = np.unique(checked_indices, return_inverse=True)
    rows = loaded.load_rows(row_indices).take_rows(repeats)
    return has_duplicate_rows(rows.values, rows.strata, len(repeated_indices))
