"""Build an ONNX graph with NumPy-like expressions. All numbers are doubles, as they are in fecli."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import onnx

from fecli.core.arrays import Floats, Ints

_OPSETS = {"": 21, "ai.onnx.ml": 5}
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")
_IR_VERSION = 10
_ROW_DIMENSION = "rows"

type Operand = Tensor | Floats | float


class GraphBuilder:
    """Collects the inputs, nodes, constants and outputs of one graph."""

    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="fecli")

    def add_input(self, name: str, dtype: type, width: int) -> Tensor:
        """Declare an input of shape (rows, `width`). `dtype` is float or str."""
        self._graph.input.append(_describe_value(name, dtype, [width]))
        return Tensor(self, name)

    def add_output(self, name: str, value: Tensor, dtype: type, row_shape: Sequence[int]) -> None:
        """Declare `value`, of shape (rows, *`row_shape`), as the output `name`. `dtype` is float or str."""
        self._graph.node.append(onnx.helper.make_node("Identity", [value.name], [name]))
        self._graph.output.append(_describe_value(name, dtype, row_shape))

    def add_node(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Apply `operator` to `inputs`, of which any that is not a `Tensor` becomes a constant."""
        input_names = [value.name if isinstance(value, Tensor) else self._add_constant(value) for value in inputs]
        name = f"fecli/node_{len(self._graph.node)}"
        domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
        for key, value in attributes.items():
            attributes[key] = onnx.numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        self._graph.node.append(onnx.helper.make_node(operator, input_names, [name], domain=domain, **attributes))
        return Tensor(self, name)

    def _add_constant(self, value: Any) -> str:
        """Store the array or number `value` in the graph, and return its name."""
        name = f"fecli/constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def serialize_model(self, producer_version: str, metadata: Mapping[str, str]) -> bytes:
        """Return the validated graph as the content of an .onnx file."""
        model = onnx.helper.make_model(
            self._graph,
            ir_version=_IR_VERSION,
            opset_imports=[onnx.helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()],
            producer_name="fecli",
            producer_version=producer_version,
        )
        onnx.helper.set_model_props(model, dict(metadata))
        onnx.checker.check_model(model)
        return bytes(model.SerializeToString())


def _describe_value(name: str, dtype: type, row_shape: Sequence[int]) -> Any:
    """Return the ONNX declaration of a tensor of doubles or strings, of shape (rows, *`row_shape`)."""
    element_type = onnx.TensorProto.STRING if dtype is str else onnx.TensorProto.DOUBLE
    return onnx.helper.make_tensor_value_info(name, element_type, [_ROW_DIMENSION, *row_shape])


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph, whose first axis is the rows. Each operation adds nodes to the graph."""

    graph: GraphBuilder
    name: str

    def apply(self, operator: str, *other_inputs: Any, **attributes: Any) -> Tensor:
        """Return the result of the ONNX `operator`, with this tensor as its first input."""
        return self.graph.add_node(operator, self, *other_inputs, **attributes)

    def _combine(self, operator: str, other: Operand) -> Tensor:
        """Apply the binary `operator` to this tensor of doubles and `other`."""
        return self.apply(operator, _to_double_operand(other))

    def __add__(self, other: Operand) -> Tensor:
        return self._combine("Add", other)

    def __sub__(self, other: Operand) -> Tensor:
        return self._combine("Sub", other)

    def __mul__(self, other: Operand) -> Tensor:
        return self._combine("Mul", other)

    def __truediv__(self, other: Operand) -> Tensor:
        return self._combine("Div", other)

    def __matmul__(self, other: Operand) -> Tensor:
        return self._combine("MatMul", other)

    def __gt__(self, other: Operand) -> Tensor:
        return self._combine("Greater", other)

    def __ge__(self, other: Operand) -> Tensor:
        return self._combine("GreaterOrEqual", other)

    def compare_equal(self, other: Operand) -> Tensor:
        """Return where this tensor equals `other`."""
        return self._combine("Equal", other)

    def clip_below(self, minimum: float) -> Tensor:
        """Return this tensor with every smaller value raised to `minimum`."""
        return self._combine("Max", minimum)

    def cast_to(self, dtype: type) -> Tensor:
        """Convert to doubles if `dtype` is float, or to 64-bit integers if it is int."""
        return self.apply("Cast", to=onnx.TensorProto.DOUBLE if dtype is float else onnx.TensorProto.INT64)

    def replace_where(self, condition: Tensor, replacement: Operand) -> Tensor:
        """Return `replacement` where `condition` is true, and this tensor elsewhere."""
        return condition.apply("Where", _to_double_operand(replacement), self)

    def fill_missing(self, replacement: Operand) -> Tensor:
        """Return this tensor with `replacement` in place of NaN."""
        return self.replace_where(self.apply("IsNaN"), replacement)

    def take_columns(self, column_indices: Ints | Sequence[int]) -> Tensor:
        """Return the columns at `column_indices`."""
        return self.apply("Gather", np.asarray(column_indices, np.int64), axis=1)

    def append_columns(self, *others: Tensor) -> Tensor:
        """Return this matrix with the columns of `others` appended."""
        return self.apply("Concat", *others, axis=1)

    def gather_rows_from(self, table: Any) -> Tensor:
        """Return the rows of the array `table` that this tensor's whole numbers index, as `table[indices]` does."""
        return self.graph.add_node("Gather", table, self.cast_to(int))

    def reshape_rows(self, *row_shape: int) -> Tensor:
        """Return this tensor with the shape (rows, *`row_shape`)."""
        return self.apply("Reshape", np.array([0, *row_shape], np.int64))

    def reduce_columns(self, operator: str) -> Tensor:
        """Apply a reduction such as "ReduceSum" to the second axis, which is kept with a length of 1."""
        return self.apply(operator, np.array([1], np.int64))

    def find_first_argmax(self, tolerance: float = 0) -> Tensor:
        """Return each row's first column within the relative `tolerance` of its maximum, as doubles in one column."""
        maximum = self.reduce_columns("ReduceMax")
        is_maximal = self >= maximum - maximum.apply("Abs") * tolerance
        return is_maximal.cast_to(float).apply("ArgMax", axis=1).cast_to(float)

    def compute_arcsinh(self) -> Tensor:
        """Return the inverse hyperbolic sine. ONNX Runtime's own operator has only single precision."""
        magnitudes = self.apply("Abs") + (self * self + 1).apply("Sqrt")
        return self.apply("Sign") * magnitudes.apply("Log")


def _to_double_operand(operand: Operand) -> Tensor | Floats:
    """Return `operand` itself if it is in a graph, and otherwise as an array of doubles."""
    return operand if isinstance(operand, Tensor) else np.asarray(operand, np.float64)
