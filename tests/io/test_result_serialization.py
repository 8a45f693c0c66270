"""Escaping of spreadsheet formulas and markup in results."""

import json

import numpy as np
import pandas as pd
import pytest

from fecli.io.result_serialization import escape_formula, unescape_formula
from tests.helpers import (
    make_blobs,
)

UNSAFE_LABELS = ["=1+1", "[red]x[/]", "\x1b[2Jz", "<b>$a_$|", "-1"]


@pytest.fixture
def unsafe_labels_csv(fecli):
    X, y = make_blobs((8,) * 5, separation=9)
    pd.DataFrame(X).add_prefix("x").assign(kind=np.array(UNSAFE_LABELS)[y]).to_csv("=data.csv", index=False)
    return "=data.csv"


def test_formulas_are_escaped_in_csv_results_but_not_in_data(fecli, unsafe_labels_csv):
    assert set(fecli("classify --holdout 50%", unsafe_labels_csv).get_column("actual")) == {"'=1+1", *UNSAFE_LABELS[1:]}
    assert fecli("evaluate --runs 1", unsafe_labels_csv).get_column("dataset") == ["'=data"]
    assert {
        row["actual"] for row in json.loads(fecli("classify --holdout 50% --format json", unsafe_labels_csv).out)
    } == set(UNSAFE_LABELS)
    assert (
        set(fecli("extract", unsafe_labels_csv).get_column("kind"))
        == set(fecli("sample", unsafe_labels_csv).get_column("kind"))
        == set(UNSAFE_LABELS)
    )


def test_markup_in_labels_is_escaped_in_table_html_and_markdown_results(fecli, unsafe_labels_csv):
    for command in ("evaluate", "info", "classify"):
        table = fecli(command, unsafe_labels_csv, "--format table").out
        assert "[red]x[/]" in table
        assert "\x1b" not in table
    page = fecli("evaluate --format html", unsafe_labels_csv).out
    assert "&lt;b&gt;$a_$|" in page
    assert "<b>" not in page
    assert r"&lt;b&gt;\$a\_\$\|" in fecli("evaluate --format markdown", unsafe_labels_csv).out


@pytest.mark.parametrize(
    ("labels", "prefix"),
    [
        (["+ve", "-ve", "-Kx0z", "-a_b-9", "+++", "+/-", "@name", "-1e+5"], ""),
        (["=1+1", "@SUM(A1)", "-2+3+cmd|x", "+1+1", "+HYPERLINK(A1)", "-Sheet!A1", "=A1"], "'"),
    ],
)
def test_only_formulas_are_escaped_in_predictions_and_results(fecli, labels, prefix):
    X, y = make_blobs((4,) * len(labels))
    pd.DataFrame(X).add_prefix("x").assign(label=np.array(labels)[y]).to_csv("data.csv", index=False)
    expected = [prefix + label for label in labels]
    assert set(fecli("classify data.csv --folds 2").get_column("actual")) == set(expected)
    assert list(map(escape_formula, labels)) == expected
    assert [unescape_formula(f"'{label}") for label in labels] == labels
