"""`sample` writes the selected input rows without changing any value."""

import json
from pathlib import Path

import arff
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import CASES, FUZZ_ROUNDS, make_blobs, write_csv
from tests.tables.helpers import WRITING_FIXTURES

FILE_FORMATS = ["csv", "tsv", "arff", "parquet", "json", "jsonl"]
TEXT_VALUES = st.text(st.sampled_from("xyzXé雪 ,;'\"\\%{}\n"), max_size=5).map(lambda text: f"w{text}w")
TEXT_FORMAT_STRATEGIES = {
    "integer": st.integers(-(10**14), 10**14),
    "float": st.floats(-1e90, 1e90),
    "text": TEXT_VALUES,
}
TYPED_FORMAT_STRATEGIES = TEXT_FORMAT_STRATEGIES | {
    "int64": st.integers(-(2**63), 2**63 - 1).map(lambda number: max(number, 1 - 2**63)),
    "boolean": st.booleans(),
    "digits": st.sampled_from(["007", "10", "", " 1.50", "NA"]),
    "list": st.lists(st.integers(0, 9) | st.none(), min_size=1, max_size=3),
}


def write_rows(rows, path):
    file_format = Path(path).suffix[1:]
    if file_format == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif file_format.startswith("json"):
        Path(path).write_text(json.dumps(rows) if file_format == "json" else "\n".join(map(json.dumps, rows)))
    else:
        pd.DataFrame(rows, dtype=object).to_csv(path, index=False, sep="\t" if file_format == "tsv" else ",")


def read_rows(path, template_row):
    """Return the rows as dicts. CSV, TSV and ARFF cells are cast to the types in `template_row`."""
    file_format = Path(path).suffix[1:]
    text = "" if file_format == "parquet" else Path(path).read_text("utf-8")
    if file_format == "parquet":
        return pq.read_table(path).to_pylist()
    if file_format.startswith("json"):
        return json.loads(text) if file_format == "json" else list(map(json.loads, text.splitlines()))
    if file_format == "arff":
        cells = arff.loads(text)["data"]
    else:
        cells = pd.read_csv(path, sep="\t" if file_format == "tsv" else ",", dtype=str).to_numpy().tolist()
    pairs = (zip(template_row.items(), row, strict=True) for row in cells)
    return [
        {name: None if pd.isna(cell) else type(template_value)(cell) for (name, template_value), cell in row}
        for row in pairs
    ]


@pytest.mark.parametrize(
    "name", ["csv_id_column_leaks_class.csv", "large_offset.csv", "csv_semicolon_decimal_comma.csv"]
)
def test_sample_copies_input_lines_verbatim(fecli, name):
    lines, sampled = (
        (CASES / name).read_text().splitlines(),
        fecli("sample --size 50%", CASES / name).out.splitlines(),
    )
    assert sampled == [line for line in lines if line in sampled]
    assert len(sampled) == 13


def test_rest_output_is_complement_of_sample(fecli, tmp_path):
    lines = write_csv("data.csv", *make_blobs()).read_text().splitlines()
    fecli("sample data.csv --rows 20 -o a.csv --rest b.csv")
    sampled, rest = ((tmp_path / name).read_text().splitlines() for name in ("a.csv", "b.csv"))
    assert len(sampled) == 21
    assert sorted(sampled + rest[1:]) == sorted(lines)


@settings(max_examples=3 * FUZZ_ROUNDS // 2)
@given(
    data=st.data(),
    input_format=st.sampled_from([name for name in FILE_FORMATS if name != "arff"]),
    output_format=st.sampled_from(FILE_FORMATS),
)
def test_sample_and_rest_partition_input_rows_exactly(fecli, data, input_format, output_format):
    strategies = (
        TYPED_FORMAT_STRATEGIES
        if {input_format, output_format} <= {"parquet", "json", "jsonl"}
        else TEXT_FORMAT_STRATEGIES
    )
    names = data.draw(st.lists(st.sampled_from(list(strategies)), min_size=1, unique=True))
    template_row = {"n": 0, **{name: data.draw(strategies[name]) for name in names}, "class": "a"}
    nullable_cells = st.fixed_dictionaries({name: strategies[name] | st.none() for name in names})
    rows = [template_row] + [{"n": n, **data.draw(nullable_cells), "class": "ab"[n % 2]} for n in range(1, 8)]
    write_rows(rows, f"in.{input_format}")
    input_flags = (
        "--header --skip-footer 0" if input_format in ("csv", "tsv") else "--ignore digits" * ("digits" in names)
    )
    fecli(f"sample in.{input_format} {input_flags} --size 50% -o a.{output_format} --rest b.{output_format}")
    actual = sorted(
        read_rows(f"a.{output_format}", template_row) + read_rows(f"b.{output_format}", template_row),
        key=lambda row: row["n"],
    )
    assert json.dumps(actual, sort_keys=True) == json.dumps(rows, sort_keys=True)


@pytest.mark.parametrize("file_format", ["json", "jsonl"])
def test_sample_preserves_json_records(fecli, file_format):
    fecli("sample --ignore mixed", WRITING_FIXTURES / "roundtrip.json", f"-o a.{file_format}")
    fecli("sample --ignore mixed", WRITING_FIXTURES / "roundtrip.json", "-o b.parquet")
    fecli(f"sample b.parquet -o b.{file_format}")
    expected = json.loads((WRITING_FIXTURES / "roundtrip.json").read_text())
    assert json.dumps(read_rows(f"a.{file_format}", None)) == json.dumps(expected)
    assert read_rows(f"b.{file_format}", None) == expected


def test_sample_preserves_named_pandas_range_index(fecli):
    fecli("sample --size 50% -o o.parquet", WRITING_FIXTURES / "range-index.parquet")
    actual = pd.read_parquet("o.parquet")
    pd.testing.assert_frame_equal(actual, pd.read_parquet(WRITING_FIXTURES / "range-index.parquet").loc[actual.index])
