"""The registry of preprocessing steps, and the step that applies a fitted feature extractor.

To add a step, subclass `PreprocessingStep` and list the class in `STEP_TYPES`. To have it fitted, add its
`StepFitter` to the sequence that `PipelineTrainer` selects.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fecli.core.arrays import Floats, Ints, Matrix
from fecli.core.onnx_graph import Tensor
from fecli.data.dataset import Feature
from fecli.extractors.base import FittedTransform, Projection
from fecli.preprocessing.feature_encoding import FeatureEncoder
from fecli.preprocessing.outliers import OutlierTransformer
from fecli.preprocessing.step import PreprocessingStep
from fecli.preprocessing.target_encoding import TargetEncoder
from fecli.preprocessing.text.encoder import TextEncoder


@dataclass(frozen=True, eq=False)
class ProjectionStep(PreprocessingStep):
    """Applies a fitted feature extractor. Only a linear `Projection` can be saved, not a third-party transformer."""

    kind = "projection"
    accepts_sparse = True
    requires_encoded_input = True

    projection: FittedTransform

    def transform(self, values: Matrix) -> Floats:
        """Return the features extracted from `values`, with shape (row_count, extracted_feature_count)."""
        return self.projection.transform(values)

    def accepts_input(self, category_counts: Ints) -> bool:
        """Return whether this linear projection has at least one output feature and the expected input width.

        `category_counts` has the number of categories of each input column (0 if numeric). Only its length is used.
        """
        assert isinstance(self.projection, Projection)
        return self.projection.output_count > 0 and len(self.projection.mean) == len(category_counts)

    def get_output_category_counts(self, category_counts: Ints) -> Ints:
        """Return a zero for each extracted feature: its number of categories, where 0 means numeric.

        `category_counts`, the same counts for the input columns, is unused.
        """
        return np.zeros(self.projection.output_count, np.intp)

    def get_output_features(self, features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        """Return numeric features named component_1, component_2 and so on, which replace the input `features`."""
        return tuple(Feature(f"component_{index + 1}") for index in range(self.projection.output_count))

    def to_json(self) -> dict[str, Any]:
        """Serialize the fitted projection to a JSON object for a model file."""
        return self.projection.to_json()

    @classmethod
    def from_json(cls, record: dict[str, Any], part_name: str, known_sizes: dict[str, int]) -> Self:
        """Deserialize a fitted linear projection from `record`, a JSON object in a model file.

        `part_name` names the record in errors. `known_sizes` maps array dimension names to their required lengths.
        """
        return cls(Projection.from_json(record, part_name, known_sizes))

    def add_onnx_nodes(self, values: Tensor) -> Tensor:
        """Return the extracted features as a value in the ONNX graph of `values`."""
        assert isinstance(self.projection, Projection)
        return (values - self.projection.mean) @ self.projection.components


STEP_TYPES: tuple[type[PreprocessingStep], ...] = (
    TextEncoder,
    OutlierTransformer,
    TargetEncoder,
    FeatureEncoder,
    ProjectionStep,
)
"""The steps that a model file may contain."""
