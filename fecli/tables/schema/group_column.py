"""Detect the group column (patient, user, ...) for a grouped split.

Its values recur, and rows that share one are similar.
Rows that share the value of a measurement can be similar too, but then so are the rows of adjacent values.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fecli.core.arrays import Floats, Ints, estimate_distinct_count, sample_indices
from fecli.data.table_schema import ColumnKind, ColumnRole, RoleReason
from fecli.tables.loading.split_keys import ID_PREFIX_PATTERN, encode_id_prefixes, encode_numeric_groups
from fecli.tables.schema.column_profile import ColumnProfile
from fecli.tables.schema.identifiers import has_id_name, is_group_column_name
from fecli.tables.schema.row_similarity import RankedSample


class _SizeThresholds(NamedTuple):
    """Minimum requirements on the groups of a candidate column."""

    group_count: int
    mean_size: float
    rows_to_largest_group_ratio: int


_NAMED_THRESHOLDS = _SizeThresholds(5, 1.02, 2)
"""For a column whose name suggests a group or an identifier."""
_UNNAMED_THRESHOLDS = _SizeThresholds(10, 1.4, 5)
_MAX_SIZE_VARIATION = 0.25
"""Groups are equal-sized if the coefficient of variation of their sizes is at most this."""
_MIN_CONTIGUOUS_FRACTION = 0.8
"""Groups are contiguous if this fraction of the repeated values directly follow a row of the same group."""
_MIN_ID_DENSITY = 0.7
"""Integers that fill this fraction of their range are taken for sequential identifiers."""
_NEAR_CONSTANT_SIMILARITY = 0.8
_HIGH_SIMILARITY = 0.5
_MODERATE_SIMILARITY = 0.2
_LOW_SIMILARITY = 0.05
_MIN_CONTIGUOUS_GROUP_COUNT = 20
_MAX_SMALL_GROUP_SIZE = 16
_MAX_GROUP_SIZE = 100
"""Values with more rows each may well be categories to learn from."""
_CONTIGUITY_BONUS = 0.75
"""Added to the leakage score, because the row order shows what the file's author took for the unit of observation."""
_NAME_BONUS = 0.3
_ADJACENT_FILE_PENALTY = 2
"""Consecutive partitions of a sorted table are at least half as similar as the rows within a partition."""
_MAX_SAMPLED_PAIRS = 3000
_MAX_FRACTION_WITHOUT_PREFIX = 0.1


@dataclass(frozen=True, eq=False)
class GroupCandidate:
    """A column that may define the groups, with the group index of each sampled row."""

    column_index: int
    groups: Ints
    group_by_prefix: bool = False
    leakage_score: float = 0
    """How much a split that ignored these groups would leak. Used only to rank candidates."""


@dataclass(frozen=True)
class _GroupStatistics:
    """The sizes of a candidate's groups, and their layout in the file."""

    group_count: int
    mean_size: float
    is_numeric: bool
    is_equal_sized: bool
    is_contiguous: bool
    is_id_like: bool
    """The values are strings or sequential integers, unlike those of a measurement."""

    @property
    def has_small_groups(self) -> bool:
        """Whether the groups average at most 16 rows, or 100 for scattered integers, which are seldom categories."""
        return self.mean_size <= (_MAX_SMALL_GROUP_SIZE if self.is_id_like else _MAX_GROUP_SIZE)

    @property
    def may_memorize_target(self) -> bool:
        """Whether a constant target within each group indicates leakage, rather than a predictive feature."""
        return self.is_equal_sized or (self.has_small_groups and not self.is_numeric)

    @property
    def is_listed_by_id(self) -> bool:
        """Whether the column has at least 20 identifier-like values, in contiguous runs."""
        return self.is_contiguous and self.is_id_like and self.group_count >= _MIN_CONTIGUOUS_GROUP_COUNT


def build_explicit_group_candidate(profile: ColumnProfile) -> GroupCandidate:
    """Assign a group index to each sampled row from the --group column, for a grouped train/test split.

    Rows are grouped by equal value or, if no value repeats, by ID prefix (309 in 309_1 and 309_2).
    """
    groups = encode_numeric_groups(profile.codes_with_nan)
    prefix_candidate = _build_prefix_candidate(profile) if np.bincount(groups).max() == 1 else None
    return prefix_candidate or GroupCandidate(profile.column_index, groups)


def find_group_candidates(sample: RankedSample, unique_rows: Ints, time_indices: list[int]) -> list[GroupCandidate]:
    """Return the columns, such as a patient ID, whose equal values should stay on one side of a train/test split.

    The column with the highest leakage risk comes first. `unique_rows` has the indices of the sampled rows after
    deduplication, since duplicate rows would make any column look like a group ID. `time_indices` has the indices of
    the time columns, which are skipped.
    """
    scored = [_score_candidate(sample, candidate, unique_rows) for candidate in _iter_candidates(sample, time_indices)]
    return sorted(
        filter(None, scored),
        key=lambda candidate: (-candidate.leakage_score, sample.column_schemas[candidate.column_index].name),
    )


def has_file_groups(sample: RankedSample) -> bool:
    """Return whether each input file is a group, such as one subject's records, rather than a partition of one table.

    The median feature must be similar within a file, but not between consecutive files, as it is in the partitions of
    a sorted or drifting table. Files with partition keys in their paths are not groups, nor is one file per class.
    """
    reader = sample.type_inferrer.reader
    file_indices = reader.get_file_indices(sample.type_inferrer.inference_sample.row_indices)
    if reader.partition_columns or len(np.unique(file_indices)) < _NAMED_THRESHOLDS.group_count:
        return False
    if not sample.numeric_mask[0]:
        file_labels = np.unique(np.column_stack([file_indices, sample.labels])[sample.labels >= 0], axis=0)[:, 1]
        if np.median(np.unique(file_labels, return_counts=True)[1]) <= 1:
            return False
    within, adjacent = _compute_group_similarity(sample, None, np.arange(len(file_indices)), file_indices)
    excess = (within - _ADJACENT_FILE_PENALTY * np.maximum(adjacent, 0))[1:]
    return len(excess) > 0 and bool(np.quantile(excess, 0.5, method="lower") >= _MODERATE_SIMILARITY)


def _can_be_group_column(sample: RankedSample, column_index: int) -> bool:
    """Return whether the column may be chosen automatically as the group ID for a grouped train/test split.

    The target, weights, dates and row numbers are not eligible. Neither are the features of a sparse table, or columns
    that --use, --numeric or the stored table metadata explicitly make features.
    """
    column = sample.column_schemas[column_index]
    if column.role == ColumnRole.PASSTHROUGH:
        return column.reason not in (RoleReason.DATE, RoleReason.ROW_NUMBER)
    return (
        column.role == ColumnRole.FEATURE
        and column.kind != ColumnKind.VECTOR
        and column.reason in (RoleReason.NONE, RoleReason.NOMINAL_OPTION)
        and column_index not in sample.type_inferrer.roles.metadata_column_kinds
        and not sample.type_inferrer.reader.is_sparse
    )


def _iter_candidates(sample: RankedSample, time_indices: list[int]) -> Iterator[GroupCandidate]:
    """Yield each string or integer column that could group rows for a train/test split, with each row's group index.

    The columns at `time_indices` are skipped.
    """
    for index, column in sample.column_schemas.items():
        if index in time_indices or not _can_be_group_column(sample, index):
            continue
        values = sample.get_column_values(index)
        if (np.floor(values) < values).any() or np.isnan(values).all():
            continue
        groups = encode_numeric_groups(values)
        is_text_id = column.reason == RoleReason.IDENTIFIER and column.kind != ColumnKind.NUMERIC
        prefix_candidate = None
        if is_text_id and groups.max() + 1 == len(groups):
            prefix_candidate = _build_prefix_candidate(sample.type_inferrer.get_column_profile(index))
        yield prefix_candidate or GroupCandidate(index, groups)


def _build_prefix_candidate(profile: ColumnProfile) -> GroupCandidate | None:
    """Return a candidate group column for grouped splits, made of an ID column's prefixes (309 in 309_1 and 309_2).

    Return None if over 10% of the distinct IDs have no prefix, or there are over half as many distinct suffixes as IDs.
    """
    values = profile.unique_values.drop_nulls()
    prefixes = values.str.extract(ID_PREFIX_PATTERN)
    lacks_prefixes = prefixes.null_count() > _MAX_FRACTION_WITHOUT_PREFIX * len(values)
    if lacks_prefixes or 2 * values.str.strip_prefix(prefixes).n_unique() > len(values):
        return None
    prefix_codes = np.where(profile.non_missing_mask, encode_id_prefixes(profile.unique_values), np.nan)
    return GroupCandidate(profile.column_index, encode_numeric_groups(prefix_codes[profile.codes]), True)


def _score_candidate(sample: RankedSample, candidate: GroupCandidate, unique_rows: Ints) -> GroupCandidate | None:
    """Return the possible group column `candidate` with its `leakage_score` set, or None if it is implausible.

    The score ranks columns by how much a train/test split that ignored their groups would leak; it grows with the
    similarity of rows within a group. A column is implausible if its groups are too few or too small, or their rows are
    not similar. `unique_rows` has the indices of the sampled rows after deduplication.
    """
    reader = sample.type_inferrer.reader
    column = sample.column_schemas[candidate.column_index]
    is_passthrough = column.role == ColumnRole.PASSTHROUGH
    is_id = has_id_name(reader, candidate.column_index)
    is_named = ((is_id and is_passthrough) or is_group_column_name(column.name)) and not candidate.group_by_prefix
    values = sample.get_column_values(candidate.column_index)
    row_indices = np.arange(len(values)) if is_named else unique_rows
    row_indices = row_indices[~np.isnan(values[row_indices])]
    groups = candidate.groups[row_indices]
    sizes = np.unique(groups, return_counts=True)[1]
    thresholds = _NAMED_THRESHOLDS if is_named or (is_id and not candidate.group_by_prefix) else _UNNAMED_THRESHOLDS
    if len(sizes) < thresholds.group_count or thresholds.rows_to_largest_group_ratio * sizes.max() > len(groups):
        return None
    table_row_count = reader.row_count * len(groups) / len(values)
    mean_size = table_row_count / estimate_distinct_count(sizes, table_row_count)
    if mean_size < thresholds.mean_size:
        return None
    is_numeric = column.kind == ColumnKind.NUMERIC
    statistics = _GroupStatistics(
        group_count=len(sizes),
        mean_size=mean_size,
        is_numeric=is_numeric,
        is_equal_sized=sample.type_inferrer.inference_sample.has_all_rows
        and bool(sizes.std() <= _MAX_SIZE_VARIATION * sizes.mean())
        and mean_size <= _MAX_GROUP_SIZE,
        is_contiguous=int(np.sum(np.diff(groups) == 0)) >= _MIN_CONTIGUOUS_FRACTION * (len(groups) - len(sizes)),
        is_id_like=not is_numeric
        or is_passthrough
        or len(sizes) >= _MIN_ID_DENSITY * float(np.ptp(values[row_indices])),
    )
    if not (is_named or statistics.is_equal_sized or statistics.is_contiguous or statistics.has_small_groups):
        return None
    similarity, adjacent_similarity = _compute_group_similarity(sample, candidate.column_index, row_indices, groups)
    excess = similarity - np.maximum(adjacent_similarity, 0) if is_numeric else similarity
    if not is_named and not _has_group_structure(statistics, similarity, excess):
        return None
    is_listed_by_group = statistics.is_contiguous and mean_size <= _MAX_GROUP_SIZE
    score = excess[0] + excess.mean() + _CONTIGUITY_BONUS * is_listed_by_group + _NAME_BONUS * is_named
    return replace(candidate, leakage_score=score)


def _has_group_structure(statistics: _GroupStatistics, similarity: Floats, excess: Floats) -> bool:
    """Return whether rows that share a column's value are similar enough to stay together in a train/test split.

    `similarity` is the within-group similarity (0 for random rows, 1 for equal rows) of the target, then of each
    compared feature. For a numeric column, `excess` is `similarity` minus the similarity between groups with
    neighboring values (17 and 18), which is high for a measurement but not for an ID; otherwise it equals `similarity`.
    The thresholds are lower if `statistics` shows that the groups are equal-sized or contiguous.
    """
    if similarity[0] > (1 + _NEAR_CONSTANT_SIMILARITY) / 2 and statistics.may_memorize_target:
        return True
    is_regular = statistics.is_equal_sized or statistics.is_contiguous
    min_excess = _HIGH_SIMILARITY
    if statistics.is_listed_by_id and excess.max() >= _MODERATE_SIMILARITY:
        min_excess = _LOW_SIMILARITY
    elif is_regular and similarity.max() > _NEAR_CONSTANT_SIMILARITY:
        min_excess = _MODERATE_SIMILARITY
    return bool(excess.mean() >= min_excess)


def _compute_group_similarity(
    sample: RankedSample, column_index: int | None, row_indices: Ints, groups: Ints
) -> tuple[Floats, Floats]:
    """Measure how similar rows are within a group and across neighboring groups, to tell IDs from measurements.

    Rows are grouped by the column at `column_index`: `groups[i]` is the group of sampled row `row_indices[i]`. Return
    (mean similarity of random row pairs from one group, the same for pairs from groups with consecutive values, such as
    17 and 18). Each array has an entry for the target, then for up to 40 other features: 0 means as similar as random
    rows, and 1 means equal. If `column_index` is None, the groups are input files, and the last has no neighbor.
    """
    rng = np.random.default_rng(0)
    order = np.lexsort((rng.random(len(row_indices)), groups))
    sorted_groups = groups[order]
    sorted_rows = row_indices[order]
    pairs = np.flatnonzero(sorted_groups[1:] == sorted_groups[:-1])
    if column_index is None:
        pairs = pairs[sorted_groups[pairs] < sorted_groups[-1]]
    pairs = pairs[sample_indices(len(pairs), _MAX_SAMPLED_PAIRS)]
    within = sample.compute_pair_similarity(sorted_rows[pairs], sorted_rows[pairs + 1])
    next_starts = np.searchsorted(sorted_groups, sorted_groups[pairs], "right") % len(row_indices)
    next_ends = np.searchsorted(sorted_groups, sorted_groups[next_starts], "right")
    adjacent = sample.compute_pair_similarity(sorted_rows[pairs], sorted_rows[rng.integers(next_starts, next_ends)])
    is_usable = ~np.isnan(within) & (np.array(sample.reference_column_indices) != column_index)
    is_usable[0] = True
    return np.nan_to_num(within[is_usable]), np.nan_to_num(adjacent[is_usable])
