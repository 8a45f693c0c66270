"""The result rows of `recommend`: one for the recommended configuration, and one for the best."""

import math
from collections.abc import Sequence

import numpy as np

from fecli.core.arrays import Floats
from fecli.errors import DataError
from fecli.experiments.experiment import ResultRecord, build_config_record, build_score_record, build_trailing_fields
from fecli.metrics.confidence_intervals import compute_clusterings
from fecli.metrics.predictions import concatenate_predictions
from fecli.metrics.scores import METRICS, Metric
from fecli.model_search.noninferiority import PairedDifference, compute_fold_score
from fecli.model_search.validation import ValidationKind, Validator
from fecli.options.parsers import HalfLife
from fecli.pipeline.config import PipelineConfig
from fecli.pipeline.fitted_pipeline import FittedPipeline
from fecli.pipeline.split_runner import Trial

_CROSS_VALIDATED_ROW_WEIGHT = 0.6
"""The effective sample size of one row in cross-validation, where folds share training rows and so errors correlate."""
_POINT_DECIMALS = 4


def build_record(
    validator: Validator,
    role: str,
    config: PipelineConfig,
    row_count: int,
    model: FittedPipeline,
    trials: Sequence[Trial],
    difference: PairedDifference,
) -> ResultRecord:
    """Build the output row of `config`: its methods, size, held-out score and `difference` from the best score.

    `model` is `config` fitted to `row_count` rows. `trials` hold its predictions for each split of `validator`. `role`
    is "pick" for the recommended configuration and "best" for the top-scoring one.
    """
    dataset = validator.dataset
    run_config = validator.run_config
    metric = METRICS[run_config.metric]
    folds = [trial.predictions for trial in trials]
    scores = {name: compute_fold_score(folds, METRICS[name]) for name in run_config.reported_metrics}
    if math.isnan(scores[run_config.metric]):
        raise DataError(f"The test rows of {dataset.name} lack the classes that the {metric.display_name} needs.")
    values = {"rows": row_count, "features": model.output_feature_count, **scores}
    measurements: dict[str, Floats] = {name: np.array([value]) for name, value in values.items()}
    fraction = round(row_count / len(dataset.predefined_split.train_indices), 10) if config.has_sampling else 1.0
    is_cross_validated = validator.kind in (ValidationKind.CROSS_VALIDATION, ValidationKind.NESTED)
    predictions = concatenate_predictions(folds)
    interval = metric.compute_confidence_interval(
        predictions,
        compute_clusterings(dataset, validator.test_indices),
        _CROSS_VALIDATED_ROW_WEIGHT if is_cross_validated else 1,
    )
    # The interval is that of the pooled predictions, whose score can differ from the mean over the splits.
    shift = scores[run_config.metric] - metric.compute_score(predictions)
    interval_low, interval_high = (min(bound + shift, metric.max_score) for bound in interval)
    # Keep only the requested metrics. The interval replaces the standard deviation over runs.
    trailing_names = ("target", "split", run_config.metric, *run_config.gated_metrics)
    trailing_fields = build_trailing_fields(dataset, measurements, run_config)
    return {
        **build_config_record(dataset, config.result_columns, fraction),
        **build_score_record(measurements, run_config.seed),
        "role": role,
        "interval_low": _round_score(interval_low, metric),
        "interval_high": _round_score(interval_high, metric),
        "test_rows": len(validator.test_indices),
        "command": "",
        **{name: value for name, value in trailing_fields.items() if name in trailing_names},
        "inputs": len(model.schema.selection_names),
        "metric": run_config.metric,
        **_build_difference_fields("difference", difference),
    }


def build_history_fields(half_life: HalfLife | None, doubling_gain: PairedDifference | None) -> ResultRecord:
    """Build the last columns of both result rows: the half-life, and the gain from twice the rows."""
    return {"half_life": half_life and str(half_life), **_build_difference_fields("doubling_gain", doubling_gain)}


def _build_difference_fields(name: str, difference: PairedDifference | None) -> ResultRecord:
    """Build the columns NAME, NAME_low and NAME_high, in percentage points. They are empty if `difference` is None."""
    names = (name, f"{name}_low", f"{name}_high")
    if difference is None:
        return dict.fromkeys(names)
    values = (difference.points, difference.lower_bound, difference.upper_bound)
    return {key: round(value, _POINT_DECIMALS) for key, value in zip(names, values, strict=True)}


def _round_score(score: float, metric: Metric) -> float | None:
    """Round a fractional `score` of `metric` to 6 decimals, and a loss of any scale to 7 significant digits.

    Return None for an infinite or NaN `score`, which JSON cannot represent.
    """
    if not math.isfinite(score):
        return None
    return round(score, 6) if metric.is_fraction else float(f"{score:.7g}")
