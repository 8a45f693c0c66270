"""Read the group and the time of each row, for grouped splits and time series splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from fecli.core.arrays import Bools, Floats, Ints, compute_dense_ranks
from fecli.data.table_schema import ColumnKind, ColumnSchema, TableSchema
from fecli.errors import DataError
from fecli.messages import quote_value
from fecli.tables.loading.converter import create_number_parser, find_required_columns
from fecli.tables.parsing.category_encoder import ValueCounter
from fecli.tables.parsing.datetime_parser import is_nearly_monotonic, parse_utc_seconds
from fecli.tables.parsing.number_parser import TEXT_MISSING_MARKERS
from fecli.tables.table_reader import CellBatch, TableReader, to_index_array

ID_PREFIX_PATTERN = r"^(.+?)(?:[-_./# ][^-_./# ]+|[a-z]|[A-Za-z]\d\d?)$"
"""Captures an ID without its last component: P12 in P12-3, P12b and P12v1."""
_MIN_MERGED_GROUPS = 5
_MAX_EXACT_INTEGER = 2.0**53
_BLOCK_COUNT = 10
"""The contiguous blocks of a blocked split. Each further boundary would put test rows next to training rows."""


def encode_numeric_groups(group_values: Floats) -> Ints:
    """Ordinal-encode a numeric group ID column: equal values share an integer, and each NaN gets its own."""
    is_index = (group_values >= 0) & (group_values < _MAX_EXACT_INTEGER) & (group_values == np.floor(group_values))
    if is_index.all():  # Ten times faster than sorting.
        return compute_dense_ranks(group_values.astype(np.intp))
    return _assign_singleton_groups(np.unique(group_values, return_inverse=True)[1], np.isnan(group_values))


def _assign_singleton_groups(group_codes: Ints, is_missing: Bools) -> Ints:
    """Give each row whose group is missing a new group code of its own."""
    if not is_missing.any():
        return group_codes
    return np.where(is_missing, group_codes.max() + np.cumsum(is_missing), group_codes)


def _extract_id_prefixes(ids: pl.Series) -> pl.Series:
    """Remove the last component of each ID, as in P12-3 to P12. An ID with only one component is unchanged."""
    return ids.str.extract(ID_PREFIX_PATTERN).fill_null(ids)


def encode_id_prefixes(ids: pl.Series) -> Floats:
    """Return a number per ID that is equal for IDs with the same prefix, such as P12-3 and P12-4.

    The number is the smallest 1-based dense rank, in sorted order of `ids`, among the IDs with that prefix.
    """
    frame = pl.DataFrame({"prefix": _extract_id_prefixes(ids), "rank": ids.rank("dense")})
    return frame.select(pl.col("rank").min().over("prefix").cast(pl.Float64)).to_series().to_numpy()


def merge_groups_by_duplicates(groups: Ints | None, duplicate_groups: Ints | None) -> Ints | None:
    """Return a group index per row, merging groups that contain identical rows so that a split cannot separate them.

    `groups` has each row's group index, and `duplicate_groups` an index per row that identical rows share. If either is
    None, return the other. Return `groups` unchanged if merging would leave fewer than 5 groups, or one with over half
    of the rows.
    """
    if groups is None or duplicate_groups is None:
        return duplicate_groups if groups is None else groups
    group_count = int(groups.max()) + 1
    node_count = group_count + int(duplicate_groups.max()) + 1
    edges = coo_array((np.ones(len(groups)), (groups, group_count + duplicate_groups)), shape=(node_count, node_count))
    merged_groups = connected_components(edges, directed=False)[1][groups]
    group_sizes = np.bincount(merged_groups)
    can_split = np.count_nonzero(group_sizes) >= _MIN_MERGED_GROUPS and 2 * group_sizes.max() <= len(groups)
    return merged_groups if can_split else groups


@dataclass(frozen=True)
class GroupNameReader:
    """Reads a group column as text, so that the groups of a training file and a test file can be compared."""

    column_index: int
    group_by_prefix: bool

    def read_names(self, batch: CellBatch) -> pl.Series:
        """Return each row's group ID (such as a patient ID) as a stripped string, or null if it is missing.

        If `self.group_by_prefix` is set, return only its prefix: P12 for P12-3.
        """
        names = batch.get_text_column(self.column_index).str.strip_chars()
        names = names.set(names.is_in(list(TEXT_MISSING_MARKERS)).fill_null(False), None)
        return _extract_id_prefixes(names) if self.group_by_prefix else names


class SplitKeyReader:
    """Reads the group and time columns of a schema's split constraints, from a training file or a test file.

    The `read_*` methods give compact keys for one batch. The `compute_*` methods turn the concatenated keys of all
    batches into `Dataset.groups` and `Dataset.times`.
    """

    def __init__(self, reader: TableReader, table_schema: TableSchema) -> None:
        self._reader = reader
        self._constraints = table_schema.split_constraints
        self._number_parser = create_number_parser(reader, table_schema)
        self._group_column = table_schema.columns_by_name.get(self._constraints.group_column or "")
        self._time_columns = [table_schema.columns_by_name[name] for name in table_schema.time_columns]
        self._group_counter = ValueCounter(reader)
        names = [column.name for column in [self._group_column, *self._time_columns] if column is not None]
        self.column_indices = find_required_columns(reader, names)
        self._index_by_name = dict(zip(names, self.column_indices, strict=True))

    def read_group_keys(self, batch: CellBatch) -> Ints | Floats | None:
        """Return one value per row of `batch` that determines its group in a train/test split; None if ungrouped.

        It is the value of a numeric group column, or the ordinal-encoded value of a string one. For a time series that
        is split into contiguous row ranges, it is the row index.
        """
        if self._constraints.is_blocked:
            return to_index_array(batch.row_indices)
        if self._group_column is None:
            return None
        if self._group_column.kind == ColumnKind.NUMERIC:
            return self._parse_numbers(batch, self._group_column)
        cells = batch.get_text_column(self._index_by_name[self._group_column.name])
        return self._group_counter.encode_and_count_values(cells)

    def read_time_keys(self, batch: CellBatch) -> list[Any]:
        """Return the values that order the rows chronologically: one array of numbers or epoch seconds per time column.

        Return [row indices] if the row order is the time order, and [] if the table has no time order.
        """
        if self._constraints.time_column is None:
            return []
        return [self._parse_times(batch, column) for column in self._time_columns] or [
            to_index_array(batch.row_indices)
        ]

    def _parse_numbers(self, batch: CellBatch, column: ColumnSchema) -> Floats:
        """Parse `column` of `batch` as one float per row, with NaN for a missing or non-numeric cell."""
        column_indices = [self._index_by_name[column.name]]
        return batch.parse_numeric_columns(column_indices, self._number_parser.parse_numbers).to_numpy()

    def _parse_times(self, batch: CellBatch, column: ColumnSchema) -> Floats:
        """Parse a time column as numbers, or as epoch seconds if it has a date format."""
        if not column.has_date_format:
            return self._parse_numbers(batch, column)
        cells = self._reader.strip_cells(batch.get_text_column(self._index_by_name[column.name]))
        return parse_utc_seconds(cells, column.value_format)

    def compute_groups(self, group_keys: Any) -> Ints | None:
        """Return a 0-based group index per row for grouped train/test splits, or None if `group_keys` is None.

        `group_keys` has one entry per row: the group column's number or ordinal-encoded string. A row whose group is
        missing forms its own group. For a time series without a time column, `group_keys` has the row indices, and the
        groups are 10 contiguous row ranges.
        """
        if group_keys is None:
            return None
        if self._constraints.is_blocked:
            return np.asarray(group_keys * _BLOCK_COUNT // self._reader.row_count)
        if self._group_column is not None and self._group_column.kind == ColumnKind.NUMERIC:
            return encode_numeric_groups(group_keys)
        names = self._group_counter.get_unique_values()
        if self._constraints.group_by_prefix:
            ranks = encode_id_prefixes(names)
        else:
            ranks = names.rank("dense").cast(pl.Float64).to_numpy()
        is_missing = names.is_in(list(self._number_parser.text_missing_markers)).fill_null(True).to_numpy()
        codes = np.where(is_missing, len(names) + 1, ranks).astype(np.intp)
        return _assign_singleton_groups(compute_dense_ranks(codes[group_keys]), is_missing[group_keys])

    def compute_times(self, time_keys: Sequence[Any]) -> Floats | None:
        """Return one float per row that sorts the rows chronologically, or None if the table has no time order.

        `time_keys` has one array of per-row numbers or epoch seconds for each time column, the most significant first.
        One array is used as is; several (year, month, day) are combined into ranks. A missing time is forward-filled in
        a sorted table. Otherwise it becomes the earliest time, or raises DataError if the user passed --time.
        """
        if self._constraints.time_column is None:
            return None
        keys = np.array(time_keys, float)
        has_time = ~np.isnan(keys).any(axis=0)
        times: Floats = keys[0] if len(keys) == 1 else _rank_lexicographically(keys)
        location = f"{self._reader.name}: time column {quote_value(self._constraints.time_column)}"
        if not has_time.any():
            raise DataError(f"{location} has no valid times. See --time.")
        if has_time.all():
            return times
        if is_nearly_monotonic(times[has_time]):
            return times[np.maximum.accumulate(np.where(has_time, np.arange(len(times)), has_time.argmax()))]
        if "time" in self._constraints.explicit_options:
            raise DataError(f"{location} has missing values, so those rows cannot be ordered. See --time.")
        return np.where(has_time, times, times[has_time].min())


def _rank_lexicographically(keys: Floats) -> Floats:
    """Return each row's dense rank from 0. `keys` has shape (key_count, row_count), most significant key first."""
    frame = pl.DataFrame(list(keys), orient="col")
    return frame.select(pl.struct(pl.all()).rank("dense").cast(pl.Float64) - 1).to_series().to_numpy()
