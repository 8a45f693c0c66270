"""The base class of samplers, and the sample that they return."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from fecli.core.arrays import Floats, Ints
from fecli.core.sample_weights import are_row_counts
from fecli.data.dataset import Dataset, count_stratum_rows, to_dense
from fecli.method import Method
from fecli.preprocessing.outliers import OutlierDetector
from fecli.run_config import RunConfig
from fecli.splitting import row_keys
from fecli.splitting.stratification import (
    allocate_stratum_counts,
    compute_inclusion_probabilities,
    create_nested_index_sampler,
)
from fecli.splitting.weighted_sampling import allocate_by_weight, draw_by_weight, get_unequal_weights

_WEIGHT_DIGITS = 4
"""Significant digits of a sample weight. All 17 digits would be a third of the bytes of a narrow sample."""


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that a sampler selected from a dataset."""

    row_indices: Ints
    """Distinct and ascending."""
    weights: Floats | None = None
    """The sample weight of each selected row, or None if the rows keep the weights of the dataset, if any."""
    resampled_dataset: Dataset | None = None
    """The sampled rows, if some are repeated or synthetic. `row_indices` then lists the rows that they derive from."""

    def to_dataset(self, dataset: Dataset) -> Dataset:
        """Return the sampled rows and their weights as a dataset. `dataset` is the one that was sampled."""
        if self.resampled_dataset is not None:
            return self.resampled_dataset
        subset = dataset.subset_rows(self.row_indices)
        return subset if self.weights is None else replace(subset, weights=self.weights)


type SamplingFunction = Callable[[int], Sample]
"""Takes a row count and returns a sample of that size. It must be thread-safe."""


def create_sample(row_indices: Ints, table_weights: Floats | None, rng: np.random.Generator) -> Sample:
    """Return the sample of the ascending `row_indices`, which were drawn in proportion to `table_weights`, if any.

    Drawing by weight uses up a row's weight, so its sample weight is 1. A row that was certain to be drawn gets the
    number of times that it would have been drawn with replacement. If `table_weights` are row counts, `rng` rounds that
    to an integer without bias, so that the sample's weights are row counts too.
    """
    if table_weights is None:
        return Sample(row_indices)
    probabilities = compute_inclusion_probabilities(table_weights, len(row_indices))
    weight_per_draw = 1 / (probabilities / table_weights).max()
    weights = round_weights(np.maximum(table_weights[row_indices] / weight_per_draw, 1))
    if are_row_counts(table_weights):
        weights = np.floor(weights + rng.random(len(weights)))
    return Sample(row_indices, weights)


def round_weights(weights: Floats) -> Floats:
    """Round sample weights to `_WEIGHT_DIGITS` (4) significant digits, to reduce the size of CSV output."""
    distinct, inverse = np.unique(weights, return_inverse=True)
    return np.array([float(f"{weight:.{_WEIGHT_DIGITS}g}") for weight in distinct.tolist()])[inverse]


def create_proportional_sampler(
    strata: list[list[Ints]], weights: Floats | None, rng: np.random.Generator
) -> SamplingFunction:
    """Return a function that draws a two-level stratified sample of a requested row count.

    `strata[i][j]` holds the row indices of substratum j (such as a kd-tree leaf) of stratum i (such as a class). Each
    gets rows in proportion to its total in `weights`, or its row count if that is None. Each stratum gets at least one
    row if possible.
    """
    if weights is None:
        draw_indices = create_nested_index_sampler(strata, rng)
        return lambda row_count: Sample(draw_indices(row_count))
    seed = int(rng.integers(1 << 62))
    stratum_rows = [np.concatenate(leaves) for leaves in strata]

    def sample_rows(row_count: int) -> Sample:
        """Draw `row_count` rows by their weights. The same `row_count` always gives the same sample."""
        sample_rng = np.random.default_rng([seed, row_count])
        counts = allocate_by_weight(stratum_rows, weights, row_count, sample_rng, at_least_one=True).tolist()
        selected = [
            draw_by_weight(leaves, weights, count, sample_rng) for leaves, count in zip(strata, counts, strict=True)
        ]
        return create_sample(np.sort(np.concatenate(selected)), weights, sample_rng)

    return sample_rows


@dataclass(frozen=True)
class Sampler(Method):
    """The hyperparameters of a row sampling method. Subclasses implement `prepare_sampling`."""

    reads_features: ClassVar[bool] = True
    """Whether it needs the feature values, and not only the target."""
    uses_metric: ClassVar[bool] = False
    """Whether `--metric` affects which rows it selects."""
    is_representative: ClassVar[bool] = True
    """Whether the rows of a class have about equal inclusion probabilities, so scores on the sample are unbiased."""
    returns_weights: ClassVar[bool] = False
    """Whether it assigns sample weights even if the dataset has none."""
    fits_teacher: ClassVar[bool] = False
    """Whether it fits a model to its candidate rows, which must then include the rows of rare classes."""
    has_size_parameter: ClassVar[bool] = True
    """Whether a sample size can be requested. Some third-party samplers determine their own."""
    candidates_per_row: ClassVar[float] = 4
    """For a table that does not fit in memory, the number of candidate rows to load per requested row."""

    def allocate_candidates(self, stratum_sizes: Ints, pool_size: int, rng: np.random.Generator) -> Ints:
        """Return how many rows of each class to load as sampling candidates, when a table does not fit in memory.

        The counts sum to `pool_size`. By default they are proportional to `stratum_sizes`, the row count of each class.
        """
        return allocate_stratum_counts(stratum_sizes, pool_size, rng)

    def draw_by_keys(self, strata: Ints, row_count: int, rng: np.random.Generator) -> Ints:
        """Draw about `row_count` rows by their random keys, and return their sorted indices. Stratum −1 is omitted."""
        stratum_sizes = count_stratum_rows(strata, int(strata.max()) + 1)
        return row_keys.draw_smallest_keys(strata, self.allocate_candidates(stratum_sizes, row_count, rng), rng)

    def prepare_sampling(self, dataset: Dataset, run_config: RunConfig, rng: np.random.Generator) -> SamplingFunction:
        """Return a function that takes a row count and selects that many rows of `dataset`, by their sample weights.

        Anything that is independent of the row count, such as a fitted model, is precomputed here.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class TargetOnlySampler(Sampler):
    """A sampler that needs no feature values. Subclasses implement `group_rows`."""

    reads_features = False

    def group_rows(self, dataset: Dataset) -> list[Ints]:
        """Return the row indices of each stratum, among which the sample is divided in proportion."""
        raise NotImplementedError

    def prepare_sampling(self, dataset: Dataset, run_config: RunConfig, rng: np.random.Generator) -> SamplingFunction:
        """Return a function that draws rows from the strata in proportion to their row counts or sample weights."""
        weights = get_unequal_weights(dataset)
        if weights is None and len(dataset) > row_keys.MAX_SHUFFLED_ROWS:
            return lambda row_count: Sample(self.draw_by_keys(dataset.strata, row_count, deepcopy(rng)))
        return create_proportional_sampler([[row_indices] for row_indices in self.group_rows(dataset)], weights, rng)


def transform_feature_outliers(dataset: Dataset, run_config: RunConfig) -> Floats:
    """Return the dense feature matrix of `dataset`, with outlier handling if `run_config` selects robust scaling.

    Outliers are clipped or replaced with the column median, and heavy-tailed columns are transformed with asinh. With
    any other feature scaling, the values are unchanged.
    """
    values = to_dense(dataset.values)
    if run_config.resolve_scaling(dataset.schema) != "robust":
        return values
    return OutlierDetector(values, dataset.schema.scalar_mask).fit_transform()[1]
