"""Chunks of a text table: complete rows, as bytes that are not yet split into fields."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from fecli.core.arrays import Bools, Ints
from fecli.tables.readers.bit_mask import BitMask
from fecli.tables.table_reader import IndexSequence, take_indices, to_index_array


@dataclass(frozen=True, eq=False)
class TextChunk:
    """Complete rows of a text table, each ending in a newline. A quoted field may contain further newlines."""

    raw_bytes: bytes
    row_end_offsets: Ints
    """The offset in `raw_bytes` of the newline that ends each row."""
    line_numbers: IndexSequence
    """The 1-based line on which each row starts in its file."""
    row_indices: IndexSequence = range(0)
    """The 0-based index of each row in the table. Empty until the rows have been numbered."""
    has_regular_quoting: bool = False
    """The quoting is known to follow RFC 4180."""
    delimiters: BitMask | None = None
    """The delimiters outside quoted fields, if the search for the row ends has found them."""

    def __len__(self) -> int:
        return len(self.row_end_offsets)

    def split_rows(self, row_mask: Bools | None = None) -> list[bytes]:
        """Split this chunk of a text file into one unparsed byte string per row, without the terminating newline.

        `row_mask` has one boolean per row of the chunk; None selects all rows.
        """
        positions = np.arange(len(self)) if row_mask is None else np.flatnonzero(row_mask)
        return self._slice_text(*self._locate_rows(positions))

    def get_last_row(self) -> bytes:
        """Return the text of the last row, without its newline."""
        return self.raw_bytes[self.row_end_offsets[-2] + 1 if len(self) > 1 else 0 : -1]

    def _locate_rows(self, positions: Ints) -> tuple[Ints, Ints]:
        """Return the offsets of the first byte and of the final newline of the rows at `positions`."""
        return np.where(positions, self.row_end_offsets[positions - 1] + 1, 0), self.row_end_offsets[positions]

    def _slice_text(self, starts: Ints, stops: Ints) -> list[bytes]:
        text = self.raw_bytes
        return [text[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]

    def filter_rows(self, row_mask: Bools) -> TextChunk:
        """Return a chunk of the rows for which `row_mask` is True, keeping their line numbers and row indices."""
        if row_mask.all():
            return self
        positions = np.flatnonzero(row_mask)
        starts, ends = self._locate_rows(positions)
        # Each run of adjacent rows is copied at once.
        is_run_boundary = np.diff(positions, prepend=-2, append=len(self) + 1) > 1
        return TextChunk(
            raw_bytes=b"".join(self._slice_text(starts[is_run_boundary[:-1]], ends[is_run_boundary[1:]] + 1)),
            row_end_offsets=np.cumsum(ends + 1 - starts) - 1,
            line_numbers=take_indices(self.line_numbers, positions),
            row_indices=take_indices(self.row_indices, positions) if len(self.row_indices) else self.row_indices,
            has_regular_quoting=self.has_regular_quoting,
        )


def concatenate_chunks(chunks: list[TextChunk]) -> TextChunk:
    """Join chunks of unparsed rows into one, in order. Each row keeps its line number and row index."""
    if len(chunks) == 1:
        return chunks[0]
    offsets = accumulate((len(chunk.raw_bytes) for chunk in chunks), initial=0)
    return TextChunk(
        b"".join(chunk.raw_bytes for chunk in chunks),
        np.concatenate([chunk.row_end_offsets + offset for chunk, offset in zip(chunks, offsets, strict=False)]),
        np.concatenate([to_index_array(chunk.line_numbers) for chunk in chunks]),
        np.concatenate([to_index_array(chunk.row_indices) for chunk in chunks]),
        all(chunk.has_regular_quoting for chunk in chunks),
    )
