"""Decide whether CSV or JSON output needs table metadata: it does unless the next command would infer the same."""

import math
from dataclasses import replace
from itertools import chain, islice

from fecli.data.lineage import Lineage
from fecli.data.split_column_name import get_custom_split_name
from fecli.data.table_schema import ColumnKind, ColumnRole, ColumnSchema, SplitConstraints, TableSchema, ValueFormat
from fecli.tables.schema.feature_name_lineage import infer_steps_from_feature_names
from fecli.tables.table_reader import TARGET_COLUMN_NAMES, WEIGHT_COLUMN
from fecli.tables.writers.output_table import OutputTable


def check_metadata_required(table: OutputTable) -> tuple[OutputTable, bool]:
    """Decide whether the schema and the sampling and extraction history of `table` must be saved with it as metadata.

    They must if schema inference on the written file would not recover them: because of user options, grouped or
    chronological splits, earlier processing steps, or too few rows. Return (an equivalent table, the decision). Write
    the returned table, because counting rows may consume the first batch of `table`.
    """
    schema = table.schema
    if schema is None:
        return table, False
    if (
        table.requires_metadata
        or _has_overrides_or_constraints(schema)
        or not _is_target_at_default_position(schema)
        or not _is_lineage_encoded_in_names(table.lineage, schema)
    ):
        return table, True
    required_rows = max(1, *map(_get_required_rows, schema.columns))
    if table.subset is not None:
        return table, int(table.subset.row_mask.sum()) < required_rows
    frames = table.iter_batches()
    first_frames = list(islice(frames, 1))
    row_count_lower_bound = sum(len(frame[0]) for frame in first_frames)
    return replace(table, iter_batches=lambda: chain(first_frames, frames)), row_count_lower_bound < required_rows


def _has_overrides_or_constraints(schema: TableSchema) -> bool:
    """Return whether `schema` has settings that schema inference on a written table might not recover.

    These are train/test split constraints (groups, duplicates, time order) and user choices: missing-value markers, the
    positive class, a weight column, and columns forced to be features.
    """
    return bool(
        schema.split_constraints != SplitConstraints()
        or schema.split_constraints.explicit_options
        or schema.missing_markers
        or schema.positive_label
        or get_custom_split_name(schema)
        or schema.get_column_name(ColumnRole.WEIGHT) not in (None, WEIGHT_COLUMN)
        or any(column.reason for column in schema.iter_columns_with_role(ColumnRole.FEATURE))
    )


def _is_target_at_default_position(schema: TableSchema) -> bool:
    """Return whether the target is the only column named class, label or target or, if there is none, the last one."""
    columns = [column for column in schema.columns if column.role not in (ColumnRole.SPLIT, ColumnRole.WEIGHT)]
    defaults = [column for column in columns if column.name.lower() in TARGET_COLUMN_NAMES] or columns[-1:]
    return [column.role for column in defaults] == [ColumnRole.TARGET]


def _get_required_rows(column: ColumnSchema) -> float:
    """Return how many rows a written table needs for schema inference to give `column` the same role and type again.

    Without a stored estimate, return 0 for numeric features, the train/test and weight columns and inferred class
    labels, and infinity (no row count is enough) for all other columns.
    """
    if column.required_rows is not None:
        return column.required_rows
    if column.role == ColumnRole.TARGET:
        is_safe = column.kind == ColumnKind.CATEGORICAL and column.value_format != ValueFormat.EXACT
    else:
        is_safe = column.role == ColumnRole.SPLIT or (column.kind == ColumnKind.NUMERIC and not column.reason)
    return 0 if is_safe else math.inf


def _is_lineage_encoded_in_names(lineage: Lineage, schema: TableSchema) -> bool:
    """Return whether `lineage`, the table's sampling and extraction history, can be recovered from its feature names.

    For example, the name pca_1 in `schema` implies a PCA step. If the table has no train/test column, it suffices that
    no rows were sampled and that the names show whether the extraction used the labels.
    """
    if lineage.leaking_columns:
        return False
    feature_names = [column.name for column in schema.iter_columns_with_role(ColumnRole.FEATURE)]
    inferred = Lineage(infer_steps_from_feature_names(feature_names))
    if inferred.steps and schema.get_column_name(ColumnRole.SPLIT) is None:
        agrees_on_supervision = bool(lineage.supervised_extraction_step) == bool(inferred.supervised_extraction_step)
        return agrees_on_supervision and not lineage.filter_steps("sampler")
    return replace(lineage, has_fitted_rows=False) == inferred
