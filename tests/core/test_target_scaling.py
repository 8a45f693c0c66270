"""Regressors do not depend on the offset and scale of their target."""

import numpy as np
import pandas as pd
import pytest

from fecli.core.target_scaling import standardize_target


@pytest.mark.parametrize("learner", ["boost:rounds=20", "tree:leaf=5", "svm", "linear", "knn"])
def test_saved_regressor_follows_target_offset_and_scale(fecli, learner):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 2)), columns=["a", "b"])
    codes = rng.integers(60, size=400)
    frame["shop"] = [f"s{code}" for code in codes]
    y = 2 * frame.a + codes % 3 + rng.normal(0, 0.3, 400)
    predictions = []
    for offset, scale in [(0, 1), (1e8, 1), (2_460_000, 0.01), (0, 1e-9), (0, 1e50)]:
        frame.assign(y=offset + scale * y).to_parquet("data.parquet")
        fecli(f"classify data.parquet --target y --group none --learner {learner} --save m.json")
        result = fecli("classify data.parquet --model m.json")
        predictions.append((np.array(result.get_column("predicted"), float) - offset) / scale)
    assert np.corrcoef(predictions[0], y)[0, 1] > 0.8
    assert np.abs(np.array(predictions) - predictions[0]).mean(axis=1).max() < 0.01


def test_constant_target_is_standardized_to_zeros():
    standardized, center, scale = standardize_target(np.full(7, 0.1), None)
    assert (standardized.tolist(), center, scale) == ([0] * 7, 0.1, 1)
