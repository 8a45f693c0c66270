"""The base of the readers whose rows are lines of text, which can be counted, kept and copied without parsing."""

from collections.abc import Iterator

from fecli.core.arrays import Bools
from fecli.errors import DataError
from fecli.tables.readers.row_cache import RowCache
from fecli.tables.readers.text_chunk import TextChunk
from fecli.tables.table_reader import TableReader, to_row_indexer


class ChunkedReader(TableReader):
    """A subclass implements `merge_small_chunks`, and `iter_all_chunks`, which sets `known_row_count` at its end."""

    known_row_count: int | None = None
    row_caches: tuple[RowCache, ...] = ()
    """Rows that complete passes have kept."""

    @property
    def is_rereadable(self) -> bool:
        """Whether the input allows a second pass. A pipe does not, unless it has been copied."""
        return True

    def iter_all_chunks(self) -> Iterator[TextChunk]:
        """Read the input, and yield all data rows in unparsed chunks with their 0-based table indices."""
        raise NotImplementedError

    def iter_selected_chunks(self, row_mask: Bools) -> Iterator[TextChunk]:
        """Read the input, and yield the rows where `row_mask` is True."""
        for chunk in self.iter_all_chunks():
            if (mask := row_mask[to_row_indexer(chunk.row_indices)]).any():
                yield chunk.filter_rows(mask)

    def merge_small_chunks(self, chunks: Iterator[TextChunk]) -> Iterator[TextChunk]:
        """Concatenate consecutive `chunks` until each is large enough to amortize the fixed cost of parsing it."""
        raise NotImplementedError

    def iter_chunks(self, row_mask: Bools | None = None) -> Iterator[TextChunk]:
        """Yield the selected rows in unparsed chunks, from a cache if one has them all.

        `row_mask` has one boolean per table row; None selects all rows. Raises DataError if the table has no rows.
        """
        if cache := next((cache for cache in self.row_caches if cache.has_rows(row_mask, self.row_count)), None):
            yield from self.merge_small_chunks(cache.iter_chunks(row_mask))
        elif row_mask is None:
            yield from self.iter_all_chunks()
        else:
            yield from self.merge_small_chunks(self.iter_selected_chunks(row_mask))
        if not self.row_count:
            raise DataError(f"{self.name} has no data rows.")

    @property
    def row_count(self) -> int:
        """The number of data rows. Unless a complete pass has counted them, this reads the entire input."""
        if self.known_row_count is None:
            return sum(map(len, self.iter_all_chunks()))
        return self.known_row_count
