"""Pipeline configurations, and the grid of configurations that the user's options describe."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import product

from fecli.data.dataset import FeatureSchema
from fecli.errors import UsageError
from fecli.extractors.base import Extractor
from fecli.extractors.plain import Plain
from fecli.learners.base import Learner
from fecli.messages import logger
from fecli.method import Method
from fecli.options.definitions import PipelineOptions
from fecli.options.parsers import SampleSize, parse_alphas, parse_sample_sizes, to_int_if_integral
from fecli.registry import EXTRACTORS, LEARNERS, SAMPLERS
from fecli.runtime import limits
from fecli.samplers.base import Sampler
from fecli.selectors.select import Select
lazy from fecli.runtime.lightgbm_loader import import_lightgbm

_PASSTHROUGH_EXTRACTOR = Plain()


@dataclass(frozen=True)
class PipelineConfig:
    """The methods and hyperparameters of one unfitted pipeline: one point of a grid."""

    sampler: Sampler
    sample_size: SampleSize
    feature_method: Extractor | Select
    """The value of --fe: a feature extractor or a feature selector."""
    alpha: float | str
    """The size of the DCG class shift, or "auto"."""
    learner: Learner

    def __post_init__(self) -> None:
        if self.alpha and not self.extractor.transforms_features:
            raise UsageError(
                "--alpha shifts the rows that an extractor is fitted on, so it needs an --fe that creates new features."
            )

    @property
    def selector(self) -> Select | None:
        """The feature selector, or None if `feature_method` is a feature extractor."""
        return self.feature_method if isinstance(self.feature_method, Select) else None

    @property
    def extractor(self) -> Extractor:
        """The feature extractor, or one that leaves the features unchanged if this pipeline selects features."""
        return self.feature_method if isinstance(self.feature_method, Extractor) else _PASSTHROUGH_EXTRACTOR

    @property
    def methods(self) -> tuple[Method, ...]:
        """The pipeline's three methods, in order: (row sampler, feature extractor or selector, learner)."""
        return self.sampler, self.feature_method, self.learner

    @property
    def has_sampling(self) -> bool:
        """Whether the training rows are subsampled: the sample size is not 100%, or the sampler is third-party.

        A third-party sampler always runs, because it may choose its own sample size.
        """
        return self.sample_size != SampleSize() or self.sampler.is_third_party

    @property
    def result_columns(self) -> dict[str, str | float]:
        """The fields that identify this pipeline in a results table: "sampler", "fe", "alpha" and "classifier".

        "fe" is the feature extractor or selector, and "alpha" is how far the classes are shifted apart before it is
        fitted. Methods are in command-line syntax, such as "knn:k=3".
        """
        return {
            "sampler": SAMPLERS.format_method(self.sampler),
            "fe": EXTRACTORS.format_method(self.feature_method),
            "alpha": to_int_if_integral(self.alpha),
            "classifier": LEARNERS.format_method(self.learner),
        }

    @property
    def cli_flags(self) -> str:
        """The command-line options that reproduce this configuration, as one space-separated string."""
        columns = self.result_columns
        sampling_flags = [f"--sampler {columns['sampler']}", str(self.sample_size)] if self.has_sampling else []
        alpha_flags = [f"--alpha {columns['alpha']}"] if self.alpha else []
        flags = [*sampling_flags, f"--fe {columns['fe']}", *alpha_flags, f"--classifier {columns['classifier']}"]
        return " ".join(flags)

    def warn_if_fewer_features(self, feature_count: float) -> None:
        """Log a warning if the pipeline produced fewer features (`feature_count`) than its `components` setting."""
        requested_count = getattr(self.feature_method, "components", None)
        if requested_count and feature_count < requested_count:
            logger.warning(
                f"--fe {self.result_columns['fe']} requests {requested_count} components, "
                f"but the limit on these rows is {feature_count:g}."
            )


def uses_only_builtin_methods(configs: Iterable[PipelineConfig]) -> bool:
    """Return whether no configuration has a third-party estimator as its sampler, extractor or learner."""
    return not any(method.is_third_party for config in configs for method in config.methods)


def preload_libraries(configs: Iterable[PipelineConfig]) -> None:
    """Import the libraries that the methods of `configs` need, so that forked workers do not each import them."""
    methods = [method for config in configs for method in config.methods]
    for module_name in {method.required_module for method in methods if method.required_module}:
        if module_name == "lightgbm":
            import_lightgbm()
        else:
            import_module(module_name)


def build_config_grid(
    options: PipelineOptions,
    default_feature_methods: str,
    default_sizes: str = "100%",
    default_learner: str = "nb",
    emit_warnings: bool = True,
) -> list[PipelineConfig]:
    """Return a pipeline configuration for each combination of the methods and values listed in `options`.

    The grid spans samplers, sample sizes, feature extractors or selectors, learners, and alphas (how far the classes
    are shifted apart before the extractor is fitted). The `default_*` arguments, in command-line syntax, apply to unset
    options. If several feature methods are listed, one that extracts no features gets only alpha = 0. `emit_warnings`
    enables the warning about a sampler without a sample size parameter.
    """
    samplers = SAMPLERS.parse_methods(options.sampler, "stratified")
    sizes = parse_sample_sizes(options.size, options.rows, default_sizes)
    feature_methods = EXTRACTORS.parse_methods(options.fe, default_feature_methods)
    alphas = parse_alphas(options.alpha, "0")
    learners = LEARNERS.parse_methods(options.classifier, default_learner)
    limits.check_grid_size(len(samplers) * len(sizes) * len(feature_methods) * len(alphas) * len(learners))
    if not any(isinstance(method, Select) for method in feature_methods):
        options.reject_unused("has no effect without --fe select.", "keep")
    if "auto" not in alphas:
        options.reject_unused("has no effect without --alpha auto.", "search")
    if sizes == [SampleSize()] and options.size is None and not any(sampler.is_third_party for sampler in samplers):
        options.reject_unused("has no effect without --size or --rows.", "sampler")
    for sampler in samplers:
        if emit_warnings and sizes != [SampleSize()] and not sampler.has_size_parameter:
            logger.warning(
                f"--sampler {SAMPLERS.format_method(sampler)} has no `rows` parameter for the sample size, so it runs "
                "as configured. A larger sample is then subsampled at random, and a smaller one is left unchanged."
            )
    configs = []
    for sampler, size, feature_method in product(samplers, sizes, feature_methods):
        config = PipelineConfig(sampler, size, feature_method, 0.0, learners[0])
        is_baseline = not config.extractor.transforms_features and len(feature_methods) > 1
        for alpha, learner in product([0.0] if is_baseline else alphas, learners):
            configs.append(replace(config, alpha=alpha, learner=learner))
    return configs


def apply_default_learner(options: PipelineOptions, schema: FeatureSchema) -> PipelineOptions:
    """Return `options` with the learner set to `linear` if none is set and the task is regression."""
    return replace(options, classifier="linear") if schema.is_regression and options.classifier is None else options


def build_single_config(options: PipelineOptions, default_feature_method: str) -> PipelineConfig:
    """Return the one pipeline configuration in `options`. Raises UsageError if they describe several."""
    configs = build_config_grid(options, default_feature_method)
    if len(configs) > 1:
        raise UsageError("This command takes one method and one size. Use `fecli sweep` to compare several.")
    return configs[0]
