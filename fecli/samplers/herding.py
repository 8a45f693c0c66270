"""Kernel herding (Chen, Welling and Smola 2010) on the energy distance, within each class.

With the kernel k(x, x′) = −‖x − x′‖ on whitened rows, step t adds the row x that minimizes

    k(x, x) / 2 + Σ_{s selected} k(x, s) − t · mean_{x′} k(x, x′),

which brings the sample's distribution closest to that of its class. Two passes of swaps follow. Three more things
depart from the paper:

- The kernel has a second term that matches the moments that linear methods use: means, variances, and covariances
  with the discriminant directions.
- A large class is herded within the leaves of a kd-tree. Each leaf corrects the moment error left by the previous
  ones, so time is linear in the row count and memory is bounded.
- A small sample is herded again from random starts. The result is the sample on which three simple Gaussian
  classifiers reach the best accuracy over the training rows.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from fecli.core import linalg
from fecli.core.arrays import (
    Floats,
    Ints,
    compute_gaussian_log_densities,
    compute_squared_distances,
    compute_squared_row_norms,
    create_class_sum_function,
    get_evenly_spaced_indices,
)
from fecli.core.training import Training
from fecli.data.dataset import Dataset
from fecli.method import ParameterConstraint, setting
from fecli.preprocessing.feature_encoding import fit_encoder
from fecli.preprocessing.target_encoding import find_high_cardinality_columns, fit_target_encoder
from fecli.run_config import RunConfig
from fecli.runtime.thread_pool import map_in_threads
from fecli.samplers.base import Sample, Sampler, SamplingFunction, create_sample, transform_feature_outliers
from fecli.samplers.kdtree import build_kdtree_leaves
from fecli.splitting.stratification import (
    allocate_largest_remainder,
    compute_inclusion_probabilities,
    create_stratified_index_sampler,
    group_indices_by_class,
)
from fecli.splitting.weighted_sampling import allocate_by_weight, draw_reweighted_subset, get_unequal_weights

_MIN_POOL_ROWS = 20_000
"""The candidate pool is a stratified sample of this many rows, or of `candidates_per_row` per requested row."""
_MAX_UNSPLIT_CLASS_ROWS = 2048
"""A larger class is split into kd-tree leaves of at most `_MAX_LEAF_ROWS` rows."""
_MAX_LEAF_ROWS = 512
_MAX_CACHED_KERNEL_ENTRIES = 1 << 24
_MAX_COLUMNS = 256
"""A wider table is reduced to this many principal components."""
_MAX_TOTAL_RESTART_ROWS = 10_000
"""The limit on the number of restarts times the sample size."""
_MAX_EVALUATION_ROWS = 3000
_MOMENT_WEIGHTS = (1.0, 0.5, 0.1, 0.5)
"""The kernel weight of each block that `_ClassHerder._compute_moment_features` returns."""
_SELECTED_ROW_COST = 1e7
"""Added to the cost of a selected row, so that it is not selected twice.

Half of it is subtracted from the cost of a row with an inclusion probability of 1, so that it is selected first.
"""
_MIN_PROBABILITY = 1e-12


@dataclass(frozen=True)
class Herding(Sampler):
    """Kernel herding: matches each class's distribution with few rows."""

    tries: int = setting(24, ParameterConstraint(int, 0), "random restarts, for small samples")

    is_representative = False
    candidates_per_row = 24

    def prepare_sampling(self, dataset: Dataset, run_config: RunConfig, rng: np.random.Generator) -> SamplingFunction:
        """Return a function that selects a requested number of rows to match each class's feature distribution.

        It uses kernel herding (greedy matching of kernel means) on a stratified subsample of `dataset`.
        """
        seed = int(rng.integers(1 << 62))
        sample_stratified = create_stratified_index_sampler(dataset.strata, rng)
        weights = get_unequal_weights(dataset)

        @lru_cache(1)
        def build_pool(pool_size: int) -> tuple[Ints, _CandidatePool]:
            """Draw a stratified sample of `pool_size` candidates. Return their row indices and the prepared pool."""
            row_indices = sample_stratified(pool_size)
            return row_indices, _CandidatePool(dataset.subset_rows(row_indices), run_config)

        def sample_rows(row_count: int) -> Sample:
            """Select `row_count` rows by kernel herding, preserving the class proportions."""
            sample_rng = np.random.default_rng([seed, row_count])
            pool_size = min(len(dataset), max(_MIN_POOL_ROWS, int(self.candidates_per_row * row_count)))
            if weights is None:
                row_indices, pool = build_pool(pool_size)
                class_sizes = dataset.class_counts[dataset.class_counts > 0]
                tie_break_order = sample_rng.permutation(len(class_sizes))
                class_quotas = allocate_largest_remainder(class_sizes, row_count, tie_break_order, at_least_one=True)
            else:
                row_indices, probabilities = _draw_weighted_pool(dataset, pool_size, row_count, sample_rng)
                pool = _CandidatePool(dataset.subset_rows(row_indices), run_config, probabilities)
                class_rows = pool.training.class_row_indices
                class_quotas = allocate_by_weight(class_rows, probabilities, row_count, sample_rng, at_least_one=True)
            restart_count = min(self.tries, _MAX_TOTAL_RESTART_ROWS // row_count)
            selected = row_indices[pool.select_rows(class_quotas, restart_count, sample_rng)]
            return create_sample(np.sort(selected), weights, sample_rng)

        return sample_rows


def _draw_weighted_pool(
    dataset: Dataset, pool_size: int, row_count: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Draw `pool_size` candidate rows of `dataset` by their sample weights, for a sample of `row_count` rows.

    Returns their row indices, and the probability with which a random sample by weight would include each candidate.
    """
    class_rows = group_indices_by_class(dataset.strata)
    class_counts = np.zeros_like(dataset.class_counts)
    class_counts[dataset.class_counts > 0] = allocate_by_weight(
        class_rows, dataset.row_weights, pool_size, rng, at_least_one=True
    )
    row_indices, weights = draw_reweighted_subset(dataset.strata, dataset.row_weights, class_counts, rng)
    return row_indices, np.maximum(compute_inclusion_probabilities(weights, row_count), _MIN_PROBABILITY)


class _CandidatePool:
    """The encoded and standardized candidate rows, with one herder per class."""

    def __init__(self, dataset: Dataset, run_config: RunConfig, probabilities: Floats | None = None) -> None:
        """Encode `dataset`. For a weighted table, `probabilities` has each row's inclusion probability."""
        values = transform_feature_outliers(dataset, run_config)
        labels = np.unique(dataset.strata, return_inverse=True)[1]
        category_counts = dataset.schema.category_counts
        high_cardinality = find_high_cardinality_columns(values, category_counts, run_config.max_one_hot_categories)
        if len(high_cardinality):
            target_encoder, values = fit_target_encoder(values, dataset, high_cardinality)
            category_counts = np.append(category_counts, np.zeros(target_encoder.output_column_count, np.intp))
        encoder = fit_encoder(
            values, category_counts, "zscore", run_config.max_one_hot_categories, blocks=dataset.schema.blocks
        )
        training = Training(encoder.transform(values), labels, weights=probabilities)
        if training.column_count > _MAX_COLUMNS:
            training = training.row_space[1] if training.is_wide else training
            components = linalg.eigen(training.total_scatter)[1][:, :_MAX_COLUMNS]
            training = Training(training.matrix @ components, labels, weights=probabilities)
        self.training = training
        self.whitener = training.get_whitening_matrix(shrinkage=0.4)
        between_root = training.between_root @ self.whitener
        self.discriminants = linalg.eigen(between_root.T @ between_root)[1][:, :4]
        """The four leading LDA directions, in whitened coordinates."""
        class_sizes = np.bincount(labels)
        kernel_entries = np.sum(class_sizes * np.minimum(class_sizes, _MAX_UNSPLIT_CLASS_ROWS))
        self.caches_kernels = int(kernel_entries) <= _MAX_CACHED_KERNEL_ENTRIES
        self._herders = [_ClassHerder(self, label) for label in range(len(training.class_counts))]

    def select_rows(self, class_quotas: Ints, restart_count: int, rng: np.random.Generator) -> Ints:
        """Select `class_quotas[c]` rows of each class c by kernel herding, and return their candidate pool indices.

        Each of `restart_count` random restarts reselects the rows of some classes, and is kept if classifiers fitted to
        the new selection are more accurate. There are no restarts if a quota is 0, there is only one class, or the
        kernel matrices are too large to cache.
        """
        class_count = len(self._herders)
        class_rngs = rng.spawn(class_count)
        best = list(map_in_threads(lambda c: self._herders[c].herd(class_quotas[c], class_rngs[c]), range(class_count)))
        if restart_count and self.caches_kernels and class_quotas.all() and class_count > 1:
            best_score = self._score_sample(np.concatenate(best))
            period = min(class_count, 3)
            for restart in range(restart_count):
                trial = [
                    herder.herd(class_quotas[c], rng, random_start=True) if c % period == restart % period else best[c]
                    for c, herder in enumerate(self._herders)
                ]
                if (score := self._score_sample(np.concatenate(trial))) > best_score:
                    best = trial
                    best_score = score
        return np.concatenate(best)

    def _score_sample(self, pool_indices: Ints) -> float:
        """Score the subset of candidate rows at `pool_indices` as a training set; higher is better.

        LDA, Gaussian naive Bayes, and Gaussian naive Bayes after PCA are fitted to the subset. The score is their total
        weight of correct predictions on up to 3,000 candidate rows, with those of LDA counted twice.
        """
        pool = self.training
        encoder = fit_encoder(pool.matrix[pool_indices], np.zeros(pool.column_count, np.intp), "zscore")
        sample = Training(encoder.transform(pool.matrix[pool_indices]), pool.labels[pool_indices])
        test_indices = get_evenly_spaced_indices(pool.row_count, _MAX_EVALUATION_ROWS)
        X_test = encoder.transform(pool.matrix[test_indices])

        whitener = sample.get_whitening_matrix("auto")
        whitened_means = sample.class_means @ whitener
        lda_scores = X_test @ (whitener @ whitened_means.T) - compute_squared_row_norms(whitened_means) / 2
        eigenvalues, eigenvectors = linalg.eigen(sample.total_scatter)
        components = eigenvectors[:, : linalg.kept(eigenvalues, None, 0.85)]

        def count_correct(log_likelihoods: Floats) -> float:
            """Count the test rows whose class has the highest posterior, given (row_count, class_count) likelihoods."""
            y_pred = (log_likelihoods + np.log(sample.class_priors)).argmax(axis=1)
            is_correct = y_pred == pool.labels[test_indices]
            return float(np.sum(is_correct if pool.weights is None else is_correct * pool.weights[test_indices]))

        def score_naive_bayes(train_features: Floats, test_features: Floats, class_means: Floats) -> float:
            """Count the correct test predictions of Gaussian naive Bayes with half-pooled class variances."""
            sum_by_class = create_class_sum_function(sample.labels, len(class_means))
            variances = sum_by_class((train_features - class_means[sample.labels]) ** 2) / sample.class_counts[:, None]
            variances = (variances + sample.class_priors @ variances) / 2 + 1e-9
            return count_correct(compute_gaussian_log_densities(test_features, class_means, variances).T)

        return (
            2 * count_correct(lda_scores)
            + score_naive_bayes(sample.matrix, X_test, sample.class_means)
            + score_naive_bayes(sample.matrix @ components, X_test @ components, sample.class_means @ components)
        )


@dataclass(frozen=True, eq=False)
class _LeafKernel:
    """The kernel matrix of the rows in one kd-tree leaf."""

    pool_indices: Ints
    kernel: Floats
    mean_kernel: Floats
    """The weighted mean of each column of `kernel`."""
    moments: Floats
    """Each row's weighted moment features, minus their mean over the leaf."""


class _ClassHerder:
    """Runs kernel herding on one class of the candidate pool."""

    def __init__(self, pool: _CandidatePool, label: int) -> None:
        self._matrix = pool.training.matrix
        self._probabilities = pool.training.weights
        self._pool_indices = pool.training.class_row_indices[label]
        self._mean = pool.training.class_means[label]
        self._discriminants = pool.discriminants
        self._caches_kernels = pool.caches_kernels
        subsample = self._pool_indices[get_evenly_spaced_indices(len(self._pool_indices), _MAX_UNSPLIT_CLASS_ROWS)]
        centered = self._matrix[subsample] - self._mean
        self._whitener = pool.whitener / np.sqrt(compute_squared_row_norms(centered @ pool.whitener).mean() + 1e-12)
        self._scale = np.sqrt(centered.var(axis=0) + 0.1 * pool.training.within_scatter.diagonal() + 1e-9)
        self._block_weights = [
            (weight / (block.var(axis=0).sum() + 1e-9)) ** 0.5
            for weight, block in zip(_MOMENT_WEIGHTS, self._compute_moment_features(centered), strict=True)
        ]

    def _compute_moment_features(self, centered: Floats) -> list[Floats]:
        """Return first- and second-order polynomial features of the rows `centered`, for moment matching.

        `centered` has rows of one class minus the class mean. The result is four matrices with one row per input row:
        the whitened rows, the standardized rows, the squares of the standardized rows, and the flattened outer product
        of each whitened row with its LDA projection.
        """
        whitened = centered @ self._whitener
        standardized = centered / self._scale
        products = (whitened @ self._discriminants)[:, :, None] * whitened[:, None, :]
        return [whitened, standardized, standardized**2, products.reshape(len(centered), -1)]

    @cached_property
    def _leaves(self) -> list[Ints]:
        """The candidate rows of this class, partitioned by a kd-tree: one array of row indices per leaf."""
        if len(self._pool_indices) <= _MAX_UNSPLIT_CLASS_ROWS:
            return [self._pool_indices]
        leaves = build_kdtree_leaves(
            self._matrix, self._pool_indices, _MAX_LEAF_ROWS, max_split_sample_rows=_MAX_LEAF_ROWS
        )
        # A leaf of duplicate rows can exceed the limit.
        return [chunk for leaf in leaves for chunk in np.array_split(leaf, math.ceil(len(leaf) / _MAX_LEAF_ROWS))]

    def _iter_leaf_kernels(self) -> Iterator[_LeafKernel]:
        """Yield the pairwise kernel matrix of the rows in each leaf of this class's kd-tree partition.

        The kernel of two rows is the inner product of their first- and second-order polynomial features, minus their
        Euclidean distance after whitening.
        """
        for pool_indices in self._leaves:
            blocks = self._compute_moment_features(self._matrix[pool_indices] - self._mean)
            moments = np.hstack([block * weight for block, weight in zip(blocks, self._block_weights, strict=True)])
            weights = None if self._probabilities is None else self._probabilities[pool_indices]
            moments -= np.average(moments, axis=0, weights=weights)
            squared_distances = compute_squared_distances(blocks[0], blocks[0])
            squared_distances += 1e-10  # the square root would magnify rounding error near zero
            kernel = moments @ moments.T.copy()
            kernel -= np.sqrt(squared_distances, out=squared_distances)
            yield _LeafKernel(pool_indices, kernel, np.average(kernel, axis=0, weights=weights), moments)

    @cached_property
    def _cached_leaf_kernels(self) -> list[_LeafKernel]:
        """The pairwise kernel matrix of the rows in each kd-tree leaf of this class, cached for repeated selections."""
        return list(self._iter_leaf_kernels())

    def herd(self, row_count: int, rng: np.random.Generator, random_start: bool = False) -> Ints:
        """Select `row_count` rows of this class by kernel herding, and return their indices in the candidate pool.

        Kernel herding greedily picks rows whose mean kernel embedding matches that of the class. With `random_start`,
        it is initialized with `row_count` / 2 random rows.
        """
        if self._probabilities is None:
            leaf_sizes = np.array([len(leaf) for leaf in self._leaves])
            quotas = allocate_largest_remainder(leaf_sizes, row_count, rng.permutation(len(leaf_sizes))).tolist()
        else:
            quotas = allocate_by_weight(self._leaves, self._probabilities, row_count, rng).tolist()
        leaf_kernels = self._cached_leaf_kernels if self._caches_kernels else self._iter_leaf_kernels()
        selected = []
        moment_error: Floats | None = None
        for leaf, quota in zip(leaf_kernels, quotas, strict=True):
            cost = leaf.kernel.diagonal() / 2 + 1e-5 * rng.random(len(leaf.kernel))  # the noise breaks ties
            cost += 0 if moment_error is None else leaf.moments @ moment_error
            if self._probabilities is not None:
                cost -= _SELECTED_ROW_COST / 2 * (self._probabilities[leaf.pool_indices] == 1)
            initial = rng.choice(len(leaf.kernel), (quota + 1) // 2, replace=False).tolist() if random_start else []
            herded = run_kernel_herding(leaf.kernel, leaf.mean_kernel, cost, quota, initial)
            moment_error = leaf.moments[herded].sum(axis=0) + (0 if moment_error is None else moment_error)
            selected.append(leaf.pool_indices[herded])
        return np.concatenate(selected)


def run_kernel_herding(
    kernel: Floats, mean_kernel: Floats, cost: Floats, row_count: int, initial_indices: list[int]
) -> list[int]:
    """Return the indices of `row_count` rows whose mean kernel embedding approximates that of all rows.

    `kernel` is the square kernel matrix, and `mean_kernel` has its column means. Selection starts with
    `initial_indices`, adds the row with the lowest cost at each step, then improves the result by swaps. `cost` has
    each row's initial cost, normally `kernel.diagonal() / 2`, and is updated in place.
    """
    selected: list[int] = []

    def add_row(row_index: int) -> int:
        """Update the herding costs for the selection of `row_index`, and return that index."""
        np.add(cost, kernel[row_index], out=cost)
        cost[row_index] += _SELECTED_ROW_COST
        return row_index

    for step in range(row_count):
        cost -= mean_kernel
        selected.append(add_row(initial_indices[step] if step < len(initial_indices) else int(cost.argmin())))
    for slot in [*range(row_count)] * 2:  # two passes
        cost -= kernel[selected[slot]]
        cost[selected[slot]] -= _SELECTED_ROW_COST
        selected[slot] = add_row(int(cost.argmin()))
    return selected
