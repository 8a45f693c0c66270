"""Rows that a pass over a text table keeps for later, so that reading them takes no further pass."""

import tempfile
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import IO

import numpy as np

from fecli.core.arrays import Bools, Ints
from fecli.io.input_stream import wrap_read_errors
from fecli.tables.readers.text_chunk import TextChunk
from fecli.tables.table_reader import IndexSequence, to_row_indexer

MAX_MEMORY_BYTES = 96 << 20
_MIN_PRUNED_BYTES = 8 << 20
_GROWTH_BETWEEN_PRUNINGS = 1.5
_MIN_PRUNED_FRACTION = 0.2
"""A stored chunk is copied only to drop at least this fraction of its rows."""

type RowFilter = Callable[[IndexSequence, Ints], Bools]
"""Takes ascending row indices and those rows' labels, and returns which of the rows may be needed."""


@dataclass(frozen=True, eq=False)
class _Entry:
    """Some stored rows."""

    chunk: TextChunk
    labels: Ints
    file_offset: int | None = None
    """If it is set, the text of `chunk` is there in the cache's temporary file, and not in memory."""


class RowCache:
    """Stores the unparsed rows that `row_filter` accepts. The filter may get stricter as a pass goes on.

    Beyond `MAX_MEMORY_BYTES`, rows go to a temporary file if they `are_required`, as those of a pipe are. Otherwise the
    cache is emptied for good, and the rows must be read from the input again.
    """

    def __init__(self, row_filter: RowFilter, are_required: bool) -> None:
        self._row_filter = row_filter
        self._are_required = are_required
        self._entries: list[_Entry] = []
        self._memory_bytes = 0
        self._pruning_bytes: float = _MIN_PRUNED_BYTES
        """The value of `_memory_bytes` at which the stored rows are filtered again."""
        self._is_disabled = False

    def add_rows(self, chunk: TextChunk, labels: Ints | None = None) -> None:
        """Store those rows of `chunk` that the filter accepts. Chunks must be added in the order of their rows."""
        if self._is_disabled:
            return
        entry = _Entry(replace(chunk, delimiters=None), np.zeros(len(chunk), np.int8) if labels is None else labels)
        self._entries.append(self._filter_entry(entry))
        self._memory_bytes += len(self._entries[-1].chunk.raw_bytes)
        if self._memory_bytes >= self._pruning_bytes:
            self._prune_entries()

    def _filter_entry(self, entry: _Entry) -> _Entry:
        """Return `entry` without the rows that the filter rejects, unless they are few."""
        if entry.file_offset is not None or not len(entry.chunk):
            return entry
        row_mask = self._row_filter(entry.chunk.row_indices, entry.labels)
        if np.count_nonzero(row_mask) > (1 - _MIN_PRUNED_FRACTION) * len(row_mask):
            return entry
        return _Entry(entry.chunk.filter_rows(row_mask), entry.labels[row_mask])

    def _prune_entries(self) -> None:
        """Filter the stored rows again, and free the memory if they still take too much of it."""
        for index, entry in enumerate(self._entries):
            self._entries[index] = self._filter_entry(entry)
        self._memory_bytes = sum(len(entry.chunk.raw_bytes) for entry in self._entries)
        if _GROWTH_BETWEEN_PRUNINGS * self._memory_bytes > MAX_MEMORY_BYTES:
            self._entries = list(map(self._move_to_file, self._entries)) if self._are_required else []
            self._is_disabled = not self._are_required
            self._memory_bytes = 0
        self._pruning_bytes = max(_GROWTH_BETWEEN_PRUNINGS * self._memory_bytes, _MIN_PRUNED_BYTES)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the cache
        weakref.finalize(self, file.close)
        return file

    def _move_to_file(self, entry: _Entry) -> _Entry:
        """Return `entry` with its text in the temporary file."""
        if not entry.chunk.raw_bytes:
            return entry
        with wrap_read_errors("the input into a temporary file"):
            file_offset = self._file.tell()
            self._file.write(entry.chunk.raw_bytes)
        return _Entry(replace(entry.chunk, raw_bytes=b""), entry.labels[:0], file_offset)

    def has_rows(self, row_mask: Bools | None, table_row_count: int) -> bool:
        """Return whether all rows where `row_mask` is True are stored, or all of the table's rows if it is None."""
        if row_mask is None:
            return sum(len(entry.chunk) for entry in self._entries) == table_row_count
        stored_count = sum(
            np.count_nonzero(row_mask[to_row_indexer(entry.chunk.row_indices)]) for entry in self._entries
        )
        return bool(stored_count == np.count_nonzero(row_mask))

    def iter_chunks(self, row_mask: Bools | None) -> Iterator[TextChunk]:
        """Yield the stored rows where `row_mask` is True, or all of them if it is None."""
        for entry in self._entries:
            chunk = entry.chunk
            mask = np.ones(len(chunk), bool) if row_mask is None else row_mask[to_row_indexer(chunk.row_indices)]
            if not mask.any():
                continue
            if entry.file_offset is not None:
                self._file.seek(entry.file_offset)
                chunk = replace(chunk, raw_bytes=self._file.read(chunk.row_end_offsets[-1] + 1))
            yield chunk.filter_rows(mask)
