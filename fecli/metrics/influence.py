"""Influence functions: the first-order effect of each test row on a score, up to a constant factor and offset."""

from collections.abc import Callable

import numpy as np

from fecli.core.arrays import Floats
from fecli.metrics.predictions import LabeledPredictions

_RELATIVE_STEP = 1e-6
_INFLUENCE_DECIMALS = 6
"""Rounding to this many decimals removes the floating-point error of a finite difference."""


def compute_confusion_influences(
    predictions: LabeledPredictions, compute_score: Callable[[LabeledPredictions], float]
) -> Floats:
    """Return the derivative of `compute_score`, a function of the confusion matrix, by the weight of each row."""
    row_pairs = predictions.y_true.astype(np.int64) << 32 | predictions.y_pred
    _, first_indices, cell_indices = np.unique(row_pairs, return_index=True, return_inverse=True)
    cells = predictions.take_rows(first_indices)
    cell_weights = np.bincount(cell_indices, predictions.row_weights)
    step = _RELATIVE_STEP * cell_weights.sum()

    def score_cells(weights: Floats) -> float:
        return compute_score(LabeledPredictions(cells.y_true, cells.y_pred, None, weights, cells.positive_index))

    indices = np.arange(len(cell_weights))
    scores = np.array([score_cells(cell_weights + step * (indices == index)) for index in indices])
    derivatives: Floats = np.round((scores - score_cells(cell_weights)) / _RELATIVE_STEP, _INFLUENCE_DECIMALS)
    return derivatives[cell_indices]


def compute_ranking_influences(predictions: LabeledPredictions) -> Floats:
    """Return each row's influence on the one-vs-rest AUC, from DeLong's placement values."""
    assert predictions.y_proba is not None
    influences = np.zeros(len(predictions.y_true))
    for label in np.flatnonzero(predictions.class_support[: predictions.y_proba.shape[1]]):
        probabilities = predictions.y_proba[:, label]
        is_positive = predictions.y_true == label
        if is_positive.all():
            continue
        for sign, mask in ((1, is_positive), (-1, ~is_positive)):
            other_probabilities = np.sort(probabilities[~mask])
            ranks = np.searchsorted(other_probabilities, probabilities[mask], "left")
            ranks += np.searchsorted(other_probabilities, probabilities[mask], "right")
            influences[mask] += sign * (ranks - ranks.mean()) / len(other_probabilities) / len(ranks)
    return influences


def compute_squared_errors(predictions: LabeledPredictions) -> Floats:
    """Return the squared error of each row of the regression `predictions`."""
    return np.asarray((predictions.y_true - predictions.y_pred) ** 2)


def compute_absolute_errors(predictions: LabeledPredictions) -> Floats:
    """Return the absolute error of each row of the regression `predictions`."""
    return np.asarray(np.abs(predictions.y_true - predictions.y_pred))


def compute_r2_influences(predictions: LabeledPredictions) -> Floats:
    """Return each row's influence on R², which depends on its squared error and its squared deviation from the mean."""
    errors = compute_squared_errors(predictions)
    deviations: Floats = (predictions.y_true - predictions.compute_weighted_mean(predictions.y_true)) ** 2
    variance = predictions.compute_weighted_mean(deviations)
    return errors - deviations * (predictions.compute_weighted_mean(errors) / variance) if variance else errors
