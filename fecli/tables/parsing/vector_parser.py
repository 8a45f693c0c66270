"""Parse lists of numbers, which a text format writes as [0.1, 0.2] or [0.1 0.2], without creating Python objects."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fecli.core.arrays import Bools, Floats, Ints
from fecli.runtime import limits
from fecli.tables.parsing.number_parser import NumberParser

_PARSE_ELEMENT = pl.col("element").str.strip_prefix(" ").cast(pl.Float64, strict=False)


@dataclass(frozen=True, eq=False)
class NumberLists:
    """One list of numbers per row."""

    lengths: Ints
    """0 for a missing cell, an empty list, and a cell that is not a list."""
    numbers: Floats
    """The elements of all lists. A missing element is NaN, and one that is not a number is infinite."""
    is_malformed: Bools
    """Which cells are neither a list nor missing."""

    def to_matrix(self, length: int) -> tuple[Floats, Ints]:
        """Return a matrix of shape (row_count, `length`), and the indices of the rows that are not valid vectors.

        Missing rows, and rows of another length, are filled with NaN.
        """
        has_length = self.lengths == length
        if has_length.all():
            matrix = self.numbers.reshape(len(self.lengths), length)
        else:
            matrix = np.full((len(self.lengths), length), np.nan)
            matrix[has_length] = self.numbers[np.repeat(has_length, self.lengths)].reshape(-1, length)
        is_invalid = self.is_malformed | (~has_length & (self.lengths > 0))
        is_invalid |= np.fmax.reduce(matrix, axis=1) > limits.MAX_ABSOLUTE_VALUE
        is_invalid |= np.fmin.reduce(matrix, axis=1) < -limits.MAX_ABSOLUTE_VALUE
        return matrix, np.flatnonzero(is_invalid)


def parse_number_lists(cells: pl.Series, number_parser: NumberParser) -> NumberLists:
    """Parse the strings `cells` as bracketed lists. `number_parser` supplies the markers of a missing cell."""
    cells = cells.str.strip_chars()
    is_list = (cells.str.starts_with("[") & cells.str.ends_with("]")).fill_null(False)
    is_missing = number_parser.parse_unformatted_numbers(cells.set(is_list, None)).is_nan().fill_null(False)
    contents = cells.str.strip_prefix("[").str.strip_suffix("]").str.strip_chars()
    has_elements = is_list & (contents != "")
    contents = contents.filter(has_elements)
    if not contents.str.contains(",", literal=True).all():
        contents = contents.str.replace_all(r"\s*,\s*|\s+", ",")
    lists = contents.str.split(",")
    lengths = np.zeros(len(cells), np.intp)
    lengths[has_elements.to_numpy()] = lists.list.len().to_numpy()
    elements = lists.explode()
    numbers = elements.to_frame("element").lazy().select(_PARSE_ELEMENT).collect(engine="streaming").to_series()
    if numbers.has_nulls():
        numbers = NumberParser(".").parse_unformatted_numbers(elements.str.strip_chars()).fill_null(np.inf)
    return NumberLists(lengths, numbers.to_numpy(), ~(is_list | is_missing).to_numpy())
