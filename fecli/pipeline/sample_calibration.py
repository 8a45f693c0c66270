"""Calibrate a model that was fitted to a label-dependent sample, on the training rows that it was drawn from."""

from dataclasses import replace

import numpy as np

from fecli.core.arrays import Bools, Ints
from fecli.data.dataset import Dataset
from fecli.metrics.calibration import fit_calibrator, fit_regression_calibrator
from fecli.metrics.predictions import LabeledPredictions
from fecli.metrics.scores import METRICS
from fecli.pipeline.fitted_pipeline import FittedPipeline
from fecli.samplers.base import Sample
from fecli.splitting.stratification import shuffle_by_class_weight

_MAX_CALIBRATION_ROWS = 10_000
_MIN_UNSEEN_GROUP_ROWS = 200
"""Only groups that are absent from the sample count as unsampled, if they have at least this many rows."""
_RECENT_ROW_FRACTION = 0.2
"""The latest rows of a time series, on which the calibration of a regressor must lower the error."""


def calibrate_classifier(
    model: FittedPipeline, dataset: Dataset, sample: Sample, is_importance_sample: bool, rng: np.random.Generator
) -> FittedPipeline:
    """Return `model`, which was fitted to `sample` of `dataset`, with Platt scaling of its probabilities.

    The calibrator is fitted on up to 10,000 rows, preferably unsampled ones, reweighted to the original class priors.
    `is_importance_sample` means that the weights of `sample` undo its selection, so only the priors are corrected.
    """
    class_indices = model.trained_class_indices
    has_trained_class = np.isin(dataset.strata, class_indices)
    is_unsampled = _find_unsampled_rows(dataset, sample, has_trained_class)
    # An importance sample takes most rows of a rare class, and oversampling takes all, so the remainder is biased.
    includes_sample = is_importance_sample or len(np.unique(dataset.strata[is_unsampled])) < len(class_indices)
    _, calibration_set = _draw_calibration_set(dataset, has_trained_class if includes_sample else is_unsampled, rng)
    probabilities = model.predict_rows(
        calibration_set.values, calibration_set.texts, with_probabilities=True
    ).probabilities
    assert probabilities is not None
    calibration = fit_calibrator(
        probabilities[:, class_indices],
        np.searchsorted(class_indices, calibration_set.strata),
        calibration_set.row_weights,
        includes_sample,
    )
    return replace(model, calibration=calibration)


def calibrate_regressor(
    model: FittedPipeline, dataset: Dataset, sample: Sample, rng: np.random.Generator
) -> FittedPipeline:
    """Return `model`, which was fitted to `sample` of `dataset`, with an affine correction of its predictions.

    The correction is fitted on up to 10,000 rows. The target of a time series may drift, so there `model` is unchanged
    unless the correction also lowers the error on the latest rows.
    """
    row_indices, calibration_set = _draw_calibration_set(dataset, dataset.usable_mask, rng)
    y_pred = model.predict_rows(calibration_set.values, calibration_set.texts).y_pred
    predictions = LabeledPredictions(calibration_set.y, y_pred, weights=calibration_set.weights)
    is_unsampled = _find_unsampled_rows(dataset, sample, dataset.usable_mask)
    calibration = fit_regression_calibrator(predictions, is_unsampled[row_indices])
    if (times := calibration_set.times) is not None:
        recent = predictions.take_rows(np.argsort(times, kind="stable")[int((1 - _RECENT_ROW_FRACTION) * len(times)) :])
        calibrated = replace(recent, y_pred=calibration.calibrate_predictions(recent.y_pred))
        if METRICS["rmse"].compute_score(calibrated) >= METRICS["rmse"].compute_score(recent):
            return model
    return replace(model, calibration=calibration)


def _find_unsampled_rows(dataset: Dataset, sample: Sample, is_eligible: Bools) -> Bools:
    """Return the mask `is_eligible` without the rows of `sample` and, if enough rows remain, without their groups."""
    is_unsampled = is_eligible.copy()
    is_unsampled[sample.row_indices] = False
    if dataset.groups is None:
        return is_unsampled
    is_in_unseen_group = is_unsampled & ~np.isin(dataset.groups, dataset.groups[sample.row_indices])
    return is_in_unseen_group if np.count_nonzero(is_in_unseen_group) >= _MIN_UNSEEN_GROUP_ROWS else is_unsampled


def _draw_calibration_set(dataset: Dataset, is_candidate: Bools, rng: np.random.Generator) -> tuple[Ints, Dataset]:
    """Draw up to 10,000 of the rows that `is_candidate` marks, and return (their indices in `dataset`, the rows).

    Small strata are oversampled, and the rows are weighted so that each stratum has its total weight in `dataset`.
    """
    candidate_indices = np.flatnonzero(is_candidate)
    stratum_weights = np.maximum(dataset.class_counts, 1) ** -0.5
    order = shuffle_by_class_weight(dataset.strata[candidate_indices], stratum_weights, rng)
    row_indices = np.sort(candidate_indices[order[:_MAX_CALIBRATION_ROWS]])
    subset = dataset.subset_rows(row_indices)
    weight_ratios = dataset.weighted_class_counts / np.maximum(subset.weighted_class_counts, 1e-300)
    return row_indices, replace(subset, weights=subset.row_weights * weight_ratios[subset.strata])
