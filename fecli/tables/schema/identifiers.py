"""Detect identifier and date columns, and strings that are too varied to be categories."""

import re

import numpy as np

from fecli.core.arrays import Floats, estimate_distinct_count
from fecli.data.table_schema import ColumnKind, RoleReason
from fecli.tables.parsing.digit_codes import has_long_integers
from fecli.tables.schema.column_profile import ColumnProfile
from fecli.tables.table_reader import TableReader

ID_NAME_PATTERN = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|id(code|num|no|nr)|(row|sample|case|record|patient|subject|customer|user)id"
    r"|index|idx|row|row.?(names?|no|nr|num|number|index)|serial(.?(no|number))?|key|no\.?|nr\.?|#"
    r"|unnamed: [\d.]+|__index_level_0__)|.*[a-z]I[dD]"
)
_GROUP_NAME_PATTERN = re.compile(
    r"(?i)(patient|subject|participant|person|respondent|speaker|user|subj)[\W_]?(id|no|nr|num|number|code)?"
)
_NUMBER_NAME_PATTERN = re.compile(
    r"column_1|(?i:.*[\W_](no|nr|num|number|code)\.?)|.*[a-z](No|Nr|Num|Number|Code)|[A-Z]+NO"
)
"""These may also name a count or a category, so the values must be nearly unique too."""
_TEXT_NAME_PATTERN = re.compile(r"(?i)(?<![a-z])(name|surname|e-?mail|address|phone|comments?|notes?|description)$")
_DATE_NAME_PATTERN = re.compile(r"(?i)(?<![a-z])(date|datetime|timestamp)(?![a-z])")
_DATE_VALUE_PATTERN = (
    r"^(?:(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[ -][A-Za-z]{3,9}\.?[ -]\d{2,4}|[A-Za-z]{3,9}\.? \d\d?,? \d{4})([T ,].*)?|\d\d?:\d\d:\d\d\S*)$"
)
SCREENING_ROW_COUNT = 64
"""The first rows rule out most columns, which spares them the full checks."""
MIN_UNIQUE_TEXT_ROWS = 6
MIN_SERIAL_DIGITS = 6
_MIN_NUMERIC_DATE = 20_000
"""A spreadsheet's day number for 1954. Dates such as 20240131, and Unix times, are larger."""
_MAX_CATEGORY_COUNT = 20
"""A column with no more distinct values than this is categorical, even under a name such as site_id."""
_MIN_EVIDENCE_ROWS = 12
"""Fewer rows may be sorted or unique by coincidence."""
_MAX_ID_STEP = 20
"""The largest typical difference between consecutive identifiers. Larger steps suggest amounts, such as incomes."""
_MAX_FIRST_COLUMN_ID_STEP = 200
_MIN_EXPECTED_COLLISIONS = 4.5
"""A measurement with this many expected pairs of equal values has none with a probability of about 1%."""
_COLLISION_WINDOW = 20
"""The largest difference between two integers that counts towards the estimate of their local density."""


def has_id_name(reader: TableReader, column_index: int) -> bool:
    """Return whether the column has a name such as id or customerID, or is the unnamed first column of a header."""
    column = reader.columns[column_index]
    is_unnamed_index = column_index == 0 and reader.has_header and not column.is_named
    return bool(ID_NAME_PATTERN.fullmatch(column.name)) or is_unnamed_index


def has_possible_id_name(name: str) -> bool:
    """Return whether a column name only weakly suggests an identifier: it ends in "id", "no", "number" or similar.

    Examples are order_no and custid, but also the non-identifier paid, so the caller must check the values too.
    """
    return bool(_NUMBER_NAME_PATTERN.fullmatch(name)) or name.lower().endswith("id")


def is_group_column_name(name: str) -> bool:
    """Return whether the column `name`, such as patient or user_id, denotes a person who may have several rows.

    Such a column is a likely group ID for a grouped train/test split.
    """
    return bool(_GROUP_NAME_PATTERN.fullmatch(name))


def is_numeric_date(name: str, values: Floats) -> bool:
    """Return whether a numeric column holds dates: its `name` suggests so, and one of its `values` is 20,000 or more.

    Spreadsheet serial dates since 1954, YYYYMMDD integers and Unix timestamps all reach that threshold. Fractional
    values must all reach it, unlike those of an amount such as spend_to_date.
    """
    if not _DATE_NAME_PATTERN.search(name):
        return False
    has_small_fractions = ((values % 1 > 0) & (values < _MIN_NUMERIC_DATE)).any()
    return bool((values >= _MIN_NUMERIC_DATE).any() and not has_small_fractions)


def find_numeric_passthrough_reason(reader: TableReader, column_index: int, values: Floats) -> RoleReason | None:
    """Return why a numeric column should be excluded from the features (date, identifier or row number), or None.

    `values` has the column's number in each row sampled for schema inference, with NaN if it is missing.
    """
    name = reader.columns[column_index].name
    if is_numeric_date(name, values[:SCREENING_ROW_COUNT]):
        return RoleReason.DATE
    has_clear_id_name = has_id_name(reader, column_index)
    if not _can_be_identifiers(name, has_clear_id_name, values[:SCREENING_ROW_COUNT]):
        return None
    table_to_sample_ratio = reader.row_count / len(values)
    values = values[~np.isnan(values)]
    if len(values) < 2 or (values != np.rint(values)).any():
        return None
    non_null_count = len(values) * table_to_sample_ratio
    distinct_count = estimate_distinct_count(np.unique(values, return_counts=True)[1], non_null_count)
    if has_clear_id_name:
        return RoleReason.IDENTIFIER if _is_high_cardinality(distinct_count, non_null_count) else None
    if _is_row_number(values, distinct_count, non_null_count):
        return RoleReason.ROW_NUMBER
    is_identifier = len(values) >= _MIN_EVIDENCE_ROWS and (
        _is_sorted_with_small_steps(values, column_index)
        or _is_serial_number(values, distinct_count, non_null_count)
        or _is_nearly_unique_under_id_name(name, values, distinct_count, non_null_count)
    )
    return RoleReason.IDENTIFIER if is_identifier else None


def _can_be_identifiers(name: str, has_clear_id_name: bool, first_values: Floats) -> bool:
    """Return whether a numeric column could be an identifier, as a quick check on its `first_values`.

    They must be integers. If `has_clear_id_name` (as for customer_id), they may repeat freely. Otherwise 70% must be
    distinct if the column `name` weakly suggests an ID (order_no), and all must be distinct for any other name.
    """
    if (first_values % 1 > 0).any():
        return False
    min_distinct_fraction = 0.7 if has_possible_id_name(name) else 1
    return has_clear_id_name or len(set(first_values.tolist())) >= min_distinct_fraction * len(first_values)


def _is_high_cardinality(distinct_count: float, non_null_count: float) -> bool:
    """Return whether a column has too many distinct values for a category: over 20, or over half `non_null_count`."""
    return distinct_count > _MAX_CATEGORY_COUNT or 2 * distinct_count > non_null_count


def _is_row_number(values: Floats, distinct_count: float, non_null_count: float) -> bool:
    """Return whether a column is a row counter: at least 8 unique integers that form a consecutive range.

    `values` are the column's sampled integers. `distinct_count` and `non_null_count` are estimates for the full column.
    If `values` is only a subset of it, the distinct count and the length of the range may each differ from
    `non_null_count` by 2% of `non_null_count`.
    """
    tolerance = 0 if len(values) == non_null_count else 0.02 * non_null_count
    fills_range = abs(np.ptp(values) + 1 - non_null_count) <= tolerance
    return bool(len(values) >= 8 and distinct_count >= non_null_count - tolerance and fills_range)


def _is_sorted_with_small_steps(values: Floats, column_index: int) -> bool:
    """Return whether integer `values` look like sequential IDs: strictly monotonic, with a median step of at most 20.

    The limit is 200 if `column_index` is 0, since the first column is often an ID.
    """
    steps = np.diff(values)
    max_step = _MAX_FIRST_COLUMN_ID_STEP if column_index == 0 else _MAX_ID_STEP
    return bool(((steps > 0).all() or (steps < 0).all()) and np.median(np.abs(steps)) <= max_step)


def _is_serial_number(values: Floats, distinct_count: float, non_null_count: float) -> bool:
    """Return whether a column looks like serial numbers: unique integers that a measurement would not produce.

    Either a measurement would have collisions, or all values have the same number of digits, six or more.
    `values` are the column's sampled integers, of which at least 64 are required. `distinct_count` and `non_null_count`
    are estimates for the full column.
    """
    if distinct_count < non_null_count or len(values) < SCREENING_ROW_COUNT:
        return False
    digit_counts = np.floor(np.log10(np.maximum(values, 1))) + 1
    has_fixed_width = digit_counts.min() == digit_counts.max() >= MIN_SERIAL_DIGITS
    return bool(has_fixed_width or _estimate_collision_count(values) >= _MIN_EXPECTED_COLLISIONS)


def _estimate_collision_count(values: Floats) -> float:
    """Return the expected number of equal pairs among independent draws from the distribution of integer `values`.

    This is the birthday problem for an unknown density: a difference of 0 is as likely as each of ±1 to ±20. Return 0
    if no two values differ by 1, as in a grid of settings such as 10, 20, 30.
    """
    sorted_values = np.sort(values)
    if not (np.diff(sorted_values) == 1).any():
        return 0
    window_ends = np.searchsorted(sorted_values, sorted_values + _COLLISION_WINDOW, "right")
    close_pair_count = np.sum(window_ends - np.arange(1, len(values) + 1))
    return float(close_pair_count / (2 * _COLLISION_WINDOW))


def _is_nearly_unique_under_id_name(name: str, values: Floats, distinct_count: float, non_null_count: float) -> bool:
    """Return whether an integer column has an ID-like `name`, such as order_no or custid, and is at least 90% distinct.

    80% suffices if the median of the sampled `values` is 10,000 or more. If the name merely ends in "id" (as paid
    does), max - min of `values` must also be at most 20 * `non_null_count`. `distinct_count` and `non_null_count` are
    estimates for the full column.
    """
    is_dense_id = name.lower().endswith("id") and np.ptp(values) <= _MAX_ID_STEP * non_null_count
    min_distinct_fraction = 0.8 if np.median(values) >= 1e4 else 0.9
    is_nearly_unique = distinct_count >= min_distinct_fraction * non_null_count
    return bool((_NUMBER_NAME_PATTERN.fullmatch(name) or is_dense_id) and is_nearly_unique)


def matches_date_pattern(profile: ColumnProfile) -> bool:
    """Return whether the column has a non-missing value, and all such values look like dates or times of day."""
    is_date = profile.unique_values.filter(profile.numeric_non_missing_mask).str.contains(_DATE_VALUE_PATTERN)
    return len(is_date) > 0 and is_date.all()


def contains_dates(profile: ColumnProfile) -> bool:
    """Return whether the file format declares the column as dates, or it is text whose values look like dates."""
    kind = profile.column.kind
    return kind == ColumnKind.DATE or (kind in (None, ColumnKind.TEXT) and matches_date_pattern(profile))


def find_text_passthrough_reason(profile: ColumnProfile) -> RoleReason | None:
    """Return why a string column is not categorical (date, identifier or free text), or None."""
    values = profile.non_missing_values
    if contains_dates(profile):
        return RoleReason.DATE
    is_id_like = has_id_name(profile.reader, profile.column_index) or has_long_integers(values)
    if is_id_like and _is_high_cardinality(*profile.estimated_table_counts):
        return RoleReason.IDENTIFIER
    if not _is_mostly_unique(profile):
        return None
    return RoleReason.FREE_TEXT if values.str.contains(" ", literal=True).any() else RoleReason.IDENTIFIER


def get_max_distinct_fraction(name: str, distinct_count: float) -> float:
    """Return the highest ratio of distinct to non-null values at which a string column still counts as categorical.

    It is 0.1 if the column `name` suggests free text (email, comment), or else 0.5 if the column's `distinct_count`
    exceeds 100, and 0.75 otherwise.
    """
    if _TEXT_NAME_PATTERN.search(name):
        return 0.1
    return 0.5 if distinct_count > 100 else 0.75  # In a small sample, many ordinary categories occur only once.


def _is_mostly_unique(profile: ColumnProfile) -> bool:
    """Return whether a string column's values repeat too rarely to be categories."""
    distinct_count, non_null_count = profile.estimated_table_counts
    if profile.column.categories is not None:
        return distinct_count > max(0.9 * non_null_count, _MIN_EVIDENCE_ROWS)
    max_count = max(
        get_max_distinct_fraction(profile.column.name, distinct_count) * non_null_count, _MAX_CATEGORY_COUNT
    )
    return distinct_count > max_count or (
        distinct_count >= 0.9 * non_null_count and non_null_count >= MIN_UNIQUE_TEXT_ROWS
    )
