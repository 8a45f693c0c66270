"""Inference of the kind of a column that mixes numbers and text."""

import pytest

from tests.tables.helpers import get_info, make_column_csv, write_column_csv


@pytest.mark.parametrize("cells", [[*map(str, range(195, 211)), "207a"], ["9", "10", "11", "12"] * 4 + ["other"]])
def test_codes_and_grades_are_categorical(fecli, cells):
    """The target alternates by row, so an odd `len(cells)` gives each code both classes."""
    assert get_info(fecli, write_column_csv(cells))["nominal"] == ["x"]


@pytest.mark.parametrize("cell", ["12k", "oops"])
def test_unit_suffix_or_typo_in_integer_column_is_rejected(fecli, cell):
    assert "is not a number" in fecli("info", write_column_csv([*range(195, 210), cell]), code=1).err


@pytest.mark.parametrize(
    "non_numeric_cells", [["3,1,2"], [f"{letter}x-{letter}" for letter in "abcdefghijklmnopqrstuvwxy"]]
)
def test_list_cell_or_many_text_values_make_column_categorical(fecli, non_numeric_cells):
    numbers = list(map(str, range(1, 41)))
    assert get_info(fecli, "--group none", stdin=make_column_csv((numbers + non_numeric_cells) * 6))["nominal"] == ["x"]
    assert "is not a number" in fecli("info", stdin=make_column_csv([*numbers, "oops"] * 6), code=1).err


@pytest.mark.parametrize(("third_cell", "expected_categorical"), [("NA", ["x"]), ("1.5", [])])
def test_missing_markers_are_categories_in_column_without_numbers(fecli, third_cell, expected_categorical):
    assert get_info(fecli, stdin=make_column_csv(["None", "null", third_cell] * 10))["nominal"] == expected_categorical
