"""The reader for one sheet of an Excel or OpenDocument workbook."""

import datetime
import re
import zipfile
from dataclasses import replace

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, MergedCellsNotSupported, SheetVisibleEnum

from fecli.data.table_schema import TableSchema
from fecli.errors import DataError, UsageError
from fecli.io.input_stream import InputStream, wrap_read_errors
from fecli.messages import format_count, format_list, format_suggestion, logger, quote_value
from fecli.options.definitions import InputOptions
from fecli.runtime import limits
from fecli.tables.parsing.number_parser import TEXT_MISSING_MARKERS, NumberParser
from fecli.tables.readers.arrow_reader import InMemoryReader
from fecli.tables.readers.arrow_types import build_arrow_array, find_common_type, infer_arrow_types
from fecli.tables.readers.csv_sniffer import SAMPLE_LINE_COUNT, CsvDialect, TextRow, infer_layout_from_rows
from fecli.tables.readers.header_footer import EXTRA_HEADER_HINT, FOOTER_SAMPLE_ROW_COUNT, HeaderFooterDetector
from fecli.tables.table_reader import IndexSequence

_MIN_MAIN_SHEET_RATIO = 5
"""A sheet with this many times the non-empty cells of every other sheet is selected without --sheet."""
_MAX_UNCHECKED_CELLS = 2_000_000
_MAX_SPARSITY_RATIO = 20
"""Above _MAX_UNCHECKED_CELLS, a sheet's rows × columns may be at most this many times its stored cells."""
_DISTANT_CELL = re.compile(rb'<c r="([A-Z]{2,3})(\d{3,7})"[^>]*[^/]>')
"""Matches the XML of a non-empty cell from column AA and row 100 onward."""
_UNCACHED_FORMULA = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>')
_SHARED_STRING_REFERENCE = re.compile(rb't="s"[^>]*><v>(\d+)<')
_ENCRYPTION_MARKER = "EncryptedPackage".encode("utf-16-le")

type _SheetRows = dict[int, list[object]]
"""The non-empty rows of a sheet, by 1-based row number. An empty cell is None."""


class ExcelReader(InMemoryReader):
    """Loads one sheet into memory. The title, header and footer are detected as in CSV, and cells keep their types.

    `training_schema` is given when reading test or prediction data.
    """

    format = "csv"

    def __init__(self, stream: InputStream, input_options: InputOptions, training_schema: TableSchema | None) -> None:
        with wrap_read_errors(f"{stream.name} as a workbook"):
            rows = _load_sheet(stream, input_options.sheet)
        self.name = stream.name
        rows = {number: cells for number, cells in rows.items() if number > (input_options.skip or 0)}
        if not rows:
            raise DataError(f"{self.name} is empty.")
        sample = {range(number - 1, number): _to_text_row(rows[number]) for number in list(rows)[:SAMPLE_LINE_COUNT]}
        layout = infer_layout_from_rows(
            self.name, sample, CsvDialect(","), replace(input_options, decimal="."), training_schema
        )
        if layout.header_line_range.start >= min(rows):
            logger.info(f"{self.name}: skipped {format_count(layout.header_line_range.start, 'row')} above the table.")
        self.has_header = bool(layout.header_line_range)
        rows = {number: cells for number, cells in rows.items() if number > layout.header_line_range.stop}
        detector = HeaderFooterDetector(layout.column_names, training_schema)
        rows = self._drop_non_data_rows(rows, detector, input_options.skip_footer)
        column_count = len(layout.column_names)
        for number, cells in rows.items():
            if any(cell is not None for cell in cells[column_count:]):
                raise self.create_row_error(
                    number, "there is a value to the right of the table. Name its column, or delete it."
                )
        self._row_numbers = np.array(list(rows), np.intp)
        arrays = [_build_column_array([cells[index] for cells in rows.values()]) for index in range(column_count)]
        super().__init__(pa.table(arrays, names=layout.column_names), stream.name, stream.stem)
        self.number_parser = NumberParser(input_options.decimal)

    def get_line_numbers(self, row_indices: IndexSequence) -> IndexSequence:
        """Convert 0-based data row indices to the sheet's 1-based row numbers, for error messages."""
        return self._row_numbers[row_indices]

    def _drop_non_data_rows(
        self, rows: _SheetRows, detector: HeaderFooterDetector, footer_row_count: int | None
    ) -> _SheetRows:
        """Return `rows` (keyed by row number) without the non-data rows at either end, such as units or totals.

        `footer_row_count` is the number of final rows to drop, or None to detect it. Dropped rows are logged.
        """

        def get_text_rows(row_numbers: list[int]) -> list[TextRow]:
            return [_to_text_row(rows[number]) for number in row_numbers]

        def log_skipped_rows(row_numbers: list[int], suffix: str) -> None:
            """Log the rows with these numbers, if there are any, in a message that ends with `suffix`."""
            quoted_rows = [
                f"row {number} ({quote_value(','.join(_to_text_row(rows[number])))})" for number in row_numbers
            ]
            if quoted_rows:
                logger.info(f"{self.name}: skipped non-data rows: {', '.join(quoted_rows)}{suffix}")

        body_numbers = list(rows)
        if self.has_header:
            extra_header_count = detector.count_extra_header_lines(get_text_rows(body_numbers[:SAMPLE_LINE_COUNT]))
            if extra_header_count < len(body_numbers):
                log_skipped_rows(body_numbers[:extra_header_count], f". {EXTRA_HEADER_HINT}")
                body_numbers = body_numbers[extra_header_count:]
        if footer_row_count is None:
            footer_row_count = detector.count_footer_lines(
                last_rows=get_text_rows(body_numbers[-FOOTER_SAMPLE_ROW_COUNT:]),
                first_rows=get_text_rows(body_numbers[:-FOOTER_SAMPLE_ROW_COUNT][:SAMPLE_LINE_COUNT]),
                may_be_truncated=False,
            )
            data_numbers = body_numbers[: len(body_numbers) - footer_row_count]
        else:
            data_numbers = [number for number in body_numbers if number <= body_numbers[-1] - footer_row_count]
        log_skipped_rows(body_numbers[len(data_numbers) :], " (see --skip-footer).")
        return {number: rows[number] for number in data_numbers}


def _to_text_row(cells: list[object]) -> TextRow:
    """Convert spreadsheet cells to stripped strings, with "" for an empty cell."""
    return ["" if cell is None else str(cell).strip() for cell in cells]


def _normalize_cell(cell: object) -> object:
    """Convert an empty string to None and an integral float to int, since workbooks store all numbers as floats."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e18:  # fits int64
        return int(cell)
    return None if cell == "" else cell


def _build_column_array(cells: list[object]) -> pa.Array:
    """Convert the `cells` of one spreadsheet column to an Arrow array of an inferred, lossless type.

    If the column contains numbers, strings that denote a missing value, such as "NA", become null.
    """
    python_types = set(map(type, cells))
    if {datetime.date, datetime.datetime} <= python_types:  # calamine returns a timestamp at midnight as a date
        midnight = datetime.time()
        cells = [datetime.datetime.combine(cell, midnight) if type(cell) is datetime.date else cell for cell in cells]
    if str in python_types and python_types & {int, float}:
        cells = [None if cell in TEXT_MISSING_MARKERS else cell for cell in cells]
    return build_arrow_array(cells, find_common_type(infer_arrow_types(cells)))


def _load_sheet(stream: InputStream, requested_sheet: str | None) -> _SheetRows:
    """Validate a workbook, and return the non-empty rows of one sheet, keyed by 1-based row number.

    `requested_sheet` is a sheet name or 1-based number. None selects the largest visible sheet.
    """
    file = stream.file
    archive = zipfile.ZipFile(file) if zipfile.is_zipfile(file) else None
    if archive:
        _check_decompressed_size(archive, stream.name)
    else:
        file.seek(0)
        if _ENCRYPTION_MARKER in file.read():
            raise DataError(f"{stream.name} is protected by a password. Save a copy without one.")
    file.seek(0)
    workbook = CalamineWorkbook.from_filelike(file)
    if requested_sheet is None:
        sheet_name, rows = _read_main_sheet(workbook, stream.name)
    else:
        sheet_name = _resolve_sheet_name(requested_sheet, workbook.sheet_names, stream.name)
        rows = _read_sheet(workbook, sheet_name)
    if archive:
        _check_formulas_cached(archive, workbook.sheet_names.index(sheet_name) + 1, stream.name)
    return rows


def _read_sheet(workbook: CalamineWorkbook, sheet_name: str) -> _SheetRows:
    """Return a sheet's non-empty rows by row number, with the value of each merged range repeated in all its cells."""
    try:
        sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=True)
        merged_ranges = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # an ODS file
        sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
        merged_ranges = []
    top, left = sheet.start or (0, 0)
    rows = [list(map(_normalize_cell, row)) for row in sheet.to_python()]
    for (first_row, first_column), (last_row, last_column) in merged_ranges:
        is_inside = 0 <= first_row - top < len(rows) and 0 <= first_column - left < sheet.width
        # A one-row range that is the only value in its row is a title or a note, and is not repeated.
        if is_inside and (last_row > first_row or sum(cell is not None for cell in rows[first_row - top]) > 1):
            columns = slice(first_column - left, last_column - left + 1)
            for row in rows[first_row - top : last_row - top + 1]:
                row[columns] = [rows[first_row - top][first_column - left]] * len(row[columns])
    return {number: row for number, row in enumerate(rows, top + 1) if any(cell is not None for cell in row)}


def _resolve_sheet_name(requested_sheet: str, sheet_names: list[str], input_name: str) -> str:
    """Return the name of the sheet that --sheet selects by name or by 1-based number."""
    if requested_sheet in sheet_names:
        return requested_sheet
    if requested_sheet.isdecimal() and 0 < int(requested_sheet) <= len(sheet_names):
        return sheet_names[int(requested_sheet) - 1]
    raise UsageError(
        f"--sheet: {input_name} has no sheet {quote_value(requested_sheet)}. "
        f"{format_suggestion(requested_sheet, sheet_names)}"
    )


def _read_main_sheet(workbook: CalamineWorkbook, input_name: str) -> tuple[str, _SheetRows]:
    """Return (name, non-empty rows by 1-based row number) of the visible sheet with the most non-empty cells.

    Raises DataError if the choice is ambiguous: another visible sheet has more than a fifth as many.
    """
    visible_names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    sheets = {name: _read_sheet(workbook, name) for name in visible_names}
    sizes = {}
    for name, rows in sheets.items():
        value_counts = (len(row) - row.count(None) for row in rows.values())
        sizes[name] = sum(count for count in value_counts if count > 1)  # a row with a single value is a note
    largest = max(sizes, key=sizes.__getitem__)
    candidates = [name for name, size in sizes.items() if _MIN_MAIN_SHEET_RATIO * size > sizes[largest]]
    if len(candidates) > 1:
        raise DataError(f"{input_name} has tables on the sheets {format_list(candidates)}. Choose one with --sheet.")
    if len(sheets) > 1:
        logger.info(f"{input_name}: reading the sheet {quote_value(largest)} (see --sheet).")
    return largest, sheets[largest]


def _check_formulas_cached(archive: zipfile.ZipFile, sheet_number: int, input_name: str) -> None:
    """Raise DataError if an XLSX sheet has a formula without a stored result, which would be read as empty."""
    member = f"xl/worksheets/sheet{sheet_number}.xml"
    if member in archive.namelist() and (match := _UNCACHED_FORMULA.search(archive.read(member))):
        raise DataError(
            f"{input_name}: cell {match[1].decode()} has a formula with no stored value. "
            "Open the workbook in a spreadsheet application, and save it."
        )


def _check_decompressed_size(archive: zipfile.ZipFile, input_name: str) -> None:
    """Raise DataError if the workbook is a decompression bomb or would not fit in memory.

    calamine loads a sheet as a dense grid, and copies a shared string into every cell that refers to it.
    """
    entries = archive.infolist()
    compressed_size = sum(entry.compress_size for entry in entries)
    decompressed_size = sum(entry.file_size for entry in entries)
    limits.check_compression_ratio(input_name, compressed_size, decompressed_size)
    limits.require_memory(decompressed_size / 4, f"Loading {input_name}", "Save the sheet as CSV, which is streamed.")
    strings_xml = archive.read("xl/sharedStrings.xml") if "xl/sharedStrings.xml" in archive.namelist() else b""
    string_lengths = dict(enumerate(map(len, re.split(rb"<si\b", strings_xml)[1:])))
    for entry in entries:
        if entry.filename.startswith("xl/worksheets/"):
            sheet_xml = archive.read(entry)
            text_size = sum(string_lengths.get(int(index), 0) for index in _SHARED_STRING_REFERENCE.findall(sheet_xml))
            limits.check_compression_ratio(input_name, compressed_size, text_size)
            _check_sheet_dimensions(sheet_xml, input_name)


def _check_sheet_dimensions(sheet_xml: bytes, input_name: str) -> None:
    """Raise DataError if an XLSX sheet is too sparse to load as a dense grid, as when one cell is far from the table.

    The limit on rows × columns is the larger of 2,000,000 and 20 times the number of cells stored in `sheet_xml`.
    """
    references = _DISTANT_CELL.findall(sheet_xml)
    column_count = max(map(_parse_column_letters, {letters for letters, _ in references}), default=0)
    row_count = max((int(number) for _, number in references), default=0)
    if column_count * row_count > max(_MAX_UNCHECKED_CELLS, _MAX_SPARSITY_RATIO * sheet_xml.count(b"<c ")):
        raise DataError(
            f"A sheet of {input_name} spans {row_count:,} rows and {column_count:,} columns, and the limit is "
            f"{_MAX_SPARSITY_RATIO} times its number of stored cells. Delete the cells that are far outside the table."
        )


def _parse_column_letters(letters: bytes) -> int:
    """Convert a spreadsheet column label to its 1-based number: A is 1, and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
