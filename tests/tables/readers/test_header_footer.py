"""Detection of extra header lines and footer lines."""

import openpyxl
import pytest

from tests.helpers import FAULTS, read_in_chunks
from tests.tables.helpers import CATEGORICAL_ROWS, PLOTS_HEADER, PLOTS_ROWS, get_info, join_lines, write_lines


@pytest.mark.parametrize(
    ("name", "row_count"),
    [
        ("survey-three-headers-words.csv", 90),
        ("units-row.csv", 120),
        ("totals-row-summed-label.csv", 120),
        ("sql-footer.csv", 120),
        ("table.xlsx", 120),
        ("table.csv.zip", 120),
    ],
)
def test_read_table_skips_extra_header_and_footer_lines(fecli, name, row_count):
    info = get_info(fecli, FAULTS / name)
    assert (info["rows"], len(info["classes"])) == (row_count, 2)
    assert len(fecli("sample", FAULTS / name).rows) == row_count


@pytest.mark.parametrize(
    ("header_lines", "footer_lines"),
    [
        ([",cm,%,,"], []),
        (["string,c,c,d,d", "meta,,,,class"], []),
        (["----,-----,--------,----,-----"], ["", "(60 rows affected)"]),
        ([], ["Total,2187.0,789.0,,30", "Mean,36.4,13.2,,0.5"]),
        ([], [",2187.0,789.0,,30"]),
        ([], ["Yhteensä,2187.0,789.0,,30"]),
        ([], ["", "Source: a survey of plots,,,,", "Note: in cm, rounded"]),
    ],
)
def test_skipped_header_and_footer_lines_are_reported(fecli, monkeypatch, header_lines, footer_lines):
    write_lines(PLOTS_HEADER, *header_lines, *PLOTS_ROWS, *footer_lines)
    with read_in_chunks(monkeypatch, 100):
        result = fecli("sample data.csv")
    assert result.out.splitlines() == [PLOTS_HEADER, *PLOTS_ROWS]
    assert result.err.count("line ") == len(list(filter(None, header_lines + footer_lines)))


@pytest.mark.parametrize("last_line", ["P060,31.5,1", "P060,3", "P06", "P060,31.5,12.25,cl"])
def test_truncated_last_row_is_rejected(fecli, last_line):
    assert "may be truncated" in fecli("info", write_lines(PLOTS_HEADER, *PLOTS_ROWS, last_line, end=""), code=1).err


def test_footer_line_between_rows_is_rejected(fecli):
    assert (
        "line 32"
        in fecli("info", write_lines(PLOTS_HEADER, *PLOTS_ROWS[:30], "(30 rows)", *PLOTS_ROWS[30:]), code=1).err
    )


@pytest.mark.parametrize("row", ["Total,31.5,12.25,clay,1", "P060,3100.5,12.25,silt,2", "P060,,,,"])
def test_atypical_first_and_last_rows_are_kept(fecli, row):
    assert get_info(fecli, write_lines(PLOTS_HEADER, row, *PLOTS_ROWS, row))["rows"] == 62


def test_skip_footer_option_overrides_detection(fecli):
    write_lines(PLOTS_HEADER, *PLOTS_ROWS, "Total,2187.0,789.0,,30")
    assert [get_info(fecli, "data.csv --skip-footer", count)["rows"] for count in "03"] == [61, 58]


def test_first_row_with_unique_categories_is_kept(fecli):
    assert get_info(fecli, "--header", stdin="u,v\ngreen,huge\n" + "red,big\nblue,small\n" * 20)["rows"] == 41


@pytest.mark.parametrize(("line", "row_count"), [("====,====", 30), ("green,huge", 31)])
def test_separator_line_below_header_is_skipped(fecli, line, row_count):
    assert (
        get_info(fecli, stdin=join_lines("colour,class", line, *(row.partition(",")[2] for row in CATEGORICAL_ROWS)))[
            "rows"
        ]
        == row_count
    )


def test_last_line_is_truncated_row_if_category_prefix_and_footer_otherwise(fecli):
    text = join_lines("colour,size,class", *CATEGORICAL_ROWS)
    assert "line 32" in fecli("info", stdin=text + "blu", code=1).err
    assert get_info(fecli, stdin=text + "END")["rows"] == 30


@pytest.mark.parametrize(
    ("lines", "row_count"),
    [(["d,d,d", ",,class"], 30), (["d,d,d", "meta,,class"], 30), (["d,d,d", "red,,maybe"], 31), ([",,maybe"], 31)],
)
def test_annotation_line_is_skipped_only_below_extra_header_line(fecli, lines, row_count):
    assert get_info(fecli, "--header", write_lines("color,size,sold", *lines, *CATEGORICAL_ROWS))["rows"] == row_count


def test_column_names_are_read_from_below_merged_group_names(fecli):
    workbook = openpyxl.Workbook()
    for row in [["Tree", None, "Site", None, "Output"], *(line.split(",") for line in [PLOTS_HEADER, *PLOTS_ROWS])]:
        workbook.active.append(row)
    workbook.active.merge_cells("A1:B1")
    workbook.active.merge_cells("C1:D1")
    workbook.save("data.xlsx")
    write_lines("Tree,Tree,Site,Site,Output", PLOTS_HEADER, *PLOTS_ROWS)
    for name in ("data.xlsx", "data.csv"):
        assert fecli("sample", name).out.splitlines() == [PLOTS_HEADER, *PLOTS_ROWS]
    assert "pass --skip with" in fecli("sample data.xlsx --skip 0").err


def test_units_do_not_replace_header_with_one_repeated_name(fecli):
    result = fecli("sample", write_lines("plot,size,size,soil,grade", "id,cm,%,type,code", *PLOTS_ROWS))
    assert result.out.startswith("plot,size,size,soil,grade\n")
    assert "pass --skip with" in result.err
