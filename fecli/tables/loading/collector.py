"""Collect a stream of feature batches into arrays that cover all rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fecli.core.arrays import Matrix
from fecli.data.dataset import concatenate_texts, concatenate_weights, stack_matrices
from fecli.runtime import limits
from fecli.tables.loading.batch_loader import FeatureBatch


class MatrixBuilder:
    """Stacks batches of feature values into one matrix.

    With an exact `expected_row_count`, a dense matrix is allocated once and is never in memory twice. Without one, its
    capacity doubles as rows arrive.
    """

    def __init__(self, table_name: str, feature_count: int, expected_row_count: int = 0) -> None:
        self._table_name = table_name
        self._expected_row_count = expected_row_count
        self._buffer = np.empty((0, feature_count))
        self._row_count = 0
        self._sparse_batches: list[Matrix] = []
        """The first sparse batch and all batches after it."""

    def append_rows(self, values: Matrix) -> None:
        """Append a batch of shape (row_count, feature_count), after checking that the matrix fits in memory."""
        if not isinstance(values, np.ndarray) or self._sparse_batches:
            self._sparse_batches.append(values)
            return
        start = self._row_count
        self._row_count += len(values)
        if self._row_count > len(self._buffer):
            min_capacity = max(self._row_count, self._expected_row_count)
            hint = "Reduce it first with `fecli sample`, which reads a file of any size."
            limits.require_memory(min_capacity * values.shape[1], f"Loading {self._table_name}", hint)
            earlier_rows = self._buffer[:start]
            self._buffer = np.empty((max(min_capacity, 2 * start), values.shape[1]))
            self._buffer[:start] = earlier_rows
        self._buffer[start : self._row_count] = values

    def build_matrix(self) -> Matrix:
        """Return all appended rows. The matrix is sparse only if every batch was."""
        dense_rows = self._buffer[: self._row_count]
        if not self._sparse_batches:
            return dense_rows
        return stack_matrices([dense_rows, *self._sparse_batches] if self._row_count else self._sparse_batches)


def collect_batches(batches: Iterable[FeatureBatch], matrix_builder: MatrixBuilder | None) -> FeatureBatch:
    """Concatenate `batches` into one batch with rows numbered from 0, dropping non-feature columns such as IDs.

    Targets, weights, split codes, groups and times are kept. `matrix_builder` accumulates the feature values; if it is
    None, they are discarded to save memory and the result has no feature columns.
    """
    parts = []
    for batch in batches:
        if matrix_builder is not None:
            matrix_builder.append_rows(batch.values)
        else:
            batch = replace(batch, texts={})
        parts.append(replace(batch, row_indices=range(0), values=np.empty((0, 0)), typed_target_cells=None))
    labels = np.concatenate([part.labels for part in parts])
    return FeatureBatch(
        row_indices=range(len(labels)),
        values=np.empty((len(labels), 0)) if matrix_builder is None else matrix_builder.build_matrix(),
        texts=concatenate_texts([part.texts for part in parts]),
        labels=labels,
        regression_targets=_concatenate_optional([part.regression_targets for part in parts]),
        weights=concatenate_weights([(part.weights, len(part)) for part in parts]),
        split_codes=_concatenate_optional([part.split_codes for part in parts]),
        row_hashes=_concatenate_optional([part.row_hashes for part in parts]),
        group_keys=_concatenate_optional([part.group_keys for part in parts]),
        time_keys=[np.concatenate(keys) for keys in zip(*(part.time_keys for part in parts), strict=True)],
        group_names=_concatenate_optional([part.group_names for part in parts]),
    )


def _concatenate_optional(columns: Sequence[Any]) -> Any:
    """Concatenate NumPy arrays or polars series, or return None if the entries of `columns` are None."""
    if columns[0] is None:
        return None
    return pl.concat(columns) if isinstance(columns[0], pl.Series) else np.concatenate(columns)
