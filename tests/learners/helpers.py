"""A three-class dataset with a fixed split, and functions that fit learners to it."""

import lightgbm

from fecli.registry import LEARNERS
from tests.helpers import make_blobs, make_training_set

FEATURES, LABELS = make_blobs((60, 50, 30), separation=0.8)
TRAIN_ROWS, TEST_ROWS = slice(100), slice(100, None)


def fit_learner(method, X=FEATURES[TRAIN_ROWS], y=LABELS[TRAIN_ROWS], category_counts=None):
    return LEARNERS.parse_method(method).fit(make_training_set(X, y, category_counts))


def predict_probabilities(predictor, X=FEATURES[TEST_ROWS]):
    return predictor.compute_probabilities(predictor.compute_scores(X))


def fit_lightgbm(X, y):
    """Fit LightGBM's classifier with the default hyperparameters of `boost`."""
    return lightgbm.LGBMClassifier(verbose=-1, reg_lambda=1, n_jobs=1).fit(X, y)
