"""Detect target leakage: features that predict the target almost perfectly on their own.

The test sorts the rows by a feature, and measures with Cohen's kappa how often adjacent rows have the same class.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from fecli.core.arrays import Bools, Floats, Ints, compute_dense_ranks, sample_indices
from fecli.data.dataset import UNLABELED, Dataset, Feature
from fecli.data.table_schema import RoleReason
from fecli.preprocessing.text.encoder import fit_text_encoder
from fecli.splitting.stratification import shuffle_by_class_weight

_SCREENING_CELLS = 200_000
_MIN_SCREENING_ROWS = 1000
_TEXT_SCREENING_ROWS = 2000
_SCREENING_KAPPA = 0.85
"""All features are screened on a small sample. Those that reach this kappa are confirmed on a larger one."""
_CONFIRMATION_ROWS = 50_000
_LEAKAGE_AGREEMENT = 0.97
"""The kappa, or for one-hot features the class purity, from which a feature counts as leaking."""
_MIN_INDICATOR_ROWS = 5
_MIN_LOG_LIKELIHOOD_RATIO = 12
"""In nats. One of 20,000 columns of noise reaches 10."""
_EPSILON = 1e-12
_MAX_LINEAR_TERMS = 8
_MAX_FORWARD_STEPS = 24
_MIN_ROWS_PER_STEP = 5
_MAX_MISSING_FRACTION = 0.1
_LINEAR_TOLERANCE = 1e-3
"""The largest residual of an exact linear function, relative to the target's scale. It allows for rounded values."""


@dataclass(frozen=True)
class LeakingColumns:
    """Columns that predict the target almost perfectly, and that --use has not confirmed."""

    column_names: list[str]
    is_joint: bool = False
    """Whether they predict the target only together, as a one-hot encoding or the terms of a sum do."""


@dataclass(frozen=True, eq=False)
class PairAgreementStats:
    """How often pairs of rows have the same class. The arrays have one entry per feature."""

    pair_counts: Floats
    agreeing_pair_counts: Ints
    expected_agreement: float
    """The probability that two random rows have the same class."""

    @property
    def observed_agreement(self) -> Floats:
        """For each feature, the fraction (0 to 1) of row pairs, adjacent when sorted by it, with the same class."""
        return self.agreeing_pair_counts / np.maximum(self.pair_counts, 1)

    @property
    def kappa(self) -> Floats:
        """For each feature, Cohen's kappa for how often rows that are adjacent when sorted by it have the same class.

        It is 0 at the rate of random row pairs, and 1 if all adjacent pairs have the same class.
        """
        return (self.observed_agreement - self.expected_agreement) / max(1 - self.expected_agreement, _EPSILON)

    @property
    def log_likelihood_ratio(self) -> Floats:
        """For each feature, the binomial log-likelihood ratio (in nats) for the feature predicting the class.

        It compares the observed rate at which rows adjacent in the feature's sort order have the same class with the
        rate for random row pairs. It is about 0 if the observed rate is not higher.
        """
        expected = self.expected_agreement
        observed = np.clip(self.observed_agreement, expected, 1 - _EPSILON)
        disagreement_ratio = (1 - observed) / max(1 - expected, _EPSILON)
        divergence = observed * np.log(observed / expected) + (1 - observed) * np.log(disagreement_ratio)
        return np.asarray(self.pair_counts * divergence)


def _compute_adjacent_agreement(values: Floats, labels: Ints, is_numeric: Bools) -> PairAgreementStats:
    """Measure how well each feature predicts the class, by sorting on it and comparing the labels of adjacent rows.

    Returns, per column of `values`, the number of adjacent row pairs and how many have equal `labels`. In a categorical
    column (`is_numeric` false), only pairs with equal values count. In a numeric column, up to class_count - 1 label
    changes are not counted, because even a perfect predictor has that many.
    """
    shuffled_rows = np.random.default_rng(0).permutation(len(labels))  # Equal values must not keep the table's order.
    columns = np.nan_to_num(values[shuffled_rows].T, nan=math.inf)
    order = np.argsort(columns, axis=1)
    columns = np.take_along_axis(columns, order, axis=1)
    sorted_labels = labels[shuffled_rows][order]
    is_counted = (columns[:, 1:] == columns[:, :-1]) | is_numeric[:, None]
    is_same_class = sorted_labels[:, 1:] == sorted_labels[:, :-1]
    class_changes = ((columns[:, 1:] != columns[:, :-1]) & ~is_same_class).sum(axis=1)
    allowed_changes = is_numeric * np.minimum(len(np.unique(labels)) - 1, class_changes)
    class_fractions = np.bincount(labels) / len(labels)
    return PairAgreementStats(
        pair_counts=is_counted.sum(axis=1) - allowed_changes,
        agreeing_pair_counts=(is_counted & is_same_class).sum(axis=1),
        expected_agreement=float(class_fractions @ class_fractions),
    )


def _sample_screening_rows(dataset: Dataset, row_indices: Ints) -> Ints:
    """Return a random subset of `row_indices` for a fast first check of the features for target leakage.

    It has up to max(1,000, 200,000 / feature count of `dataset`) rows.
    """
    row_count = max(_SCREENING_CELLS // len(dataset.schema.features), _MIN_SCREENING_ROWS)
    return row_indices[sample_indices(len(row_indices), row_count)]


def find_leaking_features(dataset: Dataset) -> list[int]:
    """Return the indices of the features that, each on its own, predict the class almost perfectly (target leakage).

    Sparse data is not checked, and gives an empty list.
    """
    row_indices = np.flatnonzero(dataset.strata != UNLABELED)
    if dataset.groups is not None:
        # Use one row per group. Otherwise any feature that is constant within a group would seem to leak.
        groups = compute_dense_ranks(dataset.groups[row_indices])
        first_rows = np.full(groups.max(initial=-1) + 1, len(dataset))
        np.minimum.at(first_rows, groups, row_indices)
        row_indices = np.sort(first_rows)
    if not isinstance(dataset.values, np.ndarray) or len(row_indices) < 2 or not dataset.schema.features:
        return []
    candidates = np.arange(len(dataset.schema.features))
    stages = [
        (_sample_screening_rows(dataset, row_indices), _SCREENING_KAPPA),
        (row_indices[sample_indices(len(row_indices), _CONFIRMATION_ROWS)], _LEAKAGE_AGREEMENT),
    ]
    for stage_rows, min_kappa in stages:
        agreement = _compute_adjacent_agreement(
            dataset.values[np.ix_(stage_rows, candidates)],
            dataset.strata[stage_rows],
            dataset.schema.category_counts[candidates] == 0,
        )
        candidates = candidates[
            (agreement.kappa >= min_kappa)
            & (agreement.log_likelihood_ratio >= _MIN_LOG_LIKELIHOOD_RATIO)
            & (2 * agreement.pair_counts >= len(stage_rows))
        ]
        if not len(candidates):
            break
    return list(candidates.tolist())


def find_leaking_text_features(dataset: Dataset) -> list[int]:
    """Return the indices of the features of free text whose out-of-fold scores predict the class almost perfectly."""
    text_indices = [index for index in dataset.schema.text_feature_indices if not dataset.schema.category_counts[index]]
    if not text_indices or len(dataset.schema.column_names) == 1:
        return []
    row_indices = np.flatnonzero(dataset.usable_mask)
    class_weights = np.ones(len(dataset.class_counts))
    order = shuffle_by_class_weight(dataset.strata[row_indices], class_weights, np.random.default_rng(0))
    subset = replace(dataset.take_rows(np.sort(row_indices[order[:_TEXT_SCREENING_ROWS]])), weights=None)
    if np.count_nonzero(subset.class_counts) < 2:
        return []
    leaking_indices = []
    for index in text_indices:
        scores = fit_text_encoder(subset, index, with_scores=True, component_count=0)[1]
        values = scores if scores.shape[1] == 1 else scores.argmax(axis=1)[:, None].astype(float)
        schema = replace(subset.schema, features=(Feature("score"),))
        if find_leaking_features(replace(subset, schema=schema, values=values)):
            leaking_indices.append(index)
    return leaking_indices


def find_one_hot_leaking_features(dataset: Dataset) -> list[int]:
    """Return the indices of binary features that jointly predict the class, like a one-hot encoding of the target.

    The rarer value of each such feature occurs with only one class, and the remaining rows share another class.
    """
    row_indices: Ints = np.flatnonzero(dataset.strata != UNLABELED)
    if not isinstance(dataset.values, np.ndarray) or not dataset.schema.features or not len(row_indices):
        return []
    row_indices = _sample_screening_rows(dataset, row_indices)
    values = dataset.values[row_indices]
    labels = dataset.strata[row_indices]
    is_first_value = values == values[0]
    is_rare_value = is_first_value ^ (2 * is_first_value.sum(axis=0) > len(row_indices))
    second_values = values[is_first_value.argmin(axis=0), np.arange(values.shape[1])]
    is_binary = (is_first_value | (values == second_values)).all(axis=0)
    indicators = [
        index
        for index in np.flatnonzero(is_binary & (is_rare_value.sum(axis=0) >= _MIN_INDICATOR_ROWS)).tolist()
        if np.ptp(labels[is_rare_value[:, index]]) == 0
    ]
    active_counts = is_rare_value[:, indicators].sum(axis=1)
    remaining_class_counts = np.bincount(labels[active_counts == 0], minlength=1)
    has_reference_class = (
        remaining_class_counts.max() >= _LEAKAGE_AGREEMENT * remaining_class_counts.sum() >= _MIN_INDICATOR_ROWS
        and remaining_class_counts.argmax() not in labels[active_counts > 0]
    )
    return indicators if len(indicators) > 1 and active_counts.max() == 1 and has_reference_class else []


def find_linear_leaking_features(dataset: Dataset) -> list[int]:
    """Return the indices of up to 8 numeric features of which the regression target is an exact linear function."""
    row_indices: Ints = np.flatnonzero(dataset.strata != UNLABELED)
    if dataset.regression_targets is None or not isinstance(dataset.values, np.ndarray) or not len(row_indices):
        return []
    row_indices = _sample_screening_rows(dataset, row_indices)
    values = dataset.values[row_indices]
    is_missing = ~np.isfinite(values)
    is_candidate = (dataset.schema.category_counts == 0) & (is_missing.mean(axis=0) <= _MAX_MISSING_FRACTION)
    is_complete = ~is_missing[:, is_candidate].any(axis=1)
    targets = dataset.regression_targets[row_indices[is_complete]]
    if len(np.unique(targets)) <= _MAX_LINEAR_TERMS:
        return []
    columns = _normalize_columns(values[np.ix_(is_complete, is_candidate)])
    targets = _normalize_columns(targets)
    terms = _select_linear_terms(columns, targets)
    if not len(terms):
        return []
    coefficients = np.linalg.lstsq(columns[:, terms], targets)[0]
    terms = terms[np.abs(coefficients) > _LINEAR_TOLERANCE]
    residuals = targets - columns[:, terms] @ np.linalg.lstsq(columns[:, terms], targets)[0]
    # Medians are compared too, because fitting one extreme row can explain nearly all of the variance.
    distinct_targets = np.unique(targets)
    target_scale = np.median(np.abs(distinct_targets - np.median(distinct_targets)))
    if len(terms) > _MAX_LINEAR_TERMS or np.median(np.abs(residuals)) > _LINEAR_TOLERANCE * target_scale:
        return []
    return sorted(np.flatnonzero(is_candidate)[terms].tolist())


def _normalize_columns(values: Floats) -> Floats:
    """Return `values` with each column centered and scaled to unit norm. A constant column becomes zero."""
    centered = values - values[0]
    centered /= np.maximum(np.abs(centered).max(axis=0), np.finfo(float).tiny)
    centered -= centered.mean(axis=0)
    return np.asarray(centered / np.maximum(np.linalg.norm(centered, axis=0), _EPSILON))


def _select_linear_terms(columns: Floats, targets: Floats) -> Ints:
    """Return the indices of `columns` that fit `targets` exactly, by forward selection, or none if it finds no fit.

    `targets` and each column must be centered and have unit norm.
    """
    terms = []
    for _ in range(min(_MAX_FORWARD_STEPS, columns.shape[1], len(targets) // _MIN_ROWS_PER_STEP)):
        squared_norms = np.maximum(np.einsum("ij,ij->j", columns, columns), _EPSILON)
        best_index = int(((targets @ columns) ** 2 / squared_norms).argmax())
        terms.append(best_index)
        direction = columns[:, best_index] / math.sqrt(squared_norms[best_index])
        targets = targets - direction * (direction @ targets)
        if np.linalg.norm(targets) <= _LINEAR_TOLERANCE:
            return np.array(terms)
        columns = columns - np.outer(direction, direction @ columns)
    return np.zeros(0, np.intp)


def _find_single_leaking_features(dataset: Dataset) -> list[int]:
    """Return the ascending indices of the features of any kind that each predict the target almost perfectly."""
    return sorted({*find_leaking_features(dataset), *find_leaking_text_features(dataset)})


def find_target_leakage(dataset: Dataset) -> LeakingColumns | None:
    """Return the columns of `dataset` that predict the target almost perfectly and that --use has not confirmed.

    Returns None if there are none. If every feature predicts the target, the problem is separable and nothing leaks.
    Columns in the lineage count too, because feature selection or extraction removes the evidence against them.
    """
    recorded_names = dataset.lineage.leaking_columns
    if dataset.lineage.has_new_features:
        return LeakingColumns(list(recorded_names)) if recorded_names else None
    names = [feature.column_name for feature in dataset.schema.features]
    columns = dataset.schema.table_schema.columns
    unconfirmed_names = set(names) - {column.name for column in columns if column.reason == RoleReason.USE_OPTION}
    if not unconfirmed_names:
        return None
    inherited_names = [name for name in recorded_names if name in unconfirmed_names]
    for find_features in (_find_single_leaking_features, find_one_hot_leaking_features, find_linear_leaking_features):
        indices = find_features(dataset)
        leaking_names = [names[index] for index in indices if names[index] in unconfirmed_names]
        selection_names = {dataset.schema.features[index].selection_name for index in indices}
        if leaking_names and len(selection_names) < len(dataset.schema.selection_names):
            is_joint = find_features is not _find_single_leaking_features
            return LeakingColumns(list(dict.fromkeys(leaking_names + inherited_names)), is_joint)
    return LeakingColumns(inherited_names) if inherited_names else None
