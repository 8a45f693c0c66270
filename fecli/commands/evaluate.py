"""The `evaluate` command: score one pipeline on held-out rows."""

from dataclasses import replace

import numpy as np

from fecli.commands.experiment import ExperimentOutput, build_experiment, load_experiment_datasets, run_experiment
from fecli.core.arrays import Ints
from fecli.errors import DataError, UsageError
from fecli.experiments.execute import execute_experiment
from fecli.experiments.experiment import Experiment
from fecli.messages import logger, quote_value
from fecli.options.definitions import EvaluationOptions, ExecutionOptions, InputOptions, PipelineOptions
from fecli.pipeline.config import build_single_config
from fecli.tables.loading.split_keys import encode_numeric_groups
from fecli.tables.readers.format_detection import DataSource

_MAX_CONFUSION_RUNS = 60
"""This many random holdouts include nearly every row in a test set."""
_MIN_PANEL_GROUP_COUNT = 10


def evaluate_pipeline(
    source: DataSource,
    input_options: InputOptions,
    pipeline_options: PipelineOptions,
    evaluation_options: EvaluationOptions,
    execution_options: ExecutionOptions,
    has_plots: bool = False,
) -> ExperimentOutput:
    """Score one pipeline configuration over repeated train/test splits, and count its confusion matrix.

    If `has_plots` is set and the target has a positive class, the predicted probabilities are kept for the plots.
    """
    config = build_single_config(pipeline_options, "plain")
    tables = load_experiment_datasets([source], input_options, evaluation_options)
    experiment = build_experiment(tables, [config], pipeline_options, evaluation_options, execution_options)
    has_positive_class = experiment.datasets[0].schema.positive_index is not None
    plan = replace(
        experiment.plan,
        run_config=replace(experiment.plan.run_config, should_keep_probabilities=has_plots and has_positive_class),
        first_test_run_indices=_find_first_test_splits(experiment),
    )
    output = run_experiment(replace(experiment, plan=plan), evaluation_options, execution_options)
    _add_unseen_group_score(output, experiment)
    return output


def _add_unseen_group_score(output: ExperimentOutput, experiment: Experiment) -> None:
    """For panel data, add the score on later rows of unseen groups to the record and the notes of `output`.

    It needs a time split of `experiment`'s dataset, and a panel column that is a feature with at least 10 groups.
    """
    (dataset,) = experiment.datasets
    column_name = dataset.split_constraints.panel_column
    feature_names = [feature.name for feature in dataset.schema.features]
    is_time_split = dataset.split_strategy == "time" and dataset.test_mask is None
    if not is_time_split or column_name not in feature_names or not isinstance(dataset.values, np.ndarray):
        return
    panel_index = feature_names.index(column_name)
    other_indices = [index for index in range(len(feature_names)) if index != panel_index]
    groups = encode_numeric_groups(dataset.values[:, panel_index])
    if not other_indices or len(np.unique(groups)) < _MIN_PANEL_GROUP_COUNT:
        return
    grouped_dataset = replace(dataset.select_features(other_indices), groups=groups)
    try:
        results = execute_experiment(replace(experiment, datasets=[grouped_dataset]), ExecutionOptions(jobs=1))
        score = results.summary_records[0][results.metric_name]
    except (DataError, UsageError) as error:
        logger.info(f"There is no score on unseen values of {quote_value(column_name)}: {error}")
        return
    metric = results.primary_metric
    note = f"On unseen values of {quote_value(column_name)}, the {metric.display_name} is {metric.format_score(score)}."
    output.records[0][f"{results.metric_name}_unseen_groups"] = score
    output.notes[0].append(note)


def _find_first_test_splits(experiment: Experiment) -> Ints:
    """Return, by `Split.test_row_ids`, the index of the first train/test split that tests each row, or -1.

    `experiment` must have exactly one dataset. Only one cross-validation repetition, or the first 60 holdout splits,
    are searched. The confusion matrix uses the result to count each row at most once.
    """
    (dataset,) = experiment.datasets
    divides_counts = dataset.has_divisible_counts and dataset.test_mask is None
    first_split_indices = np.full(int(dataset.row_weights.sum()) if divides_counts else len(dataset), -1)
    for run_index in range(min(experiment.run_counts[0], experiment.plan.splitter.fold_count or _MAX_CONFUSION_RUNS)):
        row_ids = experiment.plan.splitter.split_dataset(dataset, run_index).test_row_ids
        is_untested = first_split_indices[row_ids] < 0
        first_split_indices[row_ids[is_untested]] = run_index
    return first_split_indices
