"""The held-out rows on which `recommend` compares configurations, and the outcome of such a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from fecli.core.arrays import Ints, get_evenly_spaced_indices
from fecli.data.dataset import Dataset, Split
from fecli.errors import DataError
from fecli.metrics.confidence_intervals import compute_cluster_ids, compute_time_blocks
from fecli.metrics.scores import METRICS
from fecli.model_search.noninferiority import PairedDifference, compute_paired_difference
from fecli.model_search.search import SearchResult
from fecli.options.parsers import HalfLife
from fecli.pipeline.config import PipelineConfig
from fecli.pipeline.split_runner import SplitRunner, Trial
from fecli.run_config import RunConfig
from fecli.runtime.thread_pool import map_with_shared_cores
from fecli.splitting.splitter import Splitter

_MIN_TRAIN_ROWS = 10
_MAX_TEST_ROWS = 100_000


class ValidationKind(StrEnum):
    """Which rows the reported scores come from."""

    HOLDOUT = "holdout"
    CROSS_VALIDATION = "cross-validation"
    """The holdout was too small, so every row is tested once. The search saw four fifths of them."""
    NESTED = "nested"
    """Each fold has a search of its own."""
    BACKTEST = "backtest"
    TEST_SET = "test set"


@dataclass(frozen=True, eq=False)
class Validator:
    """Fits configurations on each of `splits` of `dataset`, by the runner of the same index, and compares them."""

    kind: ValidationKind
    dataset: Dataset
    splits: list[Split]
    runners: list[SplitRunner]
    run_config: RunConfig

    @staticmethod
    def create(kind: ValidationKind, dataset: Dataset, splits: list[Split], run_config: RunConfig) -> Validator:
        """Return a validator with a new runner for each of `splits`."""
        runners = [SplitRunner.from_split(dataset, split, run_config) for split in splits]
        return Validator(kind, dataset, splits, runners, run_config)

    @cached_property
    def test_indices(self) -> Ints:
        """The test rows of all splits, in the order of their predictions."""
        return np.concatenate([split.test_indices for split in self.splits])

    def evaluate_configs(self, configs: Sequence[PipelineConfig]) -> list[list[Trial]]:
        """Return the trial of each of `configs` on each split, indexed by configuration and then by split."""
        trials_by_split = map_with_shared_cores(lambda runner: runner.evaluate_configs(list(configs)), self.runners)
        return list(map(list, zip(*trials_by_split, strict=True)))

    def compute_difference(self, candidate: Sequence[Trial], best: Sequence[Trial]) -> PairedDifference:
        """Return the score of `candidate` minus that of `best`, which each have one trial per split."""
        metric = METRICS[self.run_config.metric]
        times = self.dataset.times
        return compute_paired_difference(
            [trial.predictions for trial in candidate],
            [trial.predictions for trial in best],
            metric,
            metric.get_tolerance_unit(self.dataset),
            compute_cluster_ids(self.dataset, self.test_indices),
            None if times is None else compute_time_blocks(times[self.test_indices]),
        )


@dataclass(frozen=True, eq=False)
class Choice:
    """The recommended and the best configuration, with their trials on each split of `validator`."""

    search_result: SearchResult
    config: PipelineConfig
    validator: Validator
    trials: list[Trial]
    best_trials: list[Trial]
    difference: PairedDifference
    """The score of `config` minus that of the best configuration."""
    rejected_candidate: tuple[PipelineConfig, PairedDifference] | None = None
    """A smaller candidate that lost too much."""
    half_life: HalfLife | None = None


def create_validation_splits(dataset: Dataset, splitter: Splitter, split_count: int) -> list[Split]:
    """Return the first `split_count` splits of `splitter`. Rows of a predefined test set are in neither part."""
    row_indices: Ints = np.arange(len(dataset))
    if dataset.test_mask is not None:
        row_indices = dataset.predefined_split.train_indices
        dataset = dataset.subset_rows(row_indices)
    splits = list(map(limit_test_rows, splitter.iter_splits(dataset, split_count)))
    if any(len(split.train_indices) < _MIN_TRAIN_ROWS or not len(split.test_indices) for split in splits):
        raise DataError(
            f"{dataset.name} has too few labeled rows: a search needs {_MIN_TRAIN_ROWS} training rows and a test set."
        )
    return [
        replace(split, train_indices=row_indices[split.train_indices], test_indices=row_indices[split.test_indices])
        for split in splits
    ]


def limit_test_rows(split: Split) -> Split:
    """Subsample the test set of `split` to at most `_MAX_TEST_ROWS` evenly spaced rows."""
    kept_indices = get_evenly_spaced_indices(len(split.test_indices), _MAX_TEST_ROWS)
    return replace(split, test_indices=split.test_indices[kept_indices], test_copy_indices=None)
