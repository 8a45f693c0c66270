"""Table output in each file format."""

import csv

import arff
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import CASES, assert_same_dataset, read_dataset
from tests.tables.helpers import WRITING_FIXTURES

SPECIAL_TEXT = st.text(st.sampled_from("abXY09 ,;'\"\\%{}?@=\t\n\x1bé雪"), min_size=1, max_size=6).filter(
    lambda text: text == text.strip() and text != "?"
)


@given(
    labels=st.lists(SPECIAL_TEXT, min_size=2, max_size=4, unique=True),
    names=st.lists(SPECIAL_TEXT, min_size=3, max_size=3, unique=True),
    numbers=st.lists(st.floats(-1e90, 1e90) | st.just(np.nan), min_size=6, max_size=6),
)
def test_csv_arff_round_trip_preserves_names_labels_and_numbers(fecli, labels, names, numbers):
    cells = [labels[row % len(labels)] for row in range(12)]
    with open("in.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([names, *zip(numbers * 2, cells[::-1], cells, strict=True)])
    options = {"target": names[2], "nominal": names[1:], "use": names[:1], "header": True, "delimiter": ","}
    flags = "--target 3 --nominal 2,3 --use 1 --header --delimiter ,"
    original = read_dataset("in.csv", **options)
    fecli(f"sample in.csv -o out.arff {flags}")
    fecli("sample out.arff -o again.arff")
    fecli("sample again.arff -o out.csv")
    for path in ("out.arff", "again.arff"):
        assert_same_dataset(read_dataset(path), original)
    assert_same_dataset(read_dataset("out.csv", header=True, delimiter=","), original)
    with open("again.arff", encoding="utf-8") as file:
        assert [row[2] for row in arff.load(file)["data"]] == cells


@pytest.mark.parametrize(
    "path",
    [
        path
        for path in sorted(CASES.glob("*.*"))
        if path.suffix != ".json"
        and not any(
            word in path.name for word in ("truncated", "unknown", "relational", "unlabelled", "instance_weights")
        )
    ],
    ids=lambda path: path.name,
)
def test_arff_output_is_readable_by_liac_arff(fecli, path):
    original = read_dataset(path)
    for command in ("sample --holdout 20%", "extract --holdout 20%"):
        fecli(command, path, "-o out.arff")
        with open("out.arff", encoding="utf-8") as file:
            loaded = arff.load(file)
        target_index = [name for name, _ in loaded["attributes"]].index(original.schema.target_name)
        assert [row[target_index] for row in loaded["data"]] == [
            original.schema.classes[label] for label in original.strata
        ]
        assert read_dataset("out.arff").schema.target_name == original.schema.target_name


def test_stale_parquet_metadata_is_dropped(fecli):
    fecli("extract --fe select:components=1 -o o.parquet", WRITING_FIXTURES / "from-spark")
    assert set(pq.read_schema("o.parquet").metadata) == {b"fecli"}


def test_unsupported_output_format_is_rejected(fecli):
    assert "Cannot write x.ods as ods" in fecli("sample glass -o x.ods", code=2).err


def test_date_feature_is_still_date_feature_in_arff(fecli):
    days = pd.date_range("2021-03-05", periods=60).strftime("%Y-%m-%d")
    pd.DataFrame({"day": days, "x": [1.5, 2.5, 4.5] * 20, "class": ["a", "b"] * 30}).to_csv("data.csv", index=False)
    fecli("sample data.csv --use day -o sample.arff")
    assert fecli("info sample.arff --format csv").out == fecli("info data.csv --use day --format csv").out
