"""Cast output columns, which are polars series or Arrow arrays, for each file format. No value is rounded."""

from collections.abc import Collection
from typing import Any

import polars as pl
lazy import pyarrow as pa

from fecli.core.arrays import Bools
from fecli.data.table_schema import ColumnKind
from fecli.errors import DataError
from fecli.messages import quote_value
from fecli.tables.table_reader import Cells, Column
lazy from fecli.tables.readers.arrow_types import (
    ARROW_JSON_TYPE,
    NONSTANDARD_JSON_PATTERN,
    cast_arrow_to_strings,
    standardize_json_text,
)


def cast_for_text_output(cells: Cells) -> pl.Series:
    """Convert a polars or Arrow column to a polars series that can be written as text without losing precision.

    Numeric polars series are unchanged, Arrow floats become float64, and all other types become strings.
    """
    if isinstance(cells, pl.Series):
        return cells if cells.dtype.is_numeric() else cells.cast(pl.String)
    return pl.Series(cells.cast(pa.float64())) if pa.types.is_floating(cells.type) else cast_arrow_to_strings(cells)


def find_integer_strings(cells: pl.Series) -> Bools:
    """Return for each cell whether it is null, or survives a round trip through a 64-bit integer unchanged."""
    return cells.cast(pl.Int64, strict=False).cast(pl.String).eq_missing(cells).to_numpy()


def are_integer_strings(cells: pl.Series) -> bool:
    """Return whether `find_integer_strings` accepts every cell."""
    return bool(find_integer_strings(cells).all())


def cast_to_column_type(cells: Cells, column: Column, integer_columns: Collection[str]) -> Cells:
    """Cast the string values `cells` to Int64 if `column` is named in `integer_columns`, or Float64 if numeric.

    Other columns stay strings. Arrow arrays and already numeric series are returned unchanged.
    """
    if not isinstance(cells, pl.Series) or cells.dtype.is_numeric():
        return cells
    if column.name in integer_columns:
        return cells.cast(pl.Int64)
    return cells.cast(pl.Float64 if column.kind == ColumnKind.NUMERIC else pl.String)


def to_arrow_array(cells: Cells, column: Column) -> Any:
    """Return `cells` as an Arrow array, dictionary-encoded if they are the strings of a categorical `column`."""
    if not isinstance(cells, pl.Series):
        return cells
    array = cells.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    return array.dictionary_encode() if column.kind == ColumnKind.CATEGORICAL and cells.dtype == pl.String else array


def encode_json_cells(cells: Cells, column: Column) -> pl.Series:
    """Return the JSON text of each cell, with null for NaN. Raises DataError for bytes and infinite values."""
    if not isinstance(cells, pl.Series):
        cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
        if "binary" in str(cells.type) and not pa.types.is_nested(cells.type):
            raise _create_json_value_error(column, "bytes")
        if cells.type == ARROW_JSON_TYPE:
            return _standardize_json_cells(pl.Series(cells.storage))
        if pa.types.is_nested(cells.type) or pa.types.is_decimal(cells.type) or pa.types.is_integer(cells.type):
            return _standardize_json_cells(cast_arrow_to_strings(cells))
        cells = pl.Series(cells) if pa.types.is_boolean(cells.type) else cast_for_text_output(cells)
    if cells.dtype.is_float() and cells.is_infinite().any():
        raise _create_json_value_error(column, "an infinite value")
    encoded: pl.Series = cells.to_frame("v").to_struct().struct.json_encode()
    return encoded.str.strip_prefix('{"v":').str.strip_suffix("}")


def _standardize_json_cells(texts: pl.Series) -> pl.Series:
    """Return each of the JSON `texts` on one line, with null for NaN and for missing cells."""
    if texts.str.contains(NONSTANDARD_JSON_PATTERN).any():
        texts = pl.Series([text and standardize_json_text(text) for text in texts], dtype=pl.String)
    return texts.fill_null("null")


def _create_json_value_error(column: Column, value_description: str) -> DataError:
    """Return the error for a value in `column` that JSON cannot represent, described by `value_description`."""
    return DataError(
        f"Column {quote_value(column.name)} contains {value_description}, which JSON cannot represent. "
        "Write Parquet instead."
    )
