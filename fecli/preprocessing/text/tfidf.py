"""TF-IDF matrices of hashed terms, and the two linear models that are fitted to them: ridge regression and SVD."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.sparse import csc_array

from fecli.core import linalg
from fecli.core.arrays import Floats, Ints
from fecli.preprocessing.text.tokenizer import TermCounts

_MAX_TERM_COUNT = 100_000
_MAX_NGRAM_COUNT = 30_000
_UNUSED_HASH = 1 << 32
"""Every vocabulary ends with this value, which no term has. So it is never empty."""
_IDF_DECIMALS = 2
_DIAGONAL_WEIGHT = 0.2
"""Terms are correlated, so a damped Jacobi preconditioner converges faster than the full one."""
_CONJUGATE_GRADIENT_STEPS = 10
_SVD_OVERSAMPLING = 8
_SVD_POWER_ITERATIONS = 2
_EPSILON = 1e-30


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The ascending hashes of the known terms or character n-grams, with their inverse document frequencies."""

    hashes: Ints
    idf: Floats

    @staticmethod
    def create_empty() -> Vocabulary:
        """Return a vocabulary that knows no term."""
        return Vocabulary(np.array([_UNUSED_HASH]), np.ones(1))

    @property
    def is_valid(self) -> bool:
        """Whether the hashes ascend to the final entry that no term has, as `weight_columns` requires."""
        return self.hashes[-1:].tolist() == [_UNUSED_HASH] and bool((np.diff(self.hashes) > 0).all())

    def weight_columns(self, counts: Any, column_hashes: Ints) -> Any:
        """Return the CSC matrix `counts`, whose columns have `column_hashes`, with one column per vocabulary entry.

        Each column is multiplied by its inverse document frequency. Unknown columns are dropped.
        """
        indices = np.searchsorted(self.hashes, column_hashes)
        is_known = self.hashes[indices] == column_hashes
        known = counts[:, np.flatnonzero(is_known)]
        entry_counts = np.zeros(len(self.hashes), known.indptr.dtype)
        entry_counts[indices[is_known]] = np.diff(known.indptr)
        values = known.data * np.repeat(self.idf.astype(np.float32), entry_counts)
        column_bounds = np.cumulative_sum(entry_counts, dtype=entry_counts.dtype, include_initial=True)
        return csc_array((values, known.indices, column_bounds), shape=(counts.shape[0], len(self.hashes)))


def fit_vocabularies(counts: TermCounts, row_counts: Floats) -> tuple[Vocabulary, Vocabulary]:
    """Return the vocabularies of terms and of character n-grams. Text i of `counts` stands for `row_counts[i]` rows.

    An n-gram's document frequency is taken as the sum of those of its words.
    """
    row_count = float(row_counts.sum())
    presence = counts.term_counts.copy()
    presence.data[:] = 1
    term_frequencies = row_counts @ presence
    ngram_frequencies = np.minimum(term_frequencies @ counts.term_ngrams, row_count)
    return (
        _select_vocabulary(counts.term_hashes, term_frequencies, row_count, _MAX_TERM_COUNT),
        _select_vocabulary(counts.ngram_hashes, ngram_frequencies, row_count, _MAX_NGRAM_COUNT),
    )


def _select_vocabulary(hashes: Ints, frequencies: Floats, row_count: float, max_size: int) -> Vocabulary:
    """Return the up to `max_size` most frequent `hashes`, which occur in `frequencies` of `row_count` rows."""
    ranking = np.argsort(-frequencies, kind="stable")
    indices = np.sort(ranking[:max_size])
    idf = 1 + np.log((1 + row_count) / (1 + frequencies[indices]))
    return Vocabulary(np.append(hashes[indices], _UNUSED_HASH), np.append(idf.round(_IDF_DECIMALS), 1))


class TfidfMatrix:
    """The sublinear TF-IDF matrix of some texts: a block of terms, then a block of character n-grams.

    The n-gram block is kept as the product (texts × words) @ (words × n-grams), which has a seventh of the entries.
    Each block's rows have unit norm; in the n-gram block, that disregards the n-grams that words have in common.
    """

    def __init__(self, counts: TermCounts, terms: Vocabulary, ngrams: Vocabulary) -> None:
        frequencies = counts.term_counts.copy()
        frequencies.data = 1 + np.log(frequencies.data)
        term_block = terms.weight_columns(frequencies, counts.term_hashes)
        self._term_block = _normalize_rows(term_block, np.ones(term_block.shape[1], np.float32))
        term_ngrams = ngrams.weight_columns(counts.term_ngrams, counts.ngram_hashes).tocsr()
        word_indices = np.flatnonzero(np.diff(term_ngrams.indptr))
        self._word_ngrams = term_ngrams[word_indices]
        self._text_words = _normalize_rows(frequencies[:, word_indices], self._word_ngrams.power(2).sum(axis=1))
        self.text_count = int(frequencies.shape[0])

    def multiply(self, coefficients: Floats) -> Floats:
        """Return `self @ coefficients`, for `coefficients` of shape (term_count + ngram_count, output_count)."""
        term_count = self._term_block.shape[1]
        products: Floats = self._term_block @ coefficients[:term_count].astype(np.float32, copy=False)
        return products + self.multiply_ngram_block(coefficients[term_count:])

    def multiply_ngram_block(self, coefficients: Floats) -> Floats:
        """Return the n-gram block times `coefficients` of shape (ngram_count, output_count)."""
        return np.asarray(self._text_words @ (self._word_ngrams @ coefficients.astype(np.float32, copy=False)))

    def multiply_transposed(self, matrix: Floats) -> Floats:
        """Return `self.T @ matrix`, for a `matrix` of shape (text_count, output_count)."""
        return np.vstack([self._term_block.T @ matrix, self._word_ngrams.T @ (self._text_words.T @ matrix)])

    def fit_ridge(self, weights: Floats, target_sums: Floats, penalty: float) -> tuple[Floats, Floats]:
        """Fit a weighted ridge regression with the L2 `penalty` to each target. Return (coefficients, intercepts).

        `weights` is the total weight of the rows with each text. `target_sums`, of shape (text_count, output_count), is
        the weighted sum of their centered targets. The normal equations get a few preconditioned conjugate-gradient
        steps, so the solution is approximate.
        """
        weights = weights.astype(np.float32)
        fractions = weights / max(float(weights.sum()), _EPSILON)
        word_weights = weights @ self._text_words.power(2)
        diagonal = np.append(weights @ self._term_block.power(2), word_weights @ self._word_ngrams.power(2))
        preconditioner = 1 / (penalty + _DIAGONAL_WEIGHT * diagonal[:, None])
        residuals = self.multiply_transposed(target_sums.astype(np.float32))
        coefficients = np.zeros_like(residuals)
        directions = residuals * preconditioner
        squared_norms = _sum_column_products(residuals, directions)
        for _ in range(_CONJUGATE_GRADIENT_STEPS):
            predictions = self.multiply(directions)
            predictions -= fractions @ predictions
            predictions *= weights[:, None]
            products = self.multiply_transposed(predictions)
            products += penalty * directions
            step_sizes = squared_norms / (_sum_column_products(directions, products) + _EPSILON)
            coefficients += step_sizes * directions
            residuals -= step_sizes * products
            preconditioned = residuals * preconditioner
            next_norms = _sum_column_products(residuals, preconditioned)
            directions *= next_norms / (squared_norms + _EPSILON)
            directions += preconditioned
            squared_norms = next_norms
        return coefficients, -(fractions @ self.multiply(coefficients))

    def fit_ngram_svd(self, component_count: int, max_ngram_count: int) -> tuple[Ints, Floats]:
        """Compute the leading right singular vectors of the n-gram block, by randomized subspace iteration.

        Only the `max_ngram_count` columns with the largest sums take part. Return their ascending indices, and the
        vectors, of shape (len(indices), at most `component_count`).
        """
        column_sums = self._text_words.sum(axis=0) @ self._word_ngrams
        indices = np.sort(np.argsort(-column_sums, kind="stable")[:max_ngram_count])
        word_ngrams = self._word_ngrams[:, indices]
        basis_shape = len(indices), component_count + _SVD_OVERSAMPLING
        basis: Floats = np.random.default_rng(0).standard_normal(basis_shape, np.float32)
        for _ in range(_SVD_POWER_ITERATIONS):
            projections = self._text_words @ (word_ngrams @ basis)
            basis = np.linalg.qr(word_ngrams.T @ (self._text_words.T @ projections))[0]
        projections = (self._text_words @ (word_ngrams @ basis)).astype(float)
        rotation = linalg.eigen(projections.T @ projections)[1][:, :component_count]
        return indices, linalg.normalize_signs(basis @ rotation)


def _normalize_rows(matrix: Any, squared_column_norms: Floats) -> Any:
    """Scale the rows of the CSC `matrix` to unit norm in place. Column j counts `squared_column_norms[j]` times."""
    row_norms = np.sqrt(matrix.power(2) @ squared_column_norms)
    matrix.data /= row_norms[matrix.indices]
    return matrix


def _sum_column_products(left: Floats, right: Floats) -> Floats:
    """Return the dot product of each column of `left` with the same column of `right`."""
    return np.asarray(np.einsum("ij,ij->j", left, right))
