"""Local Fisher discriminant analysis (Sugiyama 2007).

With S(K) = ½ Σ_ij K_ij (x_i − x_j)(x_i − x_j)ᵀ, the components are the leading generalized eigenvectors of
(S(K^b), S(K^w)), each scaled by the square root of its eigenvalue. For n rows, of which n_c are in class c:

    both rows in class c:    K^w_ij = a_ij / n_c    K^b_ij = a_ij (1/n − 1/n_c)
    different classes:       K^w_ij = 0             K^b_ij = 1/n

The affinity is a_ij = exp(−‖x_i − x_j‖² / (s_i s_j)), where s_i is the distance to the k-th neighbor in the same class.
Unlike in the paper, S(K^w) is shrunk toward its mean diagonal, and on a large table the sums within a class are
estimated from landmark rows.
"""

from dataclasses import dataclass

import numpy as np

from fecli.core import linalg
from fecli.core.arrays import Floats, Ints, compute_clipped_exp, compute_squared_distances, compute_squared_row_norms
from fecli.core.nearest_neighbors import find_neighbors_excluding_self
from fecli.core.training import Training
from fecli.extractors.base import Extractor
from fecli.extractors.landmarks import LANDMARK_COUNT, select_landmarks
from fecli.method import COUNT, FRACTION, SHRINKAGE, setting
from fecli.runtime.thread_pool import create_batch_slices


@dataclass(frozen=True)
class LFDA(Extractor):
    """Local Fisher discriminant analysis, for multimodal classes."""

    components: int | None = setting(None, COUNT, "number of components to keep")
    variance: float = setting(0.85, FRACTION, "fraction of the eigenvalue sum to keep, instead of components")
    k: int = setting(7, COUNT, "the k-th neighbor sets each row's local scale")
    shrinkage: float | str = setting("auto", SHRINKAGE, "shrinkage of the local within-class scatter: 0 to 1, or auto")
    anchors: int | str = setting(1000, LANDMARK_COUNT, "number of rows used to estimate the scatter, or all")

    takes_weights = False

    def axes(self, training: Training) -> Floats:
        """Fit local Fisher discriminant analysis, and return its projection matrix.

        `training` holds the preprocessed feature matrix and its class labels. The result has shape (column_count,
        component_count).
        """
        # Scatter matrices are divided by the row count. The pairs from different classes contribute the total scatter
        # minus each class's part of it.
        within = np.zeros_like(training.total_scatter)
        between = training.total_scatter.copy()
        landmark_sets = select_landmarks(training.class_row_indices, self.anchors)
        for landmarks, row_indices, mean, prior in zip(
            landmark_sets, training.class_row_indices, training.class_means, training.class_priors, strict=True
        ):
            if len(row_indices) > 1:
                centered = training.get_rows(landmarks.reference_indices) - mean
                local_scatter = prior * self._compute_local_scatter(centered, landmarks.landmark_indices)
                within += local_scatter
                between += (prior - 1) * local_scatter
                between -= prior * training.compute_scatter_about(mean, row_indices) / training.row_count
        whitener = linalg.compute_whitening_matrix(
            within, training.resolve_shrinkage(self.shrinkage), training.encoded_column_count
        )
        eigenvalues, eigenvectors = linalg.eigen(whitener.T @ between @ whitener)
        component_count = linalg.kept(eigenvalues, self.components, self.variance)
        return np.asarray(whitener @ (eigenvectors[:, :component_count] * np.sqrt(eigenvalues[:component_count])))

    def _compute_local_scatter(self, X: Floats, landmark_indices: Ints) -> Floats:
        """Return the local within-class scatter matrix of `X`, the centered rows of one class.

        It is the mean of ½ A_ij (x_i − x_j)(x_i − x_j)ᵀ over the rows i in `landmark_indices` (a subsample) and all
        rows j. The affinity A_ij is exp(−‖x_i − x_j‖² / (s_i s_j)), where s is a row's distance to its k-th neighbor.
        """
        kth_neighbors = find_neighbors_excluding_self(X, min(self.k, len(X) - 1))[:, -1]
        # A row with k duplicates has a local scale of 0. With this floor, it has affinity only to its duplicates.
        min_squared_scale = 1e-10 * compute_squared_row_norms(X).mean() + 1e-200
        inverse_scales = 1 / np.sqrt(compute_squared_row_norms(X - X[kth_neighbors]) + min_squared_scale)
        degrees = np.zeros(len(X))
        cross_products = np.zeros((X.shape[1], X.shape[1]))
        for batch in create_batch_slices(len(landmark_indices), len(X), min_batch_rows=32):
            batch_indices = landmark_indices[batch]
            exponents = compute_squared_distances(X[batch_indices], X)
            exponents *= -inverse_scales[batch_indices, None]
            exponents *= inverse_scales
            affinities = compute_clipped_exp(exponents)
            degrees += affinities.sum(axis=0)
            degrees[batch_indices] += affinities.sum(axis=1)
            cross_products += X[batch_indices].T @ (affinities @ X)
        scatter: Floats = (X.T * degrees) @ X - cross_products - cross_products.T
        return scatter / (2 * len(landmark_indices) * len(X))
