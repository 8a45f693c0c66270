"""Detect digit strings that are not numbers: codes such as 00562, and multiple-choice answers such as 1,3."""

import re
from itertools import pairwise

import numpy as np
import polars as pl

from fecli.core.arrays import Ints

ZERO_PADDED_PATTERN = r"^\s*0[0-9]+\s*$"
_MIN_PADDED_FRACTION = 0.05
"""Of values that differ in length, this fraction must have leading zeros. Fewer are taken for typos among numbers."""
_CHOICE_LIST_PATTERN = re.compile(r"[1-9][0-9]?(, ?[1-9][0-9]?)+")
_MAX_CHOICE = 30


def is_zero_padded(values: pl.Series, counts: Ints) -> bool:
    """Return whether a column holds identifiers with leading zeros, such as 00562, rather than quantities.

    `values` are its distinct strings, and `counts[i]` is the number of cells equal to `values[i]`.
    """
    has_leading_zero = values.str.contains(ZERO_PADDED_PATTERN).to_numpy()
    if not has_leading_zero.any() or not values.str.contains(r"^[0-9]+$").all():
        return False
    has_fixed_width = values.str.len_bytes().n_unique() == 1
    return has_fixed_width or counts[has_leading_zero].sum() >= _MIN_PADDED_FRACTION * np.sum(counts)


def has_long_integers(values: pl.Series) -> bool:
    """Return whether all strings in `values` are integers and one has 16 or more digits, which float64 may round."""
    return bool(values.str.contains(r"^-?[0-9]{16,}$").any() and values.str.contains(r"^-?[0-9]+$").all())


def can_be_choice_list(cell: str) -> bool:
    """Return whether `cell` could be a multi-select survey answer: increasing integers 1-99, as in 1,3,12."""
    return bool(_CHOICE_LIST_PATTERN.fullmatch(cell)) and all(a < b for a, b in pairwise(map(int, cell.split(","))))


def detect_choice_lists(values: pl.Series) -> bool | None:
    """Return whether a column's distinct `values` are multiple-choice answers such as 1,3.

    Returns None if they look like such lists, but could also be numbers with a decimal comma.
    """
    candidates = values.filter(values.str.contains(",", literal=True))
    if candidates.is_empty() or not candidates.str.contains(f"^{_CHOICE_LIST_PATTERN.pattern}$").all():
        return False
    choice_lists = [[int(choice) for choice in cell.split(",")] for cell in candidates]
    if any(len(choices) > 2 for choices in choice_lists) or candidates.str.contains(", ", literal=True).any():
        return True
    has_varied_endings = len({choices[-1] for choices in choice_lists}) > 1  # Unlike 1,5 2,5 3,5.
    has_small_choices = max(map(max, choice_lists)) <= _MAX_CHOICE
    return None if has_varied_endings and has_small_choices and all(map(can_be_choice_list, candidates)) else False
