import numpy as np
import pytest
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC, LinearSVC

from tests.learners.helpers import FEATURES, LABELS, TEST_ROWS, TRAIN_ROWS, fit_learner


@pytest.mark.parametrize("class_count", [2, 3])
def test_svm_margins_match_sklearn(class_count):
    y = np.minimum(LABELS[TRAIN_ROWS], class_count - 1)
    centered = FEATURES - FEATURES[TRAIN_ROWS].mean(0)
    scaled = centered / centered[TRAIN_ROWS].std()
    for method, reference in [
        ("svm:cost=3", OneVsRestClassifier(SVC(C=3))),
        ("svm:kernel=linear", LinearSVC(dual=False)),
    ]:
        expected = reference.fit(scaled[TRAIN_ROWS], y).decision_function(scaled[TEST_ROWS]).reshape(40, -1)
        actual = fit_learner(method, y=y).compute_scores(FEATURES[TEST_ROWS])
        np.testing.assert_allclose(actual[:, -expected.shape[1] :], expected, atol=5e-3)
