"""Find the best pipeline configuration by successive halving.

Many configurations are scored on a few folds of a small sample, and only the top ones get more rows and folds.
Budgets are in rows and folds, never in elapsed time, so the seed determines the result. Margins and gains are
differences in score, where 0.01 is one percentage point.
"""

from dataclasses import replace

from fecli.model_search.cross_validator import CachedCrossValidator, ScoresByConfig
from fecli.model_search.search_space import SearchSpace
from fecli.pipeline.config import PipelineConfig

_HALVING_SCHEDULE = ((6, 2), (4, 1), (3, 0), (2, 0), (2, 0))
"""For each round: (number of candidates to keep, number of those whose hyperparameters are tuned)."""
_INITIAL_MARGIN = 0.06
"""A candidate that is more than the margin below the top score is dropped."""
_LARGE_TABLE_MARGIN = 0.01
"""The margin on a large table, after the first round."""
_FINAL_MARGIN = 0.02
_MAX_FINALIST_COUNT = 3
_DIVERSITY_THRESHOLD = 4
"""A round that keeps more candidates than this also keeps the best one of each learner."""
_INITIAL_SAMPLE_ROWS = 800
_INITIAL_MINORITY_ROWS = 10
"""The first sample of a binary target is larger if it needs that to hold this many rows of the rarer class."""
_MAX_GROWTH_FACTOR = 4.5
"""A sample grows by at most this factor per round, unless twice the factor would reach all rows."""
_MIN_GAIN = 0.002
"""The gain that a larger sample needs for the search to try a still larger one, and a larger model needs to be kept."""
_MIN_CAPACITY_GAINS = (_MIN_GAIN, 0.005)
"""For each larger boosted model: the gain that the previous increase in capacity needs for it to be tried."""
# Limits on the estimated time of one fit: for a larger sample, for tuning, and for a larger model on all rows.
_MAX_GROWTH_FIT_SECONDS = 2.0
_MAX_TUNING_FIT_SECONDS = 0.25
_MAX_CAPACITY_FIT_SECONDS = 40.0


def find_best_config(validator: CachedCrossValidator, space: SearchSpace) -> PipelineConfig:
    """Return the pipeline configuration in the search space `space` with the best cross-validated score.

    On a large table, learners that need many rows, such as gradient boosting, are tuned on all training rows. The
    others are narrowed down by successive halving. The best of both groups are then compared on more folds.
    """
    initial_configs = space.get_initial_candidates(validator.find_largest_size_within(_INITIAL_SAMPLE_ROWS))
    full_data_configs = space.get_full_data_candidates(initial_configs)
    halving_configs = [
        _enlarge_for_rare_class(validator, config) for config in initial_configs if config not in full_data_configs
    ]
    schedules = [
        space.get_capacity_schedule(replace(config, sample_size=validator.sample_sizes[-1]))
        for config in full_data_configs
    ]
    if not halving_configs and len(schedules) == len(schedules[0]) == 1:
        return schedules[0][0]
    # Fill the cache for both groups in one call, to keep all cores busy.
    first_steps = [config for schedule in schedules for config in schedule[:2]]
    validator.evaluate_configs([*first_steps, *halving_configs], validator.screening_runs)
    finalists = [_tune_capacity(validator, schedule) for schedule in schedules]
    score_to_beat = max(validator.evaluate_configs(finalists).values(), default=0)
    if halving_configs:
        scores = _run_successive_halving(validator, space, halving_configs, score_to_beat)
        finalists += _filter_within_margin(scores, _FINAL_MARGIN)[:_MAX_FINALIST_COUNT]
    if validator.is_large_table:
        finalists = _filter_within_margin(validator.evaluate_configs(finalists), _LARGE_TABLE_MARGIN)
    if len(finalists) == 1:
        return finalists[0]
    return next(iter(validator.evaluate_configs(finalists, validator.final_runs)))


def _enlarge_for_rare_class(validator: CachedCrossValidator, config: PipelineConfig) -> PipelineConfig:
    """Return `config` with a sample of about 10 rows of the rarer class, if it has fewer and the fit time allows.

    With one or two such rows, the scores of different sample sizes are noise, and the sample would stop growing.
    """
    max_rows = _INITIAL_MINORITY_ROWS / (validator.minority_fraction or 1)
    return _find_largest_affordable_variant(validator, config, max_rows) or config


def _run_successive_halving(
    validator: CachedCrossValidator, space: SearchSpace, configs: list[PipelineConfig], score_to_beat: float
) -> ScoresByConfig:
    """Run successive halving on `configs`, and return the mean cross-validated scores of the last round's pipelines.

    Each round keeps the top pipelines and increases their training rows; early rounds also tune hyperparameters. Rows
    stop increasing once the score improves by at most `_MIN_GAIN` (0.002), or is not projected to reach
    `score_to_beat`, the best score of the pipelines that were tuned outside this function.
    """
    scores = validator.evaluate_configs(configs, validator.screening_runs)
    is_growing = True
    gain = 0.0
    margin = _INITIAL_MARGIN
    for keep_count, tune_count in _HALVING_SCHEDULE:
        survivors = _select_top_candidates(scores, keep_count, margin)
        enlarged = [
            larger for config in survivors if is_growing and (larger := _increase_sample_size(validator, config))
        ]
        if not enlarged and not tune_count:
            break
        neighbors = [
            neighbor
            for config in (enlarged or survivors)[:tune_count]
            if validator.estimate_fit_seconds(config) < _MAX_TUNING_FIT_SECONDS
            for neighbor in space.iter_hyperparameter_neighbors(config)
        ]
        scores = validator.evaluate_configs([*survivors, *enlarged, *neighbors])
        if enlarged:
            previous_gain = gain
            gain = max(scores[config] for config in enlarged) - max(scores[config] for config in survivors)
            next_gain = gain * gain / previous_gain if 0 < gain < previous_gain else gain
            is_growing = gain > _MIN_GAIN and max(scores.values()) + next_gain >= score_to_beat
        if validator.is_large_table:
            margin = _LARGE_TABLE_MARGIN
    return scores


def _tune_capacity(validator: CachedCrossValidator, schedule: list[PipelineConfig]) -> PipelineConfig:
    """Increase model capacity while the cross-validated score improves, and return the last pipeline that improved it.

    `schedule` lists one pipeline at ascending capacity (boosting rounds and leaves). The search starts at
    `schedule[1]`, the default; `schedule[0]` is scored only to check that the score is still rising. It also stops
    before a model whose estimated fit time exceeds 40 seconds.
    """
    current = schedule[1] if len(schedule) > 1 else schedule[0]
    for smaller, larger, min_gain in zip(schedule[:-2], schedule[2:], _MIN_CAPACITY_GAINS, strict=False):
        scores = validator.evaluate_configs([smaller, current])
        if (
            scores[current] - scores[smaller] <= min_gain
            or validator.estimate_fit_seconds(larger) > _MAX_CAPACITY_FIT_SECONDS
            or validator.evaluate_configs([larger])[larger] - scores[current] <= _MIN_GAIN
        ):
            break
        current = larger
    return current


def _filter_within_margin(scores: ScoresByConfig, margin: float) -> list[PipelineConfig]:
    """Return the configurations that score at most `margin` below the top score, best first."""
    top_score = max(scores.values())
    return [config for config, score in scores.items() if score >= top_score - margin]


def _select_top_candidates(scores: ScoresByConfig, count: int, margin: float) -> list[PipelineConfig]:
    """Return the `count` best pipelines that score at most `margin` below the best, one per extractor and learner pair.

    If `count` exceeds `_DIVERSITY_THRESHOLD` (4), also include each learner's best pipeline within `margin`, so that
    learners that improve with more rows, such as trees and k-NN, are not eliminated early.
    """
    best_by_methods: dict[object, PipelineConfig] = {}
    for config in _filter_within_margin(scores, margin):
        kernel = config.learner.non_default_hyperparameters.get("kernel")
        best_by_methods.setdefault((config.feature_method.type_key, config.learner.type_key, kernel), config)
    ranked = list(best_by_methods.values())
    best_by_learner = {config.learner.type_key: config for config in reversed(ranked)}
    extra_configs = best_by_learner.values() if count > _DIVERSITY_THRESHOLD else []
    return list(dict.fromkeys([*ranked[:count], *extra_configs]))


def _increase_sample_size(validator: CachedCrossValidator, config: PipelineConfig) -> PipelineConfig | None:
    """Return a copy of the pipeline `config` with up to 4.5 times as many training rows, for the next search round.

    All rows may be used if that is at most 9 times as many. Choose the largest such sample size whose estimated fit
    time is at most 2 seconds, and return None if there is none.
    """
    row_count = validator.count_sample_rows(config)
    total_rows = validator.train_row_count
    max_rows = total_rows if total_rows <= 2 * _MAX_GROWTH_FACTOR * row_count else _MAX_GROWTH_FACTOR * row_count
    return _find_largest_affordable_variant(validator, config, max_rows)


def _find_largest_affordable_variant(
    validator: CachedCrossValidator, config: PipelineConfig, max_rows: float
) -> PipelineConfig | None:
    """Return `config` with the largest greater sample size up to `max_rows` that fits in 2 seconds, or else None."""
    row_count = validator.count_sample_rows(config)
    total_rows = validator.train_row_count
    sizes = [size for size in validator.sample_sizes if row_count < size.resolve_row_count(total_rows) <= max_rows]
    variants = [replace(config, sample_size=size) for size in reversed(sizes)]
    return next(
        (larger for larger in variants if validator.estimate_fit_seconds(larger) <= _MAX_GROWTH_FIT_SECONDS), None
    )
