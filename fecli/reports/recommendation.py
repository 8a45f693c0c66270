"""The report of `recommend`: a summary, the recommended and the best configuration, and the learning curve."""

from fecli.commands.recommend import RecommendResult
from fecli.experiments.experiment import ResultRecord
from fecli.metrics.scores import METRICS, Metric
from fecli.model_search.search import LearningCurvePoint
from fecli.model_search.validation import ValidationKind
from fecli.reports.recommendation_details import build_column_table, build_period_table
from fecli.reports.recommendation_text import (
    build_recommendation_caveats,
    format_interval,
    get_score_interval,
    summarize_recommendation,
)
from fecli.reports.report import Curve, LinePlot, PlotPanel, Report, ReportCell, ReportTable, StyledText


def build_recommendation_report(result: RecommendResult) -> Report:
    """Build the table of the recommended and the best configuration, and the learning curve of the search."""
    recommendation = result.recommendation
    recommended = result.records[0]
    metric = METRICS[recommendation.run_config.metric]
    is_best = recommendation.recommended_config == recommendation.search_result.best_config
    headers = ["recommended (best)"] if is_best else ["recommended", "best"]
    unit = "percentage points" if metric.is_fraction else "% of baseline"
    columns = [_format_config_record(record, recommendation.run_config.metric) for record in result.records]
    rows: list[list[ReportCell]] = [
        [label, *(column[label] for column in columns[: len(headers)])] for label in columns[0]
    ]
    if not is_best:
        interval = format_interval(recommended["difference_low"], recommended["difference_high"])
        rows.append([f"difference ({unit})", f"{recommended['difference']:+z.1f}", ""])
        rows.append(["  90% confidence interval", interval, ""])
    table = ReportTable(
        f"{recommended['dataset']}: predicting {recommended['target']}",
        ["", *headers],
        rows,
        [*build_recommendation_caveats(result), *result.notes, "To train the recommended model:"],
        command=recommended["command"],
        label_column_count=1 + len(headers),
        summary_sentences=summarize_recommendation(result),
    )
    tables = [table]
    if recommendation.selection is not None:
        tables.append(build_column_table(recommendation.selection, recommendation.validation_kind))
    if recommendation.periods:
        tables.append(build_period_table(recommendation.periods, metric, result.table_schema))
    if len(recommendation.search_result.learning_curve) > 1:
        tables.append(_build_learning_curve_table(result, metric, unit))
    return Report(
        "fecli recommend",
        tables,
        [LinePlot([_build_learning_curve_panel(result)], f"{metric.display_name} vs. best ({unit})")],
        {"seed": str(recommended["seed"])},
    )


def _format_config_record(record: ResultRecord, metric_name: str) -> dict[str, ReportCell]:
    """Format the output row `record` of one pipeline as {row label: cell}: its methods, size and held-out score."""
    metric = METRICS[metric_name]
    low, high = map(metric.format_table_cell, get_score_interval(record, metric))
    return {
        "sampler": "all rows" if record["size"] == 1 else record["sampler"],
        "extractor": record["fe"],
        "regressor" if metric.is_regression else "classifier": record["classifier"],
        "rows": f"{record['rows']:,}",
        **({"half-life": record["half_life"]} if record["half_life"] else {}),
        "input columns": f"{record['inputs']:,}",
        "features": f"{record['features']:,}",
        metric.display_name: StyledText(
            metric.format_score(record[metric_name]), "best" if record["role"] == "pick" else "good"
        ),
        "  95% confidence interval": f"{low} to {high}",
    }


def _get_row_count(result: RecommendResult, point: LearningCurvePoint) -> int:
    """Return the number of training rows to display for `point`, one evaluated pipeline on the learning curve.

    For the best-scoring pipeline and for the recommended sample size, use the count in `result.records`, so that it
    matches the summary table. Otherwise, use the pipeline's requested sample size.
    """
    recommended, best = result.records
    if point.config == result.recommendation.search_result.best_config:
        return int(best["rows"])
    if point.config.sample_size == result.recommendation.recommended_config.sample_size:
        return int(recommended["rows"])
    return point.config.sample_size.resolve_row_count(result.train_row_count)


def _build_learning_curve_table(result: RecommendResult, metric: Metric, unit: str) -> ReportTable:
    """Tabulate how the score depends on the number of training rows, as differences from the best pipeline's score.

    Each row has one difference for the best sampler at that size, and one for random sampling. `unit` names their unit
    in the table's note, such as "percentage points".
    """
    is_backtest = result.recommendation.validation_kind == ValidationKind.BACKTEST
    rows = [
        [
            str(point.config.result_columns["sampler"]),
            f"{_get_row_count(result, point):,}",
            f"{point.difference_points:+z.1f}",
            *([] if is_backtest else [f"{point.random_sample_difference_points:+z.1f}"]),
        ]
        for point in result.recommendation.search_result.learning_curve[:-1]
    ]
    note = f"Differences in {metric.display_name} from the best ({unit}), "
    if is_backtest:
        note += "over the periods of the backtests, with samples of the same fraction of the earlier rows."
    else:
        note += (
            "measured within the rows of the search. They are optimistic and have no confidence interval, so the "
            "recommendation may need more rows than they suggest."
        )
    headers = ["sampler", "rows", "selected sample", *([] if is_backtest else ["random sample"])]
    return ReportTable("Learning curve", headers, rows, [note])


def _build_learning_curve_panel(result: RecommendResult) -> PlotPanel:
    """Plot score minus the best configuration's score (y) versus the training row count (x).

    A horizontal line marks the tolerance, and a point marks the recommended configuration.
    """
    points = result.recommendation.search_result.learning_curve
    recommended = result.records[0]
    row_counts = [_get_row_count(result, point) for point in points]
    curves = [Curve("selected sample", row_counts, [point.difference_points for point in points])]
    if points[0].random_sample_difference_points is not None:
        curves.append(
            Curve("random sample", row_counts, [point.random_sample_difference_points or 0 for point in points])
        )
    return PlotPanel(
        "Learning curve",
        "training rows",
        curves,
        horizontal_lines={"tolerance": -result.recommendation.tolerance},
        highlighted_points={"recommended, on held-out rows": (recommended["rows"], recommended["difference"])},
        has_log_x_axis=True,
    )
