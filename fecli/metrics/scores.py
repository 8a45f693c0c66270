"""Classification and regression metrics, with their formatting, baselines and confidence intervals.

A score is NaN where it is undefined, such as the AUC of test rows that all have the same class.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from fecli.core.arrays import Floats, Ints
from fecli.data.dataset import Dataset, FeatureSchema
from fecli.errors import UsageError
from fecli.messages import format_suggestion, quote_value
from fecli.metrics.confidence_intervals import (
    Z_SCORE_95,
    compute_effective_sample_sizes,
    compute_jackknife_standard_error,
    compute_wilson_interval,
)
from fecli.metrics.design_effect import estimate_design_effect
from fecli.metrics.influence import (
    compute_absolute_errors,
    compute_confusion_influences,
    compute_r2_influences,
    compute_ranking_influences,
    compute_squared_errors,
)
from fecli.metrics.predictions import LabeledPredictions, create_baseline_predictions

_MIN_DENOMINATOR = 1e-300


@dataclass(frozen=True)
class Metric:
    """A scoring function, with the properties needed to compare, display and optimize its scores."""

    compute_score: Callable[[LabeledPredictions], float]
    display_name: str
    direction: int = 1
    """1 if higher is better, and −1 if lower is better."""
    min_score: float = 0
    max_score: float = 1
    """A metric whose maximum is 1 is displayed as a percentage."""
    default_tolerance: float = 1
    """The default non-inferiority margin, in units of `get_tolerance_unit`."""
    needs_probabilities: bool = False
    class_weight_exponent: float = 0
    """How strongly the metric upweights rare classes: from 0 (accuracy) to 1 (balanced accuracy)."""
    compute_effective_size: Callable[[Floats], float] | None = None
    """Maps the result of `compute_effective_sample_sizes` to the n of a Wilson interval. None selects the jackknife."""
    is_regression: bool = False
    uses_positive_class: bool = False
    """Whether it scores only the positive class, if there is one."""
    compute_influences: Callable[[LabeledPredictions], Floats] | None = None
    """Returns each row's influence on the score. None for a function of the confusion matrix."""

    def mask_incomplete_scores(self, scores: Floats, class_counts: Ints | Floats) -> Floats:
        """Return `scores` with NaN for each train/test split whose test set lacks a class, if that biases this metric.

        The first axis of `scores` indexes the splits. `class_counts` has the number of distinct classes in each split's
        test set, and a split is masked if its count is below the maximum. Only metrics that upweight rare classes, such
        as balanced accuracy, are masked, because the absence of a rare class inflates them.
        """
        if not self.class_weight_exponent or not len(scores):
            return scores
        return np.where(class_counts < np.max(class_counts), np.nan, scores.T).T

    def get_positive_label(self, schema: FeatureSchema) -> str | None:
        """Return the name of the positive class, or None if there is none or this metric does not use it."""
        index = schema.positive_index if self.uses_positive_class else None
        return None if index is None else schema.classes[index]

    @property
    def is_fraction(self) -> bool:
        """Whether scores are at most 1, and are therefore displayed as percentages."""
        return self.max_score == 1

    @property
    def column_header(self) -> str:
        """The table header for this metric, such as "accuracy %" or "RMSE"."""
        return f"{self.display_name} %" if self.is_fraction else self.display_name

    def to_display_scale(self, score: float) -> float:
        """Convert a fractional `score` to a percentage, and return any other unchanged."""
        return 100 * score if self.is_fraction else score

    def format_table_cell(self, score: float, sign: str = "") -> str:
        """Format `score` for a table cell, without a percent sign. Pass `sign="+"` for a signed difference."""
        if self.is_fraction:
            return f"{100 * score:{sign}z.1f}"
        return f"{score:{sign},.0f}" if abs(score) >= 1000 else f"{score:{sign}z.4g}"

    def format_score(self, score: float, digits: int = 1) -> str:
        """Format `score` for a sentence. A fraction becomes a percentage with `digits` decimals, such as "91.2%"."""
        return f"{score:z.{digits}%}" if self.is_fraction else self.format_table_cell(score)

    def format_difference(self, difference: float, format_spec: str = "g") -> str:
        """Format a score `difference` with its unit, such as "2 percentage points" or "2% of the baseline RMSE".

        `difference` must already be in that unit (2, not 0.02), and is formatted with `format_spec`. The baseline is
        the score of a constant prediction.
        """
        plural = "" if difference == 1 else "s"
        unit = f" percentage point{plural}" if self.is_fraction else f"% of the baseline {self.display_name}"
        return f"{difference:{format_spec}}{unit}"

    def to_higher_is_better(self, score: float) -> float:
        """Return a sort key for `score` in which higher is better: losses are negated, and NaN becomes −inf."""
        return -math.inf if math.isnan(score) else self.direction * score

    def compute_baseline_score(self, dataset: Dataset) -> float:
        """Return the best score of a constant prediction, as by scikit-learn's dummy estimators."""
        return max(map(self.compute_score, create_baseline_predictions(dataset)), key=self.to_higher_is_better)

    def get_tolerance_unit(self, dataset: Dataset) -> float:
        """Return the score difference that corresponds to one unit of --tolerance, the acceptable loss of score.

        It is 0.01 (one percentage point) for a metric such as accuracy. For a loss such as RMSE, it is 1% of the loss
        of a constant prediction on `dataset`.
        """
        return 0.01 if self.is_fraction else 0.01 * self.compute_baseline_score(dataset)

    def compute_confidence_interval(
        self, predictions: LabeledPredictions, clusterings: Ints, sample_size_factor: float = 1
    ) -> tuple[float, float]:
        """Return the 95% confidence interval of the score, by the Wilson formula or the jackknife.

        The sample size is divided by the design effect of `clusterings` (see `build_clusterings`), and multiplied by
        `sample_size_factor`, which is below 1 if the rows are correlated in another way.
        """
        score = self.compute_score(predictions)
        cluster_ids = np.arange(len(predictions.y_true))
        influences = (
            compute_confusion_influences(predictions, self.compute_score)
            if self.compute_influences is None
            else self.compute_influences(predictions)
        )
        sample_size_factor /= estimate_design_effect(influences, predictions.row_weights, clusterings)
        if self.compute_effective_size is not None:
            sizes = compute_effective_sample_sizes(cluster_ids, predictions.y_true, predictions.weights)
            return compute_wilson_interval(score, sample_size_factor * self.compute_effective_size(sizes))
        standard_error = compute_jackknife_standard_error(
            lambda row_indices: self.compute_score(predictions.take_rows(row_indices)), cluster_ids
        )
        half_width = Z_SCORE_95 * standard_error / math.sqrt(sample_size_factor)
        return max(score - half_width, self.min_score), min(score + half_width, self.max_score)

    def compute_class_weights(self, class_counts: Ints | Floats) -> Floats:
        """Return a weight per class with which to train for this metric, given the row count of each class.

        A weight is proportional to count ** -class_weight_exponent, where exponent 0 gives uniform weights and 1
        balances the classes. The weights are scaled so that their mean over all rows is 1.
        """
        weights = np.maximum(class_counts, 1.0) ** -self.class_weight_exponent
        return np.asarray(weights * class_counts.sum() / (weights @ class_counts))


def _get_total_sample_size(effective_sizes: Floats) -> float:
    """Return the last entry of `effective_sizes`, which is the effective sample size of all rows.

    The preceding entries are the effective sample sizes of the individual classes.
    """
    return float(effective_sizes[-1])


def _compute_macro_sample_size(effective_sizes: Floats) -> float:
    """Return the effective sample size of a macro-averaged metric: class count times the harmonic mean class size.

    `effective_sizes` has the effective sample size of each class, followed by that of all rows (unused). Empty classes
    are ignored.
    """
    class_sizes = effective_sizes[:-1][effective_sizes[:-1] > 0]
    return float(len(class_sizes) ** 2 / np.sum(1 / class_sizes))


def _compute_half_macro_sample_size(effective_sizes: Floats) -> float:
    """Return half the effective sample size of a macro average, to widen the confidence intervals of AP and F1.

    `effective_sizes` has the effective sample size of each class, followed by that of all rows.
    """
    return _compute_macro_sample_size(effective_sizes) / 2


def _compute_auc_sample_size(effective_sizes: Floats) -> float:
    """Return the n for which a proportion has the variance of the Mann-Whitney statistic at an AUC of 0.5.

    `effective_sizes` has the effective sample size of each class, followed by that of all rows.
    """
    return _compute_macro_sample_size(effective_sizes) * 3 / 4


def _compute_accuracy(predictions: LabeledPredictions) -> float:
    """Return the weighted fraction (0 to 1) of rows whose class is predicted correctly."""
    return float(predictions.correct_counts.sum() / predictions.class_support.sum())


def _compute_balanced_accuracy(predictions: LabeledPredictions) -> float:
    """Return the mean recall of the classes that occur in the test rows."""
    recall_sum = predictions.correct_counts @ (1 / np.maximum(predictions.class_support, _MIN_DENOMINATOR))
    return float(recall_sum) / predictions.present_class_count


def _average_over_classes(predictions: LabeledPredictions, score_class: Callable[[int], float]) -> float:
    """Return `score_class(label)` of the positive class or, without one, its macro average over all classes.

    Classes without test rows are skipped, and the result is NaN if none remains.
    """
    labels = np.flatnonzero(predictions.class_support).tolist()
    scores = [score_class(label) for label in labels if predictions.positive_index in (None, label)]
    return float(np.mean(scores)) if scores else math.nan


def _compute_f1(predictions: LabeledPredictions) -> float:
    """Return the F1 score of the positive class, or its macro average if there is none."""
    support = predictions.class_support
    return _average_over_classes(
        predictions,
        lambda label: 2 * predictions.correct_counts[label] / (support[label] + predictions.predicted_counts[label]),
    )


def _compute_recall(predictions: LabeledPredictions) -> float:
    """Return the recall of the positive class, or its macro average if there is none."""
    return _average_over_classes(
        predictions, lambda label: predictions.correct_counts[label] / predictions.class_support[label]
    )


def _compute_precision(predictions: LabeledPredictions) -> float:
    """Return the precision of the positive class, or its macro average. A class that is never predicted scores 0."""
    return _average_over_classes(
        predictions,
        lambda label: predictions.correct_counts[label] / max(predictions.predicted_counts[label], _MIN_DENOMINATOR),
    )


def _compute_log_loss(predictions: LabeledPredictions) -> float:
    """Return the weighted cross-entropy."""
    return predictions.compute_weighted_mean(_compute_row_log_losses(predictions))


def _compute_row_log_losses(predictions: LabeledPredictions) -> Floats:
    """Return each row's cross-entropy. A class unseen in training gets machine epsilon as its probability."""
    assert predictions.y_proba is not None
    is_known_class = predictions.y_true < predictions.y_proba.shape[1]
    column_indices = is_known_class * predictions.y_true
    probabilities = is_known_class * predictions.y_proba[np.arange(len(is_known_class)), column_indices]
    return np.asarray(-np.log(np.maximum(probabilities, np.finfo(float).eps)))


def _compute_auc(predictions: LabeledPredictions) -> float:
    """Return the area under the ROC curve: of the positive class if binary, or else the one-vs-rest macro average."""
    labels = np.flatnonzero(predictions.class_support).tolist()
    if len(labels) < 2:
        return math.nan
    if len(labels) == 2 and predictions.positive_index in labels:
        labels = [predictions.positive_index]
    areas = [
        np.trapezoid(np.append(0, true_positives), np.append(0, false_positives))
        / true_positives[-1]
        / false_positives[-1]
        for _, true_positives, false_positives in map(predictions.compute_threshold_curve, labels)
    ]
    return float(np.mean(areas))


def _compute_average_precision(predictions: LabeledPredictions) -> float:
    """Return the average precision of the positive class, or its macro average if there is none."""

    def score_class(label: int) -> float:
        _, true_positives, false_positives = predictions.compute_threshold_curve(label)
        precisions = true_positives / np.maximum(true_positives + false_positives, _MIN_DENOMINATOR)
        return float(np.diff(true_positives, prepend=0) @ precisions / true_positives[-1])

    return _average_over_classes(predictions, score_class)


def _compute_mse(predictions: LabeledPredictions) -> float:
    """Return the mean squared error, weighted by the sample weights."""
    return predictions.compute_weighted_mean((predictions.y_true - predictions.y_pred) ** 2)


def _compute_r2(predictions: LabeledPredictions) -> float:
    """Return the coefficient of determination R², or NaN if the target is constant."""
    deviations = predictions.y_true - predictions.compute_weighted_mean(predictions.y_true)
    variance = predictions.compute_weighted_mean(deviations**2)
    return 1 - _compute_mse(predictions) / variance if variance else math.nan


def _compute_rmse(predictions: LabeledPredictions) -> float:
    """Return the root mean squared error, weighted by the sample weights."""
    return math.sqrt(_compute_mse(predictions))


def _compute_mae(predictions: LabeledPredictions) -> float:
    """Return the mean absolute error, weighted by the sample weights."""
    return predictions.compute_weighted_mean(np.abs(predictions.y_true - predictions.y_pred))


def infer_positive_class(class_counts: Ints | Floats) -> int | None:
    """Return the index of the minority class of a binary target (the second on a tie), or None if it is not binary."""
    labels = np.flatnonzero(class_counts)
    if len(labels) != 2:
        return None
    return int(labels[0] if class_counts[labels[0]] < class_counts[labels[1]] else labels[1])


def is_balanced_binary(class_counts: Ints | Floats) -> bool:
    """Return whether exactly two classes occur, with row counts that differ by at most 2 * sqrt(total row count).

    That is two standard deviations of the difference if both classes are equally likely.
    """
    nonzero_counts = class_counts[class_counts > 0]
    return len(nonzero_counts) == 2 and bool(np.ptp(nonzero_counts) <= 2 * math.sqrt(nonzero_counts.sum()))


METRICS = {
    "accuracy": Metric(_compute_accuracy, "accuracy", compute_effective_size=_get_total_sample_size),
    "balanced_accuracy": Metric(
        _compute_balanced_accuracy,
        "balanced accuracy",
        class_weight_exponent=1,
        compute_effective_size=_compute_macro_sample_size,
    ),
    "auc": Metric(
        _compute_auc,
        "AUC",
        needs_probabilities=True,
        class_weight_exponent=1,
        compute_effective_size=_compute_auc_sample_size,
        compute_influences=compute_ranking_influences,
    ),
    "average_precision": Metric(
        _compute_average_precision,
        "average precision",
        compute_influences=compute_ranking_influences,
        needs_probabilities=True,
        class_weight_exponent=0.5,
        compute_effective_size=_compute_half_macro_sample_size,
        uses_positive_class=True,
    ),
    "f1": Metric(
        _compute_f1,
        "F1",
        class_weight_exponent=0.5,
        compute_effective_size=_compute_half_macro_sample_size,
        uses_positive_class=True,
    ),
    "recall": Metric(_compute_recall, "recall", class_weight_exponent=1, uses_positive_class=True),
    "precision": Metric(_compute_precision, "precision", class_weight_exponent=0.5, uses_positive_class=True),
    "log_loss": Metric(
        _compute_log_loss,
        "log loss",
        direction=-1,
        max_score=math.inf,
        needs_probabilities=True,
        compute_influences=_compute_row_log_losses,
    ),
    "r2": Metric(_compute_r2, "R²", min_score=-math.inf, is_regression=True, compute_influences=compute_r2_influences),
    "rmse": Metric(
        _compute_rmse,
        "RMSE",
        compute_influences=compute_squared_errors,
        direction=-1,
        max_score=math.inf,
        is_regression=True,
    ),
    "mae": Metric(
        _compute_mae,
        "MAE",
        compute_influences=compute_absolute_errors,
        direction=-1,
        max_score=math.inf,
        is_regression=True,
    ),
}
DEFAULT_CLASSIFICATION_METRICS = ("accuracy", "balanced_accuracy")
"""Every classification result includes these, in addition to the requested metric."""
DEFAULT_REGRESSION_METRICS = ("r2", "rmse", "mae")


def validate_metric_name(name: str, flag: str = "--metric") -> str:
    """Return `name` if it is a known metric, or raise a `UsageError` that names the option `flag`."""
    if name not in METRICS:
        raise UsageError(f"Unknown metric {quote_value(name)} for {flag}. {format_suggestion(name, METRICS)}")
    return name


def get_scored_positive_label(metric_names: Iterable[str], schema: FeatureSchema) -> str | None:
    """Return the name of the positive class in `schema` if a metric in `metric_names` depends on it, or else None."""
    return next(filter(None, (METRICS[name].get_positive_label(schema) for name in metric_names)), None)


def compute_metric_scores(predictions: LabeledPredictions, metric_names: Iterable[str]) -> dict[str, float]:
    """Score `predictions` with each metric, and return the scores by metric name."""
    return {name: METRICS[name].compute_score(predictions) for name in metric_names}
