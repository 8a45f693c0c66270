"""Detection of a delimited file's layout from its first lines: delimiter, quotes, title, header, decimal separator."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise, zip_longest

import polars as pl

from fecli.data.table_schema import ColumnRole, TableSchema
from fecli.errors import DataError, UsageError
from fecli.messages import quote_value
from fecli.options.definitions import InputOptions
from fecli.tables.metadata import is_metadata_text
from fecli.tables.parsing.digit_codes import can_be_choice_list
from fecli.tables.parsing.number_parser import infer_decimal_separator, is_missing_marker, is_numeric_or_missing
from fecli.tables.table_reader import TARGET_COLUMN_NAMES, describe_ambiguous_separator

csv.field_size_limit(1 << 30)

SAMPLE_LINE_COUNT = 200
"""The number of lines from which the layout is detected."""
_MAX_SAMPLE_CHARACTERS = 250_000
_WIDE_SAMPLE_LINE_COUNT = 40
"""The number of lines that are used instead if the sample exceeds _MAX_SAMPLE_CHARACTERS."""
_SAMPLE_COLUMN_COUNT = 100
"""Only this many columns at each end of a wide table are examined."""
_SAMPLE_VALUE_COUNT = 20
"""The number of distinct values that decide whether a column is numeric."""
_MIN_SEQUENCE_LENGTH = 4
"""The number of evenly spaced integers in a row that suggests column names."""
_MIN_ENCLOSING_QUOTE_FRACTION = 0.9
"""Single quotes are taken for apostrophes unless this fraction of them enclose a field."""
_POINT_DECIMAL = re.compile(r"^-?(?:0\.[0-9]+|[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,}))$", re.MULTILINE)
_THOUSANDS_GROUPS = re.compile(r"\.\d{3}[^\d\n]\d{3}|\d[^\d\n]\d{3}\.\d{3}")
_DELIMITER_ALIASES = {"tab": "\t", "\\t": "\t", "space": " ", "blank": " ", "comma": ",", "semicolon": ";"}

type TextRow = list[str]


@dataclass(frozen=True)
class CsvDialect:
    """The characters that separate and quote fields."""

    delimiter: str
    """A space stands for any run of spaces and tabs."""
    quote_char: str = '"'

    def parse_rows(self, lines: Sequence[str]) -> dict[range, TextRow]:
        """Parse CSV `lines` into rows of whitespace-stripped fields, omitting empty rows.

        Each row's key is the range of indices into `lines` that it occupies, since a quoted field can span lines.
        """
        if self.delimiter == " ":
            lines = [line.replace("\t", " ").strip() for line in lines]
        reader = csv.reader(
            (f"{line}\n" for line in lines), delimiter=self.delimiter, quotechar=self.quote_char, skipinitialspace=True
        )
        rows = {}
        start = 0
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                rows[range(start, reader.line_num)] = cells
            start = reader.line_num
        return rows


@dataclass(frozen=True)
class CsvLayout:
    """The detected structure of a delimited file or a spreadsheet."""

    dialect: CsvDialect
    column_names: TextRow
    """Empty strings if there is no header."""
    header_line_range: range
    """The 0-based lines of the header, which follow any title. Without a header, an empty range at the first row."""
    decimal_separator: str | None
    """None if the sample does not determine it."""
    sample_rows: dict[range, TextRow]
    """The first rows, including the title and the header, keyed by the 0-based lines they span."""


def prepare_sample_lines(lines: list[str], input_options: InputOptions) -> list[str]:
    """Return a file's first `lines` with those that --skip omits made empty, and with fewer lines if they are long."""
    skip_count = input_options.skip or 0
    lines = [""] * min(skip_count, len(lines)) + lines[skip_count:]
    return lines[: skip_count + _WIDE_SAMPLE_LINE_COUNT] if sum(map(len, lines)) > _MAX_SAMPLE_CHARACTERS else lines


def infer_layout_from_lines(
    input_name: str, lines: list[str], input_options: InputOptions, training_schema: TableSchema | None
) -> CsvLayout:
    """Detect the delimiter, quote character, header and decimal separator from the `lines` of `prepare_sample_lines`.

    Values that the user set in `input_options`, such as --delimiter, override detection. `training_schema` has the
    training data's column names and types if this is test or prediction data, and is None otherwise. `input_name` is
    for error messages.
    """
    skip_count = input_options.skip or 0
    dialect = _detect_dialect(lines, input_options.delimiter)
    if sample_rows := dialect.parse_rows(lines):
        return infer_layout_from_rows(input_name, sample_rows, dialect, input_options, training_schema)
    if len(lines) >= skip_count + SAMPLE_LINE_COUNT:
        raise DataError(
            f"{input_name} starts with {SAMPLE_LINE_COUNT} empty lines, which is the limit. Skip them with --skip."
        )
    raise DataError(
        f"{input_name} is empty after the {skip_count} skipped lines." if skip_count else f"{input_name} is empty."
    )


def adapt_layout(input_name: str, lines: list[str], layout: CsvLayout, input_options: InputOptions) -> CsvLayout | None:
    """Return the layout of a file whose first `lines` repeat the title and header of a file with `layout`.

    Only the decimal separator is detected again, and `sample_rows` is empty. Return None if the quoting differs.
    """
    dialect = layout.dialect
    text = "\n".join(lines)
    if _detect_quote_char(text) != dialect.quote_char:
        return None
    decimal_separator = input_options.decimal or layout.decimal_separator
    can_have_decimal_commas = dialect.delimiter != "," or dialect.quote_char in text
    if not input_options.decimal and (can_have_decimal_commas or decimal_separator != "."):
        rows = list(dialect.parse_rows(lines[layout.header_line_range.start :]).values())
        decimal_separator = _detect_decimal_separator(input_name, rows, dialect.delimiter)
    return CsvLayout(dialect, layout.column_names, layout.header_line_range, decimal_separator, {})


def infer_layout_from_rows(
    input_name: str,
    sample_rows: dict[range, TextRow],
    dialect: CsvDialect,
    input_options: InputOptions,
    training_schema: TableSchema | None,
) -> CsvLayout:
    """Detect a table's header row, any title lines above it, and its decimal separator from its first rows.

    `sample_rows` maps each row's range of 0-based line indices (a quoted field can span lines) to its fields. Values
    that the user set in `input_options`, such as --no-header, override detection. `training_schema` has the training
    data's column names and types if this is test or prediction data, and is None otherwise.
    """
    line_ranges = list(sample_rows)
    rows = list(sample_rows.values())
    title_row_count = 0 if input_options.skip is not None else _count_title_rows(rows)
    has_header = input_options.header
    if training_schema is not None and has_header is None:
        has_header = _detect_header_from_training_schema(rows, training_schema)
    if training_schema is not None and has_header is False and len(rows[0]) == len(rows[-1]):
        title_row_count = 0
    title_rows = rows[:title_row_count]
    rows = rows[title_row_count:]
    decimal_separator = input_options.decimal or _detect_decimal_separator(input_name, rows, dialect.delimiter)
    if title_rows and has_header is not False and _is_header_without_index_name(title_rows[-1], rows):
        header_lines = line_ranges[title_row_count - 1]
        return CsvLayout(dialect, ["", *title_rows[-1]], header_lines, decimal_separator, sample_rows)

    column_count = len(rows[0])
    while column_count > 1 and not any(row[column_count - 1] for row in rows if len(row) >= column_count):
        column_count -= 1  # a trailing delimiter on every line does not add a column
    first_row = rows[0][:column_count]
    if has_header is None:
        has_header = _has_header(input_name, first_row, [row for row in rows[1:] if len(row) >= column_count])
    if has_header:
        return CsvLayout(dialect, first_row, line_ranges[title_row_count], decimal_separator, sample_rows)
    data_start = line_ranges[title_row_count].start
    if any(len(row) > 1 and not row[0].startswith("#") for row in title_rows):
        raise DataError(
            f"{input_name}, line {line_ranges[title_row_count - 1].start + 1}: found {len(title_rows[-1])} values, "
            f"expected {column_count}. If the line is a header, give every column a name; "
            f"if it is a title, pass --skip {data_start}."
        )
    return CsvLayout(dialect, [""] * column_count, range(data_start, data_start), decimal_separator, sample_rows)


def _detect_dialect(lines: list[str], requested_delimiter: str | None) -> CsvDialect:
    """Detect the quote character and the delimiter of a CSV file from its first `lines`.

    `requested_delimiter` is the value of --delimiter, or None to select the delimiter under which the largest fraction
    of rows have the same field count. Ties are resolved in the order tab, semicolon, space, comma, pipe.
    """
    text = "\n".join(lines)
    quote_char = _detect_quote_char(text)
    if requested_delimiter is not None:
        delimiter = _DELIMITER_ALIASES.get(requested_delimiter, requested_delimiter)
        if len(delimiter.encode()) != 1 or delimiter in "\"'\n\r" or delimiter.isdigit():
            raise UsageError(
                f"--delimiter must be one character, tab or space, not {quote_value(requested_delimiter)}."
            )
        return CsvDialect(delimiter, quote_char)
    scores = {
        delimiter: _score_dialect(lines, CsvDialect(delimiter, quote_char))
        for delimiter in "\t; ,|"
        if delimiter in text
    }
    return CsvDialect(max(scores, key=scores.__getitem__) if any(scores.values()) else ",", quote_char)


def _detect_quote_char(text: str) -> str:
    """Return the single quote if it encloses fields of `text` and no double quote occurs, and else the double quote."""
    if '"' in text or "'" not in text:
        return '"'
    quoted_field_count = len(re.findall(r"(?:^|[,;\t| ])'[^'\n]*'(?=[,;\t| ]|$)", text, re.MULTILINE))
    return "'" if 2 * quoted_field_count >= _MIN_ENCLOSING_QUOTE_FRACTION * text.count("'") else '"'


def _score_dialect(lines: list[str], dialect: CsvDialect) -> float:
    """Score from 0 to 1 how consistently `dialect` (a delimiter and a quote character) splits `lines` into fields.

    The score is the fraction of rows with the most common field count. It is 0 if that count is 1, or if the delimiter
    is a space but the text appears to be delimited by commas, semicolons or pipes.
    """
    rows = list(dialect.parse_rows(lines).values())
    if not rows or (dialect.delimiter == " " and _has_punctuation_delimiter(lines, dialect.quote_char)):
        return 0
    field_count, row_count = Counter(map(len, reversed(rows))).most_common(1)[0]
    return row_count / len(rows) if field_count > 1 else 0


def _has_punctuation_delimiter(lines: list[str], quote_char: str) -> bool:
    """Return whether `lines` appear to be delimited by commas, semicolons or pipes, which rules out a space delimiter.

    Only the middle non-empty line is examined. Quoted text and decimal commas, as in 1,5, are ignored.
    """
    non_empty_lines = [line for line in lines if line.strip()]
    tokens = re.sub(f"{quote_char}.*?{quote_char}", "", non_empty_lines[len(non_empty_lines) // 2]).split()
    return any(re.search("[,;|]", token) and not re.fullmatch(r"[-+]?[\d.]*,\d+", token) for token in tokens)


def _count_title_rows(rows: list[TextRow]) -> int:
    """Count the title and comment rows that precede the table in `rows`, the first rows of a file.

    The table starts at the first row that is mostly numeric, or that fills the columns that the later rows have.
    """
    second_half = rows[len(rows) // 2 :]
    filled_widths = (max(number for number, cell in enumerate(row, 1) if cell) for row in second_half)
    column_count = Counter(filled_widths).most_common(1)[0][0]
    field_count = Counter(map(len, second_half)).most_common(1)[0][0]  # includes trailing empty fields
    for row_index, row in enumerate(rows):
        if row[0].startswith("# ") and len(row) != field_count:
            continue
        if _is_spanning_header(row[:column_count], rows[row_index + 1 :]):
            continue
        filled_cells = [cell for cell in row if cell]
        sampled_cells = filled_cells[:_SAMPLE_COLUMN_COUNT]
        numeric_count = sum(map(is_numeric_or_missing, sampled_cells))
        if 2 * numeric_count > len(sampled_cells):
            return row_index
        has_table_width = column_count <= len(row) and not any(row[field_count:])
        is_mostly_filled = 2 * len(filled_cells) > column_count
        if has_table_width and (is_mostly_filled or numeric_count or (row[0] and row[column_count - 1])):
            return row_index
    return 0


def _is_spanning_header(row: TextRow, next_rows: list[TextRow]) -> bool:
    """Return whether `row` names groups of adjacent columns, as merged cells do, above the row of column names.

    At least half of its cells must equal a neighbor. The first of `next_rows` must be text with more distinct values
    than `row`, above a row that has a number.
    """
    span_lengths = [len(list(cells)) for name, cells in groupby(row) if name]
    if len(next_rows) < 2 or 2 * sum(length for length in span_lengths if length > 1) < len(row):
        return False
    names = next_rows[0][: len(row)]
    is_text = not any(map(is_numeric_or_missing, [*filter(None, row), *names]))
    has_numbers_below = any(is_numeric_or_missing(cell) and not is_missing_marker(cell) for cell in next_rows[1])
    return is_text and has_numbers_below and len(set(names)) > len(set(row))


def _is_header_without_index_name(names: TextRow, rows: list[TextRow]) -> bool:
    """Return whether `names` is a header that omits the name of the index column, as R's write.table produces.

    Each of the data `rows` must have one more field than `names`, and start with a unique row name.
    """
    row_names = {row[0] for row in rows if len(row) == len(names) + 1 and not re.search(r"\d[.,]\d", row[0])}
    is_followed_by_header = all(cell and not is_numeric_or_missing(cell) for cell in rows[0])
    return len(names) > 1 and len(row_names) == len(rows) > 1 and all(names) and not is_followed_by_header


def _detect_header_from_training_schema(rows: list[TextRow], training_schema: TableSchema) -> bool | None:
    """Decide whether a test or prediction file has a header row, by comparing its first `rows` with the training data.

    Returns True if a row contains all feature names in `training_schema`. Otherwise, returns False if the training file
    had no header, and None (undetermined) if it had one.
    """
    names = {column.name.casefold() for column in training_schema.iter_columns_with_role(ColumnRole.FEATURE)}
    if any(names <= {cell.casefold() for cell in row} for row in rows):
        return True
    return False if all(re.fullmatch(r"column_\d+", name) for name in names) else None


def _has_header(input_name: str, first_row: TextRow, body: list[TextRow]) -> bool:
    """Return whether `first_row` contains column names, by comparing it with the `body` rows below it.

    Raises DataError if it could be either a header or data.
    """
    if not body:
        return not any(is_numeric_or_missing(cell) for cell in first_row if cell)
    if is_metadata_text(first_row[-1]) or _has_target_name(first_row, body):
        return True
    first = _FirstRowComparison(first_row, body)
    if first.type_mismatch_count:
        return first.numeric_count <= first.type_mismatch_count or first.recurring_count <= len(first.new_categories)
    if first.has_column_numbers() or first.has_mostly_new_text() or first.has_evenly_spaced_numbers():
        return True
    if first.is_ambiguous():
        raise DataError(
            f"{input_name}: the first line could be a header or a data row. It resembles the next rows, but none of "
            f"them contains {quote_value(first.unique_values[-1])}. Pass --header or --no-header."
        )
    return False


def _has_target_name(first_row: TextRow, body: list[TextRow]) -> bool:
    """Return whether `first_row` has a field "class", "label" or "target" that does not occur in the `body` rows below.

    Such a field is probably the name of the target column, which indicates that `first_row` is a header.
    """
    data_rows = [row for row in body if row != first_row]
    return any(cell.lower() in TARGET_COLUMN_NAMES and not any(cell in row for row in data_rows) for cell in first_row)


class _FirstRowComparison:
    """How each cell of a table's first row compares with the column below it, for header detection."""

    def __init__(self, first_row: TextRow, body: list[TextRow]) -> None:
        self._first_row = first_row
        self._body = body
        self.type_mismatch_count = 0
        """Text cells above numeric columns."""
        self.numeric_count = 0
        """Numeric or missing cells above numeric columns."""
        self.recurring_count = 0
        """Cells above text columns that occur again in their column."""
        self.new_categories: list[str] = []
        """Cells above low-cardinality text columns that do not occur again in their column."""
        for column_index in select_edge_columns(len(first_row), _SAMPLE_COLUMN_COUNT):
            cell = first_row[column_index]
            distinct_values = list(dict.fromkeys(row[column_index] for row in body))
            if _is_mostly_numeric(distinct_values):
                if is_numeric_or_missing(cell):
                    self.numeric_count += 1
                else:
                    self.type_mismatch_count += 1
            elif cell and cell in distinct_values:
                self.recurring_count += 1
            elif cell and 2 * len(distinct_values) <= len(body):
                self.new_categories.append(cell)

    @cached_property
    def unique_values(self) -> list[str]:
        """The values of the table's first row that are in a categorical text column but occur in no other sampled row.

        Each is either a column name or a rare category, so header detection uses them as evidence.
        """
        return [cell for cell in self.new_categories if not any(cell in row for row in self._body)]

    def has_column_numbers(self) -> bool:
        """Return whether the table's first row is a header of column numbers counted from 0 or 1, as pandas writes.

        An unnamed index column may precede the numbers, and one named column may follow them.
        """
        has_index = self._first_row[0] == ""
        cells = self._first_row[1:] if has_index else self._first_row
        if not is_numeric_or_missing(self._first_row[-1]):
            cells = cells[:-1]
        sequences = ([str(start + index) for index in range(len(cells))] for start in (0, 1))
        is_sequence = len(cells) >= (2 if has_index else _MIN_SEQUENCE_LENGTH) and cells in sequences
        return is_sequence and not self.recurring_count and self._first_row not in self._body

    def has_mostly_new_text(self) -> bool:
        """Return whether the table's first row is probably a header because its text differs from the rows below.

        It must have no number in a numeric column. In addition, either none of its text values recurs in its column, or
        the recurring values are outnumbered by values that are unseen in a categorical column.
        """
        return not self.numeric_count and (not self.recurring_count or len(self.new_categories) > self.recurring_count)

    def has_evenly_spaced_numbers(self) -> bool:
        """Return whether the first row resembles a header such as country,2001,2002,2003,2004.

        It must have evenly spaced increasing integers, and a text value that occurs nowhere in the rows below.
        """
        if self.recurring_count or not self.unique_values:
            return False
        numbers = [int(cell) for cell in self._first_row if cell.isdecimal()]
        steps = {following - preceding for preceding, following in pairwise(numbers)}
        return len(numbers) >= _MIN_SEQUENCE_LENGTH and len(steps) == 1 and min(steps) > 0

    def is_ambiguous(self) -> bool:
        """Return whether the first row could be either a header or data.

        That is so if it resembles data, but has a text value found in no other row: a column name or a rare category.
        """
        if self.numeric_count:
            return bool(self.unique_values) and not self.recurring_count
        return self._first_row[-1] in self.unique_values


def select_edge_columns(column_count: int, count_per_side: int) -> list[int]:
    """Return the indices of the first and the last `count_per_side` columns, ascending and without duplicates."""
    return [index for index in range(column_count) if not count_per_side <= index < column_count - count_per_side]


def _is_mostly_numeric(distinct_values: list[str]) -> bool:
    """Return whether a column is numeric: most of its first 20 `distinct_values` are numbers or missing-value markers.

    A column that contains only "" and "?" is not numeric.
    """
    sample = distinct_values[:_SAMPLE_VALUE_COUNT]
    return 2 * sum(map(is_numeric_or_missing, sample)) > len(sample) and bool(set(distinct_values) - {"", "?"})


def _detect_decimal_separator(input_name: str, rows: list[TextRow], delimiter: str) -> str | None:
    """Infer the decimal separator, "." or ",", from the first `rows` of a CSV file, or return None if undetermined.

    Raises DataError if it is undetermined, `delimiter` is a semicolon, and a column has values such as both 950 and
    1.200, where the period could be a decimal separator or a thousands separator.
    """
    values_with_separator = set()
    for column in zip_longest(*(row[:_SAMPLE_COLUMN_COUNT] for row in rows[1:]), fillvalue=""):
        values = {cell for cell in column if "." in cell or "," in cell}
        if not all(map(can_be_choice_list, values)):
            values_with_separator |= values
    text = "\n".join(values_with_separator)
    if not text:
        return None
    # Without a vote for the comma, one for the point decides. The full vote would dominate the time for a small file.
    if "," not in text and _POINT_DECIMAL.search(text) and not _THOUSANDS_GROUPS.search(text):
        return "."
    decimal_separator = infer_decimal_separator(pl.Series(sorted(values_with_separator), dtype=pl.String))
    if decimal_separator is None and delimiter == ";":
        for column in zip(*rows, strict=False):
            ambiguous_values = [cell for cell in column if re.fullmatch(r"\d+\.\d{3}", cell)]
            if ambiguous_values and any(cell.isdigit() and len(cell) == 3 for cell in column):
                raise DataError(f"{input_name}: {describe_ambiguous_separator(ambiguous_values[0])}")
    return decimal_separator
