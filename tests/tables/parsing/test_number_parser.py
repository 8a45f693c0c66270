"""Parsing of formatted numbers, decimal marks and missing-value markers."""

import json
from pathlib import Path

import numpy as np
import pytest

import fecli as api
from tests.helpers import FAULTS, read_dataset
from tests.tables.helpers import TREES_CSV, join_lines, load_column, replace_cell, write_column_csv


@pytest.mark.parametrize("marker", ["", "?", "NA", "n/a", "NaN", "null", "#N/A", "None", "-"])
def test_default_missing_markers_parse_as_nan(write_input, marker):
    values = read_dataset(write_input(replace_cell(replace_cell(TREES_CSV, 2, 0, marker), 30, 0, marker))).values
    assert np.flatnonzero(np.isnan(values).any(axis=1)).tolist() == [0, 28]


def test_missing_option_adds_missing_marker(write_input):
    text = replace_cell(replace_cell(TREES_CSV, 30, 0, "unknown"), 29, 3, "unknown")
    assert np.isnan(read_dataset(write_input(text), missing="unknown").values).sum() == 2


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["12.5%", "3 %", "-1%"], [12.5, 3, -1]),
        (["$1,200.50", "-$3.00", "($4.25)", "$-1.00"], [1200.5, -3, -4.25, -1]),
        (["1.200,50 €", "3,25 €"], [1200.5, 3.25]),
        (["1.5", "(0.3)", "2.5-"], [1.5, -0.3, -2.5]),
        (["<0.02", "0.11", "> 9.5"], [0.02, 0.11, 9.5]),
        (["1.5", "#DIV/0!", "#WERT!", "2"], [1.5, np.nan, np.nan, 2]),
        (["1,5", "2,5", "3"], [1.5, 2.5, 3]),
    ],
)
def test_formatted_numbers_parse_to_values(fecli, cells, expected):
    np.testing.assert_array_equal(load_column(cells), expected)


@pytest.mark.parametrize(("cells", "expected_message"), [(["$1.50", "€2.50"], "mixes"), (["12%", "0.3"], "--numeric")])
def test_mixed_units_are_rejected(fecli, cells, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        load_column(cells)


@pytest.mark.parametrize(
    "name", ["percent", "below-limit-few", "below-limit-most", "excel-errors", "negatives-in-brackets"]
)
def test_formatted_number_conversion_is_reported(fecli, name):
    result = fecli("info", FAULTS / f"{name}.csv")
    assert "reading '" in result.err
    assert not {"moisture", "arsenic", "offset"} & {
        *json.loads(result.out)["nominal"],
        *json.loads(result.out)["ignored"],
    }


def test_single_digit_with_trailing_minus_parses_as_negative(fecli):
    assert api.load(write_column_csv(["2-", "12-", "30"])).x[:3].tolist() == [-2, -12, 30]


def test_decimal_comma_implies_period_as_thousands_separator(fecli):
    text = join_lines("x;amount;class", *["0,75;950;a", "2,5;1.200;b"] * 5)
    Path("data.csv").write_text(text)
    assert api.load("data.csv").amount[:2].tolist() == [950, 1200]
    assert "--decimal" in fecli("info", stdin=text.replace(",", ""), code=1).err


@pytest.mark.parametrize(("cell", "expected"), [("0,75", 1.234), ("0.75", 1234)])
def test_decimal_mark_is_detected_from_last_rows(fecli, cell, expected):
    rows = [f"{x};{'ab'[row % 2]}" for row, x in enumerate([*range(20)] * 20 + [cell, "1,234"])]
    Path("data.csv").write_text(join_lines("x;class", *rows))
    assert api.load("data.csv").x.iloc[-1] == expected
