"""Serialization of results as CSV and JSON. CSV text is escaped against spreadsheet formula injection."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence

FORMULA_PATTERN = r"(?s)^[\t\r\n]|^\s*[=＝]|^\s*[-+@＋－＠].*([(|!\[（｜！\t\r\n]|\d\s*[+*^]\s*\d)"
"""Matches text that a spreadsheet would run as a formula.

After a sign or @, that takes a function call, a DDE command, an external reference or arithmetic. So labels and
identifiers such as +ve, -Kx0z and @name do not match.
"""
_ESCAPED_PATTERN = r"'([\t\r\n]|\s*[-=+@＝＋－＠])"
"""Also matches signed text without a formula, which release 0.3.0 escaped in its trials files."""


def escape_formula(value: object) -> object:
    """Prefix an apostrophe to a string that a spreadsheet would evaluate as a formula. Other values are unchanged."""
    if isinstance(value, str) and re.match(FORMULA_PATTERN, value):
        return f"'{value}"
    return value


def unescape_formula(text: str) -> str:
    """Remove a leading apostrophe that keeps a spreadsheet from evaluating `text` as a formula: '=A1 becomes =A1."""
    return text[1:] if re.match(_ESCAPED_PATTERN, text) else text


def serialize_csv(records: Sequence[Mapping[str, object]], include_header: bool = True) -> str:
    """Format `records` as CSV, with one column per key in order of first appearance. Absent keys give empty cells."""
    column_names = list(dict.fromkeys(name for record in records for name in record))
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    if include_header:
        writer.writerow(map(escape_formula, column_names))
    writer.writerows([escape_formula(record.get(name)) for name in column_names] for record in records)
    return buffer.getvalue()


def serialize_json(value: object) -> str:
    """Format `value` as indented JSON with a final newline. NaN and infinity raise ValueError."""
    return json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
