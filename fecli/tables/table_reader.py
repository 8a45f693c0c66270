"""The interface that the readers of all file formats implement: named columns, and rows read in batches."""

import io
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import IO, Any, NamedTuple, cast

import numpy as np
import polars as pl

from fecli.core.arrays import Bools, Floats, Ints, Matrix
from fecli.core.hashing import HashArray
from fecli.data.split_column_name import SPLIT_COLUMN as SPLIT_COLUMN
from fecli.data.table_schema import ColumnKind
from fecli.errors import DataError, UsageError
from fecli.messages import format_list, logger, quote_value
from fecli.runtime import limits
from fecli.tables.metadata import TableMetadata, is_metadata_text, parse_table_metadata
from fecli.tables.parsing.number_parser import NumberParser
from fecli.tables.parsing.vector_parser import NumberLists, parse_number_lists

TARGET_COLUMN_NAMES = ("class", "label", "target")
"""Column names that identify the target by convention."""
WEIGHT_COLUMN = "fecli_weight"
SPLIT_VALUES = ("train", "test", "excluded")
"""The values of a split column. An excluded row is in neither the training set nor the test set."""
FILE_COLUMN = "file"
"""The name of the column that `TableReader.add_file_column` adds."""

_EMPTY_LIST_MARKERS = ("[]", "NA", "None")

type IndexSequence = range | Ints
type Cells = Any
"""One column of a batch: a polars Series or a `DictionaryColumn`, or an Arrow array if the format is typed."""


@dataclass(frozen=True)
class Column:
    """A column as its file declares it, before any type inference."""

    name: str
    kind: ColumnKind | None = None
    """A `ColumnKind`, or None if the format declares no type."""
    categories: tuple[str, ...] | None = None
    """The declared values of a categorical column."""
    is_named: bool = True
    """False if `name` was generated because the file gives none."""
    arrow_field: Any = field(default=None, compare=False)
    """The `pyarrow.Field`, if the format is typed."""

    @property
    def is_opaque(self) -> bool:
        """Whether a typed format stores lists, structs or bytes in the column, which are costly to format as text."""
        return self.kind == ColumnKind.TEXT and self.arrow_field is not None


class DictionaryColumn(NamedTuple):
    """A column of strings whose row i is `values[codes[i]]`, or `values[i]` if `codes` is None."""

    values: pl.Series
    codes: Ints | None = None

    def to_series(self) -> pl.Series:
        """Return the string of each row."""
        return self.values if self.codes is None else self.values.gather(self.codes)


@dataclass(frozen=True, eq=False)
class CellBatch:
    """The values of selected columns in a batch of rows."""

    row_indices: IndexSequence
    """The 0-based index of each row in the table."""
    line_numbers: IndexSequence
    """The 1-based line on which each row starts in its file."""
    cells: dict[int, Cells]
    """The values by column index. In this base class they are strings, or floats if the reader has parsed them."""
    weights: Floats | None = field(default=None, kw_only=True)
    """Sample weights that the file format itself stores, as ARFF can."""
    text_chunk: Any = field(default=None, kw_only=True)
    """The `TextChunk` of these rows, if they were parsed from one."""

    def __len__(self) -> int:
        return len(self.line_numbers)

    def get_text_column(self, column_index: int) -> pl.Series:
        """Return the values of table column `column_index` in this batch of rows, as unparsed strings.

        The values are floats instead if the reader has already parsed the column as numeric.
        """
        cells = self.cells[column_index]
        return cells.to_series() if isinstance(cells, DictionaryColumn) else cast(pl.Series, cells)

    def get_dictionary_column(self, column_index: int) -> DictionaryColumn:
        """Return what `get_text_column` does, but still dictionary-encoded if the reader has read it that way."""
        cells = self.cells[column_index]
        return cells if isinstance(cells, DictionaryColumn) else DictionaryColumn(self.get_text_column(column_index))

    def get_typed_column(self, column_index: int) -> Cells:
        """Return a column in the type that the file stores, so that it can be written to another file without loss.

        This base class returns a polars Series of the text fields. For typed formats such as Parquet, it is an Arrow
        array.
        """
        return self.get_text_column(column_index)

    def get_float_or_text_column(self, column_index: int) -> pl.Series:
        """Return a column as floats if the batch already stores it as numbers, and as unparsed strings otherwise."""
        return self.get_text_column(column_index)

    def parse_numeric_columns(
        self, column_indices: Sequence[int], parse: Callable[[pl.Series], pl.Series]
    ) -> pl.Series:
        """Convert the given columns to numbers with `parse`, and return one flat series in column-major order.

        `parse` is an elementwise conversion that accepts a series of strings or of floats. For speed, adjacent columns
        of the same type are concatenated and passed to it in one call.
        """
        columns = [self.get_float_or_text_column(index) for index in column_indices] or [pl.Series(dtype=pl.Float64)]
        runs = groupby(columns, lambda column: column.dtype == pl.String)
        return pl.concat([parse(pl.concat(list(run))) for _, run in runs]).rechunk()

    def parse_number_lists(self, column_index: int, number_parser: NumberParser) -> NumberLists:
        """Parse each cell of a column as a list of numbers."""
        return parse_number_lists(self.get_text_column(column_index), number_parser)

    def parse_first_number_lists(
        self, column_index: int, number_parser: NumberParser, count: int
    ) -> NumberLists | None:
        """Parse a column's first `count` non-missing cells as lists of numbers. Return None if clearly none is one."""
        cells = self.get_text_column(column_index)
        if (cells[0] or "")[-1:].isdigit():  # This spares a wide numeric table the checks below.
            return None
        cells = cells.filter(~cells.is_in([*number_parser.text_missing_markers, *_EMPTY_LIST_MARKERS])).head(count)
        if len(cells) and not cells.str.contains("[", literal=True).any():
            return None
        return parse_number_lists(cells, number_parser)

    def hash_column(self, column_index: int) -> HashArray:
        """Return a hash of each cell of a column. It must not be stored, since it depends on polars' version."""
        return pl.Series(self.get_typed_column(column_index)).hash().to_numpy()

    def to_matrix(self, values: pl.Series, column_indices: Sequence[int]) -> Matrix:
        """Reshape the flat, column-major `values` to a matrix of shape (rows in this batch, len(column_indices))."""
        return values.to_numpy().reshape(len(column_indices), len(self)).T

    def locate_cells(self, flat_indices: Ints, column_indices: Sequence[int]) -> tuple[Ints, Ints]:
        """Convert `flat_indices` to (row indices in this batch, column indices in the table), like `np.unravel_index`.

        `flat_indices` index the values of the columns `column_indices`, flattened in column-major order.
        """
        column_positions, row_indices = np.divmod(flat_indices, len(self))
        return row_indices, np.array(column_indices, np.intp)[column_positions]


@dataclass(frozen=True, eq=False)
class TableSubset:
    """A selection of a table's rows and columns for output, with any columns to append."""

    row_mask: Bools
    column_indices: list[int] | None = None
    """None selects all columns."""
    added_columns: tuple[pl.Series, ...] = ()
    """Columns to append, each with one value per selected row."""


class RowError(DataError):
    """Invalid data at a known line of the input."""

    line_number = 0


class TableReader:
    """Base class of the readers of all file formats.

    A subclass sets `name`, `stem` and `format`, calls `set_columns`, and implements `iter_batches` and `row_count`.
    """

    name: str
    """The name of the input in messages."""
    stem: str
    """The file name without its directory and extensions."""
    format: str
    """The output format that corresponds to this input, such as "csv"."""
    columns: list[Column]
    delimiter = ","
    has_header = True
    is_typed = False
    """Batches contain Arrow arrays instead of strings."""
    is_sparse = False
    is_bundled = False
    """The input is one of the bundled datasets."""
    has_weights = False
    """The file format gives some row a sample weight other than 1. Known after a full pass."""
    is_last_line_unterminated = False
    """The last line has no newline, so the file may be truncated. Known after a full pass."""
    declared_target: str | None = None
    """The target column that the input itself names, such as by KEEL's @outputs."""
    declared_inputs: Sequence[str] | None = None
    """The feature columns that KEEL's @inputs names."""
    partition_columns: Sequence[int] = ()
    """The indices of the columns whose values come from the paths of the input files, such as month=05."""
    index_columns: Sequence[int] = ()
    """The indices of the columns that store a pandas index."""
    parquet_metadata: dict[bytes, bytes] | None = None
    """The Parquet key-value metadata that other programs wrote."""
    metadata_text: str | None = None
    """The serialized `TableMetadata`, unless it is stored as a column name."""
    metadata_column_index: int | None = None
    """The column whose name is the serialized `TableMetadata`."""
    number_parser = NumberParser()
    """Configured from the format and the first lines only; schema inference may refine it."""
    location_unit = "line"
    """What messages call a position in the input: "line", "row" or "record"."""

    def iter_batches(
        self, column_indices: Sequence[int], row_mask: Bools | None = None, numeric_indices: Collection[int] = ()
    ) -> Iterator[CellBatch]:
        """Yield the values of the columns `column_indices` in batches of rows.

        `row_mask` has one boolean per table row; None selects all rows. The columns in `numeric_indices` may be
        returned as floats instead of strings.
        """
        raise NotImplementedError

    @property
    def row_count(self) -> int:
        """The number of data rows in the table."""
        raise NotImplementedError

    @property
    def sampling_ranges(self) -> list[range]:
        """The ranges of row indices from which to draw a random sample of rows: by default, one range of all rows.

        The Parquet reader returns only some of its row groups, since reading one row decodes its entire row group.
        """
        return [range(self.row_count)]

    def iter_label_batches(self, column_index: int) -> Iterator[CellBatch]:
        """Yield all rows of one column, in the form for which `CellBatch.get_dictionary_column` is fastest."""
        return self.iter_batches([column_index])

    def prefetch_rows(self, row_mask: Bools, first_mask: Bools) -> None:
        """Start to read the rows in `row_mask`, and those in `first_mask` first. Does nothing by default.

        Later reads of any of these rows are then faster. `release_file` must be called after the last of them.
        """

    def allow_multiple_passes(self) -> None:
        """Allow the rows to be read more than once, even from a pipe. Call this before reading any row.

        Does nothing by default. Readers of text formats copy a piped input to a temporary file.
        """

    def get_file_indices(self, row_indices: Ints) -> Ints:
        """Return the 0-based index of the input file of each row in `row_indices`: by default, all zeros."""
        return np.zeros(len(row_indices), np.intp)

    def add_file_column(self) -> None:
        """Append the column FILE_COLUMN, with the name of each row's input file. Raise UsageError for a single file."""
        raise UsageError(
            f"--group {FILE_COLUMN} needs a directory or glob pattern of several files, or a column of that name, "
            f"but {self.name} is a single table."
        )

    def release_file(self) -> None:
        """Close the underlying file to free its descriptor; the next read reopens it. Does nothing by default."""

    def can_copy_subset(self, subset: TableSubset, output_format: str, metadata_text: str | None) -> bool:
        """Return whether this reader can write `subset` by copying the input's text, without converting its values.

        False by default. `subset` has a row mask, the column indices to keep, and new columns to append.
        `output_format` is a name such as "csv". `metadata_text` is the serialized table metadata (such as which column
        is the target, and the processing steps applied so far), or None.
        """
        return False

    def copy_subset(self, file: IO[bytes], subset: TableSubset, output_format: str, metadata_text: str | None) -> None:
        """Write `subset` of the table to `file` in `output_format` (such as "csv"), copying the text of its values.

        `subset` has a row mask, the column indices to keep, and new columns to append. `metadata_text` is the
        serialized table metadata (such as which column is the target, and the processing steps applied so far), or
        None.
        """
        raise NotImplementedError

    @cached_property
    def metadata(self) -> TableMetadata:
        """The metadata that an earlier fecli command saved with this table, or empty metadata if there is none.

        It records the column roles (such as which column is the target) and the processing steps applied so far.
        """
        index = self.metadata_column_index
        text = self.metadata_text if index is None else self.columns[index].name
        return TableMetadata() if text is None else parse_table_metadata(text, self.name)

    @property
    def data_column_indices(self) -> list[int]:
        """The indices of all columns except the metadata column, if there is one.

        A metadata column is a dummy column whose name is the serialized table metadata, such as which column is the
        target.
        """
        return [index for index in range(len(self.columns)) if index != self.metadata_column_index]

    @cached_property
    def column_index_by_name(self) -> dict[str, int]:
        """The 0-based index of each column, keyed by its exact name."""
        return {column.name: index for index, column in enumerate(self.columns)}

    def find_column_index(self, name: str) -> int | None:
        """Return the index of the column called `name`, or else of the only case-insensitive match, or else None."""
        if name in self.column_index_by_name:
            return self.column_index_by_name[name]
        matches = [index for other, index in self.column_index_by_name.items() if other.casefold() == name.casefold()]
        return matches[0] if len(matches) == 1 else None

    def strip_cells(self, cells: Cells) -> Cells:
        """Remove format-specific padding from `cells`, the values of one column.

        This default returns them unchanged. The CSV reader strips leading and trailing whitespace.
        """
        return cells

    def create_row_error(self, line_number: int, message: str) -> RowError:
        """Build an error that prefixes `message` with the input's name and `line_number`."""
        error = RowError(f"{self.name}, {self.location_unit} {line_number}: {message}")
        error.line_number = int(line_number)
        return error

    def create_error_at_value(self, column_index: int, value: str | None, message: str) -> RowError:
        """Build an error that prefixes `message` with the line number of the first row with `value` in a column.

        This reads the table again to find the row. If there is none, it raises a DataError with `message` and no line
        number.
        """
        for batch in self.iter_batches([column_index]):
            matches = self.strip_cells(batch.get_text_column(column_index)).eq_missing(value).arg_true()
            if len(matches):
                return self.create_row_error(batch.line_numbers[matches[0]], message)
        raise DataError(f"{self.name}: {message}")

    def create_invalid_number_error(
        self, line_number: int, column_index: int, text: str, value: float | None
    ) -> RowError:
        """Build the error for the invalid field `text` at `line_number` in the numeric column `column_index`.

        `value` is None if `text` is not a number. Otherwise it is the parsed number, which is infinite or exceeds
        MAX_ABSOLUTE_VALUE (1e100) in absolute value.
        """
        name = quote_value(self.columns[column_index].name)
        if value is not None:
            problem = "an infinite value" if np.isinf(value) else f"a value beyond ±{limits.MAX_ABSOLUTE_VALUE:g}"
            message = (
                f"column {name} contains {problem} ({value:g}). "
                f"Fix it, or pass --missing={value:g} if it marks a missing value."
            )
        elif NumberParser(",").normalize_number_strings(pl.Series([text]))[0]:
            message = describe_ambiguous_separator(text)
        else:
            hint = f"Fix the value, or pass --ignore {name}"
            if self.columns[column_index].kind is None:
                hint += f", --nominal {name} if its values are categories, or --missing if it marks a missing value"
            message = f"{quote_value(text)} is not a number, but column {name} is numeric. {hint}."
        return self.create_row_error(line_number, message)

    def set_columns(self, columns: Sequence[Column]) -> None:
        """Store `columns` with unique names: an unnamed column becomes column_N, and a second "x" becomes x_2."""
        if len(columns) > limits.MAX_COLUMNS:
            raise DataError(f"{self.name} has {len(columns):,} columns; the limit is {limits.MAX_COLUMNS:,}.")
        original_names = {column.name for column in columns}
        name_counts: dict[str, int] = {}
        self.columns = []
        renamed_duplicates = []
        for column_number, column in enumerate(columns, 1):
            name = base_name = column.name or f"column_{column_number}"
            while name in name_counts or (name != column.name and name in original_names):
                name_counts[base_name] = name_counts.get(base_name, 1) + 1
                name = f"{base_name}_{name_counts[base_name]}"
            name_counts[name] = 1
            self.columns.append(
                column if name == column.name else replace(column, name=name, is_named=bool(column.name))
            )
            if column.name and name != column.name:
                renamed_duplicates.append(name)
        self.metadata_column_index = max(
            (index for index, column in enumerate(self.columns) if is_metadata_text(column.name)), default=None
        )
        self.duplicate_column_names = {name for name in original_names if name_counts.get(name, 1) > 1}
        if renamed_duplicates:
            logger.warning(f"{self.name} has duplicate column names, renamed to {format_list(renamed_duplicates)}.")


def describe_ambiguous_separator(text: str) -> str:
    """Return the error message for a number such as 1,200, which could have a decimal or a thousands separator."""
    return (
        f"{quote_value(text)} could have a decimal separator or a thousands separator. "
        "Set the decimal separator with --decimal , or --decimal ."
    )


def build_positional_frame(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Build a DataFrame with columns named "0", "1", ..., since polars treats some names as regular expressions."""
    return pl.DataFrame([column.alias(str(index)) for index, column in enumerate(columns)])


def to_row_indexer(row_indices: IndexSequence) -> slice | Ints:
    """Convert a range to a slice, so that NumPy indexing returns a view. An index array is returned unchanged."""
    return slice(row_indices.start, row_indices.stop) if isinstance(row_indices, range) else row_indices


def to_index_array(indices: IndexSequence) -> Ints:
    """Return `indices` as an array. `np.asarray` would convert a range element by element."""
    return np.arange(indices.start, indices.stop) if isinstance(indices, range) else indices


def take_indices(indices: IndexSequence, positions: Ints) -> Ints:
    """Return `indices[positions]`, without converting a range to an array."""
    return positions + indices.start if isinstance(indices, range) else indices[positions]


def shift_indices(indices: IndexSequence, offset: int) -> IndexSequence:
    """Add `offset` to each index. A range stays a range."""
    if isinstance(indices, range):
        return range(indices.start + offset, indices.stop + offset)
    return np.asarray(indices + offset, np.int64)


def group_by_size[Item](
    items: Iterable[Item], get_size: Callable[[Item], int], min_size: float
) -> Iterator[list[Item]]:
    """Group consecutive `items` into lists, ending each once its sum of `get_size(item)` is at least `min_size`.

    The last list may be smaller.
    """
    group = []
    total_size = 0
    for item in items:
        group.append(item)
        total_size += get_size(item)
        if total_size >= min_size:
            yield group
            group = []
            total_size = 0
    if group:
        yield group


def iter_with_added_columns[Batch: Sized](
    batches: Iterable[Batch], subset: TableSubset
) -> Iterator[tuple[Batch, list[pl.Series]]]:
    """Pair each batch of output rows with the matching slices of the new columns to append to it.

    `batches` contain the rows that `subset` selects, in order. Each series in `subset.added_columns`, such as sample
    weights, has one value per selected row. Yields (batch, one slice per added column).
    """
    start = 0
    for batch in batches:
        yield batch, [column.slice(start, len(batch)) for column in subset.added_columns]
        start += len(batch)


def build_column_definition(series: pl.Series) -> Column:
    """Return the name and type of `series` as a `Column`: categorical if it is an Enum, and numeric otherwise."""
    if isinstance(series.dtype, pl.Enum):
        return Column(series.name, ColumnKind.CATEGORICAL, tuple(series.dtype.categories))
    return Column(series.name, ColumnKind.NUMERIC)


def with_metadata_column(subset: TableSubset, metadata_text: str | None) -> TableSubset:
    """Return `subset` (the rows and columns to write) with an appended column of zeros whose name is `metadata_text`.

    This embeds metadata in formats that have no metadata section, such as CSV. `metadata_text` is the serialized table
    metadata (such as which column is the target, and the processing steps applied so far), or None. With None, `subset`
    is returned unchanged.
    """
    if metadata_text is None:
        return subset
    zeros = pl.Series(metadata_text, np.zeros(np.count_nonzero(subset.row_mask), np.int8))
    return replace(subset, added_columns=(*subset.added_columns, zeros))


def serialize_csv_rows(frame: pl.DataFrame, **csv_options: Any) -> bytes:
    """Format `frame` as CSV without a header. `csv_options` are passed to `polars.DataFrame.write_csv`."""
    buffer = io.BytesIO()  # given a file, polars would write to its descriptor and raise its own I/O errors
    frame.write_csv(buffer, include_header=False, **csv_options)
    return buffer.getvalue()
