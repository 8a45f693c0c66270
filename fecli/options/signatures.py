"""Derive the keywords, signatures and docstrings of the Python functions from the option declarations."""

import inspect
import re
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

from fecli.errors import UsageError
from fecli.messages import format_suggestion
from fecli.options.config_file import parse_command_options
from fecli.options.definitions import CommandOptions, get_command_options

_DATA_PARAMETER = """\
data : str, path-like or DataFrame
    A path, the name of a bundled dataset, a pandas or polars DataFrame, or an Arrow table."""


def _get_option_names_by_keyword(command: str) -> dict[str, str]:
    """Map each Python keyword of `command`, including aliases such as `learner`, to the name of its option."""
    return {
        keyword: name
        for name, option in get_command_options(command).items()
        if command not in option.cli_only_in
        for keyword in [name, *(_to_keyword(alias) for alias in option.aliases if alias.startswith("--"))]
    }


def _to_keyword(flag: str) -> str:
    """Convert a flag such as `--label-noise` to its keyword, `label_noise`."""
    return flag.removeprefix("--").replace("-", "_")


def parse_keywords(command: str, keywords: Mapping[str, Any]) -> CommandOptions:
    """Parse the keyword arguments of `command`'s Python function, raising `UsageError` for an unknown keyword.

    An option may be passed under its name or under an alias, but not under both.
    """
    option_names = _get_option_names_by_keyword(command)
    values = {}
    for keyword, value in keywords.items():
        if keyword not in option_names:
            raise UsageError(f"Unknown keyword {keyword!r}. {format_suggestion(keyword, option_names)}")
        if value is None:
            continue
        name = option_names[keyword]
        if keyword != name and keywords.get(name) is not None:
            raise UsageError(f"{keyword!r} is an alias of {name!r}. Pass only one of them.")
        values[name] = value
    return parse_command_options(command, values)


def attach_option_docs[F: Callable[..., Any]](command: str) -> Callable[[F], F]:
    """Create a decorator that shows the options of `command` in a function's signature and docstring.

    The options replace the function's final `**keywords` parameter in `inspect.signature`. In its docstring,
    `{data}` and `{options}` are replaced by numpydoc parameter entries.
    """

    def decorator(function: F) -> F:
        signature = inspect.signature(function)
        parameters = list(signature.parameters.values())[:-1]
        options = get_command_options(command)
        entries = []
        for keyword, name in _get_option_names_by_keyword(command).items():
            option = options[name]
            parameters.append(inspect.Parameter(keyword, inspect.Parameter.KEYWORD_ONLY, default=option.default))
            help_text = (option.python_help or option.help) if keyword == name else f"Alias of `{name}`."
            help_text = re.sub(r"--[a-z-]+", lambda flag: f"`{_to_keyword(flag[0])}`", help_text)
            description = textwrap.indent(textwrap.fill(help_text, width=96), "    ")
            entries.append(f"{keyword} : {option.value_type.python_type}, optional\n{description}")
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        function.__doc__ = (function.__doc__ or "").format(data=_DATA_PARAMETER, options="\n".join(entries))
        return function

    return decorator
