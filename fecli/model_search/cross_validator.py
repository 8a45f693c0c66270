"""Cross-validate pipeline configurations on the training rows of a search, caching the score of every fold."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from fecli.core.seeding import RandomStream, create_rng
from fecli.data.dataset import Dataset, Split
from fecli.experiments.plan import estimate_split_seconds
from fecli.metrics.scores import METRICS
from fecli.options.parsers import SampleSize
from fecli.pipeline.config import PipelineConfig, preload_libraries, uses_only_builtin_methods
from fecli.pipeline.split_runner import SplitRunner
from fecli.run_config import RunConfig
from fecli.runtime.process_pool import map_in_processes
from fecli.runtime.thread_pool import get_thread_count, map_in_threads, map_with_shared_cores
from fecli.selectors.select import Select
from fecli.splitting.splitter import Splitter, create_holdout_split
from fecli.splitting.stratification import create_stratified_index_sampler

type ScoresByConfig = dict[PipelineConfig, float]
"""Mean validation scores, where higher is better, in descending order."""

LARGE_TABLE_ROW_THRESHOLD = 4000
"""A search on more rows than this uses the methods that scale to large tables."""
_FOLD_COUNT = 5
_FIXED_SPLIT_ROW_THRESHOLD = 25_000
"""With more rows than this, all runs share one validation set, and differ only in the samples that they draw."""
_MAX_VALIDATION_ROWS = 15_000
_MIN_MINORITY_VALIDATION_ROWS = 100
"""The validation set of a binary target exceeds `_MAX_VALIDATION_ROWS` to get this many rows of the minority class."""
_MAX_TRAIN_ROWS = 300_000
_SAMPLE_FRACTIONS = (0.002, 0.004, 0.008, 0.015, 0.03, 0.06, 0.12, 0.25, 0.5)
"""The sample sizes for a small table."""
_SAMPLE_ROW_COUNTS = [base * 10**power for power in range(5) for base in (10, 15, 20, 30, 40, 50, 70)]
"""The sample sizes for a large table, up to `_MAX_SAMPLE_FRACTION` of its training rows."""
_MAX_SAMPLE_FRACTION = 0.6
_MIN_SAMPLE_ROWS = 12
_MIN_SAMPLE_ROWS_PER_CLASS = 3
_MAX_VALUES_PER_EVALUATION = 5_000_000
"""Limits run count × dataset size (rows × columns) in one evaluation."""
_MAX_CACHED_VALUES = 60_000_000
"""Limits run count × dataset size for the split runners that stay in memory."""


@dataclass(frozen=True, eq=False)
class _FoldScore:
    """The validation result of one configuration in one run."""

    score: float
    feature_count: int
    """The number of extracted features or, without an extractor, of input columns."""


class CachedCrossValidator:
    """Scores configurations on the training rows of `outer_runner`, and never fits one twice in the same run.

    A "run" is one fold of repeated 5-fold cross-validation. On a large table, `outer_runner` selects the features
    once for all runs. That would bias the scores of a small table, so there each run selects its own.
    `on_progress` is called after each evaluation.
    """

    def __init__(self, outer_runner: SplitRunner, run_config: RunConfig, on_progress: Callable[[], None]) -> None:
        self._on_progress = on_progress
        self._outer_runner = outer_runner
        self._dataset = dataset = outer_runner.train_dataset
        self.run_config = run_config
        self._baseline_score = METRICS[run_config.metric].compute_baseline_score(dataset)
        self._fold_scores: dict[PipelineConfig, dict[int, _FoldScore]] = {}
        self._get_runner = lru_cache(max(_MAX_CACHED_VALUES // dataset.values.size, 2))(self._create_runner)
        self.column_count: int = dataset.values.shape[1]
        self.selectable_count = len(dataset.schema.selection_names)
        self.is_time_ordered = dataset.times is not None
        self.is_regression = dataset.schema.is_regression
        self.is_weighted = dataset.weights is not None
        self.class_count = 2 if self.is_regression else int(np.count_nonzero(dataset.class_counts))
        """2 for regression, which costs as much as binary classification."""
        class_totals = dataset.weighted_class_counts[dataset.class_counts > 0]
        is_binary = len(class_totals) == 2 and not self.is_regression
        self.minority_fraction = float(class_totals.min() / class_totals.sum()) if is_binary else None
        """The weighted fraction of the rows in the rarer class, or None unless the target is binary."""
        self.is_large_table = len(dataset) > LARGE_TABLE_ROW_THRESHOLD
        self._fixed_split = split = self._create_fixed_split() if len(dataset) > _FIXED_SPLIT_ROW_THRESHOLD else None
        self._validation_row_count = len(split.test_indices) if split else math.ceil(len(dataset) / _FOLD_COUNT)
        self.train_row_count = len(split.train_indices) if split else len(dataset) - self._validation_row_count
        self.sample_sizes = self._list_sample_sizes()
        self.screening_runs = self._choose_folds(total_validation_rows=600, max_fold_count=6)
        self.standard_runs = self._choose_folds(total_validation_rows=1500, max_fold_count=10)
        self.final_runs = self._choose_folds(total_validation_rows=3000, max_fold_count=20)

    def _list_sample_sizes(self) -> list[SampleSize]:
        """Return the training sample sizes to search, in ascending order. The last is all rows."""
        if self.is_large_table:
            max_rows = _MAX_SAMPLE_FRACTION * self.train_row_count
            sizes = [SampleSize(row_count=count) for count in _SAMPLE_ROW_COUNTS if count <= max_rows]
        else:
            sizes = [SampleSize(fraction) for fraction in _SAMPLE_FRACTIONS]
        min_rows = max(_MIN_SAMPLE_ROWS, _MIN_SAMPLE_ROWS_PER_CLASS * self.class_count)
        return [*(size for size in sizes if size.resolve_row_count(self.train_row_count) >= min_rows), SampleSize()]

    def _choose_folds(self, total_validation_rows: int, max_fold_count: int) -> range:
        """Return `range(n)` for the fewest n cross-validation folds that validate on `total_validation_rows` rows.

        n is capped at `max_fold_count`, and at the larger of 5 and `_MAX_VALUES_PER_EVALUATION` (5 million) divided by
        the dataset's rows × columns.
        """
        affordable_count = max(_MAX_VALUES_PER_EVALUATION // self._dataset.values.size, _FOLD_COUNT)
        required_count = math.ceil(total_validation_rows / self._validation_row_count)
        return range(min(required_count, max_fold_count, affordable_count))

    def _create_fixed_split(self) -> Split:
        """Create the holdout split that replaces cross-validation on a table of over 25,000 rows.

        The validation set is 20% of the rows, up to 15,000 unless a rare class needs more. The training set is
        subsampled to at most 300,000 rows.
        """
        rng = create_rng(self.run_config.seed, 0, RandomStream.VALIDATION)
        fraction = _MAX_VALIDATION_ROWS / len(self._dataset)
        if self.minority_fraction:
            class_counts = self._dataset.class_counts
            fraction = max(fraction, _MIN_MINORITY_VALIDATION_ROWS / class_counts[class_counts > 0].min())
        split = create_holdout_split(self._dataset, min(fraction, 1 / _FOLD_COUNT), rng)
        draw_indices = create_stratified_index_sampler(self._dataset.strata[split.train_indices], rng)
        sampled_indices = draw_indices(min(len(split.train_indices), _MAX_TRAIN_ROWS))
        return Split(split.train_indices[sampled_indices], split.test_indices)

    def _get_split(self, fold_index: int) -> Split:
        """Return the training and validation row indices of fold `fold_index` of repeated 5-fold cross-validation.

        Each repeat's folds are in reverse order, so that for time-series data, fold 0 has the most training rows. A
        table of over 25,000 rows uses the same holdout split for every index.
        """
        repeat, fold = divmod(fold_index, _FOLD_COUNT)
        splitter = Splitter(fold_count=_FOLD_COUNT, seed=self.run_config.seed)
        return self._fixed_split or splitter.split_dataset(self._dataset, (repeat + 1) * _FOLD_COUNT - 1 - fold)

    def _create_runner(self, fold_index: int) -> SplitRunner:
        """Create the object that fits and scores pipeline configurations on cross-validation fold `fold_index`."""
        split = self._get_split(fold_index)
        if self.is_large_table:
            return self._outer_runner.with_same_feature_selection(
                split.take_train_rows(self._dataset),
                fold_index,
                split.take_test_rows(self._dataset),
            )
        return SplitRunner.from_split(self._dataset, split, self.run_config, fold_index)

    def evaluate_configs(self, configs: Iterable[PipelineConfig], runs: range | None = None) -> ScoresByConfig:
        """Cross-validate `configs`, and return a dict from each one to its mean score (higher is better), best first.

        `runs` are the indices of the cross-validation folds to use; the default is up to 10 folds. Cached fold scores
        are reused. Equal scores are ordered by training rows × features, smallest first.
        """
        runs = runs or self.standard_runs
        unique_configs = list(dict.fromkeys(configs))
        for config in unique_configs:
            cached_scores = self._fold_scores.setdefault(config, {})
            # With a fixed split and no sampling, all runs are identical.
            if self._fixed_split and config.sample_size == SampleSize() and 0 in cached_scores:
                cached_scores.update(dict.fromkeys(runs, cached_scores[0]))
        slowest_first = sorted(
            unique_configs,
            key=lambda config: (self.estimate_fit_seconds(config), self.count_sample_rows(config)),
            reverse=True,
        )
        configs_by_fold = {
            fold_index: uncached
            for fold_index in runs
            if (uncached := [config for config in slowest_first if fold_index not in self._fold_scores[config]])
        }
        for fold_index, fold_scores in zip(configs_by_fold, self._score_folds(configs_by_fold), strict=True):
            for config, fold_score in zip(configs_by_fold[fold_index], fold_scores, strict=True):
                self._fold_scores[config][fold_index] = fold_score
        self._on_progress()
        scores = {config: self.compute_mean_score(config, runs) for config in unique_configs}
        return dict(sorted(scores.items(), key=lambda item: (-item[1], self._count_training_values(item[0]))))

    def _score_folds(self, configs_by_fold: dict[int, list[PipelineConfig]]) -> Iterator[list[_FoldScore]]:
        """Score the configurations listed for each cross-validation fold index, and yield one list of scores per fold.

        Folds are evaluated in parallel and yielded in order. Threads are used if the folds cache expensive results in
        memory (a large table, or a method that needs an optional library), and worker processes otherwise.
        """
        all_configs = {config for configs in configs_by_fold.values() for config in configs}
        if self.is_large_table:
            self._outer_runner.prepare_selectors_and_samplers(
                [replace(config, sample_size=SampleSize()) for config in all_configs if config.selector]
            )
        if self.is_large_table or any(
            config.sampler.required_module or config.feature_method.required_module for config in all_configs
        ):
            jobs = ((self._get_runner(fold_index), configs) for fold_index, configs in configs_by_fold.items())
            return map_in_threads(lambda job: _score_configs(*job), jobs)
        preload_libraries(all_configs)
        tasks = [(self._get_split(fold_index), fold_index, configs) for fold_index, configs in configs_by_fold.items()]
        return map_in_processes(
            partial(_score_split, self._dataset, self.run_config),
            tasks,
            min(get_thread_count(), len(tasks)),
            is_fork_safe=uses_only_builtin_methods(all_configs),
            estimated_seconds=sum(estimate_split_seconds(self._dataset, configs) for _, _, configs in tasks),
        )

    def compute_mean_score(self, config: PipelineConfig, runs: range) -> float:
        """Average the cached scores of `config` over the cross-validation fold indices `runs`, skipping NaN scores.

        So that higher is always better, a loss is converted to 1 - loss / baseline loss, where the baseline is a
        constant prediction.
        """
        scores = np.array([self._fold_scores[config][fold_index].score for fold_index in runs])
        mean_score = float(np.nansum(scores) / max(int(np.isfinite(scores).sum()), 1))
        is_loss = METRICS[self.run_config.metric].direction < 0
        return round(1 - mean_score / self._baseline_score if is_loss else mean_score, 10)

    def compute_difference_points(self, reference: PipelineConfig, config: PipelineConfig) -> float:
        """Return 100 × (cross-validated score of `config` - that of `reference`): the difference in percentage points.

        A negative value means that `config` is worse.
        """
        scores = self.evaluate_configs([reference, config])
        return 100 * (scores[config] - scores[reference])

    def count_sample_rows(self, config: PipelineConfig) -> int:
        """Return the number of training rows that `config` samples in one cross-validation fold."""
        return config.sample_size.resolve_row_count(self.train_row_count)

    def find_largest_size_within(self, max_rows: float) -> SampleSize:
        """Return the largest searched training sample size of at most `max_rows` rows, or else the smallest size."""
        sizes = [size for size in self.sample_sizes if size.resolve_row_count(self.train_row_count) <= max_rows]
        return sizes[-1] if sizes else self.sample_sizes[0]

    def estimate_fit_seconds(self, config: PipelineConfig) -> float:
        """Estimate the time to fit the learner of `config` once, from the numbers of rows, features and classes."""
        max_features = self.class_count if config.extractor.is_limited_by_class_count else self.column_count
        feature_count = getattr(config.feature_method, "components", None) or max_features
        return config.learner.estimate_fit_seconds(self.count_sample_rows(config), feature_count, self.class_count)

    def compute_mean_feature_count(self, config: PipelineConfig) -> float:
        """Return the number of features that the pipeline `config` used, averaged over the folds evaluated so far."""
        return float(np.mean([fold_score.feature_count for fold_score in self._fold_scores[config].values()]))

    def _count_training_values(self, config: PipelineConfig) -> float:
        """Return the size of the training matrix of `config`: rows × features."""
        return self.count_sample_rows(config) * self.compute_mean_feature_count(config)

    def count_selected_features(self, config: PipelineConfig, selector: Select) -> int:
        """Return the number of columns that `selector` keeps for `config` in the first cross-validation fold."""
        runner = self._outer_runner if self.is_time_ordered else self._get_runner(0)
        return runner.select_features(config, selector).selected_count


def _score_split(
    dataset: Dataset, run_config: RunConfig, task: tuple[Split, int, list[PipelineConfig]]
) -> list[_FoldScore]:
    """Fit and score pipeline configurations on one train/validation split of `dataset`; return one result for each.

    `task` is (split, fold index, configurations), in one argument so that it can be mapped over worker processes.
    """
    split, fold_index, configs = task
    return _score_configs(SplitRunner.from_split(dataset, split, run_config, fold_index), configs)


def _score_configs(runner: SplitRunner, configs: list[PipelineConfig]) -> list[_FoldScore]:
    """Fit `configs` in parallel on one train/validation split, and return each one's score and feature count.

    `runner` holds the split's data. Configurations with the same sampling settings share one subset of training rows.
    """
    runner.prepare_selectors_and_samplers(configs)
    samples = {runner.get_sample_key(config): config for config in configs}
    trainers = dict(zip(samples, map_with_shared_cores(runner.create_trainer, list(samples.values())), strict=True))

    def score_config(config: PipelineConfig) -> _FoldScore:
        trainer = trainers[runner.get_sample_key(config)]
        model = trainer.fit_pipeline(config.extractor, 0, config.learner)
        if model.schema.is_regression:
            model = runner.calibrate_and_set_threshold(model, config)
        predictions = trainer.predict_test_rows(model, config.learner)
        is_extracted = config.extractor.transforms_features
        feature_count = model.output_feature_count if is_extracted else len(model.schema.selection_names)
        return _FoldScore(METRICS[trainer.run_config.metric].compute_score(predictions), feature_count)

    return map_with_shared_cores(score_config, configs)
