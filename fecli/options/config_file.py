"""The --config file: TOML whose keys are long option names, at the top level or in a table named after a command."""

from collections.abc import Mapping
from typing import Any
lazy import tomllib

from fecli.errors import UsageError
from fecli.messages import format_suggestion, quote_value
from fecli.options.declaration import BOOLEAN, METHODS, Option
from fecli.options.definitions import COMMAND_NAMES, CommandOptions, get_command_options
from fecli.options.parsers import is_third_party_reference, split_option_values

_FLAG_ONLY_OPTIONS = ("config", "cluster")
"""A file names no other configuration, and no Dask scheduler, whose replies can run code."""
_ALTERNATIVE_OPTIONS = ({"size", "rows"}, {"holdout", "folds", "test"}, {"weight", "ignore_weights"})
"""A flag overrules the other options of its set too."""
_COLUMN_LIST_OPTIONS = ("ignore", "drop", "use", "nominal", "numeric", "text")
"""A column that one of these flags names is removed from all of these options in the file."""


def parse_command_options(command: str, values: Mapping[str, Any]) -> CommandOptions:
    """Parse the raw `values` of the options of `command`, with defaults from the file `values["config"]`, if any."""
    flags = {name: value for name, value in values.items() if value is not None}
    if "config" not in flags:
        return CommandOptions.from_mapping(flags)
    defaults = _remove_overruled_values(_read_config_file(str(flags["config"]), command), flags)
    return CommandOptions.from_mapping(defaults | flags, frozenset(defaults))


def _read_config_file(path: str, command: str) -> dict[str, Any]:
    """Validate the entire file at `path`, and return its values for `command` by option name."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            document = tomllib.loads(file.read())
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read --config {path}: {getattr(error, 'strerror', None) or error}.") from None
    tables = {name: document.pop(name) for name in COMMAND_NAMES if isinstance(document.get(name), dict)}
    all_options = {name: option for other in COMMAND_NAMES for name, option in get_command_options(other).items()}
    shared_values = _validate_table(document, all_options, path)
    values_by_command = {
        name: _validate_table(table, get_command_options(name), f"{path}, [{name}]") for name, table in tables.items()
    }
    command_values = values_by_command.get(command, {})
    values = _remove_overruled_values(shared_values, command_values) | command_values
    options = get_command_options(command)
    return {name: value for name, value in values.items() if name in options}


def _validate_table(table: Mapping[str, Any], options: Mapping[str, Option], location: str) -> dict[str, Any]:
    """Return the values of the TOML `table` by option name, or raise a UsageError that cites `location`."""
    name_by_key = {
        key.replace("_", "-"): name
        for name, option in options.items()
        for key in [name, *(alias.removeprefix("--") for alias in option.aliases if alias.startswith("--"))]
    }
    values = {}
    for key, value in table.items():
        name = name_by_key.get(key.replace("_", "-"))
        if name is None:
            known_keys = [*name_by_key, *COMMAND_NAMES] if isinstance(value, dict) else name_by_key
            raise UsageError(f"{location}: unknown key {quote_value(key)}. {format_suggestion(key, known_keys)}")
        if problem := _find_value_problem(name, options[name], value):
            raise UsageError(f"{location}: {key} {problem}.")
        values[name] = value
    return values


def _find_value_problem(name: str, option: Option, value: Any) -> str | None:
    """Return why a file cannot set the option `name` to the TOML `value`, or None if it can."""
    value_type = option.value_type
    if name in _FLAG_ONLY_OPTIONS:
        return "can only be a flag"
    if isinstance(value, bool) != (value_type is BOOLEAN):
        return "must be true or false" if value_type is BOOLEAN else "cannot be true or false"
    if isinstance(value, dict) and not value_type.accepts_mapping:
        return "cannot be a table"
    if isinstance(value, list) and not value_type.is_repeatable:
        return "must be one value, not a list"
    if value_type is METHODS and any(map(is_third_party_reference, split_option_values(value))):
        return "names an import path, but a configuration file never imports code. Pass it as a flag"
    return None


def _remove_overruled_values(defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the option values `defaults` without those that `overrides` replace or contradict."""
    overruled = set(overrides).union(*(names for names in _ALTERNATIVE_OPTIONS if not names.isdisjoint(overrides)))
    if "model" in overrides and "=" in str(defaults.get("threshold")):  # A criterion applies only to training.
        overruled.add("threshold")
    values = {name: value for name, value in defaults.items() if name not in overruled}
    named_columns = {column for name in _COLUMN_LIST_OPTIONS for column in split_option_values(overrides.get(name))}
    for name in values.keys() & _COLUMN_LIST_OPTIONS:
        if not named_columns.isdisjoint(columns := split_option_values(values[name])):
            values[name] = [column for column in columns if column not in named_columns]
    return values
