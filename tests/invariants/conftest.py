"""The seeded random number generator from which each invariance test draws its table and its transformation."""

import zlib

import numpy as np
import pytest

from tests.helpers import FUZZ_ROUNDS

EXAMPLE_COUNT = max(1, FUZZ_ROUNDS // 100)
"""Examples per test and method: one by default, and ten with FECLI_FUZZ=1000."""


@pytest.fixture(params=range(EXAMPLE_COUNT))
def rng(request):
    """Return a generator seeded by the test's name, so that each method and example index gets different input."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))
