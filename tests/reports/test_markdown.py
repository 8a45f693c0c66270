from fecli.io.result_serialization import escape_formula
from fecli.reports.markdown import render_markdown
from fecli.reports.report import Report, ReportTable


def test_formulas_and_mentions_are_escaped():
    assert [escape_formula(text) for text in ("\n=1", "＝1", " =1", "-1")] == ["'\n=1", "'＝1", "' =1", "-1"]
    assert "@name" not in render_markdown(Report("", [ReportTable("", ["a"], [["@name"]])]))
