"""The report of `evaluate`: summary scores, per-class metrics and the confusion matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fecli.commands.experiment import ExperimentOutput
from fecli.core.arrays import Floats, get_evenly_spaced_indices
from fecli.core.sample_weights import are_row_counts
from fecli.experiments.experiment import ExperimentResults, ResultRecord
from fecli.messages import quote_value
from fecli.metrics.confidence_intervals import (
    compute_recall_sample_sizes,
    compute_weighted_effective_sizes,
    compute_wilson_interval,
)
from fecli.metrics.predictions import LabeledPredictions, concatenate_predictions, scale_confusion_counts
from fecli.metrics.scores import METRICS
from fecli.reports.experiment_formatting import build_run_metadata, describe_evaluation_protocol, format_mean_and_std
from fecli.reports.regression import build_predicted_vs_actual_plot, build_regression_tables
from fecli.reports.report import (
    ConfusionMatrixPlot,
    Curve,
    Plot,
    PlotPanel,
    Report,
    ReportCell,
    ReportTable,
    StyledText,
    format_percent,
    format_weighted_count,
)
from fecli.runtime import limits

_MAX_CONFUSION_TABLE_CLASSES = 30
_MAX_LISTED_COLUMNS = 40
_CALIBRATION_BIN_COUNT = 10
_MAX_CURVE_POINTS = 2000


def build_evaluation_report(output: ExperimentOutput) -> Report:
    """Build the tables and plot for one configuration that was evaluated on one dataset."""
    results = output.results
    experiment = results.experiment
    (record,) = output.records
    dataset = experiment.datasets[0]
    schema = dataset.schema
    title = f"{dataset.name}: {_format_pipeline_options(record)}"
    summary = build_metric_summary(
        {name: record[name] for name in experiment.plan.run_config.reported_metrics},
        results.metric_name,
        format_mean_and_std(record, results.metric_name),
    )
    summary |= {"rows": f"{record['rows']:,.0f}", "features": f"{record['features']:.4g}"}
    summary |= {name: f"{record[name]:.3g}" for name in ("alpha_chosen", "seconds") if name in record}
    std_note = "; ± is the standard deviation across runs" if record["runs"] > 1 else ""
    positive_note = f" (positive class {quote_value(record['positive'])})" if "positive" in record else ""
    notes = [
        f"Target {quote_value(schema.target_name)}{positive_note}, evaluated over "
        f"{describe_evaluation_protocol(experiment)}{std_note}.",
        *output.notes[0],
    ]
    predictions = [split.predictions for split in results.split_results if split.predictions is not None]
    if schema.is_regression:
        pooled = concatenate_predictions(predictions or [LabeledPredictions(np.zeros(0), np.zeros(0))])
        tables = build_regression_tables(pooled, title, summary, notes)
        plot: Plot = build_predicted_vs_actual_plot(pooled, title)
    else:
        entries, sizes = _count_tested_rows(results)
        plot = confusion = build_confusion_matrix_plot(entries, schema.classes, title)
        tables = build_classification_tables(confusion, summary, notes, dict(zip(schema.classes, sizes, strict=False)))
        if predictions and predictions[0].y_proba is not None and schema.positive_index is not None:
            panels = _build_probability_panels(concatenate_predictions(predictions), schema.classes)
            plot = replace(confusion, side_panels=panels)
    if results.selection_frequencies:
        tables.insert(1, _build_selection_table(results.selection_frequencies, len(schema.selection_names)))
    return Report("fecli evaluate", tables, [plot], build_run_metadata(experiment))


def _count_tested_rows(results: ExperimentResults) -> tuple[Floats, Floats]:
    """Return the sparse confusion matrix of `results` in units of rows, and the effective sample size of each class."""
    (dataset,) = results.experiment.datasets
    entries = results.concatenate_confusion_entries()
    if dataset.has_divisible_counts:
        return entries, np.bincount(entries[:, 0].astype(int), entries[:, 2]).astype(float)
    assert results.experiment.plan.first_test_run_indices is not None
    row_indices = np.flatnonzero(results.experiment.plan.first_test_run_indices >= 0)
    if dataset.weights is not None and not are_row_counts(dataset.weights[row_indices]):
        entries = scale_confusion_counts(entries, len(row_indices))
    label_parts = [split.predicted_labels for split in results.split_results if split.predicted_labels is not None]
    if len(label_parts) < len(results.split_results):
        return entries, compute_weighted_effective_sizes(dataset, row_indices)
    row_indices, y_pred = np.concatenate(label_parts).T
    weights = None if dataset.weights is None else dataset.weights[row_indices]
    predictions = LabeledPredictions(dataset.strata[row_indices], y_pred, None, weights)
    return entries, compute_recall_sample_sizes(dataset, row_indices, predictions)


def _format_pipeline_options(record: ResultRecord) -> str:
    """Format the sampler, feature extractor and classifier in the result row `record` as command-line options.

    For example: "--sampler random --size 50% --fe pca --classifier nb".
    """
    is_sampled = record["size"] != 1 or "." in record["sampler"]  # a third-party sampler has a dotted import path
    sampler_options = f"--sampler {record['sampler']} --size {100 * record['size']:.4g}% " if is_sampled else ""
    alpha_option = f" --alpha {record['alpha']}" if record["alpha"] else ""
    return f"{sampler_options}--fe {record['fe']}{alpha_option} --classifier {record['classifier']}"


def _build_selection_table(selection_frequencies: dict[str, float], column_count: int) -> ReportTable:
    """Tabulate how often feature selection kept each column, and note how many of `column_count` it never kept.

    `selection_frequencies` maps a column name to the fraction (0 to 1) of train/test splits that selected it.
    """
    rows = [[name, f"{100 * frequency:.0f}"] for name, frequency in selection_frequencies.items()]
    notes = [
        "Each run selected features on its own training rows. "
        f"{column_count - len(rows):,} of {column_count:,} columns were never selected."
    ]
    if len(rows) > _MAX_LISTED_COLUMNS:
        notes.append(f"Showing the first {_MAX_LISTED_COLUMNS} of {len(rows):,}; --format csv lists all.")
    return ReportTable("Selected columns", ["column", "% of runs"], rows[:_MAX_LISTED_COLUMNS], notes)


def _build_probability_panels(predictions: LabeledPredictions, class_names: Sequence[str]) -> list[PlotPanel]:
    """Return the calibration and precision-recall curves of the positive class, or nothing if it has no test rows."""
    assert predictions.positive_index is not None
    thresholds, true_positives, false_positives = predictions.compute_threshold_curve(predictions.positive_index)
    if not true_positives[-1]:
        return []
    predicted_positives = true_positives + false_positives
    row_counts = np.diff(predicted_positives, prepend=0)
    # High probabilities get narrower bins, because the positive class may be rare.
    mass = np.cumsum(row_counts * np.sqrt(thresholds + 1e-12))
    bins = np.minimum(_CALIBRATION_BIN_COUNT * mass // mass[-1], _CALIBRATION_BIN_COUNT - 1).astype(int)
    bin_sizes, expected_positives, observed_positives = (
        np.bincount(bins, weights)[np.unique(bins)]
        for weights in (row_counts, row_counts * thresholds, np.diff(true_positives, prepend=0))
    )
    mean_probabilities = (100 * (expected_positives / bin_sizes)).tolist()
    diagonal = [0, max(mean_probabilities)]
    calibration_curves = [
        Curve("model", mean_probabilities, (100 * (observed_positives / bin_sizes)).tolist()),
        Curve("perfectly calibrated", diagonal, diagonal),
    ]
    indices = get_evenly_spaced_indices(len(thresholds), _MAX_CURVE_POINTS)
    recalls = 100 * (true_positives[indices] / true_positives[-1])
    precisions = 100 * (true_positives[indices] / predicted_positives[indices])
    name = quote_value(class_names[predictions.positive_index])
    return [
        PlotPanel(
            f"Calibration curve for {name}",
            "predicted probability %",
            calibration_curves,
            y_label="observed frequency %",
        ),
        PlotPanel(
            f"Precision-recall curve for {name}",
            "recall %",
            [Curve("model", recalls.tolist(), precisions.tolist())],
            horizontal_lines={"chance level": 100 * true_positives[-1] / predicted_positives[-1]},
            y_label="precision %",
        ),
    ]


def build_confusion_matrix_plot(entries: Floats, class_names: Sequence[str], title: str) -> ConfusionMatrixPlot:
    """Build a dense confusion matrix from `entries`, whose rows are (true label, predicted label, count).

    Classes that occur in no entry are omitted.
    """
    labels, matrix_indices = np.unique(entries[:, :2].astype(int), return_inverse=True)
    limits.require_memory(len(labels) ** 2, "The confusion matrix", "Use --format csv.")
    counts = np.zeros((len(labels), len(labels)))
    np.add.at(counts, tuple(matrix_indices.reshape(-1, 2).T), entries[:, 2])
    return ConfusionMatrixPlot(counts, [class_names[label] for label in labels.tolist()], title)


def build_metric_summary(scores: Mapping[str, float], primary_name: str, primary_text: str) -> dict[str, ReportCell]:
    """Format `scores`, which are keyed by metric name, as table cells keyed by column header.

    The metric `primary_name` comes first, highlighted, and shows the preformatted `primary_text` as its value.
    """
    primary_cell: dict[str, ReportCell] = {METRICS[primary_name].column_header: StyledText(primary_text, "best")}
    return primary_cell | {
        METRICS[name].column_header: METRICS[name].format_table_cell(score)
        for name, score in scores.items()
        if name != primary_name
    }


def build_classification_tables(
    confusion: ConfusionMatrixPlot,
    summary: dict[str, ReportCell],
    notes: list[str],
    effective_size_by_class: Mapping[str, float],
) -> list[ReportTable]:
    """Return tables of the overall scores, the per-class recall, precision and F1, and the confusion matrix.

    `summary` maps column headers to overall scores, and `notes` go below them. `effective_size_by_class` maps a class
    name to its number of independent rows (default: its row count), for the confidence intervals.
    """
    counts = confusion.counts
    names = confusion.class_names
    support = counts.sum(axis=1)
    effective_sizes = np.array([effective_size_by_class.get(name, support[label]) for label, name in enumerate(names)])
    effective_size_per_row = effective_sizes / np.where(support > 0, support, 1)
    class_rows = []
    for label, name in enumerate(names):
        true_count = float(support[label])
        true_positives = float(counts[label, label])
        predicted_count = float(counts[:, label].sum())
        recall = _format_proportion(true_positives, true_count, effective_sizes[label])
        precision = _format_proportion(
            true_positives, predicted_count, float(effective_size_per_row @ counts[:, label])
        )
        f1 = format_percent(2 * true_positives / (true_count + predicted_count))
        class_rows.append([name, format_weighted_count(true_count), recall, precision, f1])
    max_fraction = float(support.max() / support.sum())
    baseline = f"The majority-class baseline has an accuracy of {format_percent(max_fraction)}%."
    legend = "Each test row counts once, in the first run that tests it. Parentheses show 95% confidence intervals."
    tables = [
        ReportTable(confusion.title, list(summary), [list(summary.values())], [*notes, baseline], label_column_count=0),
        ReportTable("Per-class metrics", ["class", "support", "recall %", "precision %", "F1 %"], class_rows, [legend]),
    ]
    if len(names) <= _MAX_CONFUSION_TABLE_CLASSES:
        rows: list[list[ReportCell]] = [
            [name, *_format_confusion_row(counts[label], label)] for label, name in enumerate(names)
        ]
        tables.append(ReportTable("Confusion matrix", ["actual \\ predicted", *names], rows))
    return tables


def _format_confusion_row(counts: Floats, true_label: int) -> list[ReportCell]:
    """Format one row of a confusion matrix, with different styles for correct predictions, errors and zeros."""
    styles = ["bad" if count else "dim" for count in counts]
    styles[true_label] = "good"
    return [StyledText(format_weighted_count(count), style) for count, style in zip(counts, styles, strict=True)]


def _format_proportion(count: float, total: float, effective_size: float) -> str:
    """Format `count / total` as a percentage with its 95% Wilson interval, such as "91.2 (85 to 95)".

    `effective_size` is the number of independent observations for the interval. Return "-" if `total` is 0.
    """
    if not total:
        return "-"
    low, high = compute_wilson_interval(count / total, effective_size)
    return f"{format_percent(count / total)} ({100 * low:.0f} to {100 * high:.0f})"
