"""Fitted state as plain arrays with declared shapes, which model files store as JSON and validate on loading."""

from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from fecli.core.arrays import Ints

_MAX_STORED_MAGNITUDE = 1e300


class CorruptModelError(Exception):
    """A model file is invalid. The message names the invalid part, such as `encoder.scale`."""


def require_valid(condition: object, part_name: str) -> None:
    """Raise CorruptModelError unless `condition` is true. `part_name` names the model file entry being validated."""
    if not condition:
        raise CorruptModelError(part_name)


def define_array_field(key: str, *axes: str, is_integer: bool = False, is_positive: bool = False) -> Any:
    """Return a dataclass field for an array that is saved under the JSON key `key` in a model file.

    `axes` names each dimension, and is empty for a scalar; dimensions with the same name must have the same length.
    Loading checks those lengths, and that the values are integers (`is_integer`) or above 0 (`is_positive`).
    """
    return field(metadata={"key": key, "axes": axes, "is_integer": is_integer, "is_positive": is_positive})


def parse_array(value: Any, part_name: str, axis_count: int, is_integer: bool = False) -> Any:
    """Convert nested JSON lists to a finite array with `axis_count` dimensions, or raise CorruptModelError.

    `part_name` names the model file entry in that error. The dtype is integer if `is_integer`, and otherwise float.
    """
    try:
        array = np.array(value)
    except ValueError, OverflowError:
        raise CorruptModelError(part_name) from None
    has_valid_dtype = array.size == 0 or array.dtype.kind in ("i" if is_integer else "if")
    require_valid(array.ndim == axis_count and has_valid_dtype, part_name)
    require_valid((np.abs(array) < _MAX_STORED_MAGNITUDE).all(), part_name)
    return array.astype(np.intp if is_integer else float)


@dataclass(frozen=True, eq=False)
class FittedState:
    """The result of fitting a method. A subclass that can be saved declares each field with `define_array_field`."""

    def is_valid(self, axis_lengths: dict[str, int]) -> bool:
        """Return whether the array values loaded from a model file are valid, for example that indices are in range.

        Shapes are already validated. `axis_lengths` maps the name of each array dimension to its length. The default
        accepts any values.
        """
        return True

    def to_serializable(self) -> FittedState:
        """Return an equivalent fitted object whose fields are all NumPy arrays, for saving; by default `self`.

        A subclass that holds a third-party object, such as a LightGBM booster, overrides this.
        """
        return self

    def to_json(self) -> dict[str, Any]:
        """Return a JSON-serializable dict that maps each array field's key in the model file to nested lists."""
        return {entry.metadata["key"]: getattr(self, entry.name).tolist() for entry in fields(self)}

    @classmethod
    def from_json(cls, record: dict[str, Any], part_name: str, known_sizes: dict[str, int]) -> Self:
        """Build an instance from `record`, which maps keys to nested lists, validating each array's type and shape.

        `known_sizes` maps dimension names to their required lengths. Invalid data raises a CorruptModelError that names
        `part_name`, the entry of the model file that `record` came from.
        """
        sizes = dict(known_sizes)
        arrays = {}
        for entry in fields(cls):
            declaration = entry.metadata
            array_name = f"{part_name}.{declaration['key']}"
            axes = declaration["axes"]
            array = parse_array(record.get(declaration["key"]), array_name, len(axes), declaration["is_integer"])
            for axis, size in zip(axes, array.shape, strict=True):
                require_valid(sizes.setdefault(axis, size) == size, array_name)
            require_valid(not declaration["is_positive"] or (array > 0).all(), array_name)
            arrays[entry.name] = array
        state = cls(**arrays)
        require_valid(state.is_valid(sizes), part_name)
        return state


def are_indices_in_range(indices: Ints, count: int) -> bool:
    """Return whether 0 <= index < `count` for every index."""
    return bool(((indices >= 0) & (indices < count)).all())
