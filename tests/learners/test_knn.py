import numpy as np
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from tests.learners.helpers import FEATURES, LABELS, fit_learner


def test_auto_k_maximizes_leave_one_out_accuracy():
    X, y = FEATURES[:50], LABELS[:50]
    scores = {
        k: cross_val_score(KNeighborsClassifier(k), X, y, cv=LeaveOneOut()).mean() for k in (1, 3, 5, 7, 11, 15, 21, 31)
    }
    assert fit_learner("knn:k=auto", X, y).k == max(scores, key=scores.get)


def test_knn_breaks_ties_by_lowest_row_index_and_class_index():
    X, y = np.array([[1.0], [-1.0]]), np.array([1, 0])
    for method, expected in [("knn:k=1", 1), ("knn:k=2", 0)]:
        predictor = fit_learner(method, X, y)
        assert predictor.predict_labels(predictor.compute_scores(np.zeros((1, 1)))) == [expected]
