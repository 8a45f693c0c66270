"""Infer the dependencies between rows that a train/test split must respect: groups, duplicates and time order."""

from dataclasses import replace

import numpy as np

from fecli.core.arrays import Floats, Ints
from fecli.core.hashing import compute_row_hashes
from fecli.data.table_schema import (
    DISABLED,
    ROW_ORDER,
    ColumnKind,
    ColumnRole,
    ColumnSchema,
    RoleReason,
    SplitConstraints,
    ValueFormat,
)
from fecli.diagnostics.duplicates import compute_duplicate_groups, has_duplicate_rows
from fecli.tables.loading.split_keys import merge_groups_by_duplicates
from fecli.tables.schema.column_schema import ColumnTypeInferrer
from fecli.tables.schema.date_formats import require_unambiguous_date_format
from fecli.tables.schema.group_column import (
    GroupCandidate,
    build_explicit_group_candidate,
    find_group_candidates,
    has_file_groups,
)
from fecli.tables.schema.roles import ColumnRoles
from fecli.tables.schema.row_similarity import RankedSample
from fecli.tables.schema.time_column import (
    TimeColumnCandidate,
    find_drifting_time_column,
    find_increasing_time_column,
    find_time_column_candidates,
    is_time_series,
)
from fecli.tables.table_reader import FILE_COLUMN

_MIN_ROWS_PER_PANEL_ENTITY = 5
"""With fewer rows per value, a category has too few training rows to be a useful feature."""


def infer_split_constraints(
    inferrer: ColumnTypeInferrer, columns: dict[int, ColumnSchema]
) -> tuple[dict[int, ColumnSchema], SplitConstraints]:
    """Infer what a train/test split must respect: groups of related rows, duplicate rows and time order.

    Return (updated `columns`, constraints). `columns` maps column indices to schemas; in the update, the group column
    is excluded from the features and the time column has its date format. Panel data, which has both, is split by time
    alone unless the user named the group column.
    """
    sample = RankedSample(inferrer, columns)
    if (sample.labels < 0).all():
        return columns, SplitConstraints()
    duplicates = _find_duplicate_groups(sample)
    time_candidates = find_time_column_candidates(sample)
    group_candidates = _resolve_group_candidates(sample, duplicates, time_candidates)
    group = group_candidates[0] if group_candidates else None
    if group is None and not time_candidates and _should_group_by_file(sample):
        return columns, SplitConstraints(group_column=FILE_COLUMN)
    time, is_blocked = _resolve_time_column(sample, time_candidates, group, duplicates)

    columns = dict(columns)
    time_column = None
    if time is not None:
        time_column = ",".join(columns[index].name for index in time.column_indices) or ROW_ORDER
        if len(time.column_indices) == 1:
            index = time.column_indices[0]
            columns[index] = _assign_time_role(columns[index], time, is_date=time in time_candidates)
    is_panel = time is not None and not _is_named(inferrer.roles, "group")
    group_name = None
    if group is not None:
        columns[group.column_index] = _assign_group_role(columns[group.column_index], group, is_panel)
        group_name = columns[group.column_index].name
    alternative = None if is_panel else _find_alternative_group(group_candidates)
    # True copies share their time, so a split by a time column already keeps them together.
    is_split_by_time_column = is_panel and time_column != ROW_ORDER
    return columns, SplitConstraints(
        group_column=None if is_panel else group_name,
        panel_column=group_name if is_panel else None,
        group_by_prefix=group is not None and group.group_by_prefix,
        group_duplicates=duplicates is not None and not is_blocked and not is_split_by_time_column,
        time_column=time_column,
        is_blocked=is_blocked,
        alternative_group=None if alternative is None else columns[alternative.column_index].name,
        explicit_options=inferrer.roles.explicit_split_constraints,
    )


def _should_group_by_file(sample: RankedSample) -> bool:
    """Return whether the files of a partitioned table are its groups, and no option sets a group or time column."""
    inferrer = sample.type_inferrer
    roles = inferrer.roles
    if roles.is_pinned or roles.group_column is not None or isinstance(roles.time_columns, list):
        return False
    return inferrer.reader.find_column_index(FILE_COLUMN) is None and has_file_groups(sample)


def _is_named(roles: ColumnRoles, constraint: str) -> bool:
    """Return whether the column of `constraint`, "group" or "time", is given rather than left to inference.

    A column from the table metadata counts, unless the command line names only the other constraint's column.
    """
    columns = {"group": roles.group_column, "time": roles.time_columns}
    named = [name for name, column in columns.items() if column not in (None, DISABLED)]
    return constraint in ([name for name in named if name in roles.explicit_split_constraints] or named)


def _assign_time_role(column: ColumnSchema, time: TimeColumnCandidate, is_date: bool) -> ColumnSchema:
    """Return the schema of the time column `column`, with the date format of `time`.

    If `is_date`, a column that is a feature by default, such as one of months, becomes passthrough like other dates.
    """
    if is_date and column.role == ColumnRole.FEATURE and not column.reason:
        kind = ColumnKind.TEXT if time.date_format else column.kind
        column = ColumnSchema(column.name, ColumnRole.PASSTHROUGH, kind, RoleReason.DATE)
    return replace(column, value_format=time.date_format) if time.date_format else column


def _assign_group_role(column: ColumnSchema, group: GroupCandidate, is_panel: bool) -> ColumnSchema:
    """Return the schema of `column`, which defines `group`: a categorical feature if `is_panel`, or else passthrough.

    A panel's column is passthrough too if it has under 5 rows per value, or if the groups are its prefixes. Free text
    stays a feature, since its words generalize to other groups.
    """
    if column.is_text_feature:
        return column
    has_repeated_values = len(group.groups) >= _MIN_ROWS_PER_PANEL_ENTITY * len(np.unique(group.groups))
    if is_panel and has_repeated_values and not group.group_by_prefix:
        if column.reason in (RoleReason.NONE, RoleReason.IDENTIFIER, RoleReason.GROUP):
            return ColumnSchema(column.name, ColumnRole.FEATURE, ColumnKind.CATEGORICAL, value_format=ValueFormat.EXACT)
        return column
    if column.role == ColumnRole.FEATURE:
        return ColumnSchema(column.name, ColumnRole.PASSTHROUGH, column.kind, RoleReason.GROUP)
    return column


def _find_duplicate_groups(sample: RankedSample) -> Ints | None:
    """Return a group index per sampled row, shared by rows with equal features, so that a split keeps them together.

    Return None if the user disabled grouping with `--group none`, or if there are no more duplicates than expected by
    chance.
    """
    inferrer = sample.type_inferrer
    if inferrer.roles.group_column == DISABLED:
        return None
    # A text or a vector is not equal to another by coincidence. Listed twice, it never counts as a near neighbor.
    columns = [*map(sample.get_column_values, sample.feature_indices), *2 * _encode_composite_features(sample)]
    if not columns:
        return None
    values, _ = inferrer.plain_numeric_columns
    if isinstance(values, np.ndarray):
        values = np.column_stack(columns)
    if inferrer.reader.metadata.group_duplicates or has_duplicate_rows(
        values, sample.labels, inferrer.reader.row_count
    ):
        return compute_duplicate_groups(compute_row_hashes(values))
    return None


def _encode_composite_features(sample: RankedSample) -> list[Floats]:
    """Return, for each text or vector feature, one number per sampled row that is equal for equal cells."""
    inferrer = sample.type_inferrer
    columns = [
        sample.get_column_values(index) for index, column in sample.column_schemas.items() if column.is_text_feature
    ]
    for index in inferrer.vector_lengths:
        batches = inferrer.inference_sample.batches
        hashes = [batch.hash_column(index) for batch in batches]
        columns.append(compute_duplicate_groups(np.concatenate(hashes)).astype(float))
    return columns


def _resolve_group_candidates(
    sample: RankedSample, duplicates: Ints | None, time_candidates: list[TimeColumnCandidate]
) -> list[GroupCandidate]:
    """Return the columns that could be the group ID for a grouped train/test split, best first.

    The result is the --group column if the user set one, or else the automatically detected columns, never one of
    `time_candidates`. `duplicates` has an index per sampled row that identical rows share, or is None.
    """
    roles = sample.type_inferrer.roles
    if isinstance(roles.group_column, int):
        return [build_explicit_group_candidate(sample.type_inferrer.get_column_profile(roles.group_column))]
    if roles.group_column is None and roles.panel_index is not None:
        return [build_explicit_group_candidate(sample.type_inferrer.get_column_profile(roles.panel_index))]
    if roles.group_column == DISABLED or roles.is_pinned:
        return []
    unique_rows = np.arange(len(sample.labels))
    if duplicates is not None:
        unique_rows = np.sort(np.unique(duplicates, return_index=True)[1])
    time_indices = [index for candidate in time_candidates for index in candidate.column_indices]
    if isinstance(roles.time_columns, list):
        time_indices += roles.time_columns
    return find_group_candidates(sample, unique_rows, time_indices)


def _resolve_time_column(
    sample: RankedSample, candidates: list[TimeColumnCandidate], group: GroupCandidate | None, duplicates: Ints | None
) -> tuple[TimeColumnCandidate | None, bool]:
    """Return (the column for a chronological train/test split or None, whether to split by contiguous row ranges).

    Use the --time column if set, or else the date column in `candidates` along which the target drifts. Failing that,
    if the rows are an ungrouped time series, use a strictly increasing column, or else row ranges. `group` is the
    chosen group ID column, if any, and `duplicates` has an index per sampled row that identical rows share.
    There is no time column if the user named only a group column.
    """
    roles = sample.type_inferrer.roles
    if _is_named(roles, "group") and not _is_named(roles, "time") and not roles.requires_time:
        return None, False
    if isinstance(roles.time_columns, list):
        return _parse_explicit_time_column(sample, roles.time_columns), False
    if roles.time_columns == DISABLED:
        return None, False
    groups = merge_groups_by_duplicates(None if group is None else group.groups, duplicates)
    time = (
        None if roles.is_pinned and not roles.requires_time else find_drifting_time_column(sample, candidates, groups)
    )
    if time is None and roles.requires_time and len(candidates) == 1:
        time = candidates[0]
    is_unconstrained = time is None and group is None and roles.group_column is None
    if is_unconstrained and (sample.type_inferrer.reader.metadata.blocked or is_time_series(sample)):
        time = None if roles.is_pinned else find_increasing_time_column(sample)
        return time, time is None
    return time, False


def _parse_explicit_time_column(sample: RankedSample, column_indices: list[int]) -> TimeColumnCandidate:
    """Parse the columns that the user named with --time, at `column_indices`, for a chronological train/test split.

    They must be one column of date strings or any number of numeric columns, or an error is raised. The result has a
    date format and each sampled row's epoch seconds only in the first case.
    """
    profiles = [sample.type_inferrer.get_column_profile(index) for index in column_indices]
    if (
        len(profiles) == 1
        and sample.column_schemas[column_indices[0]].kind != ColumnKind.NUMERIC
        and profiles[0].has_non_numeric_values
    ):
        date_format, times = require_unambiguous_date_format(profiles[0], "--time")
        return TimeColumnCandidate(column_indices, times, date_format)
    for profile in profiles:
        profile.to_float_array()  # Raises for a non-numeric value.
    return TimeColumnCandidate(column_indices, np.zeros(0))


def _find_alternative_group(candidates: list[GroupCandidate]) -> GroupCandidate | None:
    """Return the next-best grouping column that a train/test split by `candidates[0]` would not keep intact, if any.

    `candidates` is sorted best first.
    """
    for other in candidates[1:]:
        pairs = np.unique(other.groups * (candidates[0].groups.max() + 1) + candidates[0].groups)
        if len(pairs) > len(np.unique(other.groups)):
            return other
    return None
