"""Hashes of integers, values and rows. Model files store these hashes, so no formula here may change."""

import numpy as np
from numpy.typing import NDArray

from fecli.core.arrays import Floats, Ints, Matrix
from fecli.runtime.thread_pool import stack_batches

type HashArray = NDArray[np.uint64]

GOLDEN_RATIO_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SPLITMIX64_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
"""The shift and the multiplier of each round of the SplitMix64 finalizer."""


def mix_bits(bits: HashArray) -> HashArray:
    """Apply the SplitMix64 finalizer to `bits` in place, and return them. It is a bijection that maps 0 to 0."""
    for shift, multiplier in _SPLITMIX64_ROUNDS:
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(multiplier)
    bits ^= bits >> np.uint64(31)
    return bits


def hash_values(values: Floats, column_indices: Ints) -> HashArray:
    """Return a 64-bit hash of each (value, column index) pair from `values` and the broadcastable `column_indices`.

    Zero hashes to 0, so that sparse and dense rows have equal hash sums.
    """
    canonical_values = values + 0.0  # Turns −0.0 into 0.0.
    canonical_values[np.isnan(canonical_values)] = np.inf
    bits: HashArray = canonical_values.view(np.uint64)
    bits ^= bits >> np.uint64(32)
    bits *= (2 * column_indices + 1).astype(np.uint64) * GOLDEN_RATIO_MULTIPLIER
    return mix_bits(bits)


def compute_row_hashes(values: Matrix) -> HashArray:
    """Return a 64-bit hash of each row of a dense or CSR matrix: the sum of its (value, column index) hashes."""
    if not isinstance(values, np.ndarray):
        cumulative_hashes = np.append(np.uint64(0), np.cumsum(hash_values(values.data, values.indices)))
        row_hashes: HashArray = np.diff(cumulative_hashes[values.indptr])
        return row_hashes
    column_indices = np.arange(values.shape[1])

    def hash_rows(row_slice: slice) -> HashArray:
        return hash_values(values[row_slice], column_indices).sum(axis=1, dtype=np.uint64)

    return stack_batches(hash_rows, len(values), 4 * len(column_indices))
