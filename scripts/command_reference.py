"""Generate fecli/cli/methods.json and docs/commands.md. Usage: python scripts/command_reference.py"""

import contextlib
import inspect
import io
import json
import os
import re
from dataclasses import fields
from pathlib import Path

from fecli.cli.help import METHOD_HELP_PATH
from fecli.cli.main import run
from fecli.options.definitions import COMMAND_NAMES
from fecli.registry import REGISTRIES

REFERENCE_PATH = Path(__file__).parent.parent / "docs" / "commands.md"
METHODS_HEADING = "\nMethods for "
INPUT_SECTION = re.compile(r"^Input:\n(?:  .*\n)+", re.MULTILINE)
INTRODUCTION = """# Commands

This page is generated from `fecli COMMAND --help`. The [input options](#input-options) and the [methods](#methods) are
listed once, at the end.

Data and results go to standard output or `-o`; notes, progress and errors go to standard error.

| Exit code | Meaning |
|--:|---|
| 0 | Success |
| 1 | Invalid data, or a failed read or write |
| 2 | Invalid usage |
| 3 | A quality gate (`--min`, `--max` or `--min-accuracy`) failed |
| 129, 130, 143 | Terminated by SIGHUP, Ctrl-C or SIGTERM |
| 141 | The reader closed the pipe |
"""


def build_method_help() -> str:
    """Return the text of methods.json: by flag, a help row for each method and for each of its hyperparameters."""
    rows_by_flag: dict[str, list[tuple[str, str]]] = {}
    for registry in REGISTRIES.values():
        rows = rows_by_flag[registry.flag] = []
        for method_class in registry.load_classes():
            names = [name for name in registry.class_loaders if registry.load_class(name) is method_class]
            rows.append((", ".join(names), inspect.getdoc(method_class).splitlines()[0]))
            for parameter in fields(method_class):
                default = "N" if parameter.default is None else parameter.default
                rows.append((f"  :{parameter.name}={default}", parameter.metadata["description"]))
    return json.dumps(rows_by_flag, indent=1) + "\n"


def capture_help(*command: str) -> str:
    """Return the output of `fecli [COMMAND] --help`."""
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        run([*command, "--help"])
    return stdout.getvalue()


def build_command_reference() -> str:
    """Return the text of docs/commands.md: each command's help, with the shared sections moved to the end."""
    os.environ["COLUMNS"] = "100"
    sections = {"fecli": capture_help()}
    for command in COMMAND_NAMES:
        options_help = capture_help(command).split(METHODS_HEADING)[0]
        sections[command] = INPUT_SECTION.sub('Input:\n  See "Input options" below.\n', options_help)
    sweep_help = capture_help("sweep")
    sections["Input options"] = INPUT_SECTION.search(sweep_help)[0]
    sections["Methods"] = sweep_help[sweep_help.index(METHODS_HEADING) :].lstrip()
    return INTRODUCTION + "".join(
        f"\n## {title}\n\n```text\n{text.rstrip()}\n```\n" for title, text in sections.items()
    )


if __name__ == "__main__":
    METHOD_HELP_PATH.write_text(build_method_help(), "utf-8")
    REFERENCE_PATH.write_text(build_command_reference(), "utf-8")
