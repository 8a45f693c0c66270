import numpy as np
from hypothesis import strategies as st

from fecli.registry import SAMPLERS
from fecli.run_config import RunConfig

CLASS_SIZES = st.lists(st.integers(1, 40), min_size=1, max_size=6)


def sample_row_indices(method, dataset, row_count, seed=0):
    draw_sample = SAMPLERS.parse_method(method).prepare_sampling(dataset, RunConfig(), np.random.default_rng(seed))
    return draw_sample(row_count).row_indices


def make_noisy_ring(row_count, seed=0, column_count=4):
    """Return X and y with a circular class boundary in the first two columns, and 10% label noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, column_count)).round(3)
    return X, ((np.hypot(X[:, 0], X[:, 1]) > 1.2) ^ (rng.random(row_count) < 0.1)).astype(int)
