"""Locate the quoted fields and the delimiters of delimited text, without parsing its values."""

import re
from dataclasses import dataclass

import numpy as np

from fecli.core.arrays import Ints
from fecli.tables.readers.bit_mask import BitMask
from fecli.tables.readers.text_chunk import TextChunk


@dataclass(frozen=True, eq=False)
class CsvStructure:
    """The syntax of a text that starts at a row and has LF line endings."""

    newlines: BitMask
    quoted: BitMask
    """The bytes inside quoted fields."""
    delimiters: BitMask
    """Only those outside quoted fields."""
    has_regular_quoting: bool
    """Every quote opens a field, closes one, or is doubled inside one, as in RFC 4180."""


def scan_csv_structure(text: bytes, delimiter: bytes, quote: bytes) -> CsvStructure:
    """Return the structure of `text`. A quote is special only at the start of a field."""
    newlines = BitMask.find_byte(text, b"\n")
    delimiters = BitMask.find_byte(text, delimiter)
    if quote not in text:
        return CsvStructure(newlines, BitMask(np.zeros_like(newlines.words)), delimiters, has_regular_quoting=True)
    quotes = BitMask.find_byte(text, quote)
    quoted = quotes.fill_between_pairs()
    boundaries = newlines | delimiters | quotes
    has_regular_quoting = not quotes.is_adjacent_to(~(boundaries | quoted))
    if not has_regular_quoting:
        spans = [match.span(1) for match in compile_field_patterns(delimiter, quote)[0].finditer(text)]
        offsets = np.array(spans, np.intp).ravel()
        is_span_boundary = np.zeros(len(text), bool)
        is_span_boundary[offsets[offsets < len(text)]] = True
        quoted = BitMask.from_booleans(is_span_boundary).fill_between_pairs()
    return CsvStructure(newlines, quoted, delimiters - quoted, has_regular_quoting)


def count_fields(chunk: TextChunk, delimiters: BitMask) -> Ints:
    """Return the number of fields in each row of `chunk`, whose unquoted delimiters are at `delimiters`."""
    return np.diff(delimiters.count_before(chunk.row_end_offsets), prepend=0) + 1


def locate_fields(chunk: TextChunk, delimiters: BitMask, column_index: int, column_count: int) -> tuple[Ints, Ints]:
    """Return the start and stop offsets of a column's field in each row. All rows must have `column_count` fields."""
    step = column_count - 1
    stops = chunk.row_end_offsets if column_index == step else delimiters.select_offsets(column_index, step, len(chunk))
    if column_index:
        return delimiters.select_offsets(column_index - 1, step, len(chunk)) + 1, stops
    return np.append(0, chunk.row_end_offsets[:-1] + 1), stops


def compile_field_patterns(delimiter: bytes, quote: bytes) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """Compile regular expressions for a CSV dialect: (one for a quoted field, one for any non-empty field).

    In both, group 1 is a quoted field including its quotes; the closing quote may be missing at the end of the input.
    In the second, group 2 is any text between the closing quote and the next delimiter.
    """
    boundary = rb" \t" if delimiter == b" " else re.escape(delimiter)
    content = b"[^Q]*+(?:QQ[^Q]*+)*+".replace(b"Q", quote)
    quoted_field = rb"(?<![^%b\n]) *+(%b%b(?:%b|\Z))" % (boundary, quote, content, quote)
    return re.compile(quoted_field), re.compile(rb"%b([^%b\n]*)|[^%b\n]+" % (quoted_field, boundary, boundary))
