"""The results of reproducing a paper: measurements, tables, plots and tested claims."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from fecli.experiments.experiment import ResultRecord
from fecli.options.definitions import InputOptions
from fecli.reports.report import Plot, Report, ReportCell, ReportTable, StyledText

PAPER_INPUT_OPTIONS = InputOptions(group="none", time="none")
"""Both papers split rows at random, so group and time columns are not detected."""

_DISPLAY_TERMS = {
    "points": "percentage points",
    "one point would count": "the claim requires 1",
    "is real": "is significant",
    "sets": "datasets",
    "unseen rows": "held-out rows",
    "on the rows that choose it": "when selected on the test rows",
    "no extraction": "plain (no extraction)",
    "under noise": "under feature noise",
    "wrong labels": "label noise",
}
"""Section titles, claims and evidence are values of the CSV/JSON output. Reports show them with these replacements."""


def to_display_text(text: str) -> str:
    """Replace short terms in `text` with their wording for reports, such as "points" with "percentage points"."""
    return re.sub(rf"\b({'|'.join(_DISPLAY_TERMS)})\b", lambda match: _DISPLAY_TERMS[match[0]], text)


@dataclass
class Reproduction:
    """A collector for the results of one paper's reproduction, as both records and report contents."""

    records: list[ResultRecord] = field(default_factory=list)
    """Every measurement and claim, for CSV/JSON output."""
    tables: list[ReportTable] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    run_metadata: dict[str, str] = field(default_factory=dict)
    _claim_rows: list[list[ReportCell]] = field(default_factory=list)

    def add_measurement(self, section: str, item: str, value: float, paper_value: float | None = None) -> None:
        """Record the reproduced `value` of `item` in the table titled `section`, with the published value if any."""
        self.records.append(
            {
                "kind": "figure",
                "section": section,
                "item": item,
                "ours": round(float(value), 6),
                "paper": paper_value,
                "verdict": None,
            }
        )

    def add_claim(self, claim: str, is_supported: object, evidence: str) -> None:
        """Record one of the paper's claims, whether the new results support it, and the numbers that decide that."""
        result = "holds" if is_supported else "does not hold"
        self.records.append(
            {"kind": "claim", "section": "claims", "item": claim, "ours": evidence, "paper": None, "verdict": result}
        )
        self._claim_rows.append(
            [to_display_text(claim), StyledText(result, "good" if is_supported else "bad"), to_display_text(evidence)]
        )

    def build_report(self, title: str, notes: Sequence[str]) -> Report:
        """Build a report of the collected tables and plots, followed by a table of the claims with `notes`."""
        tables = [replace(table, title=to_display_text(table.title)) for table in self.tables]
        claims_table = ReportTable(
            "The paper's claims", ["claim", "result", "evidence"], self._claim_rows, notes, trailing_text_column_count=2
        )
        return Report(title, [*tables, claims_table], self.plots, self.run_metadata)
