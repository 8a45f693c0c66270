"""Sets of byte offsets in a text, stored as one bit per byte, so that each operation handles 64 bytes at a time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fecli.core.arrays import Bools, Ints

_WORD_BITS = 64
_WORD_TYPE = np.dtype("<u8")
_BITS_BY_BYTE = np.unpackbits(np.arange(256, dtype=np.uint8)[:, np.newaxis], axis=1, bitorder="little")
_POSITION_BY_BYTE_AND_RANK = np.argsort(_BITS_BY_BYTE == 0, axis=1, kind="stable").ravel()
"""Entry 8 × byte + k is the position of the byte's k-th set bit."""


@dataclass(frozen=True, eq=False)
class BitMask:
    """Offset i is in the set if bit i % 64 of `words[i // 64]` is 1. There is a bit for the end of the text too."""

    words: NDArray[np.uint64]

    @classmethod
    def from_booleans(cls, is_set: Bools) -> BitMask:
        """Return the offsets at which `is_set` is True."""
        return cls.find_byte(is_set.tobytes(), b"\1")

    @classmethod
    def find_byte(cls, text: bytes, byte: bytes) -> BitMask:
        """Return the offsets in `text` of the single `byte`."""
        is_set = np.empty((len(text) // _WORD_BITS + 1) * _WORD_BITS, bool)  # The padding fills the last word.
        np.equal(np.frombuffer(text, np.uint8), ord(byte), out=is_set[: len(text)])
        is_set[len(text) :] = False
        return cls(np.packbits(is_set, bitorder="little").view(_WORD_TYPE))

    def __or__(self, other: BitMask) -> BitMask:
        return BitMask(self.words | other.words)

    def __and__(self, other: BitMask) -> BitMask:
        return BitMask(self.words & other.words)

    def __sub__(self, other: BitMask) -> BitMask:
        return BitMask(self.words & ~other.words)

    def __bool__(self) -> bool:
        return bool(self.words.max())

    def __invert__(self) -> BitMask:
        return BitMask(~self.words)

    def is_adjacent_to(self, other: BitMask) -> bool:
        """Return whether some offset of this set directly precedes or follows one of `other`."""
        neighbors = self.words << 1
        neighbors |= self.words >> 1
        neighbors[1:] |= self.words[:-1] >> (_WORD_BITS - 1)
        neighbors[:-1] |= self.words[1:] << (_WORD_BITS - 1)
        neighbors &= other.words
        return bool(neighbors.max())

    def fill_between_pairs(self) -> BitMask:
        """Return the offsets that have an odd number of this set's offsets at or before them: a running XOR."""
        words = self.words.copy()
        for shift in (1, 2, 4, 8, 16, 32):
            words ^= words << shift
        ends_inside = np.bitwise_xor.accumulate(words >> (_WORD_BITS - 1))
        words[1:] ^= -ends_inside[:-1]  # The negation turns 1 into a word of all ones.
        return BitMask(words)

    def to_offsets(self) -> Ints:
        """Return all offsets in ascending order."""
        packed = self.words.view(np.uint8)
        byte_indices = np.flatnonzero(packed != 0)
        bit_indices = np.flatnonzero(np.unpackbits(packed[byte_indices], bitorder="little").view(bool))
        offsets: Ints = 8 * byte_indices[bit_indices >> 3] + (bit_indices & 7)
        return offsets

    def contains_offsets(self, offsets: Ints) -> Bools:
        """Return whether each of `offsets` is in the set."""
        is_set: Bools = (self.words.view(np.uint8)[offsets >> 3] >> (offsets & 7)) & 1 == 1
        return is_set

    @cached_property
    def _counts_before_word(self) -> Ints:
        return np.cumulative_sum(np.bitwise_count(self.words), dtype=np.intp, include_initial=True)

    def count_before(self, offsets: Ints) -> Ints:
        """Return how many offsets of the set are smaller than each of `offsets`."""
        word_indices = offsets // _WORD_BITS
        lower_bits = (np.uint64(1) << (offsets & (_WORD_BITS - 1)).astype(np.uint64)) - np.uint64(1)
        counts: Ints = self._counts_before_word[word_indices] + np.bitwise_count(self.words[word_indices] & lower_bits)
        return counts

    def select_offsets(self, first_rank: int, step: int, count: int) -> Ints:
        """Return `to_offsets()[first_rank::step][:count]`, without computing the other offsets."""
        ranks = np.arange(first_rank, first_rank + step * count, step)
        selected_counts = (self._counts_before_word[1:] + (step - 1 - first_rank)) // step  # up to each word's end
        word_indices = np.cumsum(np.bincount(selected_counts, minlength=count)[:count])
        words = self.words[word_indices]
        ranks_in_word = (ranks - self._counts_before_word[word_indices]).astype(np.uint8)
        positions = np.zeros(len(ranks), np.uint8)
        for width in (32, 16, 8):  # A binary search for the byte, which is shifted to the low end of the word.
            lower_counts = np.bitwise_count(words & ((1 << width) - 1))
            is_upper = ranks_in_word >= lower_counts
            shifts = is_upper * np.uint8(width)
            ranks_in_word -= is_upper * lower_counts
            positions += shifts
            words >>= shifts
        table_indices = 8 * (words & 0xFF).astype(np.intp) + ranks_in_word
        offsets: Ints = _WORD_BITS * word_indices + positions + _POSITION_BY_BYTE_AND_RANK[table_indices]
        return offsets
