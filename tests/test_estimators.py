"""The scikit-learn estimators."""

import inspect
import io
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import fecli as api
from fecli import estimators
from tests.helpers import make_blobs, write_csv

WEIGHT_CHECK = "check_sample_weight_equivalence_on_dense_data"
WEIGHT_CHECK_FAILURE_REASONS = {
    "NCA": "The check shuffles the rows, and the gradient steps depend on their order.",
    "SVM": "The check shuffles the rows, and the solver's stopping point depends on their order.",
    "SVMRegressor": "The check shuffles the rows, and the solver's stopping point depends on their order.",
    "Select": "Features are scored on held-out rows. A weighted row stays in one fold, while its repeats need not.",
}


@pytest.mark.parametrize("name", estimators.__all__)
def test_estimator_passes_sklearn_checks(name):
    expected_failures = (
        {WEIGHT_CHECK: WEIGHT_CHECK_FAILURE_REASONS[name]} if name in WEIGHT_CHECK_FAILURE_REASONS else {}
    )
    results = check_estimator(getattr(estimators, name)(), expected_failed_checks=expected_failures, on_skip=None)
    assert {result["status"] for result in results} <= {"passed", "skipped", "xfail"}


@pytest.mark.parametrize(
    ("name", "method_name"), [("NCA", "transform"), ("SVM", "predict_proba"), ("SVMRegressor", "predict")]
)
def test_sample_weights_equal_repeated_rows_without_shuffling(name, method_name, monkeypatch):
    monkeypatch.setattr(estimators, "calibrate_margins", lambda model, *_: model)  # Its folds depend on the row count.
    rng = np.random.default_rng(0)
    X = rng.random((15, 30))
    y = np.arange(15) % 3
    weights = rng.integers(0, 5, 15)
    weighted = getattr(estimators, name)().fit(X, y, sample_weight=weights)
    repeated = getattr(estimators, name)().fit(X.repeat(weights, axis=0), y.repeat(weights))
    atol = 5e-3 if name.startswith("SVM") else 0  # LIBSVM solves only to its stopping tolerance.
    np.testing.assert_allclose(getattr(weighted, method_name)(X), getattr(repeated, method_name)(X), atol=atol)


def test_transformer_matches_extract_command(fecli):
    X, y = make_blobs()
    write_csv("data.csv", X, y)
    expected = pd.read_csv(io.StringIO(fecli("extract data.csv --fe npar:k=7 --alpha 2").out)).drop(columns="class")
    fitted = estimators.DCG(estimators.NPAR(k=7), alpha=2).set_output(transform="pandas").fit(X, y)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fitted)).transform(X), expected)
    np.testing.assert_allclose((X - X.mean(0)) @ fitted.components_.T, expected, atol=1e-9)


def test_estimators_work_in_pipelines_and_grid_search():
    X, y = make_blobs((60, 60))
    pipeline = make_pipeline(estimators.DCG(estimators.NPAR()), estimators.NaiveBayes())
    grid = {"dcg__alpha": [0, 1], "dcg__extractor__k": [3, 7], "naivebayes__density": ["blended", "weka"]}
    assert GridSearchCV(pipeline, grid, cv=3).fit(X, y).best_score_ > 0.9
    assert (
        make_sampling_pipeline(estimators.Herding(size=0.2), estimators.PAR(), estimators.NaiveBayes())
        .fit(X, y)
        .score(X, y)
        > 0.9
    )


def test_sampler_preserves_dataframe_index_and_matches_sample_command(fecli):
    frame = pd.read_csv(write_csv("data.csv", *make_blobs()))
    sampler = estimators.KDTreeStratified(size="25%", seed=1)
    X, y = sampler.fit_resample(frame.drop(columns="class"), frame["class"])
    assert X.index.tolist() == y.index.tolist() == sampler.sample_indices_.tolist()
    expected = pd.read_csv(io.StringIO(fecli("sample data.csv --sampler kdtree-strat --size 25% --seed 1").out))
    np.testing.assert_array_equal(expected.x0, X.x0)


@pytest.mark.parametrize("name", estimators.__all__)
def test_estimator_docstring_describes_every_parameter(name):
    estimator_class = getattr(estimators, name)
    section = inspect.getdoc(estimator_class).split("Parameters\n----------\n")[1].split("Attributes\n----------\n")[0]
    documented_names = re.findall(r"^(\w+) : .+, default=.+\n    \w", section, re.MULTILINE)
    assert sorted(documented_names) == sorted(estimator_class().get_params(deep=False))


@pytest.mark.parametrize(
    ("y", "is_regression"),
    [
        (pd.Series(np.arange(120) ** 2), True),
        (pd.Series(np.arange(120) % 30), False),
        (pd.Series(np.arange(120) % 2 + 0.5), False),
        (pd.Series(np.arange(120) % 50 // 2, name="label").clip(upper=21), False),
        (pd.Series(np.arange(120) % 50 // 2).clip(upper=21), True),
        (pd.Series(np.arange(120) % 50 // 2).clip(upper=21).astype("category"), False),
    ],
)
def test_estimator_infers_same_task_as_commands(y, is_regression):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(len(y), 3))).add_prefix("x")
    assert estimators.PAR().fit(X, y).model_.schema.is_regression == is_regression
    name = y.name or "y"
    assert (api.load(X.assign(**{name: y}))[name].dtype.kind == "f") == is_regression


def test_coreset_raises_only_where_pipeline_would_drop_its_weights():
    X, y = make_blobs((300, 30))
    with pytest.raises(ValueError, match=r"sample_weight=sampler\.sample_weight_"):
        make_sampling_pipeline(estimators.Coreset(rows=60), estimators.Linear()).fit(X, y)
    for sampler in (estimators.Coreset(rows=60), make_sampling_pipeline(estimators.Coreset(rows=60))):
        assert len(sampler.fit_resample(X, y)[1]) == 60
