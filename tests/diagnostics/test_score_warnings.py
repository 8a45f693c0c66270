"""Warnings about scores that target leakage, train-test overlap or range drift make unreliable."""

import json
import re

import pytest

from tests.helpers import FAULTS, make_blobs, write_csv


@pytest.mark.parametrize(("file_name", "column"), [("leak-amount.csv", "paid"), ("leak-finer-category.csv", "stage")])
def test_target_leakage_reports_column_and_score_without_it(fecli, file_name, column):
    path = FAULTS / file_name
    (row,) = fecli("evaluate", path).rows
    (row_without_column,) = fecli("evaluate", path, "--ignore", column).rows
    assert (row["giveaway"], row["accuracy_without"]) == (column, row_without_column["accuracy"])
    assert json.loads(fecli("info", path).out)["giveaway"] == [column]
    for command in ("evaluate --format html", "sweep --runs 2 --format table", "classify --format markdown"):
        assert "target leakage" in " ".join(fecli(command, path).out.split())


@pytest.mark.parametrize("dataset_name", ["glass", "breast-cancer", "waveform"])
def test_train_test_overlap_is_reported_and_fails_quality_gate(fecli, dataset_name):
    fecli(f"sample {dataset_name} --size 70% -o train.csv --rest test.csv")
    fecli("classify train.csv --classifier tree --save m.json")
    for source in ("train.csv", dataset_name):
        assert "training rows" in fecli(f"classify {source} --model m.json --min-accuracy 0.5", code=3).err
    assert "training rows" not in fecli("classify test.csv --model m.json --min-accuracy 0.5").err
    fecli("evaluate train.csv --test train.csv --min-accuracy 0.1", code=3)
    fecli("evaluate train.csv --test test.csv --min-accuracy 0.1")


def test_range_drift_warning_names_rescaled_columns(fecli):
    X, y = make_blobs((100, 100))
    write_csv("train.csv", X[:150], y[:150])
    write_csv("test.csv", X[150:], y[150:])
    write_csv("rescaled.csv", X[150:] * [1, 100, 1, 100, 1], y[150:])
    fecli("classify train.csv --fe pca --save m.json")
    for command in ("classify --model m.json", "extract --model m.json", "evaluate train.csv --test"):
        assert re.search(r"'x1', 'x3' .*training range", fecli(command, "rescaled.csv").err)
        assert "range" not in fecli(command, "test.csv").err
