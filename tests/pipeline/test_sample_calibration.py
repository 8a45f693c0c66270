"""A regressor that is fitted to a label-dependent sample is corrected on the rest of the training rows."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import fecli as api
from fecli.metrics.calibration import fit_regression_calibrator
from fecli.metrics.predictions import LabeledPredictions
from fecli.options.definitions import PipelineOptions
from fecli.pipeline.config import build_single_config
from fecli.pipeline.fit import fit_final_pipeline
from fecli.pipeline.sample_calibration import calibrate_regressor
from fecli.run_config import RunConfig
from fecli.samplers.base import Sample
from tests.helpers import read_dataset


def make_claims_table(row_count, seed=0):
    """Return three features and the target `paid`, which is mostly 0 and has a long tail."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3)).round(2)
    has_claim = rng.logistic(size=row_count) < X[:, 0] - 2
    return pd.DataFrame(X).add_prefix("x").assign(paid=(has_claim * rng.gamma(3, 100, row_count)).round(1))


def test_regressor_of_condensed_sample_predicts_mean_target_in_every_command(fecli):
    train, test = make_claims_table(3000), make_claims_table(6000, 1)
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    flags = "train.csv --sampler condense --size 20% --learner boost --test test.csv"
    y_pred = np.array(fecli("classify", flags, "--save model.json").get_column("predicted"), float)
    assert y_pred.mean() == pytest.approx(train.paid.mean(), rel=0.1)
    np.testing.assert_allclose(api.classify(test, model="model.json").predicted, y_pred, rtol=1e-4, atol=1e-3)
    for command in ("evaluate", "sweep --fe plain"):
        scores = fecli(command, flags, "--runs 1").rows[0]
        assert float(scores["r2"]) == pytest.approx(r2_score(test.paid, y_pred), abs=1e-4)


def test_regressor_of_representative_sample_is_not_calibrated(fecli):
    make_claims_table(500).to_csv("train.csv", index=False)
    fecli("classify train.csv --size 20% --save model.json")
    assert json.loads(Path("model.json").read_text())["calibration"] is None


@pytest.mark.parametrize(
    ("sampled_slope", "unsampled_slope", "expected"), [(0.5, 0.5, 0.5), (1, 0.5, 0.75), (2, 0.5, 1)]
)
def test_slope_departs_from_one_only_as_far_as_both_estimates(sampled_slope, unsampled_slope, expected):
    y_pred = np.tile([-1.0, 1.0], 2)
    y_true = 7 + y_pred * np.repeat([sampled_slope, unsampled_slope], 2)
    calibrator = fit_regression_calibrator(LabeledPredictions(y_true, y_pred), np.arange(4) >= 2)
    assert (calibrator.slope, calibrator.intercept) == pytest.approx((expected, 7))


@pytest.mark.parametrize(("sampled_rows", "is_calibrated"), [(range(50), True), (range(450, 500), False)])
def test_time_series_is_calibrated_only_if_latest_rows_benefit(tmp_path, sampled_rows, is_calibrated):
    x = np.random.default_rng(0).normal(size=500)
    pd.DataFrame({"x": x, "level": x + np.linspace(0, 3, 500)}).to_csv(tmp_path / "drift.csv", index=False)
    dataset = replace(read_dataset(tmp_path / "drift.csv"), times=np.arange(500.0))
    sample = Sample(np.array(sampled_rows))
    config = build_single_config(PipelineOptions(classifier="linear"), "plain")
    model = fit_final_pipeline(sample.to_dataset(dataset), config, RunConfig(metric="r2")).model
    calibrated = calibrate_regressor(model, dataset, sample, np.random.default_rng(0))
    assert (calibrated.calibration is not None) == is_calibrated
