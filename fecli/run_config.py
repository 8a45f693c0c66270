"""The settings that all pipelines of one command share, such as the seed, the scaling and the metric."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fecli.data.dataset import Dataset, FeatureSchema
from fecli.errors import UsageError
from fecli.messages import format_list, format_suggestion, quote_value
from fecli.metrics.scores import (
    DEFAULT_CLASSIFICATION_METRICS,
    DEFAULT_REGRESSION_METRICS,
    METRICS,
    validate_metric_name,
)
from fecli.options import parsers
from fecli.options.definitions import EvaluationOptions, PipelineOptions
from fecli.preprocessing.feature_encoding import MAX_ONE_HOT_CATEGORIES


@dataclass(frozen=True)
class RunConfig:
    """The resolved settings that samplers, preprocessing steps and learners receive, beside their hyperparameters."""

    seed: int = 0
    scale: str | None = None
    """The value of --scale, or None if it was not set. See `resolve_scaling`."""
    max_one_hot_categories: float = MAX_ONE_HOT_CATEGORIES
    """A column with more categories is high-cardinality: only its frequent categories get a one-hot indicator."""
    metric: str = "accuracy"
    is_metric_explicit: bool = False
    gated_metrics: tuple[str, ...] = ()
    """Metrics to report in addition to `metric`, because --min, --max or --threshold refers to them."""
    threshold: parsers.ThresholdOption | None = None
    should_keep_probabilities: bool = False
    """Test predictions include class probabilities even if no reported metric needs them."""
    alpha_search_strategy: str = "grid"
    alpha_candidates: tuple[float, ...] = parsers.parse_numeric_alphas()
    """The values among which `--alpha auto` chooses."""
    feature_noise: float = 0.0
    """The noise added to training features, in standard deviations."""
    label_noise: float = 0.0
    """The fraction of training rows that get a wrong label."""
    kept_columns: tuple[str, ...] = ()
    """The columns that feature selection must retain."""

    @classmethod
    def from_options(
        cls,
        pipeline_options: PipelineOptions,
        evaluation_options: EvaluationOptions,
        schema: FeatureSchema,
        default_seed: int = 0,
    ) -> Self:
        """Build the settings shared by all pipelines of a command, such as the metric, scaling and random seed.

        `schema` describes the target, and `default_seed` applies if --seed is not set. Raises UsageError for an option
        that does not apply to the task (classification or regression).
        """
        _validate_options_for_target(evaluation_options, schema)
        _reject_ambiguous_min_accuracy(evaluation_options)
        indicators = pipeline_options.indicators or MAX_ONE_HOT_CATEGORIES
        threshold_metrics = ("recall", "precision") if evaluation_options.threshold else ()
        return cls(
            seed=default_seed if pipeline_options.seed is None else pipeline_options.seed,
            scale=pipeline_options.scale,
            max_one_hot_categories=math.inf if indicators == "all" else int(indicators),
            metric=evaluation_options.metric or ("r2" if schema.is_regression else "accuracy"),
            is_metric_explicit=evaluation_options.metric is not None,
            gated_metrics=(*evaluation_options.named_gate_metrics, *threshold_metrics),
            threshold=evaluation_options.threshold,
            alpha_search_strategy=pipeline_options.search or "grid",
            feature_noise=evaluation_options.noise or 0.0,
            label_noise=evaluation_options.label_noise or 0.0,
            kept_columns=_resolve_kept_columns(pipeline_options.keep, schema),
        )

    @property
    def reported_metrics(self) -> tuple[str, ...]:
        """The distinct metric names to report: the task's defaults, then --metric and those in --min and --max."""
        defaults = DEFAULT_REGRESSION_METRICS if METRICS[self.metric].is_regression else DEFAULT_CLASSIFICATION_METRICS
        return tuple(dict.fromkeys([*defaults, self.metric, *self.gated_metrics]))

    @property
    def needs_probabilities(self) -> bool:
        """Whether test predictions must include class probabilities."""
        return self.should_keep_probabilities or any(
            METRICS[name].needs_probabilities for name in self.reported_metrics
        )

    def get_selection_metric(self, dataset: Dataset) -> str:
        """Return the metric that feature selection and samplers optimize.

        For binary classification it is AUC unless --metric is set, because accuracy would miss losses on a rare class.
        """
        is_binary = not dataset.schema.is_regression and np.count_nonzero(dataset.class_counts) == 2
        return "auc" if is_binary and not self.is_metric_explicit else self.metric

    def resolve_scaling(self, schema: FeatureSchema) -> str:
        """Return the feature scaling mode: the value of --scale, if it is set.

        The default is "none" if the features in `schema` are the output of a feature extractor, and otherwise "robust"
        (scaling with outlier handling).
        """
        return self.scale or ("none" if schema.is_extracted else "robust")


def _resolve_kept_columns(values: tuple[str, ...], schema: FeatureSchema) -> tuple[str, ...]:
    """Return the distinct column names in the --keep `values`, or raise UsageError if one is not a feature."""
    known_names = [*schema.column_names, *schema.selection_names] if values else []
    names: list[str] = []
    for text in values:
        names += [text] if text in known_names else map(str.strip, text.split(","))
    for name in names:
        if name not in known_names:
            hint = "See --use." if name in schema.table_schema.columns_by_name else format_suggestion(name, known_names)
            raise UsageError(f"--keep: {quote_value(name)} is not a feature. {hint}")
    return tuple(dict.fromkeys(names))


def _validate_options_for_target(options: EvaluationOptions, schema: FeatureSchema) -> None:
    """Raise UsageError if an option or metric is for classification and the task is regression, or the reverse."""
    task = "regression" if schema.is_regression else "classification"
    target_description = f"{quote_value(schema.target_name)} is a {task} target"
    if schema.is_regression:
        options.reject_if_set(f"is for classification, but {target_description}.", "threshold", "label_noise")
        options.reject_if_set(f"is for classification, but {target_description}. Use --min r2=VALUE.", "min_accuracy")
    valid_names = [name for name, metric in METRICS.items() if metric.is_regression == schema.is_regression]
    explicit_names = [validate_metric_name(options.metric)] if options.metric else []
    for flag, bounds in (("--min", options.min), ("--max", options.max)):
        explicit_names += [validate_metric_name(name, flag) for name, _ in bounds]
    for name in explicit_names:
        if name not in valid_names:
            override_flag = "--nominal" if schema.is_regression else "--numeric"
            raise UsageError(
                f"The metric {name} does not apply: {target_description} (see {override_flag}). "
                f"Choose from {format_list(valid_names)}."
            )


def _reject_ambiguous_min_accuracy(options: EvaluationOptions) -> None:
    """Raise UsageError if --min-accuracy is ambiguous, because --metric names a metric other than accuracy."""
    if options.metric not in (None, "accuracy"):
        flag = "--min" if METRICS[options.metric].direction > 0 else "--max"
        options.reject_if_set(
            f"is ambiguous with --metric {options.metric}. Use {flag} {options.metric}=VALUE or --min accuracy=VALUE.",
            "min_accuracy",
        )
