"""Readers for the in-memory inputs of the Python API: pandas and polars DataFrames, and Arrow streams."""

from dataclasses import replace
from typing import Any

import polars as pl
import pyarrow as pa

from fecli.errors import UsageError
from fecli.tables.readers.arrow_reader import InMemoryReader
from fecli.tables.readers.arrow_types import cast_arrow_to_strings


def open_dataframe(frame: Any) -> InMemoryReader:
    """Create a reader for a pandas or polars DataFrame, or for any table that exports an Arrow C stream.

    A pandas index does not become a column.
    """
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        return _open_pandas_frame(frame)
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if not hasattr(frame, "__arrow_c_stream__") or hasattr(frame, "dtype"):  # only a single column has a dtype
        raise UsageError(f"Data must be a path, a bundled dataset's name or a DataFrame, not {type(frame).__name__}.")
    return InMemoryReader(
        frame.to_arrow() if isinstance(frame, pl.DataFrame) else pa.table(frame), "the DataFrame", "data"
    )


def _open_pandas_frame(frame: Any) -> InMemoryReader:
    """Create a table reader for a pandas DataFrame, preserving the category order of its categorical columns.

    The target column, the columns to ignore and the serialized table metadata are read from `frame.attrs`, if present.
    """
    attrs = frame.attrs
    frame = type(frame)(frame)  # drops attrs, which pandas would copy for every column
    arrays = [_to_arrow_array(series) for _, series in frame.items()]
    arrow_table = pa.table(arrays, names=[str(name) for name in frame.columns])
    reader = InMemoryReader(arrow_table, "the DataFrame", str(attrs.get("name", "data")))
    reader.declared_target = attrs.get("target")
    reader.metadata_text = attrs.get("record")
    if "ignored" in attrs and set(attrs["ignored"]) != set(reader.metadata.ignore):  # the caller has edited the list
        reader.metadata = replace(reader.metadata, ignore=tuple(map(str, attrs["ignored"])), ignore_reasons=())
    for index, (column, dtype) in enumerate(zip(reader.columns, frame.dtypes, strict=True)):
        if dtype.name == "category":
            categories = cast_arrow_to_strings(_to_arrow_array(dtype.categories.to_series()))
            reader.columns[index] = replace(column, categories=tuple(dict.fromkeys(categories)))
    return reader


def _to_arrow_array(series: Any) -> pa.Array:
    """Convert a pandas Series to one contiguous Arrow array. Objects of mixed types become strings."""
    try:
        array = pa.array(series, from_pandas=True)
    except pa.ArrowException, OverflowError:
        array = pa.array(series.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
