"""Decode chosen rows of a Parquet file in the background, so that each row group is decoded only once."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fecli.core.arrays import Bools
from fecli.runtime.thread_pool import get_thread_count, iter_future_results
from fecli.tables.readers.arrow_reader import IndexedBatch, take_batch_rows
from fecli.tables.table_reader import take_indices


class RowGroupPrefetcher:
    """Reads all columns of the rows where `row_mask` is True, with `read_group(index)` for each of the `row_groups`.

    The row groups with a row in `first_mask` are read first.
    """

    def __init__(
        self,
        read_group: Callable[[int], list[IndexedBatch]],
        row_groups: Sequence[slice],
        row_mask: Bools,
        first_mask: Bools,
    ) -> None:
        self._row_groups = row_groups
        self._row_mask = row_mask
        indices = [index for index, rows in enumerate(row_groups) if row_mask[rows].any()]
        indices.sort(key=lambda index: not first_mask[row_groups[index]].any())
        self._pool = ThreadPoolExecutor(get_thread_count())
        self._futures = {index: self._pool.submit(read_group, index) for index in indices}

    def has_rows(self, row_mask: Bools) -> bool:
        """Return whether all rows where `row_mask` is True are prefetched."""
        return not (row_mask > self._row_mask).any()

    def iter_rows(self, column_indices: Sequence[int], row_mask: Bools) -> Iterator[IndexedBatch]:
        """Yield the columns `column_indices` of the rows where `row_mask` is True, waiting for them if necessary."""
        futures = (self._futures[index] for index, rows in enumerate(self._row_groups) if row_mask[rows].any())
        for batches in iter_future_results(futures, 1):
            for row_indices, batch in batches:
                if len(positions := np.flatnonzero(row_mask[row_indices])):
                    yield take_indices(row_indices, positions), take_batch_rows(batch.select(column_indices), positions)

    def cancel_reads(self) -> None:
        """Wait for the row groups that are being read, and skip the others."""
        self._pool.shutdown(cancel_futures=True)
