"""Choose a configuration for a time-ordered table, by rolling-origin backtests over its latest periods.

The methods and the ranking of the columns come from the rows before the first period. The backtests then decide, in
turn, the half-life, the number of columns and the sample size. Each period is predicted from all rows before it.
"""

from dataclasses import dataclass, replace

from fecli.data.dataset import Dataset, Split
from fecli.model_search.cross_validator import CachedCrossValidator
from fecli.model_search.noninferiority import NO_DIFFERENCE, PairedDifference
from fecli.model_search.search import LearningCurvePoint, SearchResult
from fecli.model_search.search_space import SearchSpace
from fecli.model_search.size_search import FEATURE_TOLERANCE_FRACTION, list_column_variants
from fecli.model_search.successive_halving import find_best_config
from fecli.model_search.validation import Choice, ValidationKind, Validator, create_validation_splits
from fecli.options.definitions import PipelineOptions
from fecli.options.parsers import HalfLife, SampleSize
from fecli.pipeline.config import PipelineConfig
from fecli.pipeline.split_runner import SplitRunner, Trial
from fecli.run_config import RunConfig
from fecli.runtime import progress
from fecli.samplers.stratified import Stratified
from fecli.splitting.splitter import Splitter, count_time_windows

_PERIOD_COUNT = 4
_PERIOD_FRACTION = 0.08
_HALF_LIVES = (HalfLife(25, "%"), HalfLife(8, "%"))
"""Each is tried only if the one before was shown to be better than its predecessor."""
_MAX_SCREENING_ROWS = 30_000
"""Half-lives and columns are compared on this many training rows."""
_SAMPLE_FRACTIONS = (0.00375, 0.0075, 0.015, 0.03, 0.06, 0.12, 0.24, 0.48)
_FIRST_FRACTION = 0.12
_MIN_SAMPLE_ROWS = 50
_SMALL_FRACTION = 0.03
_SMALL_ROW_COUNT = 10_000
"""A sample within both limits is not halved again, since that would save little."""
_MARGINAL_TOLERANCE_FRACTION = 0.5
"""Nor is one that has lost this much of the tolerance, since half of it would fail."""
_MEAN_TOLERANCE_FRACTION = 0.8
"""A sample's mean loss may be this much of the tolerance."""
_MAX_BOUND_TOLERANCES = 2
"""The confidence bound of a sample's mean loss must be within this many tolerances."""
_STAGE_COUNT = 4


@dataclass(frozen=True, eq=False)
class _Backtest:
    """One configuration with its trial in each period, oldest first."""

    config: PipelineConfig
    validator: Validator
    trials: list[Trial]

    @staticmethod
    def run(config: PipelineConfig, validator: Validator) -> _Backtest:
        """Fit `config` before each period of `validator`, and predict that period."""
        return _Backtest(config, validator, validator.evaluate_configs([config])[0])

    def compute_difference(self, reference: _Backtest) -> PairedDifference:
        """Return this configuration's score minus that of `reference`, in percentage points."""
        return self.validator.compute_difference(self.trials, reference.trials)


def choose_by_backtests(
    dataset: Dataset, options: PipelineOptions, run_config: RunConfig, tolerance: float, period_fraction: float | None
) -> Choice:
    """Return the smallest configuration whose mean loss against the best is well within `tolerance` points.

    Each period has `period_fraction` of the rows, by default 8%. A half-life of `dataset` is not searched.
    """
    period_fraction = period_fraction or _PERIOD_FRACTION
    period_count = min(_PERIOD_COUNT, max(count_time_windows(period_fraction) // 2, 1))
    splitter = Splitter(period_fraction, seed=run_config.seed)
    splits = create_validation_splits(dataset, splitter, period_count)[::-1]
    search_runner = SplitRunner.from_split(dataset, splits[0], run_config)

    def create_validator(half_life: HalfLife | None) -> Validator:
        weighted = replace(dataset, half_life=half_life)
        runners = [
            search_runner.with_same_feature_selection(
                split.take_train_rows(weighted), 0, split.take_test_rows(weighted)
            )
            for split in splits
        ]
        return Validator(ValidationKind.BACKTEST, weighted, splits, runners, run_config)

    with progress.track_stage("Backtesting") as report_progress:
        cross_validator = CachedCrossValidator(search_runner, run_config, lambda: None)
        space = SearchSpace(options, cross_validator)
        best_config = find_best_config(cross_validator, space)
        search_runner.prepare_selectors_and_samplers([replace(best_config, sample_size=SampleSize())])
        report_progress(1 / _STAGE_COUNT)
        screening = _Backtest.run(_limit_rows(best_config, splits), create_validator(dataset.half_life))
        takes_weights = all(method.takes_weights for method in best_config.methods)
        for half_life in _HALF_LIVES if dataset.half_life is None and takes_weights else ():
            weighted = _Backtest.run(screening.config, create_validator(half_life))
            if weighted.compute_difference(screening).lower_bound <= 0:
                break
            screening = weighted
        report_progress(2 / _STAGE_COUNT)
        variants = list_column_variants(cross_validator, space, best_config) if tolerance else []
        reduced_config, feature_reduction_points = _reduce_columns(screening, best_config, variants, tolerance)
        best_config = reduced_config if feature_reduction_points > 0 else best_config
        best = screening if best_config == screening.config else _Backtest.run(best_config, screening.validator)
        report_progress(3 / _STAGE_COUNT)
        differences = _backtest_sample_sizes(reduced_config, best, space, tolerance) if tolerance else {}
        if reduced_config != best_config and not any(
            _is_acceptable(value, tolerance) for value in differences.values()
        ):
            reduced = _Backtest.run(reduced_config, best.validator)
            differences[reduced] = reduced.compute_difference(best)

    samples = sorted(differences, key=lambda backtest: backtest.config.sample_size.fraction)
    passed = [sample for sample in samples if _is_acceptable(differences[sample], tolerance)]
    rejected = [(sample.config, differences[sample]) for sample in samples if sample not in passed]
    chosen = passed[0] if passed else best
    curve = [
        LearningCurvePoint(sample.config, differences[sample].points)
        for sample in samples
        if sample.config.has_sampling
    ]
    return Choice(
        SearchResult([best.config], [*curve, LearningCurvePoint(best.config, 0)], feature_reduction_points),
        chosen.config,
        best.validator,
        chosen.trials,
        best.trials,
        NO_DIFFERENCE if chosen is best else differences[chosen],
        rejected[-1] if rejected else None,
        best.validator.dataset.half_life,
    )


def _limit_rows(config: PipelineConfig, splits: list[Split]) -> PipelineConfig:
    """Return `config` on a sample that is drawn by weight, if it would train on many rows in the first of `splits`."""
    row_count = config.sample_size.resolve_row_count(len(splits[0].train_indices))
    if row_count <= _MAX_SCREENING_ROWS or config.has_sampling:
        return config
    return replace(config, sampler=Stratified(), sample_size=SampleSize(row_count=_MAX_SCREENING_ROWS))


def _reduce_columns(
    screening: _Backtest, config: PipelineConfig, variants: list[PipelineConfig], tolerance: float
) -> tuple[PipelineConfig, float]:
    """Return the first of `variants` of `config`, which have fewer features, that loses little; or else `config`.

    They are compared on the rows of `screening`, and the difference in percentage points is returned too.
    """
    for variant in variants:
        reduced = _Backtest.run(replace(screening.config, feature_method=variant.feature_method), screening.validator)
        difference = reduced.compute_difference(screening)
        if _is_consistent(difference, tolerance) and difference.points >= -FEATURE_TOLERANCE_FRACTION * tolerance:
            return variant, difference.points
    return config, 0


def _is_consistent(difference: PairedDifference, tolerance: float) -> bool:
    """Return whether the periods agree about `difference`. If not, even a mean gain says little about the next one."""
    return difference.half_width <= _MAX_BOUND_TOLERANCES * tolerance


def _is_acceptable(difference: PairedDifference, tolerance: float) -> bool:
    """Return whether a sample's mean loss leaves room for the variation between periods, and is well measured."""
    is_close = difference.points >= -_MEAN_TOLERANCE_FRACTION * tolerance
    is_bounded = difference.is_within_tolerance(_MAX_BOUND_TOLERANCES * tolerance)
    return is_close and is_bounded and _is_consistent(difference, tolerance)


def _backtest_sample_sizes(
    base_config: PipelineConfig, best: _Backtest, space: SearchSpace, tolerance: float
) -> dict[_Backtest, PairedDifference]:
    """Backtest samples for the configuration `base_config`, and return their differences from `best`.

    Starting at 12% of the rows, the size is halved while it is acceptable, or else doubled until it is.
    """
    row_count = len(best.validator.splits[0].train_indices)
    max_rows = base_config.sample_size.resolve_row_count(row_count)
    configs = [
        variant
        for size in map(SampleSize, _SAMPLE_FRACTIONS)
        if _MIN_SAMPLE_ROWS <= (sample_rows := size.resolve_row_count(row_count)) < max_rows
        for variant in space.get_sampler_variants(replace(base_config, sample_size=size), sample_rows)[:1]
    ]
    differences: dict[_Backtest, PairedDifference] = {}
    index = min(sum(config.sample_size.fraction < _FIRST_FRACTION for config in configs), len(configs) - 1)
    step = 0
    while 0 <= index < len(configs):
        sample = _Backtest.run(configs[index], best.validator)
        differences[sample] = sample.compute_difference(best)
        direction = -1 if _is_acceptable(differences[sample], tolerance) else 1
        is_small = (
            sample.config.sample_size.fraction <= _SMALL_FRACTION
            and sample.trials[0].train_row_count <= _SMALL_ROW_COUNT
        )
        is_marginal = differences[sample].points < -_MARGINAL_TOLERANCE_FRACTION * tolerance
        if direction == -step or (direction < 0 and (is_small or is_marginal)):
            break
        step = direction
        index += step
    return differences
