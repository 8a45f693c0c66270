"""A fitted pipeline: preprocessing steps, a predictor, calibration and a decision threshold."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fecli.core.arrays import Floats, Ints, Matrix
from fecli.data.dataset import NO_TEXTS, FeatureSchema, TextColumns, to_dense
from fecli.data.lineage import LineageStep
from fecli.diagnostics.training_fingerprint import TrainingFingerprint
from fecli.errors import UsageError
from fecli.extractors.base import Extractor, FittedTransform
from fecli.extractors.plain import Plain
from fecli.learners.base import Predictor
from fecli.metrics.calibration import ProbabilityCalibrator, RegressionCalibrator
from fecli.pipeline.steps import ProjectionStep
from fecli.preprocessing.feature_encoding import FeatureEncoder
from fecli.preprocessing.step import PreprocessingStep
from fecli.preprocessing.text.encoder import TextEncoder
from fecli.selectors.selected_features import SelectedFeatures


@dataclass(frozen=True, eq=False)
class Prediction:
    """A pipeline's predictions for a batch of rows."""

    y_pred: Any
    """Each row's regression value, or its class as an index into the schema's classes."""
    probabilities: Floats | None = None
    """Shape (row_count, class_count), or None if probabilities were not requested."""


@dataclass(frozen=True)
class Provenance:
    """How a pipeline was trained. Methods are in command-line syntax, such as `npar:k=7`."""

    sampler: str = ""
    feature_method: str = ""
    alpha: float = 0
    """The size of the DCG class shift, with "auto" resolved."""
    learner: str | None = None
    """None for a pipeline without a predictor."""
    row_count: int = 0
    """The number of training rows, after sampling."""
    scaling: str = ""
    seed: int = 0
    dataset_name: str = ""
    """Set only for a model that is saved, as is `data_digest`."""
    data_digest: str = ""


@dataclass(frozen=True, eq=False)
class FittedPipeline:
    """Everything needed to transform and predict new rows, and to check them for overlap with the training rows."""

    schema: FeatureSchema
    trained_class_indices: Ints
    """The classes that had training rows, in the order of the predictor's outputs; [0] for regression."""
    steps: tuple[PreprocessingStep, ...] = ()
    """Applied in order. A projection, if any, is last."""
    extractor: Extractor = Plain()
    """The method that fitted the projection."""
    predictor: Predictor | None = None
    """None for a pipeline that only extracts or selects features."""
    calibration: ProbabilityCalibrator | RegressionCalibrator | None = None
    predicts_from_calibrated_probabilities: bool = False
    """The predicted class has the highest calibrated probability, rather than the predictor's highest score."""
    threshold: float | None = None
    """The decision threshold: the minimum probability at which the positive class is predicted."""
    selected_features: SelectedFeatures | None = None
    """The selection of the schema's features from a wider table, whose rows are then accepted too. It is not saved."""
    dropped_features: tuple[str, ...] | None = None
    """The names of the features that feature selection dropped, best first; None without feature selection."""
    training_fingerprint: TrainingFingerprint | None = None
    group_hashes: tuple[int, ...] = ()
    """Hashes of training groups, to detect group overlap with test data."""
    prior_shift_step: LineageStep | None = None
    """The earlier command's sampling step that changed the class priors of the training table."""
    upstream_supervised_step: LineageStep | None = None
    """The earlier command's step that used the target to create or select the training table's features."""
    provenance: Provenance = Provenance()
    leaking_columns: tuple[str, ...] = ()
    """The input columns that predict the target almost perfectly, and that --use did not confirm."""
    training_end_time: tuple[float, ...] = ()
    """The latest training time, with one number per time column, if the table has groups too."""

    @property
    def learner_name(self) -> str:
        """The classifier or regressor that the pipeline was trained with, in command-line syntax, such as "knn"."""
        return str(self.provenance.learner)

    @property
    def feature_method_name(self) -> str:
        """The pipeline's feature extractor or selector, in command-line syntax, such as "pca:components=3"."""
        return self.provenance.feature_method

    @property
    def alpha(self) -> float:
        """How far the training classes were shifted apart before the feature extractor was fitted; 0 means no shift."""
        return float(self.provenance.alpha)

    @property
    def encoder(self) -> FeatureEncoder | None:
        """The step that imputes, one-hot encodes and scales, or None if the learner takes unencoded features."""
        return next((step for step in self.steps if isinstance(step, FeatureEncoder)), None)

    @property
    def transform(self) -> FittedTransform | None:
        """The fitted feature extractor, or None if the pipeline creates no new features."""
        return self.steps[-1].projection if self.steps and isinstance(self.steps[-1], ProjectionStep) else None

    @property
    def has_feature_selection(self) -> bool:
        """Whether training included a feature selection step, even one that kept every feature."""
        return self.dropped_features is not None

    @property
    def lineage_step(self) -> LineageStep:
        """A record of this pipeline's feature extraction or selection, for an output table's processing history."""
        alpha = self.provenance.alpha
        is_supervised = self.has_feature_selection or self.extractor.reads_labels or bool(alpha)
        return LineageStep("fe", self.feature_method_name, alpha, is_supervised, self.extractor.transforms_features)

    @property
    def dropped_column_names(self) -> list[str]:
        """The names of the input columns that feature selection dropped entirely, highest-ranked first.

        A date column expands to several features, and is listed only if all of them were dropped.
        """
        columns = self.schema.table_schema.columns
        column_by_date_feature = {
            f"{column.name}:{part}": column.name for column in columns for part in column.date_parts
        }
        column_names = dict.fromkeys(column_by_date_feature.get(name, name) for name in self.dropped_features or ())
        kept_names = set(self.schema.column_names)
        return [name for name in column_names if name not in kept_names]

    @property
    def unused_text_names(self) -> list[str]:
        """The names of the text features that screening found to carry no signal."""
        encoders = [step for step in self.steps if isinstance(step, TextEncoder) and not step.output_column_count]
        return [self.schema.features[int(encoder.feature_index)].name for encoder in encoders]

    @property
    def output_category_counts(self) -> Ints:
        """The number of categories of each feature after all preprocessing steps; 0 for a numeric feature."""
        category_counts = self.schema.category_counts
        for step in self.steps:
            category_counts = step.get_output_category_counts(category_counts)
        return category_counts

    @property
    def output_feature_count(self) -> int:
        """The number of features after all preprocessing steps, which the classifier or regressor receives."""
        return len(self.output_category_counts)

    def with_step(self, step: PreprocessingStep) -> FittedPipeline:
        """Return a copy of this pipeline with the fitted preprocessing `step` appended."""
        return replace(self, steps=(*self.steps, step))

    def with_threshold(self, probability: float) -> FittedPipeline:
        """Return a copy that predicts the positive class wherever its probability is at least `probability`."""
        require_positive_class(self.schema)
        return replace(self, threshold=probability)

    def get_encoded_feature_names(self) -> list[str]:
        """Return the feature names after encoding and before feature extraction, such as "soil=clay" (one-hot)."""
        features = self.schema.features
        for step in self.steps[:-1] if self.transform else self.steps:
            features = step.get_output_features(features)
        return [feature.name for feature in features]

    def transform_rows(self, values: Matrix, texts: TextColumns = NO_TEXTS) -> Floats:
        """Apply all fitted preprocessing steps, including feature extraction, to test or prediction data.

        `values` has shape (row_count, input_feature_count), and the result (row_count, output_feature_count).
        `texts` has the strings of the same rows.
        """
        if self.selected_features is not None and values.shape[1] > len(self.schema.features):
            values = values[:, self.selected_features.selected_indices]
        if self.transform is None or not all(step.accepts_sparse for step in self.steps):
            values = to_dense(values)
        return np.asarray(self.apply_steps(values, texts))

    def apply_steps(self, values: Matrix, texts: TextColumns) -> Matrix:
        """Apply each preprocessing step to `values`, which has exactly the schema's features, and to their `texts`."""
        for step in self.steps:
            if isinstance(step, TextEncoder):
                feature_name = self.schema.features[int(step.feature_index)].name
                values = step.append_features(values, step.encode_texts(texts[feature_name]))
            else:
                values = step.transform(values)
        return values

    def predict_rows(
        self, values: Matrix, texts: TextColumns = NO_TEXTS, with_probabilities: bool = False
    ) -> Prediction:
        """Preprocess `values` and predict each row's target and, if `with_probabilities`, its class probabilities.

        `values` has shape (row_count, input_feature_count), with columns in the order of `self.schema.features`.
        """
        return self.predict_from_features(self.transform_rows(values, texts), with_probabilities)

    def predict_from_features(self, features: Floats, with_probabilities: bool = False) -> Prediction:
        """Predict rows that are already preprocessed, applying any calibration and decision threshold."""
        assert self.predictor is not None
        scores = self.predictor.compute_scores(features)
        if isinstance(self.calibration, RegressionCalibrator):
            return Prediction(self.calibration.calibrate_predictions(scores[:, 0]))
        if self.schema.is_regression:
            return Prediction(scores[:, 0])
        y_pred = self.trained_class_indices[self.predictor.predict_labels(scores)]
        uses_calibrated_argmax = self.calibration is not None and self.predicts_from_calibrated_probabilities
        if not with_probabilities and self.threshold is None and not uses_calibrated_argmax:
            return Prediction(y_pred)
        trained_probabilities = self.predictor.compute_probabilities(scores)
        if self.calibration is not None:
            trained_probabilities = self.calibration.calibrate_probabilities(trained_probabilities)
        probabilities = np.zeros((len(scores), len(self.schema.classes)))
        probabilities[:, self.trained_class_indices] = trained_probabilities
        if uses_calibrated_argmax:
            y_pred = probabilities.argmax(axis=1)
        if self.threshold is not None:
            positive_index = self.schema.positive_index
            is_positive_column = np.arange(probabilities.shape[1]) == positive_index
            best_other_classes = np.where(is_positive_column, -1, probabilities).argmax(axis=1)
            is_positive = probabilities[:, positive_index] >= self.threshold
            y_pred = np.where(is_positive, positive_index or 0, best_other_classes)
        return Prediction(y_pred, probabilities if with_probabilities else None)


def require_positive_class(schema: FeatureSchema) -> None:
    """Raise UsageError if `schema` has no positive class, which a decision threshold needs."""
    if schema.positive_index is None:
        raise UsageError("--threshold needs a positive class. Name it with --positive when you train the model.")


def require_unbiased_probabilities(prior_shift_step: LineageStep | None, flag: str) -> None:
    """Raise UsageError for the option `flag`, which needs unbiased probabilities, unless `prior_shift_step` is None.

    `prior_shift_step` is the sampling step of an earlier command that changed the training data's class proportions.
    """
    if prior_shift_step:
        raise UsageError(
            f"{flag} would be misleading: the training rows are a sample ({prior_shift_step.cli_flags}) with shifted "
            "class priors, and there are no other rows to calibrate on. Train on the original table with those flags, "
            "or sample with --sampler coreset, whose weights preserve the probabilities."
        )
