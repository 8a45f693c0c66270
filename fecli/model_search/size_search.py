"""Search for small pipelines that score nearly as well as the best: reduce the features first, and then the rows."""

import math
from dataclasses import replace
from itertools import pairwise

from fecli.model_search.cross_validator import CachedCrossValidator
from fecli.model_search.search_space import SearchSpace
from fecli.pipeline.config import PipelineConfig
from fecli.samplers.stratified import Stratified

SEARCH_TOLERANCE_FRACTION = 0.6
"""The part of the tolerance that a candidate may lose in the search. The rest covers the final test's uncertainty."""
FEATURE_TOLERANCE_FRACTION = 0.25
"""The part of the tolerance that fewer features may lose. The rest is better spent on fewer rows."""
_TRISECTION_STEP_COUNT = 2
"""A third step would separate sample sizes by little more than sampling noise."""
_MIN_CANDIDATE_ROW_RATIO = 1.4
"""Each candidate has at least this many times the rows of the previous one."""
_ROW_ESTIMATE_SLACK = 1.15
"""The first candidate may be smaller than the estimated required row count by this factor."""


def find_smaller_candidates(
    validator: CachedCrossValidator,
    space: SearchSpace,
    best_config: PipelineConfig,
    reduced_config: PipelineConfig,
    tolerance: float,
) -> tuple[list[PipelineConfig], list[PipelineConfig]]:
    """Find pipelines that score nearly as well as `best_config` with fewer training rows or features.

    `reduced_config` is the variant of `best_config` with the fewest features, and all results use its feature selection
    or extraction. `tolerance` is the allowed score decrease (0.01 is one percentage point). Return two lists, each
    sorted by training row count: (1) the smallest pipeline estimated to be within `tolerance`, then larger ones in case
    it fails validation, the largest also on all features; (2) the best pipeline at each evaluated row count.
    """
    runs = validator.standard_runs
    min_score = validator.compute_mean_score(best_config, runs) - SEARCH_TOLERANCE_FRACTION * tolerance
    base_config = space.with_default_capacity(best_config)
    if validator.evaluate_configs([base_config])[base_config] < min_score:
        base_config = best_config
    smaller_sizes = validator.sample_sizes[: validator.sample_sizes.index(best_config.sample_size)]
    sized_configs = [
        replace(base_config, feature_method=reduced_config.feature_method, sample_size=size) for size in smaller_sizes
    ]
    variants_by_size = [
        variants
        for config in sized_configs
        if (variants := space.get_sampler_variants(config, validator.count_sample_rows(config)))
    ]
    evaluated_configs = _search_sample_sizes(validator, variants_by_size, min_score)
    learning_curve = {
        validator.count_sample_rows(config): validator.compute_mean_score(config, runs)
        for config in [*evaluated_configs, base_config]
    }
    min_rows = _interpolate_required_rows(learning_curve, min_score) / _ROW_ESTIMATE_SLACK
    candidates: list[PipelineConfig] = []
    for variants in variants_by_size:
        config = next((variant for variant in variants if variant in evaluated_configs), variants[0])
        if validator.count_sample_rows(config) >= min_rows or (candidates and variants is variants_by_size[-1]):
            candidates.append(config)
            min_rows = _MIN_CANDIDATE_ROW_RATIO * validator.count_sample_rows(config)
    if reduced_config.feature_method != best_config.feature_method:
        candidates += [replace(config, feature_method=best_config.feature_method) for config in candidates[-1:]]
        candidates.append(replace(best_config, feature_method=reduced_config.feature_method))
    return candidates, evaluated_configs


def with_stratified_sampler(config: PipelineConfig) -> PipelineConfig:
    """Return the pipeline `config` with its sampler replaced by stratified random sampling, as a baseline.

    A pipeline that trains on all rows is returned unchanged.
    """
    return replace(config, sampler=Stratified()) if config.has_sampling else config


def _search_sample_sizes(
    validator: CachedCrossValidator, variants_by_size: list[list[PipelineConfig]], min_score: float
) -> list[PipelineConfig]:
    """Ternary-search (two steps) for the smallest training sample size whose cross-validated score reaches `min_score`.

    `variants_by_size` has one list per sample size, in ascending order, of pipelines that differ only in their sampler.
    Return the best-scoring pipeline of each evaluated size, in ascending order of size.
    """
    best_variants: dict[int, PipelineConfig] = {}
    remaining = range(len(variants_by_size))
    for _ in range(_TRISECTION_STEP_COUNT):
        indices = sorted({remaining[len(remaining) // 3], remaining[2 * len(remaining) // 3]}) if remaining else []
        configs = [config for index in indices for config in variants_by_size[index]]
        scores = validator.evaluate_configs([*configs, *map(with_stratified_sampler, configs)])
        best_variants |= {index: max(variants_by_size[index], key=scores.__getitem__) for index in indices}
        stop = min((index for index in indices if scores[best_variants[index]] >= min_score), default=remaining.stop)
        start = max((index + 1 for index in indices if index < stop), default=remaining.start)
        remaining = range(start, stop)
    return [best_variants[index] for index in sorted(best_variants)]


def _interpolate_required_rows(learning_curve: dict[int, float], min_score: float) -> float:
    """Estimate the row count at which a learning curve first reaches `min_score`, interpolating in log(row count).

    `learning_curve` maps ascending row counts to scores, of which at least one must reach `min_score`.
    """
    points = [(math.log(row_count), score) for row_count, score in learning_curve.items()]
    if points[0][1] >= min_score:
        return min(learning_curve)
    (log_low, low_score), (log_high, high_score) = next(pair for pair in pairwise(points) if pair[1][1] >= min_score)
    return math.exp(log_low + (log_high - log_low) * (min_score - low_score) / (high_score - low_score))


def minimize_feature_count(
    validator: CachedCrossValidator, space: SearchSpace, config: PipelineConfig, tolerance: float
) -> PipelineConfig:
    """Return a variant of the pipeline `config` with fewer features that scores nearly as well, or else `config`.

    Variants select fewer columns or extract fewer components, and are tried fewest first. Their cross-validated score
    may be lower by at most `tolerance` / 4, where `tolerance` is a fraction (0.01 is one percentage point).
    """
    for variant in list_column_variants(validator, space, config):
        scores = validator.evaluate_configs([config, variant])
        if scores[variant] >= scores[config] - FEATURE_TOLERANCE_FRACTION * tolerance:
            return variant
    return config


def list_column_variants(
    validator: CachedCrossValidator, space: SearchSpace, config: PipelineConfig
) -> list[PipelineConfig]:
    """Return the variants of `config` that select fewer columns or extract fewer components, fewest first."""
    selector = space.feature_selector
    if config.extractor.transforms_features:
        validator.evaluate_configs([config])
        return list(space.iter_lower_dimension_variants(config, validator.compute_mean_feature_count(config)))
    if selector is None or config.selector is not None:
        return []
    selected_count = validator.count_selected_features(replace(config, feature_method=selector), selector)
    geometric_mean = math.ceil(math.sqrt(selected_count * validator.selectable_count))
    return [
        replace(config, feature_method=replace(selector, components=count))
        for count in dict.fromkeys([selected_count, geometric_mean])
        if count < validator.selectable_count
    ]
