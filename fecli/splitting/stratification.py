"""Stratified sampling: allocate an exact number of rows among classes or other strata, and draw them."""

from collections.abc import Callable

import numpy as np

from fecli.core.arrays import Floats, Ints, group_indices_by_label

type IndexSampler = Callable[[int], Ints]
"""A function that takes a sample size and returns exactly that many distinct row indices, ascending."""


def group_indices_by_class(labels: Ints) -> list[Ints]:
    """Return the row indices of each class that occurs in `labels`. Unlabeled rows (−1) are omitted."""
    indices_by_label = group_indices_by_label(labels + 1, int(labels.max()) + 2)[1:]
    return [row_indices for row_indices in indices_by_label if len(row_indices)]


def allocate_largest_remainder(sizes: Ints, total: int, tie_break_order: Ints, at_least_one: bool = False) -> Ints:
    """Divide `total` into integer counts proportional to the stratum `sizes`, by the largest remainder method.

    `sizes` has the row count of each stratum, and `tie_break_order` its priority among equal remainders; the lowest
    wins. With `at_least_one`, each stratum allocated 0 takes 1 from the most overallocated stratum that has 2 or more.
    """
    counts, remainders = np.divmod(sizes * total, sizes.sum())
    counts[np.lexsort((tie_break_order, -remainders))[: total - counts.sum()]] += 1
    if at_least_one and not counts.all():
        exact_quotas = sizes * total / sizes.sum()
        for stratum in sorted(np.flatnonzero(counts == 0), key=lambda stratum: -sizes[stratum]):
            if counts.max() < 2:
                break
            donor = np.where(counts > 1, counts - exact_quotas, -np.inf).argmax()
            counts[donor] -= 1
            counts[stratum] = 1
    return counts


def allocate_stratum_counts(sizes: Ints, total: int, rng: np.random.Generator) -> Ints:
    """Return how many of `total` sampled rows to draw from each stratum, in proportion to its row count in `sizes`.

    Each non-empty stratum gets at least one row if `total` is large enough. `rng` breaks rounding ties.
    """
    nonempty = np.flatnonzero(sizes)
    counts = np.zeros(len(sizes), np.intp)
    counts[nonempty] = allocate_largest_remainder(
        sizes[nonempty], total, rng.permutation(len(nonempty)), at_least_one=True
    )
    return counts


def compute_inclusion_probabilities(weights: Floats, sample_size: float, row_counts: Ints | None = None) -> Floats:
    """Return sampling probabilities proportional to `weights` but capped at 1, with expected total `sample_size`.

    If `row_counts` is given, entry i represents `row_counts[i]` rows that each have its weight and probability.
    """
    multiplicities = np.ones(len(weights)) if row_counts is None else row_counts
    is_capped = np.zeros(len(weights), bool)
    while not is_capped.all():
        uncapped_weight = max(float(multiplicities[~is_capped] @ weights[~is_capped]), 1e-300)
        probabilities = weights * (sample_size - multiplicities[is_capped].sum()) / uncapped_weight
        if not (probabilities[~is_capped] >= 1 - 1e-9).any():
            return np.where(is_capped, 1, probabilities)
        is_capped |= probabilities >= 1 - 1e-9
    return np.ones(len(weights))


def create_nested_index_sampler(strata: list[list[Ints]], rng: np.random.Generator) -> IndexSampler:
    """Return a function that maps a sample size to the sorted row indices of a two-level stratified sample.

    `strata[i][j]` holds the row indices of substratum j (such as a kd-tree leaf) of stratum i (such as a class). Rows
    are allocated proportionally among the strata, with at least one each if possible, and then among their substrata.
    `rng` is used only here, so the returned function is deterministic.
    """
    shuffled_strata = [[rng.permutation(leaf) for leaf in leaves] for leaves in strata]
    leaf_sizes = [np.array([len(leaf) for leaf in leaves]) for leaves in strata]
    leaf_tie_breaks = [rng.permutation(len(leaves)) for leaves in strata]
    stratum_sizes = np.array([sizes.sum() for sizes in leaf_sizes])
    stratum_tie_breaks = rng.permutation(len(strata))

    def draw_indices(sample_size: int) -> Ints:
        selected: list[Ints] = []
        counts = allocate_largest_remainder(stratum_sizes, sample_size, stratum_tie_breaks, at_least_one=True)
        for stratum, (leaves, count) in enumerate(zip(shuffled_strata, counts.tolist(), strict=True)):
            if len(leaves) == 1:
                selected.append(leaves[0][:count])
            else:
                leaf_counts = allocate_largest_remainder(leaf_sizes[stratum], count, leaf_tie_breaks[stratum])
                selected += [leaf[:leaf_count] for leaf, leaf_count in zip(leaves, leaf_counts, strict=True)]
        return np.sort(np.concatenate(selected))

    return draw_indices


def create_stratified_index_sampler(labels: Ints, rng: np.random.Generator) -> IndexSampler:
    """Return a function that maps a sample size to sorted random row indices, stratified by the class `labels`."""
    return create_nested_index_sampler([[row_indices] for row_indices in group_indices_by_class(labels)], rng)


def shuffle_by_class_weight(labels: Ints, class_weights: Floats, rng: np.random.Generator) -> Ints:
    """Return a random order of all rows in which every prefix has the classes in the ratio of `class_weights`.

    The order starts with one row of each class. A class is underrepresented only once its rows are exhausted.
    """
    sort_keys = np.empty(len(labels))
    for row_indices in group_indices_by_class(labels):
        label = int(labels[row_indices[0]])
        shuffled_indices = rng.permutation(row_indices)
        class_weight = float(class_weights[label])
        sort_keys[shuffled_indices] = np.arange(len(row_indices)) / class_weight
    return np.argsort(sort_keys, kind="stable")
