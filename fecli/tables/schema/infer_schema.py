"""Entry point of schema inference: from a sample of a table's rows to its `TableSchema`."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from fecli.data.table_schema import TableSchema
from fecli.errors import FecliError
from fecli.options.definitions import InputOptions
from fecli.tables.schema.column_pins import (
    agrees_with_pins,
    apply_pins_to_roles,
    apply_pins_to_schema,
    has_named_constraints,
    read_column_pins,
    remove_pinned_split_options,
)
from fecli.tables.schema.column_schema import ColumnTypeInferrer
from fecli.tables.schema.inference_sample import InferenceSample
from fecli.tables.schema.overrides import read_missing_markers
from fecli.tables.schema.required_rows import estimate_required_rows
from fecli.tables.schema.roles import ColumnRoles, assign_column_roles
from fecli.tables.schema.split_constraints import infer_split_constraints

_MAX_REPEATED_HEADER_FRACTION = 0.2
"""If this fraction of the rows or more equal the header, the column names are ordinary values too."""


def infer_table_schema(sample: InferenceSample, input_options: InputOptions) -> TableSchema:
    """Infer each column's role and type, and the constraints on train/test splits, from the rows in `sample`.

    Precedence: command-line options, metadata stored with the table, the file's declarations, the sampled values.
    Pinned columns take effect only if inference disagrees with them, so they change no result on the same data.
    """
    reader = sample.reader
    pins = read_column_pins(reader, input_options)
    if pins and (unnamed_options := remove_pinned_split_options(input_options)) != input_options:
        with suppress(FecliError):  # The options may resolve an ambiguity.
            schema = _infer_with_roles(sample, input_options, assign_column_roles(reader, unnamed_options))
            if agrees_with_pins(schema, pins, input_options) and has_named_constraints(schema, input_options):
                return schema
    roles = assign_column_roles(reader, input_options)
    schema = _infer_with_roles(sample, input_options, roles)
    if not pins or agrees_with_pins(schema, pins, input_options):
        return schema
    schema = _infer_with_roles(sample, input_options, apply_pins_to_roles(roles, pins, reader))
    return apply_pins_to_schema(schema, pins, reader.name)


def _infer_with_roles(sample: InferenceSample, input_options: InputOptions, roles: ColumnRoles) -> TableSchema:
    """Infer from the values in `sample` whatever `roles` leave open."""
    reader = sample.reader
    missing_markers = read_missing_markers(reader, input_options)
    number_parser = reader.number_parser.with_missing_markers(missing_markers)
    inferrer = ColumnTypeInferrer(sample, roles, number_parser)
    _reject_repeated_header(inferrer)
    decimal_separator = number_parser.decimal_separator or inferrer.infer_decimal_separator()
    if decimal_separator != number_parser.decimal_separator:
        inferrer = replace(inferrer, number_parser=replace(number_parser, decimal_separator=decimal_separator))
    columns = {index: inferrer.infer_column_schema(index) for index in reader.data_column_indices}
    columns, split_constraints = infer_split_constraints(inferrer, columns)
    return TableSchema(
        columns=tuple(
            replace(column, required_rows=estimate_required_rows(inferrer, index, column))
            for index, column in columns.items()
        ),
        split_constraints=split_constraints,
        decimal_separator=decimal_separator,
        missing_markers=missing_markers,
        delimiter=reader.delimiter,
        positive_label=input_options.positive or reader.metadata.positive,
        ignores_weights=input_options.ignore_weights,
        is_target_disabled=inferrer.roles.target_index is None,
    )


def _reject_repeated_header(inferrer: ColumnTypeInferrer) -> None:
    """Raise RowError if a sampled row repeats the header line, as happens when `cat` joins two CSV files."""
    reader = inferrer.reader
    if not reader.has_header or inferrer.plain_numeric_columns[1] or inferrer.vector_lengths:
        return
    line_numbers = inferrer.inference_sample.line_numbers
    is_header = np.ones(len(line_numbers), bool)
    for index in reversed(reader.data_column_indices):
        profile = inferrer.get_column_profile(index)
        is_header &= profile.unique_values.eq_missing(profile.column.name).to_numpy()[profile.codes]
        if not is_header.any():
            return
    if is_header.mean() < _MAX_REPEATED_HEADER_FRACTION:
        raise reader.create_row_error(line_numbers[is_header.argmax()], "the header is repeated here. Delete the line.")
