import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize("class_count", [2, 3])
def test_saved_boost_model_predicts_same_as_fitted_model(fecli, class_count):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=3000).round(2), "few": rng.integers(40, size=3000)})
    frame["many"] = rng.integers(300, size=3000)
    frame["class"] = (frame.few + (frame.x > 0) + (frame.many % 4 == 0)) % class_count
    frame.loc[::9, "x"] = None
    frame.to_csv("data.csv", index=False)
    flags = "--nominal few,many --group none --classifier boost:rounds=20 --holdout 20% --probabilities"
    expected = fecli("classify data.csv --save model.json", flags).out
    assert fecli("classify data.csv --jobs 1", flags).out == expected
    split_table = fecli("sample data.csv --nominal few,many --group none --holdout 20%").out
    assert fecli("classify --model model.json --probabilities", stdin=split_table).out == expected
