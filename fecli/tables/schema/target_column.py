"""Decide whether the target column holds classes or a regression target."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fecli.core.arrays import Floats, Ints, Matrix
from fecli.data.table_schema import ColumnKind, ColumnRole, ColumnSchema, ValueFormat
from fecli.errors import DataError
from fecli.messages import quote_value
from fecli.tables.schema.column_profile import ColumnProfile
from fecli.tables.schema.identifiers import find_numeric_passthrough_reason
from fecli.tables.schema.numeric_columns import find_categorical_reason, infer_number_format
from fecli.tables.schema.roles import ColumnRoles
from fecli.tables.schema.target_order import is_ordered_target

CLASS_COLUMN_NAMES = ("class", "label")
MAX_INTEGER_CLASS_COUNT = 20
"""Up to this many distinct integers are classes, unless the features show that they are ordered."""
MAX_SMALL_CLASS_COUNT = 12
"""Up to this many distinct values are accepted as classes, however few rows each has."""
_MAX_BALANCED_CLASS_COUNT = 200
_MAX_BALANCED_RATIO = 3
"""Numbered classes have roughly equal sizes, whereas counts and amounts become rare in their tails."""
_NINES_PATTERN = re.compile(r"-?9{2,}")
_MIN_SENTINEL_DISTANCE = 2
"""A sentinel such as 999 is this many times the range of the other values away from them. A cap is closer."""
_MIN_NEGATIVE_SENTINEL_DISTANCE = 0.1
"""The same ratio for a repeated negative value in a target that is otherwise never negative."""


def infer_target_schema(profile: ColumnProfile, roles: ColumnRoles, get_features: Callable[[], Matrix]) -> ColumnSchema:
    """Return the target's schema: numeric for regression, categorical for classification.

    `get_features` returns the numeric features of the sampled rows.
    Raises DataError if the target was only inferred and looks like an identifier.
    """
    column = profile.column
    is_class_name = has_class_name(column.name, profile.parsed_numbers.to_numpy())
    is_explicitly_categorical = profile.column_index in roles.categorical_indices
    is_numeric = (
        not is_explicitly_categorical
        and column.kind in (None, ColumnKind.NUMERIC)
        and find_categorical_reason(profile) is None
    )
    if profile.column_index in roles.numeric_indices:
        return _build_regression_target_schema(profile, roles)
    is_continuous = is_numeric and _has_continuous_numbers(profile)
    can_be_regression = is_numeric and profile.column_index not in roles.metadata_column_kinds
    is_kind_inferred = can_be_regression and not is_class_name
    sample = profile.inference_sample
    is_provisional = is_kind_inferred and not sample.has_all_rows and sample.is_target_continuous is None
    if is_continuous and is_kind_inferred:
        target = _build_regression_target_schema(profile, roles)
        return replace(target, is_kind_provisional=is_provisional and _could_be_classes(profile))
    if (
        can_be_regression
        and not profile.has_non_numeric_values
        and is_ordered_target(profile.parsed_numbers.to_numpy()[profile.codes], get_features)
    ):
        return _build_regression_target_schema(profile, roles)
    distinct_count, non_null_count = profile.estimated_table_counts
    if roles.is_target_inferred and distinct_count > max(non_null_count / 2, MAX_SMALL_CLASS_COUNT):
        raise _create_target_error(profile, "continuous (see --numeric)" if is_continuous else "unique per row")
    value_format = ValueFormat.EXACT if is_explicitly_categorical or column.categories is not None else ""
    note = ""
    if roles.is_target_inferred and not is_class_name:
        note = f"using column {quote_value(column.name)} as the target (see --target)."
    return ColumnSchema(
        column.name,
        ColumnRole.TARGET,
        ColumnKind.CATEGORICAL,
        value_format=value_format,
        note=note,
        has_string_labels=column.arrow_field is not None and "string" in str(column.arrow_field.type),
        is_kind_provisional=is_provisional,
    )


def _build_regression_target_schema(profile: ColumnProfile, roles: ColumnRoles) -> ColumnSchema:
    """Validate that every value of a regression target is a number, and return the column's schema."""
    name = profile.column.name
    values = profile.to_float_array()
    if roles.is_target_inferred and find_numeric_passthrough_reason(profile.reader, profile.column_index, values):
        raise _create_target_error(profile, "like an identifier")
    is_explicit = profile.column_index in roles.numeric_indices
    value_format, note = infer_number_format(profile, is_explicit)
    if not is_explicit:
        _reject_sentinel(profile, values)
        task_note = f"using column {quote_value(name)} as a regression target (see --target and --nominal)"
        note = f"{task_note}; {note}" if note else f"{task_note}."
    return ColumnSchema(name, ColumnRole.TARGET, ColumnKind.NUMERIC, value_format=value_format, note=note)


def _reject_sentinel(profile: ColumnProfile, values: Floats) -> None:
    """Raise RowError if the target's sampled `values` include a number that seems to be a missing-value marker."""
    sentinel = _find_sentinel(values)
    if sentinel is None:
        return
    name = quote_value(profile.column.name)
    raise profile.create_row_error(
        profile.unique_values.filter(profile.parsed_numbers == sentinel)[0],
        f"the target {name} has the value {sentinel}, far from all its other values. "
        f"Pass --missing={sentinel} if it marks a missing value, or --numeric {name} if it is a measurement.",
    )


def _find_sentinel(values: Floats) -> int | None:
    """Return the minimum or maximum of `values` if it is an isolated integer such as -200 or 9999, or else None.

    It must consist of nines, or be negative and repeated. So a frequent 0 or a cap is never a sentinel.
    """
    numbers, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(numbers) <= MAX_SMALL_CLASS_COUNT:
        return None
    for index, others in ((0, numbers[1:]), (-1, numbers[:-1])):
        number = numbers[index]
        is_repeated_negative = number < 0 and index == 0 and counts[index] > 1
        if number % 1 or not (is_repeated_negative or _NINES_PATTERN.fullmatch(str(int(number)))):
            continue
        is_only_negative = is_repeated_negative and number < -1 and others[0] >= 0
        min_distance = _MIN_NEGATIVE_SENTINEL_DISTANCE if is_only_negative else _MIN_SENTINEL_DISTANCE
        if abs(number - others[index]) > min_distance * np.ptp(others):
            return int(number)
    return None


def has_class_name(name: str, numbers: Floats) -> bool:
    """Return whether a target's `name` is class or label, and its distinct `numbers` are integers or at most 12."""
    if name.lower() not in CLASS_COLUMN_NAMES:
        return False
    finite_numbers = numbers[np.isfinite(numbers)]
    return len(finite_numbers) <= MAX_SMALL_CLASS_COUNT or not (finite_numbers % 1 > 0).any()


def _has_continuous_numbers(profile: ColumnProfile) -> bool:
    """Return whether the target's numbers call for regression: those of all rows if known, or else the sampled ones."""
    is_continuous = profile.inference_sample.is_target_continuous
    if is_continuous is None:
        return is_continuous_target(profile.parsed_numbers.to_numpy(), profile.value_counts)
    return is_continuous


def is_continuous_target(numbers: Floats, row_counts: Ints) -> bool:
    """Return whether a target with `row_counts[i]` rows of the value `numbers[i]` calls for regression.

    It does if it has over 2 distinct values including a non-integer, or over 20 distinct integers that do not look like
    balanced classes (at most 200 values, each repeated, with counts within a factor of 3). NaN values are ignored.
    """
    is_number = np.isfinite(numbers)
    distinct_numbers, codes = np.unique(numbers[is_number], return_inverse=True)
    counts = np.bincount(codes, row_counts[is_number])
    if len(counts) > 2 and (distinct_numbers % 1 > 0).any():
        return True
    if len(counts) <= MAX_INTEGER_CLASS_COUNT:
        return False
    is_balanced = len(counts) <= _MAX_BALANCED_CLASS_COUNT and counts.max() <= _MAX_BALANCED_RATIO * counts.min()
    return bool(not is_balanced or counts.min() == 1)


def _could_be_classes(profile: ColumnProfile) -> bool:
    """Return whether more rows could turn a sampled regression target into balanced classes: it has few integers."""
    numbers = profile.parsed_numbers.drop_nans().drop_nulls()
    return numbers.n_unique() <= _MAX_BALANCED_CLASS_COUNT and not (numbers % 1 > 0).any()


def _create_target_error(profile: ColumnProfile, appearance: str) -> DataError:
    """Return the error for an automatically chosen target column that is unlikely to be the real target.

    `appearance`, such as "like an identifier", completes the message "... would be the target, but it looks ...".
    """
    return DataError(
        f"{profile.reader.name}: column {quote_value(profile.column.name)} would be the target, but it looks "
        f"{appearance} ({len(profile.non_missing_values):,} distinct values). "
        "Name the column to predict with --target, or pass --target none."
    )
