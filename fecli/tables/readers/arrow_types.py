"""Arrow types: mapping them to column kinds, casting arrays to strings, and lossless conversion of Python values."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl
import pyarrow as pa

from fecli.data.table_schema import ColumnKind
from fecli.errors import DataError

ARROW_JSON_TYPE = pa.json_()
"""The type of a column whose values have mixed types, or that no other type represents exactly."""
PERIOD_EXTENSION_NAME = "pandas.period"
NONSTANDARD_JSON_PATTERN = r"[\r\n]|NaN|Infinity"
"""JSON text without a match is already standard JSON on one line."""
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[\r\n]\s*|NaN|Infinity')
"""Matches strings too, so that their content is skipped."""
_MAX_EXACT_FLOAT_INTEGER = 1 << 53
_MAX_STRUCT_KEYS = 200
"""Objects with more distinct keys are stored as JSON, since a struct allocates every key in every row."""
_LARGE_INTEGER_MARKER = "large integer"
"""Among inferred types, marks integers that float64 cannot represent exactly."""


def get_arrow_column_kind(dtype: pa.DataType) -> ColumnKind | None:
    """Classify an Arrow type as numeric, categorical, date or text.

    Returns None for strings, JSON and pandas periods, which are classified from their values.
    """
    types = pa.types
    if types.is_integer(dtype) or types.is_floating(dtype) or types.is_decimal(dtype) or types.is_null(dtype):
        return ColumnKind.NUMERIC
    if types.is_boolean(dtype) or types.is_dictionary(dtype):
        return ColumnKind.CATEGORICAL
    if _is_string_type(dtype) or dtype == ARROW_JSON_TYPE or _is_period_type(dtype):
        return None
    return ColumnKind.DATE if types.is_temporal(dtype) else ColumnKind.TEXT


def is_number_list_type(dtype: pa.DataType) -> bool:
    """Return whether `dtype` is a list, of fixed or variable length, of integers or floats."""
    types = pa.types
    is_list = types.is_list(dtype) or types.is_large_list(dtype) or types.is_fixed_size_list(dtype)
    return bool(is_list and (types.is_integer(dtype.value_type) or types.is_floating(dtype.value_type)))


def _is_string_type(dtype: pa.DataType) -> bool:
    """Return whether `dtype` is Arrow's string, large_string or string_view type."""
    return bool(pa.types.is_string(dtype) or pa.types.is_large_string(dtype) or pa.types.is_string_view(dtype))


def _is_period_type(dtype: pa.DataType) -> bool:
    """Return whether `dtype` is the extension type of pandas periods, such as 2020-07 or 2020Q3."""
    return isinstance(dtype, pa.BaseExtensionType) and dtype.extension_name == PERIOD_EXTENSION_NAME


def widen_arrow_type(dtype: pa.DataType) -> pa.DataType:
    """Return a type with the values of `dtype` whose arrays Arrow can filter and concatenate.

    At any depth of nesting, views become plain strings or bytes. Dictionary indices get at least 32 bits, since batches
    with different dictionaries may together overflow a narrower index.
    """
    types = pa.types

    def widen_field(field: pa.Field) -> pa.Field:
        return field.with_type(widen_arrow_type(field.type))

    if types.is_string_view(dtype):
        return pa.large_string()
    if types.is_binary_view(dtype):
        return pa.large_binary()
    if types.is_dictionary(dtype):
        index_type = max(dtype.index_type, pa.int32(), key=lambda candidate: candidate.bit_width)
        return pa.dictionary(index_type, widen_arrow_type(dtype.value_type), dtype.ordered)
    if types.is_struct(dtype):
        return pa.struct(map(widen_field, dtype))
    if types.is_map(dtype):
        return pa.map_(widen_field(dtype.key_field), widen_field(dtype.item_field), dtype.keys_sorted)
    if types.is_large_list(dtype):
        return pa.large_list(widen_field(dtype.value_field))
    if types.is_list(dtype) or types.is_fixed_size_list(dtype):
        return pa.list_(widen_field(dtype.value_field), getattr(dtype, "list_size", -1))
    return dtype


def standardize_json_text(text: str) -> str:
    """Return the JSON `text` on one line and with null for NaN. Raises DataError if it has an infinite value."""

    def replace_token(match: re.Match[str]) -> str:
        token = match[0]
        if token == "Infinity":
            raise DataError("The table contains an infinite value, which JSON cannot represent. Write Parquet instead.")
        if token == "NaN":
            return "null"
        return " " if token.isspace() else token

    return _JSON_TOKEN.sub(replace_token, text) if re.search(NONSTANDARD_JSON_PATTERN, text) else text


def encode_json_value(value: object) -> str:
    """Serialize `value` as JSON on one line. Values that JSON has no type for, such as dates, become strings."""
    return json.dumps(value, ensure_ascii=False, default=_format_scalar)


def _format_scalar(value: object) -> str:
    """Format bytes as hexadecimal, and any other value with `str`."""
    return value.hex() if isinstance(value, bytes) else str(value)


def _cast_json_to_strings(array: pa.ExtensionArray) -> pl.Series:
    """Convert an array of JSON values to strings: JSON strings are unquoted, and other values keep their JSON text."""
    texts = pl.Series(array.storage)
    is_quoted = texts.str.starts_with('"').fill_null(False)
    unquoted = texts.zip_with(is_quoted, pl.Series([None], dtype=pl.String)).str.json_decode(pl.String)
    # A trailing zero keeps the number 7.051 from being parsed as 7051 in a column with decimal commas, such as "2,5".
    return unquoted.zip_with(is_quoted, texts.str.replace(r"^(-?\d{1,3}\.\d{3})$", "${1}0"))


def cast_arrow_to_strings(array: pa.Array) -> pl.Series:
    """Convert an Arrow array of any type to the strings that a CSV file would contain. NaN becomes null."""
    dtype = array.type
    if dtype == ARROW_JSON_TYPE:
        return _cast_json_to_strings(array)
    if pa.types.is_dictionary(dtype):
        return cast_arrow_to_strings(array.dictionary).gather(pl.Series(array.indices))
    if _is_period_type(dtype):
        periods = dtype.to_pandas_dtype().__from_arrow__(array)
        return pl.Series(list(map(str, periods)), dtype=pl.String).set(pl.Series(array.is_null()), None)
    if isinstance(dtype, pa.BaseExtensionType) and dtype.extension_name != "arrow.uuid":
        return cast_arrow_to_strings(array.storage)
    if pa.types.is_boolean(dtype):
        return pl.Series(array).cast(pl.String).str.to_titlecase()
    if pa.types.is_floating(dtype):
        return pl.Series(array).fill_nan(None).cast(pl.String)
    kind = get_arrow_column_kind(dtype)
    if kind == ColumnKind.TEXT or pa.types.is_duration(dtype) or pa.types.is_interval(dtype):
        to_text = encode_json_value if pa.types.is_nested(dtype) else _format_scalar
        return pl.Series([None if value is None else to_text(value) for value in array.to_pylist()], dtype=pl.String)
    texts = pl.Series(array if _is_string_type(dtype) else array.cast(pa.large_string()))
    # Fractional seconds are dropped if they are zero.
    return texts.str.replace(r"\.0+(Z|[-+]\d+)?$", "$1") if kind == ColumnKind.DATE else texts


def infer_arrow_types(values: Sequence[Any]) -> set[pa.DataType | str]:
    """Infer the Arrow type that losslessly stores `values`, a batch of one column's Python values.

    Returns a set, so that the caller can take the union over batches. It contains the type (JSON for mixed types), plus
    the marker string "large integer" if an int64 value is beyond float64 precision (absolute value above 2**53). It is
    empty if all values are None.
    """
    python_types = set(map(type, values)) - {type(None)}
    if not python_types:
        return set()
    if python_types <= {int, float}:
        max_integer = max((abs(value) for value in values if type(value) is int), default=0)
        if max_integer >= 1 << 63:  # overflows int64
            return {ARROW_JSON_TYPE}
        dtype = pa.float64() if float in python_types else pa.int64()
        return {dtype, _LARGE_INTEGER_MARKER} if max_integer > _MAX_EXACT_FLOAT_INTEGER else {dtype}
    if len(python_types) > 1 or (python_types <= {list, dict} and len(set(_iter_keys(values))) > _MAX_STRUCT_KEYS):
        return {ARROW_JSON_TYPE}
    try:
        array = pa.array(values)
    except pa.ArrowException, OverflowError:
        return {ARROW_JSON_TYPE}
    is_lossless = not pa.types.is_nested(array.type) or (
        encode_json_value(array.to_pylist()) == encode_json_value(values) and "struct<>" not in str(array.type)
    )
    return {array.type if is_lossless else ARROW_JSON_TYPE}


def _iter_keys(values: Iterable[object]) -> Iterator[str]:
    """Yield the keys of every dictionary in `values`, at any depth of nesting."""
    for value in values:
        if isinstance(value, dict):
            yield from value
        if isinstance(value, list | dict):
            yield from _iter_keys(value.values() if isinstance(value, dict) else value)


def find_common_type(types: set[pa.DataType | str]) -> pa.DataType:
    """Return one Arrow type that losslessly stores a column, given the `types` inferred for its batches of rows.

    int64 and float64 are promoted to float64, unless `types` also has the marker string for integers beyond float64
    precision (above 2**53). Any other mix of types gives the JSON type, and an empty set gives the null type.
    """
    if types == {pa.int64(), pa.float64()}:
        return pa.float64()
    if types == {pa.int64(), _LARGE_INTEGER_MARKER}:
        return pa.int64()
    return ARROW_JSON_TYPE if len(types) > 1 else next(iter(types), pa.null())


def build_arrow_array(values: Sequence[object], dtype: pa.DataType) -> pa.Array:
    """Convert Python values to an Arrow array of `dtype`. For Arrow's JSON type, each value is serialized as JSON."""
    if dtype != ARROW_JSON_TYPE:
        return pa.array(values, dtype)
    texts = [None if value is None else encode_json_value(value) for value in values]
    return pa.ExtensionArray.from_storage(ARROW_JSON_TYPE, pa.array(texts, pa.string()))
