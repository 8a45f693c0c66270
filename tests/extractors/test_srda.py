import numpy as np
import pytest
import scipy.linalg
import scipy.sparse

from fecli.pipeline.trainer import PipelineTrainer
from fecli.registry import EXTRACTORS
from fecli.run_config import RunConfig
from tests import reference_implementations
from tests.extractors.helpers import fit_components
from tests.helpers import make_blobs, make_dataset


def test_srda_spans_ridge_lda_subspace():
    X, y = make_blobs()
    within, between = reference_implementations.compute_scatter_matrices(X, y)
    ridge_lda = reference_implementations.solve_eigenproblem(between, within + 5 / len(X) * np.eye(5))[1][:, :2]
    assert scipy.linalg.subspace_angles(fit_components("srda:ridge=5", X, y), ridge_lda).max() < 1e-8


@pytest.mark.parametrize("alpha", [0, 0.5])
def test_srda_gives_same_features_for_sparse_and_dense_input(alpha):
    X, y = make_blobs(columns=12)
    X[np.abs(X) < 1.5] = 0

    def fit_transform(matrix):
        pipeline_trainer = PipelineTrainer(make_dataset(matrix, y), RunConfig())
        return pipeline_trainer.fit_pipeline(EXTRACTORS.parse_method("srda"), alpha, None).transform_rows(matrix)

    np.testing.assert_allclose(fit_transform(scipy.sparse.csr_array(X)), fit_transform(X), atol=1e-6)
