"""Normalize the spellings of class labels and categories, and define the sort order of labels and column names."""

import math
import re
import unicodedata

BOOLEAN_LITERALS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0"], False),
}
BINARY_CATEGORIES = ("0", "1")
"""In a sparse table, a categorical column with these categories is read as numbers, so that it stays sparse."""
_INTEGRAL_FLOAT_PATTERN = re.compile(r"(-?\d+)\.0+")
_DIGITS_PATTERN = re.compile(r"\d+")


def normalize_label(text: str) -> str:
    """Return the canonical form of a class or category name, for comparing spellings.

    Apply Unicode NFC, remove invisible characters, collapse whitespace, and rewrite 1.0 as 1.
    """
    if " " in text or not text.isprintable():
        visible = "".join(char for char in text if char.isspace() or unicodedata.category(char) not in ("Cc", "Cf"))
        text = " ".join(visible.split())
    if not text.isascii():
        return unicodedata.normalize("NFC", text)
    match = _INTEGRAL_FLOAT_PATTERN.fullmatch(text)
    return match[1] if match else text


def normalize_zero_padded_label(text: str) -> str:
    """Return a class or category name without leading zeros if it is an integer, so that 01 matches 1.

    Whitespace and Unicode are normalized too.
    """
    key = normalize_label(text)
    return (key.lstrip("0") or "0") if key.isdecimal() else key


def parse_boolean_literal(text: str) -> bool | None:
    """Return the truth value of a literal such as yes, F or 1, or None for any other text."""
    return BOOLEAN_LITERALS.get(normalize_label(text).lower())


def normalize_label_case(text: str) -> str:
    """Return a class or category name case-folded and without trailing periods, so that "Yes." matches "yes".

    Names of one or two characters keep their case and periods.
    """
    folded = unicodedata.normalize("NFKC", normalize_label(text)).casefold().rstrip(".")
    return folded if len(folded) > 2 else normalize_label(text)


def get_label_sort_key(text: str) -> tuple[bool, float, str]:
    """Return the sort key of a class or category name: numbers first, by value, then non-numeric text by code point."""
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    return (False, number, text) if math.isfinite(number) else (True, 0, text)


def get_natural_sort_key(name: str) -> tuple[str, str]:
    """Return the sort key for feature names: case-insensitive, with x2 before x10."""
    return _DIGITS_PATTERN.sub(lambda digits: digits[0].zfill(12), name.casefold()), name
