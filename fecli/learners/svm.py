"""Support vector machines (Cortes and Vapnik 1995), one-vs-rest, fitted by scikit-learn.

The RBF kernel, exp(−gamma · ‖x − x′‖² / total_variance), uses LIBSVM. The linear kernel uses LIBLINEAR with squared
hinge loss. Unlike in plain scikit-learn, rows are centered and all features are divided by one common scale, so that
`cost` and `gamma` mean the same after any extractor while the features keep their relative scales.
"""

import warnings
from dataclasses import dataclass

import numpy as np
lazy from sklearn import config_context
lazy from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR

from fecli.core.arrays import Floats, Ints, compute_clipped_exp, compute_squared_distances, compute_squared_row_norms
from fecli.core.fitted_state import define_array_field
from fecli.core.onnx_graph import Tensor
from fecli.core.target_scaling import standardize_target
from fecli.errors import UsageError
from fecli.learners.base import Learner, Predictor, TrainingSet
from fecli.learners.linear import LinearPredictor
from fecli.method import CLASS_PRIOR, POSITIVE_NUMBER, ParameterConstraint, setting
from fecli.runtime.thread_pool import map_in_threads, stack_batches

_SVR_EPSILON = 0.1
"""Regression errors of up to this many target standard deviations have no loss."""
_MAX_PRECOMPUTED_KERNEL_ROWS = 3500
"""The kernel matrix of this many rows takes 100 MB."""


@dataclass(frozen=True, eq=False)
class RBFKernelPredictor(Predictor):
    """A fitted SVM with an RBF kernel. All one-vs-rest classifiers share one array of support vectors."""

    kind = "rbf_svm"

    center: Floats = define_array_field("center", "inputs")
    support_vectors: Floats = define_array_field("support_vectors", "vectors", "inputs")
    """Relative to `center`."""
    gamma: Floats = define_array_field("gamma", is_positive=True)
    dual_coefficients: Floats = define_array_field("dual_coefficients", "vectors", "outputs")
    intercepts: Floats = define_array_field("intercepts", "outputs")

    def compute_scores(self, X: Floats) -> Floats:
        """Return the SVM decision values, of shape (row_count, class_count), or (row_count, 1) for regression."""

        def score_batch(batch: slice) -> Floats:
            """Return the decision function of the rows `X[batch]`."""
            kernel = _compute_rbf_kernel(X[batch] - self.center, self.support_vectors, float(self.gamma))
            return np.asarray(kernel @ self.dual_coefficients + self.intercepts)

        return np.asarray(stack_batches(score_batch, len(X), len(self.support_vectors), min_batch_rows=32))

    def add_score_nodes(self, X: Tensor) -> Tensor:
        """Return the result of `compute_scores` as a value in the ONNX graph of `X`."""
        centered = X - self.center
        row_norms = (centered * centered).reduce_columns("ReduceSum")
        vector_norms = np.square(self.support_vectors).sum(axis=1)
        squared_distances = centered @ (-2 * self.support_vectors.T) + row_norms + vector_norms
        kernel = (squared_distances.clip_below(0) * -float(self.gamma)).apply("Exp")
        return kernel @ self.dual_coefficients + self.intercepts


@dataclass(frozen=True)
class SVM(Learner):
    """Support vector machine: one-vs-rest, or SVR for regression."""

    kernel: str = setting("rbf", ParameterConstraint(choices=("rbf", "linear")), "kernel function: rbf or linear")
    cost: float = setting(1.0, POSITIVE_NUMBER, "cost C of a margin violation")
    gamma: float = setting(1.0, POSITIVE_NUMBER, "RBF kernel coefficient, in units of 1 / total variance")
    prior: str = setting("rows", CLASS_PRIOR, "class prior: rows (the class frequencies) or equal")

    predictor_types = (LinearPredictor, RBFKernelPredictor)
    required_module = "sklearn.svm"
    needs_calibration = True

    def __post_init__(self) -> None:
        """Validate the hyperparameters, and reject `gamma` with the linear kernel."""
        super().__post_init__()
        if self.kernel == "linear" and "gamma" in self.non_default_hyperparameters:
            raise UsageError("gamma has no effect with kernel=linear. Remove gamma, or use kernel=rbf.")

    def estimate_fit_seconds(self, row_count: int, feature_count: int, class_count: int) -> float:
        """Estimate the single-core fit time: quadratic in `row_count` for the RBF kernel, 0 for the linear one."""
        classifier_count = 1 if class_count == 2 else class_count
        seconds_per_pair = 7e-9 * (0.6 + min(feature_count, row_count, 200) / 50) * classifier_count
        return seconds_per_pair * max(self.cost, 1) ** 0.3 * row_count**2 if self.kernel == "rbf" else 0

    def fit(self, training_set: TrainingSet) -> Predictor:
        """Fit a one-vs-rest support vector classifier."""
        center, X, total_variance = _center_features(training_set)
        if training_set.labels.max() == 0:  # a single class
            return LinearPredictor(center, np.zeros((len(center), 1)), np.zeros(1))
        weights = training_set.compute_sample_weights(self.prior)
        if self.kernel == "rbf":
            return self._fit_rbf_classifier(X, training_set.labels, weights, center, self.gamma / total_variance)
        scale = (total_variance / len(center)) ** 0.5
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LinearSVC(C=self.cost, dual=False).fit(X / scale, training_set.labels, weights)
        return LinearPredictor(center, _expand_binary(model.coef_.T / scale), _expand_binary(model.intercept_))

    def fit_regressor(self, training_set: TrainingSet, targets: Floats) -> Predictor:
        """Fit support vector regression to `targets`, standardized to make the penalty C scale-independent."""
        center, X, total_variance = _center_features(training_set)
        weights = training_set.source_dataset.row_weights
        y, y_mean, y_std = standardize_target(targets, weights)
        if self.kernel == "linear":
            scale = (total_variance / len(center)) ** 0.5
            model = LinearSVR(C=self.cost, loss="squared_epsilon_insensitive", epsilon=_SVR_EPSILON, dual=False)
            model.fit(X / scale, y, weights)
            return LinearPredictor(center, y_std * model.coef_[:, None] / scale, y_std * model.intercept_ + y_mean)
        gamma = self.gamma / total_variance
        model = SVR(C=self.cost, gamma=gamma, epsilon=_SVR_EPSILON).fit(X, y, weights)
        intercepts = y_std * model.intercept_ + y_mean
        if not len(model.support_):
            return LinearPredictor(center, np.zeros((len(center), 1)), intercepts)
        return RBFKernelPredictor(center, X[model.support_], np.array(gamma), y_std * model.dual_coef_.T, intercepts)

    def _fit_rbf_classifier(self, X: Floats, labels: Ints, weights: Floats, center: Floats, gamma: float) -> Predictor:
        """Fit one-vs-rest SVMs with the RBF kernel exp(−gamma · ‖x − y‖²); two classes need only one SVM.

        `X` already has the feature means `center` subtracted, and the predictor subtracts them from new rows. `weights`
        has one sample weight per row.
        """
        # One matrix product is faster than LIBSVM's kernel loops, and all classes reuse it.
        kernel = "precomputed" if len(X) <= _MAX_PRECOMPUTED_KERNEL_ROWS else "rbf"
        svc_input = _compute_rbf_kernel(X, X, gamma) if kernel == "precomputed" else X

        def fit_one_vs_rest(label: int) -> Floats:
            """Fit class `label` against the rest. Return every row's dual coefficient, followed by the intercept."""
            with config_context(assume_finite=True, skip_parameter_validation=True):
                model = SVC(C=self.cost, kernel=kernel, gamma=gamma).fit(svc_input, labels == label, weights)
            solution = np.zeros(len(labels) + 1)
            solution[model.support_] = model.dual_coef_[0]
            solution[-1] = model.intercept_[0]
            return solution

        class_count = int(labels.max()) + 1
        positive_labels = [1] if class_count == 2 else range(class_count)
        solutions = _expand_binary(np.column_stack(list(map_in_threads(fit_one_vs_rest, positive_labels))))
        is_support = solutions[:-1].any(axis=1)
        return RBFKernelPredictor(center, X[is_support], np.array(gamma), solutions[:-1][is_support], solutions[-1])


def _center_features(training_set: TrainingSet) -> tuple[Floats, Floats, float]:
    """Return the weighted feature means, the centered feature matrix, and its total variance (1 if that is 0)."""
    weights = training_set.source_dataset.weights
    center = np.average(training_set.feature_matrix, axis=0, weights=weights)
    X = training_set.feature_matrix - center
    return center, X, float(np.average(compute_squared_row_norms(X), weights=weights)) or 1.0


def _expand_binary(coefficients: Floats) -> Floats:
    """Convert a binary classifier's `coefficients` w, whose last axis has length 1, to one per class: (−w, w).

    Multiclass coefficients, whose last axis already has one entry per class, are returned unchanged.
    """
    return coefficients * np.array([-1.0, 1.0]) if coefficients.shape[-1] == 1 else coefficients


def _compute_rbf_kernel(X: Floats, Y: Floats, gamma: float) -> Floats:
    """Return exp(−gamma · ‖x − y‖²) for all pairs of rows, of shape (len(X), len(Y))."""
    exponents = compute_squared_distances(X, Y)
    exponents *= -gamma
    return compute_clipped_exp(exponents)
