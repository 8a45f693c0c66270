"""The short help of -h, and the full help of --help."""

import math
import re
import subprocess
import sys

import pytest

from fecli.cli.main import COMMAND_NAMES
from fecli.options.definitions import format_flag, get_command_options

TERMINAL_WIDTH = 80
MAX_SHORT_HELP_LINES = 50


@pytest.fixture(autouse=True)
def narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", str(TERMINAL_WIDTH))


def extract_flags(page):
    return set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", page, re.MULTILINE))


def test_help_starts_with_example_and_imports_no_numerical_library():
    script = (
        "import sys; from fecli.cli.main import run, COMMAND_NAMES\n"
        "for argv in [['--help'], ['--version'],\n"
        "             *([name, flag] for name in COMMAND_NAMES for flag in ('-h', '--help'))]:\n"
        "    assert run(argv) == 0\n"
        "assert not {'numpy', 'scipy', 'pandas', 'polars', 'sklearn', 'matplotlib'} & sys.modules.keys()"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    pages = output.split("Usage:")[1:]
    assert len(pages) == 2 * len(COMMAND_NAMES) + 1
    assert all(page.index("Example") < page.index("--help") for page in pages)
    assert ":k=15" in output
    assert ":bucket=0.1" in output.split("kdtree-strat ")[1]


@pytest.mark.parametrize("command", COMMAND_NAMES)
def test_short_help_fits_screen_and_refers_to_full_help(fecli, command):
    lines = fecli(command, "-h").out.splitlines()
    wrapped_line_count = sum(max(math.ceil(len(line) / TERMINAL_WIDTH), 1) for line in lines)
    assert wrapped_line_count <= MAX_SHORT_HELP_LINES
    assert f"`fecli {command} --help`" in lines[-1]


@pytest.mark.parametrize("command", COMMAND_NAMES)
def test_short_help_has_summary_examples_and_common_flags(fecli, command):
    short_help = fecli(command, "-h").out
    full_help = fecli(command, "--help").out
    assert short_help.split("Arguments:")[0] == full_help.split("Arguments:")[0]
    common_flags = {
        format_flag(name) for name, option in get_command_options(command).items() if command in option.common_in
    }
    assert extract_flags(short_help.split("\nMethods:")[0]) == common_flags
    assert common_flags < extract_flags(full_help)


def test_short_help_lists_methods_of_command(fecli):
    methods = fecli("sweep -h").out.split("\nMethods:")[1]
    assert re.search(r"--sampler +stratified, random, kdtree, kdtree-strat, herding", methods)
    assert re.search(r"--fe +plain, pca, par, lda, npar", methods)
    assert re.search(r"--classifier +nb, knn, svm, tree", methods)
    assert "npar" not in fecli("sample -h").out
    assert "Methods" not in fecli("info -h").out


def test_short_help_ignores_other_arguments(fecli):
    assert fecli("sweep absent.csv --runs many -h").out == fecli("sweep -h").out
    assert fecli("predict -h").out == fecli("classify -h").out
