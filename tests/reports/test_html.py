from pathlib import Path

import pandas as pd

from fecli import __version__


def test_html_report_is_self_contained_and_has_provenance(fecli):
    fecli("sweep glass --runs 2 --seed 7 -o report.html --trials trials.csv")
    page = Path("report.html").read_text("utf-8")
    digest = pd.read_csv("trials.csv").data_digest[0]
    assert all(
        text in page
        for text in ("data:image/svg+xml", digest, f"fecli {__version__}", "fecli sweep glass --runs 2 --seed 7")
    )
    assert "http" not in page.split("base64")[0]
