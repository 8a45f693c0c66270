"""L2-regularized linear models: logistic regression, and ridge regression (Hoerl and Kennard 1970).

Classification uses scikit-learn's `LogisticRegression` with C = 1 / penalty. Regression solves
w = (XᵀX + penalty · I)⁻¹ Xᵀy on centered rows and targets, so the intercept is not penalized.
"""

import warnings
from dataclasses import dataclass

import numpy as np
lazy from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.linear_model import LogisticRegression

from fecli.core import linalg
from fecli.core.arrays import Floats
from fecli.core.fitted_state import define_array_field
from fecli.core.onnx_graph import Tensor
from fecli.learners.base import Learner, Predictor, TrainingSet
from fecli.method import CLASS_PRIOR, POSITIVE_NUMBER, setting


@dataclass(frozen=True, eq=False)
class LinearPredictor(Predictor):
    """A fitted linear model: logistic regression, ridge regression or a linear SVM."""

    kind = "linear"

    center: Floats = define_array_field("center", "inputs")
    coefficients: Floats = define_array_field("coefficients", "inputs", "outputs")
    intercepts: Floats = define_array_field("intercepts", "outputs")

    def compute_scores(self, X: Floats) -> Floats:
        """Return class logits of shape (row_count, class_count), or regression predictions of shape (row_count, 1)."""
        return np.asarray((X - self.center) @ self.coefficients + self.intercepts)

    def add_score_nodes(self, X: Tensor) -> Tensor:
        """Return the result of `compute_scores` as a value in the ONNX graph of `X`."""
        return (X - self.center) @ self.coefficients + self.intercepts


@dataclass(frozen=True)
class Linear(Learner):
    """Logistic regression, or ridge for a regression target."""

    penalty: float = setting(1.0, POSITIVE_NUMBER, "L2 penalty: scikit-learn's 1 / C, or its ridge alpha")
    prior: str = setting("rows", CLASS_PRIOR, "class prior: rows (the class frequencies) or equal")

    predictor_types = (LinearPredictor,)

    def fit(self, training_set: TrainingSet) -> Predictor:
        """Fit logistic regression. With two classes, the first class has the constant score 0."""
        X = training_set.feature_matrix
        zeros = np.zeros(X.shape[1])
        if len(training_set.weighted_class_counts) == 1:
            return LinearPredictor(zeros, zeros[:, None], np.zeros(1))
        # Dividing the sample weights by the penalty is equivalent to setting C = 1 / penalty.
        sample_weights = training_set.compute_sample_weights(self.prior) / self.penalty
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(max_iter=500).fit(X, training_set.labels, sample_weights)
        if len(training_set.weighted_class_counts) > 2:
            return LinearPredictor(zeros, model.coef_.T, model.intercept_)
        return LinearPredictor(zeros, np.column_stack([zeros, model.coef_[0]]), np.append(0, model.intercept_))

    def fit_regressor(self, training_set: TrainingSet, targets: Floats) -> Predictor:
        """Fit weighted ridge regression in closed form."""
        weights = training_set.source_dataset.row_weights
        center = weights @ training_set.feature_matrix / weights.sum()
        target_mean = weights @ targets / weights.sum()
        sqrt_weights = np.sqrt(weights)[:, None]
        X = (training_set.feature_matrix - center) * sqrt_weights
        y = (targets[:, None] - target_mean) * sqrt_weights
        if X.shape[1] > len(X):  # the dual problem is smaller
            coefficients: Floats = X.T @ linalg.solve_ridge_system(X @ X.T + self.penalty * np.eye(len(X)), y)
        else:
            coefficients = linalg.solve_ridge_system(X.T @ X + self.penalty * np.eye(len(center)), X.T @ y)
        return LinearPredictor(center, coefficients, np.array([target_mean]))
