"""The pipeline configurations that `recommend` searches: the initial candidates, and the variants of each."""

from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from typing import Any

from fecli.extractors.plain import Plain
from fecli.learners.boost import Boost
from fecli.learners.lightgbm_backend import DEFAULT_MIN_LEAF_ROWS, compute_min_leaf_rows
from fecli.metrics.scores import METRICS
from fecli.model_search.cross_validator import CachedCrossValidator
from fecli.options.definitions import PipelineOptions
from fecli.options.parsers import SampleSize, is_third_party_reference, split_option_values
from fecli.pipeline.config import PipelineConfig
from fecli.registry import EXTRACTORS, LEARNERS, SAMPLERS
from fecli.samplers.base import Sampler
from fecli.samplers.condense import Condense
from fecli.samplers.coreset import Coreset
from fecli.samplers.herding import Herding
from fecli.samplers.stratified import Stratified
from fecli.selectors.select import Select

_MANY_CLASSES_THRESHOLD = 32
_MANY_COLUMNS_THRESHOLD = 2000
_MIN_BOOSTING_ROWS = 500
_MIN_LEAF_COUNT = 5
"""With rows for fewer leaves than this, whether a tree can split at all depends on a library's rounding."""
_MAX_HERDING_ROWS = 3000
"""For larger samples, herding gains little over stratified sampling."""
_MAX_CONDENSE_FRACTION = 0.25
"""For larger samples, a large model learns more from a weighted sample than the proxy model of `condense` knows."""
_HYPERPARAMETER_GRIDS: dict[str, dict[str, tuple[float, ...]]] = {
    "svm": {"cost": (0.06, 0.25, 1, 4, 16, 64, 256, 1024), "gamma": (0.03, 0.1, 0.3, 1, 3, 10, 30)},
    "npar": {"k": (3, 7, 15, 31)},
}
_BOOSTING_CAPACITIES = ((Boost.rounds // 2, Boost.leaves), (Boost.rounds, Boost.leaves), (200, 63), (300, 255))
"""(rounds, leaves), in ascending order. The second is the default."""
_COMPONENT_COUNTS = (1, 2, 3, 5, 8, 12, 20, 32, 50)


class SearchSpace:
    """The methods and hyperparameters to search. A method that the user names with hyperparameters is not tuned."""

    def __init__(self, options: PipelineOptions, validator: CachedCrossValidator) -> None:
        self._options = options
        self._validator = validator
        default_extractors, default_learners, raw_feature_learners = _get_default_methods(validator)
        if validator.is_regression:
            default_learners = default_learners.replace("nb", "linear")
        if any(map(is_third_party_reference, split_option_values(options.classifier))):
            default_extractors = "select"  # The question is then which rows and columns that model needs.
        self._samplers = SAMPLERS.parse_methods(options.sampler, "stratified")
        extractors: list[Any] = EXTRACTORS.parse_methods(options.fe, default_extractors)
        if not any(isinstance(extractor, Select) for extractor in extractors) and options.fe:
            options.reject_unused("has no effect without --fe select.", "keep")
        self._learners: list[Any] = LEARNERS.parse_methods(options.classifier, default_learners)
        self._raw_feature_learners = [] if options.classifier else LEARNERS.parse_methods(None, raw_feature_learners)
        if validator.is_weighted:  # A method that the user named is kept, and raises its own error about weights.
            extractors = [extractor for extractor in extractors if options.fe or extractor.takes_weights]
            self._learners = [learner for learner in self._learners if options.classifier or learner.takes_weights]
        user_methods = [*(extractors if options.fe else ()), *(self._learners if options.classifier else ())]
        self._fixed_method_types = {
            method.type_key for method in user_methods if method.non_default_hyperparameters.keys() - {"on"}
        }
        # Selecting on all rows finds better columns than on a small sample, and one selection serves every size.
        self._extractors = [
            replace(extractor, on="table") if isinstance(extractor, Select) else extractor for extractor in extractors
        ]
        if validator.run_config.metric == "balanced_accuracy":  # With empirical priors, rare classes are not predicted.
            self._learners = list(map(_with_equal_priors, self._learners))
            self._raw_feature_learners = list(map(_with_equal_priors, self._raw_feature_learners))

    @property
    def feature_selector(self) -> Select | None:
        """The feature selection method, or None if the user listed feature methods (`--fe`) and none is a selector."""
        if self._options.fe is None:
            return Select(on="table")
        return next((extractor for extractor in self._extractors if isinstance(extractor, Select)), None)

    def get_initial_candidates(self, size: SampleSize) -> list[PipelineConfig]:
        """Return the search's initial pipelines: each feature extractor and learner pair, at training sample `size`.

        A feature selector with no fixed column count is replaced by no selection, because columns are dropped later.
        """
        configs = []
        for method in self._extractors:
            extractor = Plain() if isinstance(method, Select) and method.components is None else method
            is_extracted = getattr(extractor, "transforms_features", False)
            learners = self._learners if is_extracted else self._learners + self._raw_feature_learners
            configs += [PipelineConfig(self._samplers[0], size, extractor, 0.0, learner) for learner in learners]
        return configs

    def get_full_data_candidates(self, configs: Iterable[PipelineConfig]) -> list[PipelineConfig]:
        """Return those `configs` that must be scored on all training rows, because a subsample lowers their rank.

        They have no feature extraction, and a learner that keeps improving with more rows, such as gradient boosting.
        Return [] unless the table is large (over `LARGE_TABLE_ROW_THRESHOLD`, 4,000 rows).
        """
        return [
            config
            for config in configs
            if self._validator.is_large_table
            and config.learner.improves_with_sample_size
            and not config.extractor.transforms_features
        ]

    def get_capacity_schedule(self, config: PipelineConfig) -> list[PipelineConfig]:
        """Return four copies of the gradient boosting pipeline `config`, in ascending order of model capacity.

        They have half the default boosting rounds, the defaults, 200 rounds with 63 leaves, and 300 rounds with 255
        leaves. Return `[config]` if the learner is not gradient boosting, or if the user set its hyperparameters.
        So it is for a time-ordered table, where one validation period cannot show that a larger model is better.
        """
        learner = config.learner
        if not isinstance(learner, Boost) or Boost in self._fixed_method_types or self._validator.is_time_ordered:
            return [config]
        return [
            replace(config, learner=replace(learner, rounds=rounds, leaves=leaves))
            for rounds, leaves in _BOOSTING_CAPACITIES
        ]

    def with_default_capacity(self, config: PipelineConfig) -> PipelineConfig:
        """Return the pipeline `config` with its gradient boosting round and leaf counts reset to their defaults.

        Return it unchanged if its learner is not gradient boosting, or if the user set its hyperparameters.
        """
        schedule = self.get_capacity_schedule(config)
        return schedule[1] if len(schedule) > 1 else config

    def get_sampler_variants(self, config: PipelineConfig, row_count: int) -> list[PipelineConfig]:
        """Return one copy of the pipeline `config` per sampling method to try for selecting `row_count` training rows.

        For gradient boosting, the minimum rows per leaf stays at LightGBM's default of 20, so that the selected rows
        also train well in standalone LightGBM; return [] if `row_count` is too small to fill five such leaves.
        """
        learner = config.learner
        if (
            isinstance(learner, Boost)
            and learner.leaf is None
            and compute_min_leaf_rows(row_count, self._validator.class_count) < DEFAULT_MIN_LEAF_ROWS
        ):
            if row_count < _MIN_LEAF_COUNT * DEFAULT_MIN_LEAF_ROWS:
                return []
            config = replace(config, learner=replace(learner, leaf=DEFAULT_MIN_LEAF_ROWS))
        samplers = self._choose_default_samplers(config, row_count) if self._options.sampler is None else self._samplers
        return [replace(config, sampler=sampler) for sampler in samplers]

    def _choose_default_samplers(self, config: PipelineConfig, row_count: int) -> list[Sampler]:
        """Return the samplers to try for `config` at a sample size of `row_count`, the most promising first."""
        validator = self._validator
        if validator.is_large_table:
            is_boosted = isinstance(config.learner, Boost)
            is_small_sample = row_count <= _MAX_CONDENSE_FRACTION * validator.train_row_count
            needs_weights = validator.is_time_ordered or METRICS[validator.run_config.metric].needs_probabilities
            if is_boosted and is_small_sample and not needs_weights:
                return [Condense()]
            if config.learner.takes_weights and config.feature_method.takes_weights:
                return [Coreset()] if is_boosted else [Coreset(), Stratified()]
        return [Herding(), Stratified()] if row_count <= _MAX_HERDING_ROWS else [Stratified()]

    def iter_hyperparameter_neighbors(self, config: PipelineConfig) -> Iterator[PipelineConfig]:
        """Yield the variants of `config` in which one hyperparameter is moved by at most one step along its grid."""
        for method in self._iter_method_neighbors(
            config.feature_method, EXTRACTORS.get_method_name(config.feature_method)
        ):
            yield replace(config, feature_method=method)
        for method in self._iter_method_neighbors(config.learner, LEARNERS.get_method_name(config.learner)):
            yield replace(config, learner=method)

    def _iter_method_neighbors(self, method: Any, method_name: str) -> Iterator[Any]:
        """Yield copies of the extractor or learner `method`, with one hyperparameter moved by up to one grid step.

        `method_name` selects the lists of candidate values in `_HYPERPARAMETER_GRIDS`. Yield nothing if the user set
        the method's hyperparameters.
        """
        for name, grid in _HYPERPARAMETER_GRIDS.get(method_name, {}).items():
            is_unused = name == "gamma" and "kernel" in method.non_default_hyperparameters
            if method.type_key not in self._fixed_method_types and not is_unused and getattr(method, name) in grid:
                index = grid.index(getattr(method, name))
                yield from (replace(method, **{name: value}) for value in grid[max(index - 1, 0) : index + 2])

    def iter_lower_dimension_variants(self, config: PipelineConfig, feature_count: float) -> Iterator[PipelineConfig]:
        """Yield copies of `config` whose extractor outputs fewer than `feature_count` components, fewest first.

        Yield nothing unless the user chose the extractor (`--fe`), left its hyperparameters unset, and it has a
        component count.
        """
        extractor: Any = config.feature_method
        is_tunable = hasattr(extractor, "components") and extractor.type_key not in self._fixed_method_types
        if self._options.fe is not None and is_tunable:
            default_variance = {field.name: field.default for field in fields(extractor) if field.name == "variance"}
            for count in _COMPONENT_COUNTS:
                if count < feature_count:
                    yield replace(config, feature_method=replace(extractor, components=count, **default_variance))


def _get_default_methods(validator: CachedCrossValidator) -> tuple[str, str, str]:
    """Return the default (feature extractors, learners for every extractor, learners for untransformed features only).

    Each item is a comma-separated string in command-line syntax, such as "nb,knn:k=auto" (naive Bayes, and k-NN with a
    tuned k). Methods that would be slow for the row, column or class count of `validator`'s dataset are omitted.
    """
    if validator.column_count > _MANY_COLUMNS_THRESHOLD:
        return "select:components=10,select:components=30,pca:variance=0.95,par", "nb,knn:k=auto", "tree:leaf=4"
    if validator.class_count > _MANY_CLASSES_THRESHOLD:
        return "plain,pca:variance=0.95,par,npar", "nb,knn:k=auto", "tree:leaf=4"
    boosting = ",boost" if validator.train_row_count >= _MIN_BOOSTING_ROWS else ""
    if validator.is_large_table:
        return "select", "knn:k=auto,svm:cost=16", f"linear{boosting}"
    return (
        "plain,pca:variance=0.95,par,npar,lfda,nca",
        "nb,knn:k=auto,svm,svm:cost=16",
        f"linear,tree,tree:leaf=4,svm:cost=256:gamma=0.3{boosting}",
    )


def _with_equal_priors(learner: Any) -> Any:
    """Return `learner` with equal class priors, if it has a `prior` hyperparameter."""
    return replace(learner, prior="equal") if hasattr(learner, "prior") else learner
