"""Assign column roles from the overrides, before any value is read.

The order of precedence is: options, table metadata, format declarations. Inference decides whatever they leave open.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from fecli.data.table_schema import DISABLED, ColumnKind, RoleReason
from fecli.errors import DataError, UsageError
from fecli.messages import format_list, quote_value
from fecli.options.definitions import InputOptions
from fecli.tables.schema.overrides import (
    find_split_column_index,
    get_ignore_reasons,
    read_format_overrides,
    read_metadata_column_kinds,
    read_metadata_overrides,
    read_option_overrides,
)
from fecli.tables.table_reader import TARGET_COLUMN_NAMES, WEIGHT_COLUMN, TableReader


@dataclass(frozen=True)
class ColumnRoles:
    """The merged and validated overrides of a table, by column index."""

    target_index: int | None
    is_target_inferred: bool
    is_target_overridden: bool
    """An option or the table metadata names the target, or sets its kind."""
    split_column_index: int | None
    weight_column_index: int | None
    passthrough_reasons: dict[int, RoleReason]
    feature_reasons: dict[int, RoleReason]
    """The option that makes each column a feature: --use, --nominal, --numeric or --text."""
    categorical_indices: set[int]
    numeric_indices: set[int]
    text_indices: set[int]
    """From --text and the table metadata."""
    metadata_column_kinds: dict[int, ColumnKind]
    """The kinds that an earlier command inferred."""
    group_column: int | str | None
    """A column index, DISABLED, or None if it is to be inferred."""
    time_columns: list[int] | str | None
    """Column indices (empty for the row order), DISABLED, or None if they are to be inferred."""
    explicit_split_constraints: tuple[str, ...]
    """Which of "group" and "time" the user has set or disabled."""
    requires_time: bool
    """Whether a date column orders the rows even if the target does not drift, as --half-life needs."""
    is_pinned: bool = False
    """Whether --columns has set every role, so that no group or time column is inferred."""
    panel_index: int | None = None
    """The entity column of panel data, if it is pinned."""


def assign_column_roles(reader: TableReader, input_options: InputOptions) -> ColumnRoles:
    """Decide which columns are the target, weight, group and time columns, and which are excluded from the features.

    Command-line options take precedence over the metadata stored with the table, and that over the file's declarations.
    """
    options = read_option_overrides(reader, input_options)
    user_overrides = options.with_fallback(read_metadata_overrides(reader))
    overrides = user_overrides.with_fallback(read_format_overrides(reader))

    split = find_split_column_index(reader, input_options)
    candidates = [index for index in reader.data_column_indices if index not in (split, overrides.weight)]
    if len(candidates) < 2 and input_options.target != DISABLED:
        raise DataError(
            f"{reader.name} has only one column, and needs a target and at least one feature. "
            "If its delimiter was misdetected, pass --delimiter."
        )
    group = DISABLED if overrides.group in options.used_indices else overrides.group
    time_indices = overrides.time if isinstance(overrides.time, list) else []
    # The metadata may exclude a column that is then named as the target, but --ignore may not.
    ignored = (user_overrides.passthrough_indices - {overrides.target}) | options.passthrough_indices
    text = {index for index, kind in overrides.kinds.items() if kind == ColumnKind.TEXT}
    target = overrides.target
    if target is None:
        # A partition key is the target only if it is named as one, as in class=yes.
        keys = [
            index for index in reader.partition_columns if reader.columns[index].name.lower() not in TARGET_COLUMN_NAMES
        ]
        reserved = {*ignored, *text, group, *time_indices, *reader.index_columns, *keys}
        target = infer_target_index(reader, [index for index in candidates if index not in reserved] or candidates)
    if isinstance(target, int):
        indices_by_flag: dict[str, Sequence[int | str | None]] = {
            "--drop": [index for index in ignored if overrides.passthrough_reasons[index] == RoleReason.DROP_OPTION],
            "--ignore": [*ignored, split],
            "--group": [group],
            "--time": time_indices,
            "--weight": [overrides.weight],
            "--text": list(text),
        }
        for flag, indices in indices_by_flag.items():
            if target in indices:
                name = quote_value(reader.columns[target].name)
                raise UsageError(f"Column {name} cannot be both the target and in {flag}; see --target.")

    categorical = {index for index, kind in overrides.kinds.items() if kind == ColumnKind.CATEGORICAL}
    numeric = overrides.kinds.keys() - categorical - text
    feature_reasons = (
        dict.fromkeys(categorical, RoleReason.NOMINAL_OPTION)
        | dict.fromkeys(overrides.used_indices, RoleReason.USE_OPTION)
        | dict.fromkeys(numeric, RoleReason.NUMERIC_OPTION)
        | dict.fromkeys(text, RoleReason.TEXT_OPTION)
    )
    if overrides.weight in feature_reasons:
        raise UsageError("A column cannot be both the weight and a feature; see --use.")
    replaced_weights = [i for i in candidates if reader.columns[i].name in (WEIGHT_COLUMN, reader.metadata.weight)]
    reasons = overrides.passthrough_reasons | get_ignore_reasons(reader, replaced_weights)
    metadata_kinds = read_metadata_column_kinds(reader)
    stored_text = {index for index, kind in metadata_kinds.items() if kind == ColumnKind.TEXT} - categorical - numeric
    if isinstance(group, int) and group not in text | stored_text and reasons.get(group) != RoleReason.DROP_OPTION:
        reasons[group] = RoleReason.GROUP
    return ColumnRoles(
        target_index=target if isinstance(target, int) else None,
        is_target_inferred=overrides.target is None and not reader.is_bundled,
        is_target_overridden=(user_overrides.target is not None and not input_options.columns)
        or target in overrides.kinds,
        split_column_index=split,
        weight_column_index=overrides.weight,
        passthrough_reasons={index: reason for index, reason in reasons.items() if reason and index != target},
        feature_reasons=feature_reasons,
        categorical_indices=categorical,
        numeric_indices=numeric,
        text_indices=text | stored_text,
        metadata_column_kinds=metadata_kinds,
        group_column=group,
        time_columns=overrides.time,
        explicit_split_constraints=tuple(
            name
            for name, value in (("group", group), ("time", overrides.time))
            if value == DISABLED or name in input_options.explicit_values
        ),
        requires_time=input_options.half_life is not None,
    )


def infer_target_index(reader: TableReader, candidates: list[int]) -> int:
    """Return the column index in `candidates` that is named class, label or target, or else the last one."""
    named = [index for index in candidates if reader.columns[index].name.lower() in TARGET_COLUMN_NAMES]
    if len(named) > 1 or (named and reader.columns[named[0]].name in reader.duplicate_column_names):
        names = format_list(reader.columns[index].name for index in named)
        raise DataError(f"{reader.name} has several columns that may be the target ({names}). Choose with --target.")
    return named[0] if named else candidates[-1]
