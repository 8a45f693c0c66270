import numpy as np
from sklearn.linear_model import Ridge

from fecli.preprocessing.text import tfidf
from fecli.preprocessing.text.tokenizer import count_terms
from tests.helpers import make_reviews


def make_matrix():
    frame = make_reviews(60)
    counts = count_terms(frame["review"].tolist())
    terms, ngrams = tfidf.fit_vocabularies(counts, np.ones(len(frame)))
    matrix = tfidf.TfidfMatrix(counts, terms, ngrams)
    dense = matrix.multiply(np.eye(len(terms.hashes) + len(ngrams.hashes))).astype(float)
    return matrix, dense, len(terms.hashes), (frame["class"] == "a").to_numpy(float)


def test_term_block_has_unit_rows():
    _, dense, term_count, _ = make_matrix()
    np.testing.assert_allclose(np.linalg.norm(dense[:, :term_count], axis=1), 1, rtol=1e-5)


def test_ridge_converges_to_scikit_learn_solution(monkeypatch):
    monkeypatch.setattr(tfidf, "_CONJUGATE_GRADIENT_STEPS", 40)
    matrix, dense, _, y = make_matrix()
    weights = np.random.default_rng(0).integers(4, size=len(y)).astype(float)
    y = y - np.average(y, weights=weights)
    coefficients, intercepts = matrix.fit_ridge(weights, (weights * y)[:, None], 1.5)
    expected = Ridge(1.5).fit(dense, y, weights)
    np.testing.assert_allclose(coefficients[:, 0], expected.coef_, atol=1e-4)
    np.testing.assert_allclose(intercepts[0], expected.intercept_, atol=1e-4)


def test_svd_components_capture_nearly_the_variance_of_the_exact_ones():
    matrix, dense, term_count, _ = make_matrix()
    indices, components = matrix.fit_ngram_svd(8, 10_000)
    block = dense[:, term_count:][:, indices]
    np.testing.assert_allclose(components.T @ components, np.eye(8), atol=1e-5)
    assert np.sum((block @ components) ** 2) > 0.93 * np.sum(np.linalg.svd(block)[1][:8] ** 2)
