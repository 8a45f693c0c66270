"""Detection of identifier, date and free-text columns."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import read_dataset
from tests.tables.helpers import (
    READING_FIXTURES,
    TREES_HEADER,
    TREES_ROWS,
    get_info,
    make_column_csv,
    write_arff,
    write_column_csv,
)


def evaluate_accuracy(fecli, *arguments):
    return float(fecli("evaluate --runs 5", *arguments).rows[0]["accuracy"])


@pytest.mark.parametrize(
    ("name", "make_cell"),
    [
        ("PassengerId", lambda row: row * 7 % 31),
        ("", lambda row: row * 7 % 31 * 5),
        ("n", lambda row: row * 7 % 30),
        ("stamp", lambda row: row * row),
        ("order_id", lambda row: row if row % 3 < 1 else f"A{row}"),
        ("order date", lambda row: 45_000 + row % 5),
        ("day", lambda row: f"{10 + row % 15}.03.2021"),
        ("who", lambda row: f"p{row}x"),
        ("seen", lambda row: f"2024-01-0{row % 3 + 1}"),
    ],
)
def test_identifier_and_date_columns_are_passthrough(write_input, fecli, name, make_cell):
    path = write_input(
        "\n".join([f"{name},{TREES_HEADER}", *(f"{make_cell(row)},{line}" for row, line in enumerate(TREES_ROWS))])
    )
    assert get_info(fecli, path)["ignored"] == [name or "column_1"]
    assert get_info(fecli, path, "--use 1")["ignored"] == []


def test_headerless_identifier_remains_passthrough_in_pipe(write_input, fecli):
    path = write_input("\n".join(f"{1_000_000 + row * 7919 % 28 * 13},{line}" for row, line in enumerate(TREES_ROWS)))
    assert get_info(fecli, stdin=fecli("sample --holdout 20%", path).out)["ignored"] == [
        "column_1",
        "fecli_split",
    ]


def test_account_number_is_identifier_but_sorted_measurement_is_feature(fecli):
    rows = [f"{row % 3},{20_000 + 700 * row},{100_000 + row * 7919 % 9973},{'ab'[row % 2]}" for row in range(40)]
    assert get_info(fecli, stdin="\n".join(["x,income,Account No,class", *rows]))["ignored"] == ["Account No"]


def test_id_suffix_marks_identifier_only_for_sequential_values(fecli):
    assert evaluate_accuracy(fecli, READING_FIXTURES / "amount-paid.csv") > 0.88
    sequential_ids = 5000 + np.random.default_rng(0).permutation(400)[:100]
    assert get_info(fecli, write_column_csv(sequential_ids, "custid", 1))["ignored"] == ["custid"]


@pytest.mark.parametrize("file_format", ["csv", "parquet", "json"])
def test_long_integer_ids_keep_full_precision(fecli, file_format):
    frame = pd.read_csv(READING_FIXTURES / "long-ids.csv")
    writers = {
        "csv": frame.to_csv,
        "parquet": frame.to_parquet,
        "json": lambda path, index: frame.to_json(path, orient="records"),
    }
    writers[file_format](f"data.{file_format}", index=False)
    assert len(set(read_dataset(f"data.{file_format}").groups)) == 60
    assert evaluate_accuracy(fecli, f"data.{file_format} --classifier knn") < 0.7
    assert fecli(f"extract data.{file_format} --format csv").get_column("user_id") == list(map(str, frame.user_id))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("key", [row * 37 % 101 for row in range(25)] * 8),
        ("key", [f"k{row}" for row in range(25)] * 8),
        ("comment", [f"seen by {row}" for row in range(25)] * 8),
    ],
    ids=["integers", "strings", "free text"],
)
def test_identifier_name_applies_only_to_high_cardinality_column(fecli, name, cells):
    assert get_info(fecli, "--group none", stdin=make_column_csv(cells, name))["ignored"] == [name]
    assert get_info(fecli, "--group none", stdin=make_column_csv(cells, "x"))["ignored"] == []
    assert get_info(fecli, "--group none", stdin=make_column_csv(cells[:4] * 50, name))["ignored"] == []


def test_identifier_column_accepts_mixed_numbers_and_text(fecli):
    cells = [*range(100, 160), "pending"]
    assert get_info(fecli, stdin=make_column_csv(cells, "order_id"))["ignored"] == ["order_id"]
    assert "is not a number" in fecli("info", stdin=make_column_csv(cells, "amount"), code=1).err


@pytest.mark.parametrize(("distinct_count", "expected_ignored"), [(30, ["who"]), (3, [])])
def test_arff_nominal_attribute_with_unique_values_is_identifier(fecli, distinct_count, expected_ignored):
    values = ",".join(f"p{value}" for value in range(distinct_count))
    path = write_arff(
        [f"who {{{values}}}", "x real"], [f"p{row % distinct_count},{row}.5,{'ab'[row % 2]}" for row in range(30)]
    )
    assert get_info(fecli, path)["ignored"] == expected_ignored


@pytest.mark.parametrize("name", ["mrn", "c0"])
@pytest.mark.parametrize(
    ("row_count", "has_collisions", "is_identifier"), [(1200, False, True), (1200, True, False), (200, False, False)]
)
def test_distinct_integers_are_identifier_only_if_collisions_are_expected(
    fecli, name, row_count, has_collisions, is_identifier
):
    """Among 90,000 values, n * (n - 1) / 180,000 collisions are expected: 8 in 1,200 rows, and 0.2 in 200."""
    rng = np.random.default_rng(0)
    values = 10_000 + rng.choice(90_000, row_count, replace=has_collisions)
    frame = pd.DataFrame({name: values, "x": rng.normal(size=row_count), "label": rng.choice(["a", "b"], row_count)})
    frame.to_csv("records.csv", index=False)
    assert (name in get_info(fecli, "records.csv")["ignored"]) == is_identifier


@pytest.mark.parametrize(("minimum", "is_date"), [(0, False), (44_000, True)])
def test_fractional_values_under_date_name_are_dates_only_in_date_range(fecli, minimum, is_date):
    values = np.random.default_rng(0).uniform(minimum, 45_000, 100).round(2)
    pd.DataFrame({"to_date": values, "x": np.arange(100) % 7, "label": ["a", "b"] * 50}).to_csv("t.csv", index=False)
    assert ("to_date" in get_info(fecli, "t.csv")["ignored"]) == is_date
