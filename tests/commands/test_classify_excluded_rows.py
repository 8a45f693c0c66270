import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize("is_regression", [True, False])
@pytest.mark.parametrize("time_flag", ["--time c0", "--time none"])
def test_folds_write_every_input_row(fecli, is_regression, time_flag):
    rng = np.random.default_rng(0)
    x = rng.normal(size=120)
    y = x + rng.normal(size=120)
    frame = pd.DataFrame({"c0": pd.date_range("2020-01-01", periods=120), "c1": x, "c2": 1})
    frame["c3"] = y if is_regression else np.where(y > 0, "a", "b")
    frame.loc[100, "c2"] = 0
    frame.loc[110, "c3"] = None
    frame.to_csv("data.csv", index=False)
    result = fecli("classify data.csv --folds 3 --weight c2", time_flag, "" if is_regression else "--probabilities")
    assert result.get_column("c0") == frame["c0"].astype(str).tolist()
    is_excluded = [value == "excluded" for value in result.get_column("fecli_split")]
    assert [value == "" for value in result.get_column("predicted")] == is_excluded
    assert is_excluded[100]
    assert is_excluded[110]
    assert is_excluded[0] == (time_flag == "--time c0")
    if not is_regression:
        assert [value == "" for value in result.get_column("p_a")] == is_excluded
        correct_count = sum(row["actual"] == row["predicted"] != "" for row in result.rows)
        assert f"{correct_count} of {is_excluded.count(False)} labeled rows" in result.err
