"""The format-independent description of a report: its tables and plots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from fecli.core.arrays import Floats, Ints
from fecli.messages import escape_control_characters


def format_weighted_count(count: float) -> str:
    """Format a weighted number of rows, such as "1,200" or "3.4"."""
    return f"{count:,.1f}".removesuffix(".0")


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage with one decimal and no percent sign: 0.912 gives "91.2"."""
    return f"{100 * fraction:.1f}"


@dataclass(frozen=True)
class StyledText:
    """The text of a table cell, with a style that each renderer maps to a color or font weight."""

    text: str
    style: str
    """One of "best", "good", "bad" and "dim"."""


type ReportCell = str | StyledText


def get_cell_text(cell: ReportCell) -> str:
    """Return the text of a table cell, with control characters escaped."""
    return escape_control_characters(cell if isinstance(cell, str) else cell.text)


@dataclass(frozen=True, eq=False)
class Curve:
    """A named line in a plot."""

    name: str
    x: Sequence[float]
    y: Sequence[float]
    """In display units, so a fractional metric is a percentage."""
    y_std: Sequence[float] = (0,)
    """The standard deviation at each point, drawn as a band. The default draws none."""


@dataclass(frozen=True, eq=False)
class PlotPanel:
    """One subplot: its curves and annotations. The annotations are keyed by their legend labels."""

    title: str
    x_label: str
    curves: list[Curve]
    shaded_x_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    horizontal_lines: Mapping[str, float] = field(default_factory=dict)
    y_axis_group: str = ""
    """Panels with the same value share their y axis."""
    has_log_x_axis: bool = False
    y_label: str = ""
    highlighted_points: Mapping[str, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class LinePlot:
    """A grid of panels with a common y label and legend."""

    panels: list[PlotPanel]
    y_label: str = "accuracy %"


@dataclass(frozen=True, eq=False)
class ScatterPlot:
    """Points colored by class. One-dimensional points are drawn as a strip plot."""

    points: Floats
    """Shape (row_count, 1) or (row_count, 2)."""
    labels: Ints
    """The index into `class_names` of each point. A negative label marks an unlabeled row."""
    class_names: Sequence[str]
    axis_labels: Sequence[str]
    title: str
    has_diagonal: bool = False
    """Whether to draw the line y = x."""


@dataclass(frozen=True, eq=False)
class ConfusionMatrixPlot:
    """A confusion matrix, drawn as a heat map."""

    counts: Floats
    """Indexed by [true label, predicted label]."""
    class_names: Sequence[str]
    title: str
    side_panels: Sequence[PlotPanel] = ()
    """Panels to the right of the matrix, such as the calibration curve."""


@dataclass(frozen=True, eq=False)
class CriticalDifferencePlot:
    """Demšar's critical difference diagram of the methods' mean ranks."""

    method_names: Sequence[str]
    mean_ranks: Sequence[float]
    """In ascending order."""
    cliques: Sequence[tuple[int, int]]
    """The first and last index of each range of methods that are not significantly different."""
    title: str


type Plot = LinePlot | ScatterPlot | ConfusionMatrixPlot | CriticalDifferencePlot


@dataclass(frozen=True, eq=False)
class ReportTable:
    """A titled table with notes below it. Without `headers`, only its title, summary and notes are rendered."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[ReportCell]]
    notes: Sequence[str] = ()
    label_column_count: int = 1
    """The number of leading text columns. They are repeated if a wide table is split."""
    trailing_text_column_count: int = 0
    terminal_chart: PlotPanel | None = None
    """A chart that is drawn in characters below the table, on a terminal only."""
    summary_sentences: Sequence[str] = ()
    """The conclusion, shown above the table."""
    command: str = ""
    """A command line that follows the notes, to be copied."""
    bar_fractions: Sequence[float] = ()
    """For a ranking: the length of each row's bar, from 0 to 1. Only the HTML page draws them."""

    def is_text_column(self, column_index: int) -> bool:
        """Return whether a column holds left-aligned text, as opposed to right-aligned numbers."""
        return not self.label_column_count <= column_index < len(self.headers) - self.trailing_text_column_count


@dataclass(frozen=True, eq=False)
class Report:
    """The tables and plots of one command."""

    title: str
    tables: list[ReportTable]
    plots: list[Plot] = field(default_factory=list)
    run_metadata: Mapping[str, str] = field(default_factory=dict)
    """The seed, dataset digests and other reproducibility details, which the HTML page lists."""

    def with_footer(self, footer: str | None) -> Report:
        """Return a copy of the report with the text `footer` as its last line, or the report itself if it is None."""
        return self if footer is None else replace(self, tables=[*self.tables, ReportTable(footer, [], [])])
