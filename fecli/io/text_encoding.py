"""Turn chunks of encoded bytes into chunks of valid UTF-8, whose boundaries split no character and no CRLF."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator

import numpy as np
lazy import polars as pl

_FIRST_NON_ASCII_BYTE = 0x80
_MAX_CHARACTER_BYTES = 4
_UNFINISHED_END = re.compile(rb"(\r|[\xc0-\xff][\x80-\xbf]*)?\Z")
"""A final CR or multi-byte character, which the next chunk may continue."""


def convert_to_utf8(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """Yield `chunks`, which are in `encoding`, as UTF-8. Raise UnicodeError at an invalid byte."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=False)
    for chunk in chunks:
        yield decoder.decode(chunk).encode()
    yield decoder.decode(b"", final=True).encode()


def _is_ascii(text: bytes) -> bool:
    """Return `text.isascii()`, but twice as fast, and without blocking other threads."""
    return bool(np.frombuffer(text, np.uint8).max(initial=0) < _FIRST_NON_ASCII_BYTE)


def validate_utf8(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the bytes that `convert_to_utf8(chunks, "utf-8")` does. polars validates them several times as fast."""
    unfinished_end = b""
    for chunk in chunks:
        text = unfinished_end + chunk
        match = _UNFINISHED_END.search(text, len(text) - _MAX_CHARACTER_BYTES)
        assert match is not None
        unfinished_end = match[0]
        text = text[: match.start()]
        if not _is_ascii(text):
            try:
                pl.Series([text]).cast(pl.String)
            except pl.exceptions.ComputeError:
                text.decode()  # raises the error with its position
        yield text
    yield unfinished_end.decode().encode()
