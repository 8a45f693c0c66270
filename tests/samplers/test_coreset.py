import io
import json

import numpy as np
import pandas as pd
import pytest

import fecli as api
from fecli import estimators
from tests.helpers import FAULTS, make_blobs
from tests.pipeline.helpers import make_rare_class_table

RARE_CLASS_PATH = FAULTS / "methods" / "rare.csv"


@pytest.mark.parametrize("row_count", [2, 7, 100, 3499])
def test_coreset_has_exact_size_verbatim_rows_and_weighted_class_proportions(fecli, row_count):
    flags = f"--sampler coreset --rows {row_count} --no-record"
    output = fecli("sample", RARE_CLASS_PATH, flags).out
    sample, table = pd.read_csv(io.StringIO(output)), pd.read_csv(RARE_CLASS_PATH)
    assert (len(sample), list(sample)) == (row_count, [*table, "fecli_weight"])
    assert {line.rpartition(",")[0] for line in output.splitlines()} <= set(RARE_CLASS_PATH.read_text().splitlines())
    class_fractions = sample.groupby("class").fecli_weight.sum() / row_count
    np.testing.assert_allclose(class_fractions, table["class"].value_counts(normalize=True).sort_index(), rtol=5e-4)
    assert output == fecli("sample", RARE_CLASS_PATH, flags, "--jobs 1").out


def test_coreset_outperforms_stratified_sample_five_times_larger():
    train, test = make_rare_class_table(30_000), make_rare_class_table(30_000, 1)

    def compute_log_loss(sampler, size):
        sample = api.sample(train, sampler=sampler, size=size)
        return api.evaluate(sample, test=test, classifier="boost", metric="log_loss").log_loss[0]

    assert compute_log_loss("coreset", 0.03) < compute_log_loss("stratified", 0.15)


def test_coreset_of_weighted_table_adds_one_weight_column_and_preserves_test_weights(fecli):
    make_rare_class_table(2000).assign(w=np.arange(2000) % 3 + 0.5).to_csv("data.csv", index=False)
    first_sample = fecli("sample data.csv --target label --weight w --sampler coreset --size 50% --holdout 20%").out
    result = fecli("sample --sampler coreset --size 50% --no-record", stdin=first_sample)
    second_sample = pd.read_csv(io.StringIO(result.out))
    test_rows = second_sample[second_sample.fecli_split == "test"]
    assert list(second_sample)[-3:] == ["w", "fecli_split", "fecli_weight"]
    assert (test_rows.fecli_weight == test_rows.w).all()
    assert "w" not in json.loads(fecli("info", stdin=first_sample).out)["features"]


def test_coreset_estimator_exposes_sample_weights():
    X, y = make_blobs((500, 40))
    sampler = estimators.Coreset(rows=60)
    _, labels = sampler.fit_resample(X, y)
    assert np.bincount(labels, sampler.sample_weight_) == pytest.approx(60 * np.bincount(y) / 540, rel=5e-4)


def test_coreset_of_skewed_weights_has_unbiased_weighted_mean():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 3))
    weights = np.exp(1.5 * X[:, 2])
    sampler = estimators.Coreset(rows=500).fit(X, rng.logistic(size=8000) < 2 * X[:, 0], sample_weight=weights)
    actual = np.average(X[sampler.sample_indices_, 2], weights=sampler.sample_weight_)
    assert actual == pytest.approx(np.average(X[:, 2], weights=weights), abs=0.025)


def test_condense_of_coreset_keeps_rare_class():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 4))
    y = (rng.logistic(size=10_000) < 1.5 * X[:, 0] - 5.5).astype(int)
    coreset = estimators.Coreset(rows=500)
    X_coreset, y_coreset = coreset.fit_resample(X, y)
    _, labels = estimators.Condense(rows=200).fit_resample(X_coreset, y_coreset, coreset.sample_weight_)
    assert labels.sum() >= 8
