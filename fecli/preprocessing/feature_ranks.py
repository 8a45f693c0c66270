"""Replace numeric features with their ranks, for tree models that are used on one dataset only."""

from dataclasses import replace

import numpy as np

from fecli.core.arrays import Floats
from fecli.data.dataset import Dataset
from fecli.runtime.thread_pool import map_in_threads


def rank_numeric_features(dataset: Dataset) -> Dataset:
    """Return `dataset` with each numeric value replaced by its dense rank in its column, from 1. NaN is kept.

    LightGBM bins negative and positive values separately, so its trees depend on a feature's offset. On ranks they
    depend on neither offset nor unit. A sparse dataset is returned unchanged.
    """
    values = dataset.values
    if not isinstance(values, np.ndarray):
        return dataset
    ranks: Floats = np.empty(values.shape, np.float32 if len(values) < 1 << 24 else float)  # exact in either type

    def rank_column(column_index: int) -> None:
        """Fill one column of `ranks`. Category codes are copied."""
        column = np.ascontiguousarray(values[:, column_index])
        if not dataset.schema.category_counts[column_index]:
            column = np.where(np.isnan(column), np.nan, np.unique(column, return_inverse=True)[1] + 1)
        ranks[:, column_index] = column

    list(map_in_threads(rank_column, range(values.shape[1])))
    return replace(dataset, values=ranks)
