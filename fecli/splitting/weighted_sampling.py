"""Sample distinct rows in proportion to their sample weights, and draw bounded subsets that keep rare classes."""

import numpy as np

from fecli.core.arrays import Floats, Ints, group_indices_by_label
from fecli.data.dataset import Dataset, count_stratum_rows
from fecli.splitting.row_keys import draw_smallest_keys
from fecli.splitting.stratification import (
    allocate_largest_remainder,
    allocate_stratum_counts,
    compute_inclusion_probabilities,
)

MIN_CLASS_ROWS = 500
"""A bounded subset has at least this many rows of each class, or all of them."""
_MAX_OVERSAMPLED_FRACTION = 0.25
"""`MIN_CLASS_ROWS` is lowered until the minimums of all classes sum to at most this fraction of the subset."""
_EXPECTED_COUNT_RESOLUTION = 1000


def get_unequal_weights(dataset: Dataset) -> Floats | None:
    """Return the sample weights of `dataset`, or None if it has none or all of its nonzero weights are equal."""
    weights = dataset.weights
    if weights is None or weights.max() == weights.min(where=weights > 0, initial=np.inf):
        return None
    return weights


def round_expected_counts(
    expected_counts: Floats, sizes: Ints, total: int, tie_break_order: Ints, at_least_one: bool = False
) -> Ints:
    """Round the strata's `expected_counts` to integers that sum to `total` and do not exceed their row counts `sizes`.

    `tie_break_order` and `at_least_one` are as in `allocate_largest_remainder`.
    """
    proportions = np.ceil(expected_counts * _EXPECTED_COUNT_RESOLUTION).astype(np.intp)
    counts = allocate_largest_remainder(proportions, total, tie_break_order, at_least_one)
    for _ in range(int(np.maximum(counts - sizes, 0).sum())):
        counts[np.argmax(counts - sizes)] -= 1
        counts[np.argmin(counts - sizes)] += 1
    return counts


def allocate_by_weight(
    strata: list[Ints], weights: Floats, total: int, rng: np.random.Generator, at_least_one: bool = False
) -> Ints:
    """Divide `total` rows among `strata`, which are arrays of indices into `weights`, by inclusion probability.

    With `at_least_one`, each stratum gets a row if `total` is large enough. `rng` breaks rounding ties.
    """
    sizes = np.array([len(stratum) for stratum in strata])
    if not total:
        return np.zeros_like(sizes)
    probabilities = compute_inclusion_probabilities(weights[np.concatenate(strata)], total)
    expected_counts = np.add.reduceat(probabilities, np.cumsum(sizes) - sizes)
    return round_expected_counts(expected_counts, sizes, total, rng.permutation(len(sizes)), at_least_one)


def draw_by_weight(leaves: list[Ints], weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Draw `count` distinct elements of `leaves`, which are arrays of indices into `weights`, by systematic sampling.

    Inclusion probabilities are proportional to `weights` and capped at 1. Each leaf gets its expected count, rounded.
    """
    row_indices = np.concatenate([rng.permutation(leaf) for leaf in leaves])
    probabilities = compute_inclusion_probabilities(weights[row_indices], count)
    certain: Ints = row_indices[probabilities == 1]
    if len(certain) == count:
        return certain
    is_uncertain = probabilities < 1
    points = rng.random() + np.arange(count - len(certain))
    drawn = np.searchsorted(np.cumsum(probabilities[is_uncertain])[:-1], points, side="right")
    return np.concatenate([certain, row_indices[is_uncertain][drawn]])


def allocate_rare_class_counts(class_sizes: Ints, total: int) -> Ints:
    """Return how many rows of each rare class a subset of `total` rows must have, and 0 for the other classes.

    A class is rare if a subset proportional to the row counts `class_sizes` would have too few of its rows.
    """
    min_count = min(MIN_CLASS_ROWS, int(_MAX_OVERSAMPLED_FRACTION * total / np.count_nonzero(class_sizes)))
    min_counts = np.minimum(class_sizes, min_count)
    return np.where(class_sizes * total < min_counts * class_sizes.sum(), min_counts, 0)


def draw_reweighted_subset(
    strata: Ints, weights: Floats | None, class_counts: Ints, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Draw `class_counts[i]` rows of each stratum i by their `weights`, which may be None. Stratum −1 is omitted.

    Returns the ascending row indices, and their weights divided by their inclusion probabilities. With those, the
    subset represents all rows, whatever `class_counts`.
    """
    if weights is None:
        row_indices = draw_smallest_keys(strata, class_counts, rng)
        inverse_rates = count_stratum_rows(strata, len(class_counts)) / np.maximum(class_counts, 1)
        return row_indices, inverse_rates[strata[row_indices]]
    probabilities = np.zeros(len(strata))
    selected = []
    indices_by_stratum = group_indices_by_label(strata + 1, len(class_counts) + 1)[1:]
    for class_rows, count in zip(indices_by_stratum, class_counts.tolist(), strict=True):
        probabilities[class_rows] = compute_inclusion_probabilities(weights[class_rows], count)
        selected.append(draw_by_weight([class_rows], weights, count, rng))
    row_indices = np.sort(np.concatenate(selected))
    return row_indices, weights[row_indices] / probabilities[row_indices]


def draw_bounded_subset(
    dataset: Dataset, strata: Ints, row_count: int, rng: np.random.Generator
) -> tuple[Ints, Floats | None]:
    """Draw a stratified subset of `row_count` rows that represents `dataset`, with rare classes oversampled.

    `strata` has the stratum of each row, or −1 to omit it. Returns the ascending row indices and their sample weights,
    of mean 1. The weights are None if the rows are a proportional sample that keeps the weights of `dataset`, if any.
    """
    class_sizes = count_stratum_rows(strata, len(dataset.class_counts))
    if row_count >= class_sizes.sum():
        return np.flatnonzero(strata >= 0), None
    rare_counts = allocate_rare_class_counts(class_sizes, row_count)
    common_sizes = np.where(rare_counts, 0, class_sizes)
    class_counts = rare_counts + allocate_stratum_counts(common_sizes, row_count - int(rare_counts.sum()), rng)
    weights = get_unequal_weights(dataset)
    row_indices, subset_weights = draw_reweighted_subset(strata, weights, class_counts, rng)
    is_proportional = (np.abs(class_counts - class_sizes * row_count / class_sizes.sum()) < 1).all()
    return row_indices, None if is_proportional and weights is None else subset_weights / subset_weights.mean()
