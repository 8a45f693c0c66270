from pathlib import Path


def test_recommendation_report_shows_trade_off_in_requested_metric(fecli):
    fecli("recommend breast-cancer --fe plain --classifier nb --metric auc --tolerance 0.1 -o report.html")
    page = Path("report.html").read_text()
    assert all(text in page for text in ("No smaller configuration is non-inferior", "AUC is", "<img"))
