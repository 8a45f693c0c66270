"""Recency weights, with which the older training rows of a time-ordered table count less."""

from dataclasses import replace

import numpy as np

from fecli.data.dataset import UNLABELED, Dataset

_MAX_HALVINGS = 30
"""Older rows keep the weight 2 ** -30, so that no class disappears from the training rows."""


def apply_half_life(dataset: Dataset) -> Dataset:
    """Return `dataset` with the weight of each training row halved per `dataset.half_life` of its age.

    Ages count back from the latest training row, and the new weights have a mean of 1. Other rows keep their weights.
    The result has no half-life, so that it is applied once.
    """
    if dataset.half_life is None:
        return dataset
    assert dataset.times is not None
    is_training_row = dataset.train_strata != UNLABELED
    times = dataset.times[is_training_row]
    ages = times.max() - times
    half_life = dataset.half_life.resolve_length(float(ages.max())) or 1
    halvings = np.minimum(ages / half_life, _MAX_HALVINGS)
    training_weights = dataset.row_weights[is_training_row] * np.exp2(-halvings)
    weights = dataset.row_weights.copy()
    weights[is_training_row] = training_weights / training_weights.mean()
    return replace(dataset, weights=weights, half_life=None)
