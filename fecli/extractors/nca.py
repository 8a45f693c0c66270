"""Neighborhood components analysis (Goldberger, Roweis, Hinton and Salakhutdinov 2004).

The projection A maximizes Σ_i Σ_{j ≠ i, same class} softmax_j(−‖Aᵀ(x_i − x_j)‖²), the expected leave-one-out accuracy
of a stochastic nearest-neighbor classifier.

The paper uses the full gradient, which costs O(n²) per step. Here each Adam step uses a random mini-batch, so its cost
does not depend on the row count. A starts from the leading principal components. After half of the steps it is reduced
to its principal axes, and the remaining steps optimize it at that size.
"""

from dataclasses import dataclass

import numpy as np

from fecli.core import linalg
from fecli.core.arrays import Floats, Ints, compute_squared_row_norms
from fecli.core.training import Training
from fecli.extractors.base import Extractor
from fecli.method import COUNT, FRACTION, setting

_BATCH_ROWS = 1536
_QUERY_ROWS = 256
"""The objective is evaluated at this many rows of each mini-batch. All rows of the batch serve as neighbors."""
_INITIAL_COMPONENTS = 64
_LEARNING_RATE = 0.3


@dataclass(frozen=True)
class NCA(Extractor):
    """Neighborhood components analysis; optimizes k-NN accuracy."""

    components: int | None = setting(None, COUNT, "number of components to keep")
    variance: float = setting(0.95, FRACTION, "fraction of the projected variance to keep, instead of components")
    steps: int = setting(80, COUNT, "number of gradient steps")

    takes_weights = False

    def axes(self, training: Training) -> Floats:
        """Fit neighborhood components analysis, and return its projection matrix.

        `training` holds the preprocessed feature matrix and its class labels. The result has shape (column_count,
        component_count).
        """
        eigenvalues, eigenvectors = linalg.eigen(training.total_scatter)
        initial_count = max(_INITIAL_COMPONENTS, self.components or 0)
        basis = eigenvectors[:, :initial_count] / np.sqrt(eigenvalues.sum() / min(len(eigenvalues), 8))
        X = training.matrix @ basis - training.overall_mean @ basis
        covariance = X.T @ X / len(X)
        rng = np.random.default_rng(0)
        axes: Floats = np.eye(basis.shape[1])
        for step_count, components, variance in [
            (self.steps // 2, self.components, self.variance),
            (self.steps - self.steps // 2, None, 1.0),
        ]:
            if len(X) > 1:
                axes = _run_adam(axes, X, training.labels, step_count, rng)
            eigenvalues, eigenvectors = linalg.eigen(axes.T @ covariance @ axes)
            axes = axes @ eigenvectors[:, : linalg.kept(eigenvalues, components, variance)]
        return np.asarray(basis @ axes)


def _run_adam(axes: Floats, X: Floats, labels: Ints, step_count: int, rng: np.random.Generator) -> Floats:
    """Optimize the projection matrix `axes` with `step_count` mini-batch Adam steps, and return the result.

    The objective is that of neighborhood components analysis: the soft nearest-neighbor accuracy on `X` and `labels`.
    Adam uses β₁ = 0.8, β₂ = 0.95 and one second moment for the whole matrix, which makes it invariant to rotations. The
    learning rate decays linearly during the second half of the steps.
    """
    first_moment = np.zeros_like(axes)
    second_moment = 0.0
    for step in range(1, step_count + 1):
        batch = rng.choice(len(X), min(len(X), _BATCH_ROWS), replace=False)
        gradient = compute_nca_gradient(axes, X[batch], labels[batch], _QUERY_ROWS)
        first_moment = 0.8 * first_moment + 0.2 * gradient
        second_moment = 0.95 * second_moment + 0.05 * float(np.sum(gradient**2))
        rate = _LEARNING_RATE * min(1, 2 * (1 - (step - 1) / step_count))
        axes = axes + rate * first_moment / (1 - 0.8**step) / (np.sqrt(second_moment / (1 - 0.95**step)) + 1e-6)
    return axes


def compute_nca_gradient(axes: Floats, X: Floats, labels: Ints, query_count: int) -> Floats:
    """Return the gradient of the neighborhood components analysis objective for the projection matrix `axes`.

    The objective is the expected accuracy of a stochastic nearest-neighbor classifier on `X @ axes`. It is averaged
    over the first `query_count` rows, with all other rows as neighbors. The result has the shape of `axes`.
    """
    features = (X @ axes).astype(np.float32)  # twice as fast, and a gradient needs little precision
    queries = features[:query_count]
    # In place, `weights` becomes the softmax over negative squared distances, and then each pair's gradient weight.
    weights = 2 * queries @ features.T
    weights -= compute_squared_row_norms(features)
    np.fill_diagonal(weights, -np.inf)
    weights -= weights.max(axis=1, keepdims=True)
    np.exp(np.maximum(weights, -30, out=weights), out=weights)
    weights /= weights.sum(axis=1, keepdims=True)
    same_class_probabilities = weights * (labels[:query_count, None] == labels)
    weights *= same_class_probabilities.sum(axis=1, keepdims=True)
    weights -= same_class_probabilities  # each row now sums to zero
    feature_gradient = weights.sum(axis=0)[:, None] * features - weights.T @ queries
    feature_gradient[:query_count] -= weights @ features
    return np.asarray(2 / len(queries) * X.T @ feature_gradient)
