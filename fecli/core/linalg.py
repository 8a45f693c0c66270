"""Linear algebra with a deterministic eigenvector order and sign, which tolerates singular matrices."""

import numpy as np

from fecli.core.arrays import Floats, find_first_argmax

EIGENVALUE_TOLERANCE = 1e-10
"""An eigenvalue below this fraction of the largest is treated as rounding error."""


def eigen(scatter: Floats) -> tuple[Floats, Floats]:
    """Return the eigenvalues of the symmetric matrix `scatter`, largest first, and its eigenvectors as columns.

    Eigenvalues below 1e-10 times the largest are dropped. If none is positive, one placeholder pair with eigenvalue 1
    is returned, so that a projection always has a column.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(scatter)
    if eigenvalues[-1] <= 0:
        return np.ones(1), eigenvectors[:, :1]
    rank = np.count_nonzero(eigenvalues > EIGENVALUE_TOLERANCE * eigenvalues[-1])
    return eigenvalues[::-1][:rank], eigenvectors[:, ::-1][:, :rank]


def compute_whitening_matrix(scatter: Floats, shrinkage: float, column_count: int) -> Floats:
    """Return W such that Wᵀ S W = I, where S = (1 − shrinkage) · scatter + shrinkage · mean_variance · I.

    `scatter` is a covariance matrix, and `shrinkage` is from 0 to 1. mean_variance is the trace divided by
    `column_count`, the feature count before any dimension reduction. Without shrinkage, zero-variance directions are
    dropped.
    """
    mean_variance = scatter.trace() / column_count
    if mean_variance <= 1e-24:
        return np.eye(len(scatter))
    shrunk = (1 - shrinkage) * scatter
    shrunk.flat[:: len(scatter) + 1] += shrinkage * mean_variance
    if shrinkage > 1e-6:  # the matrix is positive definite, and Cholesky is several times faster
        return np.linalg.inv(np.linalg.cholesky(shrunk)).T
    eigenvalues, eigenvectors = eigen(shrunk)
    return eigenvectors / np.sqrt(eigenvalues)


def solve_ridge_system(gram: Floats, targets: Floats) -> Floats:
    """Solve `gram @ x = targets`, where `gram` already includes the ridge penalty.

    The diagonal of `gram` is increased slightly in place, in case the penalty was lost to rounding.
    """
    gram.flat[:: len(gram) + 1] *= 1 + 1e-14
    return np.linalg.solve(gram, targets)


def kept(eigenvalues: Floats, components: int | None, variance: float) -> int:
    """Return the number of projection components to keep, as in PCA, given descending `eigenvalues`.

    It is `components` if that is set, and otherwise the smallest number whose cumulative explained variance ratio
    reaches `variance` (0 to 1). It never exceeds `len(eigenvalues)`.
    """
    if components is None:
        cumulative_variance = eigenvalues.cumsum()
        components = int(cumulative_variance.searchsorted((variance - 1e-12) * cumulative_variance[-1])) + 1
    return min(components, len(eigenvalues))


def normalize_signs(axes: Floats) -> Floats:
    """Return the projection matrix `axes` with each column's largest-magnitude entry made positive by a sign flip.

    This makes the arbitrary signs of eigenvectors deterministic. The first entry wins a tie.
    """
    largest_entries = axes[find_first_argmax(np.abs(axes), axis=0, tolerance=1e-6), np.arange(axes.shape[1])]
    signs = np.copysign(1.0, largest_entries)
    oriented_axes: Floats = np.multiply(axes, signs, order="C")
    return oriented_axes
