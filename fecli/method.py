"""The base class of samplers, extractors, selectors and learners, and the declaration of their hyperparameters."""

import math
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

from fecli.errors import UsageError
from fecli.messages import quote_value

_MAX_MAGNITUDE = 1e100


@dataclass(frozen=True)
class ParameterConstraint:
    """The values that a hyperparameter or option accepts: numbers within bounds, a choice of strings, or both."""

    number_type: type[int] | type[float] | None = None
    """None if only `choices` are accepted."""
    min_value: float = -math.inf
    max_value: float = math.inf
    is_min_exclusive: bool = False
    choices: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.number_type is None:
            return " or ".join(self.choices)
        text = "an integer" if self.number_type is int else "a number"
        if self.min_value > -math.inf:
            text += f" {'above' if self.is_min_exclusive else 'from'} {self.min_value:g}"
        if self.max_value < math.inf:
            text += f" up to {self.max_value:,.10g}"
        return ", or ".join([text, *self.choices])

    def parse_value(self, value: object, name: str) -> Any:
        """Convert `value` to a number or one of `choices`, or raise a `UsageError` about the parameter `name`."""
        text = str(value).strip()
        if text in self.choices:
            return text
        try:
            number = self.number_type(text) if self.number_type else math.nan
        except ValueError:
            number = math.nan
        is_above_min = number > self.min_value if self.is_min_exclusive else number >= self.min_value
        if abs(number) < _MAX_MAGNITUDE and is_above_min and number <= self.max_value:
            return number
        raise UsageError(f"{name} must be {self}, not {quote_value(text)}.")


COUNT = ParameterConstraint(int, 1, 1e9)
FRACTION = ParameterConstraint(float, 0, 1, is_min_exclusive=True)
POSITIVE_NUMBER = ParameterConstraint(float, 0, is_min_exclusive=True)
CLASS_PRIOR = ParameterConstraint(choices=("rows", "equal"))
SHRINKAGE = ParameterConstraint(float, 0, 1, choices=("auto",))


def setting[T](default: T, constraint: ParameterConstraint, description: str = "", /) -> T:
    """Declare a hyperparameter as a dataclass field of a sampler, extractor, selector or learner class.

    `constraint` defines the valid values. The CLI help shows `default` and `description`.
    """
    return field(default=default, metadata={"constraint": constraint, "description": description})


@dataclass(frozen=True)
class Method:
    """An unfitted sampler, extractor, selector or learner. Its fields are hyperparameters, validated on creation."""

    required_module: ClassVar[str | None] = None
    """A module that fitting imports. It is preloaded before workers are forked, so that it is imported only once."""
    is_third_party: ClassVar[bool] = False
    takes_weights: ClassVar[bool] = True
    """Whether sample weights are supported. False for methods that count each row as one neighbor."""

    def __post_init__(self) -> None:
        for parameter in fields(self):
            value = getattr(self, parameter.name)
            if value is not None or parameter.default is not None:
                constraint = parameter.metadata["constraint"]
                object.__setattr__(self, parameter.name, constraint.parse_value(value, parameter.name))

    @property
    def type_key(self) -> object:
        """A key that is equal for methods that differ only in their hyperparameters."""
        return type(self)

    @property
    def non_default_hyperparameters(self) -> dict[str, Any]:
        """The hyperparameter values that differ from their defaults, by name."""
        return {
            parameter.name: value
            for parameter in fields(self)
            if (value := getattr(self, parameter.name)) != parameter.default
        }
