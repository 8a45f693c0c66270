import numpy as np
import pandas as pd

from fecli import api


def test_interval_of_doubling_gain_contains_the_gain_of_least_squares():
    row_count = 2000
    column_count = 150
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    y = X.sum(axis=1) / np.sqrt(column_count) + rng.normal(size=row_count)
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    summary = api.recommend(table, fe="plain", classifier="linear", holdout="20%", tolerance=0).iloc[0]

    def compute_expected_r2(train_row_count):
        return 100 * (1 - (1 + column_count / (train_row_count - column_count)) / 2)

    expected_gain = compute_expected_r2(2 * row_count) - compute_expected_r2(row_count)
    assert summary["doubling_gain_low"] < expected_gain < summary["doubling_gain_high"] < 10
