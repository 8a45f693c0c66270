"""The interface of a fitted preprocessing step."""

from dataclasses import dataclass
from typing import ClassVar

from fecli.core.arrays import Ints, Matrix
from fecli.core.fitted_state import FittedState
from fecli.core.onnx_graph import Tensor
from fecli.data.dataset import Feature


@dataclass(frozen=True, eq=False)
class PreprocessingStep(FittedState):
    """A fitted transformation of a feature matrix. A pipeline applies a sequence of them before its predictor.

    In array declarations, the axis `inputs` counts the step's input columns. The default methods describe a step
    that keeps its columns. To be loaded from model files, a subclass is listed in `fecli.pipeline.steps.STEP_TYPES`.
    """

    kind: ClassVar[str]
    """The step's name in model files. It must not change between releases."""
    accepts_sparse: ClassVar[bool] = False
    requires_encoded_input: ClassVar[bool] = False
    """The input must come from a FeatureEncoder, and so has no missing values or category codes."""
    is_cross_fitted: ClassVar[bool] = False
    """Training rows get out-of-fold values, which differ from what `transform` returns for the same rows."""

    def transform(self, values: Matrix) -> Matrix:
        """Map `values` of shape (row_count, input_count) to (row_count, output_count), without modifying them."""
        raise NotImplementedError

    def accepts_input(self, category_counts: Ints) -> bool:
        """Return whether this step, loaded from a model file, is consistent with the columns that it will receive.

        `category_counts` has the number of categories of each input column; 0 for a numeric column.
        """
        return True

    def get_output_category_counts(self, category_counts: Ints) -> Ints:
        """Return the number of categories of each output column (0 if numeric), given those of the input columns."""
        return category_counts

    def get_output_features(self, features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        """Return the name and categories of each output column, given those of the input columns."""
        return features

    def add_onnx_nodes(self, values: Tensor) -> Tensor:
        """Return the result of `transform` as a value in the ONNX graph of `values`."""
        raise NotImplementedError
