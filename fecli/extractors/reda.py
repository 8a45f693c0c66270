"""REDA-SRDA (Yuan and Hu 2009), a robust form of spectral regression discriminant analysis, reconstructed.

Only the opening of that paper was available. From it, and from the kernel term that the DCG paper quotes, the objective
is taken to be the regularized correntropy

    J = Σ_i exp(−‖Aᵀx_i + a₀ − t_i‖² / σ²) − (γ / σ²) ‖A‖²,

where t_i is the one-hot class indicator of row i. Half-quadratic optimization maximizes J by iteratively reweighted
ridge regression, which gives less weight to rows with large residuals. The initialization, the rule for σ and the
stopping criterion do not come from the paper.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fecli.core import linalg
from fecli.core.arrays import Floats, compute_squared_row_norms
from fecli.core.training import Training
from fecli.extractors.base import Extractor
from fecli.method import COUNT, POSITIVE_NUMBER, setting
from fecli.runtime.thread_pool import stack_batches, sum_batches

_KERNEL_WIDTH_FACTOR = 3
"""σ² is this multiple of the mean squared residual. A narrower kernel also discounts correctly labeled rows."""
_MAX_EXPONENT = 13
"""The DCG paper treats exp(−u) as zero for u above this value."""


@dataclass(frozen=True, eq=False)
class IterationState:
    """The regression solution after one REDA iteration."""

    coefficients: Floats
    """Shape (column_count, class_count)."""
    intercept: Floats
    """One entry per class, for centered rows."""
    sigma_squared: float
    """The squared kernel width."""


@dataclass(frozen=True)
class REDA(Extractor):
    """SRDA that is robust to outliers and label noise (a reconstruction)."""

    ridge: float = setting(0.1, POSITIVE_NUMBER, "L2 penalty (gamma)")
    sigma: float | None = setting(None, POSITIVE_NUMBER, "fixed kernel width; default: estimated from the residuals")
    rounds: int = setting(50, COUNT, "maximum iterations")

    is_limited_by_class_count = True

    def axes(self, training: Training) -> Floats:
        """Fit an outlier-robust ridge regression to the one-hot labels, and return it as a projection matrix.

        `training` holds the preprocessed feature matrix and its class labels. The result has the regression
        coefficients, of shape (column_count, class_count).
        """
        *_, final_state = self.iter_solutions(training)
        return final_state.coefficients

    def iter_solutions(self, training: Training) -> Iterator[IterationState]:
        """Fit a robust ridge regression to the one-hot labels by iteratively reweighted least squares.

        `training` holds the preprocessed feature matrix and its class labels. Yield the coefficients, intercept and σ²
        after each iteration; the next one weights each row by exp(−‖residual‖² / σ²). Iteration stops at convergence or
        after `self.rounds` iterations.
        """
        class_count = len(training.class_counts)
        input_count = training.column_count + 1  # with the intercept

        def build_batch(batch: slice) -> Floats:
            """Return a batch of centered training rows, followed by a column of ones and the one-hot labels."""
            one_hot = training.labels[batch, None] == np.arange(class_count)
            return np.column_stack([training.get_rows(batch) - training.overall_mean, np.ones(len(one_hot)), one_hot])

        augmented: Floats = stack_batches(build_batch, training.row_count, training.column_count + class_count)
        penalty = np.diag(np.append(np.full(training.column_count, self.ridge), 1e-300))
        residual_map = np.vstack([np.zeros((input_count, class_count)), -np.eye(class_count)])
        sample_weights = np.ones(training.row_count) if training.weights is None else training.weights
        weights: Floats = sample_weights
        solution: Floats = np.zeros((input_count, class_count))

        def compute_normal_equations(batch: slice) -> Floats:
            """Return the weighted products [XᵀWX, XᵀWY] of a batch of training rows."""
            return np.asarray((augmented[batch, :input_count].T * weights[batch]) @ augmented[batch])

        for _ in range(self.rounds):
            products = sum_batches(compute_normal_equations, len(augmented), augmented.shape[1], min_batch_rows=2048)
            previous = solution
            solution = linalg.solve_ridge_system(products[:, :input_count] + penalty, products[:, input_count:])
            residual_map[:input_count] = solution
            squared_errors = compute_squared_row_norms(augmented @ residual_map)
            estimated_width = _KERNEL_WIDTH_FACTOR * float(squared_errors @ sample_weights) / training.total_weight
            sigma_squared = self.sigma**2 if self.sigma else max(estimated_width, 1e-12)
            yield IterationState(solution[:-1], solution[-1], sigma_squared)
            if np.abs(solution - previous).max() <= 1e-6 * np.abs(solution).max():
                return
            weights = sample_weights * np.exp(np.maximum(squared_errors / -sigma_squared, -300))

    def compute_alpha_bounds(self, training: Training) -> tuple[float, float] | None:
        """Return the (low, high) range of shift strengths α at which the robust regression ignores no class, or None.

        The shift subtracts α·c from every value in the rows of class c = 1, 2, ... of the labeled matrix `training`, to
        separate the classes. This extractor regresses the one-hot labels on the features, and weights each row by
        exp(−‖residual‖² / σ²). In the range, ‖residual‖² / σ² is below 13 for every class, evaluated with the unshifted
        fit at the class's shifted column minima (equation 3 of the paper on dispelling classes gradually). None means
        that no such α exists.
        """
        basis, reduced = training.row_space if training.is_wide else (None, training)
        *_, final_state = self.iter_solutions(reduced)
        axes = final_state.coefficients if basis is None else basis @ final_state.coefficients
        low = -math.inf
        high = math.inf
        for label, row_indices in enumerate(training.class_row_indices):
            # At shift α, the class's residual is `residual - α * slope`.
            residual = (training.matrix[row_indices].min(axis=0) - training.overall_mean) @ axes + final_state.intercept
            residual[label] -= 1
            slope = (label + 1) * axes.sum(axis=0)
            curvature = max(float(slope @ slope), 1e-300)
            best_alpha = float(residual @ slope) / curvature
            slack = _MAX_EXPONENT * final_state.sigma_squared - np.sum((residual - best_alpha * slope) ** 2)
            if slack <= 0:
                return None
            half_width = math.sqrt(slack / curvature)
            low = max(low, best_alpha - half_width)
            high = min(high, best_alpha + half_width)
        return (float(low), float(high)) if low < high else None
