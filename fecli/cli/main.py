"""The CLI entry point: set up the process, dispatch to a command, and map exceptions to exit codes."""

import gc
import os
import shutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from fecli import __version__
from fecli.cli.command import build_typer_callback
from fecli.cli.help import GroupedHelpCommand
from fecli.cli.raw_values import RawValueGroup
from fecli.cli.signals import install_signal_handlers
from fecli.cli.stderr import print_message
from fecli.errors import FecliError, UsageError
from fecli.messages import format_suggestion
from fecli.options.definitions import COMMAND_NAMES
from fecli.runtime import allocator, limits

_COMMAND_ALIASES = {"predict": "classify"}
_MAX_HELP_WIDTH = 110
_INTERRUPTED_EXIT_CODE = 130
_LOW_ADDRESS_SPACE_BYTES = 16e9


def _show_version(is_requested: bool) -> None:
    """Print the version and exit if --version was passed."""
    if is_requested:
        print(f"fecli {__version__}")
        raise typer.Exit


def handle_root_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Reduce a labeled table in rows and columns, and measure the effect on prediction quality.

    \b
    Examples:
      fecli sweep --sampler kdtree-strat --fe npar ionosphere
      fecli recommend data.csv -o small.csv --save model.json
      fecli sample data.arff --size 30% --holdout 20% | fecli extract --fe npar | fecli evaluate
    """


def build_app(command: str | None = None) -> typer.Typer:
    """Build the Typer application. If `command` names a command, only that one is registered, which starts faster."""
    app = typer.Typer(
        name="fecli",
        cls=RawValueGroup,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={
            "help_option_names": ["-h", "--help"],
            "terminal_width": min(shutil.get_terminal_size().columns, _MAX_HELP_WIDTH) - 2,
        },
    )
    app.callback()(handle_root_options)
    for name in [command] if command in COMMAND_NAMES else COMMAND_NAMES:
        module = import_module(f"fecli.cli.{name.replace('-', '_')}")
        app.command(name, cls=GroupedHelpCommand)(build_typer_callback(name, module.run_command))
    return app


def run(arguments: list[str]) -> int:
    """Run one command line, given without the program name, and return its exit code."""
    arguments = [_COMMAND_ALIASES.get(argument, argument) for argument in arguments[:1]] + arguments[1:]
    command = arguments[0] if arguments else None
    try:
        if command and command not in COMMAND_NAMES and not command.startswith("-"):
            raise UsageError(f"Unknown command {command!r}. {format_suggestion(command, COMMAND_NAMES)}")
        return build_app(command)(arguments, prog_name="fecli", standalone_mode=False) or 0
    except typer.TyperException as error:
        if not arguments:  # The message is the top-level help.
            print(error.format_message(), file=sys.stderr)
        else:
            command_path = f"fecli {command}" if command in COMMAND_NAMES else "fecli"
            print_message("error", f"{error.format_message().rstrip('.')}. See `{command_path} --help`.")
        return error.exit_code
    except FecliError as error:
        print_message("error", str(error))
        return error.exit_code
    except MemoryError:
        print_message("error", "Out of memory. Use fewer rows with --size or `fecli sample`, or fewer --jobs.")
        return 1
    except KeyboardInterrupt, typer.Abort:
        return _INTERRUPTED_EXIT_CODE


def _limit_allocator_arenas() -> None:
    """Stop memory allocators from reserving address space per thread, which `ulimit -v` counts as used."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1,retain:false")
    allocator.limit_malloc_arenas()


def main() -> None:
    """Configure the process for CLI use, run the command in `sys.argv`, and exit with its code."""
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[variable] = "1"  # fecli manages its own threads.
    if sys.stderr is None:  # With stderr closed, `print` would write messages to stdout, among the results.
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115 - stays open for the life of the process
    install_signal_handlers()
    limits.RuntimeFlags.is_cli_process = True
    limits.RuntimeFlags.can_fork = sys.platform == "linux"
    if limits.get_address_space_limit() < _LOW_ADDRESS_SPACE_BYTES:
        _limit_allocator_arenas()
    allocator.retain_freed_memory()
    # Imports create many objects but no garbage, and nothing needs collecting at exit. The high threshold and the
    # freeze together save an eighth of the time of a short command.
    gc.set_threshold(200_000)
    exit_code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(exit_code)
