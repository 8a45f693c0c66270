"""Detection of an input's format, and creation of the matching reader. A new format is registered here."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fecli.data.table_schema import TableSchema
from fecli.errors import DataError
from fecli.io.input_stream import PARQUET_MAGIC, InputStream, resolve_input_path
from fecli.io.partitions import is_glob_pattern, list_partition_files, parse_partition_values
from fecli.messages import format_count, logger
from fecli.options.definitions import InputOptions
from fecli.runtime import limits
from fecli.tables.metadata import read_sidecar
from fecli.tables.readers.csv_reader import CsvReader
from fecli.tables.table_reader import TableReader
lazy from fecli.tables.readers.arff_reader import ArffReader
lazy from fecli.tables.readers.dataframe import open_dataframe
lazy from fecli.tables.readers.excel_reader import ExcelReader
lazy from fecli.tables.readers.json_reader import JsonReader
lazy from fecli.tables.readers.multi_csv_reader import MultiCsvReader
lazy from fecli.tables.readers.multi_file_reader import MultiFileReader
lazy from fecli.tables.readers.parquet_reader import ParquetReader

type DataSource = Any
"""A path, a glob pattern, a bundled dataset's name, a DataFrame, an Arrow table, or "-" or None for standard input."""

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"(?:[^"\\\n]|\\.)*"\s*:')
_LIBSVM_START = re.compile(rb"([-+]?[\d.,]+( +(qid:)?\d+:[-+.\de]+)+ *\n){2}")
_FIRST_TOKEN = re.compile(rb"^[ \t]*([^%\s]\S{20}|[^%\s]\S*(?=\s))", re.MULTILINE)
_DATABASE_FORMATS = {
    rb"SQLite format 3\0": ("SQLite", "sqlite3"),
    rb"(?s).{8}DUCK.\0\0\0": ("DuckDB", "duckdb"),
}
"""The name and the command-line client of each database, by the pattern of its magic bytes."""
_BINARY_FORMATS = {
    rb"ARROW1\0\0": "Arrow IPC (Feather)",
    rb"Obj\x01": "Avro",
    rb"\x89HDF": "HDF5",
    rb"\x93NUMPY": "NumPy",
    rb"\x80[\x02-\x05]": "pickle",
}
"""The name of each other unsupported format, by the pattern of its magic bytes."""
_OPTIONS_BY_FORMAT = {
    "csv": ("encoding", "delimiter", "decimal", "header", "skip", "skip_footer"),
    "workbook": ("sheet", "decimal", "header", "skip", "skip_footer"),
    "arff": ("encoding",),
    "json": ("encoding",),
}
"""The format-specific fields of InputOptions that apply to each format."""


def open_table(
    source: DataSource,
    input_options: InputOptions,
    single_pass: bool = False,
    reject_inapplicable_options: bool = True,
    training_schema: TableSchema | None = None,
) -> TableReader:
    """Detect the format of `source` (a path, glob pattern, example dataset name or DataFrame), and return its reader.

    "-" or None is standard input. Set `single_pass` if the rows are read only once, so that a pipe need not be copied
    to a temporary file. With `reject_inapplicable_options`, an option that does not apply to the format, such as
    --sheet for CSV, raises UsageError. `training_schema` has the training data's column names and types if this is test
    or prediction data, and is None otherwise.
    """
    reader: TableReader
    if not (source is None or isinstance(source, str | os.PathLike)):
        input_format = "frame"
        reader = open_dataframe(source)
    elif (path := resolve_input_path(source)) and (path.is_dir() or is_glob_pattern(str(path))):
        input_format, reader = _open_partitioned_dataset(os.fspath(source or ""), input_options, training_schema)
    else:
        stream = InputStream(source, input_options.encoding, single_pass)
        input_format = _detect_format(stream)
        reader = _open_file(stream, input_format, input_options, training_schema)
    if reject_inapplicable_options:
        inapplicable = set().union(*_OPTIONS_BY_FORMAT.values()) - set(_OPTIONS_BY_FORMAT.get(input_format, ()))
        input_options.reject_unused(f"does not apply to the format of {reader.name}.", *inapplicable)
    return reader


def _detect_format(stream: InputStream) -> str:
    """Return "workbook", "parquet", "arff", "json" or "csv", from the first bytes and the file extension."""
    if stream.is_workbook:
        return "workbook"
    if stream.magic_bytes.startswith(PARQUET_MAGIC):
        return "parquet"
    _reject_unsupported_binary_format(stream)
    first_token, leading_text = _peek_first_token(stream)
    if stream.suffix == ".arff" or first_token.lower() in (b"@relation", b"@attribute"):
        return "arff"
    if stream.suffix in _JSON_SUFFIXES or _JSON_START.match(leading_text):
        return "json"
    if _LIBSVM_START.match(leading_text):
        raise DataError(f"{stream.name} is in LIBSVM format, which fecli does not read. Save it as sparse ARFF.")
    return "csv"


def _reject_unsupported_binary_format(stream: InputStream) -> None:
    """Raise a DataError that names the format if `stream` is a database, or another recognized but unsupported file."""
    for pattern, (format_name, client) in _DATABASE_FORMATS.items():
        if re.match(pattern, stream.magic_bytes):
            path = shlex.quote(str(stream.path or "FILE"))
            raise DataError(
                f"{stream.name} is a {format_name} database, which fecli does not read. Pipe in one of its tables: "
                f'{client} -csv -header {path} "SELECT * FROM my_table" | fecli info'
            )
    for pattern, format_name in _BINARY_FORMATS.items():
        if re.match(pattern, stream.magic_bytes):
            raise DataError(f"{stream.name} is in {format_name} format, which fecli does not read. Save it as Parquet.")


def _open_file(
    stream: InputStream,
    input_format: str,
    input_options: InputOptions,
    training_schema: TableSchema | None,
    previous_file: TableReader | None = None,
) -> TableReader:
    """Create the reader for a single file in `input_format`, such as "csv" or "parquet".

    Unless the file embeds its table metadata (such as which column is the target), that is loaded from the sidecar file
    <file name>-metadata.json, if it exists. `training_schema` has the training data's column names and types if this is
    test or prediction data, and is None otherwise. `previous_file` is the reader of the table's previous file, if any.
    """
    reader: TableReader
    if input_format == "workbook":
        reader = ExcelReader(stream, input_options, training_schema)
    elif input_format == "parquet":
        reader = ParquetReader(stream)
    elif input_format == "json":
        stream.allow_multiple_passes()
        reader = JsonReader([stream], [{}], stream.name, stream.stem)
    elif input_format == "arff":
        reader = ArffReader(stream)
    else:
        assert isinstance(previous_file, CsvReader | None)
        reader = CsvReader(stream, input_options, training_schema, previous_file)
    if reader.metadata_text is None and stream.path is not None:
        reader.metadata_text = read_sidecar(stream.path)
    return reader


def _open_partitioned_dataset(
    location: str, input_options: InputOptions, training_schema: TableSchema | None
) -> tuple[str, TableReader]:
    """Open the files in the directory or glob pattern `location` as one table, and return (format name, reader).

    `training_schema` has the training data's column names and types if this is test or prediction data, and is None
    otherwise.
    """
    paths = list_partition_files(location)
    logger.info(f"{location}: reading {format_count(len(paths), 'file')} as one table.")
    stem = (paths[0].parent if is_glob_pattern(location) else Path(location)).resolve().name
    partition_values = [parse_partition_values(path, location) for path in paths]
    streams = _iter_streams(paths, input_options.encoding)
    input_format = _detect_format(InputStream(paths[0], input_options.encoding))
    if input_format == "json":
        reader = JsonReader(list(streams), partition_values, location, stem)
        reader.metadata_text = next(filter(None, map(read_sidecar, paths)), None)
        return input_format, reader
    if input_format == "arff":
        raise DataError(f"{location} has ARFF files, but only CSV, Parquet and JSON files can be read as one table.")
    readers: list[TableReader] = []
    for stream in streams:
        previous_file = readers[-1] if readers else None
        readers.append(_open_file(stream, input_format, input_options, training_schema, previous_file))
    reader_type = MultiCsvReader if input_format == "csv" else MultiFileReader
    return input_format, reader_type(readers, partition_values, location, stem)


def _iter_streams(paths: list[Path], encoding: str | None) -> Iterator[InputStream]:
    """Open each of `paths` in turn, and release its file descriptor before the next."""
    for path in paths:
        stream = InputStream(path, encoding)
        yield stream
        stream.release_file()


def _peek_first_token(stream: InputStream) -> tuple[bytes, bytes]:
    """Return (first whitespace-delimited token, the chunk of text that contains it) without consuming `stream`.

    The token identifies the file format, as @relation does for ARFF, and is truncated to 21 bytes. Lines that start
    with % (ARFF comments) are skipped.
    """
    last_line = b""
    byte_count = 0
    for chunk in stream.peek_chunks():
        text = (last_line + chunk).lstrip()
        byte_count += len(chunk)
        if (match := _FIRST_TOKEN.search(text)) or byte_count > limits.MAX_LINE_BYTES:
            return match[1] if match else b"", text
        last_line = text[text.rfind(b"\n") + 1 :][:100]  # its start suffices to recognize a comment or a token
    return b"", b""
