"""The only pass over a table that is sampled by its target alone, before its schema is known.

It validates the rows, reads their classes, and keeps the rows that schema inference and the sampler may choose.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
lazy import pyarrow as pa

from fecli.core.arrays import Bools, Ints
from fecli.options.definitions import InputOptions
from fecli.runtime import limits
from fecli.runtime.thread_pool import create_batch_slices
from fecli.tables.loading.candidates import CandidateFilter, SamplingPlan
from fecli.tables.parsing.category_encoder import ValueCounter
from fecli.tables.parsing.number_parser import NumberParser
from fecli.tables.readers.chunked_reader import ChunkedReader
from fecli.tables.readers.csv_reader import CsvReader
from fecli.tables.readers.row_cache import RowCache
from fecli.tables.schema.inference_sample import (
    convert_indices_to_mask,
    create_inference_row_cache,
    select_inference_rows,
)
from fecli.tables.schema.overrides import read_missing_markers
from fecli.tables.schema.roles import assign_column_roles
from fecli.tables.schema.split_column import is_split_label
from fecli.tables.table_reader import CellBatch, DictionaryColumn, IndexSequence, TableReader, to_row_indexer

_KEY_BATCH_COLUMNS = 8
"""Row keys are computed in batches of the size for this many columns, so that all temporaries fit in the CPU cache."""


@dataclass(frozen=True, eq=False)
class ClassScan:
    """The target column of all rows."""

    column_indices: list[int]
    """The target's index, if the table has a target."""
    counter: ValueCounter
    value_ids: Ints
    """Each row's ID in `counter`."""
    last_batch: CellBatch


def scan_classes(reader: TableReader, input_options: InputOptions, plan: SamplingPlan) -> ClassScan | None:
    """Read the target of every row, and fill the reader's caches with the rows that `plan` may draw.

    Return None if another pass is needed: for weights, a split column or too many values for classes. A pipe then
    allows that pass.
    """
    roles = assign_column_roles(reader, input_options)
    needs_other_columns = roles.weight_column_index is not None or roles.split_column_index is not None
    if needs_other_columns or not isinstance(reader, CsvReader) or any(map(is_split_label, reader.first_row)):
        reader.allow_multiple_passes()  # Any ARFF row may have a weight, and split labels may make a split column.
    if needs_other_columns:
        return None
    missing_markers = read_missing_markers(reader, input_options)
    number_parser = reader.number_parser.with_missing_markers(missing_markers)
    scanner = _ClassScanner(reader, roles.target_index, plan, number_parser)
    return scanner.scan_text_rows(reader) if isinstance(reader, ChunkedReader) else scanner.scan_typed_rows()


class _ClassScanner:
    """The state of the pass of `scan_classes`."""

    def __init__(
        self, reader: TableReader, target_index: int | None, plan: SamplingPlan, number_parser: NumberParser
    ) -> None:
        self._reader = reader
        self._column_indices = [] if target_index is None else [target_index]
        self._read_index = target_index or 0
        self._number_parser = number_parser
        self._counter = ValueCounter(reader)
        self._is_labeled: Bools = np.zeros(0, bool)
        """For each value ID, whether the value is certainly not a missing-value marker."""
        self._candidate_filter = CandidateFilter(plan, reader)

    def scan_text_rows(self, reader: ChunkedReader) -> ClassScan | None:
        """Read all rows. With too many values for classes, stop reading a file, and keep the rest of a pipe."""
        inference_cache = create_inference_row_cache(reader)
        candidate_cache = RowCache(self._may_be_drawn, are_required=not reader.is_rereadable)
        value_ids = []
        for batch in reader.iter_label_batches(self._read_index):
            if isinstance(reader, CsvReader) and not reader.is_rereadable:
                reader.keep_column(batch, self._read_index)
            inference_cache.add_rows(batch.text_chunk)
            if not self._has_too_many_classes:
                value_ids.append(self._count_classes(batch))
            if not self._has_too_many_classes:
                candidate_cache.add_rows(batch.text_chunk, value_ids[-1])
            elif not reader.is_rereadable:
                candidate_cache.add_rows(batch.text_chunk)
            if reader.is_rereadable and (self._has_too_many_classes or batch.weights is not None):
                return None
        reader.row_caches += (candidate_cache, inference_cache)
        if self._has_too_many_classes:
            return None
        return ClassScan(self._column_indices, self._counter, np.concatenate(value_ids), batch)

    def scan_typed_rows(self) -> ClassScan | None:
        """Read the target unless it seems to be continuous, and let the reader prefetch the rows that may be needed."""
        reader = self._reader
        field = reader.columns[self._read_index].arrow_field
        if field is None or pa.types.is_floating(field.type) or not reader.row_count:
            return None
        value_ids = np.empty(reader.row_count, np.int16)
        for batch in reader.iter_label_batches(self._read_index):
            value_ids[to_row_indexer(batch.row_indices)] = self._count_classes(batch)
            if self._has_too_many_classes:
                return None
        if (inference_rows := select_inference_rows(reader)) is not None:
            inference_mask = convert_indices_to_mask(reader.row_count, inference_rows)
            row_mask = inference_mask.copy()
            for rows in create_batch_slices(reader.row_count, _KEY_BATCH_COLUMNS):
                row_mask[rows] |= self._may_be_drawn(range(rows.start, rows.stop), value_ids[rows])
            reader.prefetch_rows(row_mask, inference_mask)
        return ClassScan(self._column_indices, self._counter, value_ids, batch)

    @property
    def _has_too_many_classes(self) -> bool:
        return len(self._counter.counts) > limits.MAX_CLASSES

    def _may_be_drawn(self, row_indices: IndexSequence, value_ids: Ints) -> Bools:
        if self._has_too_many_classes:  # Any row may be alone in its quantile bin.
            return np.ones(len(row_indices), bool)
        return self._candidate_filter.may_be_drawn(row_indices, value_ids)

    def _count_classes(self, batch: CellBatch) -> Ints:
        """Return the value IDs of the targets in `batch`, and update the counts and the key limits."""
        if self._column_indices:
            column = batch.get_dictionary_column(self._read_index)
        else:
            column = DictionaryColumn(pl.Series(["all rows"]), np.zeros(len(batch), np.uint8))
        value_ids = self._counter.encode_and_count_values(*column).astype(np.int16)
        counts = self._counter.counts
        if len(self._is_labeled) < len(counts):
            new_values = self._counter.get_unique_values()[len(self._is_labeled) :]
            is_missing = self._number_parser.parse_numbers(new_values).is_nan().fill_null(False)
            self._is_labeled = np.append(self._is_labeled, ~is_missing.to_numpy())
        self._candidate_filter.update_limits(counts, int(counts[self._is_labeled].sum()))
        return value_ids
