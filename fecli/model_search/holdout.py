"""Choose a configuration for a table without time order: search, then test the candidates for non-inferiority."""

import math
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from fecli.core.seeding import RandomStream, create_rng
from fecli.data.dataset import Dataset, Split
from fecli.metrics.confidence_intervals import compute_weighted_effective_sizes
from fecli.model_search.noninferiority import NO_DIFFERENCE, PairedDifference
from fecli.model_search.search import SearchResult, search_configs
from fecli.model_search.validation import Choice, ValidationKind, Validator, create_validation_splits
from fecli.options.definitions import DEFAULT_HOLDOUT_FRACTION, PipelineOptions
from fecli.pipeline.split_runner import SplitRunner, Trial
from fecli.run_config import RunConfig
from fecli.runtime import progress
from fecli.runtime.process_pool import map_in_processes
from fecli.runtime.thread_pool import get_thread_count
from fecli.splitting.splitter import Splitter, create_inner_splits

_FOLD_COUNT = 5
_MAX_NESTED_EFFECTIVE_SIZE = 150
_MAX_NESTED_ROWS = 1500
_MAX_CROSS_VALIDATED_ROWS = 100_000
_MIN_RELATIVE_HALF_WIDTH = 0.4
"""A holdout is too small if the interval of a difference extends this fraction of the tolerance to either side."""
_MAX_RELATIVE_HALF_WIDTH = 3
"""Cross-validation about halves an interval, which would leave a wider one useless."""
_PROGRESS_STEP_COUNT = 20
"""About the number of evaluations in one search."""


def choose_by_holdout(
    dataset: Dataset, options: PipelineOptions, run_config: RunConfig, tolerance: float, holdout_fraction: float | None
) -> Choice:
    """Search without the held-out rows, and choose the smallest candidate within `tolerance` percentage points.

    Unless the user set `holdout_fraction`, a small table gets nested cross-validation, and a holdout that proves too
    small is extended to cross-validation.
    """
    if holdout_fraction is None and (dataset.fold_count or _needs_nested_validation(dataset)):
        return _choose_by_nested_validation(dataset, options, run_config, tolerance)
    splitter = Splitter(holdout_fraction or DEFAULT_HOLDOUT_FRACTION, seed=run_config.seed)
    splits = create_validation_splits(dataset, splitter, 1)
    validator = Validator.create(ValidationKind.HOLDOUT, dataset, splits, run_config)
    (result,) = _run_searches(validator.runners, options, run_config, tolerance)
    # The best and the smallest candidate are always needed, so they are fitted in parallel.
    best_trials, *first_trials = validator.evaluate_configs([result.best_config, *result.candidates[:-1][:1]])
    can_extend = holdout_fraction is None and _can_cross_validate(dataset)
    rejected_candidate = None
    for index, config in enumerate(result.candidates[:-1]):
        trials = first_trials[0] if index == 0 else validator.evaluate_configs([config])[0]
        difference = validator.compute_difference(trials, best_trials)
        if can_extend and _is_inconclusive(difference, tolerance):
            can_extend = False
            if other_folds := _create_other_folds(validator):
                other_best_trials, other_trials = other_folds.evaluate_configs([result.best_config, config])
                validator = replace(
                    other_folds, splits=splits + other_folds.splits, runners=validator.runners + other_folds.runners
                )
                best_trials += other_best_trials
                trials += other_trials
                difference = validator.compute_difference(trials, best_trials)
        if difference.is_within_tolerance(tolerance):
            return Choice(result, config, validator, trials, best_trials, difference, rejected_candidate)
        rejected_candidate = rejected_candidate or (config, difference)
    return Choice(result, result.best_config, validator, best_trials, best_trials, NO_DIFFERENCE, rejected_candidate)


def _can_cross_validate(dataset: Dataset) -> bool:
    """Return whether the holdout of `dataset` may be extended to cross-validation at a reasonable cost."""
    return len(dataset) <= _MAX_CROSS_VALIDATED_ROWS and not dataset.has_divisible_counts


def _is_inconclusive(difference: PairedDifference, tolerance: float) -> bool:
    """Return whether `difference` fails the test because of its wide interval, which more test rows would narrow."""
    is_undecided = difference.lower_bound < -tolerance < difference.upper_bound
    relative_half_width = difference.half_width / tolerance
    return is_undecided and _MIN_RELATIVE_HALF_WIDTH <= relative_half_width <= _MAX_RELATIVE_HALF_WIDTH


def _create_other_folds(holdout: Validator) -> Validator | None:
    """Return the four folds that complete the one split of `holdout` to a cross-validation, or None if too small.

    They reuse its selected columns, which are what is being tested.
    """
    dataset = holdout.dataset
    (split,) = holdout.splits
    rng = create_rng(holdout.run_config.seed, 1, RandomStream.VALIDATION)
    splits = []
    runners = []
    for inner_split in create_inner_splits(dataset.subset_rows(split.train_indices), _FOLD_COUNT - 1, rng):
        test_indices = split.train_indices[inner_split.test_indices]
        other_indices = split.train_indices[inner_split.train_indices]
        train_indices = np.sort(np.concatenate([other_indices, split.test_indices]))
        splits.append(Split(train_indices, test_indices))
        train_rows = splits[-1].take_train_rows(dataset)
        test_rows = splits[-1].take_test_rows(dataset)
        runners.append(holdout.runners[0].with_same_feature_selection(train_rows, len(splits), test_rows))
    return replace(holdout, kind=ValidationKind.CROSS_VALIDATION, splits=splits, runners=runners) if splits else None


def _needs_nested_validation(dataset: Dataset) -> bool:
    """Return whether `dataset` is so small that nested cross-validation should replace a single holdout set.

    That requires at most 1,500 rows, an effective sample size (independent observations) of 10 to 150, and no
    user-supplied test set.
    """
    row_indices = dataset.predefined_split.train_indices
    if dataset.test_mask is not None or len(row_indices) > _MAX_NESTED_ROWS:
        return False
    effective_size = compute_weighted_effective_sizes(dataset, row_indices)[-1]
    return bool(2 * _FOLD_COUNT <= effective_size <= _MAX_NESTED_EFFECTIVE_SIZE)


def _choose_by_nested_validation(
    dataset: Dataset, options: PipelineOptions, run_config: RunConfig, tolerance: float
) -> Choice:
    """Search in each fold, and find the first rank at which the folds' candidates are non-inferior to their best.

    The folds only validate the procedure. A last search, on all rows, gives the candidate of that rank.
    """
    fold_count = dataset.fold_count or _FOLD_COUNT
    splits = create_validation_splits(dataset, Splitter(fold_count=fold_count, seed=run_config.seed), fold_count)
    validator = Validator.create(ValidationKind.NESTED, dataset, splits, run_config)
    final_runner = SplitRunner(dataset.subset_rows(dataset.predefined_split.train_indices), run_config)
    *fold_results, result = _run_searches([*validator.runners, final_runner], options, run_config, tolerance)

    def evaluate_rank(rank: int) -> list[Trial]:
        searches = zip(validator.runners, fold_results, strict=True)
        return [runner.evaluate_config(fold_result.get_candidate(rank)) for runner, fold_result in searches]

    best_trials = evaluate_rank(-1)
    rejected_candidate = None
    for rank in range(max(len(fold_result.candidates) for fold_result in fold_results) - 1):
        trials = evaluate_rank(rank)
        difference = validator.compute_difference(trials, best_trials)
        config = result.get_candidate(rank)
        if difference.is_within_tolerance(tolerance):
            return Choice(result, config, validator, trials, best_trials, difference, rejected_candidate)
        if rank == 0 and config != result.best_config:
            rejected_candidate = config, difference
    return Choice(result, result.best_config, validator, best_trials, best_trials, NO_DIFFERENCE, rejected_candidate)


def _run_searches(
    runners: list[SplitRunner], options: PipelineOptions, run_config: RunConfig, tolerance: float
) -> list[SearchResult]:
    """Run one model search on the training rows of each of `runners`, and return the results in order.

    `tolerance` is how many percentage points below the best score a smaller pipeline may be.
    """
    search = partial(search_configs, options=options, run_config=run_config, tolerance=tolerance / 100)
    with progress.track_stage("Searching") as report_progress:
        if len(runners) == 1:
            fractions = (min(step, _PROGRESS_STEP_COUNT - 1) / _PROGRESS_STEP_COUNT for step in count(1))
            return [search(runners[0], on_progress=lambda: report_progress(next(fractions)))]
        # Nested searches are on small tables, so they are short if the user has named built-in methods to search.
        is_short = options.fe and options.classifier and not options.has_third_party_method
        results = []
        for result in map_in_processes(
            search,
            runners,
            min(get_thread_count(), len(runners)),
            is_fork_safe=not options.has_third_party_method,
            estimated_seconds=0 if is_short else math.inf,
        ):
            results.append(result)
            report_progress(len(results) / len(runners))
    return results
