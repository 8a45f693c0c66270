import numpy as np
import pandas as pd
import pytest

from tests.helpers import FAULTS


def test_joint_target_leakage_of_one_hot_columns_is_reported(fecli):
    (row,) = fecli("evaluate --classifier tree", FAULTS / "scores" / "one-hot-class.csv").rows
    assert row["giveaway"] == "crack,dent,scratch,stain"
    assert float(row["accuracy_without"]) < 0.75


@pytest.mark.parametrize("names", [["x", "z", "walk_in", "booked", "guests"], ["c0", "c1", "c2", "c3", "c4"]])
@pytest.mark.parametrize("noise_scale", [0, 0.05])
def test_exact_linear_target_is_reported_and_noisy_one_is_not(fecli, names, noise_scale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    y = X[:, 2] + 3 * X[:, 3] + 7 + noise_scale * rng.normal(size=200)
    X[:5, 2] = np.nan
    pd.DataFrame(np.column_stack([X, y]), columns=names).to_csv("data.csv", index=False)
    command = "evaluate data.csv --runs 2 --min r2=0.5"
    (row,) = fecli(command, code=0 if noise_scale else 3).rows
    if not noise_scale:
        assert set(row["giveaway"].split(",")) == set(names[2:4])
        assert float(row["r2_without"]) < 0.1
        fecli(command, "--use", row["giveaway"])
