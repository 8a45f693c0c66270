"""fecli's extractors, selector, samplers and learners as scikit-learn estimators.

An estimator takes its method's hyperparameters as keywords: `NPAR(k=7)` is `--fe npar:k=7`. Input is numeric, and may
contain NaN for missing values. Samplers follow imbalanced-learn's API.
"""

import inspect
import sys
from dataclasses import Field, fields, replace
from types import FrameType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fecli.core.arrays import Floats, Ints, Matrix
from fecli.data.dataset import Dataset, Feature, FeatureSchema
from fecli.extractors.base import Extractor, Projection
from fecli.extractors.plain import Plain as _Plain
from fecli.method import Method
from fecli.metrics.scores import infer_positive_class
from fecli.options.definitions import EvaluationOptions, PipelineOptions
from fecli.pipeline.config import build_single_config
from fecli.pipeline.fit import sample_training_rows
from fecli.pipeline.fitted_pipeline import FittedPipeline
from fecli.pipeline.lineage import build_extracted_feature_names
from fecli.pipeline.margin_calibration import calibrate_margins
from fecli.pipeline.split_runner import SplitRunner
from fecli.pipeline.trainer import PipelineTrainer, fit_feature_encoding_step
from fecli.registry import EXTRACTORS, LEARNERS, SAMPLERS, Registry
from fecli.run_config import RunConfig
from fecli.runtime import limits
from fecli.splitting.quantile_bins import refit_quantile_bins
from fecli.tables.schema.target_column import has_class_name, is_continuous_target
from fecli.tables.schema.target_order import is_ordered_target

_VALIDATION_KWARGS = {"dtype": float, "order": "C", "ensure_all_finite": "allow-nan"}
sparse: Any = scipy.sparse


def _validate_magnitudes(X: Any) -> Matrix:
    """Return `X` (as CSR if sparse), or raise ValueError if an absolute value exceeds `limits.MAX_ABSOLUTE_VALUE`.

    The limit prevents floating-point overflow in later computations.
    """
    if (np.abs(X.data if sparse.issparse(X) else X) > limits.MAX_ABSOLUTE_VALUE).any():
        raise ValueError(f"X contains a value outside ±{limits.MAX_ABSOLUTE_VALUE:g}.")
    return sparse.csr_array(X) if sparse.issparse(X) else X


def _validate_sample_weight(sample_weight: Any, row_count: int) -> Floats | None:
    """Return `sample_weight` as an array of `row_count` finite, non-negative floats, or None if it is None."""
    if sample_weight is None:
        return None
    weights = np.array(sample_weight, float)
    if weights.shape != (row_count,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"sample_weight must have a finite, non-negative number for each of the {row_count} rows.")
    if not weights.any():
        raise ValueError("sample_weight must not be all zero.")
    return weights


def _get_training_rows(dataset: Dataset) -> Dataset:
    """Return the rows of `dataset` that can be trained on, which excludes those with weight 0."""
    return dataset.subset_rows(dataset.predefined_split.train_indices)


def _take_rows(array_like: Any, row_indices: Ints) -> Any:
    """Return the rows `row_indices` of a pandas object, a sparse matrix or an array."""
    if hasattr(array_like, "iloc"):
        return array_like.iloc[row_indices]
    return array_like.tocsr()[row_indices] if sparse.issparse(array_like) else np.asarray(array_like)[row_indices]


def _is_pipeline_step(caller: FrameType) -> bool:
    """Return whether `caller`, the stack frame that calls `fit_resample`, fits an intermediate step of a pipeline.

    imbalanced-learn gives a sampler no other sign of that. `Pipeline.fit_resample` itself calls only the last step.
    """
    return caller.f_globals.get("__name__") == "imblearn.pipeline" and caller.f_code.co_name != "fit_resample"


class _Parameter(NamedTuple):
    """A constructor parameter of an estimator, as its docstring describes it."""

    name: str
    type_description: str
    default: object
    description: str


_SCALE = _Parameter(
    "scale",
    '{"robust", "zscore", "minmax", "none"}',
    "robust",
    'How input features are scaled. "robust" applies outlier handling, then z-scores.',
)
_METRIC = _Parameter("metric", "str or None", None, "The metric to optimize, as for --metric. None chooses it from y.")
_SEED = _Parameter("seed", "int", 0, "The random seed.")
_SIZE = _Parameter("size", "float, str or None", None, 'The fraction of rows to keep, such as 0.3 or "30%".')
_ROWS = _Parameter("rows", "int or None", None, "The number of rows to keep, as an alternative to `size`.")


class _MethodEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that wraps one fecli method.

    The docstring of each base class below becomes part of its estimators' docstrings, so it is written for users.
    """

    _method_class: ClassVar[type[Method]]
    _extra_parameters: ClassVar[tuple[_Parameter, ...]] = (_SCALE,)
    """Constructor parameters beside the method's hyperparameters."""
    _accepts_sparse: ClassVar[bool] = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = self._accepts_sparse
        tags.target_tags.required = getattr(self._method_class, "reads_labels", True)
        return tags

    def as_method(self) -> Any:
        """Return the sampler, extractor, selector or learner that this estimator wraps, with its hyperparameters."""
        return self._method_class(**{entry.name: getattr(self, entry.name) for entry in fields(self._method_class)})

    def _is_regression(self, X: Any, y: Any) -> bool:
        """Return whether `y`, as passed to `fit`, is a regression target. By default, the commands' rule decides."""
        values = np.asarray(y)
        if values.dtype.kind not in "iuf" or str(getattr(y, "dtype", "")) == "category":
            return False
        numbers, counts = np.unique(values, return_counts=True)
        if is_continuous_target(numbers, counts) and not has_class_name(str(getattr(y, "name", "")), numbers):
            return True
        return is_ordered_target(values.ravel(), lambda: X)

    def _build_dataset(self, X: Any, y: Any, sample_weight: Any, reads_labels: bool = True) -> tuple[Dataset, Any]:
        """Validate the arguments of `fit`, and return them as a Dataset with its class labels (None for regression).

        `y` is ignored unless `reads_labels` is true.
        """
        original_y = y
        if reads_labels:
            X, y = validate_data(self, X, y, accept_sparse=self._accepts_sparse and "csr", **_VALIDATION_KWARGS)
        else:
            X = validate_data(self, X, **_VALIDATION_KWARGS)
            y = np.zeros(len(X))
        features = tuple(Feature(f"x{index}") for index in range(X.shape[1]))
        values = _validate_magnitudes(X)
        weights = _validate_sample_weight(sample_weight, len(y))
        if reads_labels and self._is_regression(X, original_y):
            schema = FeatureSchema(features, "y", (), is_regression=True)
            strata = np.zeros(len(y), int)
            dataset = Dataset("X", schema, values, strata, weights=weights, regression_targets=np.asarray(y, float))
            return refit_quantile_bins(dataset), None
        if isinstance(self, ClassifierMixin) or y.dtype.kind != "f":  # Two non-integer values are classes too.
            check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        positive_index = infer_positive_class(np.bincount(labels))
        schema = FeatureSchema(features, "y", tuple(map(str, classes)), positive_index=positive_index)
        return Dataset("X", schema, values, labels, weights=weights), classes

    def _validate_prediction_input(self, X: Any) -> Matrix:
        """Check that the estimator is fitted and that `X` has the training columns, and return `X` as a matrix."""
        check_is_fitted(self)
        return _validate_magnitudes(validate_data(self, X, reset=False, **_VALIDATION_KWARGS))


class _BaseTransformer(TransformerMixin, _MethodEstimator):  # type: ignore[misc]
    """A transformer. As in the commands, `y` holds class labels or a regression target, depending on its values.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features_in_)
        The weight of each input feature in each output feature, in the units of the input.
    n_components_ : int
        The number of output features.
    model_ : FittedPipeline
        The fitted preprocessing steps and projection.
    """

    def _fit_extractor(self, dataset: Dataset, extractor: Extractor, options: PipelineOptions) -> float:
        """Fit the preprocessing and `extractor` on `dataset`, and set `model_`, `components_` and `n_components_`.

        Returns the alpha that was used: how far the classes were shifted apart during the fit, or 0 for no shift.
        """
        config = replace(build_single_config(options, "pca"), feature_method=extractor)
        run_config = RunConfig.from_options(options, EvaluationOptions(), dataset.schema)
        runner = SplitRunner(_get_training_rows(dataset), run_config)
        alpha = runner.resolve_alpha(config)
        trainer = runner.get_trainer(config)
        if extractor.transforms_features:
            model = trainer.fit_pipeline(extractor, alpha, None)
        else:
            model = trainer.apply_fitters([fit_feature_encoding_step]).model
        assert model.encoder is not None
        self.model_ = model
        self.n_components_ = model.output_feature_count
        self._feature_names_out = build_extracted_feature_names(extractor, alpha, None, self.n_components_)
        axes = model.transform.components if isinstance(model.transform, Projection) else np.eye(self.n_components_)
        self.components_ = np.zeros((self.n_components_, self.n_features_in_))
        self.components_[:, model.encoder.feature_indices] = axes.T / model.encoder.scale
        return alpha

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the preprocessing and the projection on `X`. An unsupervised extractor ignores `y`."""
        extractor = self.as_method()
        dataset, _ = self._build_dataset(X, y, sample_weight, extractor.reads_labels)
        self._fit_extractor(dataset, extractor, PipelineOptions(scale=self.scale))
        return self

    def transform(self, X: Any) -> Floats:
        """Return the extracted features of `X`, with shape (n_samples, n_components_)."""
        values = self._validate_prediction_input(X)
        return self.model_.transform_rows(values)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the extracted features, such as pca_1 and pca_2. `input_features` is only validated."""
        check_is_fitted(self)
        if input_features is not None:
            if not np.array_equal(input_features, getattr(self, "feature_names_in_", input_features)):
                raise ValueError("input_features is not equal to feature_names_in_")
            if len(input_features) != self.n_features_in_:
                raise ValueError(f"input_features should have length equal to {self.n_features_in_}")
        return np.array(self._feature_names_out, dtype=object)


class DCG(_BaseTransformer):
    """Fit a feature extractor on training rows whose classes have been shifted apart.

    `transform` never shifts rows, so it needs no labels.

    Parameters
    ----------
    extractor : estimator or None, default=None
        One of this module's feature extractors. None means `SRDA()`.
    alpha : float or "auto", default=0.0
        The size of the shift. "auto" tunes it by cross-validation.
    search : {"grid", "hill", "genetic"}, default="grid"
        The search strategy of `alpha="auto"`.
    classifier : str, default="nb"
        The classifier that scores the candidates of `alpha="auto"`, as for --classifier.
    seed : int, default=0
        The random seed.

    Attributes
    ----------
    alpha_ : float
        The shift that was used.
    components_ : ndarray of shape (n_components_, n_features_in_)
        The weight of each input feature in each output feature, in the units of the input.
    n_components_ : int
        The number of output features.
    model_ : FittedPipeline
        The fitted preprocessing steps and projection.
    n_features_in_ : int
        The number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The feature names seen during `fit`. Defined only if `X` has string column names.
    """

    _method_class = Method

    def __init__(
        self,
        extractor: Any = None,
        *,
        alpha: float | str = 0.0,
        search: str = "grid",
        classifier: str = "nb",
        seed: int = 0,
    ) -> None:
        self.extractor = extractor
        self.alpha = alpha
        self.search = search
        self.classifier = classifier
        self.seed = seed

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Shift the rows of `X` by their class in `y`, and fit the extractor on the shifted rows."""
        extractor = _ESTIMATOR_CLASSES["SRDA"]() if self.extractor is None else clone(self.extractor, safe=False)
        if not isinstance(extractor, _BaseTransformer) or isinstance(extractor, DCG):
            raise ValueError(f"extractor must be a feature extractor from fecli.estimators, not {self.extractor!r}.")
        search = self.search if self.alpha == "auto" else None
        options = PipelineOptions(
            alpha=self.alpha, search=search, classifier=self.classifier, scale=extractor.scale, seed=self.seed
        )
        self.alpha_ = self._fit_extractor(self._build_dataset(X, y, sample_weight)[0], extractor.as_method(), options)
        return self


class _BaseSelector(SelectorMixin, _MethodEstimator):  # type: ignore[misc]
    """A feature selector. `get_support` returns the selected features.

    Attributes
    ----------
    ranking_ : ndarray of shape (n_features_in_,)
        The rank of each feature: 1 for the best, 2 for the next, and so on.
    n_components_ : int
        The number of selected features.
    """

    _extra_parameters = (_METRIC, _SEED)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Rank the features of `X` by backward elimination, and select the best."""
        options = PipelineOptions(seed=self.seed)
        dataset, _ = self._build_dataset(X, y, sample_weight)
        run_config = RunConfig.from_options(options, EvaluationOptions(metric=self.metric), dataset.schema)
        runner = SplitRunner(_get_training_rows(dataset), run_config)
        selection = runner.select_features(build_single_config(options, "plain"), self.as_method())
        self.ranking_: Ints = np.argsort(selection.ranked_indices) + 1
        self.n_components_ = selection.selected_count
        return self

    def _get_support_mask(self) -> Any:
        """Return the boolean mask of selected features, which scikit-learn's SelectorMixin needs."""
        check_is_fitted(self)
        return self.ranking_ <= self.n_components_


class _BaseLearner(_MethodEstimator):
    """The fitting code that classifiers and regressors share."""

    def _is_regression(self, X: Any, y: Any) -> bool:
        """Return whether this estimator is a regressor. Its class determines that, not `X` or `y`."""
        return isinstance(self, RegressorMixin)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the preprocessing steps and the learner on `X` and `y`."""
        dataset, classes = self._build_dataset(X, y, sample_weight)
        if classes is not None:
            self.classes_ = classes
        run_config = RunConfig.from_options(PipelineOptions(scale=self.scale), EvaluationOptions(), dataset.schema)
        learner = self.as_method()

        def fit_model(rows: Dataset) -> FittedPipeline:
            return PipelineTrainer(rows, run_config).fit_pipeline(_Plain(), 0, learner)

        training_rows = _get_training_rows(dataset)
        self.model_ = fit_model(training_rows)
        if learner.needs_calibration and classes is not None:
            # scikit-learn expects `predict` to be the argmax of `predict_proba`, but that would undo a class prior.
            self.model_ = replace(
                calibrate_margins(self.model_, training_rows, fit_model, run_config.seed),
                predicts_from_calibrated_probabilities="prior" not in learner.non_default_hyperparameters,
            )
        return self


class _BaseRegressor(RegressorMixin, _BaseLearner):  # type: ignore[misc]
    """A regressor. After an extractor, pass `scale="none"` to keep the extracted features' scale, as the commands do.

    Attributes
    ----------
    model_ : FittedPipeline
        The fitted preprocessing steps and predictor.
    """

    def predict(self, X: Any) -> Any:
        """Return the predicted target value of each row of `X`."""
        values = self._validate_prediction_input(X)
        return self.model_.predict_rows(values).y_pred


class _BaseClassifier(ClassifierMixin, _BaseLearner):  # type: ignore[misc]
    """A classifier. After an extractor, pass `scale="none"` to keep the extracted features' scale, as the commands do.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, in the order of the columns of `predict_proba`.
    model_ : FittedPipeline
        The fitted preprocessing steps and predictor.
    """

    def predict(self, X: Any) -> Any:
        """Return the predicted class label of each row of `X`."""
        values = self._validate_prediction_input(X)
        return self.classes_[self.model_.predict_rows(values).y_pred]

    def predict_proba(self, X: Any) -> Floats:
        """Return the class probabilities of `X`, with shape (n_samples, n_classes)."""
        values = self._validate_prediction_input(X)
        return np.asarray(self.model_.predict_rows(values, with_probabilities=True).probabilities)


class _BaseSampler(_MethodEstimator):
    """A sampler with imbalanced-learn's `fit_resample`. Without `size` or `rows`, it keeps all rows.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_sampled_rows,)
        The indices of the sampled rows.
    sample_weight_ : ndarray of shape (n_sampled_rows,) or None
        The weights of the sampled rows, or None if they are unweighted.
    """

    _extra_parameters = (_SIZE, _ROWS, _SEED)
    _accepts_sparse = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Select a subset of the rows of `X`, and store its row indices and sample weights on this estimator."""
        options = PipelineOptions(size=self.size, rows=self.rows, seed=self.seed)
        dataset, _ = self._build_dataset(X, y, sample_weight)
        config = replace(build_single_config(options, "plain"), sampler=self.as_method())
        evaluation_options = EvaluationOptions(metric=getattr(self, "metric", None))
        _, sample = sample_training_rows(
            dataset, config, RunConfig.from_options(options, evaluation_options, dataset.schema)
        )
        self.sample_indices_: Ints = sample.row_indices
        self.sample_weight_ = sample.to_dataset(dataset).weights
        return self

    def fit_resample(self, X: Any, y: Any, sample_weight: Any = None) -> tuple[Any, Any]:
        """Select a subset of the rows, and return those rows of `X` and `y`. Their weights are in `sample_weight_`.

        Raises ValueError if the sampler assigns weights and is an intermediate step of a pipeline, which drops them.
        """
        self.fit(X, y, sample_weight)
        if self.as_method().returns_weights and self.sample_weight_ is not None and _is_pipeline_step(sys._getframe(1)):
            raise ValueError(
                f"{type(self).__name__} assigns sample weights, which an imbalanced-learn pipeline cannot pass to its "
                "next step. Call `X, y = sampler.fit_resample(X, y)`, then "
                "`model.fit(X, y, sample_weight=sampler.sample_weight_)`."
            )
        return _take_rows(X, self.sample_indices_), _take_rows(y, self.sample_indices_)


_INPUT_ATTRIBUTES_DOC = """\
n_features_in_ : int
    The number of features seen during `fit`.
feature_names_in_ : ndarray of shape (n_features_in_,)
    The feature names seen during `fit`. Defined only if `X` has string column names.
"""


def _describe_hyperparameter(declaration: Field[Any]) -> _Parameter:
    """Return a hyperparameter's name, type, default and description, from the dataclass field that declares it."""
    constraint = declaration.metadata["constraint"]
    description = declaration.metadata["description"].rstrip(".")
    description = f"{description[:1].upper()}{description[1:]}."
    type_names = [f'"{choice}"' for choice in constraint.choices]
    if constraint.number_type:
        description += f" Must be {constraint}."
        type_names.insert(0, constraint.number_type.__name__)
    if declaration.default is None:
        type_names.append("None")
    return _Parameter(declaration.name, " or ".join(type_names), declaration.default, description)


def _build_docstring(base: type[_MethodEstimator], method_class: type[Method], parameters: list[_Parameter]) -> str:
    """Generate the numpydoc docstring of the scikit-learn estimator that wraps the algorithm `method_class`.

    It has the algorithm's summary, the constructor `parameters`, and the fitted attributes of the base class `base`.
    """
    usage, heading, attributes = (base.__doc__ or "").partition("Attributes\n")
    parameter_docs = "".join(
        f"{parameter.name} : {parameter.type_description}, default={parameter.default!r}\n    {parameter.description}\n"
        for parameter in parameters
    )
    return (
        f"{(method_class.__doc__ or '').strip()}\n\n{usage}"
        f"Parameters\n----------\n{parameter_docs}\n"
        f"{heading}{attributes}{_INPUT_ATTRIBUTES_DOC}"
    )


def _create_estimator_class(name: str, base: type[_MethodEstimator], method_class: type[Method]) -> type:
    """Create a scikit-learn estimator class called `name`, which subclasses `base` and wraps `method_class`.

    `method_class` is a sampler, extractor, selector or learner. The constructor's keyword arguments are its
    hyperparameters, plus those that `base` declares, such as `seed`.
    """
    parameters = [*map(_describe_hyperparameter, fields(method_class)), *base._extra_parameters]
    if getattr(method_class, "uses_metric", False):
        parameters.append(_METRIC)
    defaults = {parameter.name: parameter.default for parameter in parameters}
    keywords = [inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=defaults[key]) for key in defaults]
    signature = inspect.Signature([inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD), *keywords])

    def initialize(self: Any, **kwargs: object) -> None:
        """Store each parameter as an attribute, as scikit-learn requires. An unknown keyword raises TypeError."""
        signature.bind(self, **kwargs)
        vars(self).update(defaults | kwargs)

    initialize.__signature__ = signature  # type: ignore[attr-defined]
    docstring = _build_docstring(base, method_class, parameters)
    members = {"__init__": initialize, "__doc__": docstring, "__module__": __name__, "_method_class": method_class}
    return type(name, (base,), members)


_PUBLIC_ESTIMATORS: dict[str, tuple[type[_MethodEstimator], Registry[Any], str]] = {
    "Plain": (_BaseTransformer, EXTRACTORS, "plain"),
    "PCA": (_BaseTransformer, EXTRACTORS, "pca"),
    "PAR": (_BaseTransformer, EXTRACTORS, "par"),
    "NPAR": (_BaseTransformer, EXTRACTORS, "npar"),
    "SRDA": (_BaseTransformer, EXTRACTORS, "srda"),
    "REDA": (_BaseTransformer, EXTRACTORS, "reda"),
    "LPP": (_BaseTransformer, EXTRACTORS, "lpp"),
    "LFDA": (_BaseTransformer, EXTRACTORS, "lfda"),
    "NCA": (_BaseTransformer, EXTRACTORS, "nca"),
    "Select": (_BaseSelector, EXTRACTORS, "select"),
    "Stratified": (_BaseSampler, SAMPLERS, "stratified"),
    "Random": (_BaseSampler, SAMPLERS, "random"),
    "KDTree": (_BaseSampler, SAMPLERS, "kdtree"),
    "KDTreeStratified": (_BaseSampler, SAMPLERS, "kdtree-strat"),
    "Herding": (_BaseSampler, SAMPLERS, "herding"),
    "Condense": (_BaseSampler, SAMPLERS, "condense"),
    "Coreset": (_BaseSampler, SAMPLERS, "coreset"),
    "NaiveBayes": (_BaseClassifier, LEARNERS, "nb"),
    "KNN": (_BaseClassifier, LEARNERS, "knn"),
    "SVM": (_BaseClassifier, LEARNERS, "svm"),
    "Tree": (_BaseClassifier, LEARNERS, "tree"),
    "Boost": (_BaseClassifier, LEARNERS, "boost"),
    "Linear": (_BaseClassifier, LEARNERS, "linear"),
    "KNNRegressor": (_BaseRegressor, LEARNERS, "knn"),
    "SVMRegressor": (_BaseRegressor, LEARNERS, "svm"),
    "TreeRegressor": (_BaseRegressor, LEARNERS, "tree"),
    "BoostRegressor": (_BaseRegressor, LEARNERS, "boost"),
    "LinearRegressor": (_BaseRegressor, LEARNERS, "linear"),
}
"""Each public class name, with its base class, and the registry and command-line name of its method."""
_ESTIMATOR_CLASSES = {
    name: _create_estimator_class(name, base, registry.load_class(method_name))
    for name, (base, registry, method_name) in _PUBLIC_ESTIMATORS.items()
}
globals().update(_ESTIMATOR_CLASSES)
__all__ = ["DCG"]
__all__ += list(_ESTIMATOR_CLASSES)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
