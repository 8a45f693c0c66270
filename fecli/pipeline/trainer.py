"""Fit pipelines on one set of training rows, sharing the preprocessing steps that they have in common."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fecli.core.arrays import Floats, Ints, LazyMatrix, Matrix
from fecli.core.sample_weights import are_row_counts, get_row_counts, normalize_weights
from fecli.core.training import Training
from fecli.data.dataset import Dataset, TextColumns, to_dense
from fecli.errors import UsageError
from fecli.extractors.base import Extractor
from fecli.learners.base import Learner, TrainingSet
from fecli.messages import quote_value
from fecli.metrics.predictions import LabeledPredictions
from fecli.pipeline.fitted_pipeline import FittedPipeline
from fecli.pipeline.steps import ProjectionStep
from fecli.preprocessing.feature_encoding import fit_encoder
from fecli.preprocessing.outliers import OutlierDetector
from fecli.preprocessing.step import PreprocessingStep
from fecli.preprocessing.target_encoding import find_high_cardinality_columns, fit_target_encoder
from fecli.preprocessing.text.screening import encode_text_features
from fecli.registry import EXTRACTORS, LEARNERS
from fecli.run_config import RunConfig
from fecli.selectors.selected_features import SelectedFeatures
from fecli.splitting.quantile_bins import refit_quantile_bins

_MAX_CACHED_PROJECTIONS = 64
"""Enough for a search over alpha, in little memory."""


@dataclass(frozen=True, eq=False)
class PreprocessedData:
    """The training rows, and any test rows, after the preprocessing steps in `model`."""

    model: FittedPipeline
    train_values: Matrix
    test_values: Matrix | None
    labels: Ints
    """The class of each training row (or its quantile bin, for regression), numbered so that every number occurs."""
    run_config: RunConfig
    dataset: Dataset
    """The training rows before preprocessing, except that text is encoded once that step is fitted."""
    test_texts: TextColumns = field(default_factory=dict)
    _projection_cache: dict[tuple[Extractor, float], FittedPipeline] = field(default_factory=dict, init=False)

    def with_step(self, step: PreprocessingStep, train_values: Matrix) -> PreprocessedData:
        """Return a copy with the fitted `step` appended to the pipeline and applied to the test rows.

        `train_values` is the training matrix after `step`. The caller computes it, because it may be out-of-fold.
        """
        test_values = None if self.test_values is None else step.transform(self.test_values)
        return replace(self, model=self.model.with_step(step), train_values=train_values, test_values=test_values)

    @cached_property
    def outlier_detector(self) -> OutlierDetector | None:
        """The outlier detector for the training matrix, or None if outliers are not to be handled.

        They are handled if --scale is "robust" (the scaling mode with outlier handling) and a column is numeric.
        """
        is_checked = self.dataset.schema.scalar_mask
        if self.run_config.resolve_scaling(self.model.schema) != "robust" or not is_checked.any():
            return None
        return OutlierDetector(self.train_values, is_checked, self.dataset.weights)

    @cached_property
    def training(self) -> Training:
        """The input for fitting feature extractors: the preprocessed training matrix, its targets and sample weights.

        It is cached, so that all extractors share the scatter matrices computed from it.
        """
        training = Training(self.train_values, self.labels, weights=self.dataset.weights)
        training.y = self.labels if self.dataset.regression_targets is None else self.dataset.regression_targets
        return training

    def fit_projection(self, extractor: Extractor, alpha: float) -> FittedPipeline:
        """Fit the feature `extractor` on the training rows, and return the pipeline `self.model` with it appended.

        `alpha` is how far the classes are shifted apart during the fit (0 for no shift). The fitted pipeline is cached.
        The transformed rows are not cached, to save memory.
        """
        if (extractor, alpha) not in self._projection_cache:
            if len(self._projection_cache) > _MAX_CACHED_PROJECTIONS:
                self._projection_cache.clear()
            projection = extractor.with_seed(self.run_config.seed).fit(self.training, alpha)
            self._projection_cache[extractor, alpha] = self.model.with_step(ProjectionStep(projection))
        return self._projection_cache[extractor, alpha]

    def compute_train_features(self, model: FittedPipeline) -> Floats:
        """Return the preprocessed training matrix, transformed by the feature extractor of `model` if it has one."""
        if projection := model.transform:
            return projection.transform(self.train_values)
        return np.asarray(self.training.matrix if isinstance(self.train_values, LazyMatrix) else self.train_values)

    def compute_test_features(self, model: FittedPipeline) -> Floats:
        """Return the preprocessed test matrix, transformed by the feature extractor of `model` if it has one."""
        projection = model.transform
        return projection.transform(self.test_values) if projection else np.asarray(self.test_values)


type StepFitter = Callable[[PreprocessedData], PreprocessedData]
"""Fits one preprocessing step and returns the data after it, or returns its argument if the step is not needed."""


def convert_to_dense(data: PreprocessedData) -> PreprocessedData:
    """Convert sparse training and test matrices to dense arrays."""
    test_values = None if data.test_values is None else to_dense(data.test_values)
    return replace(data, train_values=to_dense(data.train_values), test_values=test_values)


def fit_text_step(data: PreprocessedData, with_scores: bool = True) -> PreprocessedData:
    """Fit the encoders of the text features, and return `data` transformed by them. It must be the first step."""
    encoded = encode_text_features(data.dataset, with_scores)
    model = replace(data.model, steps=tuple(encoded.encoders))
    test_values = None if data.test_values is None else model.apply_steps(data.test_values, data.test_texts)
    return replace(
        data, model=model, dataset=encoded.dataset, train_values=encoded.dataset.values, test_values=test_values
    )


def fit_unsupervised_text_step(data: PreprocessedData) -> PreprocessedData:
    """Fit the encoders of the text features without their supervised scores, and return `data` transformed by them."""
    return fit_text_step(data, with_scores=False)


def fit_outlier_step(data: PreprocessedData) -> PreprocessedData:
    """Fit unsupervised outlier handling on the training rows, and return `data` transformed by it.

    Outliers are replaced with the column median, and heavy-tailed columns are asinh-transformed. Returns `data`
    unchanged unless --scale is "robust" (the scaling mode with outlier handling) and a column is numeric.
    """
    detector = data.outlier_detector
    return data if detector is None else data.with_step(*detector.fit_transform())


def fit_supervised_outlier_step(data: PreprocessedData) -> PreprocessedData:
    """Fit outlier handling using the training labels, and return `data` transformed by it.

    Outliers that may predict the class are clipped, and the others are replaced with the column median. Heavy-tailed
    columns are asinh-transformed. Returns `data` unchanged unless --scale is "robust" (the scaling mode with outlier
    handling) and a column is numeric.
    """
    detector = data.outlier_detector
    return data if detector is None else data.with_step(*detector.fit_transform(data.labels))


def fit_target_encoding_step(data: PreprocessedData) -> PreprocessedData:
    """Fit target encoding of the high-cardinality categorical columns, and return `data` transformed by it.

    Returns `data` unchanged if there is no such column.
    """
    column_indices = find_high_cardinality_columns(
        data.train_values, data.dataset.schema.category_counts, data.run_config.max_one_hot_categories
    )
    if not len(column_indices):
        return data
    return data.with_step(*fit_target_encoder(data.train_values, data.dataset, column_indices))


def fit_feature_encoding_step(data: PreprocessedData) -> PreprocessedData:
    """Fit imputation, one-hot encoding and scaling on the training rows, and return `data` transformed by them."""
    encoder = fit_encoder(
        data.train_values,
        data.model.output_category_counts,
        data.run_config.resolve_scaling(data.model.schema),
        data.run_config.max_one_hot_categories,
        data.dataset.weights,
        data.dataset.schema.blocks,
    )
    return data.with_step(encoder, encoder.transform_lazily(data.train_values))


def _normalize_weights(dataset: Dataset) -> Dataset:
    """Return `dataset` without rows of weight 0, and with relative sample weights at a fixed scale.

    Weights that are then all 1 become None.
    """
    if dataset.weights is None:
        return dataset
    if not dataset.weights.all():
        dataset = dataset.take_rows(np.flatnonzero(dataset.weights))
    weights = normalize_weights(dataset.row_weights, dataset.strata if dataset.regression_targets is None else None)
    return replace(dataset, weights=None if (weights == 1).all() else weights)


def _repeat_rows(dataset: Dataset, row_counts: Floats) -> Dataset:
    """Return an unweighted dataset with `row_counts[i]` copies of row i of `dataset`.

    Except in a frequency table, the copies share a group ID, so that cross-validation keeps them in one fold.
    """
    row_indices = np.repeat(np.arange(len(dataset)), row_counts.astype(np.intp))
    repeated = dataset.take_rows(row_indices)
    needs_groups = dataset.groups is None and not dataset.has_divisible_counts
    return replace(repeated, weights=None, groups=row_indices if needs_groups else repeated.groups)


class PipelineTrainer:
    """Fits pipelines on `dataset`, whose rows are all labeled, and predicts the rows of `test_dataset`."""

    def __init__(
        self,
        dataset: Dataset,
        run_config: RunConfig,
        test_dataset: Dataset | None = None,
        selection: SelectedFeatures | None = None,
    ) -> None:
        if selection is not None:
            dataset = dataset.select_features(selection.selected_indices)
            test_dataset = None if test_dataset is None else test_dataset.select_features(selection.selected_indices)
        self.row_count = len(dataset)
        """The number of training rows, whatever their sample weights."""
        self.dataset = dataset = refit_quantile_bins(_normalize_weights(dataset))
        self.run_config = run_config
        self._test_dataset = test_dataset
        is_class_present = dataset.class_counts > 0
        class_indices = np.flatnonzero(is_class_present) if dataset.regression_targets is None else np.zeros(1, np.intp)
        self._raw_data = PreprocessedData(
            model=FittedPipeline(dataset.schema, class_indices, selected_features=selection),
            train_values=dataset.values,
            test_values=None if test_dataset is None else test_dataset.values,
            labels=dataset.strata if is_class_present.all() else (np.cumsum(is_class_present) - 1)[dataset.strata],
            run_config=run_config,
            dataset=dataset,
            test_texts={} if test_dataset is None else test_dataset.texts,
        )
        self._data_cache: dict[tuple[StepFitter, ...], PreprocessedData] = {}

    @cached_property
    def _repeated_row_trainer(self) -> PipelineTrainer | None:
        """A trainer on rows that are repeated by their sample weights, or None unless the weights are row counts."""
        row_counts = get_row_counts(self.dataset.weights)
        if row_counts is None:
            return None
        trainer = PipelineTrainer(_repeat_rows(self.dataset, row_counts), self.run_config, self._test_dataset)
        trainer._raw_data = replace(trainer._raw_data, model=self._raw_data.model)  # keeps the feature selection
        return trainer

    def apply_fitters(self, fitters: Iterable[StepFitter]) -> PreprocessedData:
        """Fit a sequence of preprocessing steps, and return the training and test data transformed by them.

        Each of `fitters` is a function that takes the data, fits one step and returns the transformed data.
        Intermediate results are cached, so sequences that start with the same steps compute them once.
        """
        data = self._raw_data
        applied_fitters: tuple[StepFitter, ...] = ()
        for fitter in fitters:
            key = (*applied_fitters, fitter)
            if key not in self._data_cache:
                self._data_cache[key] = fitter(data)
            if self._data_cache[key] is not data:
                data = self._data_cache[key]
                applied_fitters = key
        return data

    def _select_fitters(self, extractor: Extractor, learner: Learner | None) -> list[StepFitter]:
        """Return, in order, the functions that fit the preprocessing steps needed before the feature `extractor`.

        The steps are among densification, text, outlier handling, target encoding, and one-hot encoding with scaling.
        If `extractor` leaves the features unchanged, the steps are those that `learner` needs.
        """
        if extractor.accepts_sparse and not isinstance(self.dataset.values, np.ndarray):
            return [fit_feature_encoding_step]
        is_unsupervised = extractor.transforms_features and not extractor.reads_labels
        fitters: list[StepFitter] = [convert_to_dense]
        if self.dataset.schema.text_feature_indices and (extractor.transforms_features or learner is not None):
            fitters.append(fit_unsupervised_text_step if is_unsupervised else fit_text_step)
        if extractor.transforms_features:
            handles_outliers = extractor.has_outlier_handling
            if handles_outliers and is_unsupervised:
                return [*fitters, fit_outlier_step, fit_feature_encoding_step]
        else:
            handles_outliers = learner is not None and learner.has_outlier_handling
        if handles_outliers:
            detector = self.apply_fitters(fitters).outlier_detector
            # Without outliers the labels change nothing, and the unsupervised step can be shared with other methods.
            has_outliers = detector is not None and len(detector.outlier_indices) > 0
            fitters.append(fit_supervised_outlier_step if has_outliers else fit_outlier_step)
        if extractor.transforms_features or (learner is not None and not learner.has_raw_input_support):
            fitters += [fit_target_encoding_step, fit_feature_encoding_step]
        return fitters

    def get_preprocessed_data(self, extractor: Extractor, learner: Learner | None = None) -> PreprocessedData:
        """Return the training and test data after the preprocessing that `extractor` and `learner` need.

        That covers outlier handling, encoding and scaling. The feature extractor itself is not applied. If either
        method takes no sample weights, and the weights are row counts, the training rows are repeated.
        """
        takes_weights = self.dataset.weights is None or all(
            method.takes_weights for method in (extractor, learner) if method is not None
        )
        trainer = self if takes_weights else self._repeated_row_trainer or self
        return trainer.apply_fitters(trainer._select_fitters(extractor, learner))

    def _validate_methods(self, extractor: Extractor, learner: Learner | None) -> None:
        """Raise UsageError if a method does not support the dataset's sample weights or its regression target."""
        has_relative_weights = self.dataset.weights is not None and not are_row_counts(self.dataset.weights)
        for registry, method in ((EXTRACTORS, extractor), (LEARNERS, learner)):
            if method is not None and has_relative_weights and not method.takes_weights:
                raise UsageError(
                    f"{registry.flag} {registry.format_method(method)} does not support sample weights. Choose another "
                    "method or sampler, omit --half-life, or pass --ignore-weights if the weights come from the table."
                )
        schema = self.dataset.schema
        if schema.is_regression and learner is not None and "prior" in learner.non_default_hyperparameters:
            raise UsageError(
                f"--classifier {LEARNERS.format_method(learner)} sets class priors, "
                f"but {quote_value(schema.target_name)} is a regression target."
            )

    def fit_pipeline(self, extractor: Extractor, alpha: float, learner: Learner | None) -> FittedPipeline:
        """Fit and return a pipeline of the preprocessing steps, `extractor` and, unless it is None, `learner`.

        The classes are shifted apart by `alpha` only while `extractor` is fitted. `learner` gets unshifted rows.
        """
        self._validate_methods(extractor, learner)
        data = self.get_preprocessed_data(extractor, learner)
        model = data.fit_projection(extractor, alpha) if extractor.transforms_features else data.model
        if learner is None:
            return replace(model, extractor=extractor)
        training_set = TrainingSet(
            data.compute_train_features(model),
            data.labels,
            model.output_category_counts,
            data.dataset,
            self.run_config,
            has_raw_features=model.encoder is None,
        )
        targets = data.dataset.regression_targets
        predictor = learner.fit(training_set) if targets is None else learner.fit_regressor(training_set, targets)
        return replace(model, extractor=extractor, predictor=predictor)

    def fit_and_predict_test_rows(
        self, extractor: Extractor, alpha: float, learner: Learner
    ) -> tuple[FittedPipeline, LabeledPredictions]:
        """Fit the preprocessing, `extractor` and `learner`, and return the pipeline and its test set predictions.

        The training classes are shifted apart by `alpha` (0 for no shift) while `extractor` is fitted.
        """
        model = self.fit_pipeline(extractor, alpha, learner)
        return model, self.predict_test_rows(model, learner)

    def predict_test_rows(self, model: FittedPipeline, learner: Learner) -> LabeledPredictions:
        """Predict the test rows with a `model` that this trainer fitted with `learner`, reusing their preprocessing."""
        test_dataset = self._test_dataset
        assert test_dataset is not None
        features = self.get_preprocessed_data(model.extractor, learner).compute_test_features(model)
        prediction = model.predict_from_features(features, self.run_config.needs_probabilities)
        return LabeledPredictions(
            test_dataset.y,
            prediction.y_pred,
            prediction.probabilities,
            test_dataset.weights,
            self.dataset.schema.positive_index,
        )
