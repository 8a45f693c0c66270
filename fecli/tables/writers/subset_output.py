"""Build output tables that are a subset of the input's rows or columns, with the cells as the input has them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress, islice

import numpy as np
import polars as pl

from fecli.core.arrays import Bools, Floats
from fecli.data.lineage import Lineage
from fecli.data.table_schema import ColumnKind, ColumnRole, ColumnSchema, TableSchema
from fecli.tables.loading.converter import create_number_parser
from fecli.tables.loading.inference_loader import InferenceLoader
from fecli.tables.loading.loader import LoadedTable
from fecli.tables.parsing.number_parser import LABEL_MISSING_MARKERS, NumberParser
from fecli.tables.table_reader import (
    WEIGHT_COLUMN,
    CellBatch,
    Cells,
    TableReader,
    TableSubset,
    build_column_definition,
    iter_with_added_columns,
)
from fecli.tables.writers.casting import find_integer_strings
from fecli.tables.writers.output_table import (
    OutputTable,
    build_output_column,
    build_schema_for_columns,
    build_schema_with_positive_class,
    build_split_column,
)


def build_row_subset_output(
    loaded: LoadedTable,
    row_mask: Bools,
    lineage: Lineage,
    dropped_column_names: Collection[str] = (),
    weights: Floats | None = None,
) -> OutputTable:
    """Return a table to write with the rows where `row_mask` is True, plus a train/test column if rows were held out.

    `lineage` is the sampling and extraction history to store with it. `weights` has one sample weight per selected row,
    and is added as a column.
    """
    dataset = loaded.dataset
    added_columns = []
    if dataset.test_mask is not None and not loaded.table_schema.get_column_name(ColumnRole.SPLIT):
        added_columns.append(build_split_column(dataset, row_mask))
    if weights is not None:
        added_columns.append(pl.Series(WEIGHT_COLUMN, weights))
        dropped_column_names = [*dropped_column_names, WEIGHT_COLUMN]
    output = _build_subset_output(
        loaded.reader,
        build_schema_with_positive_class(loaded, row_mask),
        loaded.feature_schema.classes,
        TableSubset(row_mask, None, tuple(added_columns)),
        dropped_column_names,
        lineage,
    )
    if weights is not None or not loaded.reader.has_weights or dataset.weights is None:
        return output
    with_weight_column = partial(
        build_row_subset_output, loaded, row_mask, lineage, dropped_column_names, dataset.weights[row_mask]
    )
    return replace(output, build_weighted_table=with_weight_column)


def build_column_subset_output(
    loader: InferenceLoader, row_count: int, dropped_column_names: Collection[str], lineage: Lineage
) -> OutputTable:
    """Return a table to write with all `row_count` rows of test or prediction data, minus `dropped_column_names`.

    `lineage` is the sampling and feature extraction history to store with it.
    """
    subset = TableSubset(np.ones(row_count, bool))
    table_schema = loader.build_output_schema()
    return _build_subset_output(loader.reader, table_schema, loader.classes, subset, dropped_column_names, lineage)


def _build_subset_output(
    reader: TableReader,
    table_schema: TableSchema,
    classes: Sequence[str],
    subset: TableSubset,
    dropped_column_names: Collection[str],
    lineage: Lineage,
) -> OutputTable:
    """Return a table to write with a subset of the rows and columns of the input table `reader`.

    `subset` holds the row mask and any new columns to append, such as sample weights. `dropped_column_names` are
    omitted. `classes` are the target's class names, so that a class named NA is not written as missing. `lineage` is
    the sampling and feature extraction history to store with the table.
    """
    dropped_indices = {
        reader.column_index_by_name.get(name) for name in [*dropped_column_names, *table_schema.dropped_column_names]
    }
    column_schemas = {
        index: table_schema.columns_by_name[reader.columns[index].name]
        for index in reader.data_column_indices
        if index not in dropped_indices
    }
    if len(column_schemas) < len(reader.data_column_indices):
        subset = replace(subset, column_indices=list(column_schemas))
    columns = [
        *(build_output_column(reader, index, column) for index, column in column_schemas.items()),
        *map(build_column_definition, subset.added_columns),
    ]
    normalizer = _ValueNormalizer(reader, create_number_parser(reader, table_schema), column_schemas, classes, subset)
    return OutputTable(
        reader,
        columns,
        normalizer.iter_frames,
        build_schema_for_columns(columns, table_schema),
        lineage,
        subset,
        get_integer_columns=lambda: normalizer.integer_column_names,
    )


@dataclass(frozen=True, eq=False)
class _ValueNormalizer:
    """Reads a subset's cells for output in another format.

    Numbers and missing-value markers are rewritten only where the other format could not represent them.
    """

    reader: TableReader
    number_parser: NumberParser
    column_schemas: dict[int, ColumnSchema]
    """The output columns, by their index in `reader`."""
    classes: Sequence[str]
    subset: TableSubset

    def iter_frames(self) -> Iterator[list[Cells]]:
        """Yield each batch of the selected rows as a list of columns: the source's, then appended ones such as weights.

        Missing-value markers become null, and numbers such as $1,200 become 1200.
        """
        batches = self.reader.iter_batches(list(self.column_schemas), self.subset.row_mask)
        for batch, added_columns in iter_with_added_columns(batches, self.subset):
            yield [*self._normalize_columns(batch, list(self.column_schemas)), *added_columns]

    def _normalize_columns(self, batch: CellBatch, column_indices: list[int]) -> list[Cells]:
        """Return the columns `column_indices` of `batch` for writing. Those of plain numbers are handled together."""
        plain_columns = {}
        indices = [index for index in column_indices if self._is_numeric_text(index)]
        if indices and self.number_parser.decimal_separator != ",":
            cells = self.reader.strip_cells(
                pl.concat([batch.get_text_column(index) for index in indices], rechunk=True)
            )
            numbers = self.number_parser.parse_unformatted_numbers(cells)
            is_plain = numbers.is_not_null().to_numpy().reshape(len(indices), -1).all(axis=1)
            cells = cells.set(numbers.is_nan(), None)
            plain_columns = {
                indices[position]: cells.slice(position * len(batch), len(batch))
                for position in np.flatnonzero(is_plain).tolist()
            }
        return [
            plain_columns[index] if index in plain_columns else self._normalize_column(batch, index)
            for index in column_indices
        ]

    def _is_numeric_text(self, column_index: int) -> bool:
        """Return whether the column is numeric, is not passed through, and has its cells stored as text."""
        column = self.column_schemas[column_index]
        return not self.reader.is_typed and column.kind == ColumnKind.NUMERIC and column.role != ColumnRole.PASSTHROUGH

    def _normalize_column(self, batch: CellBatch, column_index: int) -> Cells:
        """Return one other column of `batch`, with null for missing values and numbers such as $1,200 as 1200."""
        cells = self.reader.strip_cells(batch.get_typed_column(column_index))
        if self.reader.is_typed:
            return cells
        column = self.column_schemas[column_index]
        parser = self.number_parser
        if column.role == ColumnRole.PASSTHROUGH or column.kind == ColumnKind.DATE:
            return cells.replace("", None) if parser.text_missing_markers else cells
        if column.kind == ColumnKind.NUMERIC:
            return parser.normalize_number_strings(cells).set(parser.parse_numbers(cells).is_nan(), None)
        is_missing = cells.is_in(list(parser.text_missing_markers))
        if column.role == ColumnRole.TARGET:
            is_missing |= cells.str.to_lowercase().is_in(list(LABEL_MISSING_MARKERS)) & ~cells.is_in(list(self.classes))
        return cells.set(is_missing.fill_null(True), None)

    @cached_property
    def integer_column_names(self) -> set[str]:
        """The names of the numeric and target columns of a text file whose raw strings are all integers.

        All rows of the source are checked, so that different row subsets are written with the same column types.
        """
        indices = [
            index
            for index, column in self.column_schemas.items()
            if column.kind == ColumnKind.NUMERIC or column.role == ColumnRole.TARGET
        ]
        if self.reader.is_typed or not indices:
            return set()
        for batch in islice(self.reader.iter_batches(indices, self.subset.row_mask), 1):
            indices = self._filter_integer_columns(batch, indices)  # The full pass then parses fewer columns, or none.
        for batch in self.reader.iter_batches(indices) if indices else ():
            if not (indices := self._filter_integer_columns(batch, indices)):
                break
        return {self.column_schemas[index].name for index in indices}

    def _filter_integer_columns(self, batch: CellBatch, column_indices: list[int]) -> list[int]:
        """Return those of `column_indices` that have only integers and missing values in `batch`."""
        is_integer = find_integer_strings(pl.concat(self._normalize_columns(batch, column_indices), rechunk=True))
        return list(compress(column_indices, is_integer.reshape(len(column_indices), -1).all(axis=1)))
