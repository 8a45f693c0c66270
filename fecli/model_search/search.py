"""One complete model search: the best configuration first, then smaller candidates that score nearly as well."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from fecli.model_search.cross_validator import CachedCrossValidator
from fecli.model_search.search_space import SearchSpace
from fecli.model_search.size_search import find_smaller_candidates, minimize_feature_count, with_stratified_sampler
from fecli.model_search.successive_halving import find_best_config
from fecli.options.definitions import PipelineOptions
from fecli.pipeline.config import PipelineConfig
from fecli.pipeline.split_runner import SplitRunner
from fecli.run_config import RunConfig


@dataclass(frozen=True)
class LearningCurvePoint:
    """The validation score at one sample size, in percentage points relative to the best configuration."""

    config: PipelineConfig
    difference_points: float
    random_sample_difference_points: float | None = None
    """For the same extractor and learner on a stratified random sample of that size, if that was measured."""


@dataclass(frozen=True, eq=False)
class SearchResult:
    """The candidate configurations of one search, and the learning curve that led to them."""

    candidates: list[PipelineConfig]
    """In ascending order of size. The last is the best configuration."""
    learning_curve: list[LearningCurvePoint]
    """In ascending order of row count. The last is the best configuration."""
    feature_reduction_points: float = 0
    """The change in score, in percentage points, from the candidates' reduced features alone."""

    @property
    def best_config(self) -> PipelineConfig:
        """The pipeline configuration with the best cross-validated score, regardless of its size."""
        return self.candidates[-1]

    def get_candidate(self, index: int) -> PipelineConfig:
        """Return the candidate pipeline at `index`, or the last one if `index` is past the end.

        Candidates are sorted by training row count, fewest first, and the last is the best-scoring pipeline.
        """
        return self.candidates[min(index, len(self.candidates) - 1)]


def search_configs(
    runner: SplitRunner,
    options: PipelineOptions,
    run_config: RunConfig,
    tolerance: float,
    on_progress: Callable[[], None] = lambda: None,
) -> SearchResult:
    """Find the pipeline with the best cross-validated score, and alternatives with fewer training rows or features.

    Only the training rows of the train/test split in `runner` are used. `tolerance` is the allowed score decrease as a
    fraction (0.01 is one percentage point); if it is 0, only the best pipeline is returned.
    """
    validator = CachedCrossValidator(runner, run_config, on_progress)
    space = SearchSpace(options, validator)
    best_config = find_best_config(validator, space)

    def compute_curve_point(config: PipelineConfig) -> LearningCurvePoint:
        return LearningCurvePoint(
            config,
            validator.compute_difference_points(best_config, config),
            validator.compute_difference_points(best_config, with_stratified_sampler(config)),
        )

    if not tolerance:
        return SearchResult([best_config], [compute_curve_point(best_config)])
    base_config = space.with_default_capacity(best_config)
    reduced_config = minimize_feature_count(validator, space, base_config, tolerance)
    feature_reduction_points = validator.compute_difference_points(base_config, reduced_config)
    if feature_reduction_points > 0:  # Otherwise this gain would hide the loss from dropping rows.
        reduced_best = replace(best_config, feature_method=reduced_config.feature_method)
        best_config = next(iter(validator.evaluate_configs([best_config, reduced_best])))
    candidates, curve_configs = find_smaller_candidates(validator, space, best_config, reduced_config, tolerance)
    return SearchResult(
        [*candidates, best_config],
        [compute_curve_point(config) for config in [*curve_configs, best_config]],
        feature_reduction_points,
    )
