"""Nonparametric discriminant analysis, or NPAR (Pechenizkiy, Puuronen and Tsymbal 2006, section 3.2).

This is LDA with a local between-class scatter, weighted toward the class boundaries as by Fukunaga and Mantock:

    S_N = Σ_i Σ_{c ≠ y_i} s_ic w_ic δ_ic δ_icᵀ,    w_ic = min(r_i^β, r_ic^β) / (r_i^β + r_ic^β)

δ_ic is row i minus the mean of its k nearest neighbors in class c. r_i and r_ic are the distances to the k-th neighbor
in the row's class and in class c. s_ic is the fraction of the rows outside the row's class that are in class c.

The paper specifies neither k nor β. Here neighbors are found after whitening with a shrunk within-class scatter, and
each component is scaled by the square root of its eigenvalue. On a large table, the sum over i is estimated from
landmark rows.

S_N misses a binary feature that determines the class of most rows, because the few exceptions are the nearest
other-class neighbors of every row. In that case, the part of the class means' scatter that S_N missed is added to it.
"""

from dataclasses import dataclass

import numpy as np

from fecli.core import linalg
from fecli.core.arrays import Floats, Ints, compute_slices_from_lengths, compute_squared_row_norms
from fecli.core.nearest_neighbors import NearestNeighborIndex, PointSet
from fecli.core.training import Training
from fecli.extractors.base import Extractor
from fecli.extractors.landmarks import LANDMARK_COUNT, select_landmarks
from fecli.method import COUNT, FRACTION, SHRINKAGE, ParameterConstraint, setting
from fecli.runtime.thread_pool import sum_batches

_DEFAULT_VARIANCE = 0.85
_MIN_RESIDUAL_SCATTER = 0.1
"""Whitened class means with this scatter are about 0.6 standard deviations apart."""
_MIN_SQUARED_RADIUS = 1e-20
"""With this floor, a row whose neighbors are all duplicates of it is weighted like a row on the class boundary."""


@dataclass(frozen=True)
class NPAR(Extractor):
    """Nonparametric discriminant analysis, from nearest neighbors."""

    components: int | None = setting(None, COUNT, "number of components to keep")
    variance: float = setting(
        _DEFAULT_VARIANCE, FRACTION, "fraction of between-class variance to keep, instead of components"
    )
    k: int = setting(15, COUNT, "number of neighbors per class")
    beta: float = setting(
        3.0, ParameterConstraint(float, 0, 100), "exponent by which row weights decay away from a class boundary"
    )
    shrinkage: float | str = setting("auto", SHRINKAGE, "shrinkage of the within-class scatter: 0 to 1, or auto")
    anchors: int | str = setting(500, LANDMARK_COUNT, "number of rows used to estimate the scatter, or all")
    means: str = setting(
        "auto",
        ParameterConstraint(choices=("auto", "never")),
        "add the scatter of the class means: auto (if missed) or never",
    )

    takes_weights = False

    def axes(self, training: Training) -> Floats:
        """Fit nonparametric discriminant analysis, and return its projection matrix.

        It is LDA with the between-class scatter measured from nearest neighbors instead of class means. `training`
        holds the preprocessed feature matrix and its class labels. The result has shape (column_count,
        component_count).
        """
        whitener = training.get_whitening_matrix(self.shrinkage)
        between = self._compute_between_scatter(training, whitener)
        eigenvalues, eigenvectors = linalg.eigen(between)
        means = training.between_root @ whitener
        default_axes = eigenvectors[:, : linalg.kept(eigenvalues, None, _DEFAULT_VARIANCE)]
        residual_means = means - means @ default_axes @ default_axes.T
        if self.means == "auto" and _is_residual_significant(residual_means, means, training.row_count):
            missed = residual_means.T @ residual_means
            eigenvalues, eigenvectors = linalg.eigen(between + missed * eigenvalues[0] / missed.trace())
        component_count = linalg.kept(eigenvalues, self.components, self.variance)
        return np.asarray(whitener @ (eigenvectors[:, :component_count] * np.sqrt(eigenvalues[:component_count])))

    def _compute_between_scatter(self, training: Training, whitener: Floats) -> Floats:
        """Return the between-class scatter matrix of nonparametric discriminant analysis, divided by the row count.

        It sums the weighted outer products of each row's offset from the mean of its k nearest neighbors in each other
        class. The rows of the labeled matrix `training` are first multiplied by the whitening matrix `whitener`.
        """
        landmark_sets = select_landmarks(training.class_row_indices, self.anchors)
        reference_indices = np.concatenate([subset.reference_indices for subset in landmark_sets])
        references = PointSet(training.get_rows(reference_indices) @ whitener)
        reference_slices = compute_slices_from_lengths([len(subset.reference_indices) for subset in landmark_sets])
        landmark_counts = [len(subset.landmark_indices) for subset in landmark_sets]
        landmark_slices = compute_slices_from_lengths(landmark_counts)
        landmark_indices = [
            span.start + subset.landmark_indices for span, subset in zip(reference_slices, landmark_sets, strict=True)
        ]
        landmarks = references[np.concatenate(landmark_indices)]
        X = landmarks.exact_coordinates

        # One search per class serves all landmarks. Those of the class find themselves, so it returns k + 1 neighbors.
        neighbors_by_class = []
        squared_radii = np.empty(len(X))
        for reference_slice, same_class in zip(reference_slices, landmark_slices, strict=True):
            class_points = references[reference_slice]
            class_size = len(class_points.exact_coordinates)
            index = NearestNeighborIndex(class_points, min(self.k + 1, class_size))
            neighbors = index.find_neighbors(landmarks, first_sorted_rank=min(self.k, class_size) - 1)
            kth_neighbors = class_points.exact_coordinates[neighbors[same_class, -1]]
            squared_radii[same_class] = compute_squared_row_norms(X[same_class] - kth_neighbors)
            neighbors_by_class.append(neighbors[:, : self.k])

        other_class_row_counts = np.maximum(training.row_count - training.class_counts, 1)
        weights = np.repeat(training.class_counts / landmark_counts / other_class_row_counts, landmark_counts)
        scatter = np.zeros((whitener.shape[1], whitener.shape[1]))
        for reference_slice, same_class, neighbors, class_row_count in zip(
            reference_slices, landmark_slices, neighbors_by_class, training.class_counts, strict=True
        ):
            class_rows = references.exact_coordinates[reference_slice]
            for others in (slice(0, same_class.start), slice(same_class.stop, len(X))):
                if others.start < others.stop:
                    scatter += class_row_count * self._compute_scatter_to_class(
                        X[others], class_rows, neighbors[others], squared_radii[others], weights[others]
                    )
        return scatter / training.row_count

    def _compute_scatter_to_class(
        self, X: Floats, class_rows: Floats, neighbor_indices: Ints, squared_radii: Floats, weights: Floats
    ) -> Floats:
        """Return Σ w·d·dᵀ over the rows of `X`, where d is a row's offset from the mean of its neighbors in a class.

        `class_rows` has the feature vectors of that class, which is not the rows' own. `neighbor_indices`, of shape
        (len(X), k), indexes it. w is the row's entry in `weights` times a factor that falls from ½ at the class
        boundary toward 0. The factor compares the distance to the k-th neighbor in `class_rows` with that in the row's
        own class, whose square is in `squared_radii`.
        """
        k = neighbor_indices.shape[1]
        mean_weights = np.full(k, 1 / k)

        def compute_batch_scatter(batch: slice) -> Floats:
            """Return the contribution of the rows `X[batch]` to the scatter matrix."""
            neighbors = class_rows.take(neighbor_indices[batch].T, axis=0, mode="wrap")
            other_radii = compute_squared_row_norms(X[batch] - neighbors[-1]) + _MIN_SQUARED_RADIUS
            same_radii = squared_radii[batch] + _MIN_SQUARED_RADIUS
            ratios = (np.minimum(other_radii, same_radii) / np.maximum(other_radii, same_radii)) ** (self.beta / 2)
            offsets: Floats = (mean_weights @ neighbors.reshape(k, -1)).reshape(neighbors.shape[1:])
            offsets -= X[batch]
            offsets *= np.sqrt(weights[batch] * ratios / (1 + ratios))[:, None]
            return np.asarray(offsets.T @ offsets)

        return sum_batches(compute_batch_scatter, len(X), k * X.shape[1], min_batch_rows=128)


def _is_residual_significant(residual_means: Floats, means: Floats, row_count: int) -> bool:
    """Return whether a projection loses most of the between-class variance, and more than sampling noise explains.

    `means` has one row per class: the centered, whitened class mean times the square root of the class prior.
    `residual_means` is the part of `means` that is orthogonal to the projection. `row_count`, the number of training
    rows, determines the sampling noise.
    """
    noise_scatter = means.size / row_count
    return float(np.sum(residual_means**2)) > max(float(np.sum(means**2)) / 2, _MIN_RESIDUAL_SCATTER, 3 * noise_scatter)
