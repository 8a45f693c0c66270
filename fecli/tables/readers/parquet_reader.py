"""The reader for Parquet files."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
lazy import pandas as pd

from fecli.core.arrays import Bools, compute_slices_from_lengths
from fecli.io.input_stream import InputStream, wrap_read_errors
from fecli.runtime.thread_pool import get_thread_count
from fecli.tables.readers.arrow_reader import (
    ArrowCellBatch,
    ArrowReader,
    IndexedBatch,
    RecordBatchGroup,
    get_batch_size,
)
from fecli.tables.readers.arrow_types import PERIOD_EXTENSION_NAME
from fecli.tables.readers.row_group_prefetcher import RowGroupPrefetcher
from fecli.tables.table_reader import CellBatch

_MAX_PREFETCHED_BYTES = 128 << 20
_BYTES_PER_CELL = 8
_MIN_SAMPLING_ROWS = 500_000
"""The row groups from which a file is sampled contain about this many rows or more."""


class ParquetReader(ArrowReader):
    """Reads a Parquet file, decoding only the columns and row groups that are needed."""

    def __init__(self, stream: InputStream) -> None:
        self._stream = stream
        self._file_metadata = None
        self._prefetcher: RowGroupPrefetcher | None = None
        with wrap_read_errors(f"{stream.name} as a table"):
            file = self._open_parquet_file(stream.file)
            self._file_metadata = file.metadata
            if any(map(_is_unregistered_period, file.schema_arrow)):
                pa.array(pd.PeriodIndex([], freq="D"))  # makes pandas register its Arrow extension types
                file = self._open_parquet_file(stream.file)
            self._stored_names = file.schema_arrow.names
            row_counts = [file.metadata.row_group(index).num_rows for index in range(file.num_row_groups)]
            self._row_groups = compute_slices_from_lengths(row_counts)
            schema, self._range_index = _add_range_index_column(file.schema_arrow, sum(row_counts))
            super().__init__(schema, sum(row_counts), stream.name, stream.stem)

    def _open_parquet_file(
        self, file: IO[bytes] | pa.NativeFile, dictionary_names: Sequence[str] = ()
    ) -> pq.ParquetFile:
        """Open `file` with pyarrow, reusing the cached Parquet footer (schema and row group metadata) if there is one.

        Spark's INT96 timestamps are read as microseconds, since distant dates overflow as nanoseconds. The string
        columns `dictionary_names` stay dictionary-encoded.
        """
        return pq.ParquetFile(
            file,
            pre_buffer=False,
            metadata=self._file_metadata,
            coerce_int96_timestamp_unit="us",
            read_dictionary=dictionary_names,
        )

    def release_file(self) -> None:
        """Close the underlying file to free its descriptor. The next read reopens it."""
        if self._prefetcher is not None:
            self._prefetcher.cancel_reads()
            self._prefetcher = None
        self._stream.release_file()

    def _open_native_file(self) -> pa.NativeFile:
        """Open the input again in a way that threads can share, which they cannot a Python file object."""
        native_file = pa.OSFile(self._stream.reopenable_path)
        self._stream.require_unchanged_file(native_file)
        return native_file

    def iter_label_batches(self, column_index: int) -> Iterator[CellBatch]:
        """Yield all rows of one column. Strings are not expanded from their dictionary, which is 5 times as fast."""
        field = self.columns[column_index].arrow_field
        if field.type not in (pa.string(), pa.large_string()) or self._stored_names.count(field.name) != 1:
            yield from super().iter_label_batches(column_index)
            return
        with wrap_read_errors(f"{self.name} as a table"):
            file = self._open_parquet_file(self._open_native_file(), [field.name])
            for group_index in range(len(self._row_groups)):
                for start, batch in self._read_row_group(file, group_index, [column_index], get_batch_size(1)):
                    batch.validate(full=True)
                    row_indices = range(start, start + len(batch))
                    yield ArrowCellBatch(row_indices, self.get_line_numbers(row_indices), {column_index: batch[0]})

    def prefetch_rows(self, row_mask: Bools, first_mask: Bools) -> None:
        """Start to decode the rows in `row_mask` in other threads, if any are allowed and the rows fit in memory."""
        assert self._file_metadata is not None
        stored_bytes = sum(
            self._file_metadata.row_group(index).total_byte_size for index in range(len(self._row_groups))
        )
        table_bytes = max(stored_bytes, _BYTES_PER_CELL * self.row_count * len(self.columns))
        if get_thread_count() == 1 or table_bytes * np.count_nonzero(row_mask) > _MAX_PREFETCHED_BYTES * self.row_count:
            return
        native_file = self._open_native_file()
        column_indices = range(len(self.columns))
        batch_size = get_batch_size(len(column_indices))

        def read_group(group_index: int) -> list[IndexedBatch]:
            group = self._read_row_group(self._open_parquet_file(native_file), group_index, column_indices, batch_size)
            return list(self.select_group_rows(group, column_indices, row_mask))

        self._prefetcher = RowGroupPrefetcher(read_group, self._row_groups, row_mask, first_mask)

    def iter_selected_rows(self, column_indices: Sequence[int], row_mask: Bools | None) -> Iterator[IndexedBatch]:
        """Yield the given columns of the rows where `row_mask` is True, or of all rows if it is None."""
        if row_mask is not None and self._prefetcher is not None and self._prefetcher.has_rows(row_mask):
            return self._prefetcher.iter_rows(column_indices, row_mask)
        return super().iter_selected_rows(column_indices, row_mask)

    @property
    def sampling_ranges(self) -> list[range]:
        """The row index ranges of an evenly spaced subset of the row groups.

        A random sample of rows is drawn from only these, to avoid decoding the entire file.
        """
        return select_evenly_spaced_ranges([range(row_group.start, row_group.stop) for row_group in self._row_groups])

    def iter_batch_groups(
        self, column_indices: Sequence[int], row_mask: Bools | None, batch_size: int
    ) -> Iterator[RecordBatchGroup]:
        """Yield, per row group, a lazy iterator of (table index of the first row, record batch of the given columns).

        A batch has at most `batch_size` rows. A row group is skipped if `row_mask` (one boolean per table row) selects
        none of its rows.
        """
        native_file = self._open_native_file()
        for group_index, row_group in enumerate(self._row_groups):
            if row_mask is None or row_mask[row_group].any():
                yield self._read_row_group(
                    self._open_parquet_file(native_file), group_index, column_indices, batch_size
                )

    def _read_row_group(
        self, file: pq.ParquetFile, group_index: int, column_indices: Sequence[int], batch_size: int
    ) -> RecordBatchGroup:
        """Lazily decode the given columns of row group `group_index`, in record batches of at most `batch_size` rows.

        Yields (table index of the batch's first row, record batch).
        """
        stored_indices = [index for index in column_indices if index < len(self._stored_names)] or [0]
        has_unique_names = len(set(self._stored_names)) == len(self._stored_names)
        names = [self._stored_names[index] for index in stored_indices] if has_unique_names else None
        start = self._row_groups[group_index].start
        for batch in file.iter_batches(batch_size, [group_index], names, use_threads=get_thread_count() > 1):
            self._stream.require_unchanged_file()
            arrays = dict(zip(stored_indices, batch.select(names or stored_indices).columns, strict=True))
            if self._range_index is not None:
                values = self._range_index[start : start + len(batch)]
                arrays[len(self._stored_names)] = pa.array(np.arange(values.start, values.stop, values.step))
            columns = [arrays[index] for index in column_indices]
            yield start, pa.RecordBatch.from_arrays(columns, list(map(str, column_indices)))
            start += len(batch)


def _is_unregistered_period(field: pa.Field) -> bool:
    """Return whether `field` has pandas periods that pyarrow reads as integers, as it does until pandas is loaded."""
    return (field.metadata or {}).get(b"ARROW:extension:name") == PERIOD_EXTENSION_NAME.encode()


def select_evenly_spaced_ranges(row_ranges: list[range]) -> list[range]:
    """Select evenly spaced Parquet row groups, so that sampling rows need not decode the entire table.

    `row_ranges` has the range of row indices of each row group. Returns ceil(sqrt(len(row_ranges))) of them, or more if
    needed to cover about 500,000 rows.
    """
    row_count = max(sum(map(len, row_ranges)), 1)
    range_count = math.ceil(max(math.sqrt(len(row_ranges)), len(row_ranges) * _MIN_SAMPLING_ROWS / row_count))
    indices = np.linspace(0, len(row_ranges) - 1, min(range_count, len(row_ranges))).round().astype(int)
    return [row_ranges[index] for index in indices]


def _add_range_index_column(schema: pa.Schema, row_count: int) -> tuple[pa.Schema, range | None]:
    """Append a column for a named pandas RangeIndex, which Parquet stores only as its start, stop and step.

    Returns the new schema and the index values, or the unchanged schema and None if there is no such index.
    """
    pandas_metadata = schema.pandas_metadata or {}
    index = next(iter(pandas_metadata.get("index_columns", [])), None)
    if not isinstance(index, dict) or not isinstance(index.get("name"), str) or index["name"] in schema.names:
        return schema, None
    values = range(index["start"], index["stop"], index["step"])
    if len(values) != row_count:
        return schema, None
    name = index["name"]
    entry = {"name": name, "field_name": name, "pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    pandas_metadata |= {"index_columns": [name], "columns": [*pandas_metadata["columns"], entry]}
    metadata = {**schema.metadata, b"pandas": json.dumps(pandas_metadata).encode()}
    return schema.append(pa.field(name, pa.int64())).with_metadata(metadata), values
