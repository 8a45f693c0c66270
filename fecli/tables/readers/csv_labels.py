"""Read a CSV column of few distinct values, such as classes, by decoding each distinct field only once."""

import numpy as np
import polars as pl

from fecli.core.arrays import Ints
from fecli.core.hashing import GOLDEN_RATIO_MULTIPLIER, HashArray, mix_bits
from fecli.tables.table_reader import DictionaryColumn

_WORD_BYTES = 8
_MAX_FIELD_BYTES = 64
_MASK_BY_BYTE_COUNT = np.array([(1 << 8 * count) - 1 for count in range(_WORD_BYTES + 1)], np.uint64)
_PROBE_ROW_COUNT = 256
_MAX_PROBE_DISTINCT_COUNT = 200
"""With more distinct values among the first rows, parsing the text with polars is faster."""


def encode_fields(text: bytes, starts: Ints, stops: Ints, quote: str) -> DictionaryColumn | None:
    """Return the values of the fields `text[start:stop]`, or None if they are long or mostly distinct.

    The quoting must follow RFC 4180.
    """
    lengths = stops - starts
    if lengths.max() > _MAX_FIELD_BYTES or len(text) < _WORD_BYTES:
        return None
    keys = _hash_fields(text, starts, lengths)
    if len(set(keys[:_PROBE_ROW_COUNT].tolist())) > _MAX_PROBE_DISTINCT_COUNT:
        return None
    sorted_keys = np.sort(keys)  # This is 15 times as fast as `np.unique`, which hashes.
    distinct_keys = sorted_keys[np.append(True, sorted_keys[1:] != sorted_keys[:-1])]
    codes = np.searchsorted(distinct_keys, keys)
    example_rows = np.empty(len(distinct_keys), np.intp)
    example_rows[codes] = np.arange(len(codes))
    spans = zip(starts[example_rows].tolist(), stops[example_rows].tolist(), strict=True)
    values = [_decode_field(text[start:stop], quote) for start, stop in spans]
    return DictionaryColumn(pl.Series(values, dtype=pl.String), codes.astype(np.min_scalar_type(len(values))))


def _hash_fields(text: bytes, starts: Ints, lengths: Ints) -> HashArray:
    """Return a 64-bit hash of each field of `text`, which is read as words of 8 bytes at any byte offset."""
    words = np.ndarray(len(text) - _WORD_BYTES + 1, "<u8", text, strides=(1,))
    hashes = lengths.astype(np.uint64) * GOLDEN_RATIO_MULTIPLIER
    for offset in range(0, int(lengths.max()), _WORD_BYTES):
        offsets = starts + offset
        field_words = words[np.minimum(offsets, len(words) - 1)]
        first_clipped = np.searchsorted(offsets, len(words))
        field_words[first_clipped:] >>= (8 * (offsets[first_clipped:] - len(words) + 1)).astype(np.uint64)
        field_words &= _MASK_BY_BYTE_COUNT.take(lengths - offset, mode="clip")
        hashes = (mix_bits(hashes) if offset else hashes) ^ field_words
    return hashes


def _decode_field(field: bytes, quote: str) -> str | None:
    """Return the value of `field` as polars would: without its quoting, and None if it is empty and unquoted."""
    value = field.decode()
    return value[1:-1].replace(2 * quote, quote) if value.startswith(quote) else value or None
