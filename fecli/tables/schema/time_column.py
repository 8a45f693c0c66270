"""Detect when a table needs a time-based split: the target drifts along a date, or the rows form a time series."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from fecli.core.arrays import Floats, Ints
from fecli.data.table_schema import ColumnKind, ColumnRole, RoleReason
from fecli.tables.parsing.datetime_parser import PERIOD_PATTERN
from fecli.tables.schema.date_formats import choose_date_format, parse_candidate_date_formats
from fecli.tables.schema.row_similarity import RankedSample, compute_standardized_ranks

_YEAR_MONTH_DAY_RANGES = ((1900, 2100), (1, 12), (1, 31))
_DATE_REASONS = (RoleReason.DATE, RoleReason.IGNORE_OPTION, RoleReason.DROP_OPTION)
_SHORTEST_MONTH_DAYS = 28
_MIN_DISTINCT_TIMES = 6
_MAX_MISSING_FRACTION = 0.2
_BIRTH_DATE_PATTERN = re.compile(r"(?i)birth|born|(?<![a-z])dob(?![a-z])")
"""The target may well depend on a birth date, but that date does not say when a row was observed."""
_WINDOW_LENGTHS = (4, 16, 64, 256, 1024, 4096)
_MIN_WINDOW_COUNT = 8
_TARGET_DRIFT_Z_SCORE = 4.5
_CONCEPT_DRIFT_Z_SCORE = 7
"""The threshold for drift in the relation between the target and a feature."""
_MIN_DRIFT_VARIANCE_FRACTION = 0.004
_MAX_TESTED_CLASSES = 3
_MIN_SORTED_CORRELATION = 0.95
_MIN_FEATURE_AUTOCORRELATION = 0.85
_MIN_TARGET_KAPPA = 0.5
_MAX_DISCRETE_VALUE_COUNT = 20
_MIN_CONSECUTIVE_PAIRS = 100


@dataclass(frozen=True, eq=False)
class TimeColumnCandidate:
    """One column, or a year, month and day column, that may order the rows; with the time of each sampled row."""

    column_indices: list[int]
    times: Floats
    date_format: str = ""
    """Set only for dates that are stored as text."""


def find_time_column_candidates(sample: RankedSample) -> list[TimeColumnCandidate]:
    """Return the date columns usable for a chronological split: at least 6 distinct values and at most 20% missing."""
    return [
        candidate
        for candidate in (*_iter_date_columns(sample), *_iter_year_month_day_columns(sample))
        if len(np.unique(candidate.times)) >= _MIN_DISTINCT_TIMES
        and np.isnan(candidate.times).mean() <= _MAX_MISSING_FRACTION
    ]


def _iter_date_columns(sample: RankedSample) -> Iterator[TimeColumnCandidate]:
    """Yield each date column that could order a chronological train/test split, with each sampled row's time.

    Columns excluded from the features are considered too. Birth dates are skipped, as they are not observation times.
    """
    for index, column in sample.column_schemas.items():
        may_be_date = column.reason in _DATE_REASONS or column.kind == ColumnKind.DATE
        if (may_be_date or _may_contain_periods(sample, index)) and not _BIRTH_DATE_PATTERN.search(column.name):
            profile = sample.type_inferrer.get_column_profile(index)
            if not profile.has_non_numeric_values and (column.reason == RoleReason.DATE or not may_be_date):
                yield TimeColumnCandidate([index], profile.to_float_array())
            elif profile.has_non_numeric_values and (
                choice := choose_date_format(parse_candidate_date_formats(profile))
            ):
                date_format, times = choice
                yield TimeColumnCandidate([index], times, date_format)


def _may_contain_periods(sample: RankedSample, column_index: int) -> bool:
    """Return whether a feature's values have the form of months or quarters, such as 202109, Sep-2021 or 2021Q3."""
    column = sample.column_schemas[column_index]
    inferrer = sample.type_inferrer
    if column.role != ColumnRole.FEATURE or column.reason or inferrer.reader.is_sparse:
        return False
    if column.kind in (ColumnKind.TEXT, ColumnKind.VECTOR):
        return False
    if column.kind != ColumnKind.NUMERIC:
        profile = inferrer.get_column_profile(column_index)
        return profile.non_missing_values.str.contains(PERIOD_PATTERN).all() and profile.has_non_numeric_values
    values = sample.get_column_values(column_index)
    (min_year, max_year), (min_month, max_month), _ = _YEAR_MONTH_DAY_RANGES
    if not min_year <= np.fmin.reduce(values) // 100 <= np.fmax.reduce(values) // 100 <= max_year:
        return False
    return bool(np.isin(values[~np.isnan(values)] % 100, range(min_month, max_month + 1)).all())


def _iter_year_month_day_columns(sample: RankedSample) -> Iterator[TimeColumnCandidate]:
    """Yield each date that is stored as three adjacent integer columns (year, month and day, in any order).

    The columns are recognized by their value ranges, and are candidates for ordering a chronological train/test split.
    """
    if sample.type_inferrer.reader.is_sparse:
        return
    values = {
        index: sample.get_column_values(index)
        for index in sample.feature_indices
        if sample.column_schemas[index].kind == ColumnKind.NUMERIC
    }
    minimums = {index: column.min() for index, column in values.items()}
    min_year, _ = _YEAR_MONTH_DAY_RANGES[0]
    for first_index in values:
        indices = range(first_index, first_index + 3)
        if not all(index in values for index in indices) or not any(minimums[index] >= min_year for index in indices):
            continue
        for ordered_indices in permutations(indices):
            year, month, day = (values[index] for index in ordered_indices)
            if _is_year_month_day(year, month, day):
                yield TimeColumnCandidate(list(ordered_indices), (year * 12 + month) * 31 + day)


def _is_year_month_day(year: Floats, month: Floats, day: Floats) -> bool:
    """Return whether three columns form dates: integers in 1900-2100, 1-12 and 1-31, with a `day` of 28 or more."""
    return float(day.max()) >= _SHORTEST_MONTH_DAYS and all(
        low <= values.min() and values.max() <= high and not (values % 1 > 0).any()
        for values, (low, high) in zip((year, month, day), _YEAR_MONTH_DAY_RANGES, strict=True)
    )


def find_drifting_time_column(
    sample: RankedSample, candidates: list[TimeColumnCandidate], groups: Ints | None
) -> TimeColumnCandidate | None:
    """Return the time column in `candidates` with the strongest significant target or concept drift, or None.

    `groups` has each sampled row's group index (such as its patient), or is None. Similarity between rows of one group
    does not count as drift.
    """
    scores = [_compute_drift_score(sample, candidate.times, groups) for candidate in candidates]
    return candidates[int(np.argmax(scores))] if max(scores, default=0) >= 1 else None


def _compute_drift_score(sample: RankedSample, times: Floats, groups: Ints | None) -> float:
    """Return how strongly the target, or its relation to a feature, changes over time; 1 or more is significant.

    `times` and `groups` have one entry per sampled row. Ties in `times` are shuffled, so the row order has no effect,
    and similarity between rows of the same group, such as one patient, does not count as drift.
    """
    row_indices = np.flatnonzero((sample.labels >= 0) & ~np.isnan(times))
    row_count = len(row_indices)
    row_indices = row_indices[np.lexsort((np.random.default_rng(0).random(row_count), times[row_indices]))]
    lengths = [length for length in _WINDOW_LENGTHS if length * _MIN_WINDOW_COUNT <= row_count]
    if not lengths:
        return 0
    targets = _encode_centered_targets(sample, row_indices)
    feature_target_products = np.nan_to_num(sample.numeric_feature_ranks[:, row_indices]) * targets[0]
    row_groups = np.arange(row_count) if groups is None else groups[row_indices]
    group_count = row_groups.max() + 1
    scores = [0.0]
    for length in lengths:
        keys, clusters = np.unique(np.arange(row_count) // length * group_count + row_groups, return_inverse=True)
        windows = keys // group_count
        scores += [_compute_window_z_score(y, clusters, windows, length) / _TARGET_DRIFT_Z_SCORE for y in targets]
    scores += [
        _compute_window_z_score(products, clusters, windows, lengths[-1]) / _CONCEPT_DRIFT_Z_SCORE
        for products in feature_target_products
    ]
    return max(scores)


def _encode_centered_targets(sample: RankedSample, row_indices: Ints) -> list[Floats]:
    """Encode the target of the sampled rows at `row_indices` as mean-centered arrays, each with one entry per row.

    Classification gives a 0/1 indicator for each of the 3 most frequent classes, minus its mean. Regression gives one
    array of standardized ranks.
    """
    if sample.numeric_mask[0]:
        return [np.nan_to_num(sample.reference_values[0, row_indices])]
    labels = sample.labels[row_indices]
    indicators = [labels == label for label in np.argsort(-np.bincount(labels))[:_MAX_TESTED_CLASSES]]
    return [indicator - indicator.mean() for indicator in indicators]


def _compute_window_z_score(values: Floats, clusters: Ints, windows: Ints, window_length: int) -> float:
    """Return a z-score that tests for drift: whether per-row `values` in the same time window are correlated.

    A window is `window_length` chronologically consecutive rows. A cluster is the rows of one group (such as a patient)
    in one window, and only row pairs from different clusters count. `clusters` has each row's cluster index, and
    `windows` each cluster's window index. Return 0 if the intraclass correlation is below 0.004.
    """
    values = values - values.mean()
    cluster_sums = np.bincount(clusters, values)
    squared_sums = cluster_sums**2
    squares = np.bincount(windows, squared_sums)
    cross_products = np.sum(np.bincount(windows, cluster_sums) ** 2 - squares)
    variance = 2 * np.sum(squares**2 - np.bincount(windows, squared_sums**2))
    min_cross_products = _MIN_DRIFT_VARIANCE_FRACTION * (window_length - 1) * (values @ values)
    return float(cross_products / np.sqrt(variance)) if variance > 1e-9 and cross_products >= min_cross_products else 0


def is_time_series(sample: RankedSample) -> bool:
    """Return whether the row order looks temporal: the target and the numeric features have high lag-1 autocorrelation.

    Features are tested within each class, so a table that is merely sorted by class or by a feature returns False.
    """
    labels = sample.labels
    is_consecutive = np.diff(sample.type_inferrer.inference_sample.row_indices) == 1
    pairs = np.flatnonzero(is_consecutive & (labels[1:] >= 0) & (labels[:-1] >= 0))
    if (
        len(pairs) < _MIN_CONSECUTIVE_PAIRS
        or not sample.compute_pair_similarity(pairs, pairs + 1)[0] > _MIN_TARGET_KAPPA
    ):
        return False
    pairs = pairs[labels[pairs] == labels[pairs + 1]]
    autocorrelations = []
    for ranks in sample.numeric_feature_ranks:
        if len(np.unique(ranks)) > _MAX_DISCRETE_VALUE_COUNT and not _is_sorted_within_class(ranks, labels):
            ranks = np.nan_to_num(ranks)
            class_means = np.bincount(labels + 1, ranks) / np.maximum(np.bincount(labels + 1), 1)
            residuals = np.nan_to_num(compute_standardized_ranks(ranks - class_means[labels + 1]))
            autocorrelations.append(np.mean(residuals[pairs] * residuals[pairs + 1]))
    return len(autocorrelations) > 1 and bool(np.median(autocorrelations) > _MIN_FEATURE_AUTOCORRELATION)


def _is_sorted_within_class(ranks: Floats, labels: Ints) -> bool:
    """Return whether a feature's `ranks` rise or fall almost monotonically over the rows of the most frequent class."""
    class_ranks = np.nan_to_num(compute_standardized_ranks(ranks[labels == np.bincount(labels + 1).argmax() - 1]))
    positions = compute_standardized_ranks(np.arange(len(class_ranks), dtype=float))
    return bool(abs(np.mean(class_ranks * positions)) > _MIN_SORTED_CORRELATION)


def find_increasing_time_column(sample: RankedSample) -> TimeColumnCandidate | None:
    """Return the first numeric column that strictly increases from row to row, to serve as a time series' timestamp."""
    for index, column in sample.column_schemas.items():
        is_eligible = column.kind == ColumnKind.NUMERIC and column.reason in (RoleReason.NONE, RoleReason.DATE)
        if is_eligible and (np.diff(sample.get_column_values(index)) > 0).all():
            return TimeColumnCandidate([index], sample.get_column_values(index))
    return None
