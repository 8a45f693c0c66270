"""The `info` command: describe how a table is read."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fecli.commands.target_leakage import detect_target_leakage
from fecli.commands.working_set import MAX_IN_MEMORY_CELLS, load_row_subset
from fecli.data.dataset import UNLABELED, Dataset, Split
from fecli.data.table_schema import ColumnKind, ColumnRole
from fecli.experiments.experiment import ResultRecord
from fecli.messages import format_list
from fecli.options.definitions import EvaluationOptions, InputOptions, PipelineOptions
from fecli.pipeline.config import apply_default_learner, build_single_config
from fecli.run_config import RunConfig
from fecli.splitting.splitter import create_inner_splits
from fecli.tables.loading.loader import LoadedTable, LoadOptions, describe_split_constraints, load_table
from fecli.tables.readers.format_detection import DataSource, open_table

_LEAKAGE_FOLD_COUNT = 5
_MAX_LEAKAGE_CHECK_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class TableSummary:
    """The outcome of `info`. The keys and values of its records are the command's CSV and JSON output."""

    table_name: str
    summary: ResultRecord
    column_records: list[ResultRecord]
    """One record per column, in the file's order."""
    notes: list[str]


def describe_table(source: DataSource, input_options: InputOptions) -> TableSummary:
    """Load the table `source`, and summarize its columns, its classes and any columns that leak the target.

    The summary also names the constraints on train/test splits, such as a group or time column.
    """
    load_options = LoadOptions(
        MAX_IN_MEMORY_CELLS, needs_split_keys=False, needs_missing_counts=True, needs_row_hashes=True
    )
    loaded = load_table(open_table(source, input_options), input_options, load_options)
    column_records = _build_column_records(loaded)
    dataset = load_row_subset(loaded, _MAX_LEAKAGE_CHECK_ROWS)[0]
    pipeline_options = apply_default_learner(PipelineOptions(), dataset.schema)
    run_config = RunConfig.from_options(pipeline_options, EvaluationOptions(), dataset.schema)
    config = build_single_config(pipeline_options, "plain")
    leakage = detect_target_leakage(dataset, config, run_config, _iter_folds(dataset))
    task = "number" if dataset.schema.is_regression else "class"
    summary = _build_summary(loaded, column_records) | {
        "giveaway": leakage.column_names if leakage else [],
        f"{run_config.metric}_without": leakage.score_without_columns if leakage else None,
        "task": None if loaded.table_schema.is_target_disabled else task,
        "duplicate_rows": _count_duplicate_rows(loaded),
        "text": [column.name for column in loaded.table_schema.columns if column.is_text_feature or column.has_names],
        "vectors": [column.name for column in loaded.table_schema.columns if column.vector_length],
    }
    notes = [leakage.message] if leakage else []
    if split_note := describe_split_constraints(dataset):
        notes.insert(0, split_note[0].upper() + split_note[1:])
    return TableSummary(loaded.reader.name, summary, column_records, notes)


def _count_duplicate_rows(loaded: LoadedTable) -> int:
    """Return the number of rows that repeat the features and target of an earlier row."""
    assert loaded.row_hashes is not None
    return int(np.count_nonzero(np.diff(np.sort(loaded.row_hashes)) == 0))


def _iter_folds(dataset: Dataset) -> Iterator[Split]:
    """Yield (train, test) cross-validation splits of `dataset` with a fixed seed, computing them on first iteration."""
    yield from create_inner_splits(dataset, _LEAKAGE_FOLD_COUNT, np.random.default_rng(0))


def _build_column_records(loaded: LoadedTable) -> list[ResultRecord]:
    """Return the name, role, type and missing-value count of each column."""
    dataset = loaded.dataset
    feature_by_column = {feature.column_name: feature for feature in loaded.feature_schema.features}
    records = []
    for column in loaded.table_schema.columns:
        record: ResultRecord = {"role": "carried", "type": str(column.reason or column.role), "missing": None}
        if column.role == ColumnRole.WEIGHT:
            record = {"role": "weight", "type": "numeric", "missing": 0}
        elif column.role == ColumnRole.TARGET:
            record = {
                "role": "target" if dataset.schema.is_regression else "class",
                "type": str(column.kind),
                "missing": int(np.count_nonzero(dataset.strata == UNLABELED)),
            }
        elif feature := feature_by_column.get(column.name):
            type_name = f"nominal: {format_list(feature.categories, 4)}" if feature.categories else "numeric"
            if column.date_parts:
                type_name = f"date: {', '.join(column.date_parts)}"
            elif column.kind == ColumnKind.VECTOR:
                type_name = f"vector: {column.vector_length}"
            elif column.kind == ColumnKind.TEXT:
                type_name = "text"
            record = {"role": "feature", "type": type_name, "missing": loaded.missing_counts[feature.name]}
        records.append({"column": column.name, **record})
    return records


def _build_summary(loaded: LoadedTable, column_records: list[ResultRecord]) -> ResultRecord:
    """Return the record that `fecli info` prints: row and class counts, feature names, and group and time columns.

    `column_records` has the name, role, type and missing-value count of each column.
    """
    dataset = loaded.dataset
    schema = dataset.schema
    feature_records = [record for record in column_records if record["role"] == "feature"]
    has_classes = not schema.is_regression and not loaded.table_schema.is_target_disabled
    class_counts = zip(schema.classes, dataset.class_counts.tolist(), strict=False) if has_classes else ()
    return {
        "rows": len(dataset),
        "target": loaded.table_schema.get_column_name(ColumnRole.TARGET) if loaded.reader.has_header else None,
        "target_index": loaded.reader.column_index_by_name.get(schema.target_name),
        "classes": {name: count for name, count in class_counts if count},
        "features": [record["column"] for record in feature_records],
        "ignored": [record["column"] for record in column_records if record["role"] == "carried"],
        "missing": sum(record["missing"] for record in feature_records),
        "unlabelled": int(np.count_nonzero(dataset.strata == UNLABELED)),
        "nominal": [record["column"] for record in feature_records if record["type"].startswith("nominal")],
        "format": loaded.reader.format,
        "group": dataset.split_constraints.group_column,
        "time": dataset.split_constraints.time_column,
        "copies": dataset.split_constraints.group_duplicates,
        "blocks": dataset.split_constraints.is_blocked,
        "weight": loaded.table_schema.get_column_name(ColumnRole.WEIGHT),
        "positive": None if schema.positive_index is None else schema.classes[schema.positive_index],
    }
