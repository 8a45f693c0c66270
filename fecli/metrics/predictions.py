"""Predictions paired with their true targets, which is the input of every metric."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fecli.core.arrays import Floats, Ints
from fecli.data.dataset import UNLABELED, Dataset


@dataclass(frozen=True, eq=False)
class LabeledPredictions:
    """True and predicted targets: floats for regression, or indices into the schema's classes for classification."""

    y_true: Any
    y_pred: Any
    y_proba: Floats | None = None
    """Class probabilities of shape (row_count, class_count), if the metric needs them."""
    weights: Floats | None = None
    """Sample weights. None gives each row a weight of 1."""
    positive_index: int | None = None
    """The index of the positive class. Without one, a score is the macro average over all classes."""

    @property
    def row_weights(self) -> Floats:
        """The sample weight of each row; all ones if the rows are unweighted."""
        return np.ones(len(self.y_true)) if self.weights is None else self.weights

    @cached_property
    def class_support(self) -> Floats:
        """The weighted number of rows of each true class."""
        return np.bincount(self.y_true, self.weights).astype(float)

    @cached_property
    def correct_counts(self) -> Floats:
        """The weighted number of true positives of each class."""
        is_correct = self.y_true == self.y_pred
        return np.bincount(self.y_true, is_correct if self.weights is None else is_correct * self.weights).astype(float)

    @cached_property
    def predicted_counts(self) -> Floats:
        """The weighted number of rows predicted as each class."""
        return np.bincount(self.y_pred, self.weights, minlength=len(self.class_support)).astype(float)

    @property
    def present_class_count(self) -> int:
        """The number of classes that occur in `y_true`, or 0 for regression."""
        return 0 if self.is_regression else int(np.count_nonzero(self.class_support))

    @property
    def is_regression(self) -> bool:
        """Whether `y_true` holds floating-point regression targets rather than integer class indices."""
        return bool(self.y_true.dtype.kind == "f")

    def compute_weighted_mean(self, values: Floats) -> float:
        """Average `values`, which has one entry per row, with the sample weights."""
        return float(np.average(values, weights=self.weights))

    def compute_threshold_curve(self, label: int) -> tuple[Floats, Floats, Floats]:
        """Return the thresholds, true positives and false positives of class `label`, for ROC and precision-recall.

        The thresholds are the distinct predicted probabilities, descending. The weighted counts are of the rows at or
        above each threshold. A class that was unseen in training has probability 0.
        """
        assert self.y_proba is not None
        probabilities = self.y_proba[:, label] if label < self.y_proba.shape[1] else np.zeros(len(self.y_true))
        order = np.argsort(-probabilities)
        threshold_indices = np.flatnonzero(np.diff(probabilities[order], append=-np.inf))
        weights = self.row_weights[order]
        is_positive = self.y_true[order] == label
        return (
            probabilities[order[threshold_indices]],
            np.cumsum(weights * is_positive)[threshold_indices],
            np.cumsum(weights * ~is_positive)[threshold_indices],
        )

    def take_rows(self, row_indices: Ints) -> LabeledPredictions:
        """Return the targets, predictions and weights of the rows in `row_indices`."""
        return LabeledPredictions(
            self.y_true[row_indices],
            self.y_pred[row_indices],
            None if self.y_proba is None else self.y_proba[row_indices],
            None if self.weights is None else self.weights[row_indices],
            self.positive_index,
        )


def concatenate_predictions(parts: Sequence[LabeledPredictions]) -> LabeledPredictions:
    """Pool the predictions of several splits, so that they are scored as one test set."""
    probabilities = [part.y_proba for part in parts if part.y_proba is not None]
    weights = [part.weights for part in parts if part.weights is not None]
    return LabeledPredictions(
        np.concatenate([part.y_true for part in parts]),
        np.concatenate([part.y_pred for part in parts]),
        np.vstack(probabilities) if probabilities else None,
        np.hstack(weights) if weights else None,
        parts[0].positive_index,
    )


def create_baseline_predictions(dataset: Dataset) -> list[LabeledPredictions]:
    """Return the predictions of constant (dummy) models for the labeled rows of `dataset`, one list entry per model.

    For regression, the model predicts the mean target. For classification, one predicts the majority class and one the
    positive class (class 0 if there is none), both with the class priors as probabilities. To save memory, each class
    is represented by one row, weighted by the class's row count.
    """
    row_indices = np.flatnonzero(dataset.strata != UNLABELED)
    weights = None if dataset.weights is None else dataset.weights[row_indices]
    if dataset.regression_targets is not None:
        targets = dataset.regression_targets[row_indices]
        return [LabeledPredictions(targets, np.full(len(targets), np.average(targets, weights=weights)), None, weights)]
    class_counts = np.bincount(dataset.y[row_indices], weights, len(dataset.schema.classes)).astype(float)
    labels = np.flatnonzero(class_counts)
    priors = np.broadcast_to(class_counts / class_counts.sum(), (len(labels), len(class_counts)))
    positive_index = dataset.schema.positive_index
    return [
        LabeledPredictions(labels, np.full_like(labels, constant_label), priors, class_counts[labels], positive_index)
        for constant_label in {int(class_counts.argmax()), positive_index or 0}
    ]


def compute_confusion_counts(predictions: LabeledPredictions) -> Floats:
    """Return a sparse confusion matrix: a row of (true label, predicted label, total weight) per pair that occurs.

    It is empty for a regression target.
    """
    if predictions.is_regression:
        return np.zeros((0, 3))
    row_pairs = predictions.y_true.astype(np.int64) << 32 | predictions.y_pred
    packed_pairs = np.unique(row_pairs)
    counts = np.bincount(np.searchsorted(packed_pairs, row_pairs), predictions.weights)
    return np.column_stack([packed_pairs >> 32, packed_pairs & 0xFFFFFFFF, counts]).astype(float)


def scale_confusion_counts(entries: Floats, row_count: int) -> Floats:
    """Return the sparse confusion matrix `entries` with its relative weights scaled to a total of `row_count`."""
    return entries * [1, 1, row_count / entries[:, 2].sum()] if len(entries) else entries
