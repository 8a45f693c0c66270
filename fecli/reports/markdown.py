"""Render a report as GitHub-flavored Markdown, such as for a CI job summary."""

import re

from fecli.reports.report import Report, ReportCell, StyledText, get_cell_text


def _escape_markdown(cell: ReportCell) -> str:
    """Escape Markdown, HTML, links and @mentions in the text of `cell`, and make it bold if its style is "best"."""
    text = get_cell_text(cell).strip().replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = re.sub(
        r"[\\`*\[\]|~$#!]|(?<!\w)_|_(?!\w)|__|:(?=//)", lambda match: "".join(f"\\{c}" for c in match[0]), text
    )
    text = text.replace("@", "@<!-- -->")  # a backslash would not stop GitHub from notifying @name
    return f"**{text}**" if isinstance(cell, StyledText) and cell.style == "best" and text else text


def render_markdown(report: Report) -> str:
    """Return the tables of `report` as Markdown. Plots are omitted."""
    paragraphs = []
    for table in report.tables:
        alignments = ["---" if table.is_text_column(index) else "---:" for index in range(len(table.headers))]
        rows = [
            list(map(_escape_markdown, table.headers)),
            alignments,
            *(list(map(_escape_markdown, row)) for row in table.rows),
        ]
        table_markup = ["\n".join(f"| {' | '.join(row)} |" for row in rows)] if table.headers else []
        paragraphs += [
            f"### {_escape_markdown(table.title)}",
            *map(_escape_markdown, table.summary_sentences),
            *table_markup,
            *map(_escape_markdown, table.notes),
        ]
        if table.command:  # Unlike a fence, an indented block cannot be closed by the command's own text.
            paragraphs.append(f"    {get_cell_text(table.command)}")
    return "\n\n".join(paragraphs) + "\n"
