"""Load test or inference data with the schema of the training data, matching columns and classes by name."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from fecli.core.arrays import Bools, Floats
from fecli.data.dataset import (
    UNLABELED,
    Dataset,
    FeatureSchema,
    concatenate_texts,
    concatenate_weights,
    stack_matrices,
    to_dense,
)
from fecli.data.lineage import Lineage
from fecli.data.table_schema import ColumnKind, ColumnRole, ColumnSchema, RoleReason, TableSchema, ValueFormat
from fecli.diagnostics.centered_features import CenteringChecker
from fecli.errors import DataError, UsageError
from fecli.messages import format_count, format_list, logger, quote_value
from fecli.metrics.confidence_intervals import compute_time_blocks
from fecli.options.definitions import InputOptions
from fecli.preprocessing.feature_encoding import MAX_ONE_HOT_CATEGORIES
from fecli.tables.loading.batch_loader import BatchLoader, FeatureBatch
from fecli.tables.loading.collector import MatrixBuilder, collect_batches
from fecli.tables.loading.converter import FeatureConverter, find_required_columns
from fecli.tables.loading.split_keys import GroupNameReader, SplitKeyReader
from fecli.tables.parsing.category_encoder import CategoryEncoder, ValueCounter
from fecli.tables.parsing.number_parser import parse_missing_markers
from fecli.tables.readers.format_detection import DataSource, open_table
from fecli.tables.schema.feature_name_lineage import infer_steps_from_feature_names
from fecli.tables.schema.overrides import find_split_column_index, resolve_column_index, split_column_list
from fecli.tables.table_reader import SPLIT_COLUMN, WEIGHT_COLUMN, TableReader

_MIN_ROWS_FOR_VALUE_CHECKS = 5
"""With fewer rows, a column may be empty by coincidence."""


class InferenceLoader:
    """Configures a `BatchLoader` for test or inference data, and checks the rows against the training schema.

    No column type is inferred again. Columns that are neither features nor the target are passed through.
    """

    def __init__(self, reader: TableReader, schema: FeatureSchema, input_options: InputOptions) -> None:
        self.reader = reader
        self.schema = schema
        self.table_schema = _adjust_table_schema(reader, schema.table_schema, input_options)
        converter = self._converter = FeatureConverter(reader, self.table_schema, schema.features, is_inference=True)
        class_encoder = self._class_encoder = CategoryEncoder(
            schema.classes, converter.number_parser, ValueCounter(reader), add_unseen_categories=True
        )
        self.classes = class_encoder.categories
        """The training classes. Unseen classes are appended as they are read."""
        target_index = _find_first_column(reader, input_options.target, schema.target_name)
        constraints = self.table_schema.split_constraints
        group_index = _find_first_column(reader, constraints.group_column, constraints.panel_column)
        self.batch_loader = BatchLoader(
            converter,
            target_index=target_index,
            is_regression=schema.is_regression,
            encode_classes=lambda cells: np.nan_to_num(class_encoder.encode_cells(cells), nan=UNLABELED).astype(int),
            reads_weights=not input_options.ignore_weights,
            weight_index=_find_weight_column(reader, self.table_schema, input_options),
            split_index=find_split_column_index(reader, input_options),
            group_name_reader=(
                None if group_index is None else GroupNameReader(group_index, constraints.group_by_prefix)
            ),
            split_key_reader=_create_time_reader(reader, self.table_schema),
            passthrough_indices=sorted(set(reader.data_column_indices) - {*converter.column_indices, target_index}),
            typed_target_index=target_index if reader.is_typed else None,
        )
        """Reads the rows without the checks of `iter_batches`."""
        requested_names = [name for text in input_options.drop for name in split_column_list(reader, text)]
        self.dropped_column_names = {*self.table_schema.dropped_column_names, *requested_names}
        self.drop_passthrough_columns(self.dropped_column_names)
        has_weights = self.batch_loader.weight_index is not None or reader.has_weights
        training_weight_column = _get_training_weight_name(self.table_schema)
        self.missing_weight_column = None if has_weights or input_options.ignore_weights else training_weight_column
        """The name of the training data's weight column, if this table has no weights and they are not ignored."""
        self._lacks_requested_weights = input_options.weight is not None and not has_weights
        name_lineage = Lineage(infer_steps_from_feature_names([feature.name for feature in schema.features]))
        self._has_supervised_features = name_lineage.supervised_extraction_step is not None
        self._centering_checker = CenteringChecker(len(schema.features))

    @property
    def has_fitted_rows(self) -> bool:
        """Whether a supervised extractor made the features from these rows' targets. Known after `iter_batches`."""
        return self.reader.metadata.lineage.has_fitted_rows or self._centering_checker.is_centered

    def add_passthrough_columns(self, column_names: Collection[str]) -> None:
        """Copy the named feature columns from the input to the output table too."""
        indices = {*self.batch_loader.passthrough_indices, *find_required_columns(self.reader, list(column_names))}
        self.batch_loader = replace(self.batch_loader, passthrough_indices=sorted(indices))

    def drop_passthrough_columns(self, column_names: Collection[str]) -> None:
        """Stop copying the named non-feature columns from the input to the output table. Unknown names are ignored."""
        kept_indices = [
            index
            for index in self.batch_loader.passthrough_indices
            if self.reader.columns[index].name not in column_names
        ]
        self.batch_loader = replace(self.batch_loader, passthrough_indices=kept_indices)

    def iter_batches(self) -> Iterator[FeatureBatch]:
        """Yield test or prediction data as batches of numeric features and targets, encoded like the training data.

        After the last batch, warn about classes and categories absent from the training data and about entirely missing
        columns. Raise DataError if the classes or the percentage scale (0.12 versus 12%) are incompatible with it.
        """
        columns = [self.table_schema.columns_by_name[feature.column_name] for feature in self.schema.features]
        is_percent = np.array([column.value_format == ValueFormat.PERCENT for column in columns])
        max_magnitudes = np.full(len(columns), np.nan)
        row_count = 0
        has_training_class = False
        for batch in self.batch_loader.iter_batches():
            row_count += len(batch)
            if self._lacks_requested_weights and (batch.labels != UNLABELED).any():
                raise UsageError(
                    f"--weight: {self.reader.name} has no column {quote_value(str(self.missing_weight_column))}, "
                    "which is needed to score its labeled rows."
                )
            if isinstance(batch.values, np.ndarray):
                # Only the features that could still fail a check are scanned.
                is_undecided = np.isnan(max_magnitudes) | (is_percent & (max_magnitudes <= 1))
                magnitudes: Floats = np.abs(batch.values[:, is_undecided])
                batch_magnitudes: Floats = np.fmax.reduce(magnitudes, axis=0)
                earlier_magnitudes: Floats = max_magnitudes[is_undecided]
                max_magnitudes[is_undecided] = np.fmax(earlier_magnitudes, batch_magnitudes)
            if self._has_supervised_features:
                weights = (batch.labels != UNLABELED) * (1.0 if batch.weights is None else batch.weights)
                self._centering_checker.add_rows(to_dense(batch.values), weights)
            has_training_class |= bool(((batch.labels >= 0) & (batch.labels < len(self.schema.classes))).any())
            yield batch
        self._check_unseen_classes(has_training_class)
        self._log_unseen_categories()
        if row_count >= _MIN_ROWS_FOR_VALUE_CHECKS and not self.reader.is_sparse:
            self._check_feature_magnitudes(max_magnitudes, is_percent)

    def iter_test_batches(self) -> Iterator[FeatureBatch]:
        """Yield batches of encoded features and targets for the rows marked "test" in the train/test column.

        If the table has no such column, yield all rows.
        """
        for batch in self.iter_batches():
            yield batch if batch.test_mask is None else batch.filter_rows(batch.test_mask)

    def _check_unseen_classes(self, has_training_class: bool) -> None:
        """Warn about classes in the test data that the training data lacks.

        Raise DataError if there are several and `has_training_class` is False, meaning that no row had a known class.
        """
        unseen_classes = sorted(self._class_encoder.unseen_categories)
        if len(unseen_classes) > 1 and not has_training_class:
            raise DataError(
                f"{self.reader.name} has the classes {format_list(unseen_classes, 4)} in column "
                f"{quote_value(self.schema.target_name)}, and none of the training classes "
                f"{format_list(self.schema.classes, 4)}."
            )
        if unseen_classes:
            logger.warning(
                f"{self.reader.name}: the training data has no class {format_list(unseen_classes)}, "
                "so those rows count as misclassified."
            )

    def _log_unseen_categories(self) -> None:
        """Log the categories in the test or prediction data that the training data lacks.

        The level is WARNING, or INFO for a feature with too many categories for one-hot encoding.
        """
        for index, encoder in self._converter.category_encoders.items():
            if encoder.unseen_categories:
                log = logger.info if len(encoder.categories) > MAX_ONE_HOT_CATEGORIES else logger.warning
                log(
                    f"{self.reader.name}: column {quote_value(self.schema.features[index].name)} has categories that "
                    f"the training data lacks: {format_list(sorted(encoder.unseen_categories), 4)}. "
                    "Those rows are still used."
                )

    def _check_feature_magnitudes(self, max_magnitudes: Floats, is_percent: Bools) -> None:
        """Reject fractions in a feature that was trained on percentages, and warn about entirely missing features.

        Both arrays have one entry per feature: `max_magnitudes` is its largest absolute value (NaN if it had no value),
        and `is_percent` is True if the training data wrote it as percentages, such as 12%.
        """
        features = self.schema.features
        for index in np.flatnonzero(is_percent & (max_magnitudes > 0) & (max_magnitudes <= 1)).tolist():
            if self.reader.columns[self._converter.column_indices[index]].kind == ColumnKind.NUMERIC:
                raise DataError(
                    f"{self.reader.name}: column {quote_value(features[index].name)} has fractions, as a spreadsheet "
                    "stores percentages, but the training data had percentages. Use one format."
                )
        empty_indices = np.flatnonzero(np.isnan(max_magnitudes))
        if empty_names := list(dict.fromkeys(features[index].selection_name for index in empty_indices)):
            logger.warning(f"{self.reader.name} has only missing values in column {format_list(empty_names)}.")

    def build_output_schema(self) -> TableSchema:
        """Return the schema for writing this test or prediction table: its own columns with their training roles.

        Columns that the model does not use are marked as excluded from the features.
        """
        reader = self.reader
        training_columns = {reader.find_column_index(column.name): column for column in self.table_schema.columns}
        for target in self.table_schema.iter_columns_with_role(ColumnRole.TARGET):
            training_columns[self.batch_loader.target_index] = target  # --target may name another column.
        model_indices = {self.batch_loader.target_index, *self._converter.column_indices}
        columns = []
        for index in reader.data_column_indices:
            name = reader.columns[index].name
            column = training_columns.get(index)
            if index == self.batch_loader.split_index:
                columns.append(ColumnSchema(name, ColumnRole.SPLIT, ColumnKind.CATEGORICAL))
            elif index == self.batch_loader.weight_index:
                columns.append(ColumnSchema(name, ColumnRole.WEIGHT, ColumnKind.NUMERIC))
            elif column is not None and column.is_text_feature and index in self.batch_loader.passthrough_indices:
                columns.append(replace(column.as_passthrough_text(), name=name))
            elif column is not None and index in model_indices:
                columns.append(replace(column, name=name))
            else:
                reason = column.reason if column and column.role == ColumnRole.PASSTHROUGH else RoleReason.IGNORE_OPTION
                if name in self.dropped_column_names:
                    reason = RoleReason.DROP_OPTION
                columns.append(ColumnSchema(name, ColumnRole.PASSTHROUGH, ColumnKind.TEXT, reason))
        constraints = replace(
            self.table_schema.split_constraints,
            group_column=reader.metadata.group or self.table_schema.split_constraints.group_column,
            time_column=reader.metadata.time or self.table_schema.split_constraints.time_column,
        )
        return replace(self.table_schema, columns=tuple(columns), split_constraints=constraints)


def _adjust_table_schema(reader: TableReader, training_schema: TableSchema, input_options: InputOptions) -> TableSchema:
    """Return `training_schema` with the decimal separator and missing-value markers of the test or prediction file."""
    training_separator = training_schema.decimal_separator if reader.delimiter == training_schema.delimiter else None
    markers = [*training_schema.missing_markers, *input_options.missing, *reader.metadata.missing]
    return replace(
        training_schema,
        decimal_separator=reader.number_parser.decimal_separator or training_separator,
        missing_markers=parse_missing_markers(markers),
    )


def _find_first_column(reader: TableReader, *column_names: str | None) -> int | None:
    """Return the index of the first of `column_names` that the table has, or None. Empty names are skipped."""
    indices = (reader.find_column_index(name) for name in column_names if name)
    return next((index for index in indices if index is not None), None)


def _create_time_reader(reader: TableReader, table_schema: TableSchema) -> SplitKeyReader | None:
    """Return a reader of the time columns of `table_schema`, or None if it has none or `reader` lacks one."""
    column_indices = [reader.find_column_index(name) for name in table_schema.time_columns]
    if not column_indices or None in column_indices:
        return None
    constraints = replace(table_schema.split_constraints, group_column=None)
    return SplitKeyReader(reader, replace(table_schema, split_constraints=constraints))


def compute_time_ranks(time_keys: Sequence[Floats], row_count: int) -> Floats:
    """Return each row's dense rank by `time_keys` (most significant first), or its index if a time is unavailable."""
    if not len(time_keys) or any(np.isnan(keys).any() for keys in time_keys):
        return np.arange(row_count, dtype=float)
    return np.unique(np.column_stack(time_keys), axis=0, return_inverse=True)[1].astype(float)


def _get_training_weight_name(table_schema: TableSchema) -> str | None:
    """Return the name of the training data's weight column or, if a sampler replaced that column, its original name."""
    name = table_schema.get_column_name(ColumnRole.WEIGHT)
    replaced_names = (column.name for column in table_schema.columns if column.reason == RoleReason.REPLACED_WEIGHT)
    return next(replaced_names, name) if name == WEIGHT_COLUMN else name


def _find_weight_column(reader: TableReader, table_schema: TableSchema, input_options: InputOptions) -> int | None:
    """Return the column index of the sample weights in test or prediction data, or None if it has none.

    Try the --weight option, then the column "fecli_weight", then the weight column named in the file's stored metadata
    or in the training data's `table_schema`. If --weight is the name or number of the training data's weight column,
    that column is found by its name, and may be absent.
    """
    training_name = _get_training_weight_name(table_schema)
    requested_name = input_options.weight
    if requested_name is None:
        return _find_first_column(reader, WEIGHT_COLUMN, reader.metadata.weight or training_name)
    for number, column in enumerate(table_schema.columns, 1):
        if column.name == training_name and requested_name in (training_name, str(number)):
            return _find_first_column(reader, requested_name, training_name)
    return resolve_column_index(reader, requested_name, "--weight")


def open_inference_loader(
    source: DataSource, schema: FeatureSchema, input_options: InputOptions, is_only_input: bool = True
) -> InferenceLoader:
    """Open test or prediction data as a single-pass loader that encodes it with the training data's `schema`.

    If `is_only_input`, the command reads no other table, so a parsing option that does not apply to this file's format
    (such as --delimiter for Parquet) is an error.
    """
    column_names = set(schema.column_names)
    feature_columns = tuple(column for column in schema.table_schema.columns if column.name in column_names)
    reader = open_table(
        source,
        input_options,
        single_pass=True,
        reject_inapplicable_options=is_only_input,
        training_schema=replace(schema.table_schema, columns=feature_columns),
    )
    if is_only_input:
        _reject_contradicting_options(reader, schema, input_options)
    return InferenceLoader(reader, schema, input_options)


def _reject_contradicting_options(reader: TableReader, schema: FeatureSchema, input_options: InputOptions) -> None:
    """Raise UsageError if an option gives a column another role or kind than it has in a saved model's `schema`."""
    feature_names = set(schema.column_names)
    columns = schema.table_schema.columns
    model_names = feature_names | {schema.target_name}
    numeric_names = {column.name for column in columns if column.kind == ColumnKind.NUMERIC}
    non_feature_names = {column.name for column in columns if column.role != ColumnRole.FEATURE}
    contradictions = (
        ("--target", [input_options.target] if input_options.target else [], feature_names, "a feature"),
        ("--ignore", input_options.ignore, feature_names, "a feature"),
        ("--drop", input_options.drop, feature_names, "a feature"),
        ("--use", input_options.use, non_feature_names, "not a feature"),
        ("--nominal", input_options.nominal, model_names & numeric_names, "numeric"),
        ("--numeric", input_options.numeric, model_names - numeric_names, "not numeric"),
        ("--text", input_options.text, {column.name for column in columns if not column.is_text_feature}, "not text"),
    )
    for flag, values, rejected_names, description in contradictions:
        for name in (name for text in values for name in split_column_list(reader, text)):
            if name in rejected_names:
                raise UsageError(
                    f"{flag}: column {quote_value(name)} is {description} in the model. Retrain to change that."
                )


def describe_test_set_bias(reader: TableReader) -> str | None:
    """Return an error message if the table's rows were sampled using their labels, which biases test scores; else None.

    A table with a train/test column is accepted, because its test rows were held out before sampling.
    """
    sampling_step = reader.metadata.lineage.label_dependent_sampling_step
    if not sampling_step or SPLIT_COLUMN in reader.column_index_by_name:
        return None
    return (
        f"The rows of {reader.name} were selected by a label-dependent sampler ({sampling_step.cli_flags}), "
        "so a score on them is biased."
    )


def load_test_rows(loader: InferenceLoader) -> FeatureBatch:
    """Read all test rows of a --test file into memory. Raise an error if they cannot be used for scoring."""
    reader = loader.reader
    if bias := describe_test_set_bias(reader):
        raise UsageError(f"{bias} Test on other rows.")
    loader.drop_passthrough_columns(reader.column_index_by_name)
    test_rows = collect_batches(loader.iter_test_batches(), MatrixBuilder(reader.name, len(loader.schema.features)))
    unlabeled_count = int(np.count_nonzero(test_rows.labels == UNLABELED))
    if unlabeled_count == len(test_rows):
        raise DataError(
            f"{reader.name} has no values in a target column {quote_value(loader.schema.target_name)} to score "
            "against. For predictions, use `fecli classify --test`."
        )
    if unlabeled_count:
        logger.warning(
            f"{reader.name}: {format_count(unlabeled_count, 'row')} with a missing target will not be scored."
        )
    return test_rows


def append_test_rows(train: Dataset, test_rows: FeatureBatch, classes: Collection[str]) -> Dataset:
    """Return one dataset with the rows of `train` followed by `test_rows`, which are True in its `test_mask`.

    `classes` lists the training class names, then any that occur only in `test_rows`. If `train` has per-row group
    indices, the test rows get group −1 or, in a blocked time series, new blocks. Their times follow all training times.
    """
    test_count = len(test_rows)
    time_ranks = compute_time_ranks(test_rows.time_keys, test_count)
    test_groups = np.full(test_count, -1)
    if train.groups is not None and train.split_constraints.is_blocked:
        test_groups = train.groups.max() + 1 + compute_time_blocks(time_ranks)
    times = train.times
    if times is not None:
        # The step is at least the magnitude of the training times, so that it is not lost to rounding.
        times = np.append(times, (np.abs(times).max() + 1) * (time_ranks + 1))
    return replace(
        train,
        schema=replace(train.schema, classes=tuple(classes)),
        values=stack_matrices([train.values, test_rows.values]),
        texts=concatenate_texts([train.texts, test_rows.texts]),
        strata=np.concatenate([train.strata, test_rows.labels]),
        test_mask=np.arange(len(train) + test_count) >= len(train),
        source_row_count=len(train),
        regression_targets=None if train.regression_targets is None else np.concatenate([train.y, test_rows.y]),
        weights=concatenate_weights([(train.weights, len(train)), (test_rows.weights, test_count)]),
        groups=None if train.groups is None else np.append(train.groups, test_groups),
        times=times,
    )
