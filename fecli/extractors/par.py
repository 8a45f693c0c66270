"""Fisher's linear discriminant analysis (LDA), called parametric extraction by Pechenizkiy et al. (2006, equation 3).

The components maximize wᵀ S_B w / wᵀ S_W w, for the between-class scatter S_B and the within-class scatter S_W.
Simultaneous diagonalization finds them: whiten S_W, then take the leading eigenvectors of the whitened S_B. The paper
does not handle a singular S_W. Here it is shrunk toward its mean diagonal; `shrinkage=0` is the textbook method.
"""

from dataclasses import dataclass

import numpy as np

from fecli.core import linalg
from fecli.core.arrays import Floats
from fecli.core.training import Training
from fecli.extractors.base import Extractor
from fecli.method import COUNT, FRACTION, SHRINKAGE, setting


@dataclass(frozen=True)
class PAR(Extractor):
    """Linear discriminant analysis; at most classes - 1 components."""

    components: int | None = setting(None, COUNT, "number of components to keep")
    variance: float = setting(1.0, FRACTION, "fraction of between-class variance to keep, instead of components")
    shrinkage: float | str = setting("auto", SHRINKAGE, "shrinkage of the within-class scatter: 0 to 1, or auto")

    is_limited_by_class_count = True

    def axes(self, training: Training) -> Floats:
        """Fit linear discriminant analysis (LDA, the parametric form), and return its projection matrix.

        `training` holds the preprocessed feature matrix and its class labels. The result has shape (column_count,
        component_count).
        """
        whitener = training.get_whitening_matrix(self.shrinkage)
        between_root = training.between_root @ whitener
        class_count, dimension = between_root.shape
        if class_count < dimension and between_root.any():  # the smaller Gram matrix has the same eigenvalues
            eigenvalues, gram_vectors = linalg.eigen(between_root @ between_root.T)
            eigenvectors = between_root.T @ gram_vectors / eigenvalues**0.5
        else:
            eigenvalues, eigenvectors = linalg.eigen(between_root.T @ between_root)
        component_count = linalg.kept(eigenvalues[: max(class_count - 1, 1)], self.components, self.variance)
        return np.asarray(whitener @ eigenvectors[:, :component_count])
