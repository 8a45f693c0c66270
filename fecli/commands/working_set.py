"""Sample and fit on tables of any size. Of a table too large for memory, only a stratified subset of rows is loaded."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fecli.core.arrays import Floats, Ints
from fecli.core.seeding import RandomStream, create_rng
from fecli.data.dataset import UNLABELED, Dataset, count_stratum_rows
from fecli.diagnostics.target_leakage import find_target_leakage
from fecli.options.parsers import SampleSize
from fecli.pipeline.config import PipelineConfig
from fecli.pipeline.fit import FitResult, fit_final_pipeline, sample_training_rows
from fecli.pipeline.fitted_pipeline import FittedPipeline
from fecli.preprocessing.recency import apply_half_life
from fecli.run_config import RunConfig
from fecli.samplers.base import Sample, Sampler, round_weights
from fecli.samplers.stratified import Stratified
from fecli.splitting import row_keys
from fecli.splitting.weighted_sampling import (
    MIN_CLASS_ROWS,
    draw_bounded_subset,
    draw_reweighted_subset,
    get_unequal_weights,
)
from fecli.tables.loading.candidates import SamplingPlan
from fecli.tables.loading.loader import LoadedTable, LoadOptions
lazy from fecli.commands.target_leakage import warn_about_target_leakage

MAX_IN_MEMORY_CELLS = 8_000_000
MIN_POOL_ROWS = 200_000
"""A sampler that reads the features chooses from a candidate pool of at least this many rows."""
_MAX_POOL_CELLS = 12_000_000
_MIN_CANDIDATES_PER_ROW = 1.5
"""The pool exceeds `_MAX_POOL_CELLS` if it would otherwise have fewer candidates than this per requested row."""
_MAX_ROUNDING_ROWS = 2
"""Rounding the sample size and a class's share of it adds fewer rows than this to that class."""
_MAX_DIRECTLY_SAMPLED_ROWS = 500_000
"""Test rows and weights are handled as `evaluate` does up to this size. That takes index arrays over all rows."""


@dataclass(frozen=True, eq=False)
class WorkingSet:
    """The rows that a sampler chooses from, and the pipeline config with its sample size adjusted to them."""

    dataset: Dataset
    config: PipelineConfig
    table_row_indices: Ints | None = None
    """The index in the table of each row of `dataset`, or None if `dataset` has all rows."""

    def to_table_indices(self, row_indices: Ints) -> Ints:
        """Convert indices into `self.dataset`, a subset of a table's rows, to row indices of the whole table."""
        return row_indices if self.table_row_indices is None else self.table_row_indices[row_indices]


def get_load_options(
    config: PipelineConfig, seed: int | None, needs_split: bool, fits_all_rows: bool = True
) -> LoadOptions:
    """Return the options that decide whether a large table is streamed or loaded into memory.

    Streaming is allowed if the sampler of `config` is built in, and either it keeps a subset of the rows or
    `fits_all_rows` is false (fitting needs only a subset, as for feature selection). `needs_split` is whether a
    train/test split will be made, which needs the group and time columns. `seed` is the value of --seed.
    """
    is_bounded = (config.sample_size != SampleSize() or not fits_all_rows) and not config.sampler.is_third_party
    if not is_bounded:
        return LoadOptions()
    plan = None if needs_split or config.selector is not None else plan_sampling(config, seed)
    return LoadOptions(MAX_IN_MEMORY_CELLS, MIN_POOL_ROWS, needs_split_keys=needs_split, sampling_plan=plan)


def _get_random_stream(sampler: Sampler) -> RandomStream:
    """Return the stream of the candidates of `sampler`. If they are its sample, it is the one for a table in memory."""
    return RandomStream.CANDIDATE_POOL if sampler.reads_features else RandomStream.SAMPLER


def plan_sampling(config: PipelineConfig, seed: int | None) -> SamplingPlan:
    """Return the plan of the rows that `_load_working_set` draws for `config` from a table without sample weights."""
    sampler = config.sampler
    size = config.sample_size

    def estimate_counts(class_sizes: Ints, labeled_count: int) -> Floats:
        sample_size = size.fraction * labeled_count if size.row_count is None else size.row_count
        if not sampler.reads_features:
            return class_sizes * sample_size / labeled_count + _MAX_ROUNDING_ROWS
        pool_fraction = min(max(MIN_POOL_ROWS, sampler.candidates_per_row * sample_size) / labeled_count, 1)
        pool_size = math.ceil(pool_fraction * class_sizes.sum())
        counts = sampler.allocate_candidates(class_sizes, pool_size, np.random.default_rng(0))
        return np.maximum(counts, MIN_CLASS_ROWS * sampler.fits_teacher).astype(float)

    return SamplingPlan(estimate_counts, _get_random_stream(sampler), seed)


def _load_working_set(loaded: LoadedTable, config: PipelineConfig, seed: int, fits_model: bool) -> WorkingSet:
    """Load the candidate rows that the sampler of `config` will choose from, as a `WorkingSet`.

    They are all rows of `loaded` or, for a table too large for memory, a stratified subset of its training rows. The
    result also has `config` with the sample size converted to a row count for that subset. The subset's feature values
    are read only if the sampler uses them or a model will be fitted (`fits_model`).
    """
    dataset = loaded.dataset
    sampler = config.sampler
    needs_features = fits_model or sampler.reads_features
    is_plain = dataset.weights is None and dataset.test_mask is None and dataset.unused_mask is None
    max_direct_rows = row_keys.MAX_SHUFFLED_ROWS if is_plain else _MAX_DIRECTLY_SAMPLED_ROWS
    if loaded.is_in_memory or (not needs_features and len(dataset) <= max_direct_rows):
        return WorkingSet(dataset, config)
    available_count = dataset.train_row_count
    sample_size = pool_size = config.sample_size.resolve_row_count(available_count)
    is_selection_only = config.sample_size == SampleSize() and fits_model
    selects_on_pool = is_selection_only or (config.selector is not None and config.selector.on == "table")
    if is_selection_only:
        sample_size = pool_size = min(MIN_POOL_ROWS, available_count)
    elif sampler.reads_features or selects_on_pool:
        max_size = max(_MAX_POOL_CELLS / loaded.feature_schema.cells_per_row, _MIN_CANDIDATES_PER_ROW * sample_size)
        candidates_per_row = sampler.candidates_per_row if sampler.reads_features else _MIN_CANDIDATES_PER_ROW
        preferred_size = min(candidates_per_row * sample_size, max_size)
        pool_size = int(min(max(MIN_POOL_ROWS, preferred_size), available_count))
    rng = create_rng(seed, 0, _get_random_stream(sampler))
    candidates = _draw_candidates(dataset, sampler, pool_size, selects_on_pool, rng)
    row_indices = candidates.row_indices
    pool = loaded.load_rows(row_indices) if needs_features else dataset.take_rows(row_indices)
    table_weights = None if dataset.weights is None else dataset.weights[row_indices]
    weights = table_weights if candidates.weights is None else candidates.weights
    pool = replace(pool, test_mask=None, unused_mask=None, source_row_count=0, weights=weights)
    return WorkingSet(pool, replace(config, sample_size=SampleSize(row_count=sample_size)), row_indices)


def _draw_candidates(
    dataset: Dataset, sampler: Sampler, pool_size: int, selects_features: bool, rng: np.random.Generator
) -> Sample:
    """Draw about `pool_size` training rows of `dataset` for `sampler` to choose from, with weights to represent all.

    Rare classes are oversampled if a model will be fitted to the candidates: a sampler's teacher or, with
    `selects_features`, a feature selector. The feature values of `dataset` are not read.
    """
    strata = dataset.train_strata
    class_sizes = count_stratum_rows(strata, len(dataset.class_counts))
    weights = get_unequal_weights(dataset)
    if sampler.returns_weights:
        class_counts = sampler.allocate_candidates(class_sizes, pool_size, rng)
        row_indices, weights = draw_reweighted_subset(strata, weights, class_counts, rng)
        return Sample(row_indices, weights * pool_size / weights.sum())
    if selects_features or sampler.fits_teacher:
        return Sample(*draw_bounded_subset(dataset, strata, pool_size, rng))
    if weights is None:
        return Sample(sampler.draw_by_keys(strata, pool_size, rng))
    train_indices = np.flatnonzero(strata != UNLABELED)
    pool_sampler = Stratified() if sampler.reads_features else sampler
    sample = pool_sampler.prepare_sampling(dataset.subset_rows(train_indices), RunConfig(), rng)(pool_size)
    return replace(sample, row_indices=train_indices[sample.row_indices])


def load_row_subset(
    loaded: LoadedTable, max_row_count: int, seed: int = 0, can_reweight: bool = True
) -> tuple[Dataset, Ints | None]:
    """Return an in-memory subset of the table `loaded`, and the indices of the subset's rows in the table.

    For a streamed table, it is a stratified random subset of at most `max_row_count` labeled rows. With `can_reweight`,
    rows are drawn by their sample weights and rare classes are oversampled, and new sample weights undo both. Pass
    False for methods that take no weights. For a table that is already in memory, the result is (all rows, None).
    """
    dataset = loaded.dataset
    if loaded.is_in_memory:
        return dataset, None
    rng = create_rng(seed, 0, RandomStream.CANDIDATE_POOL)
    weights = None
    if can_reweight:
        strata = np.where(dataset.usable_mask, dataset.strata, UNLABELED)
        row_indices, weights = draw_bounded_subset(dataset, strata, max_row_count, rng)
    else:
        row_indices = Stratified().draw_by_keys(
            dataset.strata, min(max_row_count, int(dataset.class_counts.sum())), rng
        )
    subset = replace(loaded.load_rows(row_indices), source_row_count=0)
    return subset if weights is None else replace(subset, weights=weights), row_indices


def _get_table_sample_weights(
    loaded: LoadedTable, working_set: WorkingSet, sample: Sample, has_half_life: bool
) -> Floats | None:
    """Return the weights with which `sample`, drawn from `working_set`, represents the table `loaded`.

    Returns None if the rows keep the weights that they have in the table's file, if any. With `has_half_life`, the
    weights of `loaded` include recency weights, which that file lacks.
    """
    if has_half_life and sample.weights is None:
        return round_weights(working_set.dataset.row_weights[sample.row_indices])
    if working_set.table_row_indices is None or working_set.config.sampler.returns_weights:
        return sample.weights
    if get_unequal_weights(loaded.dataset) is None:  # Drawing by the pool's weights has undone its oversampling.
        return None
    return working_set.dataset.row_weights[sample.row_indices] if sample.weights is None else sample.weights


def draw_table_sample(loaded: LoadedTable, config: PipelineConfig, run_config: RunConfig) -> Sample:
    """Run the sampler of `config` on the table's training rows. The result's row indices refer to the whole table."""
    has_half_life = loaded.dataset.half_life is not None
    loaded = replace(loaded, dataset=apply_half_life(loaded.dataset))
    working_set = _load_working_set(loaded, config, run_config.seed, fits_model=False)
    sample = sample_training_rows(working_set.dataset, working_set.config, run_config)[1]
    if not config.sampler.is_representative:
        warn_about_target_leakage(find_target_leakage(working_set.dataset), loaded.dataset.name)
    weights = _get_table_sample_weights(loaded, working_set, sample, has_half_life)
    return replace(sample, row_indices=working_set.to_table_indices(sample.row_indices), weights=weights)


def fit_pipeline(
    loaded: LoadedTable, config: PipelineConfig, run_config: RunConfig, with_learner: bool = True
) -> FitResult:
    """Fit the pipeline in `config` to the table's training rows. The result's row indices refer to the whole table."""
    has_half_life = loaded.dataset.half_life is not None
    loaded = replace(loaded, dataset=apply_half_life(loaded.dataset))
    working_set = _load_working_set(loaded, config, run_config.seed, fits_model=True)
    fit = fit_final_pipeline(working_set.dataset, working_set.config, run_config, with_learner)
    weights = _get_table_sample_weights(loaded, working_set, Sample(fit.row_indices, fit.sample_weights), has_half_life)
    return replace(fit, row_indices=working_set.to_table_indices(fit.row_indices), sample_weights=weights)


def attach_training_fingerprint(loaded: LoadedTable, fit: FitResult, is_saved: bool = True) -> FittedPipeline:
    """Return the model in `fit` with hashes of its training rows and group IDs, to detect train/test overlap later.

    `loaded` is the training table. If the model will be saved (`is_saved`), it also records the name and the content
    hash of its training data.
    """
    return fit.build_fingerprinted_model(loaded.sample_group_hashes(fit.row_indices), is_saved)
