"""Build a Typer command from a `run_command` function and the option declarations."""

import inspect
import os
import sys
from collections.abc import Callable, Iterable
from glob import escape, glob
from typing import Annotated, Any, get_args

import typer

from fecli.bundled_datasets import get_dataset_paths
from fecli.cli.help import ShortHelpOption
from fecli.cli.stderr import log_to_stderr, show_progress
from fecli.io.atomic_write import commit_atomically
from fecli.options.config_file import parse_command_options
from fecli.options.declaration import BOOLEAN, Option
from fecli.options.definitions import CommandOptions, format_flag, get_command_options
from fecli.registry import REGISTRIES
from fecli.runtime import limits
lazy from fecli.io.output_stream import reserve_stdout_for_results
lazy from fecli.runtime.thread_pool import limit_threads

_BROKEN_PIPE_EXIT_CODE = 141


def _filter_by_prefix(choices: Iterable[str], prefix: str) -> list[str]:
    """Return the `choices` that start with `prefix`, for shell completion."""
    return [choice for choice in choices if choice.startswith(prefix)]


def _suggest_data_sources(incomplete: str) -> list[str]:
    """Return the paths and bundled dataset names that start with `incomplete`, for shell completion."""
    return [*sorted(glob(f"{escape(incomplete)}*")), *_filter_by_prefix(get_dataset_paths(), incomplete)]


def _create_data_argument(help_text: str) -> Any:
    """Create the positional DATA argument, with shell completion."""
    return typer.Argument(metavar="DATA", help=help_text, show_default=False, autocompletion=_suggest_data_sources)


DataArgument = Annotated[
    str | None, _create_data_argument("File, directory, quoted glob or bundled dataset (default: stdin).")
]
DataListArgument = Annotated[
    list[str] | None, _create_data_argument("Files, directories, quoted globs or bundled datasets (default: stdin).")
]


def _create_flag_parameter(name: str, option: Option) -> inspect.Parameter:
    """Create the annotated keyword parameter from which Typer builds the command-line option `name`.

    Non-boolean values are declared as strings, so that the parser of `option`, not Typer, validates them and produces
    the error message.
    """
    flag = format_flag(name)
    raw_type: Any = list[str] if option.value_type.is_repeatable else str
    if option.value_type is BOOLEAN:
        raw_type = bool
        if option.default is None:
            flag += f"/{format_flag(f'no_{name}')}"
    choices = REGISTRIES[name].class_loaders if name in REGISTRIES else option.value_type.choices
    typer_option = typer.Option(
        flag,
        *option.aliases,
        metavar=option.metavar,
        help=option.help,
        show_default=False,
        rich_help_panel=option.help_group,
        autocompletion=(lambda incomplete: _filter_by_prefix(choices, incomplete)) if choices else None,
    )
    annotation = Annotated[raw_type | None, typer_option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _execute_command(run_command: Callable[..., None], arguments: list[Any], options: CommandOptions) -> None:
    """Call `run_command` with logging, progress display, thread limits and atomic file output set up."""
    execution_options = options.execution_options
    if execution_options.jobs:
        os.environ["POLARS_MAX_THREADS"] = str(min(execution_options.jobs, os.cpu_count() or 1))
    flags = limits.RuntimeFlags
    flags.runs_only_builtin_methods = flags.is_cli_process and not options.pipeline_options.has_third_party_method
    limits.require_free_address_space()
    try:
        with (
            log_to_stderr(execution_options.quiet),
            show_progress(execution_options.quiet),
            limit_threads(execution_options.jobs),
            reserve_stdout_for_results(),
            commit_atomically(),
        ):
            run_command(*arguments, options)
    except BrokenPipeError:
        # Without this redirection, the flush at interpreter exit would print another error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(_BROKEN_PIPE_EXIT_CODE) from None


def build_typer_callback(command: str, run_command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `run_command(*arguments, options)` in a function whose signature declares the CLI options to Typer.

    `command` is the subcommand name, which determines the options. The docstring of `run_command` becomes its help
    text. Positional arguments whose type allows None are optional.
    """
    *arguments, _ = inspect.signature(run_command).parameters.values()

    def invoke_command(**values: Any) -> None:
        argument_values = [values.pop(argument.name) for argument in arguments]
        _execute_command(run_command, argument_values, parse_command_options(command, values))

    parameters = [
        *(
            argument if get_args(argument.annotation)[0] is str else argument.replace(default=None)
            for argument in arguments
        ),
        *(_create_flag_parameter(name, option) for name, option in get_command_options(command).items()),
        inspect.Parameter("h", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=ShortHelpOption),
    ]
    invoke_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    invoke_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    invoke_command.__doc__ = run_command.__doc__
    return invoke_command
