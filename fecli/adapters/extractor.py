"""Adapter for third-party transformers, which have `fit` and `transform`."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fecli.adapters.base import EstimatorAdapter
from fecli.core.arrays import Floats, Matrix
from fecli.core.training import Training
from fecli.extractors.base import Extractor, FittedTransform
from fecli.extractors.dcg import apply_dcg_shift


def _transform_and_validate(estimator: Any, X: Floats) -> Floats:
    """Return `estimator.transform(X)` as a dense 2-D array. Raise `ValueError` if it is empty or not finite."""
    output = estimator.transform(X.copy())
    features = np.asarray(output.toarray() if hasattr(output, "toarray") else output, float).reshape(len(X), -1)
    if not features.size or not np.isfinite(features).all():
        raise ValueError("transform must return at least one feature, and only finite values")
    return features


@dataclass(frozen=True, eq=False)
class _AdapterTransform(FittedTransform):
    """A fitted third-party transformer."""

    adapter: EstimatorAdapter
    estimator: Any
    feature_count: int

    @property
    def output_count(self) -> int:
        """The number of features that `transform` returns."""
        return self.feature_count

    def transform(self, matrix: Matrix) -> Floats:
        """Apply the fitted third-party transformer to preprocessed rows, giving shape (row_count, output_count)."""
        if not matrix.shape[0]:
            return np.zeros((0, self.feature_count))
        with self.adapter.wrap_errors():
            return _transform_and_validate(self.estimator, matrix[:])


@dataclass(frozen=True)
class TransformerAdapter(EstimatorAdapter, Extractor):
    """A third-party transformer used as an extractor. It counts as supervised, because `fit` receives the target."""

    seed: int = 0

    required_methods = ("fit", "transform")
    has_outlier_handling = False

    def with_seed(self, seed: int) -> Self:
        """Return a copy of this adapter that fits its transformer with `seed`."""
        return replace(self, seed=seed)

    def fit(self, training: Training, alpha: float = 0) -> FittedTransform:
        """Fit a clone of the third-party transformer to `training`, the numeric training matrix with its labels.

        A nonzero `alpha` increases class separation during the fit only: alpha·c is subtracted from every value in the
        rows of class c = 1, 2, ...
        """
        X = np.array(apply_dcg_shift(training, alpha).matrix)
        with self.enter_fit_context(self.seed):
            estimator = self.clone_estimator(self.seed)
            self.call_fit_method(estimator, X, training.y.copy(), training.weights)
            feature_count = _transform_and_validate(estimator, training.get_rows(slice(0, 2))).shape[1]
        return _AdapterTransform(self, estimator, feature_count)
