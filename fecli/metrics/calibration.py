"""Calibration of models that were trained on a label-dependent sample, and decision threshold tuning."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import minimize

from fecli.core.arrays import Bools, Floats, Ints, compute_softmax
from fecli.core.fitted_state import FittedState, define_array_field
from fecli.core.onnx_graph import Tensor
from fecli.errors import DataError
from fecli.metrics.predictions import LabeledPredictions
from fecli.options.parsers import ThresholdOption

_MIN_PROBABILITY = 1e-15
_MIN_SLOPE = 1e-3
_L2_PENALTY = 1e-4
"""The strength of the regularization toward the identity calibration."""


@dataclass(frozen=True, eq=False)
class ProbabilityCalibrator(FittedState):
    """Multiclass Platt scaling, with a second slope on the arcsinh of the logits that dampens overconfidence."""

    slopes: Floats = define_array_field("slopes", "slopes")
    intercepts: Floats = define_array_field("intercepts", "outputs")

    def is_valid(self, axis_lengths: dict[str, int]) -> bool:
        """Return whether this Platt scaling model, loaded from a model file, has exactly two slope coefficients.

        One multiplies the logit and the other its arcsinh. `axis_lengths` maps the name of each array dimension, such
        as "slopes", to its length.
        """
        return axis_lengths["slopes"] == 2

    def calibrate_probabilities(self, probabilities: Floats) -> Floats:
        """Map uncalibrated to calibrated class probabilities, both of shape (row_count, class_count)."""
        return compute_softmax(_compute_logit_features(probabilities) @ self.slopes + self.intercepts)

    def add_onnx_nodes(self, probabilities: Tensor) -> Tensor:
        """Return the calibrated probabilities as a value in the ONNX graph of `probabilities`."""
        logits = probabilities.clip_below(_MIN_PROBABILITY).apply("Log")
        logits = logits - logits.reduce_columns("ReduceMean")
        logit_slope, arcsinh_slope = map(float, self.slopes)
        scores = logits * logit_slope + logits.compute_arcsinh() * arcsinh_slope + self.intercepts
        return scores.apply("Softmax", axis=1)


def _compute_logit_features(probabilities: Floats) -> Floats:
    """Convert class `probabilities`, of shape (row_count, class_count), to the inputs of the Platt scaling model.

    The result has shape (row_count, class_count, 2). Its last axis has the logit (the log probability minus its row
    mean) and the arcsinh of that logit.
    """
    logits = np.log(np.maximum(probabilities, _MIN_PROBABILITY))
    logits -= logits.mean(axis=1, keepdims=True)
    return np.stack([logits, np.arcsinh(logits)], axis=2)


def fit_calibrator(
    probabilities: Floats, labels: Ints, weights: Floats, has_training_rows: bool
) -> ProbabilityCalibrator:
    """Fit multiclass Platt scaling to predicted `probabilities` and true `labels`, minimizing the weighted log loss.

    `probabilities` has shape (row_count, class_count), and `weights` has each row's sample weight. `has_training_rows`
    means that the classifier was trained on some of these rows, which cannot reveal its overconfidence. Only the
    per-class intercepts are then fitted, and not the slopes.
    """
    features = _compute_logit_features(probabilities)
    class_count = probabilities.shape[1]
    one_hot = np.eye(class_count)[labels]
    row_weights = weights[:, None] / weights.sum()
    initial_parameters = np.append([1.0, 0.0], np.zeros(class_count))  # two slopes, then the intercepts

    def compute_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        calibrated = compute_softmax(features @ parameters[:2] + parameters[2:])
        residuals = row_weights * (calibrated - one_hot)
        offsets = parameters - initial_parameters
        gradient = np.append(np.tensordot(residuals, features, 2), residuals.sum(axis=0)) + _L2_PENALTY * offsets
        log_loss = -np.sum(row_weights * one_hot * np.log(np.maximum(calibrated, 1e-300)))
        return float(log_loss + _L2_PENALTY / 2 * np.sum(offsets**2)), gradient

    slope_bounds = [(1.0, 1.0), (0.0, 0.0)] if has_training_rows else [(_MIN_SLOPE, np.inf), (0, np.inf)]
    bounds = [*slope_bounds, *[(-np.inf, np.inf)] * class_count]
    solution = minimize(compute_loss_and_gradient, initial_parameters, jac=True, method="L-BFGS-B", bounds=bounds).x
    return ProbabilityCalibrator(solution[:2], solution[2:])


@dataclass(frozen=True, eq=False)
class RegressionCalibrator(FittedState):
    """An affine correction of a regressor's predictions."""

    slope: Floats = define_array_field("slope")
    intercept: Floats = define_array_field("intercept")

    def calibrate_predictions(self, y_pred: Floats) -> Floats:
        """Map uncalibrated to calibrated predictions of the target."""
        return self.slope * y_pred + self.intercept

    def add_onnx_nodes(self, y_pred: Tensor) -> Tensor:
        """Return the calibrated predictions as a value in the ONNX graph of `y_pred`."""
        return y_pred * self.slope + self.intercept


def fit_regression_calibrator(predictions: LabeledPredictions, is_unsampled: Bools) -> RegressionCalibrator:
    """Fit the affine correction of `predictions`, which are for a representative subset of the training rows.

    `is_unsampled` marks the rows that the regressor was not trained on. Their least-squares slope is biased by the
    sampler's selection, and that of all rows by overfitting, so the slope departs from 1 only as far as both do. The
    intercept equates the mean prediction with the mean target.
    """
    slopes = [1, _fit_slope(predictions), _fit_slope(predictions.take_rows(np.flatnonzero(is_unsampled)))]
    slope = max(float(np.median(slopes)), _MIN_SLOPE)
    intercept = predictions.compute_weighted_mean(predictions.y_true - slope * predictions.y_pred)
    return RegressionCalibrator(np.array(slope), np.array(intercept))


def _fit_slope(predictions: LabeledPredictions) -> float:
    """Return the weighted least-squares slope of `y_true` on `y_pred`, or 1 without two distinct predictions."""
    if not len(predictions.y_pred) or not np.ptp(predictions.y_pred):
        return 1
    compute_mean = predictions.compute_weighted_mean
    centered_predictions = predictions.y_pred - compute_mean(predictions.y_pred)
    centered_targets = predictions.y_true - compute_mean(predictions.y_true)
    return compute_mean(centered_predictions * centered_targets) / compute_mean(centered_predictions**2)


def find_threshold(option: ThresholdOption, predictions: LabeledPredictions) -> float:
    """Return the decision threshold on the positive class probability that reaches a target recall or precision.

    `option` has the criterion ("recall" or "precision") and its target value. The result is the highest threshold that
    reaches the recall on `predictions`, or the lowest that reaches the precision, and lies midway between two adjacent
    predicted probabilities. Raises DataError if the precision is unreachable.
    """
    assert predictions.positive_index is not None
    thresholds, true_positives, false_positives = predictions.compute_threshold_curve(predictions.positive_index)
    if option.criterion == "recall":
        index = int(np.argmax(true_positives >= (option.value - 1e-12) * true_positives[-1]))
    else:
        precisions = true_positives / np.maximum(true_positives + false_positives, 1e-300)
        if precisions.max() < option.value:
            raise DataError(
                f"No decision threshold reaches a precision of {option.value:g}; the maximum is {precisions.max():.3f}."
            )
        index = int(np.flatnonzero(precisions >= option.value)[-1])
    return float(thresholds[index] + np.append(thresholds, 0)[index + 1]) / 2
