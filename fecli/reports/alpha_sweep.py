"""The report of `sweep-alpha`: the score against the DCG shift alpha, for each dataset and pipeline."""

from dataclasses import replace

import numpy as np

from fecli.commands.sweep_alpha import AlphaSweepOutput
from fecli.experiments.alpha_ranges import AlphaRanges
from fecli.experiments.experiment import ResultRecord
from fecli.experiments.statistics import compute_tied_with_best_mask
from fecli.messages import format_count
from fecli.metrics.scores import METRICS
from fecli.pipeline.config import PipelineConfig
from fecli.reports.experiment_formatting import (
    build_curve_report,
    build_legend_notes,
    build_score_curve,
    format_mean_and_std,
    format_score_cell,
    format_score_with_feature_count,
)
from fecli.reports.report import PlotPanel, Report, ReportCell, ReportTable, StyledText


def build_alpha_sweep_report(output: AlphaSweepOutput) -> Report:
    """Build a table and a curve of the score against alpha for each dataset and pipeline.

    Alpha is the size of the shift that moves the classes apart before feature extraction.
    """
    experiment = output.results.experiment
    indices_by_pipeline: dict[PipelineConfig, list[int]] = {}
    for config_index, config in enumerate(experiment.plan.configs):
        indices_by_pipeline.setdefault(replace(config, alpha=0.0), []).append(config_index)
    tables = [
        _build_alpha_table(output, dataset_index, config, config_indices)
        for dataset_index in range(len(experiment.datasets))
        for config, config_indices in indices_by_pipeline.items()
    ]
    return build_curve_report("fecli sweep-alpha", tables, output.results)


def _build_alpha_table(
    output: AlphaSweepOutput, dataset_index: int, config: PipelineConfig, config_indices: list[int]
) -> ReportTable:
    """Tabulate the score of the pipeline `config` on one dataset at each value of alpha.

    Alpha is the size of the shift that separates the classes before feature extraction. `config_indices` locate the
    variants of `config` in the experiment: one per fixed alpha, then one with alpha tuned on the training rows.
    """
    results = output.results
    metric_name = results.metric_name
    records = results.records_by_dataset[dataset_index]
    *fixed_indices, auto_index = config_indices
    auto_record = records[auto_index]
    title = f"{auto_record['dataset']}: {config.cli_flags}"
    headers = ["alpha", results.primary_metric.display_name]
    if not fixed_indices:  # --fe plain, to which the shift does not apply
        return ReportTable(title, headers, [["0", format_mean_and_std(auto_record, metric_name)]])
    ranges = output.alpha_ranges[dataset_index * len(records) + auto_index]
    fixed_records = [records[index] for index in fixed_indices]
    best_record = max(
        fixed_records,
        key=lambda record: (results.primary_metric.to_higher_is_better(record[metric_name]), -abs(record["alpha"])),
    )
    tied_mask = compute_tied_with_best_mask(
        results.compute_signed_scores(dataset_index)[:, fixed_indices],
        results.compute_resampling_correction(dataset_index),
    )
    rows: list[list[ReportCell]] = [
        [
            f"{record['alpha']:g}",
            format_score_cell(record, best_record, is_tied, metric_name),
            _format_range_warnings(record["alpha"], ranges),
        ]
        for record, is_tied in zip(fixed_records, tied_mask.tolist(), strict=True)
    ]
    nonzero_count = np.count_nonzero(results.get_measurement_matrix(dataset_index, "alpha_chosen")[:, auto_index])
    auto_row: list[ReportCell] = [
        StyledText("auto", "best"),
        StyledText(format_score_with_feature_count(auto_record, metric_name), "best"),
        f"nonzero alpha in {nonzero_count} of {format_count(auto_record['runs'], 'run')}",
    ]
    notes = [
        *build_legend_notes(results, dataset_index, "best fixed alpha"),
        *_build_alpha_notes(best_record, auto_record, ranges, metric_name),
        *output.notes[dataset_index],
    ]
    chart = _build_alpha_panel(title, fixed_records, auto_record, ranges, metric_name)
    return ReportTable(
        title, [*headers, ""], [*rows, auto_row], notes, trailing_text_column_count=1, terminal_chart=chart
    )


def _build_alpha_panel(
    title: str, fixed_records: list[ResultRecord], auto_record: ResultRecord, ranges: AlphaRanges, metric_name: str
) -> PlotPanel:
    """Plot the score against alpha, the size of the shift that separates the classes before feature extraction.

    `fixed_records` are the result rows, one per alpha. `auto_record`, the result with alpha tuned on the training rows,
    is drawn as a horizontal line. `ranges` gives the intervals to shade: the alphas that move two classes closer, and
    those that the REDA feature extractor requires.
    """
    shaded_ranges = {"problem-maker range": ranges.problem_maker_range}
    if ranges.reda_bound:
        shaded_ranges["REDA bound"] = ranges.reda_bound
    return PlotPanel(
        title,
        "alpha",
        [build_score_curve("fixed alpha", fixed_records, [record["alpha"] for record in fixed_records], metric_name)],
        shaded_x_ranges=shaded_ranges,
        horizontal_lines={"alpha auto (unbiased)": METRICS[metric_name].to_display_scale(auto_record[metric_name])},
        y_axis_group=title,
    )


def _format_range_warnings(alpha: float, ranges: AlphaRanges) -> ReportCell:
    """Return a table cell with the warnings for the class shift `alpha`, which is empty if there are none.

    It warns if `alpha` moves two classes closer together, or is outside the REDA feature extractor's valid range.
    """
    warnings = {
        "problem-maker range": ranges.is_in_problem_maker_range(alpha),
        "outside the REDA bound": ranges.is_reda and not ranges.is_in_reda_bound(alpha),
    }
    return StyledText(", ".join(text for text, applies in warnings.items() if applies), "bad")


def _build_alpha_notes(
    best_record: ResultRecord, auto_record: ResultRecord, ranges: AlphaRanges, metric_name: str
) -> list[str]:
    """Return the footnotes of a table of scores by alpha, the size of the shift that separates the classes.

    One says that the score of `best_record` (alpha chosen on the test rows) is optimistic, and that of `auto_record`
    (alpha tuned on the training rows) is unbiased. The others state `ranges`: the alphas that move two classes closer,
    and those that the REDA feature extractor requires, if it is used.
    """
    format_score = METRICS[metric_name].format_score
    notes = [
        f"The best score, {format_score(best_record[metric_name])} at alpha {best_record['alpha']:g}, is optimistic "
        "because that alpha was selected on the test rows. The unbiased estimate is "
        f"{format_score(auto_record[metric_name])}, from auto, which tunes alpha on the training rows.",
        "The problem-maker range, where the shift moves two classes closer together, is "
        f"{_format_range(ranges.problem_maker_range)}.",
    ]
    if ranges.is_reda:
        bound = _format_range(ranges.reda_bound) if ranges.reda_bound else "not satisfied by any alpha"
        notes.append(f"The bound for REDA (equation 3 of the DCG paper) is {bound}.")
    return notes


def _format_range(bounds: tuple[float, float]) -> str:
    """Format (low, high) as "low to high", with three significant digits."""
    return f"{bounds[0]:.3g} to {bounds[1]:.3g}"
