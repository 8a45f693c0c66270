"""Excel and OpenDocument workbook input."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import fecli as api
from tests.helpers import assert_same_dataset, read_dataset
from tests.tables.helpers import PLOTS_HEADER, PLOTS_ROWS, READING_FIXTURES, get_info, write_lines


def test_read_workbook_requires_sheet_option_only_for_multiple_tables(fecli):
    write_lines(PLOTS_HEADER, *PLOTS_ROWS)
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on the survey"])

    def add_table(name):
        sheet = workbook.create_sheet(name)
        for row in [["Plots"], [], PLOTS_HEADER.split(","), *pd.read_csv("data.csv").to_numpy().tolist()]:
            sheet.append(row)
        workbook.save("workbook.xlsx")

    add_table("spring")
    assert_same_dataset(read_dataset("workbook.xlsx"), read_dataset("data.csv"))
    add_table("autumn")
    assert "--sheet" in fecli("info workbook.xlsx", code=1).err
    assert_same_dataset(read_dataset("workbook.xlsx", sheet="autumn"), read_dataset("data.csv"))


def test_read_ods_matches_csv(fecli):
    write_lines(PLOTS_HEADER, *PLOTS_ROWS)
    pd.read_csv("data.csv").to_excel("workbook.ods", index=False, engine="odf")
    assert_same_dataset(read_dataset("workbook.ods"), read_dataset("data.csv"))


def test_numeric_cells_are_not_reparsed_with_decimal_comma(fecli):
    sheet = pd.read_excel(READING_FIXTURES / "comma-one.xlsx", engine="openpyxl")
    loaded = api.load(READING_FIXTURES / "comma-one.xlsx")
    for name in loaded.attrs["features"]:
        np.testing.assert_array_equal(loaded[name], [2.5 if cell == "2,5" else cell for cell in sheet[name]])


@pytest.mark.parametrize("name", ["notes.xlsx", "cr.xlsx"])
def test_read_workbook_row_count_matches_pandas(fecli, name):
    assert get_info(fecli, READING_FIXTURES / name)["rows"] == len(
        pd.read_excel(READING_FIXTURES / name, engine="openpyxl")
    )


def test_merged_cells_repeat_their_value(fecli):
    workbook = openpyxl.Workbook()
    for row in [["A title"], ["site", "x", "class"], *(["ns"[row // 10], row % 7 / 2, row % 2] for row in range(20))]:
        workbook.active.append(row)
    for cell_range in ("A1:C1", "A3:A12", "A13:A22"):
        workbook.active.merge_cells(cell_range)
    workbook.save("workbook.xlsx")
    assert api.load("workbook.xlsx").site.tolist() == ["n"] * 10 + ["s"] * 10
