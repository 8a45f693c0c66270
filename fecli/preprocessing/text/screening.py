"""Decide which text columns to encode, by a test on a bounded number of training rows, and encode a dataset."""

from dataclasses import dataclass, replace

import numpy as np

from fecli.core.arrays import Floats, Ints, compute_dense_ranks
from fecli.data.dataset import Dataset, to_dense
from fecli.preprocessing.target_encoding import encode_targets_as_vectors
from fecli.preprocessing.text.encoder import TextEncoder, create_empty_encoder, fit_text_encoder
from fecli.splitting.stratification import shuffle_by_class_weight

_SCREENING_ROW_COUNTS = (1000, 8000)
"""The second, larger test is run only for a column that fails the first."""
_MAX_SCANNED_ROWS = 50_000
_MIN_Z_SCORE = 3.0
"""Cross-fitting doubles the variance of the statistic, so noise passes one test in about 50."""
_COMPONENT_COUNT = 32
_MULTICLASS_COMPONENT_COUNT = 16
"""With many classes, there is a score per class, and a learner's cost per column is higher."""
_UNSUPERVISED_COMPONENT_COUNT = 64
"""Without scores, the components are all that represents a text."""


@dataclass(frozen=True, eq=False)
class EncodedDataset:
    """Training rows whose text features are encoded, with the steps that do the same for other rows."""

    dataset: Dataset
    """The original features keep their indices, and the encoders' features follow them."""
    encoders: list[TextEncoder]


def encode_text_features(dataset: Dataset, with_scores: bool = True) -> EncodedDataset:
    """Fit an encoder to each text feature of the training rows `dataset` that carries signal, and apply it.

    With `with_scores` false, or without a target, a text gets SVD components alone.
    """
    text_indices = dataset.schema.text_feature_indices
    if not text_indices:
        return EncodedDataset(dataset, [])
    class_count = int(np.count_nonzero(dataset.class_counts))
    has_target = class_count > 1
    with_scores = with_scores and has_target
    free_text_indices = [index for index in text_indices if not dataset.schema.category_counts[index]]
    used_indices = [index for index in text_indices if has_text_signal(dataset, index)] if has_target else []
    if not has_target or (not used_indices and len(free_text_indices) == len(dataset.schema.features)):
        used_indices = free_text_indices
    is_multiclass = class_count > 2 and not dataset.schema.is_regression
    component_count = _MULTICLASS_COMPONENT_COUNT if is_multiclass else _COMPONENT_COUNT
    if not with_scores:
        component_count = _UNSUPERVISED_COMPONENT_COUNT
    values = to_dense(dataset.values)
    features = dataset.schema.features
    encoders = []
    for index in text_indices:
        if index in used_indices:
            encoder, text_features = fit_text_encoder(dataset, index, with_scores, component_count)
        elif index in free_text_indices:
            encoder, text_features = create_empty_encoder(dataset, index), np.zeros((len(dataset), 0))
        else:
            continue
        values = encoder.append_features(values, text_features)
        features = encoder.get_output_features(features)
        encoders.append(encoder)
    schema = replace(dataset.schema, features=tuple(replace(feature, has_text=False) for feature in features))
    return EncodedDataset(replace(dataset, schema=schema, values=values, texts={}), encoders)


def has_text_signal(dataset: Dataset, feature_index: int) -> bool:
    """Return whether the text feature at `feature_index` predicts the target of texts that a model has not seen.

    Only one row of each distinct text counts, so a column of categories passes only if their wording matters.
    """
    row_indices = _order_distinct_rows(dataset, feature_index)
    for row_count in _SCREENING_ROW_COUNTS:
        subset = replace(dataset.take_rows(np.sort(row_indices[:row_count])), weights=None)
        if np.count_nonzero(subset.class_counts) > 1 and _compute_z_score(subset, feature_index) >= _MIN_Z_SCORE:
            return True
        if len(row_indices) <= row_count:
            break
    return False


def _order_distinct_rows(dataset: Dataset, feature_index: int) -> Ints:
    """Return the index of one row of each distinct text, in a random order in which the classes alternate."""
    class_weights = np.ones(len(dataset.class_counts))
    row_indices = shuffle_by_class_weight(dataset.strata, class_weights, np.random.default_rng(0))[:_MAX_SCANNED_ROWS]
    keys = dataset.values[row_indices, feature_index]
    return row_indices[np.sort(np.unique(keys, return_index=True)[1])]


def _compute_z_score(dataset: Dataset, feature_index: int) -> float:
    """Return the z-score of the covariance of the out-of-fold text scores with the target. Groups count once."""
    scores = fit_text_encoder(dataset, feature_index, with_scores=True, component_count=0)[1]
    targets = encode_targets_as_vectors(dataset, np.random.default_rng(0), scores.shape[1])
    products: Floats = np.einsum("ij,ij->i", scores - scores.mean(axis=0), targets - targets.mean(axis=0))
    if dataset.groups is not None:
        products = np.bincount(compute_dense_ranks(dataset.groups), products).astype(float)
    return float(products.sum() / max(np.linalg.norm(products), np.finfo(float).tiny))
