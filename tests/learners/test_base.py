"""Behavior that is checked for several learners at once."""

import lightgbm
import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import scale
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fecli import estimators
from fecli.registry import LEARNERS
from tests.learners.helpers import FEATURES, LABELS, TEST_ROWS, TRAIN_ROWS, fit_learner, predict_probabilities
from tests.pipeline.helpers import make_regression_table


def make_regression_arrays(row_count, seed=0):
    frame = make_regression_table(row_count, seed)
    return frame.drop(columns="price").to_numpy(), frame.price.to_numpy()


@pytest.mark.parametrize(
    ("method", "reference"),
    [
        ("nb:density=gaussian", GaussianNB()),
        ("nb:density=gaussian:prior=equal", GaussianNB(priors=[1 / 3] * 3)),
        (
            "tree:depth=3:prior=equal",
            DecisionTreeClassifier(criterion="entropy", max_depth=3, class_weight="balanced", random_state=0),
        ),
        ("knn", KNeighborsClassifier(5)),
        ("knn:k=4", KNeighborsClassifier(4)),
        ("tree:depth=3", DecisionTreeClassifier(criterion="entropy", max_depth=3, random_state=0)),
    ],
)
def test_classifier_probabilities_and_labels_match_sklearn(method, reference):
    predictor = fit_learner(method)
    reference.fit(FEATURES[TRAIN_ROWS], LABELS[TRAIN_ROWS])
    X_test = FEATURES[TEST_ROWS]
    np.testing.assert_allclose(predict_probabilities(predictor), reference.predict_proba(X_test), atol=1e-9)
    np.testing.assert_array_equal(predictor.predict_labels(predictor.compute_scores(X_test)), reference.predict(X_test))


@pytest.mark.parametrize(
    ("create_regressor", "reference"),
    [
        (estimators.LinearRegressor, Ridge()),
        (estimators.KNNRegressor, KNeighborsRegressor()),
        (lambda scale: estimators.TreeRegressor(depth=3, scale=scale), DecisionTreeRegressor(max_depth=3)),
        (estimators.SVMRegressor, SVR()),
        (estimators.BoostRegressor, lightgbm.LGBMRegressor(reg_lambda=1, verbose=-1, n_jobs=1)),
    ],
    ids=["linear", "knn", "tree", "svm", "boost"],
)
def test_regressor_predictions_match_reference_estimator(create_regressor, reference):
    X, y = map(scale, make_regression_arrays(1000))
    X_test = make_regression_arrays(200, 1)[0]
    actual = create_regressor(scale="none").fit(X, y).predict(X_test)
    np.testing.assert_allclose(actual, reference.fit(X, y).predict(X_test), atol=5e-3)


@pytest.mark.parametrize(
    "method", [*LEARNERS.class_loaders, "nb:density=weka", "nb:density=gaussian", "knn:k=auto", "svm:kernel=linear"]
)
@pytest.mark.parametrize("y", [[0, 0, 0], [0, 1, 2], [0, 1, 1]])
def test_probabilities_sum_to_one_when_training_rows_are_identical(method, y):
    probabilities = predict_probabilities(fit_learner(method, np.ones((3, 2)), np.array(y)), np.zeros((2, 2)))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
