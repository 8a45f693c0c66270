"""The steps that `evaluate`, `sweep` and `sweep-alpha` share: load the datasets, build the experiment, and run it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle

from fecli.commands import inputs
from fecli.commands.row_counts import mark_frequency_table
from fecli.commands.target_leakage import detect_target_leakage
from fecli.data.dataset import Dataset
from fecli.errors import DataError, UsageError
from fecli.experiments.execute import execute_experiment
from fecli.experiments.experiment import Experiment, ExperimentResults, ResultRecord
from fecli.experiments.plan import ExperimentPlan
from fecli.metrics.pooled_r2 import compute_pooled_r2_denominator
from fecli.metrics.quality_gate import QualityGate, build_metric_bounds
from fecli.options.definitions import EvaluationOptions, ExecutionOptions, InputOptions, PipelineOptions
from fecli.pipeline.config import PipelineConfig, apply_default_learner
from fecli.registry import LEARNERS
from fecli.run_config import RunConfig
from fecli.runtime import limits
from fecli.splitting.splitter import Splitter, count_time_windows
from fecli.tables.loading.predefined_split import apply_predefined_folds, describe_split_column
from fecli.tables.readers.format_detection import DataSource

MAX_DEFAULT_RUN_COUNT = 30
_MIN_DEFAULT_RUN_COUNT = 4
_TOTAL_TEST_ROW_COUNT = 30_000
"""By default, runs are added until their test sets total this many rows. More would barely change the mean score."""


@dataclass(frozen=True, eq=False)
class ExperimentOutput:
    """The results of an experiment, with its summary records and the outcome of its quality gate."""

    results: ExperimentResults
    records: list[ResultRecord]
    gate: QualityGate
    notes: list[list[str]]
    """For each dataset, the caveats to show with its scores."""


def load_experiment_datasets(
    sources: Sequence[DataSource], input_options: InputOptions, evaluation_options: EvaluationOptions
) -> list[inputs.DatasetWithTestSet]:
    """Load each source, with the `--test` file if there is one. A repeated dataset name gets a suffix, such as _2."""
    inputs.require_single_test_strategy(evaluation_options)
    if evaluation_options.test is not None and len(sources) > 1:
        raise UsageError(f"--test needs exactly one dataset, not {len(sources)}.")
    is_only_input = evaluation_options.test is None and len(sources) == 1
    tables_by_name: dict[str, inputs.DatasetWithTestSet] = {}
    for source in sources:
        loaded_table = mark_frequency_table(inputs.load_training_table(source, input_options, is_only_input))
        table = inputs.attach_test_set(loaded_table, loaded_table.dataset, input_options, evaluation_options)
        name = table.dataset.name
        suffix = 1
        while name in tables_by_name:
            suffix += 1
            name = f"{table.dataset.name}_{suffix}"
        tables_by_name[name] = replace(table, dataset=replace(table.dataset, name=name))
    return list(tables_by_name.values())


def build_experiment(
    tables: Sequence[inputs.DatasetWithTestSet],
    configs: Sequence[PipelineConfig],
    pipeline_options: PipelineOptions,
    evaluation_options: EvaluationOptions,
    execution_options: ExecutionOptions,
) -> Experiment:
    """Validate the options, and return an experiment that scores each pipeline in `configs` on each of `tables`.

    It resolves the default learner, the train/test splitting strategy and the number of splits per table.
    """
    datasets = [table.dataset for table in tables]
    build_metric_bounds(evaluation_options)  # Reject an invalid --min or --max before any training.
    if execution_options.trials is None:
        execution_options.reject_if_set("needs --trials FILE, which stores the finished runs.", "resume")
    if len({dataset.schema.is_regression for dataset in datasets}) > 1:
        raise UsageError("These tables mix classification and regression targets, so no metric applies to all.")
    run_config = RunConfig.from_options(
        pipeline_options, evaluation_options, datasets[0].schema, datasets[0].lineage.seed
    )
    learner_name = apply_default_learner(pipeline_options, datasets[0].schema).classifier
    if learner_name != pipeline_options.classifier:
        configs = [replace(config, learner=LEARNERS.parse_methods(learner_name, "")[0]) for config in configs]
    evaluation_options = apply_predefined_folds(datasets, evaluation_options)
    splitter = Splitter(evaluation_options.holdout, evaluation_options.folds, run_config.seed)
    for dataset in datasets:
        _validate_split_options(dataset, evaluation_options)
    run_counts = [
        (evaluation_options.runs or _choose_default_run_count(dataset, splitter)) * (evaluation_options.folds or 1)
        for dataset in datasets
    ]
    trial_count = sum(run_counts) * len(configs)
    if trial_count > limits.MAX_TRIALS:
        raise UsageError(
            f"The experiment has {trial_count:,} trials, and the limit is {limits.MAX_TRIALS:,}. "
            "Use fewer --runs or configurations."
        )
    r2_denominators = {}
    for dataset, run_count in zip(datasets, run_counts, strict=True):
        if denominator := compute_pooled_r2_denominator(dataset, splitter.iter_splits(dataset, run_count)):
            r2_denominators[dataset.name] = denominator
    plan = ExperimentPlan(tuple(configs), run_config, splitter, execution_options.timings, None, r2_denominators)
    return Experiment(datasets, plan, run_counts, tables[0].notes, tables[0].gate_invalid_reason)


def _choose_default_run_count(dataset: Dataset, splitter: Splitter) -> int:
    """Return the default for --runs, which is how many times the train/test splitting is repeated.

    It is 1 for k-fold cross-validation or a predefined test set. Holdout splits are repeated 4 to 30 times, to reach
    about 30,000 test rows in total or, for a time series, once per test window (at most 30).
    """
    if splitter.fold_count or dataset.test_mask is not None:
        return 1
    if dataset.times is not None:
        return min(count_time_windows(splitter.get_test_fraction(dataset)), MAX_DEFAULT_RUN_COUNT)
    test_row_count = splitter.get_test_fraction(dataset) * dataset.splittable_row_count
    return min(max(math.ceil(_TOTAL_TEST_ROW_COUNT / test_row_count), _MIN_DEFAULT_RUN_COUNT), MAX_DEFAULT_RUN_COUNT)


def _validate_split_options(dataset: Dataset, options: EvaluationOptions) -> None:
    """Raise an error if `dataset` cannot be split into training and test rows as requested, or not without leakage.

    `options` has the holdout fraction, the number of cross-validation folds and the number of repetitions.
    """
    inputs.validate_split_request(dataset, options, "evaluate")
    if dataset.test_mask is not None:
        if not len(dataset.predefined_split.test_indices):
            raise DataError(f"{dataset.name} has no labeled row that {describe_split_column(dataset)} marks as test.")
        if (options.runs or 1) > 1 and options.test is None and dataset.lineage.supervised_extraction_step:
            raise UsageError(
                f"--runs cannot re-split {dataset.name}, because its features were fitted to its training rows. "
                "Omit --runs, or run `fecli evaluate` with --fe on the original data."
            )
    if dataset.split_strategy == "time" and options.folds:
        options.reject_unused("has no effect with --folds here, because time-series folds are fixed.", "runs")
    row_count = dataset.splittable_row_count
    if options.folds and options.folds > row_count:
        raise UsageError(f"--folds {options.folds} is more than the {row_count} labeled rows of {dataset.name}.")


def run_experiment(
    experiment: Experiment, evaluation_options: EvaluationOptions, execution_options: ExecutionOptions
) -> ExperimentOutput:
    """Train and score all pipeline configurations of `experiment`, and check the scores against --min and --max.

    Each dataset is also checked for columns that leak the target, using its best configuration.
    """
    plan = experiment.plan
    results = execute_experiment(experiment, execution_options)
    _warn_about_missing_components(results)
    notes = []
    gate_invalid_reason = experiment.gate_invalid_reason
    for dataset, run_count, records in zip(
        experiment.datasets, experiment.run_counts, results.records_by_dataset, strict=True
    ):
        best_record = results.find_best_record(records)
        splits = plan.splitter.iter_splits(dataset, run_count)
        leakage = detect_target_leakage(dataset, plan.configs[records.index(best_record)], plan.run_config, splits)
        notes.append([note for note in (leakage and leakage.message, *experiment.notes) if note])
        if leakage is not None:
            gate_invalid_reason = gate_invalid_reason or leakage.message
            for record in records:
                record["giveaway"] = ",".join(leakage.column_names)
            best_record[f"{results.metric_name}_without"] = leakage.score_without_columns
    gate = QualityGate.from_records(results.summary_records, evaluation_options, gate_invalid_reason)
    return ExperimentOutput(results, results.summary_records, gate, notes)


def _warn_about_missing_components(results: ExperimentResults) -> None:
    """Warn once for each extractor that produced fewer features than its `components` setting requests."""
    minima: dict[object, tuple[PipelineConfig, float]] = {}
    for config, record in zip(cycle(results.experiment.plan.configs), results.summary_records):
        if config.feature_method not in minima or record["features"] < minima[config.feature_method][1]:
            minima[config.feature_method] = config, record["features"]
    for config, feature_count in minima.values():
        config.warn_if_fewer_features(feature_count)
