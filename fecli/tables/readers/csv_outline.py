"""Find where the data rows of a CSV file start and end: below its title and header lines, and above its footer."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fecli.data.table_schema import TableSchema
from fecli.messages import format_count, logger, quote_value
from fecli.options.definitions import InputOptions
from fecli.tables.readers.csv_sniffer import (
    CsvLayout,
    TextRow,
    adapt_layout,
    infer_layout_from_lines,
    prepare_sample_lines,
)
from fecli.tables.readers.header_footer import (
    EXTRA_HEADER_HINT,
    FOOTER_SAMPLE_ROW_COUNT,
    MAX_FOOTER_LINES,
    HeaderFooterDetector,
    TypicalRowChecker,
)
from fecli.tables.readers.text_chunk import TextChunk
from fecli.tables.table_reader import to_index_array


class CsvOutline:
    """The layout and the non-data lines of the file `name`, which starts with `lines`. Skipped lines are logged.

    `training_schema` is given for test or prediction data. `previous` is the outline of an earlier file of the same
    table. If both start with the same header, this one reuses what was detected there.
    """

    def __init__(
        self,
        name: str,
        lines: list[str],
        input_options: InputOptions,
        training_schema: TableSchema | None,
        previous: CsvOutline | None,
    ) -> None:
        self._name = name
        self._lines = lines = prepare_sample_lines(lines, input_options)
        template = previous and (previous._template or previous)
        layout = None
        if template and template._has_same_header(lines):
            layout = adapt_layout(name, lines, template.layout, input_options)
        self._template: CsvOutline | None = template if layout else None
        """The outline of the file whose layout this one has."""
        self.layout: CsvLayout = layout or infer_layout_from_lines(name, lines, input_options, training_schema)
        self._detector = HeaderFooterDetector(self.layout.column_names, training_schema)
        header_lines = self.layout.header_line_range
        self.header_text = "\n".join(lines[index] for index in header_lines)
        self.first_data_line_number = header_lines.stop + 1
        if not header_lines:
            logger.info(f"{name} has no header line, so its columns are named column_1, column_2, ...")
        if input_options.skip is None and any(line.strip() for line in lines[: header_lines.start]):
            logger.info(f"{name}: skipped {format_count(header_lines.start, 'line')} above the table.")
        next_line = lines[header_lines.stop] if header_lines.stop < len(lines) else ""
        if header_lines and not self._is_typical_line(next_line):
            self._skip_extra_header_lines()

    def _has_same_header(self, lines: list[str]) -> bool:
        """Return whether another file's first `lines` start with this file's title and header."""
        header_lines = self.layout.header_line_range
        return bool(header_lines) and lines[: header_lines.stop] == self._lines[: header_lines.stop]

    @cached_property
    def first_rows(self) -> dict[int, TextRow]:
        """The first data rows, by line number."""
        rows = self.layout.sample_rows or self.layout.dialect.parse_rows(self._lines)
        header_end = self.layout.header_line_range.stop
        return {row_lines.start + 1: row for row_lines, row in rows.items() if row_lines.start >= header_end}

    @cached_property
    def _typical_row_checker(self) -> TypicalRowChecker:
        return TypicalRowChecker(list(self.first_rows.values())[:-MAX_FOOTER_LINES], len(self.layout.column_names))

    def _is_typical_line(self, line: str) -> bool:
        """Return whether `line` is clearly a data row, judged by the rows of the file whose layout this one has."""
        return self._template is not None and self._template._typical_row_checker.is_typical_row(self._parse_line(line))

    def _parse_line(self, line: str) -> TextRow:
        """Return the fields of one row's text."""
        return next(iter(self.layout.dialect.parse_rows([line.replace("\n", " ")]).values()), [""])

    def _skip_extra_header_lines(self) -> None:
        """Advance `first_data_line_number` past any non-data lines directly below the header, such as units."""
        count = self._detector.count_extra_header_lines(list(self.first_rows.values()))
        if 0 < count < len(self.first_rows):
            skipped_rows = {number: self.first_rows.pop(number) for number in list(self.first_rows)[:count]}
            self.first_data_line_number = next(iter(self.first_rows))
            logger.info(self._describe_skipped_rows(skipped_rows) + f". {EXTRA_HEADER_HINT}")

    def _describe_skipped_rows(self, row_by_line_number: dict[int, TextRow]) -> str:
        """Return a log message, without a final period, that quotes each skipped line."""
        delimiter = self.layout.dialect.delimiter
        lines = (f"line {number} ({quote_value(delimiter.join(row))})" for number, row in row_by_line_number.items())
        return f"{self._name}: skipped non-data lines: {', '.join(lines)}"

    def find_footer_start(self, last_chunks: Sequence[TextChunk], may_be_truncated: bool) -> float:
        """Return the 1-based line number at which the footer (trailing totals or notes) starts, or infinity if none.

        `last_chunks` are the final rows of the file. Set `may_be_truncated` if it has no final newline.
        """
        if last_chunks and self._is_typical_line(last_chunks[-1].get_last_row().decode()):
            return math.inf
        texts: dict[int, str] = {}  # by line number
        for chunk in last_chunks:
            is_sampled = np.arange(len(chunk)) >= len(chunk) - FOOTER_SAMPLE_ROW_COUNT
            line_numbers = to_index_array(chunk.line_numbers)[is_sampled].tolist()
            texts.update(zip(line_numbers, map(bytes.decode, chunk.split_rows(is_sampled)), strict=True))
        last_rows = {number: self._parse_line(texts[number]) for number in list(texts)[-FOOTER_SAMPLE_ROW_COUNT:]}
        first_rows = [row for number, row in self.first_rows.items() if number < min(last_rows, default=0)]
        count = self._detector.count_footer_lines(list(last_rows.values()), first_rows, may_be_truncated)
        footer = dict(list(last_rows.items())[len(last_rows) - count :])
        quote_char = self.layout.dialect.quote_char
        # An unclosed quote merges data rows into one, which must be reported instead of skipped.
        if not footer or any("\n" in texts[number] and texts[number].count(quote_char) % 2 for number in footer):
            return math.inf
        logger.info(self._describe_skipped_rows(footer) + " (see --skip-footer).")
        return min(footer)
