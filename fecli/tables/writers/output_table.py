"""The description of a table to write, independent of the output format."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fecli.core.arrays import Bools
from fecli.data.dataset import Dataset, count_stratum_rows
from fecli.data.lineage import Lineage
from fecli.data.table_schema import ColumnKind, ColumnRole, ColumnSchema, RoleReason, TableSchema
from fecli.metrics.scores import infer_positive_class, is_balanced_binary
from fecli.tables.loading.loader import LoadedTable
from fecli.tables.table_reader import SPLIT_COLUMN, SPLIT_VALUES, WEIGHT_COLUMN, Cells, Column, TableReader, TableSubset

SPLIT_COLUMN_DEFINITION = Column(SPLIT_COLUMN, ColumnKind.CATEGORICAL, SPLIT_VALUES)


@dataclass(frozen=True, eq=False)
class OutputTable:
    """A table to write: a subset of the input, or new columns next to the input's passthrough columns."""

    source_reader: TableReader
    columns: list[Column]
    iter_batches: Callable[[], Iterator[list[Cells]]]
    """Yields a batch of rows at a time, as one `Cells` per entry of `columns`."""
    schema: TableSchema | None = None
    """How the next command should read the table. None if it is not training data, as with predictions."""
    lineage: Lineage = Lineage()
    subset: TableSubset | None = None
    """Set if the table is a subset of the source. Output in the source's format is then copied verbatim."""
    get_integer_columns: Callable[[], Collection[str]] = tuple
    """Returns the names of the columns whose text cells are all integers."""
    build_weighted_table: Callable[[], OutputTable] | None = None
    """Set if the source's format stores row weights. Returns the table with a weight column, for other formats."""
    requires_metadata: bool = False
    """The metadata must be written, even if schema inference would recover the column roles and the steps."""


def build_schema_for_columns(columns: Sequence[Column], table_schema: TableSchema) -> TableSchema:
    """Return the schema of an output table with `columns`, reusing their roles and types in the input's `table_schema`.

    A new column becomes a numeric feature, unless it has the reserved name of the train/test or sample weight column.
    Group and time constraints on splits are dropped if their columns are absent.
    """
    split_column = ColumnSchema(SPLIT_COLUMN, ColumnRole.SPLIT, ColumnKind.CATEGORICAL)
    weight_column = ColumnSchema(WEIGHT_COLUMN, ColumnRole.WEIGHT, ColumnKind.NUMERIC)
    known_columns = {SPLIT_COLUMN: split_column, WEIGHT_COLUMN: weight_column, **table_schema.columns_by_name}
    schemas = {
        column.name: known_columns.get(column.name) or ColumnSchema(column.name, ColumnRole.FEATURE, ColumnKind.NUMERIC)
        for column in columns
    }
    old_weight = table_schema.get_column_name(ColumnRole.WEIGHT) or WEIGHT_COLUMN
    if old_weight != WEIGHT_COLUMN and old_weight in schemas and WEIGHT_COLUMN in schemas:
        schemas[old_weight] = ColumnSchema(
            old_weight, ColumnRole.PASSTHROUGH, ColumnKind.NUMERIC, RoleReason.REPLACED_WEIGHT
        )
        schemas[WEIGHT_COLUMN] = weight_column
    constraints = table_schema.split_constraints
    if constraints.group_column not in schemas:
        constraints = replace(constraints, group_column=None)
    if not set(table_schema.time_columns) <= schemas.keys():  # The row order is then the only trace of time.
        constraints = replace(
            constraints, time_column=None, is_blocked=constraints.group_column is None, explicit_options=()
        )
    return replace(table_schema, columns=tuple(schemas.values()), split_constraints=constraints)


def build_schema_with_positive_class(loaded: LoadedTable, row_mask: Bools) -> TableSchema:
    """Return the table schema for writing the rows where `row_mask` is True, recording the positive class if needed.

    By default, the minority class of a binary target is positive. If the selected rows would change that default, as
    after class balancing, the schema names the original positive class explicitly.
    """
    schema = loaded.feature_schema
    counts = count_stratum_rows(loaded.dataset.strata[row_mask], len(schema.classes))
    if (
        schema.positive_index is None
        or is_balanced_binary(loaded.dataset.class_counts)
        or np.count_nonzero(counts) != 2
        or (infer_positive_class(counts) == schema.positive_index and not is_balanced_binary(counts))
    ):
        return loaded.table_schema
    return replace(loaded.table_schema, positive_label=schema.classes[schema.positive_index])


def build_output_column(reader: TableReader, column_index: int, column_schema: ColumnSchema) -> Column:
    """Return the name and data type with which to write the input column at `column_index`.

    The type comes from the inferred `column_schema`. Only numbers and categories may differ from the input's type.
    """
    column = reader.columns[column_index]
    if column_schema.role == ColumnRole.SPLIT and column.name == SPLIT_COLUMN:
        return SPLIT_COLUMN_DEFINITION
    is_scalar = column_schema.kind in (ColumnKind.NUMERIC, ColumnKind.CATEGORICAL)
    if column_schema.role in (ColumnRole.PASSTHROUGH, ColumnRole.SPLIT) or not is_scalar:
        return replace(column, kind=column.kind or ColumnKind.TEXT)
    if reader.is_typed and column_schema.kind == ColumnKind.NUMERIC and column.kind != ColumnKind.NUMERIC:
        return replace(column, kind=ColumnKind.TEXT)
    return replace(column, kind=column_schema.kind)


def build_split_column(dataset: Dataset, row_mask: Bools) -> pl.Series:
    """Return the split column ("train", "test" or "excluded") of the rows of `dataset` where `row_mask` is True."""
    assert dataset.test_mask is not None
    value_indices = dataset.test_mask[row_mask].astype(np.int8)
    if dataset.unused_mask is not None:
        value_indices[dataset.unused_mask[row_mask]] = SPLIT_VALUES.index("excluded")
    return pl.Series(SPLIT_COLUMN, SPLIT_VALUES, pl.Enum(SPLIT_VALUES)).gather(value_indices)
