"""The detail tables of the report of `recommend`: the ranking of the columns, and the periods of the backtests."""

import math
from collections.abc import Sequence

import numpy as np

from fecli.data.table_schema import TableSchema
from fecli.messages import format_list
from fecli.metrics.scores import Metric
from fecli.model_search.recommendation import PeriodResult
from fecli.model_search.validation import ValidationKind
from fecli.reports.report import ReportCell, ReportTable, format_percent
from fecli.selectors.selected_features import SelectedFeatures

_MAX_LISTED_COLUMNS = 30
_SECONDS_PER_DAY = 86_400


def build_column_table(selection: SelectedFeatures, validation_kind: ValidationKind) -> ReportTable:
    """Rank the selected columns by their importance or, after stability selection, by their selection frequency."""
    has_frequencies = selection.frequencies is not None
    values = selection.importances if selection.frequencies is None else selection.frequencies
    indices = selection.ranked_indices[: min(selection.selected_count, _MAX_LISTED_COLUMNS)].tolist()
    rows: list[list[ReportCell]] = [
        [selection.feature_names[index], format_percent(values[index])] for index in indices
    ]
    source = "the rows before the first period" if validation_kind == ValidationKind.BACKTEST else "training rows"
    meaning = "the resamples in which a column was selected" if has_frequencies else "a boosted model's gain"
    notes = [f"In percent of {meaning}, on {source}."]
    if unlisted_names := selection.selected_names[_MAX_LISTED_COLUMNS:]:
        notes.append(f"Also keep {format_list(unlisted_names, _MAX_LISTED_COLUMNS)}.")
    dropped_names = [selection.feature_names[index] for index in selection.ranked_indices[selection.selected_count :]]
    if dropped_names:
        notes.append(f"Dropped: {format_list(dropped_names, _MAX_LISTED_COLUMNS)}.")
    return ReportTable(
        "Columns to keep",
        ["column", "selection frequency" if has_frequencies else "importance"],
        rows,
        notes,
        bar_fractions=(values[indices] / (values.max() or 1)).tolist(),
    )


def build_period_table(periods: Sequence[PeriodResult], metric: Metric, table_schema: TableSchema) -> ReportTable:
    """Tabulate the scores of the recommended and the best configuration in each of `periods`."""
    time_column = table_schema.columns_by_name.get(table_schema.split_constraints.time_column or "")
    has_dates = time_column is not None and time_column.has_date_format
    has_short_periods = any(period.end_time - period.start_time < 2 * _SECONDS_PER_DAY for period in periods)

    def format_time(time: float) -> str:
        if not has_dates:
            return f"{time:.10g}"
        date = np.datetime64(int(time), "s")
        return str(np.datetime_as_string(date, unit="m" if has_short_periods else "D")).replace("T", " ")

    rows: list[list[ReportCell]] = [
        [
            f"{format_time(period.start_time)} to {format_time(period.end_time)}",
            f"{period.train_row_count:,}",
            f"{period.test_row_count:,}",
            *("" if math.isnan(score) else metric.format_score(score) for score in (period.score, period.best_score)),
        ]
        for period in periods
    ]
    note = f"The {metric.display_name} on the test rows of each period, of models fitted to the rows before it."
    return ReportTable("Backtests", ["period", "earlier rows", "test rows", "recommended", "best"], rows, [note])
