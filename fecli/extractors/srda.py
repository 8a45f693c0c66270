"""Spectral regression discriminant analysis (Cai, He and Han 2008).

The components are the ridge solution A = (X̄ᵀX̄ + γI)⁻¹ X̄ᵀY. X̄ has the centered rows, and Y has class_count − 1
orthonormal responses that are constant within each class.

Cai's code draws the responses at random; here they come from Gram-Schmidt orthogonalization in class order. A table
with more columns than rows is solved in its row space, which is the dual form, and a sparse one by LSQR.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
lazy from scipy.sparse import diags_array
lazy from scipy.sparse.linalg import aslinearoperator, lsqr

from fecli.core import linalg
from fecli.core.arrays import Floats
from fecli.core.training import Training
from fecli.extractors.base import Extractor
from fecli.method import COUNT, POSITIVE_NUMBER, ParameterConstraint, setting
lazy from fecli.core.sparse import subtract_outer_product


@dataclass(frozen=True)
class SRDA(Extractor):
    """Spectral regression discriminant analysis; supports sparse data."""

    components: int | None = setting(None, COUNT, "number of components to keep")
    ridge: float = setting(0.1, POSITIVE_NUMBER, "L2 penalty (gamma)")
    length: str = setting(
        "solved", ParameterConstraint(choices=("solved", "unit")), "length of each component: solved (unscaled) or unit"
    )

    accepts_sparse = True
    is_limited_by_class_count = True

    def axes(self, training: Training) -> Floats:
        """Fit spectral regression discriminant analysis, and return its projection matrix.

        `training` holds the preprocessed feature matrix and its class labels. The result has the coefficients of a
        ridge regression onto the orthonormalized class indicators, of shape (column_count, component_count).
        """
        responses = compute_class_responses(tuple(training.class_counts.tolist()))[:, : self.components]
        if training.is_sparse:
            axes = self._solve_sparse(training, responses)
        else:
            gram = training.total_scatter + self.ridge / training.total_weight * np.eye(training.column_count)
            axes = linalg.solve_ridge_system(
                gram, training.between_root.T @ (responses * training.class_priors[:, None] ** 0.5)
            )
        return axes / np.maximum(np.linalg.norm(axes, axis=0), 1e-300) if self.length == "unit" else axes

    def _solve_sparse(self, training: Training, responses: Floats) -> Floats:
        """Return the ridge regression coefficients, of shape (column_count, target_count), by sparse LSQR.

        `training` holds the sparse feature matrix and its class labels. `responses`, of shape (class_count,
        target_count), has the regression targets: every row of class c has the target vector `responses[c]`.
        """
        centered = subtract_outer_product(training.matrix, np.ones(training.row_count), training.overall_mean)
        sqrt_weights = np.ones(training.row_count) if training.weights is None else np.sqrt(training.weights)
        X = aslinearoperator(diags_array(sqrt_weights)) @ centered
        solutions = [
            lsqr(X, sqrt_weights * response[training.labels], self.ridge**0.5, atol=1e-8, btol=1e-8, iter_lim=500)[0]
            for response in responses.T
        ]
        return np.column_stack(solutions)


@lru_cache(16)
def compute_class_responses(class_counts: tuple[float, ...]) -> Floats:
    """Return the regression targets of spectral regression discriminant analysis: (class_count, class_count − 1).

    `class_counts` has the row count of each class, and row c of the result is the target vector for class c. The
    columns are the class indicator vectors after Gram-Schmidt orthonormalization, starting from the constant vector.
    """
    counts = np.array(class_counts)
    if len(counts) == 1:
        return np.zeros((1, 1))
    tail_counts = np.cumsum(counts[::-1], dtype=float)[::-1]  # the rows in class j and all later classes
    negative_values = -np.sqrt(counts[:-1] / (tail_counts[:-1] * tail_counts[1:]))
    responses: Floats = np.tri(len(counts), len(counts) - 1, -1) * negative_values
    np.fill_diagonal(responses, np.sqrt(tail_counts[1:] / (counts[:-1] * tail_counts[:-1])))
    return responses
