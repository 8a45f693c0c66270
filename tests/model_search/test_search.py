import json

import numpy as np
import pandas as pd
import pytest

import fecli as api
from tests.helpers import FAULTS, make_blobs, write_csv
from tests.model_search.helpers import SMALL_SEARCH_FLAGS


def test_full_search_solves_monk_1(fecli):
    recommended, best = fecli("recommend monk-1 --tolerance 0").rows
    assert recommended | {"role": "best"} == best
    assert float(recommended["accuracy"]) > 0.95


def test_search_optimizes_requested_metric(fecli):
    y = (np.arange(1000) % 10 == 0).astype(int)
    write_csv("skewed.csv", np.random.default_rng(0).normal(size=(1000, 3)) + 0.7 * y[:, None], y)
    by_accuracy, by_balanced_accuracy = (
        json.loads(fecli(f"recommend skewed.csv {SMALL_SEARCH_FLAGS} --metric {metric} --format json").out)[0]
        for metric in ("accuracy", "balanced_accuracy")
    )
    assert by_balanced_accuracy["balanced_accuracy"] > by_accuracy["balanced_accuracy"]
    assert (
        by_balanced_accuracy["interval_low"]
        < by_balanced_accuracy["balanced_accuracy"]
        < by_balanced_accuracy["interval_high"]
    )


def test_search_uses_auc_for_imbalanced_classes(fecli):
    result = fecli("recommend", FAULTS / "imbalanced.csv", SMALL_SEARCH_FLAGS)
    assert float(result.rows[0]["auc"]) > 0.7
    assert "--metric auc" in result.rows[0]["command"]


def test_search_supports_sample_weights():
    X, y = make_blobs((150, 150), columns=3, separation=2)
    table = pd.DataFrame(X, columns=list("abc")).assign(w=1 + np.arange(300) % 3, label=y)
    assert api.recommend(table, weight="w").iloc[0].auc > 0.85


@pytest.mark.parametrize(("squares_per_side", "is_larger"), [(1, False), (12, True)])
def test_boost_capacity_increases_only_while_score_improves(squares_per_side, is_larger):
    X = np.random.default_rng(0).random((9000, 2))
    checkerboard = (squares_per_side * X).astype(int).sum(axis=1) % 2
    table = pd.DataFrame(X, columns=["a", "b"]).assign(height=(checkerboard + X[:, 0]).round(3))
    best = api.recommend(table, classifier="boost", tolerance=0).iloc[1]
    assert (best.classifier != "boost") == is_larger


def test_search_on_large_table_is_independent_of_jobs(fecli):
    X, y = make_blobs((3000, 2000, 1000), columns=4, separation=1.5)
    write_csv("data.csv", X.round(3), y)
    command = "recommend data.csv --classifier boost --tolerance 3"
    assert fecli(command, "--jobs 1").out == fecli(command, "--jobs 2").out
