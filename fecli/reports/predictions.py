"""The report of `classify`: a preview of the predictions, or their scores."""

from fecli.commands.prediction_stream import EvaluationResult
from fecli.messages import quote_value
from fecli.metrics.rounding import format_decimal
from fecli.metrics.scores import METRICS
from fecli.reports.evaluation import build_classification_tables, build_confusion_matrix_plot, build_metric_summary
from fecli.reports.regression import build_predicted_vs_actual_plot, build_regression_tables
from fecli.reports.report import Plot, ReportTable
from fecli.tables.table_reader import build_positional_frame
from fecli.tables.writers.casting import cast_for_text_output
from fecli.tables.writers.output_table import OutputTable


def build_predictions_table(table: OutputTable, max_rows: int | None) -> ReportTable:
    """Tabulate the first `max_rows` rows of the predictions in `table`, or all rows if it is None.

    All batches of `table` are read in either case, to count the omitted rows.
    """
    headers = [column.name for column in table.columns]
    rows: list[list[str]] = []
    row_count = 0
    for batch in table.iter_batches():
        frame = build_positional_frame(map(cast_for_text_output, batch))
        row_count += frame.height
        for row in (frame if max_rows is None else frame.head(max_rows - len(rows))).rows():
            rows.append(list(map(_format_cell, row, headers, strict=True)))
    truncation_note = f"Showing the first {len(rows)} of {row_count:,} rows. To get all, use -o FILE.csv or a pipe."
    notes = [truncation_note] if row_count > len(rows) else []
    return ReportTable("Predictions", headers, rows, notes, label_column_count=headers.index("predicted") + 1)


def _format_cell(value: object, column_name: str) -> str:
    """Format a `value` in the column `column_name` of the predictions. A small target keeps its significant digits."""
    if not isinstance(value, float):
        return str(value or "")
    return format_decimal(value, 3) if column_name in ("actual", "predicted") else f"{value:.3f}"


def build_evaluation_plot(evaluation: EvaluationResult) -> Plot:
    """Return the confusion matrix or, for regression, the plot of actual against predicted values."""
    if evaluation.predictions.is_regression:
        return build_predicted_vs_actual_plot(evaluation.predictions, evaluation.dataset_name)
    return build_confusion_matrix_plot(evaluation.confusion_counts, evaluation.class_names, evaluation.dataset_name)


def build_evaluation_tables(evaluation: EvaluationResult) -> list[ReportTable]:
    """Return the summary scores, followed by the per-class metrics or the regression errors."""
    primary_text = METRICS[evaluation.metric_name].format_table_cell(evaluation.scores[evaluation.metric_name])
    summary = build_metric_summary(evaluation.scores, evaluation.metric_name, primary_text)
    if evaluation.predictions.is_regression:
        return build_regression_tables(evaluation.predictions, evaluation.dataset_name, summary, evaluation.notes)
    sizes = evaluation.effective_sample_sizes
    positive_label = evaluation.positive_label
    notes = [] if positive_label is None else [f"The positive class is {quote_value(positive_label)}."]
    return build_classification_tables(
        build_confusion_matrix_plot(evaluation.confusion_counts, evaluation.class_names, evaluation.dataset_name),
        summary,
        [*notes, *evaluation.notes],
        {} if sizes is None else dict(zip(evaluation.class_names, sizes, strict=False)),
    )
