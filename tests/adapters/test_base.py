import re

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import fecli as api
from tests.helpers import make_blobs


def test_different_estimator_objects_have_distinct_names():
    pipelines = [make_pipeline(StandardScaler(), SVC(C=cost)) for cost in (1, 2)]
    names = api.sweep("glass", size=1, fe="plain", runs=1, classifier=[*pipelines, SVC(C=2), "nb"])["classifier"]
    assert len(set(names)) == 4
    assert names[2] == "sklearn.svm.SVC:C=2"


def test_estimator_exception_reports_source_line_and_configuration(fecli, custom_module):
    message = fecli("sweep glass --classifier nb,custom.Broken --fe pca --size 50%", code=1).err
    assert re.search(r"custom.Broken failed in .*custom.py, line 11: KeyError: 'oops'", message)
    assert "--size 50% --fe pca" in message
    assert "run 0 of glass" in message


@pytest.mark.parametrize(
    ("scaler_request", "model_request"), [(True, True), (False, True), (None, True), (None, None), (None, "alias")]
)
def test_pipeline_gets_weights_under_metadata_routing(scaler_request, model_request):
    X, y = make_blobs()
    weights = np.random.default_rng(0).integers(1, 6, len(y))
    scaler = StandardScaler().fit(X, sample_weight=weights if scaler_request else None)
    expected = LogisticRegression().fit(scaler.transform(X), y, weights).predict_proba(scaler.transform(X))
    table = pd.DataFrame(X).add_prefix("x")
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=scaler_request),
            LogisticRegression().set_fit_request(sample_weight=model_request),
        )
        train = table.assign(fecli_weight=weights, y=y)
        actual = api.classify(train, classifier=pipeline, test=table, probabilities=True)
    np.testing.assert_allclose(actual.filter(like="p_"), expected, atol=1e-4)
