"""Row counts behave as repeated rows, and the scale of other sample weights has no effect."""

from dataclasses import replace

import numpy as np
import pytest

from fecli.core.sample_weights import normalize_weights
from fecli.data.dataset import Feature
from fecli.pipeline.trainer import PipelineTrainer
from fecli.registry import EXTRACTORS, LEARNERS
from fecli.run_config import RunConfig
from fecli.splitting.quantile_bins import compute_quantile_bins
from tests.helpers import make_blobs, make_dataset

X, LABELS = make_blobs((80, 70), separation=0.8)
CLASSIFICATION = make_dataset(X, LABELS)
REGRESSION = replace(
    CLASSIFICATION, regression_targets=X[:, 0] * X[:, 1], schema=replace(CLASSIFICATION.schema, is_regression=True)
)
COUNTS = np.random.default_rng(0).integers(3, 9, len(X))


def fit_predict(dataset, learner, extractor="plain"):
    """Return the probabilities, or the predicted targets, of the distinct training rows."""
    methods = EXTRACTORS.parse_method(extractor), 0, LEARNERS.parse_method(learner)
    model = PipelineTrainer(dataset, RunConfig()).fit_pipeline(*methods)
    prediction = model.predict_rows(X, with_probabilities=not dataset.schema.is_regression)
    return prediction.y_pred if dataset.schema.is_regression else prediction.probabilities


@pytest.mark.parametrize("dataset", [CLASSIFICATION, REGRESSION], ids=["classification", "regression"])
@pytest.mark.parametrize("learner", ["boost:rounds=20", "svm", "linear", "tree:depth=3"])
def test_scale_of_relative_weights_has_no_effect(dataset, learner):
    expected = fit_predict(replace(dataset, weights=COUNTS / 7), learner, "srda")
    for weights in (COUNTS * 1e-7, COUNTS * 25_000.0):
        np.testing.assert_allclose(fit_predict(replace(dataset, weights=weights), learner, "srda"), expected, atol=2e-3)


@pytest.mark.parametrize("dataset", [CLASSIFICATION, REGRESSION], ids=["classification", "regression"])
@pytest.mark.parametrize(
    ("learner", "tolerance"), [("boost", 0.03), ("boost:leaf=60", 0.05), ("tree:leaf=30", 1e-9), ("svm", 1e-3)]
)
def test_row_counts_give_result_of_repeated_rows(dataset, learner, tolerance):
    expected = fit_predict(dataset.take_rows(np.repeat(np.arange(len(X)), COUNTS)), learner)
    actual = fit_predict(replace(dataset, weights=COUNTS.astype(float)), learner)
    assert np.abs(actual - expected).mean() < tolerance


@pytest.mark.parametrize(
    ("extractor", "learner", "is_repeated"), [("plain", "svm", False), ("pca", "knn", True), ("npar", "nb", True)]
)
def test_rows_are_repeated_only_for_methods_without_weight_support(extractor, learner, is_repeated):
    trainer = PipelineTrainer(replace(CLASSIFICATION, weights=COUNTS.astype(float)), RunConfig())
    data = trainer.get_preprocessed_data(EXTRACTORS.parse_method(extractor), LEARNERS.parse_method(learner))
    assert len(data.train_values) == (COUNTS.sum() if is_repeated else len(X))


def test_target_encoding_with_row_counts_matches_repeated_rows():
    features = (*REGRESSION.schema.features, Feature("shop", tuple(map(str, range(40)))))
    values = np.column_stack([X, np.arange(len(X)) % 40])
    schema = replace(REGRESSION.schema, features=features)
    trainer = PipelineTrainer(
        replace(REGRESSION, values=values, schema=schema, weights=COUNTS.astype(float)), RunConfig()
    )
    plain = EXTRACTORS.parse_method("plain")
    weighted = trainer.get_preprocessed_data(plain, LEARNERS.parse_method("linear"))
    repeated = trainer.get_preprocessed_data(plain, LEARNERS.parse_method("knn"))
    np.testing.assert_allclose(np.repeat(weighted.train_values, COUNTS, axis=0), repeated.train_values, atol=1e-9)


def test_quantile_bins_with_row_counts_match_repeated_rows():
    bins = compute_quantile_bins(X[:, 0], COUNTS.astype(float))
    np.testing.assert_array_equal(np.repeat(bins, COUNTS), compute_quantile_bins(np.repeat(X[:, 0], COUNTS)))


def test_normalize_weights_gives_every_class_a_minimum_mean():
    weights = np.array([0.5, 10, 20])
    np.testing.assert_allclose(normalize_weights(weights, np.array([1, 0, 0])), [0.1, 2, 4])
    np.testing.assert_allclose(normalize_weights(weights, np.array([0, 1, 0])), weights / weights.mean())
    np.testing.assert_allclose(normalize_weights(weights), weights / weights.mean())
