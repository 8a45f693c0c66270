"""The reader for JSON arrays of records and for JSON Lines.

It uses the standard library's parser, the only one that preserves every number and every mix of types.
"""

import json
import re
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched, chain, compress
from typing import IO

import pyarrow as pa

from fecli.core.arrays import Bools
from fecli.errors import DataError
from fecli.io.input_stream import InputStream, wrap_read_errors
from fecli.io.partitions import PartitionValues
from fecli.messages import quote_value
from fecli.runtime import limits
from fecli.tables.readers.arrow_reader import ArrowReader, RecordBatchGroup
from fecli.tables.readers.arrow_types import (
    build_arrow_array,
    encode_json_value,
    find_common_type,
    infer_arrow_types,
    standardize_json_text,
)
from fecli.tables.table_reader import TableSubset, build_positional_frame, with_metadata_column

_BATCH_ROWS = 8192
_MAX_NESTING_DEPTH = 100
_MAX_UNCHECKED_CELLS = 5_000_000
_MAX_SPARSITY_RATIO = 100
"""Above _MAX_UNCHECKED_CELLS, rows × columns may be at most this many times the number of values in the records."""
_RECORD_SEPARATOR = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder()


class JsonReader(ArrowReader):
    """Reads JSON records in two passes: one infers the column types, and one fills a temporary Arrow file.

    `partition_values` has an entry per stream, whose values are added to each of that stream's records.
    """

    location_unit = "record"

    def __init__(
        self, streams: Sequence[InputStream], partition_values: Sequence[PartitionValues], name: str, stem: str
    ) -> None:
        self._partitions = list(zip(streams, partition_values, strict=True))
        self._is_array = False
        with wrap_read_errors(f"{name} as a table"):
            schema, row_count = self._infer_schema(name)
            self._arrow_file = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the reader
            weakref.finalize(self, self._arrow_file.close)
            with pa.ipc.new_file(self._arrow_file, schema) as writer:
                for records in self._iter_record_batches():
                    arrays = [
                        build_arrow_array([record.get(key) for record in records], dtype)
                        for key, dtype in zip(schema.names, schema.types, strict=True)
                    ]
                    writer.write_batch(pa.record_batch(arrays, schema=schema))
        super().__init__(schema, row_count, name, stem)
        self.format = "json" if self._is_array else "jsonl"

    def _infer_schema(self, input_name: str) -> tuple[pa.Schema, int]:
        """Read all records, and return an Arrow schema with one field per key, and the number of records."""
        types_by_key: dict[str, set[pa.DataType | str]] = {}
        row_count = value_count = 0
        for records in self._iter_record_batches():
            keys = dict.fromkeys(chain.from_iterable(records))
            row_count += len(records)
            value_count += sum(map(len, records))
            if row_count * len(types_by_key.keys() | keys) > max(
                _MAX_UNCHECKED_CELLS, _MAX_SPARSITY_RATIO * value_count
            ):
                raise DataError(
                    f"The records of {input_name} have too few keys in common to form a table: the limit is "
                    f"{_MAX_SPARSITY_RATIO} columns for each key of an average record."
                )
            for key in keys:
                types_by_key.setdefault(key, set()).update(infer_arrow_types([record.get(key) for record in records]))
        if not types_by_key:
            raise DataError(f"{input_name} has no data rows.")
        return pa.schema([(key, find_common_type(types)) for key, types in types_by_key.items()]), row_count

    def _iter_record_batches(self) -> Iterator[Sequence[dict[str, object]]]:
        """Yield the parsed JSON objects (one per table row) of all input files, in batches of up to 8,192."""
        return batched((record for record, _ in self._iter_records()), _BATCH_ROWS, strict=False)

    def _iter_records(self) -> Iterator[tuple[dict[str, object], str]]:
        """Yield (parsed JSON object, its JSON text) for each table row of all input files.

        Hive-style partition values are added to both: a file in the directory month=05 gets the field "month": "05".
        """
        for stream, partition_values in self._partitions:
            self._is_array = next(stream.peek_chunks(), b"").lstrip().startswith(b"[")
            for record, text in _parse_records(stream, self._is_array):
                record.update(partition_values)
                yield record, _append_json_fields(text, partition_values)
            stream.release_file()

    def iter_batch_groups(
        self, column_indices: Sequence[int], row_mask: Bools | None, batch_size: int
    ) -> Iterator[RecordBatchGroup]:
        """Yield the given columns as record batches, from the temporary Arrow file to which the JSON was converted.

        Each item is [(table index of the batch's first row, record batch)]. A batch is skipped if `row_mask` (one
        boolean per table row) selects none of its rows. `batch_size` is ignored, since the file is already stored in
        batches.
        """
        reader = pa.ipc.open_file(self._arrow_file)
        for batch_index in range(reader.num_record_batches):
            start = batch_index * _BATCH_ROWS
            if row_mask is None or row_mask[start : start + _BATCH_ROWS].any():
                yield [(start, reader.get_batch(batch_index).select(column_indices))]

    def can_copy_subset(self, subset: TableSubset, output_format: str, metadata_text: str | None) -> bool:
        """Return whether records can be written by copying their JSON text, which requires JSON or JSONL output."""
        return output_format in ("json", "jsonl")

    def copy_subset(self, file: IO[bytes], subset: TableSubset, output_format: str, metadata_text: str | None) -> None:
        """Write `subset` of the JSON records to `file` as an array (`output_format` "json") or as JSON Lines ("jsonl").

        `subset` has a row mask, the column indices to keep, and new columns to append. `metadata_text` is the
        serialized table metadata (such as which column is the target, and the processing steps applied so far), or
        None. It is written as an extra key of each record, with the value 0.
        """
        subset = with_metadata_column(subset, metadata_text)
        added_names = [column.name for column in subset.added_columns]
        added_rows = build_positional_frame(subset.added_columns).iter_rows()
        column_indices = subset.column_indices or self.data_column_indices
        selected_keys = {self.columns[index].arrow_field.name for index in column_indices}

        def iter_output_lines() -> Iterator[str]:
            """Yield each selected record as one line of JSON, with the selected and the added columns."""
            for record, text in compress(self._iter_records(), subset.row_mask):
                if len(column_indices) < len(self.columns):
                    text = encode_json_value({key: value for key, value in record.items() if key in selected_keys})
                text = standardize_json_text(text)
                yield (
                    _append_json_fields(text, dict(zip(added_names, next(added_rows), strict=True)))
                    if added_names
                    else text
                )

        write_json_records(file, iter_output_lines(), output_format)


def write_json_records(file: IO[bytes], texts: Iterable[str], output_format: str) -> None:
    """Write serialized records as an array ("json") or one per line ("jsonl").

    Each of `texts` is one record, or several separated by newlines.
    """
    is_first = True
    for text in texts:
        if output_format == "jsonl":
            file.write(f"{text}\n".encode())
        else:
            file.write(("[" if is_first else ",\n").encode() + text.replace("\n", ",\n").encode())
        is_first = False
    if output_format == "json":
        file.write(b"[]\n" if is_first else b"]\n")


def _append_json_fields(object_text: str, fields: Mapping[str, object]) -> str:
    """Insert `fields` before the closing brace of a serialized JSON object, without parsing it."""
    if not fields:
        return object_text
    prefix = object_text[:-1].rstrip()
    return prefix + ("" if prefix == "{" else ",") + encode_json_value(fields)[1:]


def _parse_records(stream: InputStream, is_array: bool) -> Iterator[tuple[dict[str, object], str]]:
    """Incrementally parse a JSON array, or else JSON Lines, and yield (parsed record, original text).

    A record that crosses a chunk boundary is parsed again once the next chunk has been read.
    """
    buffer = ""
    line_number = 1  # of the start of the buffer
    expects_opening = is_array
    closing = "]" if is_array else ""
    for chunk in chain(stream.iter_chunks(), [None]):
        buffer += (chunk or b"").decode()
        start = 0
        if expects_opening and buffer.strip():
            start = buffer.index("[") + 1
            expects_opening = False
        while (start := _RECORD_SEPARATOR.match(buffer, start).end()) < len(buffer) and buffer[start] != closing:  # type: ignore[union-attr]
            try:
                record, end = _DECODER.raw_decode(buffer, start)
                _validate_record(record, buffer[start:end])
            except (ValueError, RecursionError) as error:
                may_be_incomplete = isinstance(error, json.JSONDecodeError) and buffer.find("\n", error.pos) < 0
                if may_be_incomplete and chunk is not None and len(buffer) - start < limits.MAX_LINE_BYTES:
                    break
                line_number += buffer.count("\n", 0, start)
                raise DataError(f"{stream.name}, line {line_number}: {_describe_parse_error(error)}.") from None
            yield record, buffer[start:end]
            start = end
        line_number += buffer.count("\n", 0, start)
        buffer = buffer[start:]
    if buffer.strip() != closing:
        raise DataError(
            f"{stream.name}, line {line_number}: expected the array of records to end with one ]. "
            "The file may be truncated."
        )


def _validate_record(record: object, text: str) -> None:
    """Validate `record`, the value parsed from the JSON `text`, as a table row.

    Raises ValueError if it is not a JSON object, and RecursionError if it is nested more than 100 levels deep.
    """
    if not isinstance(record, dict):
        raise ValueError(f'expected a record, such as {{"x": 1}}, but found {quote_value(text)}')
    if text.count("[") + text.count("{") > _MAX_NESTING_DEPTH and _get_nesting_depth(record) > _MAX_NESTING_DEPTH:
        raise RecursionError


def _get_nesting_depth(value: object) -> int:
    """Return the number of levels of nested lists and dictionaries, which is 0 for a scalar."""
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(_get_nesting_depth, value.values() if isinstance(value, dict) else value), default=0)


def _describe_parse_error(error: Exception) -> str:
    """Return the message to show for an exception from parsing or validating a JSON record."""
    if isinstance(error, RecursionError):
        return f"values are nested deeper than the limit of {_MAX_NESTING_DEPTH} levels"
    if isinstance(error, json.JSONDecodeError):
        return f"the record that starts here is truncated, or is not valid JSON ({error.msg.removesuffix(' at')})"
    return str(error)
