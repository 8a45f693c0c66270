"""A column with the user's own split or folds decides the training and test rows in every command."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import PredefinedSplit, cross_val_predict, cross_val_score
from sklearn.naive_bayes import GaussianNB

import fecli as api
from tests.helpers import make_blobs

ROW_COUNT = 120
X, Y = make_blobs((60, 60), columns=3, separation=3)
FOLDS = np.random.default_rng(0).integers(1, 4, ROW_COUNT)
LABELS = np.where(FOLDS == 1, "TEST", "Train")


def write_table(split_values, path="data.csv"):
    """Write a table whose last column, c4, has `split_values`, and whose target, c3, precedes it."""
    frame = pd.DataFrame(X, columns=["c0", "c1", "c2"]).assign(c3=np.array(["a", "b"])[Y], c4=split_values)
    frame.to_csv(path, index=False)
    return frame


def score_with_sklearn(train_mask, test_mask):
    return GaussianNB().fit(X[train_mask], Y[train_mask]).score(X[test_mask], Y[test_mask])


def get_accuracy(result):
    (record,) = result.rows
    assert record["split"] == "given"
    return float(record["accuracy"])


@pytest.mark.parametrize("flags", ["--split c4", ""])
def test_train_and_test_labels_are_the_split(fecli, flags):
    write_table(LABELS)
    assert get_accuracy(fecli(f"evaluate data.csv {flags}")) == pytest.approx(score_with_sklearn(FOLDS > 1, FOLDS == 1))


@pytest.mark.parametrize(
    ("labels", "train_folds"),
    [(["test", "val", "train"], [3]), (["validation", "train", "train"], [2, 3]), (["test", "excluded", "train"], [3])],
)
def test_validation_and_excluded_rows_are_not_fitted(fecli, labels, train_folds):
    write_table(np.array(labels)[FOLDS - 1])
    expected = score_with_sklearn(np.isin(FOLDS, train_folds), FOLDS == 1)
    assert get_accuracy(fecli("evaluate data.csv")) == pytest.approx(expected)


def test_fold_numbers_match_sklearn(fecli):
    frame = write_table(FOLDS)
    expected = cross_val_score(GaussianNB(), X, Y, cv=PredefinedSplit(FOLDS)).mean()
    assert get_accuracy(fecli("evaluate data.csv --split c4")) == pytest.approx(expected)
    predictions = cross_val_predict(GaussianNB(), X, frame["c3"], cv=PredefinedSplit(FOLDS))
    assert fecli("classify data.csv --split c4").get_column("predicted") == predictions.tolist()
    assert api.evaluate(frame, split="c4")["accuracy"].item() == pytest.approx(expected)


@pytest.mark.parametrize("split_values", [LABELS, FOLDS], ids=["labels", "folds"])
@pytest.mark.parametrize("command", ["sample --size 100%", "extract --fe plain"])
@pytest.mark.parametrize("extension", ["csv", "parquet", "arff"])
def test_split_is_stored_with_the_output(fecli, split_values, command, extension):
    write_table(split_values)
    fecli(f"{command} data.csv --split c4 -o output.{extension}")
    expected = get_accuracy(fecli("evaluate data.csv --split c4"))
    assert get_accuracy(fecli(f"evaluate output.{extension}")) == pytest.approx(expected)


@pytest.mark.parametrize("split_values", [LABELS, FOLDS], ids=["labels", "folds"])
@pytest.mark.parametrize(
    "arguments",
    [
        *(
            f"{command} {flag}"
            for command in ("evaluate", "classify")
            for flag in ("--folds 3", "--holdout 20%", "--test data.csv")
        ),
        "sample --size 50% --holdout 20%",
        "recommend --holdout 20%",
        "evaluate --use c4",
    ],
)
def test_conflicting_options_are_usage_errors(fecli, split_values, arguments):
    write_table(split_values)
    assert "--split" in fecli(f"{arguments} data.csv --split c4", code=2).err


@pytest.mark.parametrize(
    ("split_values", "flags"), [(LABELS, "--use c4"), (np.where(FOLDS == 1, "train", "bus"), ""), (FOLDS, "")]
)
def test_other_columns_stay_features(fecli, split_values, flags):
    write_table(split_values)
    assert "c4" in json.loads(fecli(f"info data.csv --target c3 --format json {flags}").out)["features"]


@pytest.mark.parametrize("split_values", [np.where(FOLDS == 1, "bus", "train"), np.where(FOLDS == 1, "1", "train"), 1])
def test_invalid_split_values_are_rejected(fecli, split_values):
    write_table(split_values)
    assert "--split" in fecli("evaluate data.csv --split c4", code=1).err
