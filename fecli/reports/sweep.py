"""The report of `sweep`: for each dataset, tables of scores by sample size and method."""

from dataclasses import replace

from fecli.commands.experiment import ExperimentOutput
from fecli.experiments.experiment import ExperimentResults, ResultRecord
from fecli.experiments.statistics import compute_noninferior_mask, compute_tied_with_best_mask
from fecli.experiments.trials_reader import build_method_names
from fecli.reports.experiment_formatting import (
    build_curve_report,
    build_legend_notes,
    build_score_curve,
    format_score_cell,
)
from fecli.reports.report import PlotPanel, Report, ReportCell, ReportTable

_COLUMN_FACTORS = ("fe", "sampler", "classifier", "alpha")
"""The first of these result columns that varies supplies the table columns."""
_MIN_LOG_AXIS_RATIO = 25


def build_sweep_report(output: ExperimentOutput, tolerance: float) -> Report:
    """Build the score tables and learning curves of a grid of pipeline configurations, for each dataset.

    A note names the configuration with the fewest rows × features whose score is within `tolerance` of the best, in
    percentage points (for a loss, in percent of a constant predictor's loss).
    """
    results = output.results
    tables = []
    for dataset_index in range(len(results.records_by_dataset)):
        tables += _build_score_tables(results, dataset_index)
        notes = [
            *build_legend_notes(results, dataset_index, "best"),
            *describe_smallest_noninferior_config(results, dataset_index, tolerance),
            *output.notes[dataset_index],
        ]
        tables[-1] = replace(tables[-1], notes=notes)
    return build_curve_report("fecli sweep", tables, results)


def _build_score_tables(results: ExperimentResults, dataset_index: int) -> list[ReportTable]:
    """Pivot the scores of one dataset into tables with a row per sample size and a column per method.

    The columns vary one pipeline step, and there is one table for each combination of the other steps.
    """
    records = results.records_by_dataset[dataset_index]
    column_factor = next((name for name in _COLUMN_FACTORS if len({record[name] for record in records}) > 1), "fe")
    table_factors = [name for name in ("sampler", "fe", "alpha", "classifier") if name != column_factor]
    config_indices_by_table: dict[str, dict[str, list[int]]] = {}  # keyed by table description, then column header
    for index, record in enumerate(records):
        description = ", ".join(f"{name} {record[name]}" for name in table_factors if name != "alpha" or record[name])
        header = f"alpha={record['alpha']}" if column_factor == "alpha" else record[column_factor]
        config_indices_by_table.setdefault(description, {}).setdefault(header, []).append(index)
    short_names = build_method_names(records, table_factors)
    best_record = results.find_best_record(records)
    is_tied = compute_tied_with_best_mask(
        results.compute_signed_scores(dataset_index), results.compute_resampling_correction(dataset_index)
    ).tolist()
    tables = []
    for description, columns in config_indices_by_table.items():
        rows: list[list[ReportCell]] = []
        for indices in zip(*columns.values(), strict=True):
            cells = [format_score_cell(records[i], best_record, is_tied[i], results.metric_name) for i in indices]
            row_counts = sorted(round(records[index]["rows"]) for index in indices)
            row_count_range = " to ".join(dict.fromkeys([f"{row_counts[0]:,}", f"{row_counts[-1]:,}"]))
            rows.append([f"{100 * records[indices[0]]['size']:.4g}%", row_count_range, *cells])
        chart = _build_learning_curve_panel(
            f"{best_record['dataset']}: {short_names[indices[0]] or description}",
            {header: [records[index] for index in column] for header, column in columns.items()},
            results,
        )
        title = f"{best_record['dataset']}: {description}"
        tables.append(ReportTable(title, ["size", "rows", *columns], rows, label_column_count=2, terminal_chart=chart))
    return tables


def _build_learning_curve_panel(
    title: str, records_by_method: dict[str, list[ResultRecord]], results: ExperimentResults
) -> PlotPanel:
    """Plot each method's score against the sample size: in rows with `--rows`, and otherwise as a percentage."""
    has_row_counts = results.experiment.plan.configs[0].sample_size.row_count is not None
    curves = []
    for name, records in records_by_method.items():
        sizes = [record["rows"] if has_row_counts else 100 * record["size"] for record in records]
        curves.append(build_score_curve(name, records, sizes, results.metric_name))
    return PlotPanel(
        title,
        "training rows" if has_row_counts else "sample size (%)",
        curves,
        y_axis_group=records[0]["dataset"],
        has_log_x_axis=max(sizes) > _MIN_LOG_AXIS_RATIO * min(sizes),
    )


def describe_smallest_noninferior_config(results: ExperimentResults, dataset_index: int, tolerance: float) -> list[str]:
    """Return a note on the configuration with the fewest rows × features that is non-inferior to the best.

    `tolerance` is the margin in percentage points (for a loss, in percent of a constant model's loss). The list has one
    sentence, or none if there are too few splits or configurations for a test.
    """
    records = results.records_by_dataset[dataset_index]
    metric = results.primary_metric
    correction = results.compute_resampling_correction(dataset_index)
    if correction is None or results.experiment.run_counts[dataset_index] < 2 or len(records) < 2:
        return []
    noninferior_mask = compute_noninferior_mask(
        results.compute_signed_scores(dataset_index),
        correction,
        tolerance * metric.get_tolerance_unit(results.experiment.datasets[dataset_index]),
    )
    best_record = results.find_best_record(records)
    sizes = [record["rows"] * record["features"] for record in records]
    smallest_index = min(noninferior_mask.nonzero()[0].tolist(), key=sizes.__getitem__)
    margin = metric.format_difference(tolerance)
    if sizes[smallest_index] >= best_record["rows"] * best_record["features"]:
        return [f"No smaller configuration is non-inferior to the best within {margin} (see --tolerance)."]
    score = metric.format_score(records[smallest_index][results.metric_name])
    flags = results.experiment.plan.configs[smallest_index].cli_flags
    return [f"Smallest non-inferior configuration, at {score}: {flags} (within {margin} of the best)"]
