"""Convert tables to pandas data frames, for the Python API."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from fecli.data.dataset import to_dense
from fecli.data.table_schema import ColumnRole, RoleReason
from fecli.tables.loading.loader import LoadedTable
from fecli.tables.metadata import build_table_metadata
from fecli.tables.writers.output_table import OutputTable
from fecli.tables.writers.table_writer import iter_arrow_tables


def convert_loaded_table_to_pandas(loaded: LoadedTable) -> pd.DataFrame:
    """Return an in-memory table as a data frame, with its column roles and table metadata in `attrs`.

    The target and the features are numeric or categorical, or one array per row for a vector. The rest is text.
    """
    dataset = loaded.dataset
    schema = dataset.schema
    table_schema = loaded.table_schema
    columns_to_load = tuple(column for column in table_schema.columns if column.reason != RoleReason.DROP_OPTION)
    table_schema = replace(table_schema, columns=columns_to_load)
    classes = pd.Categorical.from_codes(dataset.strata, pd.Index(schema.classes))
    columns: dict[str, Any] = {
        schema.target_name: classes if dataset.regression_targets is None else dataset.regression_targets
    }
    matrix = to_dense(dataset.values)
    for indices in schema.blocks:
        columns[schema.features[indices[0]].column_name] = list(matrix[:, indices])
    for feature, values in zip(schema.features, matrix.T, strict=True):
        if not feature.is_free_text:
            columns[feature.name] = values
        if feature.categories:
            codes = np.nan_to_num(values, nan=-1).astype(int)
            columns[feature.name] = pd.Categorical.from_codes(codes, pd.Index(feature.categories))
    names = [column.name for column in table_schema.columns]
    columns |= _read_text_columns(loaded, [name for name in names if name not in columns])
    frame = pd.DataFrame({name: columns[name] for name in names})
    frame.attrs = {
        "name": dataset.name,
        "target": schema.target_name or None,
        "features": [column.name for column in table_schema.iter_columns_with_role(ColumnRole.FEATURE)],
        "record": build_table_metadata(table_schema, dataset.lineage).serialized_text,
        "ignored": [column.name for column in table_schema.iter_columns_with_role(ColumnRole.PASSTHROUGH)],
    }
    return frame


def _read_text_columns(loaded: LoadedTable, column_names: list[str]) -> dict[str, list[str | None]]:
    """Return all cells of the named columns as text, by column name."""
    reader = loaded.reader
    indices = [reader.column_index_by_name[name] for name in column_names]
    sample = loaded.inference_sample
    batches = list(reader.iter_batches(indices)) if indices and not sample.has_all_rows else sample.batches
    return {
        name: pl.concat([reader.strip_cells(batch.get_text_column(index)) for batch in batches]).to_list()
        for name, index in zip(column_names, indices, strict=True)
    }


def convert_output_table_to_pandas(table: OutputTable, source: Any = None) -> pd.DataFrame:
    """Return `table` as a pandas data frame, with its name, target and serialized schema in `attrs`.

    `source` is the original input. If it is a data frame and `table` is a subset of it, its index and dtypes are kept.
    """
    frame: pd.DataFrame
    subset = table.subset
    if isinstance(source, pd.DataFrame) and subset is not None:
        column_indices = subset.column_indices or table.source_reader.data_column_indices
        frame = source.iloc[np.flatnonzero(subset.row_mask), column_indices].copy()
        for cells in subset.added_columns:
            frame[cells.name] = cells.to_list()
    else:
        frame = pa.concat_tables(iter_arrow_tables(table)).to_pandas()
    frame.attrs = {**frame.attrs, "name": table.source_reader.stem}
    if table.schema is not None:
        frame.attrs["record"] = build_table_metadata(table.schema, table.lineage).serialized_text
        if target_name := table.schema.get_column_name(ColumnRole.TARGET):
            frame.attrs["target"] = target_name
    return frame
