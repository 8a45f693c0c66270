"""Loading of test and inference data with the schema of the training data."""

import re

import numpy as np
import pandas as pd
import pytest

import fecli as api
from tests.helpers import CASES, FAULTS, make_blobs
from tests.tables.helpers import READING_FIXTURES, TREES_CSV, get_info, join_lines


def test_inference_loader_ignores_label_case_and_rejects_incompatible_data(fecli, tmp_path):
    command = "evaluate", CASES / "pair_train.csv", "--test -"
    assert fecli(*command, stdin=TREES_CSV.upper()).rows == fecli(*command, stdin=TREES_CSV).rows
    assert (
        "none of the training"
        in fecli(*command, stdin=TREES_CSV.replace("\n", "s\n").replace("kinds", "kind"), code=1).err
    )
    empty_column_text = re.sub(r"(?m)^[\d.]+", "", TREES_CSV)
    assert "only missing values in column 'length'" in fecli(*command, stdin=empty_column_text).err


@pytest.mark.parametrize(
    ("train_file", "test_file", "correct_count"),
    [
        ("bool-train", "bool-later-digits", 60),
        ("bool-train-digits", "bool-later-upper", 60),
        ("zeros-train", "zeros-later", 58),
    ],
)
def test_inference_loader_matches_alternative_value_spellings(fecli, train_file, test_file, correct_count):
    assert (
        f"{correct_count} of 60"
        in fecli("classify", FAULTS / f"{train_file}.csv", "--test", FAULTS / f"{test_file}.csv").err
    )


def test_inference_loader_matches_columns_and_categories_by_name(fecli):
    def predict(name):
        return fecli("classify", CASES / "pair_train.csv", "--test", CASES / f"pair_test_{name}.csv")

    reordered, unseen, unlabeled = map(predict, ["columns_reordered", "unseen_category", "unlabelled"])
    assert np.mean(np.array(reordered.get_column("actual")) == reordered.get_column("predicted")) >= 0.9
    assert len(unseen.rows) == len(unlabeled.rows) == 18
    assert "'peat'" in unseen.err
    assert "Accuracy" not in unlabeled.err


@pytest.mark.parametrize("name", ["people", "colours"])
def test_inference_loader_keeps_all_rows(fecli, name):
    fecli("classify --save m.json", READING_FIXTURES / f"{name}.csv")
    assert len(fecli("classify --model m.json", READING_FIXTURES / f"{name}-later.csv").rows) == 31


def test_inference_loader_skips_title_units_and_footer_lines(fecli):
    fecli("classify --save m.json", READING_FIXTURES / "people.csv")
    header, *rows = (READING_FIXTURES / "people-later.csv").read_text().splitlines()
    text = "\n".join(["Exported today", "", header, ",years,kEUR", *rows, "(31 rows)", ""])
    assert len(fecli("classify --model m.json", stdin=text).rows) == 31


def test_headerless_inference_data_keeps_first_row_and_training_decimal_mark(fecli):
    fecli(
        "classify --save m.json", stdin="".join(f"{row % 7},5;{'uv'[row % 2]};{'ab'[row % 2]}\n" for row in range(40))
    )
    assert len(fecli("classify --model m.json", stdin="1,234;new\n" + "2,345;u\n" * 9).rows) == 10


@pytest.mark.parametrize(("train_file", "test_file"), [("pct.xlsx", "pct.csv"), ("pct.csv", "pct.xlsx")])
def test_inference_loader_rejects_mix_of_fractions_and_percentages(fecli, train_file, test_file):
    assert (
        "fractions, as a spreadsheet"
        in fecli("evaluate", READING_FIXTURES / train_file, "--test", READING_FIXTURES / test_file, code=1).err
    )


def test_boolean_words_are_rejected_for_non_binary_numeric_column(fecli):
    fecli("classify --save m.json", READING_FIXTURES / "counts.csv")
    assert (
        "'yes' is not a number" in fecli("classify --model m.json", READING_FIXTURES / "counts-later.csv", code=1).err
    )


def test_model_schema_identifies_numeric_header(fecli):
    text = join_lines("400,410,1", *(f"{row}.5,{row % 7}.5,{row % 2}" for row in range(30)))
    assert get_info(fecli, stdin=text)["rows"] == 31
    fecli("classify --header --save m.json", stdin=text)
    assert len(fecli("classify --model m.json", stdin=text).rows) == 30


def test_totals_line_that_fits_model_schema_is_kept_as_row(fecli):
    text = join_lines("shop,x,y,class", *(f"{'pqr'[row % 3]},{row}.5,{row % 7},{'ab'[row % 2]}" for row in range(30)))
    fecli("classify --save m.json", stdin=text)
    assert get_info(fecli, stdin=text + "Total,9000.5,900,\n")["unlabelled"] == 0
    assert len(fecli("classify --model m.json", stdin=text + "Total,9000.5,900,\n").rows) == 31


def test_inference_loader_uses_missing_markers_saved_in_model(fecli):
    text = (CASES / "pair_train.csv").read_text().replace("\n1", "\nunknown,1,1,clay,oak\n1", 1)
    fecli("classify --missing unknown --save m.json", stdin=text)
    assert len(fecli("classify --model m.json", stdin=text).rows) == 31


@pytest.mark.parametrize("weight", ["n", "1"])
def test_weight_column_is_needed_only_in_labeled_test_rows(fecli, weight):
    X, y = make_blobs()
    table = pd.DataFrame({"n": 1 + np.arange(len(y)) % 3, "a": X[:, 0], "b": X[:, 1], "y": y})
    table.to_csv("train.csv", index=False)
    command = f"classify train.csv --weight {weight} --test test.csv --probabilities"
    expected = fecli(f"classify train.csv --weight {weight} --test train.csv --probabilities").get_column("p_0")
    for unlabeled in (table[["a", "b"]], table[["a", "b"]].assign(y=None)):
        unlabeled.to_csv("test.csv", index=False)
        assert fecli(command).get_column("p_0") == expected
    table.drop(columns="n").to_csv("test.csv", index=False)
    assert "test.csv has no column 'n'" in fecli(command, code=2).err


def test_column_options_must_agree_with_saved_model(fecli):
    X, y = make_blobs((20, 20), separation=10)
    table = pd.DataFrame(
        {"id": np.arange(40), "x": X[:, 0], "z": X[:, 1], "zone": ["n", "s"] * 20, "other": 1 - y, "y": y}
    )
    table.to_csv("data.csv", index=False)
    flags = "--target y --ignore id,other --use x --numeric x --nominal zone"
    fecli("classify data.csv --save model.json", flags)
    command = "classify data.csv --model model.json"
    assert fecli(command, flags).out == fecli(command).out
    assert fecli(command, "--target other").get_column("actual") == list(map(str, 1 - y))
    for flag, name in {"--ignore": "x", "--target": "x", "--use": "id", "--nominal": "x", "--numeric": "zone"}.items():
        assert f"{flag}: column '{name}'" in fecli(command, flag, name, code=2).err


def test_weights_of_test_file_are_read_for_model_of_weighted_sample(fecli):
    X, y = make_blobs((60, 60), separation=0.3)
    table = pd.DataFrame({"wt": 1 + np.arange(120) % 7, "a": X[:, 0], "b": X[:, 1], "y": y})
    table[::2].to_csv("train.csv", index=False)
    table[1::2].to_csv("test.csv", index=False)
    fecli("sample train.csv --weight wt --sampler coreset --rows 30 -o sample.csv")
    fecli("classify sample.csv --save model.json")
    predictions = api.classify("test.csv", model="model.json")
    is_correct = predictions.actual.astype(str) == predictions.predicted.astype(str)
    assert predictions.attrs["accuracy"] == pytest.approx(np.average(is_correct, weights=table.wt[1::2]))
