"""Merge many classes into a few groups of similar ones, since boosting fits one tree per class in each round."""

from dataclasses import replace

import numpy as np

from fecli.data.dataset import Dataset, to_dense
from fecli.splitting.stratification import group_indices_by_class

MAX_BOOSTED_CLASSES = 100
"""The proxy models of a sampler are fitted to at most this many classes."""
_BISECTION_COUNT = 4
_MAX_ROWS_PER_CLASS = 50
_MAX_COLUMNS = 200


def merge_similar_classes(dataset: Dataset) -> Dataset:
    """Return `dataset` with 16 groups as its classes if it has over `MAX_BOOSTED_CLASSES`, and otherwise unchanged.

    The class means are bisected repeatedly, at the median of their first principal component.
    """
    if np.count_nonzero(dataset.class_counts) <= MAX_BOOSTED_CLASSES:
        return dataset
    labels = np.unique(dataset.strata, return_inverse=True)[1]
    class_rows = [rows[:_MAX_ROWS_PER_CLASS] for rows in group_indices_by_class(labels)]
    means = np.array([np.nan_to_num(to_dense(dataset.values[rows][:, :_MAX_COLUMNS])).mean(0) for rows in class_rows])
    ranks = means.argsort(axis=0).argsort(axis=0)
    groups = [np.arange(len(class_rows))]
    for _ in range(_BISECTION_COUNT):
        halves = []
        for group in groups:
            centered = ranks[group] - ranks[group].mean(axis=0)
            component = np.linalg.svd(centered, full_matrices=False).U[:, 0]
            halves += np.array_split(group[component.argsort()], 2)
        groups = halves
    group_by_label = np.zeros(len(class_rows), np.intp)
    for index, group in enumerate(groups):
        group_by_label[group] = index
    schema = replace(dataset.schema, classes=tuple(map(str, range(len(groups)))), positive_index=None)
    return replace(dataset, schema=schema, strata=group_by_label[labels])
