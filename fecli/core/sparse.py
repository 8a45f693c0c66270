"""Center, scale and shift sparse matrices as linear operators, without making them dense."""

import numpy as np
from scipy.sparse import diags_array
from scipy.sparse.linalg import aslinearoperator

from fecli.core.arrays import Floats, Matrix


def subtract_outer_product(matrix: Matrix, left: Floats, right: Floats) -> Matrix:
    """Return `matrix − outer(left, right)` as a SciPy `LinearOperator`, so that a sparse `matrix` stays sparse."""
    return aslinearoperator(matrix) - aslinearoperator(left[:, None]) @ aslinearoperator(right[None, :])


def standardize_sparse(matrix: Matrix, center: Floats, scale: Floats) -> Matrix:
    """Return `(matrix − center) / scale` as a linear operator. `center` and `scale` have one entry per column."""
    return subtract_outer_product(matrix @ diags_array(1 / scale), np.ones(matrix.shape[0]), center / scale)
