"""The `sweep` command: score a grid of sample sizes and methods on shared train/test splits."""

from collections.abc import Sequence

from fecli.commands.experiment import ExperimentOutput, build_experiment, load_experiment_datasets, run_experiment
from fecli.data.dataset import Dataset
from fecli.options.definitions import (
    DEFAULT_HOLDOUT_FRACTION,
    EvaluationOptions,
    ExecutionOptions,
    InputOptions,
    PipelineOptions,
)
from fecli.pipeline.config import build_config_grid
from fecli.tables.readers.format_detection import DataSource

_DEFAULT_EXTRACTORS = "plain,pca,par,npar"
_DEFAULT_WEIGHTED_EXTRACTORS = "plain,pca,par"
"""The default extractors that support sample weights."""
_DEFAULT_SIZES = "10%..100%"
_SMALL_FRACTIONS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05)
"""Further default sizes, for datasets that are large enough."""
_MIN_SAMPLE_ROWS = 250
_MIN_SAMPLE_ROWS_PER_CLASS = 10


def run_sweep(
    sources: Sequence[DataSource],
    input_options: InputOptions,
    pipeline_options: PipelineOptions,
    evaluation_options: EvaluationOptions,
    execution_options: ExecutionOptions,
) -> ExperimentOutput:
    """Score every combination of sampler, sample size, extractor, alpha and learner on each dataset in `sources`.

    Alpha is how far the training classes are shifted apart before the feature extractor is fitted.
    """
    # The default grid depends on the data. This provisional one rejects invalid flags before any file is read.
    provisional_configs = build_config_grid(pipeline_options, _DEFAULT_EXTRACTORS, _DEFAULT_SIZES, emit_warnings=False)
    tables = load_experiment_datasets(sources, input_options, evaluation_options)
    small_sizes = [
        str(fraction)
        for fraction in _SMALL_FRACTIONS
        if all(_is_sample_large_enough(table.dataset, fraction) for table in tables)
    ]
    has_weighted_dataset = any(table.dataset.weights is not None for table in tables)
    is_weighted = has_weighted_dataset or any(config.sampler.returns_weights for config in provisional_configs)
    extractors = _DEFAULT_WEIGHTED_EXTRACTORS if is_weighted else _DEFAULT_EXTRACTORS
    configs = build_config_grid(pipeline_options, extractors, ",".join([*small_sizes, _DEFAULT_SIZES]))
    experiment = build_experiment(tables, configs, pipeline_options, evaluation_options, execution_options)
    if len(configs) < 2 or all(
        run_count < 2 or dataset.test_mask is not None
        for dataset, run_count in zip(experiment.datasets, experiment.run_counts, strict=True)
    ):
        reason = "needs at least two configurations and two different test sets for its non-inferiority test."
        evaluation_options.reject_unused(reason, "tolerance")
    return run_experiment(experiment, evaluation_options, execution_options)


def _is_sample_large_enough(dataset: Dataset, fraction: float) -> bool:
    """Return whether `fraction` (0 to 1) of the training rows is at least 250 rows and 10 times the class count."""
    train_fraction = 1 - DEFAULT_HOLDOUT_FRACTION if dataset.test_mask is None else 1
    train_row_count = len(dataset.predefined_split.train_indices) * train_fraction
    return fraction * train_row_count >= max(_MIN_SAMPLE_ROWS, _MIN_SAMPLE_ROWS_PER_CLASS * len(dataset.schema.classes))
