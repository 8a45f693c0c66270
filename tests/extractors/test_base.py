"""Behavior that is checked for several extractors at once."""

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from fecli.pipeline.trainer import PipelineTrainer
from fecli.registry import EXTRACTORS
from fecli.run_config import RunConfig
from tests import reference_implementations
from tests.extractors.helpers import fit_components
from tests.helpers import PROJECTING_EXTRACTORS, assert_same_axes, make_blobs, make_dataset, write_csv

REFERENCE_BY_METHOD = {
    "pca": reference_implementations.fit_pca,
    "par:shrinkage=0.05": reference_implementations.fit_par,
    "npar:shrinkage=0.05:anchors=all": reference_implementations.fit_npar,
    "srda": reference_implementations.fit_srda,
    "reda:rounds=6": reference_implementations.fit_reda,
    "lpp:components=3:anchors=all": reference_implementations.fit_lpp,
    "lfda:shrinkage=0.05:anchors=all": reference_implementations.fit_lfda,
}


@pytest.mark.parametrize("alpha", [0, 1.5, -0.7])
@pytest.mark.parametrize("method", REFERENCE_BY_METHOD)
def test_components_match_reference_implementation_on_shifted_rows(method, alpha):
    X, y = make_blobs((30, 24, 9))
    expected = REFERENCE_BY_METHOD[method](X - alpha * (y[:, None] + 1), y)
    assert_same_axes(fit_components(method, X, y, alpha), expected)


@pytest.mark.parametrize("alpha", [0, 2])
@pytest.mark.parametrize("method", [method for method in REFERENCE_BY_METHOD if not method.startswith("lpp")])
def test_components_match_reference_implementation_on_wide_data(method, alpha):
    X, y = make_blobs((9, 9, 9), columns=40, separation=0.5)
    expected = REFERENCE_BY_METHOD[method](X - alpha * (y[:, None] + 1), y)
    assert_same_axes(fit_components(method, X, y, alpha), expected, 1e-5)


def test_pca_and_par_match_sklearn():
    X, y = make_blobs()
    assert_same_axes(fit_components("pca", X, y), PCA(0.85).fit(X).components_.T)
    lda = LinearDiscriminantAnalysis(solver="eigen").fit(X, y)
    assert_same_axes(fit_components("par:shrinkage=0", X, y), lda.scalings_[:, :2])


@pytest.mark.parametrize("method", PROJECTING_EXTRACTORS)
@pytest.mark.parametrize(
    ("X", "y"),
    [
        pytest.param(np.ones((6, 3)), [0, 0, 0, 1, 1, 1], id="constant"),
        pytest.param(np.eye(3), [0, 1, 2], id="one_row_per_class"),
        pytest.param(np.array([[1.0, 2]]), [0], id="one_row"),
        pytest.param(np.repeat(np.eye(2), 20, axis=0), [0] * 20 + [1] * 20, id="duplicate_rows"),
        pytest.param(np.arange(24.0).reshape(12, 2), [0] * 12, id="one_class"),
        pytest.param(np.arange(10.0)[:, None], [0, 0, 1, 1, 2, 2, 3, 3, 4, 4], id="more_classes_than_columns"),
    ],
)
def test_degenerate_input_gives_finite_features_and_is_not_modified(method, X, y):
    original = X.copy()
    pipeline_trainer = PipelineTrainer(make_dataset(X, np.array(y)), RunConfig())
    features = pipeline_trainer.fit_pipeline(EXTRACTORS.parse_method(method), 0, None).transform_rows(X)
    assert 1 <= features.shape[1] <= X.shape[1]
    assert np.isfinite(features).all()
    np.testing.assert_array_equal(X, original)


@pytest.mark.parametrize("method", [method for method in PROJECTING_EXTRACTORS if method != "nca"])
def test_component_signs_are_independent_of_row_order(method):
    X, y = make_blobs()
    np.testing.assert_allclose(fit_components(method, X[::-1], y[::-1]), fit_components(method, X, y), atol=1e-6)


@pytest.mark.parametrize("method", ["srda", "reda"])
def test_ridge_extractors_handle_collinear_columns_when_penalty_is_below_rounding_error(fecli, method):
    X, y = make_blobs(separation=3)
    write_csv("data.csv", X[:, [0, 0, 1, 2, 3]] * 1e12, y)
    assert float(fecli(f"evaluate data.csv --fe {method} --scale none --runs 3").rows[0]["accuracy"]) > 0.8
