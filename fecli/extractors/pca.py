"""Principal component analysis (Pechenizkiy, Puuronen and Tsymbal 2006, equation 2).

The components are the leading eigenvectors of the covariance matrix, S w = λ w. By default, the fewest are kept whose
eigenvalues reach 85% of the total. On z-scored columns, the default, this equals WEKA's PCA of the correlation matrix.
"""

from dataclasses import dataclass

from fecli.core import linalg
from fecli.core.arrays import Floats
from fecli.core.training import Training
from fecli.extractors.base import Extractor
from fecli.method import COUNT, FRACTION, setting


@dataclass(frozen=True)
class PCA(Extractor):
    """Principal component analysis; unsupervised."""

    components: int | None = setting(None, COUNT, "number of components to keep")
    variance: float = setting(0.85, FRACTION, "fraction of variance to keep, instead of components")

    reads_labels = False

    def axes(self, training: Training) -> Floats:
        """Fit PCA, and return its projection matrix: the leading eigenvectors of the covariance matrix.

        `training` holds the preprocessed feature matrix; its labels are unused. The result has shape (column_count,
        component_count).
        """
        eigenvalues, eigenvectors = linalg.eigen(training.total_scatter)
        return eigenvectors[:, : linalg.kept(eigenvalues, self.components, self.variance)]
