"""Detection of non-data lines at the top or the bottom of a table: extra headers, units, totals and notes.

One rule serves both ends. A line is compared with the neighboring rows, cell by cell, and is not data if most of its
cells do not match their columns. A cell that could be the prefix of a valid value is ignored, so that a truncated
row remains an error.
"""

import re
from collections import Counter
from collections.abc import Sequence

from fecli.data.table_schema import ColumnKind, ColumnRole, TableSchema
from fecli.tables.parsing.labels import parse_boolean_literal
from fecli.tables.parsing.number_parser import is_missing_marker, is_numeric_or_missing
from fecli.tables.readers.csv_sniffer import TextRow, select_edge_columns

FOOTER_SAMPLE_ROW_COUNT = 40
"""The number of final rows from which the footer is detected."""
EXTRA_HEADER_HINT = "If the column names are among them, pass --skip with the number of lines above the names."
_MAX_EXTRA_HEADER_LINES = 4
MAX_FOOTER_LINES = 12
_MIN_REFERENCE_ROWS = 3
"""The number of complete rows needed to compute column statistics."""
_SAMPLE_COLUMN_COUNT = 60
"""Only this many columns at each end of a wide table are examined."""
_SAMPLE_VALUE_COUNT = 20
_MIN_NUMERIC_FRACTION = 0.8
"""A column is numeric if this fraction of its sampled values are numbers."""
_MIN_CATEGORICAL_ROWS = 12
_MIN_ROWS_PER_CATEGORY = 4
_MAX_NUMERIC_CATEGORIES = 10
_MAX_SINGLETON_FRACTION = 0.03
"""If more of a column's values occur only once, an unseen value is expected, and the column is not categorical."""
_MISMATCHES_PER_MATCH = 3
"""A non-data line has more than this many mismatching cells for each matching cell."""
_MIN_TEXT_MISMATCHES = 3
"""In a table without numeric columns, a complete line with fewer mismatching cells is data."""
_MIN_TOTAL_RATIO = 5
"""A column total is more than this many times the largest value in its column."""
_HORIZONTAL_RULE = re.compile(r"[-=_*+|:\s]*[-=_*`~]{3}[-=_*+|:\s]*")
_SUMMARY_LABEL = re.compile(
    r"(?i)((grand|sub)[ -]?)?(tota(l|ls|le|al|ux)|sum(me|ma|a)?|gesamt\w*"
    r"|mean|average|avg|median|min|max|count|all)\W*(\(.*\))?"
)
_NUMBER_PREFIX = re.compile(r"[-+]?[\d.,]*([eE][-+]?)?")

type _CellsWithStatistics = list[tuple[str, _ColumnStatistics]]
"""The cells of a candidate line, each with the statistics of its column in the neighboring rows."""


class _ColumnStatistics:
    """The type and the value counts of one column in a sample of rows."""

    def __init__(self, cells: list[str]) -> None:
        counts = Counter({cell: count for cell, count in Counter(cells).items() if not is_missing_marker(cell)})
        value_count = counts.total()
        self.value_counts = counts
        self.has_missing_values = value_count < len(cells)
        self._sample = list(counts.elements())[:: 1 + value_count // _SAMPLE_VALUE_COUNT]
        numeric_count = sum(map(is_numeric_or_missing, self._sample))
        self.is_numeric = value_count > 0 and numeric_count >= _MIN_NUMERIC_FRACTION * len(self._sample)
        self.is_categorical = (
            value_count >= max(_MIN_CATEGORICAL_ROWS, _MIN_ROWS_PER_CATEGORY * len(counts))
            and list(counts.values()).count(1) <= 1 + _MAX_SINGLETON_FRACTION * value_count
            and (not self.is_numeric or len(counts) <= _MAX_NUMERIC_CATEGORIES)
        )

    def matches_cell(self, cell: str, may_be_truncated: bool) -> bool | None:
        """Return whether the string `cell` is consistent with this column's sampled values, or None if undetermined.

        A number in a numeric column or a previously seen value gives True. Text in a numeric column or an unseen
        category gives False. With `may_be_truncated` (the line is incomplete), a prefix of a seen value gives None.
        """
        if is_missing_marker(cell) or not self.value_counts:
            return None
        if self.is_numeric:
            return is_numeric_or_missing(cell) or (None if _NUMBER_PREFIX.fullmatch(cell) else False)
        if cell in self.value_counts:
            return True
        if may_be_truncated and any(value.startswith(cell) for value in self.value_counts):
            return None
        has_unexpected_space = " " in cell and not any(" " in value for value in self.value_counts)
        return False if self.is_categorical or has_unexpected_space else None

    def is_plausible_total(self, cell: str) -> bool:
        """Return whether the number in `cell` is large enough to be the sum of this numeric column, as in a totals row.

        Its absolute value must exceed 5 times the column's 90th percentile, which unlike the maximum is robust to
        outliers and subtotals.
        """
        magnitudes = sorted(map(_parse_absolute_integer_part, self._sample))
        return _parse_absolute_integer_part(cell) > _MIN_TOTAL_RATIO * magnitudes[-1 - len(magnitudes) // 10]


def _parse_absolute_integer_part(cell: str) -> float:
    """Parse the absolute value of the integer part of `cell`, guessing its separators: "-1,234.56" gives 1234.

    The result is clamped to a minimum of 1 for a number or a missing-value marker, and is 0 for non-numeric text.
    """
    integer_part = re.sub(r"[.,](\d{1,2}|\d{4,})\D*$|\.\d+\D*$", "", cell)
    return max(float(re.sub(r"\D", "", integer_part) or 0), 1) if is_numeric_or_missing(cell) else 0


def _pair_with_column_statistics(
    line: TextRow, reference_rows: Sequence[TextRow], column_count: int
) -> _CellsWithStatistics:
    """Pair each field of `line` with the type and value counts of its column, computed from `reference_rows`.

    The pairs are used to decide whether `line` is data or a header or footer line. Only the first and last 60 columns
    are included. Returns [] if fewer than 3 reference rows have all `column_count` fields.
    """
    complete_rows = [row for row in reference_rows if len(row) >= column_count]
    if len(complete_rows) < _MIN_REFERENCE_ROWS:
        return []
    indices = [index for index in select_edge_columns(column_count, _SAMPLE_COLUMN_COUNT) if index < len(line)]
    return [(line[index], _ColumnStatistics([row[index] for row in complete_rows])) for index in indices]


def _is_mismatched_line(line: TextRow, field_statistics: _CellsWithStatistics, column_count: int) -> bool:
    """Return whether `line` is not data: it is a horizontal rule (-----), or most fields do not fit their columns.

    An example is a row of units in numeric columns. `field_statistics` pairs each field of the line with the type and
    value counts of its column in other rows. `column_count` is the table's number of columns.
    """
    if _HORIZONTAL_RULE.fullmatch("".join(line)):
        return True
    if column_count == 1:
        return False
    is_short = len(line) < column_count
    matches = [column.matches_cell(cell, is_short) for cell, column in field_statistics if not is_missing_marker(cell)]
    mismatch_count = matches.count(False)
    if (
        not is_short
        and mismatch_count < _MIN_TEXT_MISMATCHES
        and not any(column.is_numeric for _, column in field_statistics)
    ):
        return False
    is_mostly_empty = 2 * len(matches) < column_count
    is_majority = 2 * mismatch_count >= len(matches) if is_mostly_empty else 2 * mismatch_count > len(matches)
    return is_majority and mismatch_count > _MISMATCHES_PER_MATCH * matches.count(True)


def _is_annotation_line(field_statistics: _CellsWithStatistics) -> bool:
    """Return whether a line marks a few columns, as "class" does in the last header line of an Orange file.

    `field_statistics` pairs each field of the line with the type and value counts of its column in other rows. The line
    must be empty in a column that is otherwise complete, and have a mismatching field but no matching one.
    """
    matches = [column.matches_cell(cell, may_be_truncated=False) for cell, column in field_statistics]
    has_unexpected_missing = any(not cell and not column.has_missing_values for cell, column in field_statistics)
    return has_unexpected_missing and False in matches and True not in matches


def _is_footnote(line: TextRow, field_statistics: _CellsWithStatistics) -> bool:
    """Return whether `line` is a footnote below a table, such as "Source: 2020 census".

    Its only non-empty field must be the first, contain a space, and not be a valid value of the first column.
    `field_statistics` pairs each field of the line with the type and value counts of its column in other rows.
    """
    if not field_statistics or any(line[1:]) or " " not in line[0]:
        return False
    return not field_statistics[0][1].matches_cell(line[0], may_be_truncated=True)


def _is_summary_line(field_statistics: _CellsWithStatistics) -> bool:
    """Return whether a line at the end of a table contains column totals or means instead of data.

    `field_statistics` pairs each field of the line with the type and value counts of its column in other rows. The
    evidence is a label such as "Total", numbers far larger than the rest of their column, and unseen categories or
    unexpected missing values.
    """
    filled = [(cell, column) for cell, column in field_statistics if not is_missing_marker(cell)]
    if not filled or any(not column.is_numeric and cell in column.value_counts for cell, column in filled):
        return False
    is_total = [column.is_plausible_total(cell) for cell, column in filled if column.is_numeric]
    is_mostly_totals = 2 * sum(is_total) > len(is_total)
    has_unseen_category = any(column.is_categorical and cell not in column.value_counts for cell, column in filled)
    has_unexpected_missing = any(
        is_missing_marker(cell) and not column.has_missing_values for cell, column in field_statistics
    )
    label, label_column = filled[0]
    if _SUMMARY_LABEL.fullmatch(label):
        return is_mostly_totals or has_unseen_category or has_unexpected_missing or label_column.is_numeric
    has_known_category = any(
        column.is_categorical and len(column.value_counts) > 1 and cell in column.value_counts
        for cell, column in filled
    )
    has_several_totals = is_mostly_totals and sum(is_total) > 1
    return has_several_totals and (has_unseen_category or has_unexpected_missing) and not has_known_category


class TypicalRowChecker:
    """Recognizes rows that are clearly data by the `reference_rows` of another file, which spares the detection."""

    def __init__(self, reference_rows: Sequence[TextRow], column_count: int) -> None:
        self._column_count = column_count
        self._indices = select_edge_columns(column_count, _SAMPLE_COLUMN_COUNT)
        pairs = _pair_with_column_statistics([""] * column_count, reference_rows, column_count)
        self._columns = [column for _, column in pairs]

    def is_typical_row(self, line: TextRow) -> bool:
        """Return whether `line` is complete, and has a number or a known category wherever the reference rows do."""
        if len(line) != self._column_count or not self._columns:
            return False
        has_match = False
        for index, column in zip(self._indices, self._columns, strict=True):
            cell = line[index]
            if is_missing_marker(cell):
                if column.has_missing_values and (column.is_numeric or not column.value_counts):
                    continue
                return False
            matches = column.matches_cell(cell, may_be_truncated=False)
            is_unknown_category = column.is_categorical and cell not in column.value_counts
            if matches is False or is_unknown_category or (not matches and _SUMMARY_LABEL.fullmatch(cell)):
                return False
            has_match |= bool(matches)
        return has_match


class HeaderFooterDetector:
    """Counts the non-data lines directly below a table's header and at its end.

    `training_schema` is given for test or prediction data. There, a line that the model can use is always data.
    """

    def __init__(self, column_names: TextRow, training_schema: TableSchema | None) -> None:
        self._column_count = len(column_names)
        self._numeric_feature_indices: list[int] | None = None
        if training_schema is not None:
            features = training_schema.iter_columns_with_role(ColumnRole.FEATURE)
            numeric_names = {column.name.casefold() for column in features if column.kind == ColumnKind.NUMERIC}
            names = (name.casefold() or f"column_{number}" for number, name in enumerate(column_names, 1))
            self._numeric_feature_indices = [index for index, name in enumerate(names) if name in numeric_names]

    def _is_valid_model_input(self, line: TextRow) -> bool:
        """Return whether a trained model could predict on `line`, so that it must be treated as a data row.

        It must have a field for every column, and a number, boolean or missing value for each feature that was numeric
        in the training data. Always False unless the file is test or prediction data.
        """
        if self._numeric_feature_indices is None or len(line) < self._column_count:
            return False
        return all(
            is_numeric_or_missing(line[index]) or parse_boolean_literal(line[index]) is not None
            for index in self._numeric_feature_indices
        )

    def count_extra_header_lines(self, rows: Sequence[TextRow]) -> int:
        """Count the non-data lines, such as units, at the start of `rows`, which are the rows below the header."""
        candidates = rows[:_MAX_EXTRA_HEADER_LINES]
        for count, line in enumerate(candidates):
            reference_start = _MAX_EXTRA_HEADER_LINES if len(rows) >= 2 * _MAX_EXTRA_HEADER_LINES else count + 1
            cells = _pair_with_column_statistics(line, rows[reference_start:], self._column_count)
            is_annotation = count > 0 and _is_annotation_line(cells)
            if not is_annotation and (
                self._is_valid_model_input(line) or not _is_mismatched_line(line, cells, self._column_count)
            ):
                return count
        return len(candidates)

    def count_footer_lines(
        self, last_rows: Sequence[TextRow], first_rows: Sequence[TextRow], may_be_truncated: bool
    ) -> int:
        """Count the non-data lines, such as totals and footnotes, at the end of `last_rows`, the final rows of a table.

        Each is compared with the rows before it and with `first_rows`, from the start of the table. Set
        `may_be_truncated` if the file has no final newline: its last line may then be an incomplete data row, and is
        not classified as a footnote.
        """
        column_count = self._column_count
        candidates = last_rows[-MAX_FOOTER_LINES:]
        for count, line in enumerate(reversed(candidates)):
            if self._is_valid_model_input(line):
                return count
            reference_rows = [*first_rows, *last_rows[: -1 - count]]
            if len(reference_rows) >= 3 * MAX_FOOTER_LINES:  # the preceding lines may belong to the footer too
                reference_rows = reference_rows[: count + 1 - MAX_FOOTER_LINES] or reference_rows
            cells = _pair_with_column_statistics(line, reference_rows, column_count)
            is_footnote = column_count > 1 and (count > 0 or not may_be_truncated) and _is_footnote(line, cells)
            is_summary = len(line) >= column_count > 1 and _is_summary_line(cells)
            if not (is_footnote or is_summary or _is_mismatched_line(line, cells, column_count)):
                return count
        return len(candidates)
