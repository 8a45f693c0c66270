"""The reader for a partitioned dataset: several files that form one table."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl
lazy import pyarrow as pa

from fecli.core.arrays import Bools, Ints, compute_slices_from_lengths
from fecli.data.table_schema import ColumnKind
from fecli.errors import DataError
from fecli.io.partitions import PartitionValues
from fecli.messages import format_list, quote_value
from fecli.tables.parsing.number_parser import NumberParser
from fecli.tables.readers.text_chunk import TextChunk
from fecli.tables.table_reader import (
    FILE_COLUMN,
    CellBatch,
    Cells,
    Column,
    RowError,
    TableReader,
    shift_indices,
    to_index_array,
)
lazy from fecli.tables.readers.arrow_types import get_arrow_column_kind
lazy from fecli.tables.readers.parquet_reader import select_evenly_spaced_ranges

LINES_PER_FILE = 1 << 40
"""Line numbers also identify the file: they are file_index × LINES_PER_FILE + the line number in that file."""


def number_rows_in_table[Part: (TextChunk, CellBatch)](part: Part, file_index: int, first_row_index: int) -> Part:
    """Return `part` of a file, whose first row is at `first_row_index`, with the combined table's row numbering."""
    return replace(
        part,
        row_indices=shift_indices(part.row_indices, first_row_index),
        line_numbers=shift_indices(part.line_numbers, file_index * LINES_PER_FILE),
    )


class MultiFileReader(TableReader):
    """Concatenates the rows of several readers of one format, matching their columns by name.

    `partition_values` has an entry per reader, whose values become additional columns.
    """

    def __init__(
        self, readers: Sequence[TableReader], partition_values: Sequence[PartitionValues], name: str, stem: str
    ) -> None:
        self.name = name
        self.stem = stem
        self._readers = readers
        self._partition_values = partition_values
        first = readers[0]
        self.format = first.format
        self.delimiter = first.delimiter
        self.has_header = first.has_header
        self.is_typed = first.is_typed
        self._update_columns()
        self.number_parser = NumberParser(self._find_common_decimal_separator())
        self.index_columns = [self.column_index_by_name[first.columns[index].name] for index in first.index_columns]
        self.parquet_metadata = {
            key: value for key, value in (first.parquet_metadata or {}).items() if key == b"pandas"
        }
        self.metadata = max((reader.metadata for reader in readers), key=lambda metadata: len(metadata.lineage.steps))

    def _update_columns(self) -> None:
        """Set `columns` and `partition_columns` from the files' columns and the partition values."""
        self.set_columns(self._merge_columns())
        self.column_index_by_name = {column.name: index for index, column in enumerate(self.columns)}
        stored_names = {column.name for reader in self._readers for column in reader.columns}
        self.partition_columns = [index for index, column in enumerate(self.columns) if column.name not in stored_names]

    def add_file_column(self) -> None:
        """Append the column FILE_COLUMN, with the name of each row's input file."""
        self._partition_values = [
            {**values, FILE_COLUMN: reader.name}
            for reader, values in zip(self._readers, self._partition_values, strict=True)
        ]
        self._update_columns()

    def get_file_indices(self, row_indices: Ints) -> Ints:
        """Return the 0-based index of the input file of each row in `row_indices`."""
        return np.searchsorted([row_slice.stop for row_slice in self._row_slices], row_indices, side="right")

    def _merge_columns(self) -> list[Column]:
        """Return the combined table's columns: those of the file with the most columns, then the partition columns.

        Partition columns come from Hive-style directory names, such as month=05. Raises DataError if another file's
        columns are not a subset of that file's.
        """
        columns_by_reader = {
            reader: {reader.columns[index].name: reader.columns[index] for index in reader.data_column_indices}
            for reader in self._readers
        }
        widest_reader, widest_columns = max(columns_by_reader.items(), key=lambda item: len(item[1]))
        for reader, file_columns in columns_by_reader.items():
            if extra_names := [name for name in file_columns if name not in widest_columns]:
                absent_names = [name for name in widest_columns if name not in file_columns]
                raise DataError(
                    f"{self.name} is not one table: {reader.name} has {format_list(extra_names, 4)} where "
                    f"{widest_reader.name} has {format_list(absent_names, 4)}. Pass one file, or a quoted glob pattern."
                )
        keys = dict.fromkeys(key for values in self._partition_values for key in values if key not in widest_columns)
        columns = [*widest_columns.values(), *map(Column, keys)]
        if not self.is_typed:
            return columns
        return [self._widen_column_type(column, columns_by_reader.values()) for column in columns]

    def _widen_column_type(self, column: Column, columns_per_file: Collection[dict[str, Column]]) -> Column:
        """Return `column` with the common Arrow supertype of its types in all files, or else raise DataError.

        `columns_per_file` has each file's columns by name. A partition column, which exists only in Hive-style
        directory names such as month=05, gets the string type.
        """
        file_columns = [columns[column.name] for columns in columns_per_file if column.name in columns]
        types = list(dict.fromkeys(file_column.arrow_field.type for file_column in file_columns)) or [pa.string()]
        if len(types) > 1:
            types = [dtype.value_type if pa.types.is_dictionary(dtype) else dtype for dtype in types]
        try:
            schemas = [pa.schema([(column.name, dtype)]) for dtype in types]
            field = pa.unify_schemas(schemas, promote_options="permissive").field(0)
        except pa.ArrowException:
            raise DataError(
                f"The files of {self.name} store column {quote_value(column.name)} with incompatible types: "
                f"{' and '.join(map(str, types[:2]))}."
            ) from None
        is_categorical = {file_column.kind for file_column in file_columns} == {ColumnKind.CATEGORICAL}
        kind = ColumnKind.CATEGORICAL if is_categorical else get_arrow_column_kind(field.type)
        return replace(column, kind=kind, arrow_field=field)

    def _find_common_decimal_separator(self) -> str | None:
        """Return the files' decimal separator, or None if none was detected. Raise DataError if they disagree."""
        name_by_separator = {
            reader.number_parser.decimal_separator: reader.name
            for reader in self._readers
            if reader.number_parser.decimal_separator
        }
        if len(name_by_separator) > 1:
            raise DataError(
                f"{name_by_separator['.']} has decimal points and {name_by_separator[',']} has decimal commas. "
                "Use one format in all files."
            )
        return next(iter(name_by_separator), None)

    @cached_property
    def _row_slices(self) -> list[slice]:
        """For each input file, the slice of row indices that it occupies in the concatenation of all files."""
        row_counts = []
        for reader in self._readers:
            row_counts.append(reader.row_count)
            reader.release_file()
        return compute_slices_from_lengths(row_counts)

    @property
    def row_count(self) -> int:
        """The total number of data rows in all files."""
        return int(self._row_slices[-1].stop)

    @property
    def sampling_ranges(self) -> list[range]:
        """The ranges of row indices from which to draw a random sample of rows without decoding all files.

        For Parquet, these are evenly spaced row groups across all files. For text files, one range covers all rows.
        """
        if not self.is_typed:
            return super().sampling_ranges
        return select_evenly_spaced_ranges(
            [
                range(row_slice.start + row_range.start, row_slice.start + row_range.stop)
                for reader, row_slice in zip(self._readers, self._row_slices, strict=True)
                for row_range in reader.sampling_ranges
            ]
        )

    def iter_batches(
        self, column_indices: Sequence[int], row_mask: Bools | None = None, numeric_indices: Collection[int] = ()
    ) -> Iterator[CellBatch]:
        """Yield the columns `column_indices` in batches of rows, file by file, with row indices in the combined table.

        `row_mask` has one boolean per table row; None selects all rows. The columns in `numeric_indices` may be
        returned as floats instead of strings.
        """
        for file_index, reader in enumerate(self._readers):
            index_in_file = self._match_columns(reader, column_indices)
            numeric_in_file = {index_in_file[index] for index in index_in_file if index in numeric_indices}
            row_slice = self._row_slices[file_index]
            file_mask = None if row_mask is None else row_mask[row_slice]
            if row_slice.start == row_slice.stop or (file_mask is not None and not file_mask.any()):
                continue
            for batch in reader.iter_batches(list(index_in_file.values()), file_mask, numeric_in_file):
                batch = number_rows_in_table(batch, file_index, row_slice.start)
                yield self._arrange_columns(batch, column_indices, index_in_file)
            reader.release_file()

    def _match_columns(self, reader: TableReader, column_indices: Sequence[int]) -> dict[int, int]:
        """Return {index in the table: index in the file} for those of `column_indices` that the file `reader` has."""
        return {
            index: reader.column_index_by_name[name]
            for index in column_indices
            if (name := self.columns[index].name) in reader.column_index_by_name
        }

    def _arrange_columns(
        self, batch: CellBatch, column_indices: Sequence[int], index_in_file: dict[int, int]
    ) -> CellBatch:
        """Return a file's `batch` with the table's columns `column_indices`, as `_match_columns` has mapped them."""
        cells = {
            index: self._get_column_values(batch, self.columns[index], index_in_file.get(index))
            for index in column_indices
        }
        return replace(batch, cells=cells)

    def _get_column_values(self, batch: CellBatch, column: Column, index_in_file: int | None) -> Cells:
        """Return the values of `column` in `batch`, in the files' common type.

        `index_in_file` is the column's index in the batch's files, or None if they lack the column. In that case, every
        row gets its file's Hive-style partition value ("05" for the directory month=05), or null if there is none.
        """
        if not self.is_typed:
            if index_in_file is not None:
                return batch.cells[index_in_file]
            file_indices = to_index_array(batch.line_numbers) // LINES_PER_FILE
            partitions = self._partition_values[file_indices[0] : file_indices[-1] + 1]
            constants = pl.Series([values.get(column.name) for values in partitions], dtype=pl.String)
            return constants.gather(file_indices - file_indices[0])
        constant = self._partition_values[batch.line_numbers[0] // LINES_PER_FILE].get(column.name)
        try:
            array = pa.repeat(constant, len(batch)) if index_in_file is None else batch.cells[index_in_file]
            return array.cast(column.arrow_field.type)
        except pa.ArrowException:
            raise DataError(
                f"The files of {self.name} have values in column {quote_value(column.name)} "
                f"that {column.arrow_field.type} cannot represent exactly."
            ) from None

    def strip_cells(self, cells: Cells) -> Cells:
        """Remove the padding that the files' format allows around the values in `cells`, such as whitespace in CSV."""
        return self._readers[0].strip_cells(cells)

    def create_row_error(self, line_number: int, message: str) -> RowError:
        """Build an error that prefixes `message` with the file name and line number of an invalid row.

        `line_number` identifies a line in a multi-file table, packed as file_index × 2**40 + line number in that file.
        """
        file_index, line_in_file = divmod(int(line_number), LINES_PER_FILE)
        return self._readers[file_index].create_row_error(line_in_file, message)
