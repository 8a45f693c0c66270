"""A table with integer weights is split and reported as the table with its rows repeated."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.helpers import FAULTS

COUNTED_PATH = FAULTS / "invariance" / "counted.csv"


def write_repeated_rows(table):
    table.loc[table.index.repeat(table.n)].drop(columns="n").to_csv("repeated.csv", index=False)


def get_report_figures(report):
    """Return the baseline, per-class metrics with intervals, and confusion matrix of a Markdown `report`."""
    return [line.split() for line in report.splitlines() if "baseline" in line or re.match(r"\| *(no|yes) ", line)]


@pytest.mark.parametrize("command", ["evaluate --runs 3", "evaluate --folds 3", "classify", "classify --folds 3"])
def test_frequency_table_gives_report_of_repeated_rows(fecli, command):
    write_repeated_rows(pd.read_csv(COUNTED_PATH))
    flags = "--classifier nb --format markdown --jobs 1"
    actual = get_report_figures(fecli(command, COUNTED_PATH, "--weight n", flags).out)
    assert len(actual) == 5
    assert actual == get_report_figures(fecli(command, "repeated.csv", flags).out)


@pytest.mark.parametrize("command", ["evaluate --runs 3", "sweep --runs 3 --size 1", "recommend --metric accuracy"])
def test_boost_learns_from_frequency_table(fecli, command):
    result = fecli(command, COUNTED_PATH, "--weight n --classifier boost --fe plain --jobs 1")
    assert float(result.rows[0]["accuracy"]) == pytest.approx(0.68, abs=0.03)


@pytest.mark.parametrize("flags", ["--fe select", "--threshold recall=0.8", "--classifier knn:k=auto"])
def test_inner_splits_of_frequency_table_match_repeated_rows(fecli, flags):
    write_repeated_rows(pd.read_csv(COUNTED_PATH))
    command = f"evaluate --runs 1 --jobs 1 {flags}"
    expected = float(fecli(command, "repeated.csv").rows[0]["accuracy"])
    assert float(fecli(command, COUNTED_PATH, "--weight n").rows[0]["accuracy"]) == pytest.approx(expected, abs=0.005)


def test_counts_of_distinct_rows_are_not_divided(fecli):
    """The labels are noise, so a tree scores above chance only if copies of a row are on both sides."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc"))
    table.assign(n=20, y=rng.choice(["no", "yes"], 200)).to_csv("table.csv", index=False)
    command = "evaluate table.csv --weight n --classifier tree --runs 4 --jobs 1"
    assert float(fecli(command).rows[0]["accuracy"]) < 0.65
    assert float(fecli(command, "--group none").rows[0]["accuracy"]) < 0.65


def test_time_split_counts_repeated_rows(fecli):
    table = pd.DataFrame({"t": range(40), "x": np.arange(40) % 7, "n": [1] * 32 + [16] * 8, "y": ["no", "yes"] * 20})
    table.to_csv("table.csv", index=False)
    assert len(fecli("classify table.csv --weight n --time t --holdout 20%").rows) == 2  # 32 of 160 copies


@pytest.mark.parametrize("command", ["evaluate --runs 3 --trials trials.csv --resume", "classify"])
def test_report_uses_relative_weights(fecli, command):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=200), "w": [4.5e-9, 0.5e-9] * 100, "y": ["no", "yes"] * 100})
    table.to_csv("table.csv", index=False)
    arguments = command, "table.csv --weight w --format markdown --jobs 1"
    report = fecli(*arguments).out
    assert float(re.search(r"baseline has an accuracy of ([\d.]+)%", report)[1]) == pytest.approx(90, abs=1.5)
    assert fecli(*arguments).out == report


def test_out_of_fold_output_has_each_counted_row_once(fecli):
    rows = fecli("classify --folds 3 --weight n", COUNTED_PATH).rows
    assert len(rows) == len(Path(COUNTED_PATH).read_text().splitlines()) - 1
