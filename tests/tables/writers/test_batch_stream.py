"""Passthrough columns in streamed output."""

import json
from pathlib import Path

import polars as pl
import pytest

from tests.helpers import CASES


def test_passthrough_identifier_is_written_to_every_output(fecli):
    for command in ("extract", "extract --format arff", "classify --holdout 90%"):
        assert "00103," in fecli(command, CASES / "csv_id_column_leaks_class.csv").out


def write_labeled_csv(name, labels):
    Path(name).write_text(
        "x,y,class\n" + "".join(f"{row * 7 % 5}.5,{row * 3 % 7}.5,{label}\n" for row, label in enumerate(labels))
    )


@pytest.mark.parametrize("output_format", ["json", "parquet"])
@pytest.mark.parametrize(("command", "column"), [("extract --fe pca", "class"), ("classify --folds 2", "actual")])
def test_integer_labels_are_written_as_integers(fecli, command, column, output_format):
    write_labeled_csv("data.csv", [0, 1] * 10)
    fecli(command, f"data.csv -o output.{output_format}")
    assert getattr(pl, f"read_{output_format}")(f"output.{output_format}")[column].to_list() == [0, 1] * 10


@pytest.mark.parametrize(("labels", "expected"), [([0, "", 2], [0, None, 2]), ([0, 1, "other"], ["0", "1", "other"])])
@pytest.mark.parametrize(("command", "column"), [("extract", "class"), ("classify", "actual")])
def test_labels_of_inference_data_are_integers_only_if_all_are(fecli, command, column, labels, expected):
    write_labeled_csv("train.csv", [0, 1] * 10)
    write_labeled_csv("new.csv", labels)
    fecli(command, "train.csv --save model.json")
    result = fecli(command, "--model model.json --format json", stdin=Path("new.csv").read_text())
    assert [record[column] for record in json.loads(result.out)] == expected


@pytest.mark.parametrize("labels", [[0, 1], ["0", "1"]])
def test_predictions_for_unlabeled_rows_have_type_of_training_labels(fecli, labels):
    pl.DataFrame({"x": [0.5, 9.5, 1.5, 8.5] * 5, "class": labels * 10}).write_parquet("train.parquet")
    fecli("classify train.parquet --save model.json")
    result = fecli("classify --model model.json --format json", stdin="x\n1.0\n9.0\n")
    assert [record["predicted"] for record in json.loads(result.out)] == labels
