"""Stratified random sampling without replacement.

Of m requested rows, class c gets m · n_c / n, rounded by largest remainder. Every class gets at least one row if m
allows it. A regression target is stratified by its quantile bins.
"""

from dataclasses import dataclass

from fecli.core.arrays import Ints
from fecli.data.dataset import Dataset
from fecli.samplers.base import TargetOnlySampler
from fecli.splitting.stratification import group_indices_by_class


@dataclass(frozen=True)
class Stratified(TargetOnlySampler):
    """Random sample that preserves class proportions."""

    def group_rows(self, dataset: Dataset) -> list[Ints]:
        """Return the row indices of each class."""
        return group_indices_by_class(dataset.strata)
