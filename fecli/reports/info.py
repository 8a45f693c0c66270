"""The report of `info`: the inferred role and type of each column, and the class distribution."""

from dataclasses import replace

from fecli.commands.info import TableSummary
from fecli.data.table_schema import ColumnKind, ColumnRole, describe_role_reason
from fecli.experiments.experiment import ResultRecord
from fecli.messages import format_count
from fecli.reports.report import Report, ReportCell, ReportTable, StyledText, format_percent

_MAX_TABLE_ROWS = 100
_DISPLAY_NAMES: dict[str, str] = {
    "class": "target",
    ColumnRole.PASSTHROUGH: "passthrough",
    ColumnKind.CATEGORICAL: "categorical",
}
"""The terms that the table shows for values of the CSV/JSON output."""
_STYLE_BY_ROLE = {"target": "best", "passthrough": "dim"}


def build_info_report(table_summary: TableSummary) -> Report:
    """Build the table of columns and, for a classification target, the table of class counts."""
    summary = table_summary.summary
    counts = {"row": summary["rows"], "feature": len(summary["features"]), "missing value": summary["missing"]}
    if summary["duplicate_rows"]:
        counts["duplicate row"] = summary["duplicate_rows"]
    title = f"{table_summary.table_name}: {', '.join(format_count(count, noun) for noun, count in counts.items())}"
    column_rows = list(map(_format_column_record, table_summary.column_records))
    tables = [_build_truncated_table(title, ["column", "role", "type", "missing"], column_rows, label_column_count=3)]
    class_rows: list[list[ReportCell]] = [
        [name, f"{count:,}", format_percent(count / summary["rows"])] for name, count in summary["classes"].items()
    ]
    if class_rows:
        tables.append(
            _build_truncated_table(format_count(len(class_rows), "class"), ["class", "rows", "%"], class_rows)
        )
    tables[-1] = replace(tables[-1], notes=[*tables[-1].notes, *table_summary.notes])
    return Report("fecli info", tables)


def _format_column_record(record: ResultRecord) -> list[ReportCell]:
    """Return the table row for one input column: its name, role, type and number of missing values."""
    role = _DISPLAY_NAMES.get(record["role"], str(record["role"]))
    # The type of a passthrough column is the reason for its role. Other types may have details, as in "date: hour".
    kind, separator, details = record["type"].partition(":")
    column_type = _DISPLAY_NAMES.get(kind, describe_role_reason(kind)) + separator + details
    texts = [record["column"], role, column_type, str(record["missing"] or "")]
    return [StyledText(text, _STYLE_BY_ROLE[role]) if role in _STYLE_BY_ROLE else text for text in texts]


def _build_truncated_table(
    title: str, headers: list[str], rows: list[list[ReportCell]], label_column_count: int = 1
) -> ReportTable:
    """Build a table of the first `_MAX_TABLE_ROWS` (100) of `rows`, with a note that counts the omitted ones.

    The first `label_column_count` columns are left-aligned row labels.
    """
    omitted_count = len(rows) - _MAX_TABLE_ROWS
    notes = [f"{omitted_count:,} more not shown; --format json lists all."] if omitted_count > 0 else []
    return ReportTable(title, headers, rows[:_MAX_TABLE_ROWS], notes, label_column_count)
