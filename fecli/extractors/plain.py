"""The identity extractor, which passes the features through unchanged."""

from dataclasses import dataclass

import numpy as np

from fecli.core.arrays import Floats
from fecli.core.training import Training
from fecli.extractors.base import Extractor


@dataclass(frozen=True)
class Plain(Extractor):
    """No extraction: the learner gets the original columns."""

    reads_labels = False
    transforms_features = False

    def axes(self, training: Training) -> Floats:
        """Return the identity as the projection matrix, since this extractor leaves the features unchanged.

        Its size is the column count of `training`, the preprocessed training data.
        """
        return np.eye(training.column_count)
