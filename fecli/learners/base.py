"""Base classes for learners (classifiers and regressors), their training input and their fitted predictors."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fecli.core.arrays import Floats, Ints, compute_softmax, find_first_argmax
from fecli.core.fitted_state import FittedState
from fecli.core.onnx_graph import Tensor
from fecli.data.dataset import Dataset, Feature
from fecli.errors import UsageError
from fecli.messages import quote_value
from fecli.method import Method
from fecli.run_config import RunConfig

_TIE_TOLERANCE = 1e-11
"""Class scores within this relative difference are tied, so that rounding error cannot change a prediction."""


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The preprocessed training rows that a learner is fitted to."""

    feature_matrix: Floats
    """Shape (row_count, feature_count)."""
    labels: Ints
    """Class indices from 0 to class_count − 1, all of which occur. For regression, the target's quantile bins."""
    category_counts: Ints
    """The number of categories of each feature; 0 for a numeric feature."""
    source_dataset: Dataset
    """The same rows before preprocessing, with the sample weights and the constraints on validation splits."""
    run_config: RunConfig
    has_raw_features: bool = True
    """Whether `feature_matrix` has the features of `source_dataset`, rather than encoded or extracted ones."""

    @property
    def y(self) -> Any:
        """The regression targets, or the class indices for classification."""
        return self.labels if self.source_dataset.regression_targets is None else self.source_dataset.regression_targets

    @property
    def weighted_class_counts(self) -> Floats:
        """The total sample weight of each class, which is its row count if the rows are unweighted."""
        return np.bincount(self.labels, self.source_dataset.weights).astype(float)

    def compute_sample_weights(self, prior: str) -> Floats:
        """Return each row's sample weight, rescaled to give all classes the same total if `prior` is "equal".

        With `prior` "rows" (use the observed class frequencies), the sample weights are unchanged.
        """
        return self.source_dataset.row_weights * compute_class_weights(self.weighted_class_counts, prior)[self.labels]

    @property
    def feature_dataset(self) -> Dataset:
        """The training rows as a `Dataset`, with the preprocessed feature values in place of the original ones."""
        schema = self.source_dataset.schema
        if not self.has_raw_features:
            schema = replace(schema, features=tuple(Feature(f"x{index}") for index in range(len(self.category_counts))))
        return replace(self.source_dataset, values=self.feature_matrix, schema=schema)


@dataclass(frozen=True, eq=False)
class Predictor(FittedState):
    """A fitted classifier or regressor.

    In array fields, the axis "inputs" has one entry per feature. The axis "outputs" has one entry per class seen in
    training, or a single entry for regression.
    """

    kind: ClassVar[str]
    """The predictor's type name in model files. Changing it breaks saved models."""

    def compute_scores(self, X: Floats) -> Floats:
        """Return class scores of shape (row_count, class_count), where the highest is the predicted class.

        For regression, return the predicted targets, of shape (row_count, 1).
        """
        raise NotImplementedError

    def compute_probabilities(self, scores: Floats) -> Floats:
        """Convert class `scores` of shape (row_count, class_count) to probabilities; by default with a softmax."""
        return compute_softmax(scores)

    def predict_labels(self, scores: Floats) -> Ints:
        """Return the index of the highest-scoring class in each row of `scores`. Ties go to the lowest index."""
        if scores.shape[1] == 2:  # several times faster than `argmax` along such a short axis
            first_scores = scores[:, 0]
            return (scores[:, 1] > first_scores + _TIE_TOLERANCE * np.abs(first_scores)).astype(np.intp)
        return find_first_argmax(scores, tolerance=_TIE_TOLERANCE)

    def add_score_nodes(self, X: Tensor) -> Tensor | None:
        """Return the result of `compute_scores` as a value in the ONNX graph of `X`, or None if ONNX cannot."""
        return None

    def add_probability_nodes(self, scores: Tensor) -> Tensor:
        """Return the result of `compute_probabilities` as a value in the ONNX graph of `scores`."""
        return scores.apply("Softmax", axis=1)

    def add_label_nodes(self, scores: Tensor) -> Tensor:
        """Return the result of `predict_labels` as a column in the ONNX graph of `scores`."""
        return scores.find_first_argmax(_TIE_TOLERANCE)


@dataclass(frozen=True)
class Learner(Method):
    """The hyperparameters of a classifier or regressor. Fitting returns a separate `Predictor`."""

    predictor_types: ClassVar[tuple[type[Predictor], ...]]
    """The predictor classes that a model file may contain for this learner."""
    improves_with_sample_size: ClassVar[bool] = False
    """Whether it can rank low on a small sample but best on a large one, with a fit time linear in the row count."""
    has_raw_input_support: ClassVar[bool] = False
    """Whether, without an extractor, it takes unscaled values, category codes and missing values as they are."""
    has_outlier_handling: ClassVar[bool] = True
    """Whether, without an extractor, outlier handling precedes it. False where results must match another tool's."""
    needs_calibration: ClassVar[bool] = False
    """Whether its class scores are margins rather than logits, so that its probabilities must be calibrated."""

    def estimate_fit_seconds(self, row_count: int, feature_count: int, class_count: int) -> float:
        """Estimate the single-core fit time, which the model search uses for scheduling. 0 means negligible."""
        return 0

    def fit(self, training_set: TrainingSet) -> Predictor:
        """Fit a classifier to `training_set.labels`."""
        raise NotImplementedError

    def fit_regressor(self, training_set: TrainingSet, targets: Floats) -> Predictor:
        """Fit a regressor to `targets`, of shape (row_count,). Raise `UsageError` if the learner only classifies."""
        target_name = quote_value(training_set.source_dataset.schema.target_name)
        raise UsageError(
            f"This --classifier needs classes, but {target_name} is a regression target. "
            "Use linear, boost, knn, tree or svm."
        )


def compute_class_weights(class_counts: Ints | Floats, prior: str) -> Floats:
    """Return one weight per class, from the row count of each class in `class_counts`.

    `prior` is the class prior to assume: "equal" gives weights inversely proportional to the counts (balanced class
    weights); "rows" keeps the observed class frequencies, so every weight is 1.
    """
    class_count = len(class_counts)
    return np.asarray(class_counts.sum() / class_count / class_counts) if prior == "equal" else np.ones(class_count)
