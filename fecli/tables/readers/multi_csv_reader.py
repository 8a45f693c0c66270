"""The reader for several CSV files that form one table. Small files of one layout are parsed together."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import IO

import numpy as np

from fecli.core.arrays import Bools
from fecli.tables.readers.chunked_reader import ChunkedReader
from fecli.tables.readers.csv_reader import CsvReader
from fecli.tables.readers.multi_file_reader import LINES_PER_FILE, MultiFileReader, number_rows_in_table
from fecli.tables.readers.text_chunk import TextChunk
from fecli.tables.table_reader import CellBatch, RowError, TableSubset, with_metadata_column


class MultiCsvReader(ChunkedReader, MultiFileReader):
    """A `MultiFileReader` of CSV files."""

    _readers: Sequence[CsvReader]

    @cached_property
    def _reader_by_layout(self) -> dict[Hashable, CsvReader]:
        """The first file of each layout."""
        return {reader.layout: reader for reader in reversed(self._readers)}

    def _group_by_layout(self, chunks: Iterator[TextChunk]) -> Iterator[tuple[CsvReader, Iterator[TextChunk]]]:
        """Yield (reader, the consecutive `chunks` that it can parse)."""
        groups = groupby(chunks, lambda chunk: self._readers[chunk.line_numbers[0] // LINES_PER_FILE].layout)
        return ((self._reader_by_layout[layout], group) for layout, group in groups)

    def merge_small_chunks(self, chunks: Iterator[TextChunk]) -> Iterator[TextChunk]:
        """Concatenate consecutive small `chunks` of files with one layout."""
        for reader, group in self._group_by_layout(chunks):
            yield from reader.merge_small_chunks(group)

    def _iter_file_chunks(self) -> Iterator[TextChunk]:
        """Read every file, and yield its chunks with the combined table's row numbering."""
        row_count = 0
        for file_index, reader in enumerate(self._readers):
            for chunk in reader.iter_all_chunks():
                yield number_rows_in_table(chunk, file_index, row_count)
            row_count += reader.row_count
            reader.release_file()
        self.known_row_count = row_count

    def iter_all_chunks(self) -> Iterator[TextChunk]:
        """Read every file, and yield all data rows in unparsed chunks, each from files of one layout."""
        return self.merge_small_chunks(self._iter_file_chunks())

    def iter_selected_chunks(self, row_mask: Bools) -> Iterator[TextChunk]:
        """Read the files that have rows where `row_mask` is True, and yield those rows."""
        for file_index, (reader, row_slice) in enumerate(zip(self._readers, self._row_slices, strict=True)):
            if np.any(row_mask[row_slice]):
                for chunk in reader.iter_chunks(row_mask[row_slice]):
                    yield number_rows_in_table(chunk, file_index, row_slice.start)
                reader.release_file()

    def iter_batches(
        self, column_indices: Sequence[int], row_mask: Bools | None = None, numeric_indices: Collection[int] = ()
    ) -> Iterator[CellBatch]:
        """Yield the batches that `MultiFileReader.iter_batches` does, but merged across files."""
        for reader, chunks in self._group_by_layout(self.iter_chunks(row_mask)):
            index_in_file = self._match_columns(reader, column_indices)
            stored_indices = list(index_in_file.values())
            numeric_in_file = {index_in_file[index] for index in index_in_file if index in numeric_indices}
            try:
                for batch in reader.parse_chunks(chunks, stored_indices, numeric_in_file):
                    yield self._arrange_columns(batch, column_indices, index_in_file)
            except RowError as error:
                # `reader` may have parsed a row of another file, which reports it under its own name and line number.
                if error.line_number >= LINES_PER_FILE:
                    list(self._readers[error.line_number // LINES_PER_FILE].iter_batches(stored_indices))
                raise

    def can_copy_subset(self, subset: TableSubset, output_format: str, metadata_text: str | None) -> bool:
        """Return whether all files have one layout and no partition columns, and the first could copy `subset`."""
        is_uniform = len(self._reader_by_layout) == 1 and not self.partition_columns
        return is_uniform and self._readers[0].can_copy_subset(subset, output_format, metadata_text)

    def copy_subset(self, file: IO[bytes], subset: TableSubset, output_format: str, metadata_text: str | None) -> None:
        """Write `subset` as `CsvReader.copy_subset` would if all rows were in the first file."""
        self._readers[0].copy_subset_from(self, file, with_metadata_column(subset, metadata_text))
