"""The reader for ARFF and KEEL files, with dense or sparse rows."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import IO

import numpy as np
import polars as pl
lazy from scipy.sparse import csr_array

from fecli.core.arrays import Ints, Matrix
from fecli.data.table_schema import ColumnKind
from fecli.errors import DataError
from fecli.io.input_stream import InputStream
from fecli.messages import format_list, quote_value
from fecli.runtime import limits
from fecli.tables.parsing.number_parser import NumberParser
from fecli.tables.readers.arff_syntax import (
    KEEL_NULL_TOKEN,
    PLAIN_ROW_PATTERN,
    ArffHeader,
    ArffRow,
    ArffSyntaxError,
    ArffValue,
    format_arff_header,
    format_extended_row,
    parse_arff_row,
)
from fecli.tables.readers.text_chunk import TextChunk
from fecli.tables.readers.text_reader import TextReader
from fecli.tables.table_reader import (
    WEIGHT_COLUMN,
    CellBatch,
    Column,
    TableSubset,
    build_column_definition,
    build_positional_frame,
    iter_with_added_columns,
)

_MAX_DENSE_COLUMNS = 500
"""A file of sparse rows stays sparse in memory if it has more columns than this."""
_MAX_COMMENT_LINES = 10_000
"""The allowance for comments and empty lines, both in the header and before the first row."""


@dataclass(frozen=True, eq=False)
class SparseCellBatch(CellBatch):
    """A batch of sparse rows in coordinate (COO) format, which stores only the values that the rows list."""

    stored_values: pl.Series
    stored_row_indices: Ints
    """The row of each stored value, within the batch."""
    stored_column_indices: Ints
    default_values: Sequence[ArffValue]
    """For each column, its value in the rows that omit it."""

    def get_text_column(self, column_index: int) -> pl.Series:
        """Return one column of this batch of sparse ARFF rows as strings, one per row.

        A row that omits the column gets the implicit value: "0" if numeric, the first category if categorical, else
        null.
        """
        positions = np.flatnonzero(self.stored_column_indices == column_index)
        column = pl.Series([self.default_values[column_index]] * len(self), dtype=pl.String)
        return column.scatter(self.stored_row_indices[positions], self.stored_values.gather(positions))

    def parse_numeric_columns(
        self, column_indices: Sequence[int], parse: Callable[[pl.Series], pl.Series]
    ) -> pl.Series:
        """Apply `parse`, an elementwise string-to-number conversion, to the stored entries of the given columns.

        Returns one flat series in row-major order. The implicit zeros of the sparse rows are not included.
        """
        return parse(self.stored_values.filter(np.isin(self.stored_column_indices, column_indices)))

    def to_matrix(self, values: pl.Series, column_indices: Sequence[int]) -> Matrix:
        """Build a CSR matrix of shape (batch rows, len(column_indices)).

        `values` has one number per explicitly stored entry of those columns, in row-major order.
        """
        row_indices, table_columns = self.locate_cells(np.arange(len(values)), column_indices)
        to_matrix_column = np.zeros(len(self.default_values), np.intp)
        to_matrix_column[list(column_indices)] = np.arange(len(column_indices))
        return csr_array(
            (values.to_numpy(), (row_indices, to_matrix_column[table_columns])), shape=(len(self), len(column_indices))
        )

    def locate_cells(self, flat_indices: Ints, column_indices: Sequence[int]) -> tuple[Ints, Ints]:
        """Convert flat indices of stored sparse entries to (row indices in this batch, column indices in the table).

        `flat_indices` index the explicitly stored entries of the columns `column_indices`, listed in row-major order.
        """
        positions = np.flatnonzero(np.isin(self.stored_column_indices, column_indices))[flat_indices]
        return self.stored_row_indices[positions], self.stored_column_indices[positions]


class ArffReader(TextReader):
    """Reads ARFF and KEEL files, and validates their rows against the declarations in the header."""

    format = "arff"
    empty_row_bytes = b" \t,\x1a"
    number_parser = NumberParser(".", numeric_missing_markers=frozenset(), text_missing_markers=frozenset())

    def __init__(self, stream: InputStream) -> None:
        super().__init__(stream)
        header = ArffHeader()
        lines = self.peek_lines()
        for line_number, line in enumerate(lines, 1):
            if line_number > limits.MAX_COLUMNS + _MAX_COMMENT_LINES:
                raise self.create_row_error(line_number, "the header reaches its length limit without a @data line.")
            try:
                if header.parse_line(line):
                    self.first_data_line_number = line_number + 1
                    break
            except ArffSyntaxError as error:
                raise self.create_row_error(line_number, str(error)) from None
        else:
            raise DataError(f"{self.name} has no @data line." if header.columns else f"{self.name} is empty.")
        self.set_columns(header.columns)
        self.declared_target = header.target_name
        self.declared_inputs = header.input_names
        self.metadata_text = header.metadata_text
        self._default_values = [_get_sparse_default(column) for column in self.columns]
        data_lines = map(str.strip, islice(lines, _MAX_COMMENT_LINES))
        first_row = next((line for line in data_lines if line and not line.startswith("%")), "")
        self.is_sparse = len(self.columns) > _MAX_DENSE_COLUMNS and first_row.startswith("{")

    def drop_empty_rows(self, chunk: TextChunk) -> TextChunk:
        """Remove empty rows and comment lines."""
        if b"%" in chunk.raw_bytes:
            chunk = chunk.filter_rows(
                np.array([not row.lstrip(b" \t\f\v,").startswith(b"%") for row in chunk.split_rows()])
            )
        return super().drop_empty_rows(chunk)

    def parse_chunk(
        self, chunk: TextChunk, column_indices: Sequence[int], numeric_indices: Collection[int]
    ) -> CellBatch:
        """Parse the ARFF rows in `chunk`, or raise RowError at a malformed row or a category not in the header.

        All columns are parsed, regardless of `column_indices`. The columns in `numeric_indices` may be returned as
        floats instead of strings.
        """
        batch = None if self.is_sparse else self._parse_as_csv(chunk, numeric_indices)
        batch = batch or self._parse_with_tokenizer(chunk)
        self._validate_categories(batch)
        return batch

    def _parse_as_csv(self, chunk: TextChunk, numeric_indices: Collection[int]) -> CellBatch | None:
        """Parse the ARFF rows in `chunk` with the CSV parser of polars, as a fast path.

        Returns None if a row needs the full ARFF tokenizer: it is malformed or sparse, or has an escape, a comment or a
        sample weight. The columns in `numeric_indices` may be returned as floats instead of strings.
        """
        text = chunk.raw_bytes
        if any(special_byte in text for special_byte in b"'\"\\%{} \t<\x1a"):
            if not pl.Series([text.decode()]).str.contains(rf"\A(?:{PLAIN_ROW_PATTERN}\n)*\z")[0]:
                return None
            # Remove the spaces after commas, except inside quotes.
            text = pl.Series([text.decode()]).str.replace_all(r"('[^']*')|(,) +", "$1$2")[0].encode()
        column_count = len(self.columns)
        float_indices = {index for index in numeric_indices if self.columns[index].categories is None}
        cells = self.parse_fields(text, "'" if b"'" in text else None, range(column_count), float_indices)
        if cells is None or cells.pop(column_count).null_count() < len(chunk):
            return None
        if any(column.has_nulls() for column in cells.values()):  # in ARFF, an empty field is not a missing value
            return None
        if b"?" in text:
            frame = build_positional_frame(cells.values()).with_columns(pl.col(pl.String).replace("?", None))
            cells = dict(enumerate(frame))
        return CellBatch(chunk.row_indices, chunk.line_numbers, cells)

    def _parse_with_tokenizer(self, chunk: TextChunk) -> CellBatch:
        """Parse `chunk` row by row, with support for escapes, comments, sparse rows and sample weights."""
        rows = list(map(self._parse_row, chunk.split_rows(), chunk.line_numbers, strict=True))
        weights = np.array([float(row.weight or 1) for row in rows])
        if self.is_sparse:
            return SparseCellBatch(
                chunk.row_indices,
                chunk.line_numbers,
                cells={},
                stored_values=pl.Series([value for row in rows for value in row.values], dtype=pl.String),
                stored_row_indices=np.repeat(np.arange(len(rows)), [len(row.values) for row in rows]),
                stored_column_indices=np.array([index for row in rows for index in row.column_indices], np.intp),
                default_values=self._default_values,
                weights=weights,
            )
        columns = zip(*(row.to_dense_values(self._default_values) for row in rows), strict=True)
        cells = dict(enumerate(pl.Series(values, dtype=pl.String) for values in columns))
        return CellBatch(chunk.row_indices, chunk.line_numbers, cells, weights=weights)

    def _parse_row(self, text: bytes, line_number: int) -> ArffRow:
        """Parse the ARFF data row `text`, or raise RowError at `line_number` if it is malformed.

        A dense row needs one value per column, and a sparse row needs increasing, in-range column indices. As a side
        effect, a sample weight other than 1 sets `self.has_weights`.
        """
        try:
            row = parse_arff_row(text.decode().removesuffix("\x1a"))
        except ArffSyntaxError as error:
            raise self.create_row_error(line_number, str(error)) from None
        if row.weight is not None and float(row.weight) != 1:
            self.has_weights = True
        if not row.is_sparse and len(row.values) != len(self.columns):
            raise self.create_field_count_error(line_number, len(row.values))
        if row.is_sparse and any(
            left >= right for left, right in pairwise([-1, *row.column_indices, len(self.columns)])
        ):
            raise self.create_row_error(
                line_number, f"the indices of a sparse row must increase, from 0 to at most {len(self.columns) - 1}."
            )
        if b"<null>" in text:
            for position, (column_index, value) in enumerate(zip(row.column_indices, row.values, strict=True)):
                if value is KEEL_NULL_TOKEN and KEEL_NULL_TOKEN not in (self.columns[column_index].categories or ()):
                    row.values[position] = None
        return row

    def _validate_categories(self, batch: CellBatch) -> None:
        """Raise RowError at the first categorical value in `batch` that the header does not declare."""
        indices_by_categories: dict[tuple[str, ...], list[int]] = {}
        for column_index, column in enumerate(self.columns):
            if column.categories is not None:
                indices_by_categories.setdefault(column.categories, []).append(column_index)
        invalid_cells: list[tuple[int, int, str]] = []
        for categories, column_indices in indices_by_categories.items():
            values = batch.parse_numeric_columns(column_indices, lambda text: text)  # concatenates without parsing
            undeclared = (~values.is_in(list(categories))).arg_true()
            if len(undeclared):
                row_indices, table_columns = batch.locate_cells(undeclared.to_numpy(), column_indices)
                invalid_cells += zip(
                    row_indices.tolist(), table_columns.tolist(), values.gather(undeclared), strict=True
                )
        if invalid_cells:
            row_index, column_index, value = min(invalid_cells)
            column = self.columns[column_index]
            raise self.create_row_error(
                batch.line_numbers[row_index],
                f"{quote_value(value)} is not declared for column {quote_value(column.name)}, "
                f"which has {format_list(column.categories or ())}.",
            )

    def can_copy_subset(self, subset: TableSubset, output_format: str, metadata_text: str | None) -> bool:
        """Return whether the rows that `subset` selects can be written by copying the input's ARFF text.

        This requires that `output_format` is "arff", that `subset` keeps all columns and does not replace the file's
        sample weights, and that the input has no metadata column. A metadata column is a dummy column whose name is the
        serialized table metadata, such as which column is the target. `metadata_text` is unused.
        """
        is_reweighted = self.has_weights and any(column.name == WEIGHT_COLUMN for column in subset.added_columns)
        return (
            output_format == "arff"
            and self.metadata_column_index is None
            and subset.column_indices is None
            and not is_reweighted
        )

    def copy_subset(self, file: IO[bytes], subset: TableSubset, output_format: str, metadata_text: str | None) -> None:
        """Write an ARFF header and the rows that `subset` selects to `file`, appending `subset.added_columns`.

        Rows of simple comma-separated values are copied, and others are reformatted so that the liac-arff library can
        read them. `metadata_text` is the serialized table metadata (such as which column is the target, and the
        processing steps applied so far), or None. It is written as a comment.
        """
        columns = self.columns + [build_column_definition(column) for column in subset.added_columns]
        file.write(format_arff_header(self.stem, columns, metadata_text).encode())
        for chunk, added_columns in iter_with_added_columns(self.iter_chunks(subset.row_mask), subset):
            texts = pl.Series(chunk.split_rows(), dtype=pl.Binary).cast(pl.String)
            added_rows = build_positional_frame(added_columns).cast(pl.String).rows() or [()] * len(chunk)
            lines = []
            for text, is_plain, added_values, line_number in zip(
                texts, texts.str.contains(f"^{PLAIN_ROW_PATTERN}$"), added_rows, chunk.line_numbers, strict=True
            ):
                if is_plain:
                    lines.append(",".join([text, *added_values]))
                else:
                    row = self._parse_row(text.encode(), line_number)
                    lines.append(format_extended_row(row, added_values, len(self.columns)))
            file.write("\n".join([*lines, ""]).encode())


def _get_sparse_default(column: Column) -> ArffValue:
    """Return the implicit value of `column` in a sparse ARFF row that omits it.

    That is "0" for a numeric column, the first category for a categorical one, and None (missing) otherwise.
    """
    if column.kind == ColumnKind.NUMERIC:
        return "0"
    return column.categories[0] if column.categories else None
