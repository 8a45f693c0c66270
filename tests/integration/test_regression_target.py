"""Workflows on tables with a regression target, or without a target."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fecli as api
from fecli.registry import EXTRACTORS, SAMPLERS
from tests.helpers import FAULTS, read_dataset
from tests.pipeline.helpers import make_regression_table


@pytest.mark.parametrize(
    ("target_name", "make_value", "flags", "expected_task"),
    [
        pytest.param("price", lambda row: row % 17 / 4, "", "number", id="floats"),
        pytest.param("price", lambda row: f"${row % 17}.50", "", "number", id="currency"),
        pytest.param("count", lambda row: int(row**0.7), "", "number", id="counts"),
        pytest.param("letter", lambda row: row % 26, "", "class", id="26_integer_codes"),
        pytest.param("grade", lambda row: row % 5, "", "class", id="5_integer_codes"),
        pytest.param("grade", lambda row: row % 5, "--numeric grade", "number", id="numeric_override"),
        pytest.param("price", lambda row: row % 17 / 4, "--nominal price", "class", id="nominal_override"),
        pytest.param("class", lambda row: row % 17 / 4, "", "number", id="many_floats_named_class"),
        pytest.param("class", lambda row: row % 5 / 4, "", "class", id="few_floats_named_class"),
        pytest.param("price", lambda row: row % 17 / 4, "--target none", None, id="no_target"),
    ],
)
def test_task_is_inferred_from_target_and_propagates_through_pipe(fecli, target_name, make_value, flags, expected_task):
    table = f"x,{target_name}\n" + "".join(f"{row * 7 % 13 / 2},{make_value(row)}\n" for row in range(260))
    assert json.loads(fecli("info", flags, stdin=table).out)["task"] == expected_task
    sample = fecli("sample --rows 12", flags, stdin=table).out
    assert json.loads(fecli("info", stdin=sample).out)["task"] == expected_task


def test_inferred_regression_target_is_logged_and_identifier_is_rejected_as_target(fecli):
    assert "regression target" in fecli("info", FAULTS / "methods" / "number.csv").err
    table = "x,n\n" + "".join(f"{row % 7}.5,{row}\n" for row in range(50))
    assert "--target none" in fecli("info", stdin=table, code=1).err


def test_table_without_target_supports_only_unsupervised_methods(fecli):
    make_regression_table(200).to_csv("data.csv", index=False)
    for sampler in ("random", "kdtree"):
        assert len(fecli(f"sample data.csv --target none --sampler {sampler} --size 10%").rows) == 20
    for extractor in ("pca", "lpp"):
        features = fecli(f"extract data.csv --target none --fe {extractor}:components=2 --no-record --save m.json").out
        assert features == fecli("extract data.csv --model m.json --no-record").out
        assert features.startswith(f"{extractor}_1,{extractor}_2\n")
    for command in ("evaluate", "extract --fe par", "sample --sampler coreset --size 10%"):
        assert "needs a target column" in fecli(command, "data.csv --target none", code=2).err


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("evaluate --classifier nb", "Use linear"),
        ("evaluate --fe par --alpha 1", "without --alpha"),
        ("sweep-alpha", "without --alpha"),
        ("evaluate --metric auc", "'r2'"),
        ("evaluate --min-accuracy 0.5", "--min r2="),
        ("classify --probabilities", "is a regression target"),
        ("evaluate --classifier sklearn.naive_bayes.GaussianNB", "is a classifier"),
        ("evaluate --classifier linear:prior=equal", "class priors"),
    ],
)
def test_classification_options_are_rejected_for_regression_target(fecli, command, expected_message):
    assert expected_message in fecli(command, "concrete", code=2).err


def test_sweep_resume_compare_and_reports_support_regression(fecli):
    command = "sweep concrete --size 1 --fe plain --learner linear,sklearn.tree.DecisionTreeRegressor"
    command += " --metric rmse --runs 8 --trials t.csv"
    result = fecli(command)
    assert [(row["accuracy"], float(row["r2"]) > 0.5) for row in result.rows] == [("", True)] * 2
    assert fecli(command, "--resume").out == result.out
    assert fecli("compare t.csv").rows[0]["method"].endswith("Regressor")
    report = fecli("evaluate concrete --format table --plot p.png").out
    assert "Predicted vs. actual" in report
    assert "predicts the mean" in report
    assert Path("p.png").stat().st_size > 10_000
    assert "npar" in fecli("sweep --sampler kdtree-strat --fe npar --runs 2 concrete --format table").out


def test_shuffled_regression_target_scores_at_baseline_in_sweep_and_pipe(fecli):
    frame = make_regression_table(1000)
    frame.assign(price=frame.price.sample(frac=1, random_state=0).to_numpy()).to_csv("noise.csv", index=False)
    flags = f"--sampler {','.join(SAMPLERS.class_loaders)} --fe plain,pca,par --size 30% --runs 2"
    assert max(map(float, fecli("sweep noise.csv", flags).get_column("r2"))) < 0.02
    sample = fecli("sample noise.csv --sampler condense --size 30% --holdout 30%").out
    for extractor in EXTRACTORS.class_loaders:
        features = fecli(f"extract --fe {extractor}", stdin=sample).out
        assert float(fecli("evaluate", stdin=features).rows[0]["r2"]) < 0.02


def test_groups_time_series_and_target_leakage_are_detected_for_regression():
    frame = make_regression_table(600)
    group_indices = np.arange(600) // 6
    grouped = frame.iloc[group_indices].assign(x0=frame.x0.to_numpy(), who=[f"w{index}" for index in group_indices])
    assert read_dataset(grouped, target="price").split_constraints.group_column == "who"
    assert read_dataset(frame.cumsum()).split_constraints.is_blocked
    assert api.evaluate(frame.assign(tax=frame.price * 0.2), target="price", runs=2).giveaway[0] == "tax"


def test_target_missing_in_every_second_row_is_trainable():
    x = np.random.default_rng(0).normal(size=200_000)
    table = pd.DataFrame({"x": x, "y": np.where(np.arange(len(x)) % 2, 2 * x, np.nan)})
    assert len(api.sample(table, rows=100)) == 100
