"""Tokenize texts, and count their hashed terms: words, word bigrams, entire texts and character n-grams.

A token is a run of letters, marks and digits, or a single other character: a symbol, or a character of a script
without spaces such as Chinese. Model files store the hashes, so nothing that determines them may change.
Only NumPy is used, because polars cannot run in a forked worker.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
lazy from scipy.sparse import csc_array

from fecli.core.arrays import Ints
from fecli.core.hashing import GOLDEN_RATIO_MULTIPLIER, HashArray, mix_bits

MAX_TEXT_LENGTH = 20_000
"""Only this many characters of a text are read."""
_CHUNK_LENGTH = 1 << 18
"""The number of characters that are tokenized at a time."""
_NGRAM_LENGTHS = (3, 4)
_SEPARATOR, _WORD_CHARACTER, _SINGLE_CHARACTER = range(3)
_POLYNOMIAL_BASE = 0xD6E8FEB86659FD93
"""Odd, so that it has an inverse modulo 2 ** 64."""
_WORD_START_SALT = 1 << 40
_WORD_END_SALT = 1 << 41
_ENTIRE_TEXT_SALT = 1 << 42
_HASH_BITS = np.uint64(32)
_LOW_BITS = np.uint64(0xFFFFFFFF)


@dataclass(frozen=True, eq=False)
class TermCounts:
    """The terms of some texts, identified by ascending 32-bit hashes. The matrices are SciPy sparse arrays.

    The character n-grams of a text are those of its words, so `term_counts @ term_ngrams` would count them.
    """

    term_hashes: Ints
    term_counts: Any
    """Shape (text_count, term_count), in CSC format. A term is a word, a word bigram or an entire text."""
    ngram_hashes: Ints
    term_ngrams: Any
    """Shape (term_count, ngram_count): 1 where a term is a word that contains the character n-gram."""


def count_terms(texts: Sequence[str]) -> TermCounts:
    """Count the terms of each of the one or more `texts`, ignoring letter case and Unicode compatibility forms."""
    chunks = list(_iter_chunks(texts))
    term_occurrences = np.concatenate([chunk.term_occurrences for chunk in chunks])
    term_hashes, term_counts = _count_pairs(term_occurrences, len(texts))
    ngram_occurrences = np.concatenate([chunk.ngram_occurrences for chunk in chunks])
    word_hashes = (ngram_occurrences & _LOW_BITS).astype(np.int64)
    word_indices = np.searchsorted(term_hashes, word_hashes)
    ngram_hashes, term_ngrams = _count_pairs(_pack(ngram_occurrences >> _HASH_BITS, word_indices), len(term_hashes))
    term_ngrams.data[:] = 1  # A word occurs in several chunks.
    return TermCounts(term_hashes, term_counts, ngram_hashes, term_ngrams)


@dataclass(frozen=True, eq=False)
class _ChunkTerms:
    """The terms of consecutive texts, as pairs of 32-bit integers that `_pack` has joined."""

    term_occurrences: HashArray
    """(term hash, text index) for every occurrence of a term."""
    ngram_occurrences: HashArray
    """(n-gram hash, word hash) for the character n-grams of every distinct word."""


def _iter_chunks(texts: Sequence[str]) -> Iterator[_ChunkTerms]:
    """Normalize `texts`, and yield the terms of about `_CHUNK_LENGTH` characters at a time."""
    chunk = []
    chunk_length = 0
    for text_count, text in enumerate(texts, 1):
        chunk.append(unicodedata.normalize("NFKC", text[:MAX_TEXT_LENGTH]).casefold())
        chunk_length += len(chunk[-1])
        if chunk_length >= _CHUNK_LENGTH or text_count == len(texts):
            yield _tokenize_chunk(chunk, text_count - len(chunk))
            chunk = []
            chunk_length = 0


def _tokenize_chunk(texts: list[str], first_text_index: int) -> _ChunkTerms:
    """Return the terms of the normalized `texts`, which are numbered from `first_text_index`."""
    code_points = np.frombuffer(" ".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.intp)
    text_lengths = np.fromiter(map(len, texts), np.intp, len(texts))
    text_stops = np.cumsum(text_lengths + 1) - 1
    hasher = _SubstringHasher(code_points)
    starts, stops = _find_tokens(code_points)
    token_counts = np.diff(np.searchsorted(starts, text_stops), prepend=0)
    text_indices = np.arange(len(texts)) + first_text_index
    token_texts = np.repeat(text_indices, token_counts)
    token_hashes = hasher.hash_substrings(starts, stops)
    word_hashes = token_hashes >> _HASH_BITS

    is_bigram = token_texts[1:] == token_texts[:-1]
    bigram_hashes = mix_bits(token_hashes[:-1] * GOLDEN_RATIO_MULTIPLIER + token_hashes[1:]) >> _HASH_BITS
    text_hashes = hasher.hash_substrings(text_stops - text_lengths, text_stops, _ENTIRE_TEXT_SALT) >> _HASH_BITS
    term_occurrences = [
        _pack(word_hashes, token_texts),
        _pack(bigram_hashes, token_texts[1:])[is_bigram],
        _pack(text_hashes, text_indices),
    ]

    sorted_tokens = np.sort(_pack(word_hashes, np.arange(len(starts))))
    first_occurrences = sorted_tokens[_find_run_starts(sorted_tokens >> _HASH_BITS)]
    distinct = (first_occurrences & _LOW_BITS).astype(np.intp)
    ngram_occurrences = [
        _hash_ngrams(hasher, starts[distinct], stops[distinct], word_hashes[distinct], length)
        for length in _NGRAM_LENGTHS
    ]
    return _ChunkTerms(np.concatenate(term_occurrences), np.concatenate(ngram_occurrences))


class _SubstringHasher:
    """Hashes any substring of one string in constant time, from the prefix sums of a polynomial hash."""

    def __init__(self, code_points: Ints) -> None:
        powers, self._inverse_powers = _compute_powers(len(code_points).bit_length())
        self._prefix_sums = np.zeros(len(code_points) + 1, np.uint64)
        summands = code_points.astype(np.uint64) * powers[: len(code_points)]
        np.cumsum(summands, out=self._prefix_sums[1:])

    def hash_substrings(self, starts: Ints, stops: Ints, salts: Ints | int = 0) -> HashArray:
        """Return a 64-bit hash of each substring `starts[i]:stops[i]`, which depends on its characters and its salt."""
        sums: HashArray = self._prefix_sums.take(stops) - self._prefix_sums.take(starts)
        sums *= self._inverse_powers.take(starts)
        sums += np.asarray(salts, np.uint64)
        return mix_bits(sums)


@cache
def _compute_powers(bit_length: int) -> tuple[HashArray, HashArray]:
    """Return the first 2 ** `bit_length` powers of `_POLYNOMIAL_BASE` and of its inverse, modulo 2 ** 64."""
    bases = np.full(1 << bit_length, _POLYNOMIAL_BASE, np.uint64)
    inverse_bases = np.full(1 << bit_length, pow(_POLYNOMIAL_BASE, -1, 1 << 64), np.uint64)
    return np.cumprod(bases, dtype=np.uint64), np.cumprod(inverse_bases, dtype=np.uint64)


def _find_tokens(code_points: Ints) -> tuple[Ints, Ints]:
    """Return the start and stop offset of each token in the string `code_points`."""
    kind_by_code_point = np.bincount(code_points)
    distinct = np.flatnonzero(kind_by_code_point)
    kind_by_code_point[distinct] = list(map(_classify_character, distinct.tolist()))
    kinds = kind_by_code_point.astype(np.int8).take(code_points)
    is_word = np.pad(kinds == _WORD_CHARACTER, 1)
    is_inside_word = is_word[:-1] & is_word[1:]  # for each boundary between characters
    is_token = kinds != _SEPARATOR
    return np.flatnonzero(is_token & ~is_inside_word[:-1]), np.flatnonzero(is_token & ~is_inside_word[1:]) + 1


@cache
def _classify_character(code_point: int) -> int:
    """Return whether a character separates tokens, is part of a word, or is a token by itself."""
    character = chr(code_point)
    if character.isspace():
        return _SEPARATOR
    is_alphanumeric = unicodedata.category(character)[0] in "LMN"
    is_wide = unicodedata.east_asian_width(character) == "W"
    return _WORD_CHARACTER if is_alphanumeric and not is_wide else _SINGLE_CHARACTER


def _hash_ngrams(hasher: _SubstringHasher, starts: Ints, stops: Ints, word_hashes: HashArray, length: int) -> HashArray:
    """Return the packed (n-gram hash, word hash) of each n-gram of `length` in the words `starts[i]:stops[i]`.

    The start and the end of a word each count as a character.
    """
    ngram_counts = np.maximum(stops - starts + 3 - length, 0)
    word_indices = np.repeat(np.arange(len(starts)), ngram_counts)
    offsets = np.arange(len(word_indices)) - np.repeat(np.cumsum(ngram_counts) - ngram_counts, ngram_counts)
    word_starts = starts[word_indices]
    word_stops = stops[word_indices]
    ngram_starts = word_starts - 1 + offsets
    ngram_stops = ngram_starts + length
    salts = _WORD_START_SALT * (ngram_starts < word_starts) + _WORD_END_SALT * (ngram_stops > word_stops)
    hashes = hasher.hash_substrings(np.maximum(ngram_starts, word_starts), np.minimum(ngram_stops, word_stops), salts)
    return _pack(hashes >> _HASH_BITS, word_hashes[word_indices])


def _pack(high: HashArray, low: HashArray | Ints) -> HashArray:
    """Join two arrays of 32-bit values, so that one sort orders the pairs by `high` and then by `low`."""
    return (high << _HASH_BITS) | low.astype(np.uint64)


def _find_run_starts(values: HashArray) -> Ints:
    """Return the index at which each run of equal `values` starts."""
    is_start = np.ones(len(values), bool)
    is_start[1:] = values[1:] != values[:-1]
    return np.flatnonzero(is_start)


def _count_pairs(pairs: HashArray, row_count: int) -> tuple[Ints, Any]:
    """Sort the packed (hash, row index) `pairs` in place, and count them.

    Return the distinct hashes, and the counts as a CSC matrix of shape (`row_count`, hash_count).
    """
    pairs.sort()
    pair_starts = _find_run_starts(pairs)
    counts = np.diff(pair_starts, append=len(pairs)).astype(np.float32)
    pairs = pairs[pair_starts]
    hashes = pairs >> _HASH_BITS
    column_starts = _find_run_starts(hashes)
    row_indices = (pairs & _LOW_BITS).astype(np.int32)
    column_bounds = np.append(column_starts, len(pairs)).astype(np.int32)
    matrix = csc_array((counts, row_indices, column_bounds), shape=(row_count, len(column_starts)))
    return hashes[column_starts].astype(np.int64), matrix
