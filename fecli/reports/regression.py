"""The tables and plot that report the errors of a regression model."""

from dataclasses import replace

import numpy as np

from fecli.core.sample_weights import are_row_counts
from fecli.metrics.predictions import LabeledPredictions
from fecli.metrics.scores import METRICS
from fecli.reports.report import ReportCell, ReportTable, ScatterPlot

_QUANTILE_BIN_COUNT = 10


def build_predicted_vs_actual_plot(predictions: LabeledPredictions, title: str) -> ScatterPlot:
    """Build a scatter plot of actual against predicted target values, with the line of perfect prediction."""
    points = np.column_stack([predictions.y_pred, predictions.y_true])
    return ScatterPlot(points, np.zeros(len(points), np.intp), [""], ["predicted", "actual"], title, has_diagonal=True)


def build_regression_tables(
    predictions: LabeledPredictions, title: str, summary: dict[str, ReportCell], notes: list[str]
) -> list[ReportTable]:
    """Return a table of the overall scores, and a table of the errors in each decile of the predicted value.

    `summary` maps column headers to overall scores, and `notes` go below them. If `predictions` is empty, as when all
    scores were loaded from a checkpoint file, return only the first table.
    """
    summary_table = ReportTable(title, list(summary), [list(summary.values())], notes, label_column_count=0)
    weights = predictions.weights
    if weights is not None and weights.max(initial=0) > 1 and are_row_counts(weights):
        predictions = replace(predictions, weights=None).take_rows(
            np.repeat(np.arange(len(weights)), weights.astype(int))
        )
    row_count = len(predictions.y_true)
    if not row_count:
        return [summary_table]
    format_value = METRICS["rmse"].format_table_cell
    baseline = replace(predictions, y_pred=np.full(row_count, predictions.compute_weighted_mean(predictions.y_true)))
    rmse, mae = (format_value(METRICS[name].compute_score(baseline)) for name in ("rmse", "mae"))
    baseline_note = f"The baseline that predicts the mean has an R² of 0, an RMSE of {rmse} and an MAE of {mae}."
    bins = np.array_split(np.argsort(predictions.y_pred, kind="stable"), min(_QUANTILE_BIN_COUNT, row_count))
    rows = [
        [
            f"{len(decile.y_true):,}",
            format_value(decile.compute_weighted_mean(decile.y_pred)),
            format_value(decile.compute_weighted_mean(decile.y_true)),
            format_value(METRICS["rmse"].compute_score(decile)),
        ]
        for decile in map(predictions.take_rows, bins)
    ]
    return [
        replace(summary_table, notes=[*notes, baseline_note]),
        ReportTable(
            "Predicted vs. actual",
            ["rows", "mean predicted", "mean actual", "RMSE"],
            rows,
            ["Test rows are grouped into deciles of the predicted value, from lowest to highest."],
            label_column_count=0,
        ),
    ]
