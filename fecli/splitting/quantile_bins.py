"""Quantile bins that serve as the classes of a regression target, and winsorization of its outliers."""

from dataclasses import replace

import numpy as np

from fecli.core.arrays import Floats, Ints, get_weighted_spaced_indices
from fecli.core.sample_weights import get_row_counts
from fecli.data.dataset import UNLABELED, Dataset

_MAX_BIN_COUNT = 10
_MIN_ROWS_PER_BIN = 15
_MAX_QUANTILE_SAMPLE_SIZE = 100_000
_TAIL_QUANTILE = 0.01
_OUTLIER_MARGIN = 0.5
"""An outlier lies beyond a tail quantile by more than this fraction of the range between the two tail quantiles."""


def compute_quantile_bins(targets: Floats, weights: Floats | None = None) -> Ints:
    """Assign each regression target to one of up to 10 bins of about equal size, numbered from the lowest.

    Equal values are in the same bin. Bin indices start at 0, and a missing value (NaN) gets `UNLABELED` (−1).
    Sample `weights` apply only if they are row counts.
    """
    is_missing = np.isnan(targets)
    known_targets = targets[~is_missing] if is_missing.any() else targets
    bins = np.zeros(len(targets), np.int16)
    if len(known_targets):
        row_counts = None if weights is None else get_row_counts(weights[~is_missing])
        sample_indices = get_weighted_spaced_indices(len(known_targets), _MAX_QUANTILE_SAMPLE_SIZE, row_counts)
        sample = np.sort(known_targets[sample_indices])
        bin_count = int(np.clip(len(sample) // _MIN_ROWS_PER_BIN, 2, _MAX_BIN_COUNT))
        edges = np.unique(sample[np.arange(1, bin_count) * len(sample) // bin_count])
        min_target = known_targets.min()
        edges = edges[edges > min_target]
        if not len(edges):  # nearly all values equal the minimum, and the sample may have none of the others
            edges = np.sort(known_targets[known_targets > min_target])[:1]
        for edge in edges:
            bins += targets >= edge
    bins[is_missing] = UNLABELED
    return bins


def get_bin_names(bins: Ints) -> tuple[str, ...]:
    """Return the class names "1", "2", ... for the zero-based quantile `bins` of a regression target."""
    return tuple(str(number) for number in range(1, max(int(bins.max()), 0) + 2))


def refit_quantile_bins(dataset: Dataset) -> Dataset:
    """Recompute the quantile bins of a regression target from `dataset` alone, so that test rows cannot leak into them.

    A classification dataset is returned unchanged.
    """
    if dataset.regression_targets is None:
        return dataset
    bins = compute_quantile_bins(dataset.regression_targets, dataset.weights).astype(np.intp)
    return replace(dataset, strata=bins, schema=replace(dataset.schema, classes=get_bin_names(bins)))


def winsorize_target(dataset: Dataset) -> Dataset:
    """Return `dataset` with the outliers of its regression target clipped. A classification dataset is unchanged.

    The limits are the 1st and 99th percentiles, each extended by half the distance between them. Sample weights apply
    only if they are row counts.
    """
    if dataset.regression_targets is None:
        return dataset
    targets = dataset.regression_targets
    if (row_counts := get_row_counts(dataset.weights)) is not None:
        targets = np.repeat(targets, row_counts.astype(np.intp))
    low, high = np.quantile(targets, [_TAIL_QUANTILE, 1 - _TAIL_QUANTILE])
    margin = _OUTLIER_MARGIN * (high - low) or np.inf
    return replace(dataset, regression_targets=dataset.regression_targets.clip(low - margin, high + margin))
