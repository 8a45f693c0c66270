"""Convert the feature columns of a batch of cells to a numeric matrix, according to a table schema."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fecli.core.arrays import Floats, Ints, Matrix
from fecli.data.dataset import Feature, TextColumns, to_dense
from fecli.data.table_schema import (
    AFFIXED_NUMBER_FORMATS,
    ColumnKind,
    ColumnRole,
    ColumnSchema,
    TableSchema,
    ValueFormat,
)
from fecli.errors import DataError
from fecli.messages import format_count, format_list, quote_value
from fecli.tables.parsing.category_encoder import CategoryEncoder, ValueCounter
from fecli.tables.parsing.datetime_parser import DATE_PART_CATEGORIES, encode_date_part, parse_epoch_seconds
from fecli.tables.parsing.labels import BINARY_CATEGORIES, BOOLEAN_LITERALS, get_natural_sort_key
from fecli.tables.parsing.number_parser import NumberParser, find_invalid_number_indices
from fecli.tables.parsing.text_parser import hash_texts, parse_texts
from fecli.tables.table_reader import CellBatch, RowError, TableReader

PENDING_CATEGORIES = ()
"""The categories of a feature before the first pass has counted them. Its values are `ValueCounter` IDs until then."""
_BOOLEAN_FORMATS = (ValueFormat.BINARY, "")
"""The value formats that accept true and false as 1 and 0. Older model files store no format."""
_MAX_INVALID_ROWS_PER_COLUMN = 200


def create_number_parser(reader: TableReader, table_schema: TableSchema) -> NumberParser:
    """Return the reader's number parser with the decimal separator and missing-value markers of `table_schema`."""
    number_parser = replace(reader.number_parser, decimal_separator=table_schema.decimal_separator)
    return number_parser.with_missing_markers(table_schema.missing_markers)


def find_required_columns(reader: TableReader, column_names: Sequence[str]) -> list[int]:
    """Return the index in `reader` of each named training column, or raise DataError if any is absent."""
    index_by_name = {name: index for name in column_names if (index := reader.find_column_index(name)) is not None}
    if absent_names := [name for name in dict.fromkeys(column_names) if name not in index_by_name]:
        hint = "" if reader.has_header else " It needs a header line that names its columns."
        raise DataError(f"{reader.name} lacks column {format_list(absent_names)} of the training data.{hint}")
    return [index_by_name[name] for name in column_names]


def build_features(reader: TableReader, table_schema: TableSchema) -> list[Feature]:
    """List the features of a table, sorted by name so that no result depends on the order of the columns."""
    features = []
    for column in table_schema.iter_columns_with_role(ColumnRole.FEATURE):
        if _is_sparse_binary(reader, reader.column_index_by_name[column.name]):
            features.append(Feature(column.name, BINARY_CATEGORIES))
        else:
            features += derive_features(column)
    return sorted(features, key=lambda feature: get_natural_sort_key(feature.selection_name))


def derive_features(column: ColumnSchema) -> list[Feature]:
    """Return the features of a column: one per date part (hour, weekday, month), one per vector element, or one.

    The categories of a categorical column are left empty until all rows have been read.
    """
    name = column.name
    if column.kind == ColumnKind.DATE:
        return [Feature(f"{name}:{part}", DATE_PART_CATEGORIES.get(part), part, name) for part in column.date_parts]
    if column.kind == ColumnKind.VECTOR:
        indices = range(column.vector_length)
        return [Feature(f"{name}[{index}]", source_column=name, is_in_block=True) for index in indices]
    categories = PENDING_CATEGORIES if column.kind == ColumnKind.CATEGORICAL else None
    return [Feature(name, categories, has_text=column.is_text_feature or column.has_names)]


def _is_sparse_binary(reader: TableReader, column_index: int) -> bool:
    """Return whether the file is sparse and declares the column as categorical with the values 0 and 1.

    Such a column is parsed as numbers, so that the feature matrix stays sparse.
    """
    return reader.is_sparse and reader.columns[column_index].categories == BINARY_CATEGORIES


class FeatureConverter:
    """Converts cells to feature values: numbers, category codes and date parts, with NaN for missing values.

    With `is_inference`, a number may have any format, such as $1,200. In training data, a format that the schema does
    not list makes the cell invalid, so that the column's type is inferred again.

    An invalid cell raises RowError. With `defers_errors`, its row is recorded in `invalid_rows_by_column` instead.
    """

    def __init__(
        self,
        reader: TableReader,
        table_schema: TableSchema,
        features: Sequence[Feature],
        is_inference: bool = False,
        defers_errors: bool = False,
    ) -> None:
        self.reader = reader
        self.features = features
        self._is_inference = is_inference
        self._defers_errors = defers_errors
        self.number_parser = create_number_parser(reader, table_schema)
        self.column_indices = find_required_columns(reader, [feature.column_name for feature in features])
        """The table column of each feature."""
        self._column_schemas = {
            column_index: table_schema.columns_by_name[feature.column_name]
            for feature, column_index in zip(features, self.column_indices, strict=True)
        }
        self.invalid_rows_by_column: dict[int, Ints] = {}
        self.value_counters: dict[int, ValueCounter] = {}
        """By feature index, for the features with `PENDING_CATEGORIES`."""
        self.category_encoders: dict[int, CategoryEncoder] = {}
        """By feature index, for the features with known categories."""
        self._numeric_features = []
        self._vector_slices: dict[int, slice] = {}
        """The feature indices of each vector column, by column index."""
        for index, feature in enumerate(features):
            if feature.is_in_block:
                length = self._column_schemas[self.column_indices[index]].vector_length
                self._vector_slices.setdefault(self.column_indices[index], slice(index, index + length))
            elif feature.is_free_text:
                continue
            elif feature.categories is None or (
                feature.categories == BINARY_CATEGORIES and _is_sparse_binary(reader, self.column_indices[index])
            ):
                self._numeric_features.append(index)
            elif feature.categories == PENDING_CATEGORIES:
                self.value_counters[index] = ValueCounter(reader)
            elif not feature.date_part:
                self.category_encoders[index] = CategoryEncoder(
                    feature.categories, self.number_parser, ValueCounter(reader)
                )
        self._numeric_columns = [self.column_indices[index] for index in self._numeric_features]
        self._text_columns = [pair for pair in zip(features, self.column_indices, strict=True) if pair[0].has_text]

    @property
    def float_column_indices(self) -> set[int]:
        """The columns that the reader may parse as floats itself, which is faster than returning text."""
        if self.number_parser.decimal_separator == ",":
            return set()
        return {
            column_index
            for column_index in self._numeric_columns
            if self._column_schemas[column_index].value_format not in AFFIXED_NUMBER_FORMATS
        }

    def convert_batch(self, batch: CellBatch) -> tuple[Matrix, TextColumns]:
        """Convert raw cells to a (row_count, feature_count) matrix, and return it with the strings of text features.

        An invalid cell raises RowError, or is only recorded if the converter was created with `defers_errors`.
        """
        if not self.features:
            return np.empty((len(batch), 0)), {}
        texts = {
            feature.name: parse_texts(batch.get_text_column(column_index), self.number_parser)
            for feature, column_index in self._text_columns
        }
        values, row_offsets, column_indices = self._convert_and_find_invalid_cells(batch, texts)
        if self._defers_errors:
            self._record_invalid_rows(batch.row_indices[0] + row_offsets, column_indices)
            return values, texts
        if len(row_offsets):
            first_column_index = int(column_indices[row_offsets.argmin()])
            raise self._create_invalid_cell_error(batch, int(row_offsets.min()), first_column_index)
        return np.ascontiguousarray(values) if isinstance(values, np.ndarray) else values, texts

    def _record_invalid_rows(self, row_indices: Ints, column_indices: Ints) -> None:
        """Record which rows have an unparsable value in `self.invalid_rows_by_column`, keeping up to 200 per column.

        Value i is in table row `row_indices[i]` and table column `column_indices[i]`.
        """
        for column_index in np.unique(column_indices).tolist():
            earlier_rows = self.invalid_rows_by_column.get(column_index, np.zeros(0, np.intp))
            invalid_rows = np.append(earlier_rows, row_indices[column_indices == column_index])
            self.invalid_rows_by_column[column_index] = invalid_rows[:_MAX_INVALID_ROWS_PER_COLUMN]

    def _convert_and_find_invalid_cells(self, batch: CellBatch, texts: TextColumns) -> tuple[Matrix, Ints, Ints]:
        """Convert raw cells and their parsed `texts` to a matrix, and locate the invalid numbers, dates and vectors.

        Return (matrix, each invalid cell's row index within `batch`, each invalid cell's table column index).
        """
        numbers = batch.parse_numeric_columns(self._numeric_columns, self.number_parser.parse_unformatted_numbers)
        if numbers.has_nulls():
            numbers = self._fill_formatted_numbers(numbers, batch)
        invalid_numbers = batch.locate_cells(find_invalid_number_indices(numbers), self._numeric_columns)
        matrix = batch.to_matrix(numbers, self._numeric_columns)
        if len(self._numeric_columns) == len(self.features):
            stays_sparse = not isinstance(matrix, np.ndarray) and not np.isnan(matrix.data).any()
            return matrix if stays_sparse else to_dense(matrix), *invalid_numbers
        values = np.empty((len(batch), len(self.features)), order="C" if self._vector_slices else "F")
        values[:, self._numeric_features] = to_dense(matrix)
        for index, value_counter in self.value_counters.items():
            values[:, index] = value_counter.encode_and_count_values(batch.get_text_column(self.column_indices[index]))
        for index, encoder in self.category_encoders.items():
            values[:, index] = encoder.encode_cells(batch.get_text_column(self.column_indices[index]))
        for index, feature in enumerate(self.features if texts else ()):
            if feature.is_free_text:
                values[:, index] = hash_texts(texts[feature.name])
        invalid_cells = [invalid_numbers, *self._fill_date_parts(values, batch), *self._fill_vectors(values, batch)]
        row_offsets, column_indices = zip(*invalid_cells, strict=True)
        return values, np.concatenate(row_offsets), np.concatenate(column_indices)

    def _fill_formatted_numbers(self, numbers: pl.Series, batch: CellBatch) -> pl.Series:
        """Retry the values that failed to parse as floats, this time accepting formats such as $1,200 or 12%.

        `numbers` holds the values of all numeric columns of `batch` in one flat series, with null for each failure.
        Return it with the retried values filled in. In training data, only columns whose schema has such a format are
        retried; in test or prediction data, all are.
        """
        null_indices = numbers.is_null().arg_true().to_numpy()
        row_offsets, column_indices = batch.locate_cells(null_indices, self._numeric_columns)
        for column_index in np.unique(column_indices).tolist():
            column = self._column_schemas[column_index]
            if self._is_inference or column.value_format in AFFIXED_NUMBER_FORMATS:
                is_in_column = column_indices == column_index
                cells = batch.get_text_column(column_index).gather(row_offsets[is_in_column])
                numbers = numbers.scatter(null_indices[is_in_column], self._parse_formatted_numbers(cells, column))
        return numbers

    def _parse_formatted_numbers(self, cells: pl.Series, column: ColumnSchema) -> pl.Series:
        """Parse strings such as $1,200 or 12% as floats, with null for a string that is invalid for `column`.

        A 0/1 column also accepts boolean literals such as true. A column of fractions rejects percentages.
        """
        numbers = self.number_parser.parse_numbers(cells)
        if column.value_format in _BOOLEAN_FORMATS:
            booleans = cells.str.strip_chars().str.to_lowercase().replace_strict(BOOLEAN_LITERALS, default=None)
            return numbers.fill_null(booleans.cast(pl.Float64))
        if column.value_format == ValueFormat.FRACTION:
            return numbers.set(cells.str.contains("%", literal=True), None)
        return numbers

    def _fill_date_parts(self, values: Floats, batch: CellBatch) -> Iterator[tuple[Ints, Ints]]:
        """Write the hour, weekday and month features of `batch` into the (row, feature) matrix `values`, in place.

        For each date column, yield the (row indices within `batch`, table column indices) of its unparsable cells.
        """
        seconds_by_column: dict[int, Floats] = {}
        for index, (feature, column_index) in enumerate(zip(self.features, self.column_indices, strict=True)):
            if feature.date_part and column_index not in seconds_by_column:
                cells = self.reader.strip_cells(batch.get_text_column(column_index))
                date_format = self._column_schemas[column_index].value_format
                seconds_by_column[column_index] = parse_epoch_seconds(cells, date_format)
                is_missing = self.number_parser.parse_unformatted_numbers(cells).is_nan().fill_null(False).to_numpy()
                row_offsets = np.flatnonzero(np.isnan(seconds_by_column[column_index]) & ~is_missing)
                yield row_offsets, np.full(len(row_offsets), column_index)
            if feature.date_part:
                values[:, index] = encode_date_part(seconds_by_column[column_index], feature.date_part)

    def _fill_vectors(self, values: Floats, batch: CellBatch) -> Iterator[tuple[Ints, Ints]]:
        """Write the vectors of `batch` into `values`, and yield the invalid cells, as `_fill_date_parts` does."""
        for column_index, features in self._vector_slices.items():
            lists = batch.parse_number_lists(column_index, self.number_parser)
            values[:, features], row_offsets = lists.to_matrix(features.stop - features.start)
            yield row_offsets, np.full(len(row_offsets), column_index)

    def _create_invalid_vector_error(self, batch: CellBatch, row_offset: int, column_index: int) -> RowError:
        """Build the error for a cell of `batch` that is not a list of as many numbers as its column's vectors."""
        column = self._column_schemas[column_index]
        length = int(batch.parse_number_lists(column_index, self.number_parser).lengths[row_offset])
        problem = f"this list has {length}"
        if length in (0, column.vector_length):
            problem = "this value is not a list of finite numbers"
        name = quote_value(column.name)
        hint = "" if self._is_inference else f" Fix it, or pass the column through with --ignore {name}."
        return self.reader.create_row_error(
            batch.line_numbers[row_offset],
            f"column {name} has vectors of {format_count(column.vector_length, 'number')}, but {problem}.{hint}",
        )

    def _create_invalid_cell_error(self, batch: CellBatch, row_offset: int, column_index: int) -> RowError:
        """Build the error for a cell of `batch` that is not a valid date, number or vector for its column."""
        if column_index in self._vector_slices:
            return self._create_invalid_vector_error(batch, row_offset, column_index)
        line_number = batch.line_numbers[row_offset]
        cell = batch.get_text_column(column_index).cast(pl.String)[row_offset].strip()
        column_name = quote_value(self.reader.columns[column_index].name)
        if column_index not in self._numeric_columns:
            return self.reader.create_row_error(
                line_number, f"{quote_value(cell)} is not a date in the format of column {column_name}. Use 2024-12-31."
            )
        if self._column_schemas[column_index].value_format == ValueFormat.FRACTION and "%" in cell:
            return self.reader.create_row_error(
                line_number,
                f"column {column_name} has the percentage {quote_value(cell)}, but the training data had fractions, "
                "as a spreadsheet stores percentages. Use one format.",
            )
        number = self.number_parser.parse_numbers(pl.Series([cell]))[0]
        return self.reader.create_invalid_number_error(line_number, column_index, cell, number)
