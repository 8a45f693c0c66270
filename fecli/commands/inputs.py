"""Steps that several commands share: loading training and test data, validating options and holding out rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fecli.core.arrays import Bools, Floats, Ints
from fecli.core.hashing import compute_row_hashes
from fecli.data.dataset import UNLABELED, Dataset
from fecli.data.table_schema import DISABLED
from fecli.diagnostics.duplicates import compute_duplicate_groups
from fecli.diagnostics.training_fingerprint import TrainingFingerprint, compute_training_fingerprint
from fecli.errors import UsageError
from fecli.messages import logger, quote_value
from fecli.options.definitions import EvaluationOptions, InputOptions, OutputOptions, PipelineOptions
from fecli.pipeline.fitted_pipeline import FittedPipeline
from fecli.pipeline.lineage import require_leakage_free_split
from fecli.samplers.base import Sample
from fecli.splitting.splitter import Splitter
from fecli.tables.loading.batch_loader import FeatureBatch
from fecli.tables.loading.loader import (
    LoadedTable,
    LoadOptions,
    describe_split_constraints,
    load_table,
    require_trainable_table,
)
from fecli.tables.loading.predefined_split import reject_other_splits
from fecli.tables.readers.format_detection import DataSource, open_table
from fecli.tables.table_reader import SPLIT_COLUMN, WEIGHT_COLUMN
lazy from fecli.commands.positive_class import resolve_positive_class
lazy from fecli.commands.temporal_order import are_rows_later, read_training_end_time
lazy from fecli.diagnostics.range_drift import RangeDriftChecker
lazy from fecli.diagnostics.train_test_overlap import OverlapChecker
lazy from fecli.tables.loading.inference_loader import (
    InferenceLoader,
    append_test_rows,
    describe_test_set_bias,
    load_test_rows,
    open_inference_loader,
)
lazy from fecli.tables.writers.batch_stream import BatchStream, stream_inference_rows


def load_training_table(
    source: DataSource,
    input_options: InputOptions,
    is_only_input: bool = True,
    load_options: LoadOptions = LoadOptions(),
) -> LoadedTable:
    """Open and load the table `source`, and raise an error unless a model can be trained on it.

    `is_only_input` means that the command reads no other table, so an input option that does not apply to this file's
    format is an error. `load_options` sets the size above which the table is streamed.
    """
    reader = open_table(source, input_options, reject_inapplicable_options=is_only_input)
    loaded = load_table(reader, input_options, load_options)
    require_trainable_table(loaded)
    return loaded


@dataclass(frozen=True, eq=False)
class DatasetWithTestSet:
    """A dataset whose test rows are those of the --test file, if one was given."""

    dataset: Dataset
    notes: tuple[str, ...] = ()
    """Warnings to show next to its scores."""
    gate_invalid_reason: str | None = None
    """Why its scores cannot pass a quality gate, or None if they can."""


def attach_test_set(
    loaded: LoadedTable, dataset: Dataset, input_options: InputOptions, evaluation_options: EvaluationOptions
) -> DatasetWithTestSet:
    """Return `dataset` with the rows of any --test file appended as its test set, and with its positive class chosen.

    `dataset` holds all or some rows of the training table `loaded`. A warning is logged if test rows also occur in the
    training data, or have feature values outside the training range.
    """
    if evaluation_options.test is None:
        return DatasetWithTestSet(resolve_positive_class(dataset, evaluation_options.metric))
    reject_other_splits(dataset, evaluation_options)
    loader = open_inference_loader(evaluation_options.test, dataset.schema, input_options, is_only_input=False)
    end_time = read_training_end_time(loaded)
    if end_time:
        loader.reader.allow_multiple_passes()
    test_rows = load_test_rows(loader)
    dataset = _assign_test_groups(append_test_rows(dataset, test_rows, loader.classes), test_rows)
    split = dataset.predefined_split
    fingerprint = compute_training_fingerprint(dataset.subset_rows(split.train_indices))
    test_values = dataset.subset_rows(split.test_indices).values

    drift_checker = RangeDriftChecker(fingerprint)
    drift_checker.add_rows(test_values)
    drift_checker.warn_about_drift("--test", dataset.schema.features)

    group_hashes = loaded.sample_group_hashes(loaded.dataset.predefined_split.train_indices)
    class_names = () if dataset.schema.is_regression else dataset.schema.classes
    overlap_checker = OverlapChecker(fingerprint, group_hashes, dataset.split_constraints, class_names)
    scored_rows = test_rows.filter_rows(get_scored_row_mask(test_rows))
    overlap_checker.add_test_rows(test_values, scored_rows.group_names, scored_rows.labels)
    is_later = are_rows_later(loader.reader, loader.table_schema, np.asarray(scored_rows.row_indices), end_time)
    overlap = overlap_checker.build_result(describe_score_bias(loader), allows_seen_groups=is_later)
    for note in overlap.notes:
        logger.warning(f"--test: {note}")
    dataset = resolve_positive_class(dataset, evaluation_options.metric)
    return DatasetWithTestSet(dataset, overlap.notes, overlap.gate_invalid_reason)


def _assign_test_groups(dataset: Dataset, test_rows: FeatureBatch) -> Dataset:
    """Return the grouped `dataset`, which ends with `test_rows`, with new group indices for those rows.

    They are grouped by their group names or, without any, as duplicates. Confidence intervals count these groups.
    """
    if dataset.groups is None or dataset.split_constraints.is_blocked:
        return dataset
    if test_rows.group_names is None:
        test_groups = compute_duplicate_groups(compute_row_hashes(test_rows.values))
    else:
        test_groups = test_rows.group_names.rank("dense").fill_null(0).to_numpy().astype(np.intp)
    train_groups = dataset.groups[: -len(test_rows)]
    return replace(dataset, groups=np.append(train_groups, test_groups + train_groups.max() + 1))


def get_scored_row_mask(batch: FeatureBatch) -> Bools:
    """Return which test rows of `batch` count toward a score: those with a target and a nonzero weight."""
    is_labeled: Bools = batch.labels != UNLABELED
    return is_labeled if batch.weights is None else is_labeled & (batch.weights > 0)


def describe_score_bias(loader: InferenceLoader) -> str | None:
    """Return why scores on the test data of `loader` are biased by its sampling, features or weights, or else None."""
    reader = loader.reader
    if loader.has_fitted_rows and SPLIT_COLUMN not in reader.column_index_by_name:
        return (
            f"The features of {reader.name} were fitted to the target of its own rows, so a score on them is too high. "
            "Fit them to the training rows only, and apply them with `fecli extract --model`."
        )
    return describe_test_set_bias(reader) or _describe_missing_weights(loader)


def _describe_missing_weights(loader: InferenceLoader) -> str | None:
    """Return a warning if the test data of `loader` lacks the weight column of the training data, or else None.

    A sampler's fecli_weight only undoes its own sampling, so unsampled test rows do not need it.
    """
    if loader.missing_weight_column in (None, WEIGHT_COLUMN) or loader.table_schema.ignores_weights:
        return None
    return (
        f"{loader.reader.name} lacks the weight column {quote_value(str(loader.missing_weight_column))} of the "
        "training data, so its scores are unweighted. Add the column, or pass --ignore-weights."
    )


def stream_rows_for_model(model: FittedPipeline, loader: InferenceLoader, test_only: bool) -> BatchStream:
    """Return the table that `loader` reads as a stream of row batches for `model` to predict or transform.

    Columns that the model's feature selection dropped are omitted. With `test_only`, a table that has a train/test
    split column yields only its test rows. After the last batch, a warning names any features with many values outside
    their training range.
    """
    loader.drop_passthrough_columns(set(model.dropped_column_names))
    stream = stream_inference_rows(loader, test_only)

    def iter_checked_batches(fingerprint: TrainingFingerprint) -> Iterator[FeatureBatch]:
        checker = RangeDriftChecker(fingerprint)
        for batch in stream.batches:
            checker.add_rows(batch.values)
            yield batch
        checker.warn_about_drift(loader.reader.name, model.schema.features)

    if model.training_fingerprint is None:
        return stream
    return replace(stream, batches=iter_checked_batches(model.training_fingerprint))


def require_serializable_methods(pipeline_options: PipelineOptions, output_options: OutputOptions) -> None:
    """Raise UsageError if the model is to be saved (--save) but has a third-party estimator, which cannot be saved."""
    if pipeline_options.has_third_party_method:
        output_options.reject_if_set("cannot store a third-party estimator, because a model file has no code.", "save")


def require_single_test_strategy(evaluation_options: EvaluationOptions) -> None:
    """Raise UsageError if more than one of --test, --folds and --holdout is given."""
    if evaluation_options.test is not None:
        reason = "cannot be combined with --test, which provides the test rows."
        evaluation_options.reject_if_set(reason, "folds", "holdout")
    if evaluation_options.folds is not None:
        evaluation_options.reject_if_set("cannot be combined with --folds.", "holdout")


def validate_split_request(dataset: Dataset, evaluation_options: EvaluationOptions, command: str) -> None:
    """Raise an error if `dataset` cannot be split into training and test rows as `evaluation_options` request.

    That is so if a new split would leak the target, or if --folds or --holdout is given for a table that is already
    split. Group and time constraints on the split are logged. `command` is the command name for the error message.
    """
    if dataset.test_mask is None or evaluation_options.holdout or evaluation_options.folds:
        require_leakage_free_split(dataset, command)
    if dataset.split_strategy == "given":
        reject_other_splits(dataset, replace(evaluation_options, folds=None))
    elif note := describe_split_constraints(dataset):
        logger.info(f"{dataset.name}: {note}")


def apply_holdout(dataset: Dataset, evaluation_options: EvaluationOptions, seed: int, command: str) -> Dataset:
    """Return `dataset` with the --holdout fraction of its rows marked in `test_mask`, or unchanged without --holdout.

    The split is the first one that `fecli evaluate` makes with the same `seed`. `command` is the command name for error
    messages.
    """
    if evaluation_options.holdout is None:
        return dataset
    validate_split_request(dataset, evaluation_options, command)
    split = Splitter(evaluation_options.holdout, seed=seed).split_dataset(dataset, 0)
    test_mask = np.zeros(len(dataset), bool)
    test_mask[split.test_indices] = True
    unused_mask = ~test_mask
    unused_mask[split.train_indices] = False
    return replace(dataset, test_mask=test_mask, unused_mask=unused_mask if unused_mask.any() else None)


def get_output_row_mask(dataset: Dataset, sample_indices: Ints) -> Bools:
    """Return a boolean mask over `dataset` of the sampled rows `sample_indices`, and of test and excluded rows."""
    row_mask = np.zeros(len(dataset), bool) if dataset.test_mask is None else dataset.test_mask.copy()
    if dataset.test_mask is not None and dataset.unused_mask is not None:
        row_mask |= dataset.unused_mask
    row_mask[sample_indices] = True
    return row_mask


def get_output_weights(dataset: Dataset, row_mask: Bools, sample: Sample) -> Floats | None:
    """Return a sample weight for each row of `dataset` that `row_mask` selects, or None if `sample` has no weights.

    Rows in `sample` get the sampler's weights. The others (test rows) keep their weights in `dataset`, by default 1.
    """
    if sample.weights is None:
        return None
    row_indices = np.flatnonzero(row_mask)
    weights = np.ones(len(row_indices)) if dataset.weights is None else dataset.weights[row_indices]
    weights[np.searchsorted(row_indices, sample.row_indices)] = sample.weights
    return weights


def reject_training_options(
    input_options: InputOptions,
    pipeline_options: PipelineOptions,
    evaluation_options: EvaluationOptions,
    output_options: OutputOptions,
) -> None:
    """Raise UsageError if a training-only option is set. Call it when a saved model (--model) replaces training."""
    reason = "has no effect with --model, which is already fitted."
    replace(pipeline_options, seed=None).reject_unused(reason)  # Every command of a pipe may get the same --seed.
    input_options.reject_unused(reason, "time", "positive", "half_life")
    if input_options.group != DISABLED:  # --group none accepts test rows of the training groups.
        input_options.reject_unused(reason, "group")
    evaluation_options.reject_unused(reason, "holdout", "folds")
    threshold = evaluation_options.threshold
    if threshold is not None and threshold.criterion != "probability":
        raise UsageError(f"--threshold {threshold.criterion}= is tuned in training. With --model, pass a probability.")
    output_options.reject_unused(reason, "save")
