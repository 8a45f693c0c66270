"""Render a report as Rich tables, with line charts drawn in characters."""

import io

import numpy as np
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

from fecli.io.output_stream import get_result_stdout
from fecli.messages import escape_control_characters
from fecli.reports.report import PlotPanel, Report, ReportCell, ReportTable, get_cell_text

_RICH_STYLES = {"best": "bold green", "good": "green", "bad": "red", "dim": "dim"}
_MARKERS_AND_COLORS = [("o", "blue"), ("x", "yellow"), ("+", "magenta"), ("#", "cyan"), ("^", "green"), ("%", "red")]
_CHART_HEIGHT = 9
_MAX_RICH_CELLS = 3000
"""Larger tables are rendered as plain text, because Rich takes about 0.1 ms per cell."""
_MAX_UNWRAPPED_HEADER_WIDTH = 24


def render_terminal_text(report: Report, is_terminal: bool) -> str:
    """Render `report` as text: in color at the terminal's width if `is_terminal`, or else plain at 100 columns."""
    buffer = io.StringIO()
    screen = Console(file=get_result_stdout())
    colors = screen.color_system if is_terminal and not screen.no_color else None
    width = screen.width if is_terminal else 100
    console = Console(file=buffer, width=width, color_system=colors, force_terminal=bool(colors))  # type: ignore[arg-type]
    for table_index, table in enumerate(report.tables):
        if table_index:
            console.print()
        console.print(Text(escape_control_characters(table.title), "bold"))
        for sentence in table.summary_sentences:
            console.print(_to_rich_text(sentence))
        if len(table.rows) * len(table.headers) > _MAX_RICH_CELLS:
            buffer.writelines(_render_plain_lines(table))
        elif table.headers:
            for part_index, column_indices in enumerate(_partition_columns(table, console)):
                if part_index:
                    console.print()
                console.print(_build_rich_table(table, column_indices), crop=False)
        for note in table.notes:
            console.print(Text(escape_control_characters(note), "dim"))
        if table.command:  # It must stay on one line, so that it can be copied.
            console.print(Text(escape_control_characters(table.command)), soft_wrap=True)
        if table.terminal_chart and is_terminal:
            console.print(Text("\n").join([Text(), *_render_chart(table.terminal_chart, min(width, 80))]))
    return "".join(f"{line.rstrip()}\n" for line in buffer.getvalue().splitlines())


def _to_rich_text(cell: ReportCell) -> Text:
    """Convert a table cell to the Rich library's `Text`, with the cell's style and with control characters escaped."""
    return Text(get_cell_text(cell), "" if isinstance(cell, str) else _RICH_STYLES[cell.style])


def _render_plain_lines(table: ReportTable) -> list[str]:
    """Render `table` as aligned lines of any width without styles, which is much faster than Rich."""
    columns = [[get_cell_text(cell) for cell in column] for column in zip(table.headers, *table.rows, strict=True)]
    for index, texts in enumerate(columns):
        widths = list(map(cell_len, texts))
        max_width = max(widths)
        padding = [" " * (max_width - width) for width in widths]
        pairs = zip(texts, padding, strict=True) if table.is_text_column(index) else zip(padding, texts, strict=True)
        columns[index] = list(map("".join, pairs))
    header, *rows = ("  ".join(row) for row in zip(*columns, strict=True))
    return [f"{line}\n" for line in (header, "─" * cell_len(header), *rows)]


def _build_rich_table(table: ReportTable, column_indices: list[int]) -> Table:
    """Convert the columns of `table` in `column_indices` to a Rich table."""
    rich_table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, show_header=any(table.headers)
    )
    for index in column_indices:
        is_text = table.is_text_column(index)
        rich_table.add_column(
            _to_rich_text(table.headers[index]),
            justify="left" if is_text else "right",
            no_wrap=not is_text and cell_len(table.headers[index]) <= _MAX_UNWRAPPED_HEADER_WIDTH,
            overflow="fold",
        )
    for row in table.rows:
        rich_table.add_row(*(_to_rich_text(row[index]) for index in column_indices))
    return rich_table


def _partition_columns(table: ReportTable, console: Console) -> list[list[int]]:
    """Split a table that is wider than `console` into narrower tables, and return the column indices of each.

    Each one repeats the leading row label columns. A table that ends in free-text columns is never split, because that
    text can wrap.
    """

    def is_within_width(column_indices: list[int]) -> bool:
        unlimited = console.options.update_width(10_000)
        return Measurement.get(console, unlimited, _build_rich_table(table, column_indices)).maximum <= console.width

    all_indices = list(range(len(table.headers)))
    if table.trailing_text_column_count or is_within_width(all_indices):
        return [all_indices]
    parts = [all_indices[: table.label_column_count + 1]]
    for index in all_indices[table.label_column_count + 1 :]:
        if is_within_width([*parts[-1], index]):
            parts[-1].append(index)
        else:
            parts.append([*range(table.label_column_count), index])
    return parts


def _render_chart(panel: PlotPanel, width: int) -> list[Text]:
    """Draw the first six curves of `panel` as lines of text `width` characters wide, with axes and a legend."""
    styled_curves = list(zip(panel.curves, _MARKERS_AND_COLORS, strict=False))
    column_count = max(width - 12, 10)
    x_values = np.concatenate([curve.x for curve, _ in styled_curves])
    y_values = np.concatenate([curve.y for curve, _ in styled_curves])
    scale_x = np.log if panel.has_log_x_axis else np.asarray
    left, right = scale_x([x_values.min(), x_values.max()])
    bottom = y_values.min()
    top = max(y_values.max(), bottom + (0.01 * abs(bottom) or 1e-300))
    grid = [[Text(" ")] * column_count for _ in range(_CHART_HEIGHT)]
    for is_dotted_line in (True, False):  # the markers are drawn last, on top of all dotted lines
        for curve, (marker, color) in styled_curves:
            point_columns = np.rint((scale_x(curve.x) - left) / (right - left or 1) * (column_count - 1)).astype(int)
            columns = np.arange(point_columns[0], point_columns[-1], 2) if is_dotted_line else point_columns
            rows = np.rint((top - np.interp(columns, point_columns, curve.y)) / (top - bottom) * (_CHART_HEIGHT - 1))
            for row, column in zip(rows.astype(int), columns, strict=True):
                if is_dotted_line:
                    grid[row][column] = Text("·", color)
                else:
                    grid[row][_find_free_column(grid[row], column)] = Text(marker, color)
    lines = []
    for row, characters in enumerate(grid):
        y_tick = "       │" if row % 2 else f"{top - (top - bottom) * row / (_CHART_HEIGHT - 1):6.4g} ┤"
        lines.append(Text.assemble((y_tick, "dim"), *characters))
    first_tick, last_tick = (f"{x:.6g}" for x in (x_values.min(), x_values.max()))
    x_label = f"{panel.x_label}, log scale" if panel.has_log_x_axis else panel.x_label
    x_axis = first_tick + x_label.center(column_count - len(first_tick + last_tick)) + last_tick
    legend = Text("   ").join(
        Text(f"{marker} {escape_control_characters(curve.name)}", color) for curve, (marker, color) in styled_curves
    )
    return [*lines, Text(f"       └{'─' * column_count}\n        {x_axis}", "dim"), Text("        ") + legend]


def _find_free_column(characters: list[Text], column: int) -> int:
    """Return the index nearest to `column` in `characters`, one line of a text chart, that has no point marker.

    This keeps overlapping curves visible. Return `column` if there is no such index within two characters.
    """
    candidates = [column + offset for offset in (0, 1, -1, 2, -2) if 0 <= column + offset < len(characters)]
    return next((candidate for candidate in candidates if characters[candidate].plain in " ·"), column)
