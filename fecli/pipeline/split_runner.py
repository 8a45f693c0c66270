"""Run pipeline configurations on one train/test split: sample, select features, fit, calibrate and predict."""

from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from fecli.core.sample_weights import are_row_counts
from fecli.core.seeding import RandomStream, create_rng
from fecli.data.dataset import Dataset, Split
from fecli.errors import DataError, UsageError
from fecli.messages import quote_value
from fecli.metrics.calibration import find_threshold
from fecli.metrics.predictions import LabeledPredictions, concatenate_predictions
from fecli.metrics.scores import METRICS
from fecli.options.parsers import SampleSize
from fecli.pipeline.config import PipelineConfig
from fecli.pipeline.fitted_pipeline import FittedPipeline, require_positive_class, require_unbiased_probabilities
from fecli.pipeline.margin_calibration import calibrate_margins
from fecli.pipeline.sample_calibration import calibrate_classifier, calibrate_regressor
from fecli.pipeline.trainer import PipelineTrainer
from fecli.preprocessing.noise import add_feature_noise, add_label_noise
from fecli.preprocessing.recency import apply_half_life
from fecli.preprocessing.text.screening import encode_text_features
from fecli.run_config import RunConfig
from fecli.runtime.thread_pool import map_with_shared_cores
from fecli.samplers.base import Sample, Sampler, SamplingFunction
from fecli.selectors.select import Select
from fecli.selectors.selected_features import SelectedFeatures
from fecli.splitting.splitter import create_inner_splits
lazy from fecli.pipeline.alpha_search import choose_alpha
lazy from fecli.selectors.backward_elimination import BackwardElimination
lazy from fecli.selectors.stability import select_stable_features

_MAX_CACHED_SAMPLES = 16
_THRESHOLD_FOLD_COUNT = 5
_WEIGHTED_THRESHOLD_FOLD_COUNT = 20
"""A model of 80% of a small weighted sample is clearly worse than that of all of it, which biases the threshold."""
_MAX_SMALL_SAMPLE_ROWS = 5000
_THRESHOLD_POSITIVE_ROWS = 1000
"""Tuning the decision threshold skips the remaining folds once it has predicted this many positive rows."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One pipeline configuration, fitted on a split's training rows, with its predictions for the test rows."""

    model: FittedPipeline
    train_row_count: int
    alpha: float
    predictions: LabeledPredictions
    uncalibrated_model: FittedPipeline
    """`model` before any calibration and decision threshold."""


class SplitRunner:
    """Evaluates pipeline configurations on one set of labeled training rows. `run_index` selects the random streams.

    Samples and feature selections are cached. Consecutive configurations with the same sample also share a trainer.
    """

    def __init__(
        self, train_dataset: Dataset, run_config: RunConfig, run_index: int = 0, test_dataset: Dataset | None = None
    ) -> None:
        self._run_config = run_config
        self._run_index = run_index
        self._test_dataset = test_dataset
        train_dataset = apply_half_life(train_dataset)
        if run_config.feature_noise:
            rng = self._create_rng(RandomStream.FEATURE_NOISE)
            train_dataset = add_feature_noise(train_dataset, run_config.feature_noise, rng)
        if run_config.label_noise:
            rng = self._create_rng(RandomStream.LABEL_NOISE)
            train_dataset = add_label_noise(train_dataset, run_config.label_noise, rng)
        self.train_dataset = train_dataset
        self._sampling_functions: dict[tuple[Sampler, Select | None], SamplingFunction] = {}
        self._eliminations: dict[tuple[Sampler | None, int], BackwardElimination] = {}
        self._selections: dict[tuple[tuple[Sampler | None, int], Select], SelectedFeatures] = {}
        self._cached_trainer: tuple[object, PipelineTrainer] | None = None
        """The most recent trainer, after its sample key."""
        self._selection_runner: SplitRunner | None = None
        """The runner whose `select:on=table` selections this one reuses."""

    @staticmethod
    def from_split(dataset: Dataset, split: Split, run_config: RunConfig, run_index: int = 0) -> SplitRunner:
        """Create a runner that fits pipelines on the training rows of `split` and scores them on its test rows.

        `split` has row indices into `dataset`. `run_index` is the index of the split among the repeated splits or
        folds, and gives each one different random numbers.
        """
        return SplitRunner(split.take_train_rows(dataset), run_config, run_index, split.take_test_rows(dataset))

    def with_same_feature_selection(
        self, train_dataset: Dataset, run_index: int = 0, test_dataset: Dataset | None = None
    ) -> SplitRunner:
        """Create a runner for another train/test split, which reuses the features selected on this runner's rows.

        Only selectors that are fitted on all training rows before subsampling (hyperparameter `on="table"`) are reused.
        Those fitted on the subsample are refitted. `run_index` is the index of the new split, and seeds its random
        number generators.
        """
        runner = SplitRunner(train_dataset, self._run_config, run_index, test_dataset)
        runner._selection_runner = self._selection_runner or self
        return runner

    def _create_rng(self, stream: RandomStream) -> np.random.Generator:
        """Create a random number generator seeded by the user's seed, this split's index and `stream`.

        `stream` names what the numbers are for, such as row sampling or calibration, so that each use is independent.
        """
        return create_rng(self._run_config.seed, self._run_index, stream)

    def _resolve_row_count(self, size: SampleSize) -> int:
        """Convert `size`, a fraction or a row count, to the number of training rows to sample.

        Early time series splits have few training rows, so for them a row count is clamped to the number available,
        provided that it does not exceed the whole table's row count.
        """
        dataset = self.train_dataset
        if size.row_count is not None and dataset.times is not None and size.row_count <= dataset.source_row_count:
            return min(size.row_count, len(dataset))
        return size.resolve_row_count(len(dataset))

    def get_sample_key(self, config: PipelineConfig) -> tuple[Sampler | None, int, Select | None]:
        """Return the cache key of the training data of `config`: (row sampler, sampled row count, feature selector).

        Configurations with equal keys train on the same rows and features. The sampler is None if all training rows are
        used, and the selector is None without feature selection.
        """
        row_count = self._resolve_row_count(config.sample_size)
        is_sampled = row_count < len(self.train_dataset) or config.sampler.is_third_party
        return (config.sampler if is_sampled else None), row_count, config.selector

    def get_sample(self, config: PipelineConfig) -> Sample:
        """Return the subset of training rows that the sampler of `config` selects, as indices into `train_dataset`."""
        sampler, row_count, _ = self.get_sample_key(config)
        return Sample(np.arange(row_count)) if sampler is None else self._get_sampling_function(config)(row_count)

    def _get_sampling_function(self, config: PipelineConfig) -> SamplingFunction:
        """Return a memoized function that takes a row count, and draws that many training rows with `config.sampler`.

        If `config` selects features before it samples rows, a built-in sampler sees only the selected features.
        """
        sampler = config.sampler
        selector = config.selector
        if not (selector and selector.on == "table" and sampler.reads_features and not sampler.is_third_party):
            selector = None
        if (sampler, selector) not in self._sampling_functions:
            dataset = self.train_dataset
            if selector is not None:
                dataset = dataset.select_features(self.select_features(config, selector).selected_indices)
            if dataset.weights is not None and not sampler.takes_weights:
                raise UsageError(
                    f"--sampler {config.result_columns['sampler']} does not support sample weights. "
                    "See --ignore-weights."
                )
            if sampler.reads_features and not sampler.is_third_party:
                dataset = encode_text_features(dataset, with_scores=not sampler.is_representative).dataset
            draw_sample = sampler.prepare_sampling(dataset, self._run_config, self._create_rng(RandomStream.SAMPLER))
            cache_size = 1 if sampler.is_third_party else _MAX_CACHED_SAMPLES
            self._sampling_functions[sampler, selector] = lru_cache(cache_size)(draw_sample)
        return self._sampling_functions[sampler, selector]

    def select_features(self, config: PipelineConfig, selector: Select) -> SelectedFeatures:
        """Return the features that `selector` keeps by backward elimination. The elimination is cached.

        It is fitted on all training rows if `selector.on` is "table", and otherwise on the subset that the sampler of
        `config` selects.
        """
        uses_all_rows = selector.on == "table"
        if uses_all_rows and self._selection_runner is not None:
            return self._selection_runner.select_features(config, selector)
        dataset = self.train_dataset
        key = (None, len(dataset)) if uses_all_rows else self.get_sample_key(config)[:2]
        if (key, selector) not in self._selections:
            rows = dataset if uses_all_rows else self.get_sample(config).to_dataset(dataset)
            rng = self._create_rng(RandomStream.FEATURE_SELECTION)
            if key not in self._eliminations:
                self._eliminations[key] = self._create_elimination(rows, rng)
            elimination = self._eliminations[key]
            if selector.resamples:
                count = selector.components or elimination.select_features(None).selected_count
                selection = select_stable_features(rows, count, selector.resamples, self._create_elimination, rng)
            else:
                selection = elimination.select_features(selector.components)
            self._selections[key, selector] = selection
        return self._selections[key, selector]

    def _create_elimination(self, rows: Dataset, rng: np.random.Generator) -> BackwardElimination:
        """Create the backward elimination of the features of `rows`, with this run's metric and required columns."""
        run_config = self._run_config
        metric = METRICS[run_config.get_selection_metric(self.train_dataset)]
        return BackwardElimination(rows, metric, rng, not run_config.is_metric_explicit, run_config.kept_columns)

    def get_trainer(self, config: PipelineConfig) -> PipelineTrainer:
        """Return the object that fits models on the training rows and features that `config` samples and selects.

        The most recent trainer is reused, with its cached preprocessing, if its rows and features are the same.
        """
        key = self.get_sample_key(config)
        if self._cached_trainer is None or self._cached_trainer[0] != key:
            self.clear_cached_trainer()  # so that two samples are never in memory at once
            self._cached_trainer = key, self.create_trainer(config)
        return self._cached_trainer[1]

    def create_trainer(self, config: PipelineConfig) -> PipelineTrainer:
        """Create a new object that fits models on the training rows and features that `config` samples and selects."""
        selection = None if config.selector is None else self.select_features(config, config.selector)
        sample_dataset = self.get_sample(config).to_dataset(self.train_dataset)
        return PipelineTrainer(sample_dataset, self._run_config, self._test_dataset, selection)

    def prepare_selectors_and_samplers(self, configs: list[PipelineConfig]) -> None:
        """Precompute and cache the feature selection and the row sampler state of each pipeline in `configs`.

        Call it before evaluating `configs` in parallel threads, so that each computation runs once, using all cores.
        """
        for config in configs:
            if config.selector is not None:
                self.select_features(config, config.selector)
            if self.get_sample_key(config)[0] is not None:
                self._get_sampling_function(config)

    def clear_cached_trainer(self) -> None:
        """Drop the most recently used PipelineTrainer, to free the preprocessed data that it caches."""
        self._cached_trainer = None

    def resolve_alpha(self, config: PipelineConfig) -> float:
        """Return `config.alpha`, or tune it by cross-validation if it is "auto".

        Alpha is how far the training classes are shifted apart before the feature extractor is fitted.
        """
        schema = self.train_dataset.schema
        if config.alpha and schema.is_regression:
            raise UsageError(
                f"--alpha shifts classes apart (DCG), but {quote_value(schema.target_name)} is a regression target. "
                "Use --fe par or npar without --alpha."
            )
        if not isinstance(config.alpha, str):
            return config.alpha
        rng = self._create_rng(RandomStream.ALPHA_SEARCH)
        return choose_alpha(self.get_trainer(config).dataset, config.extractor, config.learner, self._run_config, rng)

    def evaluate_config(self, config: PipelineConfig) -> Trial:
        """Fit the pipeline `config` on the training rows, and return the fitted model with its test set predictions."""
        alpha = self.resolve_alpha(config)
        trainer = self.get_trainer(config)
        model = uncalibrated_model = trainer.fit_pipeline(config.extractor, alpha, config.learner)
        if model.schema.is_regression or self._run_config.needs_probabilities or self._run_config.threshold:
            model = self.calibrate_and_set_threshold(model, config)
        predictions = trainer.predict_test_rows(model, config.learner)
        return Trial(model, trainer.row_count, alpha, predictions, uncalibrated_model)

    def evaluate_configs(self, configs: list[PipelineConfig]) -> list[Trial]:
        """Fit each pipeline in `configs` in parallel threads, and return its model and test set predictions.

        The threads share the cached row subsets and feature selections. Each one does its own preprocessing.
        """
        self.prepare_selectors_and_samplers(configs)
        return map_with_shared_cores(lambda config: copy(self).evaluate_config(config), configs)

    def calibrate_and_set_threshold(self, model: FittedPipeline, config: PipelineConfig) -> FittedPipeline:
        """Return `model` with the decision threshold of --threshold, if set, and with calibration if needed.

        Calibration is needed if the sampler of `config` chose the training rows by their labels, which biases them,
        or if the learner's scores are margins and the run uses probabilities.
        """
        model = self._calibrate(model, config)
        threshold = self._run_config.threshold
        if threshold is None:
            return model
        require_unbiased_probabilities(self.train_dataset.lineage.prior_shift_step, "--threshold")
        require_positive_class(self.train_dataset.schema)
        if threshold.criterion == "probability":
            return model.with_threshold(threshold.value)
        return model.with_threshold(find_threshold(threshold, self._predict_out_of_fold(config)))

    def _calibrate(self, model: FittedPipeline, config: PipelineConfig) -> FittedPipeline:
        """Return `model` with calibrated margins, or corrected for the bias of its sample, if `config` needs either."""
        dataset = self.train_dataset
        sample = self.get_sample(config)
        has_all_rows = len(sample.row_indices) == len(dataset) and sample.resampled_dataset is None
        is_unbiased = config.sampler.is_representative or has_all_rows
        uses_probabilities = self._run_config.needs_probabilities or self._run_config.threshold is not None
        has_margins = config.learner.needs_calibration and not dataset.schema.is_regression
        if is_unbiased:
            return self._calibrate_margins(model, config) if has_margins and uses_probabilities else model
        rng = self._create_rng(RandomStream.CALIBRATION)
        if dataset.schema.is_regression:
            return calibrate_regressor(model, dataset, sample, rng)
        if len(model.trained_class_indices) < 2:
            return model
        return replace(
            calibrate_classifier(model, dataset, sample, config.sampler.returns_weights, rng),
            predicts_from_calibrated_probabilities=METRICS[self._run_config.metric].needs_probabilities,
        )

    def _calibrate_margins(self, model: FittedPipeline, config: PipelineConfig) -> FittedPipeline:
        """Return `model` calibrated by cross-validation of the pipeline `config` on the rows that it sampled."""
        alpha = self.resolve_alpha(config)
        run_config = replace(self._run_config, feature_noise=0, label_noise=0)

        def fit_model(rows: Dataset) -> FittedPipeline:
            runner = SplitRunner(rows, run_config, self._run_index)
            trainer = runner.create_trainer(replace(config, sample_size=SampleSize()))
            return trainer.fit_pipeline(config.extractor, alpha, config.learner)

        return calibrate_margins(
            model, self.get_sample(config).to_dataset(self.train_dataset), fit_model, run_config.seed
        )

    def _predict_out_of_fold(self, config: PipelineConfig) -> LabeledPredictions:
        """Return cross-validation predictions, with probabilities, for tuning the decision threshold.

        The whole pipeline `config` is refitted in each fold of the training rows. The remaining folds are skipped once
        1,000 rows of the positive class have been predicted.
        """
        dataset = self.train_dataset
        run_config = replace(
            self._run_config, threshold=None, should_keep_probabilities=True, feature_noise=0, label_noise=0
        )
        splits = _create_threshold_splits(dataset, self._create_rng(RandomStream.THRESHOLD))
        folds: list[LabeledPredictions] = []
        for split in reversed(splits):
            row_count = min(self._resolve_row_count(config.sample_size), len(split.train_indices))
            size = SampleSize() if config.sample_size == SampleSize() else SampleSize(row_count=row_count)
            runner = SplitRunner.from_split(dataset, split, run_config, self._run_index)
            folds.append(runner.evaluate_config(replace(config, sample_size=size)).predictions)
            if sum(np.count_nonzero(fold.y_true == fold.positive_index) for fold in folds) >= _THRESHOLD_POSITIVE_ROWS:
                break
        if not any(fold.positive_index in fold.y_true for fold in folds):
            raise DataError(f"{dataset.name} has too few rows of the positive class to tune --threshold.")
        return concatenate_predictions(folds)


def _create_threshold_splits(dataset: Dataset, rng: np.random.Generator) -> list[Split]:
    """Return the cross-validation splits for tuning a threshold: 5, or 20 for a small table with relative weights.

    A time series always gets 5, because more folds would shorten its first training windows.
    """
    has_relative_weights = dataset.weights is not None and not are_row_counts(dataset.weights)
    splits = []
    if has_relative_weights and len(dataset) <= _MAX_SMALL_SAMPLE_ROWS and dataset.times is None:
        splits = create_inner_splits(dataset, _WEIGHTED_THRESHOLD_FOLD_COUNT, rng)
    return splits or create_inner_splits(dataset, _THRESHOLD_FOLD_COUNT, rng)
