"""Pinned columns (--columns): the inferred type of each column, as a word that overrules later inference."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fecli.data.table_schema import DISABLED, ColumnKind, ColumnRole, ColumnSchema, RoleReason, TableSchema
from fecli.errors import DataError, UsageError
from fecli.messages import format_list, format_suggestion, quote_value
from fecli.options.definitions import InputOptions
from fecli.tables.schema.overrides import split_column_list
from fecli.tables.schema.roles import ColumnRoles
from fecli.tables.table_reader import FILE_COLUMN, SPLIT_COLUMN, WEIGHT_COLUMN, TableReader

_NAMES = "names"
"""Categories that are encoded as text too."""
_PANEL = "panel"
"""The categorical entity column of panel data."""
_FEATURE_KINDS = {
    "numeric": ColumnKind.NUMERIC,
    "nominal": ColumnKind.CATEGORICAL,
    _NAMES: ColumnKind.CATEGORICAL,
    _PANEL: ColumnKind.CATEGORICAL,
    "text": ColumnKind.TEXT,
    "vector": ColumnKind.VECTOR,
}
_PASSTHROUGH = "passthrough"
_PASSTHROUGH_REASONS = {
    _PASSTHROUGH: RoleReason.IGNORE_OPTION,
    "identifier": RoleReason.IDENTIFIER,
    "row number": RoleReason.ROW_NUMBER,
    "date": RoleReason.DATE,
    "group": RoleReason.GROUP,
}
_ADDED_COLUMNS = (WEIGHT_COLUMN, SPLIT_COLUMN)
"""An earlier command may have added these, so they are never pinned."""


def describe_column_types(schema: TableSchema) -> dict[str, str]:
    """Return the pinned type of each column of `schema`, by name."""
    constraints = schema.split_constraints
    return {
        column.name: _describe_column_type(column, column.name == constraints.panel_column)
        for column in schema.columns
        if column.name not in _ADDED_COLUMNS and not column.name == FILE_COLUMN == constraints.group_column
    }


def _describe_column_type(column: ColumnSchema, is_panel: bool) -> str:
    """Return the word for the role and kind of `column`. The options say which is the target, weight or split."""
    if column.role == ColumnRole.PASSTHROUGH:
        return next((word for word, reason in _PASSTHROUGH_REASONS.items() if reason == column.reason), _PASSTHROUGH)
    if is_panel:
        return _PANEL
    return _NAMES if column.has_names else str(column.kind)


def read_column_pins(reader: TableReader, input_options: InputOptions) -> dict[str, str]:
    """Return the type of each column in --columns. Raise DataError if those are not the columns of `reader`."""
    pins = {}
    known_types = [*_FEATURE_KINDS, *_PASSTHROUGH_REASONS]
    for text in input_options.columns:
        name, _, column_type = text.rpartition("=")
        if column_type not in known_types:
            suggestion = format_suggestion(column_type, known_types)
            raise UsageError(f"--columns: {quote_value(text)} has an unknown type. {suggestion}")
        pins[name] = column_type
    if not pins:
        return pins
    names = [reader.columns[index].name for index in reader.data_column_indices]
    hint = "Update [columns] in the configuration file if that is intended."
    omitted_names = {name for text in input_options.drop for name in split_column_list(reader, text)}
    if absent_names := [name for name in pins if name not in reader.column_index_by_name and name not in omitted_names]:
        raise DataError(f"{reader.name} lacks the pinned column {format_list(absent_names)}. {hint}")
    unpinned_names = {*_ADDED_COLUMNS, *omitted_names, *([FILE_COLUMN] if input_options.group == FILE_COLUMN else [])}
    if new_names := [name for name in names if name not in pins and name not in unpinned_names]:
        raise DataError(f"{reader.name} has the column {format_list(new_names)}, which is not pinned. {hint}")
    return {name: pins[name] for name in names if name in pins}


def remove_pinned_split_options(input_options: InputOptions) -> InputOptions:
    """Return `input_options` without the group and time columns from a configuration file.

    Naming a column changes how it is parsed, and so the splits. It is therefore named only if inference misses it.
    """
    names = [name for name in ("group", "time") if getattr(input_options, name) != DISABLED]
    unset_values: dict[str, Any] = dict.fromkeys(input_options.configured_names.intersection(names))
    return replace(input_options, **unset_values)


def has_named_constraints(schema: TableSchema, input_options: InputOptions) -> bool:
    """Return whether `schema` has the group and time columns that `input_options` name, if any."""
    constraints = schema.split_constraints
    has_group = input_options.group in (None, DISABLED, constraints.group_column)
    return has_group and input_options.time in (None, DISABLED, constraints.time_column)


def agrees_with_pins(schema: TableSchema, pins: Mapping[str, str], input_options: InputOptions) -> bool:
    """Return whether the inferred `schema` has the types in `pins`, and no group or time that the options lack."""
    constraints = schema.split_constraints
    has_new_group = constraints.group_column is not None and input_options.group is None
    has_new_time = constraints.time_column is not None and input_options.time is None and not input_options.half_life
    return pins.items() <= describe_column_types(schema).items() and not has_new_group and not has_new_time


def apply_pins_to_roles(roles: ColumnRoles, pins: Mapping[str, str], reader: TableReader) -> ColumnRoles:
    """Return `roles` with the type in `pins` for each column that no option excludes or gives a type."""
    named_indices = {*roles.passthrough_reasons, *roles.feature_reasons}
    types = {
        index: word for name, word in pins.items() if (index := reader.column_index_by_name[name]) not in named_indices
    }
    kinds = {index: _FEATURE_KINDS[word] for index, word in types.items() if word in _FEATURE_KINDS}
    reasons = {index: _PASSTHROUGH_REASONS[word] for index, word in types.items() if index not in kinds}
    numeric_indices = set(roles.numeric_indices)
    if roles.target_index is not None and kinds.get(roles.target_index) == ColumnKind.NUMERIC:
        numeric_indices.add(roles.target_index)
    panel_index = next((index for index, word in types.items() if word == _PANEL), None)
    return replace(
        roles,
        is_target_overridden=True,
        passthrough_reasons=roles.passthrough_reasons | reasons,
        numeric_indices=numeric_indices,
        text_indices=roles.text_indices | {index for index, kind in kinds.items() if kind == ColumnKind.TEXT},
        metadata_column_kinds=roles.metadata_column_kinds | kinds,
        is_pinned=True,
        panel_index=None if roles.time_columns in (None, DISABLED) else panel_index,
    )


def apply_pins_to_schema(schema: TableSchema, pins: Mapping[str, str], table_name: str) -> TableSchema:
    """Return `schema`, inferred under `apply_pins_to_roles`, with its columns of names as in `pins`.

    Raise DataError if a column contradicts its pin by holding vectors, or by holding none.
    """
    columns = []
    for column in schema.columns:
        pin = pins.get(column.name)
        if pin is not None and column.role == ColumnRole.FEATURE and not column.reason:
            if (column.kind == ColumnKind.VECTOR) != (pin == ColumnKind.VECTOR):
                raise DataError(f"{table_name}: column {quote_value(column.name)} is pinned as {pin}, but is not.")
            column = replace(column, has_names=pin == _NAMES)
        columns.append(column)
    return replace(schema, columns=tuple(columns))
