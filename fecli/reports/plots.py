"""Render plots with matplotlib. Series differ in marker, and in the colorblind-safe colors of Okabe and Ito."""

import io
import math
import warnings
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from fecli.core.arrays import get_evenly_spaced_indices
from fecli.messages import escape_control_characters
from fecli.reports.report import (
    ConfusionMatrixPlot,
    CriticalDifferencePlot,
    LinePlot,
    Plot,
    PlotPanel,
    ScatterPlot,
    format_weighted_count,
)

_MAX_FINE_TICK_RATIO = 100
"""A logarithmic axis of a smaller range has ticks between its powers of 10."""
_COLORS = ["#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000"]
_MARKERS = "osD^vPX*<>"
_RC_PARAMS: Any = {
    "font.size": 10,
    "axes.titlesize": 10.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,
    "svg.hashsalt": "fecli",
    "pdf.fonttype": 42,
}
_REPRODUCIBLE_METADATA = {"png": {"Software": None}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_MAX_SCATTER_POINTS = 4000


def render_plot(plot: Plot, image_format: str) -> bytes:
    """Render `plot` as a "png", "svg" or "pdf" image. Timestamps are omitted, so equal plots give equal bytes."""
    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings(action="ignore", category=UserWarning):
        figure = Figure(layout="constrained")
        match plot:
            case LinePlot():
                _draw_line_plot(figure, plot)
            case ScatterPlot():
                _draw_scatter_plot(figure, plot)
            case ConfusionMatrixPlot():
                _draw_confusion_matrix(figure, plot)
            case CriticalDifferencePlot():
                _draw_critical_difference_diagram(figure, plot)
        image = io.BytesIO()
        figure.savefig(image, format=image_format, dpi=160, metadata=_REPRODUCIBLE_METADATA[image_format])
    return image.getvalue()


def _truncate_label(text: str, max_length: int = 32) -> str:
    """Escape control characters in `text`, and shorten it to `max_length` characters with an ellipsis."""
    text = escape_control_characters(text)
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def _draw_line_plot(figure: Figure, plot: LinePlot) -> None:
    """Draw the panels in a grid with one legend. Curves with the same name get the same color and marker."""
    panels = plot.panels
    max_column_count = 3 if len(panels) < 12 else 4
    column_count = 2 if len(panels) == 4 else min(len(panels), max_column_count)
    row_count = math.ceil(len(panels) / column_count)
    figure.set_size_inches(max(6.4, 3.9 * column_count), 3.1 * row_count + 0.9)
    curve_names = dict.fromkeys(curve.name for panel in panels for curve in panel.curves)
    styles = dict(zip(curve_names, zip(cycle(_COLORS), cycle(_MARKERS)), strict=False))
    axes_by_group: dict[str, Axes] = {}
    legend: dict[str, Any] = {}
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(row_count, column_count, index + 1, sharey=axes_by_group.get(panel.y_axis_group))
        axes_by_group.setdefault(panel.y_axis_group, axes)
        _draw_panel(axes, panel, styles)
        if index % column_count == 0:
            axes.set_ylabel(f"{plot.y_label}, mean ± sd" if any(panel.curves[0].y_std) else plot.y_label)
        handles, labels = axes.get_legend_handles_labels()
        legend |= dict(zip(labels, handles, strict=True))
    figure.legend(
        legend.values(),
        legend.keys(),
        loc="outside lower center",
        ncols=min(len(legend), 4 if max(map(len, legend)) < 16 else 2 * column_count),
    )


def _draw_panel(axes: Axes, panel: PlotPanel, styles: dict[str, tuple[str, str]]) -> None:
    """Draw the curves and annotations of `panel`. `styles` maps each curve name to its (color, marker)."""
    for curve in panel.curves:
        color, marker = styles[curve.name]
        y = np.array(curve.y)
        axes.fill_between(curve.x, y - curve.y_std, y + curve.y_std, color=color, alpha=0.13, linewidth=0)
        label = _truncate_label(curve.name)
        axes.plot(curve.x, y, color=color, marker=marker, markersize=4, markevery=max(1, len(y) // 30), label=label)
    if panel.has_log_x_axis:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(lambda x, _: f"{x:,.10g}")
        axes.xaxis.set_minor_formatter("")
        x_min, x_max = axes.get_xlim()
        if x_max < _MAX_FINE_TICK_RATIO * x_min:
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    x_limits = axes.get_xlim()  # the annotations must not widen the axis
    for (name, (low, high)), hatch in zip(panel.shaded_x_ranges.items(), ["///", ".."], strict=False):
        axes.axvspan(low, high, facecolor="none", edgecolor="0.65", hatch=hatch, linewidth=0, label=name)
    for name, height in panel.horizontal_lines.items():
        axes.axhline(height, color=_COLORS[3], linestyle="--", label=name)
    for name, point in panel.highlighted_points.items():
        axes.plot(*point, "*", color="black", markersize=13, label=name)
    axes.set(xlim=x_limits, xlabel=panel.x_label, ylabel=panel.y_label, title=_truncate_label(panel.title, 60))
    axes.grid(alpha=0.25)


def _draw_scatter_plot(figure: Figure, plot: ScatterPlot) -> None:
    """Draw an evenly spaced subsample of the points by class. One-dimensional points get a jittered strip per class."""
    figure.set_size_inches(6.8, 4.6)
    axes = figure.add_subplot()
    row_indices = get_evenly_spaced_indices(len(plot.labels), _MAX_SCATTER_POINTS)
    points = plot.points[row_indices]
    labels = plot.labels[row_indices]
    unique_labels = np.unique(labels).tolist()
    is_strip_plot = points.shape[1] == 1
    names = [_truncate_label(plot.class_names[label]) if label >= 0 else "unlabeled" for label in unique_labels]
    marker_size = 16 if len(points) < 1000 else 7
    handles = []
    for index, (label, color, marker) in enumerate(zip(unique_labels, cycle(_COLORS), cycle(_MARKERS))):
        x = points[labels == label, 0]
        y = index + np.random.default_rng(0).uniform(-0.3, 0.3, len(x)) if is_strip_plot else points[labels == label, 1]
        handles.append(axes.scatter(x, y, marker_size, color, marker=marker, alpha=0.7, linewidths=0))
    y_label = "" if is_strip_plot else plot.axis_labels[1]
    axes.set(xlabel=plot.axis_labels[0], ylabel=y_label, title=_truncate_label(plot.title, 70))
    if plot.has_diagonal:
        center = float(points.mean())
        axes.axline((center, center), slope=1, color="0.4", linewidth=1)
    elif is_strip_plot:
        axes.set_yticks(range(len(names)), names)
    else:
        figure.legend(handles[:20], names[:20], loc="outside right upper", markerscale=1.8, title="class")


def _draw_confusion_matrix(figure: Figure, plot: ConfusionMatrixPlot) -> None:
    """Draw a confusion matrix as a heat map of row percentages (by actual class), annotated with counts.

    `plot.side_panels`, such as calibration and precision-recall curves, are drawn to its right.
    """
    counts = plot.counts
    names = [_truncate_label(name, 24) for name in plot.class_names]
    side_inches = min(3.6 + 0.36 * len(names), 14)
    subplot_count = 1 + len(plot.side_panels)
    figure.set_size_inches(subplot_count * side_inches + 1.4, side_inches)
    for subplot_number, panel in enumerate(plot.side_panels, 2):
        axes = figure.add_subplot(1, subplot_count, subplot_number)
        styles = zip(panel.curves, [(_COLORS[0], "o"), ("0.6", "")], strict=False)  # the model, then a reference line
        _draw_panel(axes, panel, {curve.name: style for curve, style in styles})
        axes.legend()
    axes = figure.add_subplot(1, subplot_count, 1)
    percentages = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    image = axes.imshow(percentages, cmap="Blues", vmin=0, vmax=100)
    figure.colorbar(image, label="% of the actual class", shrink=0.8)
    if len(names) <= 40:  # more labels would be illegible
        rotation: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if max(map(len, names)) > 6 else {}
        axes.set_xticks(range(len(names)), names, **rotation)
        axes.set_yticks(range(len(names)), names)
        for row, column in np.argwhere(counts).tolist():
            color = "white" if percentages[row, column] > 55 else "black"
            axes.text(
                column, row, format_weighted_count(counts[row, column]), ha="center", va="center", color=color, size=8
            )
    axes.set(xlabel="predicted", ylabel="actual", title=_truncate_label(plot.title, 70))


def _draw_critical_difference_diagram(figure: Figure, plot: CriticalDifferencePlot) -> None:
    """Draw Demšar's diagram of mean ranks, in which a bar joins methods that are not significantly different."""
    ranks = plot.mean_ranks
    method_count = len(ranks)
    left_count = math.ceil(method_count / 2)
    first_label_y = 0.6 + 0.35 * len(plot.cliques)
    figure.set_size_inches(7.2, min(1.3 + 0.3 * (left_count + first_label_y), 40))
    axes = figure.add_subplot()
    margin = 0.06 * method_count
    for index, (name, rank) in enumerate(zip(plot.method_names, ranks, strict=True)):
        is_left = index < left_count
        x = 1 - margin if is_left else method_count + margin
        y = first_label_y + (index if is_left else method_count - 1 - index)
        axes.plot([rank, rank, x], [0, y, y], color="0.25", linewidth=1, clip_on=False)
        axes.text(x, y, f" {_truncate_label(name, 40)} ({rank:.2f}) ", ha="right" if is_left else "left", va="center")
    for index, (first, last) in enumerate(plot.cliques):
        axes.plot([ranks[first], ranks[last]], [0.45 + 0.35 * index] * 2, color=_COLORS[0], linewidth=4, clip_on=False)
    axes.set(xlim=(1 - margin, method_count + margin), ylim=(first_label_y + left_count - 0.5, 0), yticks=[])
    axes.set_xticks(range(1, method_count + 1, math.ceil(method_count / 16)))
    axes.xaxis.tick_top()
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set(visible=True, bounds=(1, method_count))
    figure.suptitle(escape_control_characters(plot.title), size=10.5)
    figure.supxlabel("Mean rank; 1 is best. A bar joins methods that are not significantly different.", size=9)
