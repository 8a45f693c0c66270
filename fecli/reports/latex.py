"""Render a report as LaTeX tables that use the booktabs package."""

import re
from collections import Counter
from collections.abc import Sequence

from fecli.reports.report import Report, ReportCell, ReportTable, StyledText, get_cell_text

_FLAG_PATTERN = re.compile(r" --([a-z])")
_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "#$%&_{}"},
        **{
            character: f"{{{character}}}" for character in "[]*`"
        },  # LaTeX would parse these as part of the preceding command
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "×": r"$\times$",
        "−": "$-$",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        "α": r"$\alpha$",
        "χ": r"$\chi$",
    }
)


def _escape_latex(cell: ReportCell) -> str:
    """Escape the text of `cell` for LaTeX, in bold if its style is "best"."""
    text = get_cell_text(cell).strip().translate(_ESCAPES).replace("--", "-{}-")
    return rf"\textbf{{{text}}}" if isinstance(cell, StyledText) and cell.style == "best" else text


def _describe_title(title: str) -> str:
    """Rewrite flags as words: "glass: --fe pca --classifier nb" gives "glass: extractor pca, classifier nb"."""
    words = _FLAG_PATTERN.sub(r", \1", title.replace(" --fe ", " --extractor "))
    return words.replace(":,", ":")


def _create_labels(tables: Sequence[ReportTable]) -> list[str]:
    """Return a distinct label for each of `tables`, from the ASCII letters and digits of its title."""
    counts: Counter[str] = Counter()
    labels = []
    for table in tables:
        name = "-".join(re.findall(r"[a-z0-9]+", _describe_title(table.title).lower())) or "table"
        counts[name] += 1
        labels.append(f"tab:{name}" if counts[name] == 1 else f"tab:{name}:{counts[name]}")
    return labels


def _render_table(table: ReportTable, label: str) -> list[str]:
    """Return the lines of a LaTeX table environment. The first note explains the figures, so it joins the caption."""
    caption_notes = table.notes[:1] if table.headers else []
    caption = " ".join([f"{_describe_title(table.title)}.", *caption_notes])
    notes = [
        rf"\par\noindent{{\footnotesize {_escape_latex(note)}}}"
        for note in [*table.summary_sentences, *table.notes[len(caption_notes) :], table.command]
        if note
    ]
    if not table.headers:
        return [_escape_latex(table.title), *notes]
    alignments = "".join("l" if table.is_text_column(index) else "r" for index in range(len(table.headers)))
    header, *rows = (" & ".join(map(_escape_latex, row)) + r" \\" for row in [table.headers, *table.rows])
    return [
        r"\begin{table}[htbp]",
        r"\centering\small\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{_escape_latex(caption)}}}",
        rf"\label{{{label}}}",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
        *notes,
        r"\end{table}",
    ]


def render_latex(report: Report) -> str:
    """Return the tables of `report` as a LaTeX fragment. Plots are omitted."""
    tables = map(_render_table, report.tables, _create_labels(report.tables), strict=True)
    paragraphs = [r"% Needs \usepackage{booktabs}.", *map("\n".join, tables)]
    return "\n\n".join(paragraphs) + "\n"
