"""Locality preserving projections (He and Niyogi 2004), with the defaults of Cai's code.

The components are the solutions of XᵀLX a = μ XᵀDX a with the smallest μ, where L is the Laplacian and D the degree
matrix of a neighbor graph. Two rows are connected if either is among the other's k nearest neighbors. The edge weight
is exp(−distance² / 2t²), where t is the mean distance between rows.

The paper has no rule for the number of components, so the default is as many as PCA would keep. On a large table, only
the edges of landmark rows are used.
"""

from dataclasses import dataclass

import numpy as np

from fecli.core import linalg
from fecli.core.arrays import (
    Floats,
    Ints,
    compute_squared_distances,
    compute_squared_row_norms,
    get_evenly_spaced_indices,
)
from fecli.core.nearest_neighbors import find_neighbors_excluding_self
from fecli.core.training import Training
from fecli.extractors.base import Extractor
from fecli.extractors.landmarks import LANDMARK_COUNT, select_landmarks
from fecli.method import COUNT, FRACTION, setting
from fecli.runtime.thread_pool import stack_batches, sum_batches

_MAX_BANDWIDTH_ROWS = 1000
"""The mean distance between rows is estimated from at most this many."""
_ZERO_EIGENVALUE = 1e-10


@dataclass(frozen=True)
class LPP(Extractor):
    """Locality preserving projections; unsupervised."""

    components: int | None = setting(None, COUNT, "number of components to keep")
    variance: float = setting(0.85, FRACTION, "keep as many components as PCA needs for this variance fraction")
    k: int = setting(5, COUNT, "number of neighbors")
    anchors: int | str = setting(1000, LANDMARK_COUNT, "number of rows used to estimate the scatter, or all")

    reads_labels = False
    takes_weights = False

    def axes(self, training: Training) -> Floats:
        """Fit locality preserving projections, which keep neighboring rows close, and return the projection matrix.

        `training` holds the preprocessed feature matrix; its labels are unused. The result has shape (column_count,
        component_count).
        """
        (landmarks,) = select_landmarks([np.arange(training.row_count)], self.anchors)
        X = training.get_rows(landmarks.reference_indices) - training.overall_mean
        sources, targets = self._find_edges(X, landmarks.landmark_indices)
        subsample = X[get_evenly_spaced_indices(len(X), _MAX_BANDWIDTH_ROWS)]
        bandwidth = float(np.sqrt(compute_squared_distances(subsample, subsample)).mean()) or 1.0

        def subtract_endpoints(edges: slice) -> Floats:
            """Return the difference between the two rows of each graph edge in the batch `edges`."""
            source_rows: Floats = X[sources[edges]]
            target_rows: Floats = X[targets[edges]]
            return source_rows - target_rows

        squared_lengths = stack_batches(
            lambda edges: compute_squared_row_norms(subtract_endpoints(edges)), len(sources), training.column_count
        )
        weights = np.exp(-squared_lengths / (2 * bandwidth**2))
        laplacian_scatter = sum_batches(
            lambda edges: (subtract_endpoints(edges).T * weights[edges]) @ subtract_endpoints(edges),
            len(sources),
            training.column_count,
        )
        degrees = np.bincount(sources, weights, len(X)) + np.bincount(targets, weights, len(X))
        whitener = linalg.compute_whitening_matrix((X.T * degrees) @ X, 0, training.encoded_column_count)
        component_count = self.components or linalg.kept(linalg.eigen(training.total_scatter)[0], None, self.variance)
        eigenvalues, eigenvectors = np.linalg.eigh(whitener.T @ laplacian_scatter @ whitener)
        axes: Floats = whitener @ eigenvectors
        is_tied = eigenvalues < _ZERO_EIGENVALUE
        if is_tied.sum() > 1:  # a disconnected graph: order its null space by variance, not by rounding error
            tied_axes = axes[:, is_tied]
            axes[:, is_tied] = tied_axes @ np.linalg.eigh(tied_axes.T @ tied_axes)[1]
        axes = axes[:, :component_count]
        return axes / np.sqrt(compute_squared_row_norms(axes.T))

    def _find_edges(self, X: Floats, landmark_indices: Ints) -> tuple[Ints, Ints]:
        """Return the edges that join each row of `X` at `landmark_indices` to its k nearest neighbors.

        The two arrays hold the row indices of the endpoints. Each undirected edge occurs once.
        """
        neighbor_indices = find_neighbors_excluding_self(X, min(self.k, len(X) - 1), landmark_indices)
        lower = np.minimum(landmark_indices[:, None], neighbor_indices)
        upper = np.maximum(landmark_indices[:, None], neighbor_indices)
        return np.divmod(np.unique(lower * len(X) + upper), len(X))
