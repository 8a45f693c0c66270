"""Detection of digit strings that are categories, not numbers."""

import pytest

from tests.helpers import FAULTS
from tests.tables.helpers import get_info, join_lines, load_column


@pytest.mark.parametrize(
    "cells", [["00562", "10115", "02290"], ["1,2", "2", "1,3", "3"], ["1,2,4", "2"], ["<30", ">30"], ["1", "2", ">2"]]
)
def test_codes_lists_and_ranges_load_as_categories(fecli, cells):
    assert load_column(cells).tolist() == cells


def test_numeric_option_overrides_code_detection(fecli):
    assert load_column(["007", "120"], numeric="x").tolist() == [7, 120]


@pytest.mark.parametrize("name", ["zeros-codes", "multi-select"])
def test_digit_codes_are_used_as_categorical_features(fecli, name):
    assert float(fecli("evaluate", FAULTS / f"{name}.csv").rows[0]["accuracy"]) > 0.95


def test_ambiguous_digit_pairs_are_resolved_by_decimal_mark_of_other_column(fecli):
    rows = [f"{cell};{row};{'ab'[row % 2]}" for row, cell in enumerate(["1,2", "1,3", "2"] * 10)]
    text = join_lines("x;n;class", *rows)
    assert "a list or a number" in fecli("info", stdin=text, code=1).err
    assert get_info(fecli, stdin=text.replace(";a", ",75;a"))["nominal"] == []
