"""The preprocessing step that represents a text column as a few numeric columns.

Scores: ridge regressions of the class indicators, or of the target, on TF-IDF features. That is SRDA (Cai, He and Han
2008) on sparse input. Training rows get out-of-fold scores, and other rows the mean of the folds' models.
Components: the truncated SVD of the character n-grams, which places similar spellings close together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fecli.core.arrays import Floats, Ints, Strings, get_evenly_spaced_indices
from fecli.core.fitted_state import are_indices_in_range, define_array_field
from fecli.core.hashing import compute_row_hashes
from fecli.core.onnx_graph import Tensor
from fecli.core.sample_weights import get_row_counts, normalize_weights
from fecli.data.dataset import Dataset, Feature
from fecli.preprocessing.step import PreprocessingStep
from fecli.preprocessing.target_encoding import encode_targets_as_vectors
from fecli.preprocessing.text.tfidf import TfidfMatrix, Vocabulary, fit_vocabularies
from fecli.preprocessing.text.tokenizer import MAX_TEXT_LENGTH, count_terms
from fecli.runtime.thread_pool import map_in_threads
from fecli.splitting.splitter import assign_rows_to_folds
from fecli.splitting.stratification import shuffle_by_class_weight

_FOLD_COUNT = 5
_SHORT_TEXT_FOLD_COUNT = 10
_MAX_SHORT_TEXT_CHARACTERS = 1_000_000
"""With this little text, more folds are cheap, and their scores are closer to those that new rows will get."""
_TEXT_PENALTY = 1.5
_NAME_PENALTY = 4.0
"""Names also have their target encoding, so their scores need only what different names have in common."""
_MAX_SCORE_COUNT = 32
"""With more classes than this, each class is represented by a random vector of this length."""
_MAX_FIT_CHARACTERS = 20_000_000
_MAX_FIT_VALUES = 20_000_000
"""Limits rows × folds × scores. With the limit on characters, it bounds the memory of a fit."""
_MAX_SVD_NGRAMS = 4096
_MAX_COEFFICIENT_COUNT = 600_000
"""Limits the size of a model file: only the terms with the largest coefficients keep theirs."""
_STORED_DECIMALS = 5
_BATCH_CHARACTERS = 2_000_000


@dataclass(frozen=True, eq=False)
class TextEncoder(PreprocessingStep):
    """Appends the scores and SVD components of one text column. With neither, it only clears that column.

    The input column of free text holds a hash of each text, and is set to 0. A column of names keeps its codes.
    """

    kind = "text_encoder"
    is_cross_fitted = True

    feature_index: Ints = define_array_field("feature_index", is_integer=True)
    is_categorical: Ints = define_array_field("categorical", is_integer=True)
    term_hashes: Ints = define_array_field("term_hashes", "terms", is_integer=True)
    term_idf: Floats = define_array_field("term_idf", "terms", is_positive=True)
    ngram_hashes: Ints = define_array_field("ngram_hashes", "ngrams", is_integer=True)
    ngram_idf: Floats = define_array_field("ngram_idf", "ngrams", is_positive=True)
    coefficient_indices: Ints = define_array_field("coefficient_indices", "coefficients", is_integer=True)
    """For each row of `coefficients`, an index into the terms followed by the n-grams."""
    coefficients: Floats = define_array_field("coefficients", "coefficients", "scores")
    intercepts: Floats = define_array_field("intercepts", "scores")
    svd_ngram_indices: Ints = define_array_field("svd_ngram_indices", "svd_ngrams", is_integer=True)
    svd_components: Floats = define_array_field("svd_components", "svd_ngrams", "components")

    def is_valid(self, axis_lengths: dict[str, int]) -> bool:
        """Return whether a loaded encoder has valid indices, and vocabularies that a binary search can use."""
        return (
            are_indices_in_range(self.feature_index, axis_lengths["inputs"])
            and are_indices_in_range(self.coefficient_indices, axis_lengths["terms"] + axis_lengths["ngrams"])
            and are_indices_in_range(self.svd_ngram_indices, axis_lengths["ngrams"])
            and all(vocabulary.is_valid for vocabulary in self._vocabularies)
        )

    @property
    def _vocabularies(self) -> tuple[Vocabulary, Vocabulary]:
        """The vocabularies of terms and of character n-grams."""
        return Vocabulary(self.term_hashes, self.term_idf), Vocabulary(self.ngram_hashes, self.ngram_idf)

    @property
    def output_column_count(self) -> int:
        """The number of columns that are appended to the input columns."""
        return int(self.coefficients.shape[1] + self.svd_components.shape[1])

    def get_output_category_counts(self, category_counts: Ints) -> Ints:
        """Return the input columns' numbers of categories, then 0 (numeric) for each appended column."""
        return np.append(category_counts, np.zeros(self.output_column_count, np.intp))

    def get_output_features(self, features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        """Return the input `features`, then COLUMN:score_N and the block of features COLUMN:svd_N."""
        index = int(self.feature_index)
        name = features[index].name
        derived = Feature(name, source_column=name, is_text_derived=True)
        scores = [replace(derived, name=f"{name}:score_{n + 1}") for n in range(self.coefficients.shape[1])]
        components = [
            replace(derived, name=f"{name}:svd_{n + 1}", is_in_block=True) for n in range(self.svd_components.shape[1])
        ]
        encoded = replace(features[index], has_text=False)
        return *features[:index], encoded, *features[index + 1 :], *scores, *components

    def append_features(self, values: Floats, text_features: Floats) -> Floats:
        """Return the feature matrix `values` with `text_features` appended, and without the hashes of free text."""
        output = np.hstack([values, text_features])
        if not self.is_categorical:
            output[:, self.feature_index] = 0
        return output

    def encode_texts(self, texts: Strings) -> Floats:
        """Return the scores and components of `texts`, of shape (row_count, output_column_count).

        Use it only for test or prediction data: on the encoder's own training rows, the scores leak the target.
        """
        if not self.output_column_count or not len(texts):
            return np.zeros((len(texts), self.output_column_count))
        coefficients = np.zeros((len(self.term_hashes) + len(self.ngram_hashes), self.coefficients.shape[1]))
        coefficients[self.coefficient_indices] = self.coefficients
        distinct_texts, text_indices = factorize_texts(texts)
        features = self.project_texts(distinct_texts, coefficients)
        features[:, : len(self.intercepts)] += self.intercepts
        return features[text_indices]

    def project_texts(self, texts: Sequence[str], coefficients: Floats) -> Floats:
        """Return `project_matrix` of the TF-IDF matrix of `texts`, computed in batches of bounded size."""

        def project_batch(batch: Sequence[str]) -> Floats:
            return self.project_matrix(TfidfMatrix(count_terms(batch), *self._vocabularies), coefficients)

        return np.vstack(list(map_in_threads(project_batch, _iter_text_batches(texts))))

    def project_matrix(self, matrix: TfidfMatrix, coefficients: Floats) -> Floats:
        """Return the columns of `matrix @ coefficients`, followed by the SVD components of each text."""
        components = np.zeros((len(self.ngram_hashes), self.svd_components.shape[1]), np.float32)
        components[self.svd_ngram_indices] = self.svd_components
        return np.hstack([matrix.multiply(coefficients), matrix.multiply_ngram_block(components)], dtype=float)

    def add_onnx_nodes(self, values: Tensor) -> Tensor:
        """Return `values`. Only the encoder of a text that screening has dropped can be exported."""
        assert not self.output_column_count
        return values


def create_empty_encoder(dataset: Dataset, feature_index: int) -> TextEncoder:
    """Return an encoder that appends no column for the text feature at `feature_index` of `dataset`."""
    vocabulary = Vocabulary.create_empty()
    first_index = np.zeros(1, np.intp)
    return TextEncoder(
        feature_index=np.array(feature_index),
        is_categorical=np.array(int(dataset.schema.category_counts[feature_index] > 0)),
        term_hashes=vocabulary.hashes,
        term_idf=vocabulary.idf,
        ngram_hashes=vocabulary.hashes,
        ngram_idf=vocabulary.idf,
        coefficient_indices=first_index,
        coefficients=np.zeros((1, 0)),
        intercepts=np.zeros(0),
        svd_ngram_indices=first_index,
        svd_components=np.zeros((1, 0)),
    )


def fit_text_encoder(
    dataset: Dataset, feature_index: int, with_scores: bool, component_count: int
) -> tuple[TextEncoder, Floats]:
    """Fit an encoder to the text feature at `feature_index` of `dataset`, whose rows are all labeled.

    It has `component_count` SVD components and, `with_scores`, supervised scores. Return it with the features of the
    rows of `dataset`, whose scores are out-of-fold.
    """
    encoder = create_empty_encoder(dataset, feature_index)
    texts, text_indices = factorize_texts(dataset.get_texts(feature_index))
    targets: Floats = np.zeros((len(dataset), 0))
    if with_scores:
        targets = encode_targets_as_vectors(dataset, np.random.default_rng(0), _MAX_SCORE_COUNT)
    character_count = int(_measure_texts(texts).sum())
    is_short = character_count <= _MAX_SHORT_TEXT_CHARACTERS and component_count > 0
    fold_count = _SHORT_TEXT_FOLD_COUNT if is_short else _FOLD_COUNT
    fit_rows = _choose_fit_rows(dataset, character_count, len(texts) * fold_count * targets.shape[1])
    fitted_indices, fit_text_indices = np.unique(text_indices[fit_rows], return_inverse=True)
    counts = count_terms([texts[index] for index in fitted_indices.tolist()])
    row_counts = get_row_counts(dataset.weights)
    text_row_counts = np.bincount(fit_text_indices, None if row_counts is None else row_counts[fit_rows])
    terms, ngrams = fit_vocabularies(counts, text_row_counts.astype(float))
    matrix = TfidfMatrix(counts, terms, ngrams)
    del counts  # It is as large as the matrix.
    encoder = replace(
        encoder, term_hashes=terms.hashes, term_idf=terms.idf, ngram_hashes=ngrams.hashes, ngram_idf=ngrams.idf
    )
    if component_count:
        ngram_indices, components = matrix.fit_ngram_svd(component_count, _MAX_SVD_NGRAMS)
        encoder = replace(encoder, svd_ngram_indices=ngram_indices, svd_components=components.round(_STORED_DECIMALS))

    fold_indices = _assign_folds(dataset, fold_count, bool(encoder.is_categorical))
    weights = normalize_weights(dataset.row_weights)
    penalty = _NAME_PENALTY if encoder.is_categorical else _TEXT_PENALTY
    fold_coefficients, fold_intercepts = _cross_fit_ridge(
        matrix, fit_text_indices, fold_indices[fit_rows], fold_count, weights[fit_rows], targets[fit_rows], penalty
    )
    all_coefficients = np.hstack(fold_coefficients)
    if len(fitted_indices) == len(texts):
        projections = encoder.project_matrix(matrix, all_coefficients)
    else:
        projections = encoder.project_texts(texts, all_coefficients)
    score_columns = fold_indices[:, None] * targets.shape[1] + np.arange(targets.shape[1])
    scores = projections[text_indices[:, None], score_columns] + fold_intercepts[fold_indices]
    features = np.hstack([scores, projections[text_indices, all_coefficients.shape[1] :]], dtype=float)
    encoder = replace(encoder, intercepts=fold_intercepts.mean(axis=0, dtype=float))
    return _attach_coefficients(encoder, np.mean(fold_coefficients, axis=0, dtype=float)), features


def factorize_texts(texts: Strings) -> tuple[list[str], Ints]:
    """Return the sorted distinct `texts`, and the index in them of each of `texts`."""
    text_list = texts.tolist()
    distinct_texts = sorted(set(text_list))
    index_by_text = dict(zip(distinct_texts, range(len(distinct_texts)), strict=True))
    return distinct_texts, np.fromiter(map(index_by_text.__getitem__, text_list), np.intp, len(text_list))


def _measure_texts(texts: Sequence[str]) -> Ints:
    """Return the number of characters that are read of each of `texts`."""
    return np.minimum(np.fromiter(map(len, texts), np.intp, len(texts)), MAX_TEXT_LENGTH)


def _iter_text_batches(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    """Yield consecutive slices of `texts` with about `_BATCH_CHARACTERS` characters each."""
    batch_indices = np.cumsum(_measure_texts(texts)) // _BATCH_CHARACTERS
    starts = np.unique(batch_indices, return_index=True)[1].tolist()
    for start, stop in zip(starts, [*starts[1:], len(texts)], strict=True):
        yield texts[start:stop]


def _choose_fit_rows(dataset: Dataset, character_count: int, score_count: int) -> Ints:
    """Return the ascending indices of the rows to fit on: all of them, or a bounded subset that favors rare classes.

    The distinct texts have `character_count` characters and, over all folds, `score_count` scores. Without scores, the
    subset does not depend on the target.
    """
    excess_ratio = max(character_count / _MAX_FIT_CHARACTERS, score_count / _MAX_FIT_VALUES, 1)
    row_count = int(np.ceil(len(dataset) / excess_ratio))
    if excess_ratio == 1 or not score_count:
        return get_evenly_spaced_indices(len(dataset), row_count)
    class_weights = np.sqrt(dataset.class_counts)
    return np.sort(shuffle_by_class_weight(dataset.strata, class_weights, np.random.default_rng(0))[:row_count])


def _assign_folds(dataset: Dataset, fold_count: int, is_categorical: bool) -> Ints:
    """Return the fold of each row. Without groups or times, equal rows that have free text share a fold."""
    if dataset.groups is None and dataset.times is None and not is_categorical:
        dataset = replace(dataset, groups=np.unique(compute_row_hashes(dataset.values), return_inverse=True)[1])
    return assign_rows_to_folds(dataset, fold_count, np.random.default_rng(0))


def _cross_fit_ridge(
    matrix: TfidfMatrix,
    text_indices: Ints,
    fold_indices: Ints,
    fold_count: int,
    weights: Floats,
    targets: Floats,
    penalty: float,
) -> tuple[Sequence[Floats], Floats]:
    """Return, for each fold, the ridge coefficients and intercepts that are fitted on the rows of the other folds.

    The arrays have one entry per row, and `text_indices` are rows of `matrix`.
    """

    def fit_fold(fold_index: int) -> tuple[Floats, Floats]:
        row_weights = weights * (fold_indices != fold_index)
        means = row_weights @ targets / max(row_weights.sum(), np.finfo(float).tiny)
        text_weights = np.bincount(text_indices, row_weights, matrix.text_count)
        target_sums = np.zeros((matrix.text_count, targets.shape[1]))
        np.add.at(target_sums, text_indices, row_weights[:, None] * (targets - means))
        return matrix.fit_ridge(text_weights.astype(float), target_sums, penalty)

    coefficients, intercepts = zip(*map_in_threads(fit_fold, range(fold_count)), strict=True)
    return coefficients, np.array(intercepts)


def _attach_coefficients(encoder: TextEncoder, coefficients: Floats) -> TextEncoder:
    """Return `encoder` with the rows of `coefficients` that have the largest norms, within the size limit."""
    if not coefficients.shape[1]:
        return encoder
    ranking = np.argsort(-np.linalg.norm(coefficients, axis=1), kind="stable")
    indices = np.sort(ranking[: _MAX_COEFFICIENT_COUNT // coefficients.shape[1]])
    return replace(encoder, coefficient_indices=indices, coefficients=coefficients[indices].round(_STORED_DECIMALS))
