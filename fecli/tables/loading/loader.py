"""Load a training table: infer its schema, validate every cell that is used, and build a `Dataset`."""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fecli.core.arrays import Ints
from fecli.core.hashing import HashArray, compute_row_hashes
from fecli.data.dataset import UNLABELED, Dataset, Feature, FeatureSchema, count_stratum_rows, estimate_cells_per_row
from fecli.data.lineage import Lineage
from fecli.data.table_schema import ColumnKind, ColumnRole, RoleReason, TableSchema, describe_role_reason
from fecli.diagnostics.duplicates import compute_duplicate_groups
from fecli.errors import DataError, UsageError
from fecli.messages import format_count, format_list, format_suggestion, logger, quote_value
from fecli.metrics.scores import infer_positive_class
from fecli.options.definitions import InputOptions
from fecli.options.parsers import HalfLife
from fecli.tables.loading.batch_loader import BatchLoader, FeatureBatch
from fecli.tables.loading.candidates import SamplingPlan
from fecli.tables.loading.collector import MatrixBuilder, collect_batches
from fecli.tables.loading.converter import FeatureConverter, build_features
from fecli.tables.loading.predefined_split import apply_split_codes
from fecli.tables.loading.scanner import TableScanner
from fecli.tables.loading.split_keys import GroupNameReader, SplitKeyReader, merge_groups_by_duplicates
from fecli.tables.parsing.category_encoder import CategoryEncoder, ValueCounter
from fecli.tables.schema.feature_name_lineage import infer_steps_from_feature_names
from fecli.tables.schema.infer_schema import infer_table_schema
from fecli.tables.schema.inference_sample import InferenceSample, convert_indices_to_mask, draw_inference_sample
from fecli.tables.schema.split_column import infer_split_column
from fecli.tables.table_reader import FILE_COLUMN, TableReader
lazy from fecli.diagnostics.train_test_overlap import compute_group_hashes
lazy from fecli.tables.loading.class_scan import scan_classes

_MAX_LISTED_COLUMNS = 12


@dataclass(frozen=True)
class LoadOptions:
    """What a command needs from a table.

    A table that exceeds both `max_in_memory_cells` and `max_in_memory_rows` is streamed: its feature values are not
    kept, and the command reads the rows that it needs with `LoadedTable.load_rows`.
    """

    max_in_memory_cells: float = math.inf
    max_in_memory_rows: int = 0
    needs_features: bool = True
    """If false, the features of a streamed table are not even validated."""
    only_copies_rows: bool = False
    """The command uses no feature values, so text and vectors are neither kept nor validated."""
    needs_split_keys: bool = True
    """Whether to read the group and time of every row of a streamed table, so that it can be split."""
    needs_times: bool = False
    """Whether to read them in any case if the table is in time order."""
    needs_missing_counts: bool = False
    """Whether to count the missing values of every feature of a streamed table."""
    needs_row_hashes: bool = False
    """Whether to hash every row. For a streamed table, this needs `needs_missing_counts`, which reads all features."""
    sampling_plan: SamplingPlan | None = None
    """The rows of a streamed table that the command will read next. They are kept while it is scanned."""


@dataclass(frozen=True, eq=False)
class LoadedTable:
    """A training table after its first pass."""

    inference_sample: InferenceSample
    feature_schema: FeatureSchema
    dataset: Dataset
    """All rows. It has no feature columns unless `is_in_memory` is true."""
    is_in_memory: bool
    missing_counts: dict[str, int]
    """The number of missing values of each validated feature, by name."""
    row_hashes: HashArray | None = None
    """A hash of each row's features and target, if `LoadOptions.needs_row_hashes` is set."""

    @property
    def reader(self) -> TableReader:
        """The reader of the file or data frame that this table was loaded from."""
        return self.inference_sample.reader

    @property
    def table_schema(self) -> TableSchema:
        """The inferred roles and types of the table's columns, with its parsing settings and split constraints."""
        return self.feature_schema.table_schema

    def create_batch_loader(self) -> BatchLoader:
        """Create a loader that reads the table again in batches. It skips features that are already in memory."""
        features = () if self.is_in_memory else self.feature_schema.features
        return BatchLoader(FeatureConverter(self.reader, self.table_schema, features), self.inference_sample)

    def load_rows(self, row_indices: Ints) -> Dataset:
        """Return the rows at the ascending `row_indices` with their features, reading the file again if necessary."""
        dataset = replace(self.dataset.take_rows(row_indices), source_row_count=len(self.dataset))
        if self.is_in_memory:
            return dataset
        may_lack_split_keys = dataset.split_strategy in ("random", "given")
        split_key_reader = SplitKeyReader(self.reader, self.table_schema) if may_lack_split_keys else None
        loader = replace(self.create_batch_loader(), split_key_reader=split_key_reader)
        rows = collect_batches(
            loader.iter_batches(convert_indices_to_mask(len(self.dataset), row_indices)),
            MatrixBuilder(self.reader.name, len(self.feature_schema.features), len(row_indices)),
        )
        dataset = replace(
            dataset,
            schema=self.feature_schema,
            values=rows.values,
            texts=rows.texts,
            strata=dataset.strata.astype(np.intp),
        )
        return _attach_groups_and_times(self, dataset, rows, split_key_reader)

    def load_all_rows(self) -> LoadedTable:
        """Return this table with the features of all rows in memory."""
        if self.is_in_memory:
            return self
        return replace(self, dataset=self.load_rows(np.arange(len(self.dataset))), is_in_memory=True)

    def sample_group_hashes(self, row_indices: Ints) -> list[int]:
        """Return the 512 smallest hashes (a bottom-k sketch) of the group IDs in the rows at `row_indices`.

        Comparing them later detects groups that occur in both training and test data. Return [] if the table has no
        group column.
        """
        constraints = self.table_schema.split_constraints
        name = constraints.group_column or constraints.panel_column
        if name is None:
            return []
        column_index = self.reader.column_index_by_name[name]
        name_reader = GroupNameReader(column_index, constraints.group_by_prefix)
        batches = self.reader.iter_batches([column_index], convert_indices_to_mask(len(self.dataset), row_indices))
        return compute_group_hashes(map(name_reader.read_names, batches))


def load_table(
    reader: TableReader, input_options: InputOptions, load_options: LoadOptions = LoadOptions()
) -> LoadedTable:
    """Infer a table's schema from a sample of its rows, and scan all rows with that schema.

    Rows that violate the schema are added to the sample, and both steps are repeated. So they are if the target's
    values in all rows call for another task, classification or regression, than its sampled values.
    """
    if input_options.group == FILE_COLUMN and reader.find_column_index(FILE_COLUMN) is None:
        reader.add_file_column()
    plan = load_options.sampling_plan
    class_scan = None
    if plan and not (load_options.needs_features or load_options.needs_split_keys or input_options.half_life):
        class_scan = scan_classes(reader, input_options, plan)
    else:
        reader.allow_multiple_passes()
    sample = draw_inference_sample(reader)
    if not input_options.columns:
        input_options = replace(input_options, split=infer_split_column(sample, input_options) or input_options.split)
    if input_options.half_life is not None:
        load_options = replace(load_options, needs_times=True)
    while True:
        table_schema = infer_table_schema(sample, input_options)
        if table_schema.split_constraints.group_column == FILE_COLUMN and reader.find_column_index(FILE_COLUMN) is None:
            return load_table(reader, replace(input_options, group=FILE_COLUMN), load_options)
        _validate_half_life(input_options.half_life, table_schema, reader.name)
        features = build_features(reader, table_schema)
        scanner = _create_scanner(sample, table_schema, features, load_options)
        invalid_row_indices = scanner.scan_rows(class_scan, plan)
        if scanner.contradicts_target_kind():
            sample = replace(sample, is_target_continuous=not table_schema.is_regression)
            continue
        if not len(invalid_row_indices):
            break
        if np.isin(invalid_row_indices, sample.row_indices).all():
            # Inference has seen these rows already, so the cells are errors. A strict converter raises the first.
            converter = FeatureConverter(reader, table_schema, scanner.loader.converter.features)
            for batch in sample.batches:
                converter.convert_batch(batch)
        sample = sample.with_additional_rows(invalid_row_indices)
    loaded = _build_loaded_table(sample, scanner, features)
    if input_options.columns:
        loaded = _remove_redundant_positive_label(loaded)
    _log_load_notes(loaded)
    dataset = _attach_groups_and_times(loaded, loaded.dataset, scanner.rows, scanner.loader.split_key_reader)
    return replace(loaded, dataset=replace(dataset, half_life=input_options.half_life))


def _remove_redundant_positive_label(loaded: LoadedTable) -> LoadedTable:
    """Return `loaded` without its pinned positive label if inference agrees, so that outputs need not record it."""
    schema = loaded.feature_schema
    if schema.is_regression or schema.positive_index != infer_positive_class(loaded.dataset.weighted_class_counts):
        return loaded
    table_schema = replace(schema.table_schema, positive_label=None)
    dataset = replace(loaded.dataset, schema=replace(loaded.dataset.schema, table_schema=table_schema))
    return replace(loaded, feature_schema=replace(schema, table_schema=table_schema), dataset=dataset)


def _validate_half_life(half_life: HalfLife | None, table_schema: TableSchema, table_name: str) -> None:
    """Raise UsageError if `half_life` is set and the table has no time order, or no dates to apply a duration to."""
    time_name = table_schema.split_constraints.time_column
    if half_life is None:
        return
    if time_name is None:
        raise UsageError(
            f"--half-life needs a time order, but {table_name} has none. Pass --time COLUMN or --time rows."
        )
    time_column = table_schema.columns_by_name.get(time_name)
    if half_life.is_duration and (time_column is None or not time_column.has_date_format):
        raise UsageError(
            f"--half-life {half_life} needs a column of dates, but the time order of {table_name} is "
            f"{quote_value(time_name)}. Give a percentage of the time span, such as 25%, or a number in that unit."
        )


def _create_scanner(
    sample: InferenceSample, table_schema: TableSchema, features: list[Feature], load_options: LoadOptions
) -> TableScanner:
    """Create the scanner that reads and validates all rows of the table that `sample` was drawn from.

    It keeps the feature values in memory if the table is within the size limits of `load_options`. Otherwise it
    discards them, and reads only those `features` that need validation or missing-value counts.
    """
    reader = sample.reader
    has_composite_features = any(feature.is_free_text or feature.is_in_block for feature in features)
    is_in_memory = (
        (sample.has_all_rows and not (load_options.only_copies_rows and has_composite_features))
        or reader.row_count * estimate_cells_per_row(features) <= load_options.max_in_memory_cells
        or reader.row_count <= load_options.max_in_memory_rows
        or (reader.is_sparse and load_options.needs_features)
    )
    if load_options.only_copies_rows:
        features = [feature for feature in features if not feature.is_in_block]
    if not is_in_memory and not load_options.needs_missing_counts:
        features = [
            feature for feature in features if load_options.needs_features and _needs_validation(reader, feature)
        ]
    needs_times = load_options.needs_times and table_schema.split_constraints.time_column is not None
    reads_split_keys = is_in_memory or load_options.needs_split_keys or needs_times
    scanner = TableScanner(sample, table_schema, features, is_in_memory, reads_split_keys)
    scanner.loader = replace(scanner.loader, computes_row_hashes=load_options.needs_row_hashes)
    return scanner


def _needs_validation(reader: TableReader, feature: Feature) -> bool:
    """Return whether a scan must read `feature`. It need not for free text, or for the numbers of a typed format."""
    declared_kind = reader.columns[reader.column_index_by_name[feature.column_name]].kind
    is_typed_numeric = reader.is_typed and feature.categories is None and declared_kind == ColumnKind.NUMERIC
    return not is_typed_numeric and not feature.is_free_text


def _build_loaded_table(sample: InferenceSample, scanner: TableScanner, features: list[Feature]) -> LoadedTable:
    """Assemble the loaded training table from `scanner`, which has read every row without finding an invalid cell.

    `sample` holds the rows used for schema inference. The dataset's per-row groups and times are not set yet.
    """
    table_schema = scanner.table_schema
    classes, labels = scanner.finalize_labels()
    scanned_features = {feature.name: feature for feature in scanner.finalize_features()}
    lineage = _infer_lineage(sample.reader, table_schema, features)
    schema = FeatureSchema(
        features=tuple(scanned_features.get(feature.name, feature) for feature in features),
        target_name=table_schema.get_column_name(ColumnRole.TARGET) or "",
        classes=classes,
        is_extracted=lineage.has_new_features,
        table_schema=table_schema,
        is_regression=table_schema.is_regression,
    )
    dataset = Dataset(
        sample.reader.stem,
        schema,
        scanner.rows.values,
        labels.astype(np.intp) if scanner.is_in_memory else labels,
        split_constraints=table_schema.split_constraints,
        lineage=lineage,
        weights=scanner.rows.weights,
        regression_targets=scanner.rows.regression_targets,
        texts=scanner.rows.texts,
    )
    dataset = apply_split_codes(dataset, scanner.rows.split_codes)
    schema = replace(schema, positive_index=_find_positive_index(dataset, sample.reader))
    dataset = replace(dataset, schema=schema if scanner.is_in_memory else replace(schema, features=()))
    missing_counts = dict(zip(scanned_features, scanner.missing_counts.tolist(), strict=True))
    return LoadedTable(sample, schema, dataset, scanner.is_in_memory, missing_counts, scanner.rows.row_hashes)


def _find_positive_index(dataset: Dataset, reader: TableReader) -> int | None:
    """Return the index of the class that --positive names, or else of the inferred positive class, if there is one."""
    schema = dataset.schema
    label = schema.table_schema.positive_label
    if label is None:
        return None if schema.is_regression else infer_positive_class(dataset.weighted_class_counts)
    if schema.is_regression:
        raise UsageError(f"--positive names a class, but {quote_value(schema.target_name)} is a regression target.")
    encoder = CategoryEncoder(schema.classes, reader.number_parser, ValueCounter(reader))
    code = encoder.encode_cells(pl.Series([label]))[0]
    if np.isnan(code) or code < 0:
        raise UsageError(
            f"--positive: {reader.name} has no class {quote_value(label)}. {format_suggestion(label, schema.classes)}"
        )
    return int(code)


def _infer_lineage(reader: TableReader, table_schema: TableSchema, features: list[Feature]) -> Lineage:
    """Return the sampling and feature extraction steps that earlier commands applied to the table.

    They come from the metadata stored with the table, or from feature names such as pca_1.
    """
    lineage = reader.metadata.lineage
    has_overridden_feature = any(column.reason for column in table_schema.iter_columns_with_role(ColumnRole.FEATURE))
    if lineage.filter_steps("fe") or has_overridden_feature:
        return lineage
    inferred_steps = infer_steps_from_feature_names([feature.name for feature in features])
    return replace(lineage, steps=(*lineage.steps, *inferred_steps))


def _attach_groups_and_times(
    loaded: LoadedTable, dataset: Dataset, rows: FeatureBatch, split_key_reader: SplitKeyReader | None
) -> Dataset:
    """Return `dataset` with each row's group index and time, for grouped and chronological train/test splits.

    `rows` holds the same rows with their raw group and time column values, which `split_key_reader` encodes; if it is
    None, `dataset` is returned unchanged. If the schema keeps duplicate rows together, they share a group. To find them
    when `dataset` has no feature values in memory, all rows of the source table `loaded` are read again.
    """
    if split_key_reader is None:
        return dataset
    duplicate_groups = None
    if loaded.table_schema.split_constraints.group_duplicates:
        batches = [rows] if dataset.schema.features else loaded.create_batch_loader().iter_batches()
        duplicate_groups = compute_duplicate_groups(
            np.concatenate([compute_row_hashes(batch.values) for batch in batches])
        )
    groups = merge_groups_by_duplicates(split_key_reader.compute_groups(rows.group_keys), duplicate_groups)
    return replace(dataset, groups=groups, times=split_key_reader.compute_times(rows.time_keys))


def _log_load_notes(loaded: LoadedTable) -> None:
    """Log how columns were interpreted, which were excluded from the features, and how many rows lack a target."""
    table_name = loaded.reader.name
    for column in loaded.table_schema.columns:
        if column.note:
            logger.info(f"{table_name}: {column.note}")
    if text_names := [column.name for column in loaded.table_schema.columns if column.is_text_feature]:
        logger.info(f"{table_name}: reading {format_list(text_names)} as text (see --ignore).")
    if columns := list(loaded.table_schema.iter_columns_with_role(ColumnRole.PASSTHROUGH)):
        listed = ", ".join(
            f"{quote_value(column.name)} ({describe_role_reason(column.reason)})"
            for column in columns[:_MAX_LISTED_COLUMNS]
        )
        others = f" and {len(columns) - _MAX_LISTED_COLUMNS:,} more" if len(columns) > _MAX_LISTED_COLUMNS else ""
        is_requested = all(column.reason in (RoleReason.IGNORE_OPTION, RoleReason.DROP_OPTION) for column in columns)
        hint = "" if is_requested else " Pass --use COLUMN to include one."
        logger.info(f"{table_name}: excluded from the features: {listed}{others}.{hint}")
    if unlabeled_count := int(np.count_nonzero(loaded.dataset.strata == UNLABELED)):
        logger.warning(
            f"{table_name}: {format_count(unlabeled_count, 'row')} with a missing target will not be used for training."
        )


def require_features(loaded: LoadedTable) -> None:
    """Raise DataError if the table has no feature column."""
    if not loaded.feature_schema.features:
        columns = loaded.table_schema.iter_columns_with_role(ColumnRole.PASSTHROUGH)
        names = format_list(column.name for column in columns)
        raise DataError(f"{loaded.reader.name} has no features: {names} are passthrough columns. See --use and --text.")


def require_trainable_table(loaded: LoadedTable) -> None:
    """Raise an error unless the table has features, a target, and training rows of at least two classes.

    For regression, the training rows must span at least two quantile bins of the target.
    """
    require_features(loaded)
    dataset = loaded.dataset
    if loaded.table_schema.is_target_disabled:
        raise UsageError(
            "This needs a target column. Name it with --target. Only `info`, the samplers random and kdtree, and the "
            "extractors pca and lpp work without one."
        )
    class_indices = np.flatnonzero(count_stratum_rows(dataset.train_strata, len(dataset.class_counts)))
    if len(class_indices) >= 2:
        return
    target_name = quote_value(dataset.schema.target_name)
    if dataset.schema.is_regression:
        raise DataError(f"{loaded.reader.name} has too few distinct values in target column {target_name}.")
    names = [dataset.schema.classes[index] for index in class_indices]
    problem = f"only the class {format_list(names)}" if names else "no labeled rows"
    raise DataError(
        f"{loaded.reader.name} has {problem} to train on in column {target_name}, but two classes are needed. "
        "If that is the wrong column, see --target."
    )


def describe_split_constraints(dataset: Dataset) -> str | None:
    """Return a log message on how groups, duplicates and time order restrict train/test splits, or None."""
    constraints = dataset.split_constraints
    grouped_rows = []
    if constraints.group_column is not None:
        prefix = "prefix of " if constraints.group_by_prefix else ""
        grouped_rows.append(f"rows with the same {prefix}{quote_value(constraints.group_column)}")
    if constraints.group_duplicates:
        grouped_rows.append("duplicate rows")
    notes = []
    if grouped_rows:
        notes.append(f"{' and '.join(grouped_rows)} stay on one side of every split (disable with --group none)")
    if constraints.alternative_group is not None and constraints.group_column is not None:
        notes[0] += f", and --group {quote_value(constraints.alternative_group)} is an alternative"
    if constraints.is_blocked:
        notes.append("the rows are a time series, so contiguous blocks stay together (disable with --time none)")
    if constraints.time_column is not None:
        time_column = quote_value(constraints.time_column)
        notes.append(f"test rows follow the training rows in {time_column} order (disable with --time none)")
    return f"{'; '.join(notes)}." if notes else None
