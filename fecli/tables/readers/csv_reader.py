"""The reader for delimited text (CSV, TSV and space-delimited), including files that do not follow RFC 4180."""

import math
import re
from collections import deque
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import IO

import numpy as np
import polars as pl

from fecli.core.arrays import Ints
from fecli.data.table_schema import TableSchema
from fecli.errors import DataError
from fecli.io.input_stream import InputStream
from fecli.options.definitions import InputOptions
from fecli.runtime import limits
from fecli.tables.parsing.number_parser import NumberParser
from fecli.tables.readers.bit_mask import BitMask
from fecli.tables.readers.chunked_reader import ChunkedReader
from fecli.tables.readers.csv_labels import encode_fields
from fecli.tables.readers.csv_outline import CsvOutline
from fecli.tables.readers.csv_sniffer import SAMPLE_LINE_COUNT, TextRow
from fecli.tables.readers.csv_structure import (
    CsvStructure,
    compile_field_patterns,
    count_fields,
    locate_fields,
    scan_csv_structure,
)
from fecli.tables.readers.header_footer import FOOTER_SAMPLE_ROW_COUNT
from fecli.tables.readers.text_chunk import TextChunk
from fecli.tables.readers.text_reader import RowEnds, TextReader
from fecli.tables.table_reader import (
    CellBatch,
    Column,
    DictionaryColumn,
    TableSubset,
    build_positional_frame,
    iter_with_added_columns,
    serialize_csv_rows,
    to_index_array,
    with_metadata_column,
)

_LABEL_CHUNK_SIZE_FACTOR = 2


class CsvReader(TextReader):
    """Reads delimited text, detecting its dialect and skipping title, extra header and footer lines.

    A quote is special only at the start of a field. Elsewhere, as in 5" disk, it is an ordinary character.
    `training_schema` is given when reading test or prediction data. `previous_file` is an earlier file of the same
    table, whose layout is reused if this file starts with the same lines.
    """

    def __init__(
        self,
        stream: InputStream,
        input_options: InputOptions,
        training_schema: TableSchema | None,
        previous_file: CsvReader | None = None,
    ) -> None:
        super().__init__(stream)
        lines = self._peek_first_lines((input_options.skip or 0) + SAMPLE_LINE_COUNT)
        if lines and "\0" in lines[0]:
            raise DataError(f"{self.name} is not UTF-8 text. If it is text, pass its --encoding, such as utf-16-le.")
        previous_outline = None if previous_file is None else previous_file._outline
        self._outline: CsvOutline = CsvOutline(self.name, lines, input_options, training_schema, previous_outline)
        layout = self._outline.layout
        self.delimiter = layout.dialect.delimiter
        self.format = {",": "csv", ";": "csv", "\t": "tsv"}.get(self.delimiter, "text")
        self.empty_row_bytes = f" \t{self.delimiter}{layout.dialect.quote_char}\x1a".encode()
        self.number_parser = NumberParser(layout.decimal_separator)
        self.has_header = bool(layout.header_line_range)
        self.first_data_line_number = self._outline.first_data_line_number
        self.set_columns([Column(name) for name in layout.column_names])
        self._dialect = layout.dialect
        self._quote_byte = layout.dialect.quote_char.encode()
        self._delimiter_byte = self.delimiter.encode()
        self._footer_line_count = input_options.skip_footer
        self._footer_line_number: float | None = None
        """The first line after the data, or infinity if no footer was detected. Known after a full pass."""

    @property
    def first_row(self) -> TextRow:
        """The fields of the first data row."""
        return next(iter(self._outline.first_rows.values()), [])

    @cached_property
    def layout(self) -> Hashable:
        """The dialect and the columns. A reader can parse the chunks of any file with an equal layout."""
        return self._dialect, tuple(self.column_index_by_name)

    def _peek_first_lines(self, max_line_count: int) -> list[str]:
        """Return the first `max_line_count` lines of the input without consuming them.

        Stops early once their total length exceeds MAX_LINE_BYTES (32 MiB). Raises RowError if a line has more than
        MAX_COLUMNS (1,000,000) fields.
        """
        lines: list[str] = []
        character_count = 0
        for line in islice(self.peek_lines(), max_line_count):
            if len(line) > limits.MAX_COLUMNS and _estimate_field_count(line) > limits.MAX_COLUMNS:
                raise self.create_row_error(
                    len(lines) + 1, f"the row exceeds the limit of {limits.MAX_COLUMNS:,} columns."
                )
            lines.append(line)
            character_count += len(line)
            if character_count > limits.MAX_LINE_BYTES:
                break
        return lines

    def split_into_chunks(self) -> Iterator[TextChunk]:
        """Yield the data rows in unparsed chunks, omitting a footer (final lines such as totals or notes)."""
        last_chunks: deque[TextChunk] = deque()
        min_buffered_rows = self._footer_line_count or FOOTER_SAMPLE_ROW_COUNT
        for chunk in super().split_into_chunks():
            last_chunks.append(chunk)
            while sum(map(len, last_chunks)) - len(last_chunks[0]) >= min_buffered_rows:
                yield last_chunks.popleft()
        if self._footer_line_count is not None:
            self._footer_line_number = self.line_count + 1 - self._footer_line_count
        elif self._footer_line_number is None:
            self._footer_line_number = self._outline.find_footer_start(last_chunks, self.is_last_line_unterminated)
        if self._footer_line_number == math.inf:
            yield from last_chunks
            return
        for chunk in last_chunks:
            is_data = to_index_array(chunk.line_numbers) < self._footer_line_number
            self.is_last_line_unterminated &= bool(is_data.all())
            if is_data.any():
                yield chunk.filter_rows(is_data)

    def strip_cells(self, cells: pl.Series) -> pl.Series:
        """Remove the leading and trailing whitespace from each string in `cells`."""
        return cells.str.strip_chars()

    def _scan_structure(self, text: bytes) -> CsvStructure:
        return scan_csv_structure(text, self._delimiter_byte, self._quote_byte)

    def _find_delimiters(self, chunk: TextChunk) -> BitMask:
        """Return the offsets of the delimiters outside quoted fields in `chunk`."""
        if chunk.delimiters is not None:
            return chunk.delimiters
        if self._quote_byte in chunk.raw_bytes:
            return self._scan_structure(chunk.raw_bytes).delimiters
        return BitMask.find_byte(chunk.raw_bytes, self._delimiter_byte)

    def find_segment_end(self, text: bytes) -> int:
        """Return the offset after the last line ending in `text` that does not seem to be inside a quoted field."""
        end = last_end = super().find_segment_end(text)
        boundaries = b"\r\n" + self._delimiter_byte
        while (quote_offset := text.rfind(self._quote_byte, 0, end)) > 0:
            if text[quote_offset - 1] not in boundaries or text[quote_offset + 1] in boundaries:
                break
            end = text.rfind(b"\n", 0, quote_offset) + 1
        return end or last_end

    def normalize_row_ends(self, text: bytes) -> bytes:
        """Return `text`, which starts at a row, with LF instead of each CRLF or CR outside quoted fields."""
        if b"\r" not in text:
            return text
        if self._quote_byte not in text:
            return super().normalize_row_ends(text)
        quoted = self._scan_structure(text.replace(b"\r", b"\n")).quoted
        returns = BitMask.find_byte(text, b"\r")
        if not returns & quoted:
            return super().normalize_row_ends(text)
        byte_values = np.frombuffer(text, np.uint8).copy()
        cr_offsets = (returns - quoted).to_offsets()
        is_crlf = byte_values.take(cr_offsets + 1, mode="clip") == ord("\n")
        byte_values[cr_offsets] = ord("\n")
        return np.delete(byte_values, cr_offsets[is_crlf]).tobytes()

    def find_row_ends(self, text: bytes) -> RowEnds:
        """Find the row boundaries in `text`, which starts at a row. A newline inside quotes does not end a row."""
        if self._quote_byte not in text:
            return super().find_row_ends(text)._replace(has_regular_quoting=self.delimiter != " ")
        structure = self._scan_structure(text)
        newline_offsets = structure.newlines.to_offsets()
        end_lines = np.arange(len(newline_offsets))
        if structure.newlines & structure.quoted:
            end_lines = end_lines[~structure.quoted.contains_offsets(newline_offsets)]
        has_regular_quoting = structure.has_regular_quoting and self.delimiter != " "
        return RowEnds(newline_offsets, end_lines, has_regular_quoting, structure.delimiters)

    def _normalize_chunk(self, chunk: TextChunk) -> TextChunk:
        """Rewrite `chunk` with RFC 4180 quoting and, if it is space-delimited, with single spaces between fields."""
        if chunk.has_regular_quoting:
            return chunk
        has_closed_quotes = chunk.raw_bytes.count(self._quote_byte) % 2 == 0
        has_extra_whitespace = self.delimiter == " " and re.search(rb"  |\t|\n | \n|^ ", chunk.raw_bytes)
        if has_closed_quotes and not has_extra_whitespace and self._scan_structure(chunk.raw_bytes).has_regular_quoting:
            return chunk
        rows = list(map(self._normalize_row, chunk.split_rows(), chunk.line_numbers, strict=True))
        row_end_offsets = np.cumsum([len(row) + 1 for row in rows]) - 1
        return replace(chunk, raw_bytes=b"\n".join([*rows, b""]), row_end_offsets=row_end_offsets, delimiters=None)

    @cached_property
    def _field_pattern(self) -> re.Pattern[bytes]:
        return compile_field_patterns(self._delimiter_byte, self._quote_byte)[1]

    def _normalize_row(self, row: bytes, line_number: int) -> bytes:
        """Rewrite one row with RFC 4180 quoting and, if it is space-delimited, with single spaces between fields."""
        quote = self._quote_byte

        def normalize_field(match: re.Match[bytes]) -> bytes:
            """Escape the literal quotes in an unquoted field, or validate a quoted field and remove its padding."""
            if match[1] is None:
                return quote + match[0].replace(quote, 2 * quote) + quote if quote in match[0] else match[0]
            if match[2].strip() or match[1].count(quote) % 2:
                raise self.create_row_error(
                    line_number, f"a quote ({quote.decode()}) is not closed, or text follows a closing quote."
                )
            return match[1]

        if self.delimiter == " ":
            return b" ".join(map(normalize_field, self._field_pattern.finditer(row)) if quote in row else row.split())
        return self._field_pattern.sub(normalize_field, row) if quote in row else row

    def _count_fields(self, chunk: TextChunk) -> Ints:
        """Return the number of fields in each row of `chunk`."""
        return count_fields(chunk, self._find_delimiters(chunk))

    def iter_label_batches(self, column_index: int) -> Iterator[CellBatch]:
        """Yield all rows of one column. Its cells take little memory, so the chunks can be larger, which is faster."""
        self._stream.chunk_size_factor = _LABEL_CHUNK_SIZE_FACTOR
        return super().iter_label_batches(column_index)

    def is_parsing_slow(self, column_indices: Sequence[int]) -> bool:
        """Return False for one column, where further threads only contend for the GIL, unless reading has to wait."""
        return len(column_indices) > 1 or not self.is_rereadable

    def _read_labels(self, chunk: TextChunk, column_index: int) -> DictionaryColumn | None:
        """Return one column of `chunk` without parsing the others, or None for many distinct values or ragged rows."""
        delimiters = self._find_delimiters(chunk)
        if (count_fields(chunk, delimiters) != len(self.columns)).any():
            return None
        starts, stops = locate_fields(chunk, delimiters, column_index, len(self.columns))
        return encode_fields(chunk.raw_bytes, starts, stops, self._dialect.quote_char)

    def parse_chunk(
        self, chunk: TextChunk, column_indices: Sequence[int], numeric_indices: Collection[int]
    ) -> CellBatch:
        """Split the rows of `chunk` into fields, and return a batch with the columns `column_indices`.

        The columns in `numeric_indices` may be returned as floats instead of strings. Raises RowError at a row with
        invalid quoting or a wrong field count.
        """
        chunk = self._normalize_chunk(chunk)
        if len(column_indices) == 1 and not numeric_indices and (labels := self._read_labels(chunk, column_indices[0])):
            return CellBatch(chunk.row_indices, chunk.line_numbers, {column_indices[0]: labels})
        quote_char = self._dialect.quote_char if self._quote_byte in chunk.raw_bytes else None
        column_count = len(self.columns)
        cells = self.parse_fields(chunk.raw_bytes, quote_char, column_indices, numeric_indices)
        if cells is None or cells[column_count - 1].has_nulls() or cells[column_count].null_count() < len(chunk):
            self._validate_field_counts(chunk)
        if cells is None:
            text = b"\n".join([*self._truncate_rows(chunk, column_count), b""])
            cells = self.parse_fields(text, quote_char, column_indices, numeric_indices)
        if cells is None or len(cells[column_count]) != len(chunk):
            raise DataError(f"{self.name} cannot be split into columns. If it is a table, pass its --delimiter.")
        return CellBatch(chunk.row_indices, chunk.line_numbers, cells)

    def _validate_field_counts(self, chunk: TextChunk) -> None:
        """Raise RowError at the first row that has too few fields, or extra fields that are not empty."""
        field_counts = self._count_fields(chunk)
        is_ragged = field_counts != len(self.columns)
        for row, field_count, line_number in zip(
            chunk.split_rows(is_ragged),
            field_counts[is_ragged],
            to_index_array(chunk.line_numbers)[is_ragged],
            strict=True,
        ):
            extra_count = field_count - len(self.columns)
            if (
                extra_count < 0
                or row[len(row.rstrip(self.empty_row_bytes)) :].count(self._delimiter_byte) < extra_count
            ):
                hint = " A value may contain an unquoted delimiter." if extra_count > 0 else ""
                if line_number == self.first_data_line_number:
                    hint = " If the delimiter or a title was detected incorrectly, pass --delimiter or --skip."
                raise self.create_field_count_error(line_number, field_count, hint)

    def can_copy_subset(self, subset: TableSubset, output_format: str, metadata_text: str | None) -> bool:
        """Return whether the rows and columns that `subset` selects can be written by copying the input's text.

        `output_format` must be the input's format. A space-delimited file must keep all columns and have no metadata
        column. In other files that keep all columns, a metadata column must be last, so that it can be removed. A
        metadata column is a dummy column whose name is the serialized table metadata, such as which column is the
        target. `metadata_text` is unused.
        """
        if self.delimiter == " " and (subset.column_indices is not None or self.metadata_column_index is not None):
            return False
        is_metadata_last = self.metadata_column_index in (None, len(self.columns) - 1)
        return output_format == self.format and (subset.column_indices is not None or is_metadata_last)

    def copy_subset(self, file: IO[bytes], subset: TableSubset, output_format: str, metadata_text: str | None) -> None:
        """Write `subset` of the table to `file`, keeping the input's delimiter and the original text of its values.

        `subset` has a row mask, the column indices to keep, and new columns to append. `metadata_text` is the
        serialized table metadata (such as which column is the target, and the processing steps applied so far), or
        None. CSV has no metadata section, so it is written as the name of an extra column of zeros.
        """
        self.copy_subset_from(self, file, with_metadata_column(subset, metadata_text))

    def copy_subset_from(self, source: ChunkedReader, file: IO[bytes], subset: TableSubset) -> None:
        """Write `subset` of `source`, a table in this file's layout, to `file` under this file's header."""
        if subset.column_indices is None:
            self._copy_rows(source, file, subset)
            return
        columns = [self.columns[index] for index in subset.column_indices]
        # If the input has no header, only the generated names identify the selected columns.
        names = [column.name if column.is_named or not self.has_header else "" for column in columns]
        names += [column.name for column in subset.added_columns]
        file.write(serialize_csv_rows(pl.DataFrame([names], orient="row"), separator=self.delimiter))
        batches = source.iter_batches(subset.column_indices, subset.row_mask)
        for batch, added_columns in iter_with_added_columns(batches, subset):
            frame = build_positional_frame([*map(batch.get_text_column, subset.column_indices), *added_columns])
            file.write(serialize_csv_rows(frame, separator=self.delimiter))

    def _copy_rows(self, source: ChunkedReader, file: IO[bytes], subset: TableSubset) -> None:
        """Copy the header and the rows that `subset` selects to `file` unparsed, appending `subset.added_columns`.

        If the input has a metadata column, it is removed. A metadata column is a dummy column whose name is the
        serialized table metadata, such as which column is the target.
        """
        added_names = [column.name for column in subset.added_columns]
        has_column_changes = bool(added_names) or self.metadata_column_index is not None
        header = (self._outline.header_text or self.delimiter.join(column.name for column in self.columns)).encode()
        if has_column_changes:
            file.write(self._append_fields(TextChunk(header + b"\n", np.array([len(header)]), range(1)), [added_names]))
        elif self.has_header:
            file.write(header + b"\n")
        for chunk, added_columns in iter_with_added_columns(source.iter_chunks(subset.row_mask), subset):
            if has_column_changes:
                added_rows = build_positional_frame(added_columns).cast(pl.String).rows() or [()] * len(chunk)
                file.write(self._append_fields(chunk, added_rows))
            else:
                file.write(chunk.raw_bytes)

    def _truncate_rows(self, chunk: TextChunk, field_count: int) -> list[bytes]:
        """Return the text of each row's first `field_count` fields. Space-delimited rows are returned unchanged."""
        rows = chunk.split_rows()
        if self.delimiter == " ":
            return rows
        extra_counts = np.maximum(self._count_fields(chunk) - field_count, 0).tolist()
        return [row.rsplit(self._delimiter_byte, count)[0] for row, count in zip(rows, extra_counts, strict=True)]

    def _append_fields(self, chunk: TextChunk, added_rows: Sequence[Sequence[str]]) -> bytes:
        """Return the CSV text of `chunk` with the fields `added_rows[i]` appended to row i.

        If the input ends with a metadata column, that is removed first. A metadata column is a dummy column whose name
        is the serialized table metadata, such as which column is the target.
        """
        rows = self._truncate_rows(chunk, len(self.data_column_indices) or len(self.columns))
        rows = [row + self.delimiter.join(["", *fields]).encode() for row, fields in zip(rows, added_rows, strict=True)]
        return b"\n".join([*rows, b""])


def _estimate_field_count(line: str) -> int:
    """Estimate the number of fields in `line` before the delimiter is known.

    The estimate is the count of the most frequent of comma, semicolon, tab and pipe or, if none occurs, the number of
    whitespace-separated tokens.
    """
    return max(map(line.count, ",;\t|")) or len(line.split(maxsplit=limits.MAX_COLUMNS))
