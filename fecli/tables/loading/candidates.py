"""Keep the rows that a sampler may draw while a table is scanned, so that they need not be read again."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fecli.core.arrays import Bools, Floats, Ints
from fecli.core.seeding import RandomStream, create_rng
from fecli.splitting import row_keys
from fecli.tables.readers.chunked_reader import ChunkedReader
from fecli.tables.readers.row_cache import RowCache
from fecli.tables.table_reader import CellBatch, IndexSequence, TableReader, to_index_array


@dataclass(frozen=True)
class SamplingPlan:
    """How rows will be drawn by their random keys once the table is loaded."""

    estimate_counts: Callable[[Ints, int], Floats]
    """Takes the row count of each class in part of the table, and a lower bound of the table's labeled rows. Returns
    at most how many of that part's rows of each class will be drawn."""
    stream: RandomStream
    seed: int | None
    """None stands for the seed in the table's metadata."""


class CandidateFilter:
    """Decides which rows `plan` may draw, from the class counts of the rows that it has been given so far."""

    def __init__(self, plan: SamplingPlan, reader: TableReader) -> None:
        self._plan = plan
        seed = reader.metadata.lineage.seed if plan.seed is None else plan.seed
        self._key_seed = row_keys.get_key_seed(create_rng(seed, 0, plan.stream))
        self._key_limits: Floats = np.zeros(0)

    def update_limits(self, class_sizes: Ints, labeled_count: int) -> None:
        """Set the key limit of each class from the arguments of `SamplingPlan.estimate_counts`."""
        counts = self._plan.estimate_counts(class_sizes, max(labeled_count, 1))
        self._key_limits = row_keys.compute_key_limits(counts, class_sizes)
        if class_sizes.sum() <= row_keys.MAX_SHUFFLED_ROWS:
            self._key_limits[:] = 1

    def may_be_drawn(self, row_indices: IndexSequence, labels: Ints) -> Bools:
        """Return which of the rows at `row_indices`, whose classes are `labels`, have a key below their limit."""
        return row_keys.compute_row_keys(to_index_array(row_indices), self._key_seed) < self._key_limits.take(labels)


class CandidateCollector:
    """Keeps the candidates of a pass over a table whose row count is known. Rows that it misses are read again."""

    def __init__(self, plan: SamplingPlan, reader: ChunkedReader) -> None:
        self._reader = reader
        self._filter = CandidateFilter(plan, reader)
        self._cache = RowCache(self._filter.may_be_drawn, are_required=False)
        self._class_sizes = np.zeros(0, np.intp)

    def add_rows(self, batch: CellBatch, labels: Ints) -> None:
        """Keep the candidates among the rows of `batch`, whose classes are `labels`, or −1 if unknown."""
        if batch.text_chunk is None:
            return
        labels = labels + 1
        class_sizes = np.bincount(labels, minlength=len(self._class_sizes))
        class_sizes[: len(self._class_sizes)] += self._class_sizes
        self._class_sizes = class_sizes
        self._filter.update_limits(class_sizes, self._reader.row_count)
        self._cache.add_rows(batch.text_chunk, labels)

    def attach_to_reader(self) -> None:
        """Let the reader serve the kept rows. Call this after the last batch."""
        self._reader.row_caches += (self._cache,)
