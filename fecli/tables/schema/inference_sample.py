"""The rows from which a schema is inferred: a bounded sample with a fixed seed, so every command sees the same one."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from fecli.core.arrays import Bools, Ints
from fecli.splitting.row_keys import compute_key_limits, compute_row_keys
from fecli.tables.readers.chunked_reader import ChunkedReader
from fecli.tables.readers.row_cache import RowCache
from fecli.tables.table_reader import CellBatch, IndexSequence, TableReader, shift_indices, to_row_indexer

_DEFAULT_ROW_COUNT = 20_000
_SQRT_ROW_FACTOR = 10
"""A very long table is sampled with 10 × √rows rows, so that recurring values still collide in the sample."""
_MAX_CELL_COUNT = 2_000_000
_MIN_ROW_COUNT = 500
_WINDOW_LENGTH = 25
"""Rows are sampled in contiguous windows, which reveal runs of equal values and autocorrelation."""
_KEY_SEED = 1


@dataclass(frozen=True, eq=False)
class InferenceSample:
    """The unparsed cells of the rows that were sampled from `reader`, in file order."""

    reader: TableReader
    batches: list[CellBatch]
    is_target_continuous: bool | None = None
    """Whether the target's numbers in all rows call for regression. None leaves that to the sampled rows."""

    @cached_property
    def row_indices(self) -> Ints:
        """The 0-based table index of each sampled row, in ascending order."""
        return np.concatenate([batch.row_indices for batch in self.batches])

    @cached_property
    def line_numbers(self) -> Ints:
        """The line number of each sampled row in the source file, for error messages."""
        return np.concatenate([batch.line_numbers for batch in self.batches])

    @property
    def has_all_rows(self) -> bool:
        """Whether the schema inference sample contains every row of the table."""
        return len(self.row_indices) == self.reader.row_count

    def get_text_column(self, column_index: int) -> pl.Series:
        """Return one column of the sampled rows as unparsed strings."""
        return pl.concat([batch.get_text_column(column_index) for batch in self.batches])

    def with_additional_rows(self, row_indices: Ints) -> InferenceSample:
        """Return a new schema inference sample with this one's rows plus the table rows at `row_indices`."""
        return replace(self, batches=_read_rows(self.reader, np.append(self.row_indices, row_indices)).batches)


def convert_indices_to_mask(length: int, indices: Ints) -> Bools:
    """Return a boolean array of `length` elements that is True at `indices`."""
    mask = np.zeros(length, bool)
    mask[indices] = True
    return mask


def _count_windows(row_count: int, column_count: int) -> int:
    """Return how many windows of consecutive rows to sample from a table of this shape."""
    sample_size = max(_DEFAULT_ROW_COUNT, _SQRT_ROW_FACTOR * math.isqrt(row_count))
    sample_size = min(sample_size, max(_MAX_CELL_COUNT // column_count, _MIN_ROW_COUNT))
    return math.ceil(sample_size / _WINDOW_LENGTH)


def select_inference_rows(reader: TableReader) -> Ints | None:
    """Return the indices of the rows from which the schema is inferred, in any order, or None for all of the table's.

    They are the windows of 25 consecutive rows with the smallest random keys, typically 20,000 rows, plus the first and
    last 25 rows. The seed of the keys is fixed.
    """
    window_count = _count_windows(reader.row_count, len(reader.columns))
    if reader.row_count <= window_count * _WINDOW_LENGTH:
        return None
    starts = np.concatenate([np.arange(rows.start, rows.stop, _WINDOW_LENGTH) for rows in reader.sampling_ranges])
    keys = compute_row_keys(starts // _WINDOW_LENGTH, _KEY_SEED)
    starts = starts[np.argpartition(keys, min(window_count, len(starts) - 1))[:window_count]]
    row_indices = np.append(starts, [0, reader.row_count - _WINDOW_LENGTH])[:, None] + np.arange(_WINDOW_LENGTH)
    return row_indices.clip(0, reader.row_count - 1).ravel()


def create_inference_row_cache(reader: ChunkedReader) -> RowCache:
    """Create a cache that keeps, of the rows of a first pass, those that `select_inference_rows` may choose."""
    row_count = 0

    def may_be_selected(row_indices: IndexSequence, _: Ints) -> Bools:
        nonlocal row_count
        row_count = max(row_count, int(row_indices[-1]) + 1)
        limit = compute_key_limits(_count_windows(row_count, len(reader.columns)), row_count // _WINDOW_LENGTH)
        windows = np.arange(row_indices[0] // _WINDOW_LENGTH, row_indices[-1] // _WINDOW_LENGTH + 1)
        is_near_end = (windows + 2) * _WINDOW_LENGTH > row_count
        is_selected = (compute_row_keys(windows, _KEY_SEED) < limit) | (windows == 0) | is_near_end
        offsets = shift_indices(row_indices, -int(windows[0]) * _WINDOW_LENGTH)
        return np.repeat(is_selected, _WINDOW_LENGTH)[to_row_indexer(offsets)]

    return RowCache(may_be_selected, are_required=not reader.is_rereadable)


def draw_inference_sample(reader: TableReader) -> InferenceSample:
    """Read the rows from which the schema is inferred. If a text table's rows are yet to be counted, that pass does."""
    if isinstance(reader, ChunkedReader) and reader.known_row_count is None:
        cache = create_inference_row_cache(reader)
        for chunk in reader.iter_all_chunks():
            cache.add_rows(chunk)
        reader.row_caches += (cache,)
    return _read_rows(reader, select_inference_rows(reader))


def _read_rows(reader: TableReader, row_indices: Ints | None) -> InferenceSample:
    """Read the table rows at `row_indices` (all if None) as unparsed values, to infer the schema from."""
    row_mask = None if row_indices is None else convert_indices_to_mask(reader.row_count, row_indices)
    return InferenceSample(reader, list(reader.iter_batches(reader.data_column_indices, row_mask)))
