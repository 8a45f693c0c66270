"""Feature noise and label noise for training rows, to measure how robust a method is."""

from dataclasses import replace

import numpy as np

from fecli.data.dataset import Dataset, to_dense
from fecli.preprocessing.feature_encoding import compute_mean_and_std


def add_feature_noise(dataset: Dataset, noise_level: float, rng: np.random.Generator) -> Dataset:
    """Add Gaussian noise of `noise_level` standard deviations to each numeric column.

    A categorical value is resampled from its column with probability noise_level² / (1 + noise_level²), which is
    the fraction of a noisy numeric column's variance that comes from the noise.
    """
    values = to_dense(dataset.values)
    noisy_values = values + noise_level * compute_mean_and_std(values)[1] * rng.standard_normal(values.shape)
    categorical_indices = np.flatnonzero(dataset.schema.category_counts)
    codes = values[:, categorical_indices]
    is_resampled = rng.random(codes.shape) < noise_level**2 / (1 + noise_level**2)
    noisy_values[:, categorical_indices] = np.where(is_resampled, rng.permuted(codes, axis=0), codes)
    return replace(dataset, values=noisy_values)


def add_label_noise(dataset: Dataset, fraction: float, rng: np.random.Generator) -> Dataset:
    """Return `dataset` with a random `fraction` (0 to 1) of its rows relabeled, each to a random other class."""
    classes, labels = np.unique(dataset.strata, return_inverse=True)
    if len(classes) > 1:
        row_indices = rng.choice(len(labels), int(fraction * len(labels) + 0.5), replace=False)
        labels[row_indices] = (labels[row_indices] + rng.integers(1, len(classes), len(row_indices))) % len(classes)
    return replace(dataset, strata=classes[labels])
