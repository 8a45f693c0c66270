"""Estimate how many rows a sample needs before inference alone gives a column its role and kind again.

The estimates are made while the source table's values are at hand, and err on the high side. A writer compares them
with its row count to decide whether the output needs table metadata. Infinity means that no row count is enough.
"""

import math

import numpy as np

from fecli.core.arrays import Bools
from fecli.data.table_schema import ColumnKind, ColumnRole, ColumnSchema, RoleReason, ValueFormat
from fecli.tables.parsing.digit_codes import ZERO_PADDED_PATTERN
from fecli.tables.schema import identifiers, target_column
from fecli.tables.schema.column_profile import ColumnProfile
from fecli.tables.schema.column_schema import ColumnTypeInferrer
from fecli.tables.schema.numeric_columns import is_mostly_numeric
from fecli.tables.schema.text_columns import MIN_TEXT_VALUE_COUNT

_EXPECTED_EVIDENCE_ROWS = 20
"""A sample that is expected to have this many rows of some sort is practically certain to have several."""


def estimate_required_rows(inferrer: ColumnTypeInferrer, column_index: int, column: ColumnSchema) -> float | None:
    """Estimate how many rows a subset of the table needs for schema inference to give `column` the same role and type.

    A smaller subset must be written with its schema as metadata. Return infinity if no row count is enough, and None if
    the role (feature, target, ...) does not depend on the column's values.
    """
    if column.role == ColumnRole.FEATURE and column.kind == ColumnKind.NUMERIC:
        return _estimate_for_numbers(inferrer, column_index, column)
    if column.kind == ColumnKind.VECTOR:
        return 0
    is_inferred = column.reason in (RoleReason.NONE, RoleReason.DATE, RoleReason.IDENTIFIER, RoleReason.FREE_TEXT)
    if column.role in (ColumnRole.SPLIT, ColumnRole.WEIGHT) or not is_inferred:
        return None
    profile = inferrer.get_column_profile(column_index)
    if column.role == ColumnRole.PASSTHROUGH:
        return _estimate_for_passthrough(profile, column.reason)
    if column.is_text_feature:
        return _estimate_for_free_text(profile)
    if column.role == ColumnRole.FEATURE:
        return _estimate_for_categories(profile)
    if inferrer.roles.is_target_overridden:
        return math.inf
    if column.kind == ColumnKind.NUMERIC:
        return max(_estimate_for_regression_target(profile), _estimate_for_numbers(inferrer, column_index, column))
    return _estimate_for_classes(profile)


def _scale_to_rows(profile: ColumnProfile, value_mask: Bools, match_count: float) -> float:
    """Return how many random rows must be drawn for an expected `match_count` of them to have a selected value.

    `value_mask` selects the values, with one boolean per distinct value of the column. Return infinity if none occurs.
    """
    observed_count = profile.value_counts[value_mask].sum()
    return match_count * len(profile.codes) / observed_count if observed_count else math.inf


def _estimate_for_numbers(inferrer: ColumnTypeInferrer, column_index: int, column: ColumnSchema) -> float:
    """Return how many rows a subset of the table needs for schema inference to still read this column as numeric.

    With fewer rows it could be mistaken for an identifier or a categorical column. Return 0 if any row count is enough,
    and infinity if none is.
    """
    if inferrer.reader.is_sparse:
        return 0
    values = inferrer.get_numeric_values(column_index)
    if identifiers.is_numeric_date(column.name, values):
        return math.inf
    if (values[: identifiers.SCREENING_ROW_COUNT] % 1 > 0).any():
        return 0
    integers = values[~np.isnan(values)]
    steps = np.diff(integers)
    is_ambiguous = len(integers) > 0 and (
        identifiers.has_id_name(inferrer.reader, column_index)
        or identifiers.has_possible_id_name(column.name)
        or (steps >= 0).all()
        or (steps <= 0).all()
        or integers.min() >= 10 ** (identifiers.MIN_SERIAL_DIGITS - 1)
    )
    if is_ambiguous:
        return 2 * len(np.unique(integers)) * inferrer.reader.row_count / len(integers)
    return 2 * _EXPECTED_EVIDENCE_ROWS if column.value_format == ValueFormat.AFFIXED else 0


def _estimate_for_passthrough(profile: ColumnProfile, reason: str) -> float:
    """Return how many rows a subset of the table needs for schema inference to still exclude this non-feature column.

    `reason` is why it is excluded from the features, such as "date" or "identifier". Return infinity if no row count is
    enough.
    """
    if reason == RoleReason.DATE:
        is_recognized = identifiers.matches_date_pattern(profile)
    else:
        is_unique = bool((profile.value_counts[profile.non_missing_mask] == 1).all())
        is_text = not profile.parsed_numbers.is_finite().any()
        is_recognized = is_unique and (is_text or bool(identifiers.ID_NAME_PATTERN.fullmatch(profile.column.name)))
    match_count = 2 * identifiers.MIN_UNIQUE_TEXT_ROWS
    return _scale_to_rows(profile, profile.non_missing_mask, match_count) if is_recognized else math.inf


def _estimate_for_free_text(profile: ColumnProfile) -> float:
    """Return how many rows a subset of the table needs to have enough distinct values for a text feature."""
    return _scale_to_rows(profile, profile.non_missing_mask & (profile.value_counts <= 2), 2 * MIN_TEXT_VALUE_COUNT)


def _estimate_for_categories(profile: ColumnProfile) -> float:
    """Return how many rows a subset of the table needs for schema inference to still read this feature as categorical.

    With fewer rows it could be mistaken for numbers or identifiers. Return infinity if no row count is enough.
    """
    is_code = profile.unique_values.str.contains(ZERO_PADDED_PATTERN).fill_null(False)
    if identifiers.matches_date_pattern(profile) or (is_mostly_numeric(profile) and not is_code.any()):
        return math.inf
    is_text = (profile.parsed_numbers.is_null() | is_code).to_numpy()
    has_numbers = (profile.numeric_non_missing_mask & ~is_text).any()
    rows_to_show_text = _scale_to_rows(profile, is_text, _EXPECTED_EVIDENCE_ROWS) if has_numbers else 0
    distinct_count, _ = profile.estimated_table_counts
    max_fraction = min(identifiers.get_max_distinct_fraction(profile.column.name, distinct_count), 0.5)
    if distinct_count < identifiers.MIN_UNIQUE_TEXT_ROWS and not identifiers.has_id_name(
        profile.reader, profile.column_index
    ):
        return rows_to_show_text
    return max(rows_to_show_text, _scale_to_rows(profile, profile.non_missing_mask, distinct_count / max_fraction))


def _estimate_for_classes(profile: ColumnProfile) -> float:
    """Return how many rows a subset of the table needs for schema inference to still read this target as class labels.

    With fewer rows it could be mistaken for a regression target or an identifier. Return infinity if no row count is
    enough.
    """
    class_count, _ = profile.estimated_table_counts
    numbers = profile.parsed_numbers.drop_nulls().drop_nans()
    could_be_continuous = len(numbers) > target_column.MAX_INTEGER_CLASS_COUNT or (numbers % 1 > 0).any()
    if could_be_continuous and profile.column.name.lower() not in target_column.CLASS_COLUMN_NAMES:
        return math.inf
    if class_count <= target_column.MAX_SMALL_CLASS_COUNT:
        return 0
    return _scale_to_rows(profile, profile.non_missing_mask, 2 * class_count)


def _estimate_for_regression_target(profile: ColumnProfile) -> float:
    """Return how many rows a subset of the table needs for schema inference to still read this target as continuous.

    That many random rows are expected to include non-integers or over 20 distinct integers, so that the values are not
    mistaken for class labels.
    """
    numbers = profile.parsed_numbers.to_numpy()
    if (numbers % 1 > 0).any():
        return _scale_to_rows(profile, numbers % 1 > 0, _EXPECTED_EVIDENCE_ROWS)
    is_rare = np.isfinite(numbers)
    is_rare[np.argsort(-profile.value_counts)[: target_column.MAX_INTEGER_CLASS_COUNT]] = False
    return _scale_to_rows(profile, is_rare, 5 * _EXPECTED_EVIDENCE_ROWS)
