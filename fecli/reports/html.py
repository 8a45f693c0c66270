"""Render a report as one self-contained HTML page, with embedded SVG plots."""

import base64
import platform
from collections.abc import Sequence
from html import escape
from importlib.metadata import version
from itertools import zip_longest

from fecli import __version__
from fecli.reports.plots import render_plot
from fecli.reports.report import Report, ReportCell, ReportTable, StyledText, get_cell_text

_STYLESHEET = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff; max-width: 64rem;
       margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.6rem } h2 { font-size: 1.05rem; margin: 2rem 0 .4rem }
.scroll { overflow-x: auto } img { max-width: 100%; margin: 1rem 0; display: block }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem; text-align: right; white-space: pre }
th { border-bottom: 2px solid #1c2128 } tbody tr:nth-child(even) { background: #f3f5f7 }
.text { text-align: left; white-space: normal; overflow-wrap: break-word }
.best { font-weight: 700; color: #005a9e } .good { color: #005a9e } .bad { color: #a84300 }
.dim, p { color: #57606a } p { margin: .4rem 0; font-size: .9rem }
p.lead { color: inherit; font-size: 1.1rem }
pre { background: #f3f5f7; padding: .7rem; border-radius: 4px; white-space: pre-wrap; overflow-wrap: anywhere }
td.bar { width: 18rem } td.bar div { height: .8rem; background: #0072b2; border-radius: 0 2px 2px 0 }
"""


def render_html(report: Report, command: str) -> str:
    """Return the page for `report`. Its last table lists the `command` line, run metadata and library versions."""
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "scikit-learn", "lightgbm"))
    versions = f"fecli {__version__}, Python {platform.python_version()}, {libraries}"
    metadata = {"command": command, **report.run_metadata, "versions": versions}
    metadata_table = ReportTable("Run metadata", ["", ""], list(metadata.items()), trailing_text_column_count=1)
    images = [
        f'<img alt="Plot of the results" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}">'
        for svg in (render_plot(plot, "svg") for plot in report.plots)
    ]
    meta_tags = '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    sections = [_render_section(table) for table in [*report.tables, metadata_table]]
    plot_index = 1 if report.tables and report.tables[0].summary_sentences else 0  # a summary precedes the plots
    body = "\n".join([_render_element("h1", report.title), *sections[:plot_index], *images, *sections[plot_index:]])
    return (
        f'<!doctype html>\n<html lang="en">\n<head>{meta_tags}{_render_element("title", report.title)}'
        f"<style>{_STYLESHEET}</style></head>\n<body>\n{body}\n</body>\n</html>\n"
    )


def _render_section(table: ReportTable) -> str:
    """Render `table` as HTML, with its heading, summary and notes."""

    def render_row(tag: str, cells: Sequence[ReportCell], bar: str = "") -> str:
        elements = (_render_element(tag, cell, table.is_text_column(index)) for index, cell in enumerate(cells))
        return f"<tr>{''.join(elements)}{bar}</tr>"

    head = f"<thead>{render_row('th', table.headers)}</thead>" if any(table.headers) else ""
    bars = [f'<td class="bar"><div style="width: {fraction:.1%}"></div></td>' for fraction in table.bar_fractions]
    body = "\n".join(render_row("td", row, bar) for row, bar in zip_longest(table.rows, bars, fillvalue=""))
    return "\n".join(
        [
            _render_element("h2", table.title),
            *(f'<p class="lead">{escape(sentence)}</p>' for sentence in table.summary_sentences),
            f'<div class="scroll"><table>{head}<tbody>\n{body}\n</tbody></table></div>' if table.headers else "",
            *(_render_element("p", note) for note in table.notes),
            f"<pre>{_render_element('code', table.command)}</pre>" if table.command else "",
        ]
    )


def _render_element(tag: str, content: ReportCell, is_left_aligned: bool = False) -> str:
    """Wrap the escaped `content` in an HTML `tag`, with CSS classes for its alignment and style."""
    css_classes = ["text"] if is_left_aligned else []
    if isinstance(content, StyledText):
        css_classes.append(content.style)
    attribute = f' class="{" ".join(css_classes)}"' if css_classes else ""
    return f"<{tag}{attribute}>{escape(get_cell_text(content))}</{tag}>"
