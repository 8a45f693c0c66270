import polars as pl
import pytest

from fecli.tables.parsing.number_parser import infer_decimal_separator
from fecli.tables.readers.csv_sniffer import _detect_decimal_separator


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0.125", "12.5"], "."),
        (["1.234", "12.500"], None),
        (["0.5", "1.234.567", "2.345.678"], ","),
        (["0.5", "12,25", "13,75"], ","),
    ],
)
def test_detection_equals_the_full_vote(cells, expected):
    rows = [["x"], *([cell] for cell in cells)]
    assert _detect_decimal_separator("data", rows, "\t") == infer_decimal_separator(pl.Series(cells)) == expected
