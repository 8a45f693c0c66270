"""The `sweep-alpha` command: score the DCG shift at each fixed α, and with α tuned on the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fecli.commands.experiment import ExperimentOutput, build_experiment, load_experiment_datasets, run_experiment
from fecli.experiments.alpha_ranges import AlphaRanges, add_alpha_range_columns, compute_alpha_ranges
from fecli.experiments.experiment import Experiment
from fecli.metrics.quality_gate import QualityGate
from fecli.options import parsers
from fecli.options.definitions import EvaluationOptions, ExecutionOptions, InputOptions, PipelineOptions
from fecli.pipeline.config import build_config_grid
from fecli.runtime import limits
from fecli.tables.readers.format_detection import DataSource


@dataclass(frozen=True, eq=False)
class AlphaSweepOutput(ExperimentOutput):
    """The output of an α sweep, with the α ranges of each record."""

    alpha_ranges: list[AlphaRanges]


def build_alpha_experiment(
    sources: Sequence[DataSource],
    input_options: InputOptions,
    pipeline_options: PipelineOptions,
    evaluation_options: EvaluationOptions,
    execution_options: ExecutionOptions,
) -> Experiment:
    """Build an experiment that scores each pipeline at every --alpha value, and with alpha tuned among those values.

    Alpha is how far the training classes are shifted apart before the feature extractor is fitted. A baseline pipeline
    without an extractor runs once, at alpha = 0.
    """
    alphas = parsers.parse_numeric_alphas(pipeline_options.alpha)
    base_configs = build_config_grid(replace(pipeline_options, alpha="auto"), "srda", default_learner="knn")
    limits.check_grid_size(len(base_configs) * len(alphas))
    settings: list[float | str] = [*alphas, "auto"]
    configs = [replace(base, alpha=alpha) for base in base_configs for alpha in (settings if base.alpha else [0.0])]
    tables = load_experiment_datasets(sources, input_options, evaluation_options)
    experiment = build_experiment(tables, configs, pipeline_options, evaluation_options, execution_options)
    run_config = replace(experiment.plan.run_config, alpha_candidates=alphas)
    return replace(experiment, plan=replace(experiment.plan, run_config=run_config))


def run_alpha_sweep(
    sources: Sequence[DataSource],
    input_options: InputOptions,
    pipeline_options: PipelineOptions,
    evaluation_options: EvaluationOptions,
    execution_options: ExecutionOptions,
) -> AlphaSweepOutput:
    """Score each pipeline at every --alpha value, and with alpha tuned on the training rows.

    Alpha is how far the training classes are shifted apart before the feature extractor is fitted. --min and --max
    apply only to the tuned alpha, because choosing the best fixed alpha by its test score would be biased.
    """
    experiment = build_alpha_experiment(sources, input_options, pipeline_options, evaluation_options, execution_options)
    output = run_experiment(experiment, evaluation_options, execution_options)
    ranges = compute_alpha_ranges(output.results)
    tuned_records = [record for record in output.records if record["alpha"] == "auto"]
    gate = QualityGate.from_records(tuned_records, evaluation_options, output.gate.invalid_reason)
    return AlphaSweepOutput(output.results, add_alpha_range_columns(output.records, ranges), gate, output.notes, ranges)
