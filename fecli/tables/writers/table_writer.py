"""Write a table in any format, one batch of rows at a time. Add a new text format to `TEXT_FORMAT_WRITERS`."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import IO, Any

import polars as pl
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from fecli.data.table_schema import ColumnKind
from fecli.io import atomic_write
from fecli.io.output_stream import (
    DATA_FORMATS,
    is_piped,
    is_special_file,
    is_stdout,
    open_output,
    resolve_output_format,
)
from fecli.io.result_serialization import FORMULA_PATTERN, escape_formula
from fecli.messages import logger
from fecli.options.definitions import OutputOptions
from fecli.runtime.thread_pool import map_in_threads
from fecli.tables.metadata import build_table_metadata, can_write_sidecar, has_leakage_flags, write_sidecar
from fecli.tables.parsing.labels import get_label_sort_key
from fecli.tables.readers import arff_syntax
from fecli.tables.table_reader import Cells, Column, build_positional_frame, serialize_csv_rows
from fecli.tables.writers.casting import cast_for_text_output, cast_to_column_type, encode_json_cells, to_arrow_array
from fecli.tables.writers.metadata_policy import check_metadata_required
from fecli.tables.writers.output_table import OutputTable
lazy from fecli.tables.readers.arrow_reader import ARROW_METADATA_KEY
lazy from fecli.tables.readers.json_reader import write_json_records

_FORMATS_WITH_METADATA = ("arff", "parquet")
"""These formats can store the table metadata without adding a column."""
_PARQUET_ROW_GROUP_BYTES = 32 << 20


def save_tables(tables: Sequence[OutputTable], paths: Sequence[str | None], output_options: OutputOptions) -> None:
    """Write each table to its path, in the requested format or else that of its source.

    A path of None means standard output. No file is replaced until all of them are complete.
    """
    with atomic_write.commit_atomically():
        for table, path in zip(tables, paths, strict=False):
            _save_table(table, path, output_options)


def create_table_writer(output_options: OutputOptions) -> Callable[[OutputTable], None]:
    """Return a callback that writes one table to the -o path, or to standard output."""
    return lambda table: save_tables([table], [output_options.output], output_options)


def _save_table(table: OutputTable, path: str | None, output_options: OutputOptions) -> None:
    """Write `table` to `path`, or to standard output if it is None.

    If needed, its schema and processing history are embedded in the output or saved in a sidecar JSON file. On a
    terminal or with a shell redirection, only a label-dependent table gets them, because its leakage checks need them.
    """
    output_format = resolve_output_format(path, output_options.format, DATA_FORMATS) or table.source_reader.format
    needs_metadata = not output_options.no_record
    if output_format in ("json", "jsonl"):
        table.get_integer_columns()  # It caches a pass over the input, which must precede the pass that starts below.
    if needs_metadata and output_format not in _FORMATS_WITH_METADATA:
        table, needs_metadata = check_metadata_required(table)
    metadata_text = _serialize_metadata(table) if needs_metadata else None
    is_file = path is not None and not is_stdout(path) and not is_special_file(path)
    has_sidecar = path is not None and is_file and can_write_sidecar(path)
    requires_metadata = is_file or is_piped(path) or has_leakage_flags(table.lineage)
    is_embedded = output_format in _FORMATS_WITH_METADATA or (requires_metadata and not has_sidecar)
    with open_output(path) as file:
        _write_table(file, output_format, table, metadata_text if is_embedded else None)
    if path is not None and has_sidecar:
        write_sidecar(path, None if is_embedded else metadata_text)
    elif metadata_text is not None and not is_embedded:
        logger.info(
            "This output has no fecli metadata, which later leakage checks need. Write it with -o FILE instead."
        )


def _serialize_metadata(table: OutputTable) -> str | None:
    """Return the table's schema and processing history as a URL query string; None without a schema (predictions)."""
    return None if table.schema is None else build_table_metadata(table.schema, table.lineage).serialized_text


def _write_table(file: IO[bytes], output_format: str, table: OutputTable, metadata_text: str | None) -> None:
    """Write `table` to `file` in `output_format`, embedding `metadata_text` (its serialized schema) unless it is None.

    If `table` is a subset of the input table and the format allows it, the input rows are copied verbatim.
    """
    if table.subset is not None and table.source_reader.can_copy_subset(table.subset, output_format, metadata_text):
        table.source_reader.copy_subset(file, table.subset, output_format, metadata_text)
        return
    if table.subset is not None and table.build_weighted_table is not None:
        table = table.build_weighted_table()
        metadata_text = _serialize_metadata(table) if metadata_text else None
    if output_format == "arff":
        _write_arff(file, table, metadata_text)
    elif output_format == "parquet":
        _write_parquet(file, table, metadata_text)
    else:
        write_text_format = TEXT_FORMAT_WRITERS.get(output_format, TEXT_FORMAT_WRITERS["csv"])
        write_text_format(file, table if metadata_text is None else _append_metadata_column(table, metadata_text))


def _append_metadata_column(table: OutputTable, metadata_text: str) -> OutputTable:
    """Return `table` with an extra all-zero column whose name is `metadata_text`, the table's serialized schema.

    This embeds the metadata in the header of formats that have no metadata section, such as CSV.
    """

    def iter_frames() -> Iterator[list[Cells]]:
        return ([*frame, pl.zeros(len(frame[0]), pl.Int8, eager=True)] for frame in table.iter_batches())

    return replace(table, columns=[*table.columns, Column(metadata_text, ColumnKind.NUMERIC)], iter_batches=iter_frames)


def escape_table_formulas(table: OutputTable) -> OutputTable:
    """Return `table` with an apostrophe before every string that a spreadsheet would run as a formula."""

    def escape_formulas(cells: pl.Series) -> pl.Series:
        if cells.dtype != pl.String or not (is_formula := cells.str.contains(FORMULA_PATTERN)).any():
            return cells
        return ("'" + cells).zip_with(is_formula.fill_null(False), cells)

    def iter_frames() -> Iterator[list[Cells]]:
        return ([escape_formulas(cast_for_text_output(cells)) for cells in frame] for frame in table.iter_batches())

    columns = [replace(column, name=str(escape_formula(column.name))) for column in table.columns]
    return replace(table, columns=columns, iter_batches=iter_frames)


def _write_csv(file: IO[bytes], table: OutputTable, separator: str) -> None:
    """Write `table` to `file` as a header line and data rows, with `separator` between the fields."""
    names = [column.name for column in table.columns]
    chunks = map_in_threads(
        lambda frame: serialize_csv_rows(build_positional_frame(map(cast_for_text_output, frame)), separator=separator),
        table.iter_batches(),
    )
    first_chunk = next(chunks, b"")  # Comes first, so that input which fails at once leaves no header behind.
    file.write(serialize_csv_rows(pl.DataFrame([names], orient="row"), separator=separator))
    file.writelines(chain([first_chunk], chunks))


def _iter_typed_frames(table: OutputTable) -> Iterator[list[Cells]]:
    """Yield each batch of rows as a list of columns, with numeric strings converted to integers or floats."""
    integer_columns = table.get_integer_columns()
    for frame in table.iter_batches():
        yield [
            cast_to_column_type(cells, column, integer_columns)
            for cells, column in zip(frame, table.columns, strict=True)
        ]


def _create_empty_cells(table: OutputTable, column: Column) -> Cells:
    """Return a zero-length array of the column's output type."""
    if column.arrow_field is None:
        return cast_to_column_type(pl.Series(dtype=pl.String), column, table.get_integer_columns())
    return pa.array([], column.arrow_field.type)


def iter_arrow_tables(table: OutputTable) -> Iterator[Any]:
    """Yield each batch of rows as a pyarrow table. A table without rows yields one empty batch, for its schema."""
    frames = _iter_typed_frames(table)
    first_frame = next(frames, None) or [_create_empty_cells(table, column) for column in table.columns]
    for frame in chain([first_frame], frames):
        arrays = list(map(to_arrow_array, frame, table.columns, strict=True))
        fields = [
            pa.field(column.name, array.type)
            if column.arrow_field is None
            else column.arrow_field.with_name(column.name).with_type(array.type)
            for array, column in zip(arrays, table.columns, strict=True)
        ]
        yield pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _write_parquet(file: IO[bytes], table: OutputTable, metadata_text: str | None) -> None:
    """Write zstd-compressed Parquet, collecting batches into row groups of about 32 MiB."""
    batches = iter_arrow_tables(table)
    row_group = [next(batches)]
    metadata = _get_valid_source_metadata(table)
    if metadata_text is not None:
        metadata = metadata | {ARROW_METADATA_KEY: metadata_text.encode()}
    with pq.ParquetWriter(file, row_group[0].schema.with_metadata(metadata), compression="zstd") as writer:
        for batch in batches:
            if sum(buffered.nbytes for buffered in row_group) >= _PARQUET_ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(row_group))
                row_group = []
            row_group.append(batch)
        writer.write_table(pa.concat_tables(row_group))


def _get_valid_source_metadata(table: OutputTable) -> dict[bytes, bytes]:
    """Return the key-value metadata of the input Parquet file that is still valid for the output `table`.

    Keep all of it if `table` is a row subset with the same columns. Otherwise keep only the "pandas" entry, provided
    that `table` has a schema and still contains the pandas index columns.
    """
    reader = table.source_reader
    metadata = reader.parquet_metadata or {}
    names = [column.name for column in table.columns]
    if table.subset is not None and names == [column.name for column in reader.columns]:
        return metadata
    has_index = {reader.columns[index].name for index in reader.index_columns} <= set(names)
    return {key: value for key, value in metadata.items() if key == b"pandas" and has_index and table.schema}


def _write_json(file: IO[bytes], table: OutputTable, output_format: str) -> None:
    """Write one JSON object per row: as an array if `output_format` is "json", or one per line for "jsonl"."""

    def serialize_frame(frame: list[Cells]) -> str:
        """Return a batch of rows as newline-separated JSON objects."""
        members = [
            f"{json.dumps(column.name, ensure_ascii=False)}:" + encode_json_cells(cells, column)
            for cells, column in zip(frame, table.columns, strict=True)
        ]
        objects = "{" + build_positional_frame(members).select(pl.concat_str(pl.all(), separator=",")).to_series() + "}"
        return str(objects.str.join("\n")[0])

    write_json_records(file, filter(None, map_in_threads(serialize_frame, _iter_typed_frames(table))), output_format)


def _write_arff(file: IO[bytes], table: OutputTable, metadata_text: str | None) -> None:
    """Write `table` to `file` as ARFF, with `metadata_text` (its serialized schema), if any, in a comment.

    The header must list all categories. If they are not known in advance, the rows are buffered in a temporary file.
    """
    columns = list(table.columns)
    observed_categories: dict[int, set[str]] = {
        index: set()
        for index, column in enumerate(columns)
        if column.kind == ColumnKind.CATEGORICAL and column.categories is None
    }

    def serialize_frame(frame: list[Cells]) -> bytes:
        """Return a batch of rows as ARFF data lines, and add its categories to `observed_categories`."""
        series = list(map(cast_for_text_output, frame))
        for index, categories in observed_categories.items():
            categories.update(series[index].cast(pl.String).drop_nulls().unique().to_list())
        formatted = build_positional_frame(map(_format_arff_cells, series, columns, strict=True))
        return serialize_csv_rows(formatted, null_value="?", quote_style="never")

    if not observed_categories:
        file.write(arff_syntax.format_arff_header(table.source_reader.stem, columns, metadata_text).encode())
        file.writelines(map_in_threads(serialize_frame, table.iter_batches()))
        return
    with tempfile.TemporaryFile() as body:
        body.writelines(map_in_threads(serialize_frame, table.iter_batches()))
        for index, categories in observed_categories.items():
            columns[index] = replace(columns[index], categories=tuple(sorted(categories, key=get_label_sort_key)))
        file.write(arff_syntax.format_arff_header(table.source_reader.stem, columns, metadata_text).encode())
        body.seek(0)
        shutil.copyfileobj(body, file)


def _format_arff_cells(cells: pl.Series, column: Column) -> pl.Series:
    """Replace NaN by null, and quote the strings that ARFF requires to be quoted."""
    if cells.dtype.is_float():
        return cells.fill_nan(None)
    if column.kind == ColumnKind.NUMERIC or cells.dtype != pl.String:
        return cells
    unquoted = cells.filter(cells.str.contains(arff_syntax.NEEDS_QUOTING_PATTERN)).unique().to_list()
    return cells.replace(unquoted, list(map(arff_syntax.format_arff_value, unquoted))) if unquoted else cells


TEXT_FORMAT_WRITERS: dict[str, Callable[[IO[bytes], OutputTable], None]] = {
    "csv": partial(_write_csv, separator=","),
    "tsv": partial(_write_csv, separator="\t"),
    "json": partial(_write_json, output_format="json"),
    "jsonl": partial(_write_json, output_format="jsonl"),
}
"""The writers of the formats that can embed table metadata only as an extra column."""
