import numpy as np
import pytest
from scipy import stats

from fecli.splitting.row_keys import compute_key_limits, compute_row_keys, draw_smallest_keys, get_key_seed


def test_draw_equals_sorting_all_keys():
    strata = np.random.default_rng(0).choice([-1, 0, 1, 2], 100_000, p=[0.1, 0.8, 0.0999, 0.0001])
    counts = np.array([800, 100, 1])
    keys = compute_row_keys(np.arange(len(strata)), get_key_seed(np.random.default_rng(1)))
    order = np.argsort(keys)
    expected = np.concatenate([order[strata[order] == stratum][:count] for stratum, count in enumerate(counts)])
    assert np.array_equal(draw_smallest_keys(strata, counts, np.random.default_rng(1)), np.sort(expected))


def test_draw_is_uniform_within_stratum():
    strata = np.tile([0, 0, 1, -1], 6)
    draws = [draw_smallest_keys(strata, np.array([3, 3]), np.random.default_rng(seed)) for seed in range(1000)]
    frequencies = np.bincount(np.concatenate(draws), minlength=len(strata)) / len(draws)
    assert frequencies == pytest.approx(np.tile([0.25, 0.25, 0.5, 0], 6), abs=0.06)


@pytest.mark.parametrize(("count", "size"), [(1, 1000), (50, 10**4), (10**5, 10**7)])
def test_key_limit_fails_with_negligible_probability(count, size):
    assert stats.binom.cdf(count - 1, size, compute_key_limits(count, size)) < 1e-13
