"""Take Typer's values as its parser returns them. They are strings and flags, which the options' own parsers validate.

Typer would otherwise import pydantic to validate them, which takes a fifth of the time of a short command.
"""

from typing import Any

from typer.core import TyperCommand, TyperGroup


class _RawValueConverter:
    """Has the interface of Typer's value converter, but converts nothing."""

    def coerce(self, value: object, **_: object) -> object:
        return value


def _disable_value_conversion(parameters: list[Any]) -> list[Any]:
    """Give each of the Typer `parameters` a `_RawValueConverter`, and return them."""
    for parameter in parameters:
        parameter.get_runtime_param = _RawValueConverter
    return parameters


class RawValueCommand(TyperCommand):
    """A command whose parameters are all strings, lists of strings or flags."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _disable_value_conversion(super().get_params(ctx))


class RawValueGroup(TyperGroup):
    """A group of commands whose own parameters are all flags."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _disable_value_conversion(super().get_params(ctx))
