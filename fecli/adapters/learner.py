"""Adapter for third-party classifiers and regressors, which have `fit` and `predict`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fecli.adapters.base import EstimatorAdapter
from fecli.core.arrays import Floats, Ints, compute_softmax
from fecli.errors import UsageError
from fecli.learners.base import Learner, Predictor, TrainingSet
from fecli.messages import quote_value


@dataclass(frozen=True, eq=False)
class _AdapterClassifierPredictor(Predictor):
    """A fitted third-party classifier."""

    adapter: EstimatorAdapter
    estimator: Any
    class_count: int

    def compute_scores(self, X: Floats) -> Floats:
        """Return the feature matrix `X` unchanged, in place of class scores.

        Callers pass it on to `predict_labels` or `compute_probabilities`, so the wrapped estimator computes only the
        labels or only the probabilities.
        """
        return X

    def predict_labels(self, X: Floats) -> Ints:
        """Call the estimator's `predict` on the features `X`, and check that it returns valid class indices."""
        with self.adapter.wrap_errors():
            labels = np.asarray(self.estimator.predict(X) if len(X) else []).reshape(len(X))
            if not np.isin(labels, np.arange(self.class_count)).all():
                raise ValueError("predict must return the class labels that were passed to fit")
        return labels.astype(np.intp)

    def compute_probabilities(self, X: Floats) -> Floats:
        """Return class probabilities for the features `X`, of shape (row_count, class_count).

        They come from `predict_proba` if the estimator has it, else from `decision_function`, else from `predict`.
        """
        with self.adapter.wrap_errors():
            if len(X) and hasattr(self.estimator, "predict_proba"):
                return np.asarray(self.estimator.predict_proba(X), float).reshape(len(X), self.class_count)
            if len(X) and hasattr(self.estimator, "decision_function"):
                margins = np.asarray(self.estimator.decision_function(X), float)
                margins = margins if margins.ndim == 2 else np.column_stack([np.zeros(len(margins)), margins])
                if margins.shape[1] != self.class_count:
                    raise ValueError("decision_function must return one margin per class")
                return compute_softmax(np.arcsinh(margins))  # without arcsinh, large margins would tie at 0 and 1
        return np.eye(self.class_count)[self.predict_labels(X)]


@dataclass(frozen=True, eq=False)
class _AdapterRegressorPredictor(Predictor):
    """A fitted third-party regressor."""

    adapter: EstimatorAdapter
    estimator: Any

    def compute_scores(self, X: Floats) -> Floats:
        """Return the estimator's predictions, of shape (row_count, 1), after checking that they are finite."""
        with self.adapter.wrap_errors():
            y_pred = np.asarray(self.estimator.predict(X) if len(X) else [], float).reshape(len(X), 1)
            if not np.isfinite(y_pred).all():
                raise ValueError("predict must return finite values")
        return y_pred


@dataclass(frozen=True)
class LearnerAdapter(EstimatorAdapter, Learner):
    """A third-party classifier or regressor used as a learner."""

    required_methods = ("fit", "predict")
    improves_with_sample_size = True
    has_outlier_handling = False

    def fit(self, training_set: TrainingSet) -> Predictor:
        """Fit a clone of the wrapped third-party classifier to `training_set`, and return it as a `Predictor`."""
        estimator = self._fit_clone(training_set, rejected_type="regressor")
        return _AdapterClassifierPredictor(self, estimator, int(training_set.labels.max()) + 1)

    def fit_regressor(self, training_set: TrainingSet, targets: Floats) -> Predictor:
        """Fit a clone of the third-party regressor."""
        return _AdapterRegressorPredictor(self, self._fit_clone(training_set, rejected_type="classifier"))

    def _fit_clone(self, training_set: TrainingSet, rejected_type: str) -> Any:
        """Fit a clone of the wrapped third-party estimator to `training_set`, and return it.

        `rejected_type`, "classifier" or "regressor", is the type that does not match the target. Raise `UsageError` if
        the estimator's scikit-learn tags declare that type.
        """
        dataset = training_set.source_dataset
        get_tags = getattr(self.base_estimator, "__sklearn_tags__", None)
        if get_tags is not None and get_tags().estimator_type == rejected_type:
            task = "classification" if dataset.regression_targets is None else "regression"
            raise UsageError(
                f"{self.display_name} is a {rejected_type}, but {quote_value(dataset.schema.target_name)} "
                f"is a {task} target. Use an estimator for {task}."
            )
        with self.enter_fit_context(training_set.run_config.seed):
            estimator = self.clone_estimator(training_set.run_config.seed)
            # The estimator may modify its input, and other methods share these arrays.
            self.call_fit_method(estimator, training_set.feature_matrix.copy(), training_set.y.copy(), dataset.weights)
        return estimator
