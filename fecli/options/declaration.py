"""The building blocks of an option declaration: its value type, help text and commands."""

import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from fecli.errors import UsageError
from fecli.method import ParameterConstraint
from fecli.options.parsers import parse_fraction, parse_metric_values, parse_threshold, split_option_values


@dataclass(frozen=True)
class ValueType:
    """The values that an option accepts, and how they are parsed."""

    python_type: str
    """The accepted Python types, as shown in docstrings."""
    parse: Callable[[Any, str], Any] = lambda value, flag: value
    """Takes the raw value and the flag to name in errors. It must accept its own result, for `dataclasses.replace`."""
    is_repeatable: bool = False
    """Whether the flag may be passed more than once."""
    choices: tuple[str, ...] = ()
    """The accepted strings, for shell completion."""
    accepts_mapping: bool = False


@dataclass(frozen=True)
class Option:
    """The declaration of one option. Its name is that of the dataclass field that it is attached to."""

    value_type: ValueType
    metavar: str | None
    """The placeholder for the value in help. None for a boolean flag."""
    help: str
    commands: Collection[str]
    """The commands that accept the option."""
    common_in: Collection[str] = ()
    """The commands whose short help (-h) lists the option. That page must fit in 50 lines of 80 columns."""
    help_by_command: Mapping[str, str] = field(default_factory=dict)
    """Replaces `help` for the commands in which the meaning or the default differs."""
    python_help: str | None = None
    """Replaces the help text in Python docstrings."""
    help_group: str | None = None
    """The heading in --help. None means that of the option's dataclass."""
    default: Any = None
    """None leaves the choice to the command, or to inference from the table."""
    aliases: tuple[str, ...] = ()
    """Other spellings of the flag. A long one is also a Python keyword."""
    cli_only_in: Collection[str] = ()
    """The commands whose Python function has no such keyword."""

    def as_field(self) -> Any:
        """Return a dataclass field with this option's default, and with the option itself in `metadata["option"]`."""
        return field(default=self.default, metadata={"option": self})


def _parse_text(value: Any, flag: str) -> str:
    """Convert the option `value`, a path, number or string, to a string. `flag` is the option's name."""
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def _parse_names(value: Any, flag: str) -> tuple[str, ...]:
    """Convert the option `value`, one name or an iterable of names, to a tuple of strings.

    Strings are not split at commas, because a column name may contain one. `flag` is the option's name.
    """
    is_collection = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(map(str, value if is_collection else [value]))


def _parse_list(value: Any, flag: str) -> tuple[Any, ...]:
    """Split the option `value`, a comma-separated string or a list of them, into a tuple of items.

    Raises UsageError, naming the option `flag`, if there are no items.
    """
    items = tuple(split_option_values(value))
    if not items:
        raise UsageError(f"{flag} is empty.")
    return items


def create_fraction_type(*, allow_zero: bool = False, allow_one: bool = False) -> ValueType:
    """Create the value parser of an option that takes a fraction between 0 and 1, written as 0.3 or 30%."""
    return ValueType("float or str", partial(parse_fraction, allow_zero=allow_zero, allow_one=allow_one))


def create_choice_type(*choices: str) -> ValueType:
    """Create the value parser of an option that takes one of the strings in `choices`."""
    return ValueType(" or ".join(map(repr, choices)), ParameterConstraint(choices=choices).parse_value, choices=choices)


def create_integer_type(min_value: int, max_value: float = math.inf, choices: tuple[str, ...] = ()) -> ValueType:
    """Create the value parser of an option that takes an integer within inclusive bounds, or a string in `choices`.

    An integral float such as 3.0 is accepted as 3.
    """
    constraint = ParameterConstraint(int, min_value, max_value, choices=choices)
    return ValueType(
        " or ".join(["int", *map(repr, choices)]),
        lambda value, flag: constraint.parse_value(re.sub(r"(?<=\d)\.0+$", "", str(value)), flag),
        choices=choices,
    )


def create_float_type(min_value: float, max_value: float) -> ValueType:
    """Create the value parser of an option that takes a number from `min_value` to `max_value`, inclusive."""
    return ValueType("float", ParameterConstraint(float, min_value, max_value).parse_value)


BOOLEAN = ValueType("bool")
STRING = ValueType("str", _parse_text)
NAME = ValueType("str or int", _parse_text)
NAMES = ValueType("str or list", _parse_names, is_repeatable=True)
PATH = ValueType("path-like", _parse_text)
NUMBERS = ValueType("number, str or list", _parse_list, is_repeatable=True)
METHODS = ValueType("str, estimator or list", _parse_list, is_repeatable=True)
METRIC_VALUES = ValueType("dict, str or list of str", parse_metric_values, is_repeatable=True, accepts_mapping=True)
THRESHOLD = ValueType("float or str", parse_threshold)
