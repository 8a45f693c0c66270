"""Independent random streams that are derived from one seed."""

import zlib
from enum import Enum

import numpy as np


class RandomStream(Enum):
    """What a stream is used for. The values are hashed into the seed: changing one changes every seeded result."""

    SPLIT = "split"
    SAMPLER = "sample"
    CANDIDATE_POOL = "pool"
    FEATURE_SELECTION = "select"
    FEATURE_NOISE = "noise"
    LABEL_NOISE = "label noise"
    ALPHA_SEARCH = "alpha"
    NEIGHBOR_COUNT_SEARCH = "k"
    CALIBRATION = "calibrate"
    THRESHOLD = "threshold"
    VALIDATION = "validation"


def create_rng(seed: int, run_index: int, stream: RandomStream) -> np.random.Generator:
    """Return a random generator determined by `seed`, the experiment repetition `run_index`, and `stream`.

    `stream` names the purpose, such as splitting or sampling. Different arguments give independent generators.
    """
    return np.random.default_rng([seed, run_index, zlib.crc32(stream.value.encode())])
