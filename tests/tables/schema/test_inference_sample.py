"""Results are the same for files smaller and larger than the inference sample."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fecli.options.definitions import InputOptions
from fecli.tables.readers.format_detection import open_table
from fecli.tables.schema.inference_sample import draw_inference_sample
from tests.helpers import read_dataset
from tests.tables.helpers import get_info


def write_table(row_count, make_cell, trailing_cells, first_cell="1.5", note="plain"):
    """Write data.csv. Column x is `make_cell(row)`, except that its last 20 rows cycle through `trailing_cells`."""
    cells = [make_cell(row) for row in range(row_count - 20)] + [
        trailing_cells[row % len(trailing_cells)] for row in range(20)
    ]
    lines = [f"{first_cell},{row % 7},{cell},{note},{'ab'[row % 2]}" for row, cell in enumerate(cells)]
    Path("data.csv").write_text("\n".join(["w,n,x,note,class", *lines, ""]))


def write_table_with_unsampled_cell(cell):
    """Write `cell` to 3 rows, starting at one outside the inference sample, and return that row's index."""
    write_table(150_000, lambda row: row % 3, ["1"])
    lines = Path("data.csv").read_text().splitlines()
    row = np.setdiff1d(
        np.arange(70_000, 80_000), draw_inference_sample(open_table("data.csv", InputOptions())).row_indices
    )[0]
    lines[row + 1 : row + 4] = [f"1.5,1,{cell},plain,a"] * 3
    Path("data.csv").write_text("\n".join([*lines, ""]))
    return row


@pytest.fixture(params=[400, 150_000])
def row_count(request):
    return request.param


@pytest.mark.parametrize(
    ("make_cell", "trailing_cells", "is_categorical", "expected_last_cell"),
    [
        (lambda row: "", ["0.25", "0.75"], False, "0.75"),
        (lambda row: row % 50, ['"1,234.5"'], False, "1234.5"),
        (lambda row: row % 50, ['"12,5"'], False, "12.5"),
        (lambda row: row % 3, ["A1", "B2"], True, "B2"),
        (lambda row: "disk", ['5" disk'], True, r"'5\"\040disk'"),
    ],
    ids=["leading missing values", "thousands separator", "decimal comma", "letters", "unescaped quote"],
)
def test_column_kind_is_inferred_from_all_rows(
    fecli, row_count, make_cell, trailing_cells, is_categorical, expected_last_cell
):
    write_table(row_count, make_cell, trailing_cells, note='"two\nlines"')
    info = json.loads(fecli("info data.csv").out)
    assert (info["rows"], "x" in info["nominal"]) == (row_count, is_categorical)
    output = fecli("sample data.csv --format arff").out
    assert ("@attribute x numeric" in output) != is_categorical
    assert output.splitlines()[-1].split(",")[2] == expected_last_cell


@pytest.mark.parametrize("command", ["info", "sample --size 1%"])
@pytest.mark.parametrize(
    ("make_cell", "cell", "expected_message"),
    [
        (lambda row: "uv", '"u"v"w"', "text follows a closing"),
        (lambda row: row % 50 / 4, "1.2.3", "'1.2.3' is not a number"),
    ],
)
def test_invalid_cell_near_end_of_file_is_reported(fecli, row_count, command, make_cell, cell, expected_message):
    write_table(row_count, make_cell, [cell])
    message = fecli(command, "data.csv", code=1).err
    assert expected_message in message
    assert f"line {row_count - 18}:" in message


def test_rows_starting_with_zlib_magic_bytes_are_read_as_text(fecli, row_count):
    write_table(row_count, lambda row: row % 5, ["1"], first_cell="x^")
    assert json.loads(fecli("info data.csv").out)["rows"] == row_count


def test_repeated_header_error_reports_line_number(fecli, row_count):
    write_table(row_count, lambda row: row % 5, ["1"])
    assert (
        f"line {row_count + 2}: the header is repeated"
        in fecli("info", stdin=Path("data.csv").read_text() * 2, code=1).err
    )


@pytest.mark.parametrize(("cell", "expected_kind"), [("other", "nominal"), ('"12,5"', "numeric"), ("$4", "numeric")])
def test_cell_outside_inference_sample_triggers_reinference(fecli, cell, expected_kind):
    write_table_with_unsampled_cell(cell)
    assert read_dataset("data.csv").schema.table_schema.columns_by_name["x"].kind == expected_kind


@pytest.mark.parametrize(("cell", "command"), [("1e999", "info"), ("1,2", "info"), ("1,2", "sample --size 1%")])
def test_invalid_cell_outside_inference_sample_reports_line_number(fecli, cell, command):
    row = write_table_with_unsampled_cell(cell)
    assert f"line {row + 2}:" in fecli(command, "data.csv", code=1).err


def test_group_column_with_repeats_only_in_last_rows_propagates_through_pipe(fecli):
    rng = np.random.default_rng(0)
    user_ids = np.append(np.arange(150_000), 150_000 + rng.permutation(np.arange(300_000) // 10))
    frame = pd.DataFrame(
        {"user_id": user_ids, "x": rng.normal(size=180_000)[user_ids].round(4), "z": rng.random(450_000)}
    )
    frame.assign(label=rng.integers(2, size=180_000)[user_ids]).to_csv("data.csv", index=False)
    assert json.loads(fecli("info data.csv").out)["group"] == "user_id"
    assert get_info(fecli, stdin=fecli("sample data.csv --size 2%").out)["group"] == "user_id"
