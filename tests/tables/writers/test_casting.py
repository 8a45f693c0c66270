"""Output preserves column types and values."""

import datetime
import json
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers import FAULTS
from tests.tables.helpers import WRITING_FIXTURES


@pytest.mark.parametrize(
    "name", ["far-date", "uuid", "offset-timestamp", "interval", "pattern-names", "pandas-filtered"]
)
def test_sample_preserves_parquet_values(fecli, name):
    path = FAULTS / f"{name}.parquet"
    fecli("sample -o out.parquet", path)
    assert pq.read_table("out.parquet").equals(pq.read_table(path, coerce_int96_timestamp_unit="us"))
    text = fecli("sample --format csv", path).out
    assert "b'" not in text
    assert ("9999-12-31" in text) == (name == "far-date")


def test_sample_preserves_parquet_column_types(fecli):
    frame = pl.DataFrame({"n": pl.Series([3, 1, 3, 2], dtype=pl.Int8), "b": [True, False] * 2, "class": list("abab")})
    frame.write_parquet("in.parquet")
    fecli("sample in.parquet -o out.parquet")
    assert pl.read_parquet("out.parquet").equals(frame)


def test_parquet_to_json_is_lossless_and_rejects_binary_columns(fecli):
    assert "'bin' contains bytes" in fecli("sample -o o.json", WRITING_FIXTURES / "types.parquet", code=1).err
    table = pq.read_table(WRITING_FIXTURES / "types.parquet").drop_columns("bin")
    pq.write_table(table, "in.parquet")
    fecli("sample in.parquet -o o.json")
    for actual, row in zip(json.loads(Path("o.json").read_text(), parse_float=Decimal), table.to_pylist(), strict=True):
        assert actual | {"f32": float(actual["f32"]), "ts": datetime.datetime.fromisoformat(actual["ts"])} == row


def test_extract_preserves_passthrough_and_target_column_types(fecli):
    fecli("extract --ignore u64,lst -o o.parquet", WRITING_FIXTURES / "types.parquet")
    input_table, output_table = pq.read_table(WRITING_FIXTURES / "types.parquet"), pq.read_table("o.parquet")
    assert all(output_table[name].equals(input_table[name]) for name in ("u64", "ts", "lst", "st", "bin", "class"))


@pytest.mark.parametrize("output_format", ["json", "jsonl"])
def test_nested_and_json_cells_are_written_as_standard_json(fecli, output_format):
    documents = pa.array(['{\r\n "NaN": "a NaN",\n "b": [NaN]\n}', None] * 4).cast(pa.json_())
    table = {"doc": documents, "list": [[1.5, float("nan")], None] * 4, "x": range(8), "class": list("ab" * 4)}
    pq.write_table(pa.table(table), "data.parquet")
    text = fecli("sample data.parquet --no-record --format", output_format).out
    records = json.loads(text) if output_format == "json" else list(map(json.loads, text.splitlines()))
    expected = [({"NaN": "a NaN", "b": [None]}, [1.5, None]), (None, None)] * 4
    assert [(record["doc"], record["list"]) for record in records] == expected


def test_copied_json_records_have_null_for_nan_and_reject_infinity(fecli):
    text = '{"x": NaN, "y": 1.10, "z": [0], "class": "a"}\n{"x": 2, "y": 2.20, "z": [1], "class": "b"}\n' * 4
    assert fecli("sample --no-record", stdin=text).out == text.replace("NaN", "null")
    assert "infinite value" in fecli("sample", stdin=text.replace("[1]", "[-Infinity]"), code=1).err


@pytest.mark.parametrize(("labels", "expected"), [(["0", "1"], [0, 1]), (["01", "02"], ["01", "02"])])
def test_sample_writes_labels_as_integers_only_if_lossless(fecli, labels, expected):
    text = "x,class\n" + "".join(f"{row}.5,{labels[row % 2]}\n" for row in range(8))
    fecli("sample -o sample.parquet", stdin=text)
    assert pq.read_table("sample.parquet")["class"].to_pylist() == expected * 4
