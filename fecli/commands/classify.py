"""The `classify` command: train a model and predict, or predict with a saved model.

Each mode has a function: out-of-fold predictions (--folds), a test file (--test), held-out rows (--holdout or a split
column) and a saved model (--model).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fecli.commands import inputs
from fecli.commands.positive_class import resolve_positive_class
from fecli.commands.prediction_stream import BatchPredictFunction, EvaluationResult, PredictionStream
from fecli.commands.row_counts import divide_counts, mark_frequency_table
from fecli.commands.target_leakage import LeakageFinding, report_target_leakage
from fecli.commands.temporal_order import are_rows_later, read_training_end_time
from fecli.commands.working_set import attach_training_fingerprint, fit_pipeline, get_load_options
from fecli.core.arrays import Bools, Ints
from fecli.data.dataset import UNLABELED, Dataset, FeatureSchema, Split
from fecli.data.table_schema import DISABLED
from fecli.diagnostics.target_leakage import find_target_leakage
from fecli.diagnostics.train_test_overlap import OverlapChecker
from fecli.errors import DataError
from fecli.messages import format_count, logger, quote_value
from fecli.metrics.confidence_intervals import compute_recall_sample_sizes
from fecli.metrics.predictions import LabeledPredictions, concatenate_predictions
from fecli.metrics.quality_gate import QualityGate, build_metric_bounds
from fecli.metrics.scores import DEFAULT_CLASSIFICATION_METRICS, METRICS
from fecli.options.definitions import (
    DEFAULT_HOLDOUT_FRACTION,
    EvaluationOptions,
    InputOptions,
    OutputOptions,
    PipelineOptions,
)
from fecli.options.parsers import ThresholdOption
from fecli.pipeline.config import PipelineConfig, apply_default_learner, build_single_config
from fecli.pipeline.fit import FitResult
from fecli.pipeline.fitted_pipeline import FittedPipeline, Prediction, require_unbiased_probabilities
from fecli.pipeline.serialization import save_model
from fecli.pipeline.split_runner import SplitRunner
from fecli.registry import LEARNERS
from fecli.run_config import RunConfig
from fecli.splitting.splitter import Splitter
from fecli.tables.loading.batch_loader import FeatureBatch
from fecli.tables.loading.inference_loader import (
    InferenceLoader,
    open_inference_loader,
)
from fecli.tables.loading.loader import LoadedTable, LoadOptions
from fecli.tables.loading.predefined_split import apply_predefined_folds, describe_split_column
from fecli.tables.readers.format_detection import DataSource
from fecli.tables.table_reader import SPLIT_COLUMN, build_column_definition, to_row_indexer
from fecli.tables.writers.batch_stream import BatchStream, stream_loaded_rows
from fecli.tables.writers.output_table import OutputTable


@dataclass(frozen=True, eq=False)
class PredictResult:
    """The outcome of `classify`. `evaluation` is None if no labeled rows were predicted."""

    evaluation: EvaluationResult | None
    gate: QualityGate


@dataclass(frozen=True)
class _PredictionWriter:
    """Writes and scores predictions as the options request. Every mode of `classify` uses it."""

    evaluation_options: EvaluationOptions
    output_options: OutputOptions
    write_output: Callable[[OutputTable], None]

    def write_predictions(
        self,
        stream: BatchStream,
        model: FittedPipeline,
        predict: BatchPredictFunction | None = None,
        scored_predictions: LabeledPredictions | None = None,
    ) -> EvaluationResult | None:
        """Predict the rows of `stream`, write the predictions, and return their scores if any row is labeled.

        If `predict` is given, it replaces the predictor of `model`. If `scored_predictions` are given, they are scored
        instead of the written ones.
        """
        run_config = RunConfig.from_options(PipelineOptions(), self.evaluation_options, model.schema)
        writes_probabilities = self.output_options.probabilities
        needs_probabilities = writes_probabilities or run_config.needs_probabilities
        predictions = PredictionStream(
            stream,
            model.schema,
            predict or (lambda batch: model.predict_rows(batch.values, batch.texts, needs_probabilities)),
            model.trained_class_indices.tolist() if writes_probabilities else [],
            run_config,
        )
        self.write_output(predictions.output_table)
        evaluation = predictions.compute_evaluation(scored_predictions)
        if evaluation is None and (self.evaluation_options.has_gate or self.output_options.plot is not None):
            raise DataError(f"{stream.reader.name} has no labeled test rows, which --min, --max and --plot need.")
        return evaluation


def fit_and_predict(
    source: DataSource,
    input_options: InputOptions,
    pipeline_options: PipelineOptions,
    evaluation_options: EvaluationOptions,
    output_options: OutputOptions,
    write_output: Callable[[OutputTable], None],
) -> PredictResult:
    """Train a pipeline on `source`, pass its predictions for the test rows to `write_output`, and score them.

    With --save, the model is saved unless its scores violate a --min or --max bound.
    """
    config = build_single_config(pipeline_options, "plain")
    loaded = _load_training_data(source, config, input_options, pipeline_options, evaluation_options, output_options)
    evaluation_options = apply_predefined_folds([loaded.dataset], evaluation_options)
    if evaluation_options.folds:
        loaded = loaded.load_all_rows()
    schema = loaded.feature_schema
    run_config = RunConfig.from_options(pipeline_options, evaluation_options, schema, loaded.dataset.lineage.seed)
    learners = LEARNERS.parse_methods(apply_default_learner(pipeline_options, schema).classifier, "nb")
    config = replace(config, learner=learners[0])
    _reject_regression_probabilities(schema, output_options)
    dataset, holdout = _select_test_rows(loaded.dataset, run_config.seed, evaluation_options, output_options)
    test_loader = None
    if evaluation_options.test is not None:
        test_loader = open_inference_loader(evaluation_options.test, schema, input_options, is_only_input=False)
    dataset = resolve_positive_class(dataset, evaluation_options.metric, test_loader)
    loaded = replace(
        loaded, dataset=dataset, feature_schema=replace(schema, positive_index=dataset.schema.positive_index)
    )
    build_metric_bounds(evaluation_options)  # Rejects an invalid bound before any training.
    if output_options.probabilities:
        require_unbiased_probabilities(dataset.lineage.prior_shift_step, "--probabilities")

    model_path = output_options.save
    fit_config = replace(run_config, should_keep_probabilities=output_options.probabilities or model_path is not None)
    fit = None if evaluation_options.folds and model_path is None else fit_pipeline(loaded, config, fit_config)
    model = None if fit is None else _finalize_model(loaded, fit, model_path is not None, test_loader is not None)
    writer = _PredictionWriter(evaluation_options, output_options, write_output)
    evaluation = gate_invalid_reason = None
    if evaluation_options.folds:
        evaluation = _predict_out_of_fold(loaded, config, run_config, writer)
    elif model is not None and test_loader is not None:
        # Feature selection may have left the model with fewer features than `test_loader` reads.
        loader = InferenceLoader(test_loader.reader, model.schema, input_options)
        evaluation, gate_invalid_reason = _predict_test_file(model, loader, writer)
    elif model is not None and holdout is not None:
        evaluation = _predict_holdout(replace(loaded, dataset=replace(holdout, schema=dataset.schema)), model, writer)

    if not loaded.is_in_memory and fit is not None and fit.dataset is not None:
        dataset = fit.dataset
    splits = _iter_splits(dataset, run_config.seed, evaluation_options.folds)
    leaking_columns = find_target_leakage(dataset) if fit is None else fit.leakage
    leakage = report_target_leakage(leaking_columns, dataset, config, run_config, splits)
    result = _build_result(evaluation, gate_invalid_reason, evaluation_options, leakage)
    if fit is not None and model is not None and model_path is not None and not result.gate.has_failed:
        save_model(model_path, model)
        logger.info(
            f"Saved a model trained on {format_count(len(fit.row_indices), 'row')} and "
            f"{format_count(model.output_feature_count, 'feature')}."
        )
    return result


def predict_with_model(
    model: FittedPipeline,
    source: DataSource,
    input_options: InputOptions,
    evaluation_options: EvaluationOptions,
    output_options: OutputOptions,
    write_output: Callable[[OutputTable], None],
    test_only: bool = True,
) -> PredictResult:
    """Predict the rows of `source` with a saved model, pass the predictions to `write_output`, and score them.

    With `test_only`, only the test rows of a table with a split column are predicted.
    """
    if model.predictor is None:
        raise DataError("The model has no classifier. Save one with `fecli classify --save`.")
    _reject_regression_probabilities(model.schema, output_options)
    if output_options.probabilities and model.learner_name.startswith("svm") and model.calibration is None:
        _warn_uncalibrated_svm()
    threshold = evaluation_options.threshold
    if output_options.probabilities or threshold:
        require_unbiased_probabilities(model.prior_shift_step, "--threshold" if threshold else "--probabilities")
    if threshold is not None:
        model = model.with_threshold(threshold.value)
    elif model.threshold is not None:  # Setting the option makes the report include recall and precision.
        evaluation_options = replace(evaluation_options, threshold=ThresholdOption("probability", model.threshold))
    loader = open_inference_loader(source, model.schema, input_options)
    writer = _PredictionWriter(evaluation_options, output_options, write_output)
    allows_seen_groups = input_options.group == DISABLED
    evaluation, gate_invalid_reason = _predict_test_file(model, loader, writer, test_only, allows_seen_groups)
    leakage = None
    leaking_columns = [name for name in model.leaking_columns if name not in input_options.use]
    if evaluation is not None and leaking_columns:
        leakage = LeakageFinding(leaking_columns)
        logger.warning(f"{model.provenance.dataset_name}: {leakage.message}")
    return _build_result(evaluation, gate_invalid_reason, evaluation_options, leakage)


def _load_training_data(
    source: DataSource,
    config: PipelineConfig,
    input_options: InputOptions,
    pipeline_options: PipelineOptions,
    evaluation_options: EvaluationOptions,
    output_options: OutputOptions,
) -> LoadedTable:
    """Load the training table `source`, after raising UsageError for conflicting options.

    A large table is streamed if the pipeline `config` trains on a subset of its rows, except for cross-validation.
    """
    inputs.require_serializable_methods(pipeline_options, output_options)
    inputs.require_single_test_strategy(evaluation_options)
    is_only_input = evaluation_options.test is None
    needs_split = is_only_input and (evaluation_options.holdout is not None or output_options.save is None)
    load_options = (
        LoadOptions() if evaluation_options.folds else get_load_options(config, pipeline_options.seed, needs_split)
    )
    return mark_frequency_table(inputs.load_training_table(source, input_options, is_only_input, load_options))


def _reject_regression_probabilities(schema: FeatureSchema, output_options: OutputOptions) -> None:
    """Raise UsageError if --probabilities is requested for a regression target."""
    if schema.is_regression:
        reason = f"needs classes, but {quote_value(schema.target_name)} is a regression target."
        output_options.reject_if_set(reason, "probabilities")


def _warn_uncalibrated_svm() -> None:
    """Log a warning that an SVM's probabilities are a softmax of its margins, and are not calibrated."""
    logger.warning("An SVM's probabilities are a softmax of its margins: they rank rows, but are not calibrated.")


def _select_test_rows(
    dataset: Dataset, seed: int, evaluation_options: EvaluationOptions, output_options: OutputOptions
) -> tuple[Dataset, Dataset | None]:
    """Return `dataset` for training, and `dataset` with the held-out rows marked in `test_mask`, or None without any.

    No rows are marked for --test (a separate test file) or --folds (cross-validation). Otherwise --holdout sets the
    fraction. It defaults to 20%, unless the table is already split or the model is to be saved (--save).
    """
    if evaluation_options.test is not None:
        return dataset, None
    if evaluation_options.folds:
        inputs.validate_split_request(dataset, evaluation_options, "classify")
        return dataset, None
    if evaluation_options.holdout is None and output_options.save is None and dataset.test_mask is None:
        default_options = replace(evaluation_options, holdout=DEFAULT_HOLDOUT_FRACTION)
        datasets = _hold_out_rows(dataset, default_options, seed)
        logger.info(
            f"There are no test rows, so {DEFAULT_HOLDOUT_FRACTION:.0%} are held out. "
            "To predict other rows, see --test and --save."
        )
        return datasets
    dataset, holdout = _hold_out_rows(dataset, evaluation_options, seed)
    if holdout.test_mask is None or not holdout.test_mask.any():
        if output_options.save is None:
            raise DataError(f"{dataset.name} has no row that {describe_split_column(dataset)} marks as test.")
        reason = "has no effect without rows to predict; add --test FILE or --holdout 20%."
        output_options.reject_if_set(reason, "output", "format", "probabilities", "plot")
        evaluation_options.reject_if_set(reason, "min", "max")
        return dataset, None
    return dataset, holdout


def _hold_out_rows(dataset: Dataset, evaluation_options: EvaluationOptions, seed: int) -> tuple[Dataset, Dataset]:
    """Apply --holdout, and return `dataset` for training and for testing. They differ if row counts are divided."""
    if evaluation_options.holdout is not None and dataset.has_divisible_counts:
        inputs.validate_split_request(dataset, evaluation_options, "classify")
        return divide_counts(dataset, Splitter(evaluation_options.holdout, seed=seed).split_dataset(dataset, 0))
    dataset = inputs.apply_holdout(dataset, evaluation_options, seed, "classify")
    return dataset, dataset


def _finalize_model(loaded: LoadedTable, fit: FitResult, is_saved: bool, has_test_file: bool) -> FittedPipeline:
    """Return the trained pipeline of `fit`, ready to save or test, and log its decision threshold if it has one.

    If it will be saved (`is_saved`) or applied to a test file (`has_test_file`), it gets hashes of its training rows
    and group IDs in the table `loaded`, which are used to detect train/test overlap.
    """
    model = fit.model
    if is_saved or has_test_file:
        model = attach_training_fingerprint(loaded, fit, is_saved)
        model = replace(model, training_end_time=read_training_end_time(loaded))
    if model.threshold is not None:
        positive_label = quote_value(model.schema.classes[model.schema.positive_index or 0])
        logger.info(f"Decision threshold for class {positive_label}: {model.threshold:.4g}.")
    return model


def _predict_holdout(loaded: LoadedTable, model: FittedPipeline, writer: _PredictionWriter) -> EvaluationResult | None:
    """Predict the rows that the table `loaded` marks as test rows, and write the predictions with `writer`.

    Returns their scores, or None if none of those rows is labeled.
    """
    assert loaded.dataset.test_mask is not None
    stream = stream_loaded_rows(loaded, loaded.dataset.test_mask, text_names=loaded.feature_schema.free_text_names)
    evaluation = writer.write_predictions(stream, model)
    if evaluation is None:
        return None
    effective_sizes = compute_recall_sample_sizes(
        loaded.dataset, loaded.dataset.predefined_split.test_indices, evaluation.predictions
    )
    return replace(evaluation, effective_sample_sizes=effective_sizes)


def _predict_test_file(
    model: FittedPipeline,
    loader: InferenceLoader,
    writer: _PredictionWriter,
    test_only: bool = True,
    allows_seen_groups: bool = False,
) -> tuple[EvaluationResult | None, str | None]:
    """Predict the test file that `loader` reads, write the predictions, and check for train/test overlap.

    Returns (scores, invalid_reason). The scores are None if no row is labeled. `invalid_reason` is a message if the
    test rows overlap the training data, were selected using their labels or lack weights, and otherwise None.
    With `test_only`, a table with a split column yields only its test rows. Test rows may belong to training
    groups if `allows_seen_groups` is set, or if they are later than all training rows.
    """
    if model.training_end_time:
        loader.reader.allow_multiple_passes()
    scored_indices: list[Ints] = []
    loader.add_passthrough_columns(model.schema.free_text_names)
    stream = inputs.stream_rows_for_model(model, loader, test_only)
    class_names = () if model.schema.is_regression else model.schema.classes
    constraints = loader.table_schema.split_constraints
    checker = OverlapChecker(model.training_fingerprint, model.group_hashes, constraints, class_names)

    def iter_checked_batches() -> Iterator[FeatureBatch]:
        for batch in stream.batches:
            scored_rows = batch.filter_rows(inputs.get_scored_row_mask(batch))
            checker.add_test_rows(scored_rows.values, scored_rows.group_names, scored_rows.labels)
            if model.training_end_time:
                scored_indices.append(np.asarray(scored_rows.row_indices, np.intp))
            yield batch

    evaluation = writer.write_predictions(replace(stream, batches=iter_checked_batches()), model)
    if scored_indices and not allows_seen_groups:
        row_indices = np.concatenate(scored_indices)
        allows_seen_groups = are_rows_later(loader.reader, loader.table_schema, row_indices, model.training_end_time)
    score_bias = inputs.describe_score_bias(loader)
    return evaluation, checker.build_result(score_bias, allows_seen_groups).gate_invalid_reason


def _predict_out_of_fold(
    loaded: LoadedTable, config: PipelineConfig, run_config: RunConfig, writer: _PredictionWriter
) -> EvaluationResult | None:
    """Cross-validate the pipeline `config` on the table `loaded`, and write the out-of-fold predictions with `writer`.

    Returns their pooled scores, or None if no row is labeled. A row that is in no test fold, such as the earliest
    rows of a time series, has an empty prediction and is marked as excluded. A row whose count is divided among folds
    is written once, and scored in each of them.
    """
    dataset = loaded.dataset
    splits = list(_iter_splits(dataset, run_config.seed, writer.evaluation_options.folds))
    run_config = replace(run_config, should_keep_probabilities=writer.output_options.probabilities)
    runners = (SplitRunner.from_split(dataset, split, run_config, index) for index, split in enumerate(splits))
    predictions = concatenate_predictions([runner.evaluate_config(config).predictions for runner in runners])
    test_indices = np.concatenate([split.test_indices for split in splits])
    prediction_index_by_row = np.full(len(dataset), -1)
    prediction_index_by_row[test_indices] = np.arange(len(test_indices))

    def get_predictions(batch: FeatureBatch) -> Prediction:
        indices = prediction_index_by_row[to_row_indexer(batch.row_indices)]
        y_proba = None if predictions.y_proba is None else predictions.y_proba[indices]
        y_pred = np.where(
            indices < 0, np.nan if dataset.schema.is_regression else UNLABELED, predictions.y_pred[indices]
        )
        return Prediction(y_pred, None if y_proba is None else np.where(indices[:, None] < 0, np.nan, y_proba))

    stream = stream_loaded_rows(loaded, np.ones(len(dataset), bool), text_names=dataset.schema.free_text_names)
    stream = _mark_excluded_rows(stream, prediction_index_by_row < 0)
    placeholder_model = FittedPipeline(dataset.schema, np.flatnonzero(dataset.class_counts))
    evaluation = writer.write_predictions(
        stream, placeholder_model, get_predictions, predictions if dataset.has_divisible_counts else None
    )
    if evaluation is None:
        return None
    effective_sizes = compute_recall_sample_sizes(
        dataset, np.flatnonzero(prediction_index_by_row >= 0), evaluation.predictions
    )
    return replace(evaluation, effective_sample_sizes=effective_sizes)


def _mark_excluded_rows(stream: BatchStream, is_excluded: Bools) -> BatchStream:
    """Return `stream` with a split column that marks the rows where `is_excluded` is true, which are then not scored.

    If no row is excluded, no column is added.
    """
    if not is_excluded.any():
        return stream
    split_values = pl.Series(SPLIT_COLUMN, ["test", "excluded"])

    def mark_batch(batch: FeatureBatch) -> FeatureBatch:
        row_mask = is_excluded[to_row_indexer(batch.row_indices)]
        cells = [*batch.passthrough_cells, split_values.gather(row_mask.astype(np.intp))]
        weights = np.where(row_mask, 0.0, 1.0 if batch.weights is None else batch.weights)
        return replace(batch, passthrough_cells=cells, weights=weights)

    columns = [*stream.passthrough_columns, build_column_definition(split_values)]
    return replace(stream, passthrough_columns=columns, batches=map(mark_batch, stream.batches))


def _iter_splits(dataset: Dataset, seed: int, fold_count: int | None) -> Iterator[Split]:
    """Yield `fold_count` cross-validation splits or, if it is None, the predefined split or one holdout split.

    Yields nothing if there is no predefined split and an earlier command used the target to sample the rows or to fit
    the features, because a new split would then leak the target.
    """
    lineage = dataset.lineage
    if dataset.test_mask is None and (lineage.supervised_extraction_step or lineage.label_dependent_sampling_step):
        return
    yield from Splitter(fold_count=fold_count, seed=seed).iter_splits(dataset, fold_count or 1)


def _build_result(
    evaluation: EvaluationResult | None,
    gate_invalid_reason: str | None,
    evaluation_options: EvaluationOptions,
    leakage: LeakageFinding | None,
) -> PredictResult:
    """Log the scores of `evaluation`, and return it with the outcome of checking them against --min and --max.

    `gate_invalid_reason` says why the scores are unreliable, such as train/test overlap. If it or `leakage` is set, the
    check fails whenever there is a --min or --max bound.
    """
    if evaluation is None:
        return PredictResult(None, QualityGate.from_records([], evaluation_options))
    if gate_invalid_reason is None:
        logger.info(f"{_format_scores(evaluation)}. {evaluation.notes[0]}")
    else:
        logger.warning(f"{_format_scores(evaluation)}. {gate_invalid_reason}")
        evaluation = replace(evaluation, notes=[*evaluation.notes, gate_invalid_reason])
    if leakage is not None:
        evaluation = replace(evaluation, notes=[*evaluation.notes, leakage.message])
        gate_invalid_reason = gate_invalid_reason or leakage.message
    record = {"dataset": evaluation.dataset_name, **evaluation.scores}
    return PredictResult(evaluation, QualityGate.from_records([record], evaluation_options, gate_invalid_reason))


def _format_scores(evaluation: EvaluationResult) -> str:
    """Format the scores on one line, such as "Accuracy 91.20% (balanced 88.00%)"."""
    scores = evaluation.scores
    parts = [
        f"{METRICS[name].display_name} {METRICS[name].format_score(score, 2)}"
        for name, score in scores.items()
        if name not in DEFAULT_CLASSIFICATION_METRICS
    ]
    if "accuracy" in scores:
        parts.insert(0, f"Accuracy {scores['accuracy']:.2%} (balanced {scores['balanced_accuracy']:.2%})")
    suffix = "" if evaluation.positive_label is None else f" for {quote_value(evaluation.positive_label)}"
    return ", ".join(parts) + suffix
