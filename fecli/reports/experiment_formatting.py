"""Table cells, legends and descriptions that the reports of experiments share."""

from collections.abc import Sequence
from dataclasses import replace

from fecli.experiments.experiment import Experiment, ExperimentResults, ResultRecord
from fecli.messages import format_count, quote_value
from fecli.metrics.scores import METRICS
from fecli.reports.report import Curve, LinePlot, Report, ReportCell, ReportTable, StyledText

_MAX_TERMINAL_CHARTS = 4


def build_run_metadata(experiment: Experiment) -> dict[str, str]:
    """Return the seed and dataset digests of `experiment`, keyed by their labels in a report."""
    digests = zip(experiment.datasets, experiment.dataset_digests, strict=True)
    return {"seed": str(experiment.plan.run_config.seed)} | {
        f"digest of {dataset.name}": digest for dataset, digest in digests
    }


def build_curve_report(title: str, tables: list[ReportTable], results: ExperimentResults) -> Report:
    """Build a report from `tables`, plus one figure with a line plot for each table's `terminal_chart`.

    The terminal also shows each chart as text, unless there are over four tables or at most two points per curve.
    `results` supplies the metric name for the y-axis, and the seed and dataset hashes.
    """
    panels = [table.terminal_chart for table in tables if table.terminal_chart]
    if len(tables) > _MAX_TERMINAL_CHARTS or len(panels[0].curves[0].x) <= 2:
        tables = [replace(table, terminal_chart=None) for table in tables]
    return Report(
        title, tables, [LinePlot(panels, results.primary_metric.column_header)], build_run_metadata(results.experiment)
    )


def describe_evaluation_protocol(experiment: Experiment, dataset_index: int = 0) -> str:
    """Describe how a dataset was split and what noise was added, such as "5-fold cross-validation, noise 0.5"."""
    fold_count = experiment.plan.splitter.fold_count
    dataset = experiment.datasets[dataset_index]
    constraints = dataset.split_constraints
    run_count = experiment.run_counts[dataset_index]
    if dataset.test_mask is not None:
        text = f"{format_count(run_count, 'run')} on the predefined test set"
    elif dataset.fold_indices is not None:
        text = f"{format_count(run_count, 'run')} on the {fold_count} predefined folds"
    elif constraints.time_column is not None:
        text = f"{format_count(run_count, 'time series split')} ordered by {quote_value(constraints.time_column)}"
    elif fold_count:
        text = f"{fold_count}-fold cross-validation"
        text += f", repeated {run_count // fold_count} times" if run_count > fold_count else ""
    else:
        test_percent = 100 * experiment.plan.splitter.get_test_fraction(dataset)
        text = format_count(run_count, f"stratified {100 - test_percent:g}/{test_percent:g} split")
    if dataset.split_strategy == "blocks":
        text += ", in blocks of consecutive rows"
    elif dataset.split_strategy != "given" and dataset.groups is not None:
        group_column = constraints.group_column
        text += f", grouped by {quote_value(group_column)}" if group_column else ", with duplicate rows kept together"
    elif dataset.split_strategy != "given" and dataset.has_divisible_counts:
        text += ", with each row's count divided between the sides"
    if dataset.name in experiment.plan.r2_denominators:
        text += ", with R² of the pooled predictions"
    run_config = experiment.plan.run_config
    noise_levels = {"feature noise": run_config.feature_noise, "label noise": run_config.label_noise}
    return text + "".join(f", {name} {level:g}" for name, level in noise_levels.items() if level)


def format_mean_and_std(record: ResultRecord, metric_name: str) -> str:
    """Format the result row `record`'s mean `metric_name` and its standard deviation over splits, as in "91.2 ±1.3"."""
    format_cell = METRICS[metric_name].format_table_cell
    mean_text = format_cell(record[metric_name])
    return f"{mean_text} ±{format_cell(record[f'{metric_name}_sd'])}" if record["runs"] > 1 else mean_text


def build_score_curve(name: str, records: Sequence[ResultRecord], x: Sequence[float], metric_name: str) -> Curve:
    """Build the curve of the mean score ± standard deviation of `records` against `x`, one value per record."""
    sorted_records = [records[index] for index in sorted(range(len(x)), key=x.__getitem__)]
    to_display_scale = METRICS[metric_name].to_display_scale
    return Curve(
        name,
        sorted(x),
        y=[to_display_scale(record[metric_name]) for record in sorted_records],
        y_std=[to_display_scale(record[f"{metric_name}_sd"]) for record in sorted_records],
    )


def format_score_with_feature_count(record: ResultRecord, metric_name: str) -> str:
    """Format a configuration's score and mean feature count, such as "91.2 ±1.3 (12)"."""
    return format_mean_and_std(record, metric_name) + f" ({record['features']:.0f})".rjust(5)


def format_score_cell(record: ResultRecord, best_record: ResultRecord, is_tied: bool, metric_name: str) -> ReportCell:
    """Format the score and feature count in the result row `record` as a table cell, such as "*91.2 ±1.3 (12)".

    The prefix is * if the score equals that of `best_record`, or else ~ if `is_tied` (not significantly different from
    the best).
    """
    text = format_score_with_feature_count(record, metric_name)
    if record[metric_name] == best_record[metric_name]:
        return StyledText(f"*{text}", "best")
    return StyledText(f"~{text}", "good") if is_tied else text


def build_legend_notes(results: ExperimentResults, dataset_index: int, best_label: str) -> list[str]:
    """Return the legend of one dataset's score table: the cell format, and the * (best) and ~ (tied) markers.

    `best_label` is the text that follows the *, such as "best".
    """
    experiment = results.experiment
    has_several_runs = experiment.run_counts[dataset_index] > 1
    markers = f"* {best_label}"
    if has_several_runs and results.compute_resampling_correction(dataset_index) is not None:
        markers += ";  ~ not significantly different from it (corrected t-test, unadjusted p ≥ 0.05)"
    label = results.primary_metric.column_header.replace(" %", " in %")
    if positive_label := results.primary_metric.get_positive_label(experiment.datasets[dataset_index].schema):
        label += f" for class {quote_value(positive_label)}"
    cell_format = f"{label[0].upper()}{label[1:]}{' ± sd' if has_several_runs else ''} (feature count)"
    return [f"{cell_format}, over {describe_evaluation_protocol(experiment, dataset_index)}.", markers]
