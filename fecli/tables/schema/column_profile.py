"""Dictionary-encoded view of one column of the inference sample."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from fecli.core.arrays import Bools, Floats, Ints, estimate_distinct_count
from fecli.runtime import limits
from fecli.tables.parsing.number_parser import NUMERIC_MISSING_MARKERS, NumberParser
from fecli.tables.schema.inference_sample import InferenceSample
from fecli.tables.table_reader import Column, RowError, TableReader


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """The distinct strings of one sampled column, and the index of each row's string.

    Masks, counts and parsed numbers have one entry per element of `unique_values`, not per row.
    """

    inference_sample: InferenceSample
    column_index: int
    number_parser: NumberParser
    unique_values: pl.Series
    """Sorted and stripped of whitespace. The last is null, which stands for the format's own missing value."""
    codes: Ints
    """An index into `unique_values` for each row."""

    @staticmethod
    def from_sample(sample: InferenceSample, column_index: int, number_parser: NumberParser) -> ColumnProfile:
        """Dictionary-encode one column of the schema inference `sample` as distinct strings and an index per row."""
        cells = sample.reader.strip_cells(sample.get_text_column(column_index))
        ranks = cells.rank("dense").fill_null(0).to_numpy().astype(np.int64)
        example_rows = np.zeros(ranks.max() + 1, np.intp)
        example_rows[ranks] = np.arange(len(ranks))
        values = cells.gather(example_rows[1:])
        codes = np.where(ranks, ranks - 1, len(values))
        return ColumnProfile(sample, column_index, number_parser, values.extend_constant(None, 1), codes)

    @property
    def reader(self) -> TableReader:
        """The reader of the table that this column was sampled from."""
        return self.inference_sample.reader

    @property
    def column(self) -> Column:
        """The column's name and type as the file declares them, before schema inference."""
        return self.reader.columns[self.column_index]

    @cached_property
    def value_counts(self) -> Ints:
        """The number of sampled rows that have each of the column's distinct values."""
        return np.bincount(self.codes, minlength=len(self.unique_values))

    @cached_property
    def non_missing_mask(self) -> Bools:
        """One boolean per distinct value of the column: False for null and for missing-value markers such as "?"."""
        return ~self.unique_values.is_in(list(self.number_parser.text_missing_markers)).fill_null(True).to_numpy()

    @cached_property
    def numeric_non_missing_mask(self) -> Bools:
        """One boolean per distinct value of the column: False if it is missing when read as a number or date.

        Besides null and "?", this covers markers such as NA and "-", which could be categories in a string column.
        """
        is_missing = self.unique_values.str.to_lowercase().is_in(list(NUMERIC_MISSING_MARKERS)).fill_null(True)
        return np.asarray(self.non_missing_mask & ~is_missing.to_numpy())

    @cached_property
    def non_missing_values(self) -> pl.Series:
        """The column's distinct sampled strings, without null and missing-value markers."""
        return self.unique_values.filter(self.non_missing_mask)

    @cached_property
    def estimated_table_counts(self) -> tuple[float, float]:
        """The column's (distinct value count, non-missing value count) in the full table.

        Both are extrapolated from the rows sampled for schema inference.
        """
        counts = self.value_counts[self.non_missing_mask]
        non_null_count = counts.sum() * self.reader.row_count / len(self.codes)
        return estimate_distinct_count(counts, non_null_count), non_null_count

    @property
    def codes_with_nan(self) -> Floats:
        """For each sampled row, the index of its string among the column's distinct values; NaN if it is missing."""
        return np.where(self.non_missing_mask[self.codes], self.codes, np.nan)

    def create_row_error(self, value: str, message: str) -> RowError:
        """Return a RowError with `message` and the line number of the first sampled row with `value` in this column."""
        row_index = self.unique_values.eq_missing(value).to_numpy()[self.codes].argmax()
        return self.reader.create_row_error(int(self.inference_sample.line_numbers[row_index]), message)

    @cached_property
    def parsed_numbers(self) -> pl.Series:
        """Each distinct string of the column as a float: NaN if it is missing, null if it is not a number."""
        return self.number_parser.parse_numbers(self.unique_values)

    @property
    def has_non_numeric_values(self) -> bool:
        """Whether any sampled value is neither a number nor a missing-value marker."""
        return self.parsed_numbers.has_nulls()

    def to_float_array(self) -> Floats:
        """Return one float per sampled row, or raise RowError at the first non-numeric or out-of-range value."""
        numbers: Floats = self.parsed_numbers.to_numpy()
        is_invalid = self.parsed_numbers.is_null().to_numpy() | (np.abs(numbers) > limits.MAX_ABSOLUTE_VALUE)
        if is_invalid.any():
            row_index = is_invalid[self.codes].argmax()
            line_number = int(self.inference_sample.line_numbers[row_index])
            code = int(self.codes[row_index])
            raise self.reader.create_invalid_number_error(
                line_number, self.column_index, self.unique_values[code], self.parsed_numbers[code]
            )
        return numbers[self.codes]
