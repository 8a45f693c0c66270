"""Stream feature batches to a fitted model, together with the columns that pass through to its output."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
lazy import pyarrow as pa

from fecli.core.arrays import Bools, Floats, Ints
from fecli.data.dataset import take_text_rows
from fecli.data.split_column_name import get_custom_split_name
from fecli.data.table_schema import ColumnKind, ColumnRole, RoleReason, TableSchema
from fecli.runtime.thread_pool import create_batch_slices
from fecli.tables.loading.batch_loader import BatchLoader, FeatureBatch
from fecli.tables.loading.inference_loader import InferenceLoader
from fecli.tables.loading.loader import LoadedTable
from fecli.tables.table_reader import (
    SPLIT_COLUMN,
    WEIGHT_COLUMN,
    CellBatch,
    Column,
    TableReader,
    TableSubset,
    build_column_definition,
    iter_with_added_columns,
    to_row_indexer,
)
from fecli.tables.writers.casting import are_integer_strings
from fecli.tables.writers.output_table import (
    build_output_column,
    build_schema_with_positive_class,
    build_split_column,
)

_MIN_BATCH_ROWS = 256


@dataclass(frozen=True, eq=False)
class BatchStream:
    """A single-use stream of rows for a fitted model, from a training table or from inference data."""

    reader: TableReader
    schema: TableSchema
    passthrough_columns: list[Column]
    """One entry per item of a batch's `passthrough_cells`."""
    target_column: Column | None
    classes: list[str]
    batches: Iterator[FeatureBatch]
    has_string_classes: bool = False
    """The model's training labels had a string type. This sets the label type if the input has no target column."""

    def get_integer_label_columns(self, label_columns: Sequence[Column]) -> list[str]:
        """Return the names of the categorical `label_columns` if the class labels are integers, and else none.

        The first call must precede the iteration of `batches`.
        """
        return [
            column.name
            for column in label_columns
            if column.kind == ColumnKind.CATEGORICAL and self._has_integer_labels
        ]

    @cached_property
    def _has_integer_labels(self) -> bool:
        """Whether the classes, and any labels in the input, are all integers. Labels of a string type are not."""
        column = self.target_column
        if not are_integer_strings(pl.Series(self.classes, dtype=pl.String)):
            return False
        if column is None:
            return not self.has_string_classes
        if self.reader.is_typed:
            dtype = column.arrow_field.type
            return bool(pa.types.is_integer(getattr(dtype, "value_type", dtype)) or pa.types.is_null(dtype))
        if column.categories is not None:
            return are_integer_strings(pl.Series(column.categories, dtype=pl.String))
        self.reader.allow_multiple_passes()  # Inference data may have labels that are not among the classes.
        index = self.reader.column_index_by_name[column.name]
        labels: set[str] = set()
        for batch in self.reader.iter_batches([index]):
            labels.update(self.reader.strip_cells(batch.get_text_column(index)).drop_nulls().unique())
        present_labels = labels - set(self.schema.missing_markers) - self.reader.number_parser.text_missing_markers
        return are_integer_strings(pl.Series(list(present_labels), dtype=pl.String))


def decode_target(y: Ints | Floats, classes: Sequence[str]) -> pl.Series:
    """Convert class indices to class names, or regression targets to a series. A missing target becomes null."""
    if y.dtype.kind == "f":
        return pl.Series(y).fill_nan(None)
    return pl.Series([*classes, None], dtype=pl.String).gather(y)


def stream_loaded_rows(
    loaded: LoadedTable, row_mask: Bools, dropped_column_names: Sequence[str] = (), text_names: Sequence[str] = ()
) -> BatchStream:
    """Return the rows where `row_mask` is True as a stream of feature batches, to apply a fitted model to.

    The batches also carry the weight column and the columns excluded from the features (such as IDs), except
    `dropped_column_names`, and the text features `text_names`. The file is read again only for columns that are not
    in memory.
    """
    reader = loaded.reader
    schema = loaded.feature_schema
    split_name = get_custom_split_name(loaded.table_schema)
    output_schema = build_schema_with_positive_class(loaded, row_mask)
    columns = [
        column.as_passthrough_text() if column.name in text_names else column for column in output_schema.columns
    ]
    passthrough_schemas = {
        reader.column_index_by_name[column.name]: column
        for column in columns
        if (column.role in (ColumnRole.PASSTHROUGH, ColumnRole.WEIGHT) or column.name == split_name)
        and column.name not in dropped_column_names
        and column.reason != RoleReason.DROP_OPTION
    }
    target_index = reader.column_index_by_name.get(schema.target_name)
    target_column = None
    if target_index is not None:
        target_column = build_output_column(
            reader, target_index, loaded.table_schema.columns_by_name[schema.target_name]
        )
        if target_column.kind == ColumnKind.CATEGORICAL:
            target_column = replace(target_column, categories=target_column.categories or schema.classes)
    loader = replace(
        loaded.create_batch_loader(),
        passthrough_indices=list(passthrough_schemas),
        typed_target_index=target_index if reader.is_typed else None,
    )
    return BatchStream(
        reader,
        replace(output_schema, columns=tuple(columns)),
        [build_output_column(reader, index, column) for index, column in passthrough_schemas.items()],
        target_column,
        list(schema.classes),
        _iter_loaded_batches(loaded, loader, row_mask),
    )


def _iter_loaded_batches(loaded: LoadedTable, loader: BatchLoader, row_mask: Bools) -> Iterator[FeatureBatch]:
    """Yield batches of features, targets and weights for the rows of `loaded` where `row_mask` is True.

    Arrays that are already in memory are sliced. `loader` reads the remaining columns from the file.
    """
    dataset = loaded.dataset
    if loader.column_indices:
        cell_batches = loader.iter_cell_batches(None if row_mask.all() else row_mask)
    else:
        row_indices = np.flatnonzero(row_mask)
        row_slices = create_batch_slices(len(row_indices), dataset.values.shape[1], min_batch_rows=_MIN_BATCH_ROWS)
        cell_batches = (CellBatch(row_indices[row_slice], row_indices[row_slice], {}) for row_slice in row_slices)
    for batch in map(loader.convert_batch, cell_batches):
        indexer = to_row_indexer(batch.row_indices)
        yield replace(
            batch,
            values=dataset.values[indexer] if loaded.is_in_memory else batch.values,
            texts=take_text_rows(dataset.texts, indexer) if loaded.is_in_memory else batch.texts,
            labels=dataset.strata[indexer].astype(np.intp),
            regression_targets=None if dataset.regression_targets is None else dataset.regression_targets[indexer],
            weights=None if dataset.weights is None else dataset.weights[indexer],
        )


def stream_rows_with_split_and_weights(
    loaded: LoadedTable, row_mask: Bools, weights: Floats | None, text_names: Sequence[str] = ()
) -> BatchStream:
    """Return the rows where `row_mask` is True as a stream of feature batches, to be written as new training data.

    Add a train/test column if rows were held out, and a sample weight column from `weights` (one per selected row) or,
    if that is None, from any row weights that the file format stores. The text features `text_names` pass through.
    """
    dataset = loaded.dataset
    if weights is None and loaded.reader.has_weights and dataset.weights is not None:
        weights = dataset.weights[row_mask]
    stream = stream_loaded_rows(loaded, row_mask, () if weights is None else [WEIGHT_COLUMN], text_names)
    added_columns = (
        []
        if dataset.test_mask is None or get_custom_split_name(loaded.table_schema)
        else [build_split_column(dataset, row_mask)]
    )
    if weights is not None:
        added_columns.append(pl.Series(WEIGHT_COLUMN, weights))
    subset = TableSubset(row_mask, added_columns=tuple(added_columns))
    return replace(
        stream,
        passthrough_columns=[*stream.passthrough_columns, *map(build_column_definition, added_columns)],
        batches=(
            replace(batch, passthrough_cells=[*batch.passthrough_cells, *added_cells])
            for batch, added_cells in iter_with_added_columns(stream.batches, subset)
        ),
    )


def stream_inference_rows(loader: InferenceLoader, test_only: bool) -> BatchStream:
    """Return test or prediction data as a stream of feature batches, to apply a fitted model to.

    The batches also carry the non-feature columns, such as IDs. If `test_only` is set and the table has a train/test
    column, only its test rows are included and that column is dropped.
    """
    reader = loader.reader
    if test_only:
        loader.drop_passthrough_columns([SPLIT_COLUMN])
    table_schema = loader.build_output_schema()
    passthrough_columns = [
        build_output_column(reader, index, table_schema.columns_by_name[reader.columns[index].name])
        for index in loader.batch_loader.passthrough_indices
    ]
    target_column = None
    if loader.batch_loader.target_index is not None:
        target_schema = next(table_schema.iter_columns_with_role(ColumnRole.TARGET))
        target_column = build_output_column(reader, loader.batch_loader.target_index, target_schema)
    batches = loader.iter_test_batches() if test_only else loader.iter_batches()
    has_string_classes = any(column.has_string_labels for column in loader.schema.table_schema.columns)
    return BatchStream(
        reader, table_schema, passthrough_columns, target_column, loader.classes, batches, has_string_classes
    )
