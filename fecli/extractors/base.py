"""The base class of feature extractors, and the fitted transforms that they return."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from fecli.core import linalg
from fecli.core.arrays import Floats, Matrix
from fecli.core.fitted_state import FittedState, define_array_field
from fecli.core.training import Training
from fecli.errors import UsageError
from fecli.extractors.dcg import apply_dcg_shift
from fecli.method import Method


@dataclass(frozen=True, eq=False)
class FittedTransform(FittedState):
    """A fitted feature extractor."""

    @property
    def output_count(self) -> int:
        """The number of extracted features."""
        raise NotImplementedError

    def transform(self, matrix: Matrix) -> Floats:
        """Map the preprocessed numeric `matrix` to the extracted features, of shape (row_count, output_count)."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Projection(FittedTransform):
    """The linear transform `(matrix - mean) @ components`."""

    mean: Floats = define_array_field("mean", "encoded")
    components: Floats = define_array_field("components", "encoded", "extracted")

    @property
    def output_count(self) -> int:
        """The number of components."""
        return int(self.components.shape[1])

    @cached_property
    def _offset(self) -> Floats | None:
        """The training mean projected onto the components, or None if the rows are already centered."""
        return self.mean @ self.components if self.mean @ self.mean > 1e-26 else None

    def transform(self, matrix: Matrix) -> Floats:
        """Return `(matrix − mean) @ components`, the extracted features of the preprocessed rows `matrix`.

        The mean is subtracted after the product, so that a sparse `matrix` is never converted to dense.
        """
        features: Floats = matrix @ self.components
        if self._offset is not None:
            features -= self._offset
        return features


@dataclass(frozen=True)
class Extractor(Method):
    """The hyperparameters of a feature extractor. A linear one implements `axes`; any other overrides `fit`."""

    reads_labels: ClassVar[bool] = True
    """Whether it is supervised. If so, fecli refuses to split its output for testing, which would leak the target."""
    transforms_features: ClassVar[bool] = True
    """False if the original columns pass through unchanged."""
    is_limited_by_class_count: ClassVar[bool] = False
    """Whether it extracts at most as many features as there are classes."""
    accepts_sparse: ClassVar[bool] = False
    has_outlier_handling: ClassVar[bool] = True
    """Whether outlier handling is applied to its input."""

    def __post_init__(self) -> None:
        """Validate the hyperparameters, and reject setting both `components` and `variance`."""
        super().__post_init__()
        if {"components", "variance"} <= self.non_default_hyperparameters.keys():
            raise UsageError("set components or variance, not both.")

    def with_seed(self, seed: int) -> Self:
        """Return an extractor that uses the random seed `seed`. The default, for deterministic ones, returns `self`."""
        return self

    def axes(self, training: Training) -> Floats:
        """Fit this linear feature extractor, and return its projection matrix, with the best component first.

        `training` holds the preprocessed feature matrix and its class labels. The result has shape (column_count,
        component_count).
        """
        raise NotImplementedError

    def fit(self, training: Training, alpha: float = 0) -> FittedTransform:
        """Fit a linear projection to `training`, the numeric training matrix with its labels.

        A nonzero `alpha` increases class separation during the fit only: alpha·c is subtracted from every value in the
        rows of class c = 1, 2, ... With more columns than rows, the projection is fitted in the span of the rows.
        """
        if training.is_wide:
            basis, reduced = training.row_space
            axes: Floats = basis @ self.axes(apply_dcg_shift(reduced, alpha))
        else:
            axes = self.axes(apply_dcg_shift(training, alpha))
        if axes.shape[1] > axes.shape[0]:  # more components than columns: fewer preserve the same distances
            left_vectors, singular_values, _ = np.linalg.svd(axes, full_matrices=False)
            axes = left_vectors * singular_values
        return Projection(training.overall_mean, linalg.normalize_signs(axes))
