"""The base of the CSV and ARFF readers: text is split into chunks of complete rows, which polars parses.

Results must not depend on chunk boundaries, so an invalid row is reported only after all rows before it are yielded.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from fecli import bundled_datasets
from fecli.core.arrays import Bools, Ints
from fecli.errors import DataError
from fecli.io import input_stream
from fecli.messages import format_count
from fecli.runtime import limits, progress
from fecli.runtime.thread_pool import map_in_threads
from fecli.tables.readers.bit_mask import BitMask
from fecli.tables.readers.chunked_reader import ChunkedReader
from fecli.tables.readers.text_chunk import TextChunk, concatenate_chunks
from fecli.tables.table_reader import CellBatch, IndexSequence, RowError, group_by_size, to_index_array

_CHUNK_BYTES_PER_COLUMN = 2048
"""polars has a fixed cost per column and chunk, so a wide table is parsed in larger chunks."""
_MAX_READS_PER_CHUNK = 8
"""Caps the chunk size of a wide table, in multiples of READ_CHUNK_BYTES."""
_MAX_CONTENT_PROBES = 16
"""If every row has content among this many leading bytes, the other bytes need not be examined."""
_PEEK_BLOCK_BYTES = 1 << 14
_LINE_ENDING = re.compile(rb"\r\n?|\n")


@dataclass(frozen=True, eq=False)
class ChunkIndexEntry:
    """The location and the row boundaries of one chunk, by which a later pass need not search for them."""

    byte_offset: int
    byte_count: int
    row_lengths: Ints
    """In bytes, stored in the narrowest integer type that fits."""
    first_line_number: int
    row_line_counts: Ints | None
    """The number of lines of each row, also in the narrowest type, or None if each has one."""
    has_regular_quoting: bool
    has_empty_rows: bool


class RowEnds(NamedTuple):
    """The row boundaries in a text. The last two fields are those of `TextChunk`."""

    newline_offsets: Ints
    end_lines: Ints
    """The indices into `newline_offsets` of the newlines that end a row."""
    has_regular_quoting: bool = False
    delimiters: BitMask | None = None


def _compute_narrow_lengths(ends: Ints) -> Ints:
    """Return the lengths of the consecutive spans from 0 whose last indices are `ends`, in the narrowest type."""
    lengths = np.diff(ends, prepend=-1)
    return lengths.astype(np.min_scalar_type(lengths.max()))


def _number_lines(first_line_number: int, row_count: int, row_line_counts: Ints | None) -> IndexSequence:
    """Return the line on which each row starts, given `ChunkIndexEntry.row_line_counts`."""
    if row_line_counts is None:
        return range(first_line_number, first_line_number + row_count)
    return first_line_number + np.cumulative_sum(row_line_counts[:-1], dtype=np.intp, include_initial=True)


class TextReader(ChunkedReader):
    """Base class of the readers of line-oriented text.

    A subclass parses its header from `peek_lines`, sets `first_data_line_number`, and implements `parse_chunk`.
    """

    first_data_line_number = 1
    line_count = 0
    """The number of lines in the file. Known after a full pass."""
    empty_row_bytes = b" \t"
    """A row that consists only of these bytes is skipped as empty."""

    def __init__(self, stream: input_stream.InputStream) -> None:
        self._stream = stream
        self._chunk_index: list[ChunkIndexEntry] | None = None
        self._kept_batches: list[CellBatch] = []
        self.name = stream.name
        self.stem = stream.stem
        self.is_bundled = stream.path is not None and stream.path.parent == bundled_datasets.DATASET_DIRECTORY

    def parse_chunk(
        self, chunk: TextChunk, column_indices: Sequence[int], numeric_indices: Collection[int]
    ) -> CellBatch:
        """Parse the given columns of `chunk`, or raise RowError at an invalid row.

        The columns in `numeric_indices` may be returned as floats instead of strings.
        """
        raise NotImplementedError

    def is_parsing_slow(self, column_indices: Sequence[int]) -> bool:
        """Return whether `parse_chunk` takes long enough to gain from threads beside those that find the rows."""
        return True

    def find_row_ends(self, text: bytes) -> RowEnds:
        """Find the row boundaries in `text`, which starts at a row. In this base class, every newline ends a row."""
        newline_offsets = BitMask.find_byte(text, b"\n").to_offsets()
        return RowEnds(newline_offsets, np.arange(len(newline_offsets)))

    def find_segment_end(self, text: bytes) -> int:
        """Return the offset after a late line ending in `text`, preferably one that ends a row, or 0 if it has none."""
        return text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1

    def normalize_row_ends(self, text: bytes) -> bytes:
        """Return `text`, which starts at a row, with LF instead of each CRLF or CR that ends a row."""
        return input_stream.translate_newlines(text)

    def _locate_rows(self, raw_text: bytes) -> tuple[bytes, RowEnds]:
        """Return `raw_text`, which starts at a row, with LF row ends, followed by the result of `find_row_ends`."""
        text = self.normalize_row_ends(raw_text)
        return text, self.find_row_ends(text)

    def allow_multiple_passes(self) -> None:
        """Copy a piped input to a temporary file so that it can be read repeatedly. Call this before reading rows."""
        self._stream.allow_multiple_passes()

    def release_file(self) -> None:
        """Close the underlying file to free its descriptor. The next read reopens it."""
        self._stream.release_file()

    def peek_lines(self) -> Iterator[str]:
        """Yield lines from the start of the input, without their newlines and without consuming the input."""
        buffer = b""
        line_number = 1
        for text in self._stream.peek_chunks():
            self._check_row_size(len(buffer), line_number)
            buffer += text
            start = 0
            while end := buffer.find(b"\n", start + _PEEK_BLOCK_BYTES) + 1 or buffer.rfind(b"\n", start) + 1:
                lines = buffer[start : end - 1].decode().split("\n")
                yield from lines
                start = end
                line_number += len(lines)
            buffer = buffer[start:]
        if buffer:
            yield buffer.decode()

    def _check_row_size(self, byte_count: int, line_number: int) -> None:
        """Raise RowError at `line_number` if `byte_count`, the bytes read so far for one row, exceeds 32 MiB.

        The limit (MAX_LINE_BYTES) bounds memory use if a quote is never closed or the file has no newlines.
        """
        if byte_count > limits.MAX_LINE_BYTES:
            raise self.create_row_error(
                line_number,
                f"no row ends within the limit of {limits.MAX_LINE_BYTES >> 20} MB. "
                "Check that all quotes are closed and that the file is a table.",
            )

    @property
    def _min_chunk_bytes(self) -> int:
        """The minimum size of text to parse at once, which grows with the column count to amortize per-column costs."""
        return min(_CHUNK_BYTES_PER_COLUMN * len(self.columns), _MAX_READS_PER_CHUNK * input_stream.READ_CHUNK_BYTES)

    @property
    def is_rereadable(self) -> bool:
        """Whether the input allows a second pass. A pipe does not, unless it has been copied."""
        return self._stream.is_rereadable

    def merge_small_chunks(self, chunks: Iterator[TextChunk]) -> Iterator[TextChunk]:
        """Concatenate consecutive `chunks` until each is large enough to amortize the fixed cost of parsing it."""
        min_bytes = max(self._min_chunk_bytes, input_stream.READ_CHUNK_BYTES / 2)
        return map(concatenate_chunks, group_by_size(chunks, lambda chunk: len(chunk.raw_bytes), min_bytes))

    def iter_all_chunks(self) -> Iterator[TextChunk]:
        """Read the input, and yield all data rows in unparsed chunks with their 0-based table indices."""
        if self.known_row_count is not None and not self.is_rereadable:
            raise DataError(f"This needs a second pass over {self.name}. Save it to a file, and pass that instead.")
        start = 0
        for chunk in self.split_into_chunks():
            yield replace(chunk, row_indices=range(start, start + len(chunk)))
            start += len(chunk)
        self.known_row_count = start

    def split_into_chunks(self) -> Iterator[TextChunk]:
        """Yield all non-empty data rows as chunks of unparsed text, reporting the progress.

        The first complete read caches the byte offsets of the row boundaries, so that later reads need not search for
        them.
        """
        chunks = self._scan_chunks() if self._chunk_index is None else self._read_indexed_chunks(self._chunk_index)
        with progress.track_stage("Reading") as report_progress:
            for chunk, read_fraction in chunks:
                report_progress(read_fraction)
                yield chunk

    def _read_indexed_chunks(self, chunk_index: list[ChunkIndexEntry]) -> Iterator[tuple[TextChunk, float]]:
        """Yield (chunk of unparsed rows, fraction of the chunks read so far), without searching for row ends again.

        `chunk_index` has each chunk's byte range and row lengths, as recorded by the first pass over the input.
        """
        texts = self._stream.read_byte_ranges([(entry.byte_offset, entry.byte_count) for entry in chunk_index])
        for position, (entry, text) in enumerate(zip(chunk_index, texts, strict=True)):
            chunk = TextChunk(
                raw_bytes=self.normalize_row_ends(text.ljust(entry.byte_count, b"\n")),  # pads a missing final LF
                row_end_offsets=np.cumsum(entry.row_lengths, dtype=np.intp) - 1,
                line_numbers=_number_lines(entry.first_line_number, len(entry.row_lengths), entry.row_line_counts),
                has_regular_quoting=entry.has_regular_quoting,
            )
            yield self.drop_empty_rows(chunk) if entry.has_empty_rows else chunk, position / len(chunk_index)

    def _scan_chunks(self) -> Iterator[tuple[TextChunk, float]]:
        """Read the input, yield (chunk of unparsed rows, fraction of the file read), and cache the row boundaries.

        A thread searches the next segment of the text for row ends, assuming that the segment starts at a row
        boundary. A segment that starts inside a multi-line quoted field is searched again, prefixed with the start of
        its row.
        """
        chunk_index = []
        line_number = self.first_data_line_number
        unfinished_row = b""
        bytes_without_row = 0
        searched_segments = map_in_threads(
            lambda item: (item, self._locate_rows(item[0])), self._iter_segments(), is_lookahead=True
        )
        for (segment, end_offset, is_last), located_rows in searched_segments:
            self._check_row_size(bytes_without_row - self._min_chunk_bytes, line_number)
            bytes_without_row += len(segment)
            raw_byte_count = len(unfinished_row) + len(segment)
            if unfinished_row:
                located_rows = self._locate_rows(unfinished_row + segment)
            text, (newline_offsets, end_lines, has_regular_quoting, delimiters) = located_rows
            if is_last and len(newline_offsets) and len(newline_offsets) - 1 not in end_lines[-1:]:
                end_lines = np.append(end_lines, len(newline_offsets) - 1)  # `parse_chunk` reports the unclosed quote
                has_regular_quoting = False
            if not len(end_lines):
                unfinished_row = text
                continue
            row_end_offsets = newline_offsets[end_lines]
            line_count = int(end_lines[-1]) + 1
            row_line_counts = None if line_count == len(end_lines) else _compute_narrow_lengths(end_lines)
            line_numbers = _number_lines(line_number, len(end_lines), row_line_counts)
            byte_count = int(row_end_offsets[-1]) + 1
            chunk = self.drop_empty_rows(
                TextChunk(
                    text[:byte_count],
                    row_end_offsets,
                    line_numbers,
                    has_regular_quoting=has_regular_quoting,
                    delimiters=delimiters,
                )
            )
            unfinished_row = text[byte_count:]
            line_number += line_count
            if len(chunk):
                bytes_without_row = len(unfinished_row)
                chunk_index.append(
                    ChunkIndexEntry(
                        byte_offset=end_offset - raw_byte_count,
                        byte_count=raw_byte_count - len(unfinished_row),
                        row_lengths=_compute_narrow_lengths(row_end_offsets),
                        first_line_number=int(line_numbers[0]),
                        row_line_counts=row_line_counts,
                        has_regular_quoting=has_regular_quoting,
                        has_empty_rows=len(chunk) < len(row_end_offsets),
                    )
                )
                yield chunk, self._stream.read_fraction
        self.line_count = line_number - 1
        self._chunk_index = chunk_index

    def _iter_segments(self) -> Iterator[tuple[bytes, int, bool]]:
        """Split the text after the header into segments of complete lines, even at a newline inside a quoted field.

        Yields (segment, byte offset of its end in the decoded input, whether it is the last segment). A missing final
        newline is added.
        """
        buffer = b""
        end_offset = 0
        lines_to_skip = self.first_data_line_number - 1
        for text in self._stream.iter_untranslated_chunks():
            self._check_row_size(len(buffer) - self._min_chunk_bytes, self.first_data_line_number)
            end_offset += len(text)
            if lines_to_skip:
                *skipped_lines, text = _LINE_ENDING.split(text, lines_to_skip)
                lines_to_skip -= len(skipped_lines)
            complete_size = self.find_segment_end(text)
            if complete_size and len(buffer) + complete_size >= self._min_chunk_bytes:
                is_whole_chunk = not buffer and complete_size == len(text)
                segment = text if is_whole_chunk else buffer + memoryview(text)[:complete_size]
                yield segment, end_offset - len(text) + complete_size, False
                buffer = text[complete_size:]
            elif not lines_to_skip:
                buffer += text
        self.is_last_line_unterminated = bool(buffer) and not buffer.endswith((b"\n", b"\r"))
        terminator = b"\n" if buffer and not buffer.endswith(b"\n") else b""
        yield buffer + terminator, end_offset + len(terminator), True

    def drop_empty_rows(self, chunk: TextChunk) -> TextChunk:
        """Return `chunk` without the rows that contain no value, only characters such as whitespace and delimiters."""
        is_content = np.ones(256, bool)  # indexed by byte value
        is_content[list(self.empty_row_bytes + b"\n")] = False
        text = np.frombuffer(chunk.raw_bytes, np.uint8)
        starts = np.append(0, chunk.row_end_offsets[:-1] + 1)
        ends = chunk.row_end_offsets
        offsets = starts
        for _ in range(_MAX_CONTENT_PROBES):
            is_undecided = ~is_content.take(text.take(offsets))
            if not is_undecided.any():
                return chunk
            ends = ends[is_undecided]
            offsets = np.minimum(offsets[is_undecided] + 1, ends)
        if not chunk.raw_bytes.lstrip(self.empty_row_bytes + b"\n"):
            return TextChunk(b"", chunk.row_end_offsets[:0], range(0))
        return chunk.filter_rows(np.logical_or.reduceat(is_content[text], starts))

    def iter_batches(
        self, column_indices: Sequence[int], row_mask: Bools | None = None, numeric_indices: Collection[int] = ()
    ) -> Iterator[CellBatch]:
        """Parse the columns `column_indices` in parallel threads, and yield batches of rows in file order.

        `row_mask` has one boolean per table row; None selects all rows. The columns in `numeric_indices` may be
        returned as floats instead of strings. An invalid row raises RowError after all rows before it have been
        yielded.
        """
        if row_mask is None and self._kept_batches and self._kept_batches[0].cells.keys() >= set(column_indices):
            return iter(self._kept_batches)
        return self.parse_chunks(self.iter_chunks(row_mask), column_indices, numeric_indices)

    def keep_column(self, batch: CellBatch, column_index: int) -> None:
        """Keep one column of the next `batch` of the only pass over a pipe, so that `iter_batches` can repeat it."""
        self._kept_batches.append(replace(batch, cells={column_index: batch.cells[column_index]}, text_chunk=None))

    def parse_chunks(
        self, chunks: Iterator[TextChunk], column_indices: Sequence[int], numeric_indices: Collection[int]
    ) -> Iterator[CellBatch]:
        """Apply `parse_chunk` to `chunks` in threads. Raise a RowError only after yielding all rows before it."""

        def parse_until_error(chunk: TextChunk) -> tuple[CellBatch | None, RowError | None]:
            """Return the parsed rows before the first invalid row, and that row's error. Either may be None."""
            first_error = None
            while len(chunk):
                try:
                    batch = self.parse_chunk(chunk, column_indices, numeric_indices)
                    return replace(batch, text_chunk=chunk), first_error
                except RowError as error:
                    first_error = error
                    chunk = chunk.filter_rows(to_index_array(chunk.line_numbers) < error.line_number)
            return None, first_error

        map_chunks = map_in_threads if self.is_parsing_slow(column_indices) else map
        for batch, error in map_chunks(parse_until_error, chunks):
            if batch is not None:
                yield batch
            if error is not None:
                raise error

    def create_field_count_error(self, line_number: int, field_count: int, hint: str = "") -> RowError:
        """Build the error for a row that has `field_count` fields instead of one per column.

        `hint` is a sentence to append to the message, with a leading space.
        """
        if not hint and field_count < len(self.columns):
            hint = " The row may be truncated."
        return self.create_row_error(
            line_number, f"found {format_count(field_count, 'value')}, expected {len(self.columns)}.{hint}"
        )

    def parse_fields(
        self, text: bytes, quote_char: str | None, column_indices: Sequence[int], numeric_indices: Collection[int]
    ) -> dict[int, pl.Series] | None:
        """Parse the CSV rows in `text` with polars, and return {column index: values}, or None if parsing fails.

        The columns in `numeric_indices` are floats if polars can parse all of them as Float64, and strings otherwise.
        So that the caller can validate field counts, the result has two columns besides `column_indices`: the table's
        last (null in a row with too few fields), and one after it (non-null in a row with too many).
        """
        column_count = len(self.columns)
        selected_indices = sorted({*column_indices, column_count - 1, column_count})
        names = [str(index) for index in range(column_count + 1)]
        for float_indices in [numeric_indices, ()] if numeric_indices else [()]:
            try:
                frame = pl.read_csv(
                    self.delimiter.join(names).encode() + b"\n" + text,  # a header stops polars from detecting zlib
                    columns=None if len(selected_indices) > column_count else selected_indices,
                    separator=self.delimiter,
                    quote_char=quote_char,
                    schema={
                        name: pl.Float64 if index in float_indices else pl.String for index, name in enumerate(names)
                    },
                )
            except pl.exceptions.PolarsError:
                continue
            return dict(zip(selected_indices, frame.get_columns(), strict=True))
        return None
