"""The manual's examples run, and its generated parts are current."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from fecli.cli.main import COMMAND_NAMES
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WORDS = re.compile(r"[A-Za-z]+")
NUMBERS = re.compile(r"\d+(?:\.\d+)?")
BLOCK = re.compile(r"(?:<!-- (not run|file): (.*?) -->\n)?```(\w+)\n(.*?)```", re.DOTALL)
FAST_OPTIONS = {"sweep": " --runs 2", "sweep-alpha": " --runs 2", "recommend": " --holdout 20% --classifier nb"}


def extract_examples(page):
    """Return the language and code of each runnable block; a block that is a file has its name for a language."""
    blocks = BLOCK.findall(page.read_text("utf-8"))
    return [(name or kind, code) for marker, name, kind, code in blocks if marker != "not run" and kind != "text"]


def run_shell(script, directory):
    """Run a shell script in which `fecli` uses this interpreter, and return its output."""
    prelude = f'fecli() {{ "{sys.executable}" -m fecli "$@"; }}\n'
    process = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", prelude + script], cwd=directory, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if extract_examples(page)], ids=lambda page: page.name)
def test_manual_examples_run(page, tmp_path):
    (tmp_path / "docs").mkdir()
    for kind, code in extract_examples(page):
        if kind.endswith(".py"):
            (tmp_path / kind).write_text(code)
        elif kind == "console":
            command, expected = code.removeprefix("$ ").split("\n", 1)
            actual = run_shell(command, tmp_path)
            assert WORDS.findall(actual) == WORDS.findall(expected)
            # A few predictions may differ on another processor.
            assert list(map(float, NUMBERS.findall(actual))) == pytest.approx(
                list(map(float, NUMBERS.findall(expected))), abs=0.31
            )
        else:
            run_shell(code if kind == "sh" else f"\"{sys.executable}\" - <<'END'\n{code}END", tmp_path)


@pytest.mark.parametrize("command", ["", *(name for name in COMMAND_NAMES if name != "reproduce")])
def test_help_examples_run(fecli, command, tmp_path):
    for name in ("data.csv", "data.arff", "big.csv", "train.csv", "export.csv"):
        fecli("sample breast-cancer --rows 200 -o", name)
    Path("export.csv").write_text(Path("export.csv").read_text().replace("Class", "outcome"))
    fecli("datasets", "vehicle" if command == "extract" else "breast-cancer", "-o new.csv")
    lines = re.findall(r"^ +(fecli .*)", fecli(command, "--help").out, re.MULTILINE)
    assert lines
    for line in lines:
        run_shell(line + FAST_OPTIONS.get(line.split()[1], ""), tmp_path)


def test_generated_command_reference_is_current(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    script = runpy.run_path(str(ROOT / "scripts" / "command_reference.py"))
    assert script["build_method_help"]() == (ROOT / "fecli" / "cli" / "methods.json").read_text("utf-8")
    assert script["build_command_reference"]() == (ROOT / "docs" / "commands.md").read_text("utf-8")


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_and_anchors_exist(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked_file = page.parent / path if path else page
        assert linked_file.exists()
        if anchor:
            assert anchor in list_anchors(linked_file)
