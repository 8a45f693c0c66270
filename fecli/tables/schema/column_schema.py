"""Decide each column's role and kind: from the overrides first, then from its values in the inference sample."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from fecli.core.arrays import Floats, Matrix
from fecli.data.dataset import stack_matrices
from fecli.data.table_schema import ColumnKind, ColumnRole, ColumnSchema, RoleReason, ValueFormat
from fecli.tables.parsing.digit_codes import ZERO_PADDED_PATTERN, detect_choice_lists, has_long_integers
from fecli.tables.parsing.labels import BINARY_CATEGORIES
from fecli.tables.parsing.number_parser import NumberParser, find_invalid_number_indices, infer_decimal_separator
from fecli.tables.schema import date_formats, identifiers, text_columns
from fecli.tables.schema.column_profile import ColumnProfile
from fecli.tables.schema.inference_sample import InferenceSample
from fecli.tables.schema.numeric_columns import find_categorical_reason, infer_number_format
from fecli.tables.schema.roles import ColumnRoles
from fecli.tables.schema.target_column import infer_target_schema
from fecli.tables.schema.vector_columns import infer_vector_length
from fecli.tables.table_reader import CellBatch, TableReader

_LONG_INTEGER_THRESHOLD = 1e15
"""From this magnitude on, a value may be an identifier with more digits than a float64 can represent."""


@dataclass(frozen=True, eq=False)
class ColumnTypeInferrer:
    """Infers the `ColumnSchema` of each column of one inference sample, under one number parser."""

    inference_sample: InferenceSample
    roles: ColumnRoles
    number_parser: NumberParser
    _profiles: dict[int, ColumnProfile] = field(default_factory=dict, init=False)
    _schemas: dict[int, ColumnSchema] = field(default_factory=dict, init=False)

    @property
    def reader(self) -> TableReader:
        """The reader of the table whose column types are being inferred."""
        return self.inference_sample.reader

    def get_column_profile(self, column_index: int) -> ColumnProfile:
        """Return the column's distinct strings and their counts, computed on first use."""
        if column_index not in self._profiles:
            profile = ColumnProfile.from_sample(self.inference_sample, column_index, self.number_parser)
            self._profiles[column_index] = profile
        return self._profiles[column_index]

    @cached_property
    def vector_lengths(self) -> dict[int, int]:
        """The vector length of each feature column whose cells are lists of numbers, by column index."""
        if self.reader.is_sparse:
            return {}
        lengths = {
            index: infer_vector_length(self.inference_sample, index, self.number_parser)
            for index in self._untyped_feature_indices
            if self.reader.columns[index].kind in (None, ColumnKind.TEXT)
        }
        return {index: length for index, length in lengths.items() if length}

    @cached_property
    def _untyped_feature_indices(self) -> list[int]:
        """The indices of the columns that no override excludes from the features, or makes categorical or text."""
        excluded = {
            self.roles.target_index,
            self.roles.split_column_index,
            self.roles.weight_column_index,
            *self.roles.passthrough_reasons,
            *self.roles.categorical_indices,
            *self.roles.text_indices,
        }
        return [index for index in self.reader.data_column_indices if index not in excluded]

    @cached_property
    def _numeric_candidate_indices(self) -> list[int]:
        """The indices of the feature columns that may be numeric.

        Columns that an option, the table metadata or the file's own types mark as categorical or excluded are omitted.
        """
        return [
            index
            for index in self._untyped_feature_indices
            if index not in self.vector_lengths
            and (self.reader.columns[index].kind in (None, ColumnKind.NUMERIC) or self._is_sparse_binary(index))
        ]

    def _is_sparse_binary(self, column_index: int) -> bool:
        """Return whether the file is sparse and declares the column as categorical with the values 0 and 1.

        Such a column is parsed as numbers, so that the feature matrix stays sparse.
        """
        return self.reader.is_sparse and self.reader.columns[column_index].categories == BINARY_CATEGORIES

    @cached_property
    def plain_numeric_columns(self) -> tuple[Matrix, dict[int, int]]:
        """The feature columns that contain only unformatted numbers, parsed for the schema inference sample.

        The result is (float matrix with one row per sampled row, {table column index: matrix column index}). The
        mapping omits columns with non-numeric text, formatted numbers ($1,200), leading zeros, magnitudes of 1e15 or
        more, or only missing values.
        """
        candidates = self._drop_text_columns(self._numeric_candidate_indices)
        matrices = []
        irregular: set[int] = set()
        for batch in self.inference_sample.batches:
            numbers = batch.parse_numeric_columns(candidates, self.number_parser.parse_unformatted_numbers)
            _, invalid_columns = batch.locate_cells(find_invalid_number_indices(numbers), candidates)
            irregular.update(invalid_columns.tolist(), self._find_zero_padded_columns(batch, candidates))
            matrices.append(batch.to_matrix(numbers, candidates))
        matrix = stack_matrices(matrices)
        if isinstance(matrix, np.ndarray):
            max_magnitudes = np.fmax.reduce(np.abs(matrix), axis=0)
            is_irregular = np.isnan(max_magnitudes) | (max_magnitudes >= _LONG_INTEGER_THRESHOLD)
            irregular.update(np.array(candidates, np.intp)[is_irregular].tolist())
        return matrix, {index: position for position, index in enumerate(candidates) if index not in irregular}

    def _drop_text_columns(self, column_indices: list[int]) -> list[int]:
        """Return `column_indices` without the untyped columns whose first cell is text, which is slow to parse."""
        untyped = [index for index in column_indices if self.reader.columns[index].kind is None]
        first_cells = [self.inference_sample.batches[0].get_text_column(index)[0] for index in untyped]
        numbers = self.number_parser.parse_unformatted_numbers(pl.Series(first_cells, dtype=pl.String))
        text_indices = {untyped[position] for position in numbers.is_null().arg_true()}
        return [index for index in column_indices if index not in text_indices]

    def is_plain_numeric(self, column_index: int) -> bool:
        """Return whether the column is a feature whose sampled values are all missing or unformatted numbers.

        Unformatted means without currency symbols, percent signs, thousands separators or leading zeros.
        """
        return column_index in self.plain_numeric_columns[1]

    def _find_zero_padded_columns(self, batch: CellBatch, column_indices: list[int]) -> list[int]:
        """Return those of `column_indices` with a zero-padded integer, such as 007, in the rows of `batch`.

        Columns whose data type the file itself specifies are skipped.
        """
        indices = [index for index in column_indices if self.reader.columns[index].kind is None]
        if not indices:
            return []
        is_padded = batch.parse_numeric_columns(indices, lambda cells: cells.str.contains(ZERO_PADDED_PATTERN))
        return list(batch.locate_cells(is_padded.arg_true().to_numpy(), indices)[1].tolist())

    def infer_decimal_separator(self) -> str | None:
        """Infer the table's decimal separator, "." or ",", from numbers such as 1,5; None if there is no evidence."""
        profiles = [
            self.get_column_profile(index)
            for index in (*self._numeric_candidate_indices, self.roles.target_index)
            if index is not None and not self.is_plain_numeric(index)
        ]
        values = [
            profile.non_missing_values
            for profile in profiles
            if profile.column.kind is None and detect_choice_lists(profile.non_missing_values) is False
        ]
        return infer_decimal_separator(pl.concat(values)) if values else None

    def get_numeric_values(self, column_index: int) -> Floats:
        """Return one float per sampled row, NaN if missing. Raises RowError for a non-numeric value."""
        matrix, positions = self.plain_numeric_columns
        if column_index not in positions:
            return self.get_column_profile(column_index).to_float_array()
        if isinstance(matrix, np.ndarray):
            return matrix[:, positions[column_index]]
        return np.asarray(matrix[:, [positions[column_index]]].toarray()[:, 0])

    def _get_numeric_features(self) -> Matrix:
        """Return the sampled rows of the plain numeric columns, without those excluded as identifiers or dates."""
        matrix, positions = self.plain_numeric_columns
        is_feature = [self.infer_column_schema(index).role == ColumnRole.FEATURE for index in positions]
        return matrix[:, np.array(list(positions.values()), np.intp)[is_feature]]

    def infer_column_schema(self, column_index: int) -> ColumnSchema:
        """Return one column's schema, inferred on first use."""
        if column_index not in self._schemas:
            self._schemas[column_index] = self._build_column_schema(column_index)
        return self._schemas[column_index]

    def _build_column_schema(self, column_index: int) -> ColumnSchema:
        """Infer one column's role (feature, target, ...), data type and value format from the sampled rows.

        Command-line options and stored table metadata take precedence over the values.
        """
        roles = self.roles
        column = self.reader.columns[column_index]
        if column_index == roles.split_column_index:
            return ColumnSchema(column.name, ColumnRole.SPLIT, ColumnKind.CATEGORICAL)
        if column_index == roles.weight_column_index:
            return ColumnSchema(column.name, ColumnRole.WEIGHT, ColumnKind.NUMERIC)
        if column_index == roles.target_index:
            return infer_target_schema(self.get_column_profile(column_index), roles, self._get_numeric_features)
        if reason := roles.passthrough_reasons.get(column_index):
            return ColumnSchema(column.name, ColumnRole.PASSTHROUGH, ColumnKind.TEXT, reason)
        reason = roles.feature_reasons.get(column_index, RoleReason.NONE)
        feature = ColumnSchema(column.name, ColumnRole.FEATURE, ColumnKind.CATEGORICAL, reason)
        if column_index in roles.categorical_indices:
            return replace(feature, value_format=ValueFormat.EXACT)
        if column_index in roles.text_indices:
            return replace(feature, kind=ColumnKind.TEXT)
        if column_index in self.vector_lengths:
            return replace(feature, kind=ColumnKind.VECTOR, vector_length=self.vector_lengths[column_index])
        if self._is_sparse_binary(column_index):
            return replace(feature, reason=RoleReason.NONE, value_format=ValueFormat.EXACT)
        note = self._find_categorical_note(column_index)
        if note is None:
            return self._refine_numeric_feature(column_index, replace(feature, kind=ColumnKind.NUMERIC))
        value_format = "" if column.categories is None else ValueFormat.EXACT
        return self._refine_categorical_feature(column_index, replace(feature, value_format=value_format, note=note))

    def _find_categorical_note(self, column_index: int) -> str | None:
        """Decide whether a feature column is numeric or categorical, and return None if it is numeric.

        If it is categorical, return a log message that explains why, or "" if no explanation is needed.
        """
        declared_kind = self.reader.columns[column_index].kind
        metadata_kind = self.roles.metadata_column_kinds.get(column_index)
        if column_index in self.roles.numeric_indices or metadata_kind == ColumnKind.NUMERIC:
            return None
        if metadata_kind == ColumnKind.CATEGORICAL or declared_kind not in (None, ColumnKind.NUMERIC):
            return ""
        if self.is_plain_numeric(column_index):
            return None
        profile = self.get_column_profile(column_index)
        if declared_kind == ColumnKind.NUMERIC and not has_long_integers(profile.non_missing_values):
            return None
        if (
            identifiers.has_id_name(self.reader, column_index)
            and column_index not in self.roles.feature_reasons
            and profile.has_non_numeric_values
        ):
            return ""  # An identifier may mix values such as 17 and A17.
        return find_categorical_reason(profile)

    def _can_exclude(self, column_index: int) -> bool:
        """Return whether schema inference may exclude the column from the features.

        It may not if a command-line option or the stored table metadata makes it a feature.
        """
        return column_index not in self.roles.feature_reasons and column_index not in self.roles.metadata_column_kinds

    def _refine_numeric_feature(self, column_index: int, feature: ColumnSchema) -> ColumnSchema:
        """Return the numeric column's schema `feature`, updated with the number format of its sampled values.

        Examples of formats are percentages, currency amounts and 0/1. If the values are identifiers, row numbers or
        dates, mark the column as excluded from the features instead.
        """
        if self.reader.is_sparse and self.is_plain_numeric(column_index):
            return replace(feature, value_format=ValueFormat.PLAIN)
        numbers = self.get_numeric_values(column_index)
        if self._can_exclude(column_index) and (
            reason := identifiers.find_numeric_passthrough_reason(self.reader, column_index, numbers)
        ):
            return replace(feature, role=ColumnRole.PASSTHROUGH, reason=reason)
        if not self.is_plain_numeric(column_index):
            is_explicit = column_index in self.roles.numeric_indices
            value_format, note = infer_number_format(self.get_column_profile(column_index), is_explicit)
            if value_format:
                return replace(feature, value_format=value_format, note=note)
        if (np.abs(numbers) > 1).any():
            return replace(feature, value_format=ValueFormat.PLAIN)
        is_fraction = ((numbers != 0) & (numbers < 1)).any()
        return replace(feature, value_format=ValueFormat.FRACTION if is_fraction else ValueFormat.BINARY)

    def _refine_categorical_feature(self, column_index: int, feature: ColumnSchema) -> ColumnSchema:
        """Return the string column's schema `feature` as categories or text, or excluded if it has dates or IDs.

        A date column that the user forced to be a feature with --use is expanded to hour, weekday and month instead.
        """
        profile = self.get_column_profile(column_index)
        if (
            feature.reason
            and identifiers.contains_dates(profile)
            and date_formats.parse_candidate_date_formats(profile)
        ):
            date_format, times = date_formats.require_unambiguous_date_format(profile, "--use")
            date_parts = date_formats.infer_date_parts(date_format, times)
            return replace(feature, kind=ColumnKind.DATE, value_format=date_format, date_parts=date_parts, note="")
        can_exclude = self._can_exclude(column_index)
        reason = identifiers.find_text_passthrough_reason(profile)
        if can_exclude and self.roles.time_columns == [column_index]:
            reason = RoleReason.DATE
        column = profile.column
        is_identifier = can_exclude and identifiers.has_id_name(self.reader, column_index)
        can_be_text = not (reason == RoleReason.DATE or column.is_opaque or is_identifier or self.reader.is_sparse)
        has_words = can_be_text and text_columns.contains_words(profile)
        is_stored_as_categories = self.roles.metadata_column_kinds.get(column_index) == ColumnKind.CATEGORICAL
        if has_words and not is_stored_as_categories and (reason or text_columns.contains_rare_sentences(profile)):
            return ColumnSchema(feature.name, ColumnRole.FEATURE, ColumnKind.TEXT, feature.reason)
        if column.kind == ColumnKind.TEXT and not has_words:  # The format declares that these are not categories.
            reason = RoleReason.FREE_TEXT
        if reason and can_exclude:
            return ColumnSchema(feature.name, ColumnRole.PASSTHROUGH, ColumnKind.TEXT, reason)
        return replace(feature, has_names=has_words)
