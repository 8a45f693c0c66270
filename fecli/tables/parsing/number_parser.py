"""Parse numbers and missing-value markers. All readers share this parser."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fecli.core.arrays import Ints
from fecli.runtime import limits

_COMMON_MISSING_MARKERS = frozenset({"", "?", "nan", "NaN", "null", "NULL", "#N/A", "<NA>", "\\N"})
TEXT_MISSING_MARKERS = _COMMON_MISSING_MARKERS | {"#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}
"""Missing in any CSV column. NA and None are not included, because they can be real categories."""
LABEL_MISSING_MARKERS = frozenset({"na", "n/a", "n.a."})
"""Missing among numeric class labels, in any letter case. Markers such as none or - may be a class there."""
NUMERIC_MISSING_MARKERS = (
    LABEL_MISSING_MARKERS
    | {marker.lower() for marker in _COMMON_MISSING_MARKERS}
    | {"-", "--", ".", "<null>", "none", "missing"}
)
"""Missing in a numeric column, in any letter case."""


_MAX_FORMATTED_NUMBER_LENGTH = 40
_NON_NUMERIC_PATTERN = r"\d[-:/]\d|[a-z&&[^ekrz]]|^[A-Za-z]+$"
"""Matches dates and words, which skip the slow path. It allows e for exponents, and the currencies kr and zł."""


def _build_number_pattern(decimal_separator: str, thousands_separator: str) -> str:
    """Return a regular expression for a signed number, with optional thousands separators and exponent."""
    integer = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands_separator}' ’][0-9]{{3}})+)"
    return rf"^[-+−]?(?:{integer}(?:[{decimal_separator}][0-9]*)?|[{decimal_separator}][0-9]+)(?:[eE][-+]?[0-9]+)?$"


_NUMBER_PATTERNS = {".": _build_number_pattern(".", ","), ",": _build_number_pattern(",", ".")}
"""By decimal separator."""
_ANY_NUMBER_PATTERN = re.compile("|".join(_NUMBER_PATTERNS.values()))

_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪฿₫₱¢]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr\.?|zł)"
NUMBER_FORMAT_PATTERNS = {
    "limit": (r"^[<>≤≥]=?\s*(.+)$", "$1"),
    "currency before": (rf"^([-+−(]?)\s*{_CURRENCY}\s*(.+)$", "$1$2"),
    "currency after": (rf"^(.+?)\s*{_CURRENCY}(\)?)$", "$1$2"),
    "percent": (r"^(.+?)\s*%(\)?)$", "$1$2"),
    "brackets": (r"^\(\s*(.+?)\s*\)$", "-$1"),
    "trailing minus": (r"^(.*[0-9])\s*[-−]$", "-$1"),
    "formula error": (r"^(?:#[A-ZÀ-Þ¡¿][A-ZÀ-Þ/0_.]+[!?]|#NV|#N/[BD]|Err:5[0-9][0-9])$", "nan"),
}
"""The (pattern, replacement) pairs that strip spreadsheet and laboratory formatting from a number, in order."""
_COMPILED_FORMAT_PATTERNS = [
    (re.compile(pattern), re.sub(r"\$(\d)", r"\\g<\1>", replacement))
    for pattern, replacement in NUMBER_FORMAT_PATTERNS.values()
]
"""NUMBER_FORMAT_PATTERNS, translated from polars' syntax to that of the re module."""


def parse_missing_markers(values: Iterable[str]) -> tuple[str, ...]:
    """Return the sorted, distinct strings that denote a missing value, from comma-separated lists such as "NA,-999"."""
    return tuple(sorted({marker.strip() for value in values for marker in value.split(",")}))


def is_missing_marker(cell: str) -> bool:
    """Return whether `cell` stands for a missing value in a numeric column."""
    return cell.lower() in NUMERIC_MISSING_MARKERS


def is_numeric_or_missing(cell: str) -> bool:
    """Return whether `cell` is a missing value, or a possibly formatted number with either decimal separator."""
    if is_missing_marker(cell) or _ANY_NUMBER_PATTERN.match(cell):
        return True
    if len(cell) < _MAX_FORMATTED_NUMBER_LENGTH:
        for pattern, replacement in _COMPILED_FORMAT_PATTERNS:
            cell = pattern.sub(replacement, cell)
    return cell == "nan" or bool(_ANY_NUMBER_PATTERN.match(cell))


def strip_number_formatting(cells: pl.Series) -> pl.Series:
    """Remove currency symbols, percent signs and < or > from each string, and rewrite (5) and 5- as -5."""
    expression = pl.first()
    for pattern, replacement in NUMBER_FORMAT_PATTERNS.values():
        expression = expression.str.replace(pattern, replacement)
    return cells.to_frame().select(expression).to_series()


def normalize_number_separators(cells: pl.Series, decimal_separator: str) -> pl.Series:
    """Rewrite each string in the form 1234.5, or as null if it is not a number with this `decimal_separator`."""
    cells = cells.str.normalize("NFKC")
    digits = cells.str.replace("−", "-").str.replace_all(rf"[^-+0-9eE{decimal_separator}]", "").str.replace(",", ".")
    return digits.zip_with(cells.str.contains(_NUMBER_PATTERNS[decimal_separator]), pl.Series([None], dtype=pl.String))


@dataclass(frozen=True)
class NumberParser:
    """Parses cells as floats, using one table's decimal separator and missing-value markers."""

    decimal_separator: str | None = None
    """Disambiguates cells such as 1,234. If it is None, a point is decimal, and such a cell is not a number."""
    numeric_missing_markers: frozenset[str] = NUMERIC_MISSING_MARKERS
    missing_sentinels: tuple[float, ...] = ()
    """The numbers that --missing names, such as -999."""
    text_missing_markers: frozenset[str] = TEXT_MISSING_MARKERS

    def with_missing_markers(self, markers: Sequence[str]) -> NumberParser:
        """Return a parser that also treats the strings `markers`, such as "-999", as missing values.

        A non-integer marker such as "-9.9" also matches its float32 approximation.
        """
        if not markers:
            return self
        sentinels = NumberParser(".").parse_numbers(pl.Series(markers, dtype=pl.String)).drop_nulls().drop_nans()
        rounded = sentinels.cast(pl.Float32).cast(pl.Float64)
        rounded = rounded.filter(rounded % 1 != 0)  # A rounded integer may be a different, valid value.
        return NumberParser(
            self.decimal_separator,
            self.numeric_missing_markers | {marker.lower() for marker in markers},
            tuple({*sentinels, *rounded}),
            self.text_missing_markers | set(markers),
        )

    def parse_unformatted_numbers(self, cells: pl.Series) -> pl.Series:
        """Parse numbers without currency, percent or thousands symbols; missing values become NaN, other cells null."""
        if cells.dtype != pl.String:
            return self._replace_sentinels(cells.fill_null(math.nan) if cells.has_nulls() else cells)
        normalized = cells.str.replace_many([".", ","], ["?", "."]) if self.decimal_separator == "," else cells
        numbers = normalized.cast(pl.Float64, strict=False)
        unparsed_indices = numbers.is_null().arg_true()
        if len(unparsed_indices):
            is_missing = self._is_missing(cells.gather(unparsed_indices).str.strip_chars())
            retried = normalized.gather(unparsed_indices).str.strip_chars().cast(pl.Float64, strict=False)
            numbers = numbers.scatter(unparsed_indices, retried.set(is_missing, math.nan))
        return self._replace_sentinels(numbers)

    def _is_missing(self, cells: pl.Series) -> pl.Series:
        """Return a mask of the strings that are null or a missing-value marker of numeric columns."""
        return cells.str.to_lowercase().is_in(list(self.numeric_missing_markers)).fill_null(True)

    def _replace_sentinels(self, numbers: pl.Series) -> pl.Series:
        """Replace the numbers that stand for a missing value, such as -999, by NaN."""
        return numbers.replace(self.missing_sentinels, [math.nan]) if self.missing_sentinels else numbers

    def normalize_number_strings(self, cells: pl.Series) -> pl.Series:
        """Rewrite each string in the form 1234.5; as "nan" if it is missing, and as null if it is not a number."""
        cells = cells.str.strip_chars()
        cells = cells.zip_with(self._is_missing(cells), strip_number_formatting(cells))
        columns = {
            "point": normalize_number_separators(cells, "."),
            "comma": normalize_number_separators(cells, ","),
            "cell": cells,
        }
        point, comma, cell = map(pl.col, columns)
        is_ambiguous = point.is_not_null() & comma.is_not_null() & cell.str.contains(",")
        expression = (
            pl.when(cell.is_null() | cell.str.to_lowercase().is_in(list(self.numeric_missing_markers)))
            .then(pl.lit("nan"))
            .when(cell.str.contains(r"(?i)^[-+]?(nan|inf|infinity)$"))
            .then(cell.str.to_lowercase())
            .when(pl.lit(self.decimal_separator is None) & is_ambiguous)
            .then(None)
            .otherwise(pl.coalesce(comma, point) if self.decimal_separator == "," else pl.coalesce(point, comma))
        )
        return pl.DataFrame(columns).select(expression).to_series()

    def parse_numbers(self, cells: pl.Series) -> pl.Series:
        """Parse strings such as 1.5, $1,200 or 12% as floats. Missing values become NaN, and non-numeric cells null."""
        numbers = self.parse_unformatted_numbers(cells)
        if not numbers.has_nulls():
            return numbers
        unparsed_indices = numbers.is_null().arg_true()
        unparsed_indices = unparsed_indices.filter(~cells.gather(unparsed_indices).str.contains(_NON_NUMERIC_PATTERN))
        if unparsed_indices.is_empty():
            return numbers
        formatted_numbers = self.normalize_number_strings(cells.gather(unparsed_indices)).cast(pl.Float64)
        return numbers.scatter(unparsed_indices, self._replace_sentinels(formatted_numbers))


def infer_decimal_separator(cells: pl.Series) -> str | None:
    """Infer whether the number strings in `cells` use "." or "," as the decimal separator, by majority vote.

    Only strings that are valid under exactly one of the two vote. Return None if there are no such strings.
    """
    candidates = strip_number_formatting(cells.filter(cells.str.contains(r"[.,][0-9]")))
    candidates = candidates.filter(candidates.str.contains(r"^[^\p{L}]*[.,][0-9]"))
    parses_with_point = normalize_number_separators(candidates, ".").is_not_null()
    parses_with_comma = normalize_number_separators(candidates, ",").is_not_null()
    point_votes = (parses_with_point & ~parses_with_comma).sum()
    comma_votes = (parses_with_comma & ~parses_with_point).sum()
    if not point_votes and not comma_votes:
        return None
    return "," if comma_votes > point_votes else "."


def find_invalid_number_indices(numbers: pl.Series) -> Ints:
    """Return the indices of the `numbers` that are null (failed to parse) or exceed 1e+100 in absolute value."""
    if numbers.has_nulls():
        numbers = numbers.fill_null(np.inf)
    values = numbers.to_numpy()
    if max(values.max(initial=0), -values.min(initial=0)) <= limits.MAX_ABSOLUTE_VALUE:  # False if there is a NaN
        return np.zeros(0, np.intp)
    return np.flatnonzero(np.abs(values) > limits.MAX_ABSOLUTE_VALUE)
