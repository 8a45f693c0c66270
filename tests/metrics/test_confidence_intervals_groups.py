"""Effective sample size of grouped rows."""

from dataclasses import replace

import numpy as np

from fecli.metrics.confidence_intervals import compute_subset_effective_sizes
from tests.helpers import make_blobs, make_dataset


def test_effective_sample_size_counts_each_group_once():
    dataset = replace(make_dataset(*make_blobs((40, 40))), groups=np.arange(80) // 8)
    assert compute_subset_effective_sizes(dataset, np.arange(80))[-1] == 10
