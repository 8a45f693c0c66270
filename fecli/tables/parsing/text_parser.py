"""Convert a column of text to Python strings, and to hashes that stand for it in the feature matrix."""

from hashlib import blake2b

import numpy as np
import polars as pl

from fecli.core.arrays import Floats, Strings
from fecli.tables.parsing.number_parser import NumberParser

_HASH_BYTES = 6
"""A float64 holds this many bytes exactly."""


def parse_texts(cells: pl.Series, number_parser: NumberParser) -> Strings:
    """Return the strings `cells` without surrounding whitespace, and with "" for each missing value."""
    cells = cells.str.strip_chars()
    is_missing = cells.is_in(list(number_parser.text_missing_markers))
    return np.asarray(cells.set(is_missing, "").fill_null("").to_numpy())


def hash_texts(texts: Strings) -> Floats:
    """Return a number from 0 to 1 for each of `texts` that is equal only for equal texts, or NaN for "".

    Row hashes, and so the checks for duplicates and train/test overlap, see a text through this number. Line endings
    and other whitespace are ignored, because they differ between file formats.
    """
    digests = [blake2b(b" ".join(text.encode().split()), digest_size=8).digest() for text in texts.tolist()]
    integers = np.frombuffer(b"".join(digests), "<u8") % (1 << 8 * _HASH_BYTES)
    hashes: Floats = integers / (1 << 8 * _HASH_BYTES)
    hashes[texts == ""] = np.nan
    return hashes
