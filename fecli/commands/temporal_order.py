"""Check whether test rows follow the training rows in time. Such rows may belong to the training groups."""

from dataclasses import replace

import numpy as np

from fecli.core.arrays import Ints
from fecli.data.table_schema import SplitConstraints, TableSchema
from fecli.tables.loading.loader import LoadedTable
from fecli.tables.loading.split_keys import SplitKeyReader
from fecli.tables.schema.inference_sample import convert_indices_to_mask
from fecli.tables.table_reader import TableReader

type TimeKey = tuple[float, ...]
"""One number per time column, the most significant first. It is empty if the time is unknown."""


def _read_time_range(reader: TableReader, schema: TableSchema, row_indices: Ints) -> tuple[TimeKey, TimeKey]:
    """Return the earliest and the latest time of the rows `row_indices`, in the time columns that `schema` names."""
    names = schema.time_columns
    if not names or any(reader.find_column_index(name) is None for name in names):
        return (), ()
    constraints = SplitConstraints(time_column=schema.split_constraints.time_column)
    key_reader = SplitKeyReader(reader, replace(schema, split_constraints=constraints))
    row_mask = convert_indices_to_mask(reader.row_count, row_indices)
    batches = reader.iter_batches(key_reader.column_indices, row_mask)
    keys = np.hstack([np.array(key_reader.read_time_keys(batch), float) for batch in batches])
    keys = keys[:, np.isfinite(keys).all(axis=0)]
    if not keys.size:
        return (), ()
    order = np.lexsort(keys[::-1])
    return tuple(keys[:, order[0]].tolist()), tuple(keys[:, order[-1]].tolist())


def read_training_end_time(loaded: LoadedTable) -> TimeKey:
    """Return the latest time of the training rows of `loaded`, or () unless it has groups and a time column."""
    constraints = loaded.table_schema.split_constraints
    if not (constraints.group_column or constraints.panel_column):
        return ()
    return _read_time_range(loaded.reader, loaded.table_schema, loaded.dataset.predefined_split.train_indices)[1]


def are_rows_later(reader: TableReader, schema: TableSchema, row_indices: Ints, end_time: TimeKey) -> bool:
    """Return whether the rows `row_indices` of `reader` are later than `end_time`; False if either time is unknown."""
    return bool(end_time) and len(row_indices) > 0 and _read_time_range(reader, schema, row_indices)[0] > end_time
