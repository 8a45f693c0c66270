"""Format a command's help: -h lists the common options, and --help all options and method hyperparameters."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from fecli.cli.raw_values import RawValueCommand
from fecli.options.definitions import get_command_options
from fecli.registry import REGISTRIES, Registry

METHOD_HELP_PATH = Path(__file__).with_name("methods.json")
"""The help rows of each flag's methods. scripts/command_reference.py generates the file from the method classes, so
that help does not import NumPy."""


def _format_short_row(typer_option: Any) -> tuple[str, str]:
    """Return the (flags, help text) row of an option for -h. Long aliases are omitted to keep the column narrow."""
    short_flags = [flag for flag in typer_option.opts if not flag.startswith("--")]
    flags = ", ".join([*short_flags, typer_option.opts[0]])
    return f"{flags} {typer_option.metavar or ''}".rstrip(), typer_option.help


def _write_sections(formatter: Any, rows_by_title: dict[str, list[tuple[str, str]]]) -> None:
    """Write each non-empty list of (term, description) rows as a two-column help section."""
    for title, rows in rows_by_title.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows)


def _show_short_help(ctx: typer.Context, is_requested: bool) -> None:
    """Print the short help and exit if -h was passed, except during shell completion (`resilient_parsing`)."""
    if is_requested and not ctx.resilient_parsing and isinstance(ctx.command, GroupedHelpCommand):
        typer.echo(ctx.command.format_short_help(ctx), nl=False)
        raise typer.Exit


ShortHelpOption = Annotated[
    bool, typer.Option("-h", callback=_show_short_help, is_eager=True, help="Show only the common options and exit.")
]


class GroupedHelpCommand(RawValueCommand):
    """A Typer command with a short help page, and with its full help divided into sections."""

    @property
    def _argument_rows(self) -> list[tuple[str, str]]:
        """The (metavar, help text) row of each positional argument, without the type name that Typer would add."""
        arguments: list[Any] = [parameter for parameter in self.params if parameter.param_type_name == "argument"]
        return [(argument.metavar, argument.help) for argument in arguments]

    @property
    def _registries(self) -> list[Registry[Any]]:
        """The registries of available samplers, feature methods and learners, for those that this command accepts."""
        return [REGISTRIES[parameter.name] for parameter in self.params if parameter.name in REGISTRIES]

    def format_short_help(self, ctx: typer.Context) -> str:
        """Return the text of -h: usage, description, arguments, common options and method names."""
        formatter = ctx.make_formatter()
        self.format_usage(ctx, formatter)
        self.format_help_text(ctx, formatter)
        common_names = [
            name for name, option in get_command_options(str(self.name)).items() if self.name in option.common_in
        ]
        sections = {
            "Arguments": self._argument_rows,
            "Common options": [
                _format_short_row(parameter) for parameter in self.params if parameter.name in common_names
            ],
            "Methods": [(registry.flag, ", ".join(registry.class_loaders)) for registry in self._registries],
        }
        _write_sections(formatter, sections)
        formatter.write_paragraph()
        formatter.write_text(f"For all options and details, see `{ctx.command_path} --help`.")
        return formatter.getvalue()

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the sections of --help: arguments, options by help group, and methods with their hyperparameters."""
        sections = {"Arguments": self._argument_rows}
        for parameter in self.get_params(ctx):
            if parameter.param_type_name != "argument" and (row := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "rich_help_panel", None) or "General", []).append(row)
        method_rows_by_flag = json.loads(METHOD_HELP_PATH.read_text("utf-8"))
        for registry in self._registries:
            sections[f"Methods for {registry.flag}, with hyperparameters as NAME:KEY=VALUE"] = [
                *map(tuple, method_rows_by_flag[registry.flag]),
                ("MODULE.Class", f"Any installed or local class with {registry.third_party_interface}."),
            ]
        _write_sections(formatter, sections)
