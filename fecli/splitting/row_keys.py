"""Sample by random keys: each row has a key that depends on its index alone, and the smallest keys are drawn.

Only rows with small keys can be drawn, so a single pass over a table can discard the others before it knows the
row count.
"""

import numpy as np

from fecli.core.arrays import Floats, Ints
from fecli.core.hashing import GOLDEN_RATIO_MULTIPLIER, mix_bits
from fecli.data.dataset import count_stratum_rows

MAX_SHUFFLED_ROWS = 20_000
"""`random` and `stratified` shuffle up to this many rows, and sample more rows by their keys."""
_CHUNK_ROW_COUNT = 1 << 15
_KEY_BITS = 53
"""The precision of a float."""
_LOG_FAILURE_ODDS = 30
"""A key limit is too low with a probability below exp(−30), which is 1e-13."""


def get_key_seed(rng: np.random.Generator) -> int:
    """Return the seed of the row keys of `rng`. It does not depend on how many numbers `rng` has generated."""
    return int(rng.bit_generator.seed_seq.generate_state(1, np.uint64)[0])


def compute_row_keys(row_indices: Ints, key_seed: int) -> Floats:
    """Return a uniform random key in [0, 1) for each of `row_indices`: that element of a SplitMix64 sequence."""
    bits = mix_bits(row_indices.astype(np.uint64) * GOLDEN_RATIO_MULTIPLIER + np.uint64(key_seed))
    bits >>= np.uint64(64 - _KEY_BITS)
    keys: Floats = bits.view(np.int64) * 2.0**-_KEY_BITS
    return keys


def compute_key_limits(sample_counts: Floats | Ints | int, sizes: Ints | int) -> Floats:
    """Return limits below which the `sample_counts` smallest of `sizes` keys lie, by the Chernoff bound.

    For a constant sampling rate, a limit falls as the size grows. So a limit for part of a class holds for all of it.
    """
    margin = _LOG_FAILURE_ODDS + np.sqrt(_LOG_FAILURE_ODDS * (_LOG_FAILURE_ODDS + 2.0 * sample_counts))
    limits: Floats = (sample_counts + margin) / np.maximum(sizes, 1)
    return limits


def draw_smallest_keys(strata: Ints, sample_counts: Ints, rng: np.random.Generator) -> Ints:
    """Draw `sample_counts[i]` random rows of each stratum i, and return their indices in ascending order.

    `strata` has the stratum of each row, or −1 to omit it. No array over all rows is allocated.
    """
    key_seed = get_key_seed(rng)
    limits = compute_key_limits(sample_counts, count_stratum_rows(strata, len(sample_counts)))
    limits = np.append(limits, 0)  # for stratum −1
    parts = []
    for start in range(0, len(strata), _CHUNK_ROW_COUNT):
        chunk_strata = strata[start : start + _CHUNK_ROW_COUNT]
        keys = compute_row_keys(np.arange(start, start + len(chunk_strata)), key_seed)
        parts.append(start + np.flatnonzero(keys < limits.take(chunk_strata)))
    candidates = np.concatenate(parts)
    candidates = candidates[np.argsort(compute_row_keys(candidates, key_seed))]
    candidates = candidates[np.argsort(strata[candidates], kind="stable")]
    candidate_strata = strata[candidates]
    ranks = np.arange(len(candidates)) - np.searchsorted(candidate_strata, candidate_strata)
    return np.sort(candidates[ranks < sample_counts[candidate_strata]])
