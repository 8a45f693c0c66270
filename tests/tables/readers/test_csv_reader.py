"""Quoted cells and column names in delimited text."""

import json
from pathlib import Path

import pytest

from tests.helpers import CASES, assert_same_dataset, read_dataset, read_in_chunks
from tests.tables.helpers import TREES_CSV, TREES_HEADER, TREES_ROWS


def test_read_csv_preserves_newlines_in_quoted_cells(write_input, fecli):
    text = (
        "\n".join(
            [f"note,{TREES_HEADER}", *(f'"line {row}\nand, ""more""",{line}' for row, line in enumerate(TREES_ROWS))]
        )
        + "\n"
    )
    assert_same_dataset(read_dataset(write_input(text)), read_dataset(CASES / "pair_train.csv"))
    assert fecli("sample", write_input(text)).out == text
    assert fecli("extract", write_input(text)).get_column("note")[29] == 'line 29\nand, "more"'


def test_duplicate_column_names_get_numeric_suffix(write_input):
    assert [f.name for f in read_dataset(write_input(TREES_CSV.replace("width", "length"))).schema.features] == [
        "length",
        "length_2",
        "mass",
        "soil",
    ]


@pytest.mark.parametrize("chunk_size", [7, 1 << 20])
@pytest.mark.parametrize("row_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("unquoted_note", ["plain", '5" disk'])
def test_sample_preserves_carriage_returns_in_quoted_fields(fecli, monkeypatch, chunk_size, row_end, unquoted_note):
    notes = [f"one\r\ntwo {row}\rthree\nfour" if row % 2 else unquoted_note for row in range(12)]
    fields = [note if note == unquoted_note else f'"{note}"' for note in notes]
    lines = ["x,note,class", *(f'{row * 7 % 12}.5,{field},"{"ab"[row % 2]}"' for row, field in enumerate(fields))]
    Path("data.csv").write_text(row_end.join([*lines, ""]), newline="")
    with read_in_chunks(monkeypatch, chunk_size):
        fecli("sample data.csv -o sample.csv")
        fecli("sample data.csv -o sample.json")
    assert Path("sample.csv").read_text(newline="") == "\n".join([*lines, ""])
    assert [record["note"] for record in json.loads(Path("sample.json").read_text())] == notes
