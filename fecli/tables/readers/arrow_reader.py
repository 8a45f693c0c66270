"""The base of the readers of typed formats, whose values remain Arrow arrays from input to output."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl
import pyarrow as pa

from fecli.core.arrays import Bools, Ints, count_labels
from fecli.data.table_schema import ColumnKind
from fecli.errors import DataError
from fecli.io.input_stream import wrap_read_errors
from fecli.runtime import limits, progress
from fecli.runtime.thread_pool import map_in_threads
from fecli.tables.parsing.number_parser import NumberParser
from fecli.tables.parsing.vector_parser import NumberLists
from fecli.tables.readers.arrow_types import (
    cast_arrow_to_strings,
    get_arrow_column_kind,
    is_number_list_type,
    widen_arrow_type,
)
from fecli.tables.table_reader import (
    CellBatch,
    Cells,
    Column,
    DictionaryColumn,
    IndexSequence,
    TableReader,
    group_by_size,
    shift_indices,
)

ARROW_METADATA_KEY = b"fecli"
"""The key of the serialized `TableMetadata` in the metadata of an Arrow schema."""
_BATCH_CELLS = 1 << 20
_MIN_BATCH_ROWS = 256
_MAX_PARALLEL_ROW_FRACTION = 0.25
"""Row groups are read in parallel only up to this fraction of selected rows, since each thread buffers its result."""

type RecordBatchGroup = Iterable[tuple[int, pa.RecordBatch]]
"""Record batches that are read together, such as a Parquet row group, each with the index of its first row."""
type IndexedBatch = tuple[IndexSequence, pa.RecordBatch]
"""A record batch with the table index of each of its rows."""


@dataclass(frozen=True, eq=False)
class ArrowCellBatch(CellBatch):
    """A batch whose columns are Arrow arrays."""

    def get_text_column(self, column_index: int) -> pl.Series:
        """Return a column converted to the strings that a CSV file would contain, with null for missing values."""
        return cast_arrow_to_strings(self.cells[column_index])

    def get_dictionary_column(self, column_index: int) -> DictionaryColumn:
        """Return what `get_text_column` does, converting each distinct value only once if its type allows that."""
        array = self.cells[column_index]
        if pa.types.is_integer(array.type):
            array = array.dictionary_encode()
        if not pa.types.is_dictionary(array.type):
            return super().get_dictionary_column(column_index)
        codes = pl.Series(array.indices).fill_null(len(array.dictionary)).to_numpy()
        values = cast_arrow_to_strings(array.dictionary).extend_constant(None, 1)
        is_used = count_labels(codes, len(values)) > 0  # An unused value must not become a class.
        return DictionaryColumn(values.set(pl.Series(~is_used), None), codes)

    def get_typed_column(self, column_index: int) -> Cells:
        """Return a column as its original Arrow array, without conversion."""
        return self.cells[column_index]

    def get_float_or_text_column(self, column_index: int) -> pl.Series:
        """Return a column as float64 if its Arrow type is numeric, and as strings otherwise."""
        array = self.cells[column_index]
        if get_arrow_column_kind(array.type) == ColumnKind.NUMERIC:
            return pl.Series(array.cast(pa.float64(), safe=False))
        return self.get_text_column(column_index)

    def parse_number_lists(self, column_index: int, number_parser: NumberParser) -> NumberLists:
        """Return the numbers of an Arrow list column, or parse a column of any other type from its strings."""
        array = self.cells[column_index]
        if is_number_list_type(array.type):
            return _convert_number_lists(array)
        return super().parse_number_lists(column_index, number_parser)

    def parse_first_number_lists(
        self, column_index: int, number_parser: NumberParser, count: int
    ) -> NumberLists | None:
        """Return a column's first `count` non-missing lists of numbers, or None if its type cannot hold any."""
        array = self.cells[column_index]
        if is_number_list_type(array.type):
            return _convert_number_lists(array.drop_null()[:count])
        is_string = get_arrow_column_kind(array.type) is None
        return super().parse_first_number_lists(column_index, number_parser, count) if is_string else None


def _convert_number_lists(array: pa.Array) -> NumberLists:
    """Return the lengths and elements of an Arrow array of lists of numbers."""
    lengths = pl.Series(array.value_lengths()).fill_null(0).to_numpy()
    numbers = pl.Series(array.flatten().cast(pa.float64(), safe=False)).to_numpy()
    return NumberLists(lengths.astype(np.intp), numbers, np.zeros(len(array), bool))


class ArrowReader(TableReader):
    """Base class of the readers that produce Arrow record batches. A subclass implements `iter_batch_groups`."""

    format = "parquet"
    location_unit = "row"
    is_typed = True

    def __init__(self, schema: pa.Schema, row_count: int, name: str, stem: str) -> None:
        self.name = name
        self.stem = stem
        self._row_count = row_count
        self.set_columns(_build_columns(schema))
        self.parquet_metadata = dict(schema.metadata or {})
        if ARROW_METADATA_KEY in self.parquet_metadata:
            self.metadata_text = self.parquet_metadata.pop(ARROW_METADATA_KEY).decode(errors="replace")
        index_names = (schema.pandas_metadata or {}).get("index_columns", [])
        self.index_columns = [index for index, field in enumerate(schema) if field.name in index_names]

    def iter_batch_groups(
        self, column_indices: Sequence[int], row_mask: Bools | None, batch_size: int
    ) -> Iterator[RecordBatchGroup]:
        """Yield the given columns as groups of record batches that are read together, such as Parquet row groups.

        A group is an iterable of (table index of the first row, record batch). A batch should have at most `batch_size`
        rows. Rows are not filtered, but a group may be skipped if `row_mask` (one boolean per table row) selects none
        of them.
        """
        raise NotImplementedError

    def get_line_numbers(self, row_indices: IndexSequence) -> IndexSequence:
        """Convert 0-based row indices to the 1-based row numbers that error messages show."""
        return shift_indices(row_indices, 1)

    @property
    def row_count(self) -> int:
        """The number of data rows in the table."""
        return self._row_count

    def iter_batches(
        self, column_indices: Sequence[int], row_mask: Bools | None = None, numeric_indices: Collection[int] = ()
    ) -> Iterator[CellBatch]:
        """Yield the columns `column_indices` as batches of Arrow arrays, or raise DataError if the table has no rows.

        `row_mask` has one boolean per table row; None selects all rows. `numeric_indices` is unused, since the arrays
        are already typed.
        """
        if not self.row_count:
            raise DataError(f"{self.name} has no data rows.")
        column_indices = list(column_indices) or [0]
        with wrap_read_errors(f"{self.name} as a table"), progress.track_stage("Reading") as report_progress:
            batches = self.iter_selected_rows(column_indices, row_mask)
            if row_mask is not None:
                batches = _merge_small_batches(batches, get_batch_size(len(column_indices)))
            for row_indices, batch in batches:
                limits.require_free_address_space()
                report_progress(row_indices[-1] / self.row_count)
                batch.validate(full=True)  # polars assumes that strings are valid UTF-8
                cells = dict(zip(column_indices, batch.columns, strict=True))
                yield ArrowCellBatch(row_indices, self.get_line_numbers(row_indices), cells)

    def iter_selected_rows(self, column_indices: Sequence[int], row_mask: Bools | None) -> Iterator[IndexedBatch]:
        """Yield the given columns of the rows where `row_mask` is True, or of all rows if it is None."""
        groups = self.iter_batch_groups(column_indices, row_mask, get_batch_size(len(column_indices)))
        selected_groups = (self.select_group_rows(group, column_indices, row_mask) for group in groups)
        if row_mask is not None and np.count_nonzero(row_mask) <= _MAX_PARALLEL_ROW_FRACTION * len(row_mask):
            return chain.from_iterable(map_in_threads(list, selected_groups))
        return chain.from_iterable(selected_groups)

    def select_group_rows(
        self, group: RecordBatchGroup, column_indices: Sequence[int], row_mask: Bools | None
    ) -> Iterator[IndexedBatch]:
        """Yield the rows of `group` that `row_mask` selects, with the types of the columns `column_indices`."""
        schema = pa.schema([(str(index), self.columns[index].arrow_field.type) for index in column_indices])
        for start, batch in group:
            if batch.schema.types != schema.types:
                batch = batch.rename_columns(schema.names).cast(schema)
            if row_mask is None:
                yield range(start, start + len(batch)), batch
            elif len(positions := np.flatnonzero(row_mask[start : start + len(batch)])):
                yield start + positions, take_batch_rows(batch, positions)


def get_batch_size(column_count: int) -> int:
    """Return the number of rows to read at once from `column_count` columns."""
    return max(_BATCH_CELLS // column_count, _MIN_BATCH_ROWS)


def take_batch_rows(batch: pa.RecordBatch, positions: Ints) -> pa.RecordBatch:
    """Return the rows of `batch` at `positions`."""
    return batch.take(pl.Series(positions).to_arrow())  # Given a NumPy array, Arrow would import pandas.


def _merge_small_batches(batches: Iterator[IndexedBatch], batch_size: int) -> Iterator[IndexedBatch]:
    """Concatenate consecutive `batches` until each has at least `batch_size` rows."""
    for group in group_by_size(batches, lambda item: len(item[0]), batch_size):
        yield np.concatenate([indices for indices, _ in group]), pa.concat_batches([batch for _, batch in group])


def _build_columns(schema: pa.Schema) -> list[Column]:
    """Return a column for each field of `schema`, with the Arrow type in which its values are read.

    Parquet stores a pandas categorical of numbers as plain numbers, so only pandas' metadata identifies it.
    """
    pandas_columns = (schema.pandas_metadata or {}).get("columns", [])
    categorical_names = {
        entry.get("field_name") for entry in pandas_columns if entry.get("pandas_type") == "categorical"
    }
    return [
        Column(
            field.name,
            ColumnKind.CATEGORICAL if field.name in categorical_names else get_arrow_column_kind(field.type),
            arrow_field=field.with_type(widen_arrow_type(field.type)),
        )
        for field in schema
    ]


class InMemoryReader(ArrowReader):
    """Reads an Arrow table that is already in memory."""

    def __init__(self, arrow_table: pa.Table, name: str, stem: str) -> None:
        super().__init__(arrow_table.schema, len(arrow_table), name, stem)
        self._arrow_table = arrow_table

    def iter_batch_groups(
        self, column_indices: Sequence[int], row_mask: Bools | None, batch_size: int
    ) -> Iterator[RecordBatchGroup]:
        """Yield the given columns of the in-memory Arrow table as record batches of at most `batch_size` rows.

        Each item is [(table index of the batch's first row, record batch)]; it is a list because other readers yield
        several batches per item. `row_mask` is ignored, since the caller filters the rows.
        """
        start = 0
        for batch in self._arrow_table.select(column_indices).to_batches(batch_size):
            if len(batch):
                yield [(start, batch)]
            start += len(batch)
