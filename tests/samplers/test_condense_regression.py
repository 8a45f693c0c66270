import pytest

import fecli as api
from tests.pipeline.helpers import make_regression_table


@pytest.mark.parametrize("outlier_count", [0, 5])
def test_condense_outperforms_random_sample_with_and_without_target_outliers(outlier_count):
    train, test = make_regression_table(8000, noise_std=1), make_regression_table(4000, 1, noise_std=1)
    train.loc[: outlier_count - 1, "price"] = 1e6
    scores = {}
    for sampler in ("condense", "random"):
        sample = api.sample(train, sampler=sampler, rows=300)
        scores[sampler] = api.evaluate(sample, test=test, learner="boost").r2[0]
    assert scores["condense"] > max(scores["random"], 0.65)
