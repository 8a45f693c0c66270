"""Calibrate a classifier whose scores are margins, such as an SVM, on out-of-fold predictions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fecli.core.seeding import RandomStream, create_rng
from fecli.data.dataset import Dataset
from fecli.metrics.calibration import fit_calibrator
from fecli.pipeline.fitted_pipeline import FittedPipeline
from fecli.splitting.splitter import create_inner_splits

_FOLD_COUNT = 5


def calibrate_margins(
    model: FittedPipeline, dataset: Dataset, fit_model: Callable[[Dataset], FittedPipeline], seed: int
) -> FittedPipeline:
    """Return `model`, which was fitted to `dataset`, with Platt scaling of its probabilities. Its labels are unchanged.

    `fit_model` fits the same pipeline to the training rows of a fold. Folds whose training rows lack a class are
    skipped. If no fold remains, only the intercepts are fitted, on the training rows.
    """
    class_indices = model.trained_class_indices
    if len(class_indices) < 2:
        return model
    splits = [
        split
        for split in create_inner_splits(dataset, _FOLD_COUNT, create_rng(seed, 0, RandomStream.CALIBRATION))
        if np.isin(class_indices, dataset.strata[split.train_indices]).all()
    ]
    if splits:
        folds = [(fit_model(split.take_train_rows(dataset)), split.take_test_rows(dataset)) for split in splits]
    else:
        folds = [(model, dataset.subset_rows(dataset.predefined_split.train_indices))]
    probabilities = []
    for fold_model, rows in folds:
        fold_probabilities = fold_model.predict_rows(rows.values, rows.texts, with_probabilities=True).probabilities
        assert fold_probabilities is not None
        probabilities.append(fold_probabilities[:, class_indices])
    calibration = fit_calibrator(
        np.concatenate(probabilities),
        np.searchsorted(class_indices, np.concatenate([rows.strata for _, rows in folds])),
        np.concatenate([rows.row_weights for _, rows in folds]),
        has_training_rows=not splits,
    )
    return replace(model, calibration=calibration)
