import numpy as np
import pytest

from fecli.core import training as training_module
from fecli.core.training import Training
from fecli.extractors.dcg import DCGShiftedData, compute_problem_maker_range
from fecli.registry import EXTRACTORS
from tests.helpers import make_blobs


@pytest.mark.parametrize("method", ["pca", "par", "srda"])
def test_refit_with_new_alpha_uses_only_cached_statistics(method, monkeypatch):
    training, extractor = Training(*make_blobs()), EXTRACTORS.parse_method(method)
    first_projection = extractor.fit(training, 1)
    monkeypatch.setattr(training_module, "sum_batches", None)
    monkeypatch.setattr(DCGShiftedData, "matrix", None)
    training.source_matrix = training.matrix = np.full_like(training.source_matrix, np.nan)
    assert not np.allclose(extractor.fit(training, 2).components[:, 0], first_projection.components[:, 0])


def test_problem_maker_range_matches_brute_force():
    X, y = make_blobs((10, 12, 9, 11), seed=3)
    means = np.array([X[y == label].mean(0) for label in range(4)])

    def has_closer_class_pair(alpha):
        shifted = means - alpha * np.arange(1, 5)[:, None]
        return any(
            np.linalg.norm(shifted[a] - shifted[b]) < np.linalg.norm(means[a] - means[b]) - 1e-12
            for a in range(4)
            for b in range(a)
        )

    alphas = [alpha for alpha in np.arange(-8, 8, 0.01) if has_closer_class_pair(alpha)]
    assert compute_problem_maker_range(Training(X, y)) == pytest.approx((min(*alphas, 0), max(*alphas, 0)), abs=0.011)


def test_alpha_zero_scores_same_as_no_dcg(fecli):
    result = fecli("sweep-alpha glass --alpha -1..1:0.5 --fe pca --runs 3")
    assert result.get_column("alpha") == ["-1", "-0.5", "0", "0.5", "1", "auto"]
    assert result.rows[2]["accuracy"] == fecli("evaluate glass --fe pca --classifier knn --runs 3").rows[0]["accuracy"]
