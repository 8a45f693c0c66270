"""Simple random sampling without replacement: all subsets of the requested size are equally likely."""

from dataclasses import dataclass

import numpy as np

from fecli.core.arrays import Ints
from fecli.data.dataset import Dataset
from fecli.samplers.base import TargetOnlySampler


@dataclass(frozen=True)
class Random(TargetOnlySampler):
    """Simple random sample; ignores the classes."""

    def group_rows(self, dataset: Dataset) -> list[Ints]:
        """Return one stratum of all rows."""
        return [np.arange(len(dataset))]

    def draw_by_keys(self, strata: Ints, row_count: int, rng: np.random.Generator) -> Ints:
        """Return the ascending indices of the `row_count` rows with the smallest keys. Stratum −1 is omitted."""
        return super().draw_by_keys(np.minimum(strata, 0), row_count, rng)
