"""A weighted sample of the whole table: local case-control sampling (Fithian and Hastie 2014), with balancing.

1. Two cross-fitted teacher models give each row an out-of-fold residual r_i.
2. Row i has the inclusion probability π_i ∝ ‖r_i‖ + mean‖r‖ / 2, and the sample weight 1 / π_i.
3. The rows are sorted so that similar ones are adjacent, and cut into segments whose π_i sum to 1. One row is drawn
   from each segment.
4. A bin is the rows of one class in one leaf of a teacher's tree. Each segment swaps its row for the one that brings
   the sample's weighted count in every bin closest to the table's.

The paper draws rows independently by the residual of one pilot model. The floor in step 2, and steps 3 and 4, are
additions. For regression, the sign of the residual replaces the class.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fecli.core.arrays import Floats, Ints, compute_squared_row_norms, group_indices_by_label
from fecli.data.dataset import Dataset
from fecli.learners.lightgbm_backend import BoostedModel, BoostingParams
from fecli.run_config import RunConfig
from fecli.samplers.base import Sample, Sampler, SamplingFunction, round_weights
from fecli.samplers.class_groups import merge_similar_classes
from fecli.samplers.proxy_models import MAX_TEACHER_ROWS, ProxyModelTrainer
from fecli.splitting.stratification import compute_inclusion_probabilities, shuffle_by_class_weight
from fecli.splitting.weighted_sampling import round_expected_counts

_TEACHER_PARAMS = BoostingParams(round_count=50, learning_rate=0.2, max_leaves=24, l2_penalty=10, max_bins=63)
_RESIDUAL_FLOOR = 0.5
"""This fraction of the mean residual is added to each residual, which bounds the sample weights."""
_MAX_TREES = 100
_MAX_STORED_LEAF_INDICES = 2e7
_MIN_SWAP_CANDIDATES = 4
_MAX_SWAP_CANDIDATES = 96
_SWAP_PASSES = 3
_MAX_BIN_LOOKUPS = 5e7
"""Bounds the time spent on swaps."""
_SWAP_BATCHES = 200
"""The segments of one batch swap simultaneously. Larger batches would overcorrect."""
_WEIGHT_BINS_PER_DOUBLING = 2
_MIN_BINNED_PROBABILITY = 1 / 1024
"""Rows whose table weight gives them a lower inclusion probability than this share one weight bin."""


@dataclass(frozen=True)
class Coreset(Sampler):
    """Weighted sample that preserves class probabilities; for rare classes."""

    is_representative = False
    returns_weights = True
    fits_teacher = True
    candidates_per_row = 6
    required_module = "lightgbm"

    def allocate_candidates(self, stratum_sizes: Ints, pool_size: int, rng: np.random.Generator) -> Ints:
        """Return how many rows to load from each class, about `pool_size` in total, as candidates for sampling.

        The counts follow the square roots of the class row counts `stratum_sizes`, which favors rare classes.
        """
        probabilities = compute_inclusion_probabilities(np.maximum(stratum_sizes, 1) ** -0.5, pool_size, stratum_sizes)
        return np.asarray(np.ceil(stratum_sizes * probabilities - 1e-9), np.intp)

    def prepare_sampling(self, dataset: Dataset, run_config: RunConfig, rng: np.random.Generator) -> SamplingFunction:
        """Return a function that draws a weighted importance sample of a requested row count from `dataset`.

        Importance comes from the out-of-fold residuals of LightGBM models, which are fitted once for all sample sizes.
        """
        seed = int(rng.integers(1 << 62))
        trainer = ProxyModelTrainer(merge_similar_classes(dataset), rng)
        labels = np.unique(dataset.strata, return_inverse=True)[1]
        row_order = shuffle_by_class_weight(labels, np.bincount(labels, trainer.sample_weights) ** -0.5, rng)
        fold_models = trainer.fit_cross_fitted_models(np.sort(row_order[:MAX_TEACHER_ROWS]), _TEACHER_PARAMS)

        @lru_cache(1)
        def build_pool(pool_size: int) -> _CandidatePool:
            """Score the first `pool_size` shuffled rows as sampling candidates."""
            return _CandidatePool(trainer, fold_models, labels, np.sort(row_order[:pool_size]))

        def sample_rows(row_count: int) -> Sample:
            """Draw a weighted sample of `row_count` rows. The same `row_count` always gives the same sample."""
            pool = build_pool(min(max(2 * MAX_TEACHER_ROWS, int(self.candidates_per_row * row_count)), len(dataset)))
            return pool.sample(row_count, np.random.default_rng([seed, row_count]))

        return sample_rows


class _CandidatePool:
    """Candidate rows with their residual-based importance and their bins (a class in a tree leaf) for balancing."""

    def __init__(
        self, trainer: ProxyModelTrainer, fold_models: list[BoostedModel], labels: Ints, row_indices: Ints
    ) -> None:
        """Score the rows at `row_indices`. `labels` has each row's class, which `trainer` may have merged."""
        self._row_indices = row_indices
        self._labels = labels[row_indices]
        self._class_totals = np.bincount(labels, trainer.sample_weights).astype(float)
        bin_labels = trainer.labels[row_indices]
        self._weights = self._rescale_to_class_totals(trainer.sample_weights[row_indices], self._labels)
        residuals = trainer.predict_out_of_fold(fold_models, row_indices)
        if trainer.dataset.regression_targets is None:
            residuals[np.arange(len(row_indices)), bin_labels] -= 1
        else:  # the sign of the residual replaces the class
            residuals -= trainer.dataset.regression_targets[row_indices, None]
            self._labels = bin_labels = np.unique(residuals[:, 0] > 0, return_inverse=True)[1]
            self._class_totals = np.bincount(self._labels, self._weights).astype(float)
        residual_norms = np.sqrt(compute_squared_row_norms(residuals))
        self._importances = residual_norms / (np.average(residual_norms, weights=self._weights) or 1) + _RESIDUAL_FLOOR

        trees_per_round = residuals.shape[1] if residuals.shape[1] > 2 else 1
        max_trees = min(_MAX_TREES, _MAX_STORED_LEAF_INDICES / len(row_indices))
        round_count = max(int(max_trees / len(fold_models) / trees_per_round), 1)
        X = trainer.get_feature_values(row_indices)
        leaves = np.hstack([model.predict_leaf_indices(X, round_count) for model in fold_models])
        self._similarity_order = np.lexsort((residual_norms, leaves[:, 0], self._labels))
        bins_per_tree = _TEACHER_PARAMS.max_leaves * (int(bin_labels.max()) + 1)
        self._bin_count = bins_per_tree * leaves.shape[1]
        self._bins = leaves.astype(np.min_scalar_type(self._bin_count))
        """Each row's bin in each tree, of shape (pool_size, tree_count)."""
        self._bins += np.arange(0, self._bin_count, bins_per_tree, dtype=self._bins.dtype)
        self._bins += (bin_labels * _TEACHER_PARAMS.max_leaves).astype(self._bins.dtype)[:, None]

    def _rescale_to_class_totals(self, weights: Floats, labels: Ints) -> Floats:
        """Rescale `weights` within each class so that they sum to the class's total weight in the whole dataset."""
        class_sums = np.maximum(np.bincount(labels, weights, len(self._class_totals)), 1e-300)
        return np.asarray(weights * (self._class_totals / class_sums)[labels])

    def _sum_by_bin(self, pool_indices: Ints, values: Floats) -> Floats:
        """Return the sum of `values` for each (tree, leaf, class) combination of the boosted trees, as a flat array.

        `values[i]` belongs to the candidate row `pool_indices[i]`, and counts once per tree.
        """
        sums = np.zeros(self._bin_count)
        for tree_bins in self._bins[pool_indices].T:
            sums += np.bincount(tree_bins, values, self._bin_count)
        return sums

    def _compute_probabilities(self, row_count: int, rng: np.random.Generator) -> Floats:
        """Return each candidate row's probability of inclusion in an importance sample of `row_count` rows.

        The probability grows with the row's sample weight and out-of-fold residual, and is capped at 1. Each class's
        probabilities sum to its integer number of sampled rows, which is 1 or more if `row_count` is large enough.
        """
        class_sizes = np.bincount(self._labels)
        priorities = self._weights * self._importances
        expected_counts = np.bincount(self._labels, compute_inclusion_probabilities(priorities, row_count))
        tie_break_order = rng.permutation(len(class_sizes))
        quotas = round_expected_counts(
            expected_counts.astype(float), class_sizes, row_count, tie_break_order, at_least_one=True
        )
        probabilities = np.zeros(len(priorities))
        for class_rows, quota in zip(group_indices_by_label(self._labels, len(quotas)), quotas.tolist(), strict=True):
            probabilities[class_rows] = compute_inclusion_probabilities(priorities[class_rows], quota)
        return probabilities

    def _order_rows(self, row_count: int) -> Ints:
        """Return the candidate pool indices in an order that makes similar rows adjacent, for a sample of `row_count`.

        Swaps between rows of unequal inclusion probability favor the less probable row. The rows of a class are
        therefore grouped by their weight in the table, so that a swap cannot change the distribution of those weights.
        """
        weights = np.maximum(self._weights, _MIN_BINNED_PROBABILITY * self._weights.sum() / row_count)
        max_weights = np.zeros(len(self._class_totals))
        np.maximum.at(max_weights, self._labels, weights)
        weight_bins = np.floor(_WEIGHT_BINS_PER_DOUBLING * np.log2(max_weights[self._labels] / weights))
        order = self._similarity_order
        return order[np.lexsort((weight_bins[order], self._labels[order]))] if weight_bins.any() else order

    def sample(self, row_count: int, rng: np.random.Generator) -> Sample:
        """Draw `row_count` rows by importance sampling, and return their dataset indices and sample weights.

        The weights are inverse inclusion probabilities, rescaled to preserve the class proportions and to have mean 1.
        """
        probabilities = self._compute_probabilities(row_count, rng)
        weights = self._weights / np.maximum(probabilities, 1e-300)
        selected = np.flatnonzero(probabilities >= 1)
        order = self._order_rows(row_count)
        eligible = order[((probabilities > 0) & (probabilities < 1))[order]]
        if len(eligible):
            selected = np.sort(
                np.append(selected, self._draw_balanced(eligible, probabilities[eligible], weights, rng))
            )
        selected_weights = self._rescale_to_class_totals(weights[selected], self._labels[selected])
        return Sample(self._row_indices[selected], round_weights(selected_weights / selected_weights.mean()))

    def _draw_balanced(self, eligible: Ints, probabilities: Floats, weights: Floats, rng: np.random.Generator) -> Ints:
        """Draw an unequal-probability sample of `eligible` that matches the table's per-leaf class totals.

        `eligible` has indices into the candidate pool, with similar rows adjacent, and `probabilities` their inclusion
        probabilities. It is cut into strata of total probability 1, and one row is drawn from each. Replacing it by
        another of its stratum then brings the weighted class counts in each leaf of the proxy models nearer to those
        of all rows.
        `weights` has the sample weight that each pool row would get if drawn.
        """
        cumulative = np.cumsum(probabilities)
        segment_starts = np.searchsorted(cumulative - probabilities / 2, np.arange(round(cumulative[-1]) + 1))
        segment_count = len(segment_starts) - 1
        max_by_budget = _MAX_BIN_LOOKUPS / (_SWAP_PASSES * segment_count * self._bins.shape[1])
        candidate_count = int(
            np.clip(min(max_by_budget, len(eligible) / segment_count), _MIN_SWAP_CANDIDATES, _MAX_SWAP_CANDIDATES)
        )

        def draw_candidates(segments: Ints, count: int) -> Ints:
            """Draw `count` pool indices from each segment by inclusion probability: shape (len(segments), count)."""
            indices = np.searchsorted(cumulative, segments[:, None] + rng.random((len(segments), count)))
            indices = indices.clip(segment_starts[segments, None], segment_starts[segments + 1, None] - 1)
            return np.asarray(eligible.take(indices))

        selected = draw_candidates(np.arange(segment_count), 1)[:, 0]
        inverse_variances = 1 / (self._sum_by_bin(eligible, (self._weights * weights)[eligible]) + 1e-12)
        errors = self._sum_by_bin(selected, weights[selected]) - self._sum_by_bin(eligible, self._weights[eligible])
        # Packing both terms into one complex array lets a single lookup fetch them.
        bin_terms = (inverse_variances * errors + 1j * inverse_variances).astype(np.complex64)
        for _ in range(_SWAP_PASSES):
            for batch in np.array_split(rng.permutation(segment_count), min(_SWAP_BATCHES, segment_count)):
                candidates = np.column_stack([selected[batch], draw_candidates(batch, candidate_count)])
                costs = _compute_swap_costs(bin_terms, self._bins.take(candidates, axis=0), weights[candidates])
                selected[batch] = candidates[np.arange(len(batch)), costs.argmin(axis=1)]
                swapped = np.append(candidates[:, 0], selected[batch])
                signed_weights = np.repeat([-1, 1], len(batch)) * weights[swapped]
                changes = np.repeat(signed_weights, self._bins.shape[1])
                bin_terms += inverse_variances * np.bincount(self._bins[swapped].ravel(), changes, self._bin_count)
        return selected


def _compute_swap_costs(bin_terms: NDArray[np.complex64], bins: Ints, weights: Floats) -> Floats:
    """Return how unrepresentative a weighted sample would be after replacing a selected row with each alternative.

    Rows are counted in a histogram with one bin per (tree, leaf, class) of a boosted tree model. The cost is, up to a
    constant, the χ² distance Σ error² / variance over the bins, where error is the sample's weighted count minus the
    count of all rows.

    `bin_terms` has one complex number per bin: error / variance as the real part, and 1 / variance as the imaginary
    part. `bins` has each alternative's bin index per tree, of shape (selected_count, alternative_count, tree_count);
    alternative 0 is the selected row itself. `weights` (sample weights) and the result have shape (selected_count,
    alternative_count).
    """
    terms = bin_terms.take(bins, mode="wrap")
    sums = terms @ np.ones(bins.shape[2], np.complex64)
    is_same_bin = (bins == bins[:, :1]).astype(np.float32)
    overlaps = (is_same_bin @ terms[:, 0, :, None].imag.copy())[..., 0]
    return np.asarray(weights * (2 * (sums.real - weights[:, :1] * overlaps) + weights * sums.imag))
