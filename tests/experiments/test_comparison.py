import re

import numpy as np
import pandas as pd
import pytest
import scipy.stats

from tests.helpers import FAULTS


def test_compare_applies_corrected_t_test_to_sweep_trials(fecli):
    fecli("sweep vehicle glass --size 1 --fe pca,par,srda --runs 10 --trials trials.csv")
    trials = pd.read_csv("trials.csv").query("dataset == 'vehicle'")
    scores = {fe: group.to_numpy() for fe, group in trials.groupby("fe").accuracy}
    rows = [row for row in fecli("compare trials.csv").rows if row["dataset"] == "vehicle"]
    for row in rows:
        differences = scores[row["method"]] - scores[row["versus"]]
        t = differences.mean() / np.sqrt((1 / 10 + 169 / 677) * differences.var(ddof=1))
        assert float(row["p"]) == pytest.approx(2 * scipy.stats.t.sf(abs(t), 9))
    assert [row["verdict"] for row in rows] == ["cannot be told apart", "better", "better"]
    report = fecli("compare trials.csv --format table").out
    assert "significantly worse" in report
    assert "too few" in report


def test_runs_on_same_test_rows_are_not_tested_for_significance(fecli):
    table = fecli("sweep glass --test glass --size 1 --runs 5 --trials trials.csv --format table").out
    assert "~" not in table
    assert "One split" in fecli("compare trials.csv", code=1).err


def test_direction_of_difference_follows_test_statistic(fecli):
    path = FAULTS / "trials-ranks-against-test.csv"
    (row,) = [row for row in fecli("compare", path).rows if {row["method"], row["versus"]} == {"A", "B"}]
    assert (row["method"], row["verdict"]) == ("B", "better")
    assert re.search(r"^B .* best$", fecli("compare --format table", path).out.splitlines()[3])


def test_two_methods_skip_friedman_test(fecli):
    (row,) = fecli("compare", FAULTS / "trials-two-methods.csv").rows
    assert (row["verdict"], row["p_friedman"]) == ("better", "")


def test_tied_scores_give_exact_p_values(fecli):
    rows = fecli("compare", FAULTS / "trials-one-tie.csv").rows
    assert all((float(row["p"]) * 2**13).is_integer() for row in rows)
