"""Recommend a pipeline: choose a configuration on held-out rows, fit it, and collect the evidence for it."""

from dataclasses import dataclass, replace

import numpy as np

from fecli.data.dataset import Dataset, Split
from fecli.experiments.experiment import ResultRecord
from fecli.metrics.scores import METRICS
from fecli.model_search.backtest import choose_by_backtests
from fecli.model_search.doubling import estimate_doubling_gain
from fecli.model_search.holdout import choose_by_holdout
from fecli.model_search.noninferiority import NO_DIFFERENCE, PairedDifference
from fecli.model_search.records import build_history_fields, build_record
from fecli.model_search.search import SearchResult
from fecli.model_search.validation import Choice, ValidationKind, Validator, limit_test_rows
from fecli.options.definitions import DEFAULT_HOLDOUT_FRACTION, EvaluationOptions, PipelineOptions
from fecli.options.parsers import HalfLife
from fecli.pipeline.config import PipelineConfig
from fecli.pipeline.fit import FitResult, fit_final_pipeline
from fecli.run_config import RunConfig
from fecli.selectors.selected_features import SelectedFeatures


@dataclass(frozen=True)
class PeriodResult:
    """The scores in one period of a backtest."""

    start_time: float
    end_time: float
    train_row_count: int
    test_row_count: int
    score: float
    best_score: float


@dataclass(frozen=True, eq=False)
class Recommendation:
    """The recommended pipeline configuration, and the evidence for it."""

    search_result: SearchResult
    recommended_config: PipelineConfig
    half_life: HalfLife | None
    records: list[ResultRecord]
    """The summary records of the recommended configuration and of the best one."""
    feature_names: list[str]
    selection: SelectedFeatures | None
    """The ranking of the input columns, if the recommended configuration selects some."""
    run_config: RunConfig
    """Its `kept_columns` are all selected columns, if a refit must use exactly those that were tested."""
    tolerance: float
    """In percentage points."""
    baseline_score: float
    """The test score of a model that ignores the features."""
    difference: PairedDifference
    """The recommended configuration's score minus the best one's, on the rows of `validation_kind`."""
    rejected_candidate: tuple[PipelineConfig, PairedDifference] | None
    validation_kind: ValidationKind
    """How the configuration was chosen."""
    validation_row_count: int
    has_test_set: bool
    """Whether the scores in `records` are those of the user's test rows, which had no part in the choice."""
    periods: list[PeriodResult]
    doubling_gain: PairedDifference | None
    holdout_fraction: float | None
    """The fraction of the table that the recommended configuration was not fitted to, if any."""
    first_split: Split
    fit_result: FitResult | None
    """The fitted recommended configuration, if it was requested."""


def search_and_validate_configs(
    dataset: Dataset, pipeline_options: PipelineOptions, evaluation_options: EvaluationOptions, should_fit: bool
) -> Recommendation:
    """Search for the best-scoring pipeline, and recommend the smallest that is nearly as good on held-out rows.

    Smaller means fewer training rows or features. `should_fit` requests the final fitted model too. A predefined test
    set provides the reported scores, but does not affect the choice.
    """
    run_config = _create_run_config(dataset, pipeline_options, evaluation_options)
    metric = METRICS[run_config.metric]
    tolerance = metric.default_tolerance if evaluation_options.tolerance is None else evaluation_options.tolerance
    choose = choose_by_backtests if dataset.times is not None and not dataset.fold_count else choose_by_holdout
    choice = choose(dataset, pipeline_options, run_config, tolerance, evaluation_options.holdout)
    kind = choice.validator.kind
    config = choice.config
    selection = choice.trials[0].model.selected_features
    dataset = replace(dataset, half_life=choice.half_life or dataset.half_life)
    if selection is not None and kind in (ValidationKind.BACKTEST, ValidationKind.CROSS_VALIDATION):
        run_config = _pin_columns(run_config, choice, selection)
    scored = choice if dataset.test_mask is None else _score_on_test_set(dataset, choice, run_config)

    # A refit to all rows may select other columns than those tested, and the report must list the final ones.
    may_reselect = selection is not None and not config.has_sampling and kind == ValidationKind.HOLDOUT
    fit_result = None
    if should_fit or may_reselect or kind == ValidationKind.NESTED:
        fit_result = _fit_recommended_config(dataset, scored, run_config)
    if fit_result is not None and kind in (ValidationKind.HOLDOUT, ValidationKind.NESTED):
        selection = fit_result.model.selected_features
    excludes_holdout = config.has_sampling and scored.validator.kind == ValidationKind.HOLDOUT
    doubling_gain = estimate_doubling_gain(choice)
    history_fields = build_history_fields(dataset.half_life, doubling_gain)
    return Recommendation(
        search_result=choice.search_result,
        recommended_config=config,
        half_life=dataset.half_life,
        records=[record | history_fields for record in _build_records(scored, fit_result, excludes_holdout)],
        feature_names=dataset.schema.selection_names,
        selection=selection,
        run_config=run_config,
        tolerance=tolerance,
        baseline_score=metric.compute_baseline_score(dataset.subset_rows(np.unique(scored.validator.test_indices))),
        difference=choice.difference,
        rejected_candidate=choice.rejected_candidate,
        validation_kind=kind,
        validation_row_count=len(choice.validator.test_indices),
        has_test_set=dataset.test_mask is not None,
        periods=_list_periods(choice) if kind == ValidationKind.BACKTEST else [],
        doubling_gain=doubling_gain,
        holdout_fraction=(evaluation_options.holdout or DEFAULT_HOLDOUT_FRACTION) if excludes_holdout else None,
        first_split=scored.validator.splits[0],
        fit_result=fit_result,
    )


def _create_run_config(
    dataset: Dataset, pipeline_options: PipelineOptions, evaluation_options: EvaluationOptions
) -> RunConfig:
    """Create the evaluation settings of a search, with the metric set to the one that ranks models on `dataset`.

    That is the user's `--metric`, or else a default for the dataset, such as AUC for two classes.
    """
    run_config = RunConfig.from_options(pipeline_options, evaluation_options, dataset.schema, dataset.lineage.seed)
    metric_name = run_config.get_selection_metric(dataset)
    if metric_name == run_config.metric:
        return run_config
    return replace(run_config, metric=metric_name, is_metric_explicit=True)


def _pin_columns(run_config: RunConfig, choice: Choice, selection: SelectedFeatures) -> RunConfig:
    """Return `run_config` with the tested `selection` as its required columns, so that a refit selects no others.

    It is unchanged if the best configuration selects another number of columns, which would then be affected too.
    """
    best_selector = choice.search_result.best_config.selector
    if best_selector not in (None, choice.config.selector):
        return run_config
    return replace(run_config, kept_columns=tuple(selection.selected_names))


def _score_on_test_set(dataset: Dataset, choice: Choice, run_config: RunConfig) -> Choice:
    """Return `choice` with its two configurations fitted on all training rows, and scored on the user's test set."""
    splits = [limit_test_rows(dataset.predefined_split)]
    validator = Validator.create(ValidationKind.TEST_SET, dataset, splits, run_config)
    configs = list(dict.fromkeys([choice.search_result.best_config, choice.config]))
    trials = validator.evaluate_configs(configs)
    return replace(choice, validator=validator, trials=trials[-1], best_trials=trials[0])


def _fit_recommended_config(dataset: Dataset, choice: Choice, run_config: RunConfig) -> FitResult:
    """Return the final fitted model of `choice`, and the rows that it was trained on.

    The tested model is reused if it was trained on all rows but the user's test set, or on a sample that passed one
    holdout test. Otherwise the configuration is fitted to all rows, as the printed command fits it.
    """
    validator = choice.validator
    is_tested_sample = validator.kind == ValidationKind.HOLDOUT and choice.config.has_sampling
    if validator.kind != ValidationKind.TEST_SET and not is_tested_sample:
        return fit_final_pipeline(dataset, choice.config, run_config)
    return fit_final_pipeline(
        dataset,
        choice.config,
        run_config,
        runner=validator.runners[0],
        train_indices=validator.splits[0].train_indices,
        trial=choice.trials[0],
    )


def _build_records(choice: Choice, fit_result: FitResult | None, excludes_holdout: bool) -> list[ResultRecord]:
    """Build the result rows of the recommended and of the best configuration of `choice`.

    `excludes_holdout` is True if the recommended sample is drawn from outside the held-out rows.
    """
    validator = choice.validator
    dataset = validator.dataset
    best_config = choice.search_result.best_config
    train_row_count = len(dataset.predefined_split.train_indices)
    model = best_model = choice.trials[0].model if fit_result is None else fit_result.model
    row_count = choice.config.sample_size.resolve_row_count(train_row_count)
    if excludes_holdout:
        row_count = choice.trials[0].train_row_count
    best_row_count = row_count
    if choice.config != best_config:
        best_row_count = best_config.sample_size.resolve_row_count(train_row_count)
        best_model = choice.best_trials[0].model
        if validator.kind == ValidationKind.NESTED:  # The folds tested the results of other searches.
            best_model = fit_final_pipeline(dataset, best_config, validator.run_config).model
    return [
        build_record(validator, "pick", choice.config, row_count, model, choice.trials, choice.difference),
        build_record(validator, "best", best_config, best_row_count, best_model, choice.best_trials, NO_DIFFERENCE),
    ]


def _list_periods(choice: Choice) -> list[PeriodResult]:
    """Return the scores of the recommended and the best configuration in each period of a backtest, oldest first."""
    validator = choice.validator
    assert validator.dataset.times is not None
    metric = METRICS[validator.run_config.metric]
    periods = []
    for split, trial, best_trial in zip(validator.splits, choice.trials, choice.best_trials, strict=True):
        times = validator.dataset.times[split.test_indices]
        periods.append(
            PeriodResult(
                start_time=float(times.min()),
                end_time=float(times.max()),
                train_row_count=len(split.train_indices),
                test_row_count=len(split.test_indices),
                score=metric.compute_score(trial.predictions),
                best_score=metric.compute_score(best_trial.predictions),
            )
        )
    return periods
