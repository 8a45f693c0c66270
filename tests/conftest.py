import csv
import io
import sys
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, Phase, settings

from fecli.cli import main

settings.register_profile(
    "seeded",
    phases=[Phase.generate],
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@dataclass
class CommandResult:
    """The exit code, standard output and standard error of one command."""

    code: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out, newline="")))

    def get_column(self, name):
        return [row[name] for row in self.rows]


@pytest.fixture
def fecli(tmp_path, monkeypatch, capsys):
    """Run a command line in this process, in an empty directory, and check its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin="", code=0):
        (tmp_path / ".stdin").write_text(stdin, "utf-8")
        with open(tmp_path / ".stdin", encoding="utf-8") as file:
            monkeypatch.setattr(sys, "stdin", file)
            argv = [word for part in arguments for word in (part.split() if isinstance(part, str) else [str(part)])]
            monkeypatch.setattr(sys, "argv", ["fecli", *argv])
            result = CommandResult(main.run(argv), *capsys.readouterr())
        assert code is None or result.code == code, result.err
        return result

    return run
