from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from fecli.data.dataset import Feature
from fecli.pipeline import trainer
from fecli.pipeline.trainer import PipelineTrainer
from fecli.registry import EXTRACTORS, LEARNERS
from fecli.run_config import RunConfig
from tests.helpers import make_blobs, make_dataset
from tests.pipeline.helpers import write_weighted_table

NATIVELY_WEIGHTED_METHODS = [
    *((extractor, "nb") for extractor in ("plain", "pca", "par", "srda", "reda")),
    *(("plain", name) for name in ("nb:density=gaussian", "nb:density=weka", "svm", "svm:kernel=linear", "linear")),
    ("plain", "tree:depth=2"),
    ("plain", "sklearn.linear_model.RidgeClassifier"),
]
ROW_REPEATING_METHODS = [("npar", "knn"), ("lfda", "boost"), ("lpp", "tree"), ("nca", "nb")]


def make_mixed_dataset():
    """Return a dataset with numeric features, missing values and one categorical feature."""
    X, y = make_blobs((40, 30, 30))
    X[::9, 1] = np.nan
    dataset = make_dataset(np.column_stack([X, np.arange(100) % 7 % 3]), y)
    features = (*dataset.schema.features[:-1], Feature("kind", ("a", "b", "c")))
    return replace(dataset, schema=replace(dataset.schema, features=features))


@pytest.mark.parametrize(("extractor", "classifier"), NATIVELY_WEIGHTED_METHODS + ROW_REPEATING_METHODS)
def test_integer_weights_are_equivalent_to_repeated_rows(extractor, classifier):
    dataset = make_mixed_dataset()
    weights = np.random.default_rng(0).integers(1, 5, len(dataset))
    methods = EXTRACTORS.parse_method(extractor), 0, LEARNERS.parse_methods(classifier, "")[0]

    def fit_predict(training_data):
        model = PipelineTrainer(training_data, RunConfig()).fit_pipeline(*methods)
        return model.predict_rows(dataset.values, with_probabilities=True).probabilities

    weighted = replace(dataset, weights=weights.astype(float))
    repeated = dataset.take_rows(np.repeat(np.arange(len(dataset)), weights))
    np.testing.assert_allclose(fit_predict(weighted), fit_predict(repeated), atol=2e-3)


@pytest.mark.parametrize(
    "flags", ["--classifier knn", "--fe npar", "--classifier sklearn.neighbors.KNeighborsClassifier"]
)
def test_method_without_weight_support_rejects_fractional_weights(fecli, flags):
    write_weighted_table(np.linspace(0.5, 2, 30), "fecli_weight")
    assert "does not support sample weights" in fecli("evaluate data.csv --runs 1", flags, code=2).err
    fecli("evaluate data.csv --runs 1 --ignore-weights", flags)


def test_sweep_fits_one_encoder_per_distinct_sample(fecli, monkeypatch):
    fit_encoder = Mock(wraps=trainer.fit_encoder)
    monkeypatch.setattr(trainer, "fit_encoder", fit_encoder)
    fecli("sweep ionosphere --sampler random,stratified --size 50%,100% --classifier nb,knn --runs 1")
    assert fit_encoder.call_count == 3
