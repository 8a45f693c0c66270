"""Run a command in this process on a small generated table, and collect everything that it writes."""

import csv
import io
import json
import os
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import Mock, patch

import numpy as np
import pandas as pd
import typer

from fecli.cli import main
from fecli.options.definitions import format_flag
from fecli.pipeline.alpha_search import ALPHA_SEARCH_STRATEGIES

TRAIN_ROW_COUNT = 120
TEST_ROW_COUNT = 50
TRIALS_FILE = "trials.csv"
_DATA_LIKE_HEADER = {
    "rate": "0,5",
    "x": "0.5",
    "y": "0.25",
    "color": "red",
    "level": "2",
    "zone": "03",
    "serial_id": "999",
    "batch": "7",
    "step": "1.5",
    "mass": "1",
    "other": "no",
    "class": "yes",
}
"""Column names that look like values of their columns, so that only --header makes them a header."""
_UNMEASURED_COLUMNS = {
    "dataset",
    "sampler",
    "fe",
    "alpha",
    "classifier",
    "seed",
    "target",
    "split",
    "command",
    "metric",
}
"""Result columns that repeat an option's value, which does not show that the value was used."""
_build_app = main.build_app


def make_table(row_count, seed):
    """Return a table with a column for each column option, none of which has that role by default."""
    rng = np.random.default_rng(seed)
    is_positive = rng.permutation(row_count) < 0.4 * row_count
    x = rng.normal(size=row_count) + 1.5 * is_positive
    y = rng.normal(size=row_count) + is_positive
    return pd.DataFrame(
        {
            "x": x.round(3),
            "y": np.where(rng.random(row_count) < 0.2, 2.125, y.round(3)),
            "color": np.array(["red", "vert", "blé", "gris"])[rng.integers(0, 3, row_count) + is_positive],
            "level": rng.integers(0, 4, row_count) + is_positive,
            "zone": [f"{code:02}" for code in rng.integers(1, 5, row_count) + is_positive],
            "serial_id": 1000 * seed + np.arange(row_count) + 1,
            "batch": rng.integers(0, 30, row_count) + 100 * seed + 0.5,
            "step": (rng.random(row_count) * 100 + 100 * seed).round(3),
            "mass": rng.uniform(0.3, 3, row_count).round(3),
            "other": np.where(x + y + rng.normal(size=row_count) > 1.5, "yes", "no"),
            "class": np.where(is_positive, "yes", "no"),
        }
    )


@cache
def serialize_table(row_count, seed, variants):
    """Return the bytes of a file that is read correctly only with the options that `variants` names."""
    table = make_table(row_count, seed)
    if "ignore_weights" in variants:
        table.insert(0, "fecli_weight", table["mass"].to_numpy()[::-1])
    if "store_id" in variants:  # By default, this is the group column.
        table.insert(0, "store_id", np.arange(row_count) % 12 + 1)
    if "split" in variants:
        table.insert(0, "fold", np.random.default_rng(seed).integers(1, 4, row_count))
    if "decimal" in variants:
        table.insert(0, "rate", [f"{value:.0f},5" for value in table["x"].abs()])
    if "header" in variants:
        table = table.rename(columns=_DATA_LIKE_HEADER)
    if "sheet" in variants:
        return _serialize_workbook({"first": table.iloc[::-1].iloc[5:], "second": table})
    lines = table.to_csv(index=False, sep="~" if "delimiter" in variants else ",", lineterminator="\n").splitlines(True)
    if "skip" in variants:
        lines = [lines[0], *lines[-2:], *lines]
    if "skip_footer" in variants:
        lines += lines[-9:-4]
    return "".join(lines).encode("cp037" if "encoding" in variants else "utf-8")


def _serialize_workbook(tables_by_sheet):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer, engine="openpyxl") as writer:
        for name, table in tables_by_sheet.items():
            table.to_excel(writer, sheet_name=name, index=False)
    return buffer.getvalue()


@dataclass(frozen=True)
class Invocation:
    """A command line, and the variants of its input files."""

    command: str
    options: tuple[tuple[str, str | bool], ...]
    variants: frozenset[str] = frozenset()
    previous: Invocation | None = None
    """An earlier invocation, whose output files are in the working directory."""

    def replace_options(self, **values):
        """Return a copy with other option values. None removes an option."""
        options = {name: value for name, value in (dict(self.options) | values).items() if value is not None}
        return Invocation(self.command, tuple(sorted(options.items())), self.variants, self.previous)

    @property
    def extension(self):
        return "xlsx" if "sheet" in self.variants else "csv"

    @property
    def arguments(self):
        positional = {"compare": [TRIALS_FILE], "reproduce": ["sampling"], "datasets": []}
        table_name = "test" if "model" in dict(self.options) else "train"
        arguments = [self.command, *positional.get(self.command, [f"{table_name}.{self.extension}"])]
        column_names = _DATA_LIKE_HEADER if "header" in self.variants else {}
        for name, value in self.options:
            arguments.append(format_flag(name))
            if value is not True:
                arguments.append(f"{value}.{self.extension}" if name == "test" else column_names.get(value, value))
        return arguments


@dataclass(frozen=True)
class Outcome:
    """The exit code and all output of an invocation."""

    invocation: Invocation
    code: int
    stdout: str
    stderr: str
    files: dict[str, str]
    thread_limit: str | None
    called_alpha_searches: set[str]

    @cached_property
    def options(self):
        return dict(self.invocation.options)

    @property
    def result_text(self):
        """The main result: predictions, scores or the output table."""
        if self.invocation.command == "recommend":  # Its --output is the reduced table.
            return self.stdout
        return self.files.get(self.options.get("output"), self.stdout)

    @cached_property
    def records(self):
        if not self.result_text.startswith(("[", "{")):
            return list(csv.DictReader(io.StringIO(self.result_text, newline="")))
        content = json.loads(self.result_text)
        return content if isinstance(content, list) else [content]

    @property
    def measurements(self):
        """The part of the output that depends on the computation, without times and repeated option values."""
        if self.invocation.command in ("sample", "extract", "classify", "info"):
            metadata = [text for name, text in self.files.items() if name.endswith("-metadata.json")]
            return self.code, self.result_text, metadata
        return self.code, [
            {name: value for name, value in record.items() if name not in _UNMEASURED_COLUMNS and "seconds" not in name}
            for record in self.records
            if "seconds" not in record.get("section", "")
        ]


@cache
def _build_cached_command(name):
    """Build the argument parser once, since that takes as long as a run on the small table."""
    return typer.main.get_command(_build_app(name))


@cache
def run_invocation(invocation):
    """Run `invocation` in a temporary directory. Plots are written as their data, since rendering is slow."""
    input_files = {
        f"train.{invocation.extension}": serialize_table(TRAIN_ROW_COUNT, 0, invocation.variants),
        f"test.{invocation.extension}": serialize_table(TEST_ROW_COUNT, 1, invocation.variants),
    }
    if invocation.previous is not None:
        input_files |= {name: text.encode() for name, text in run_invocation(invocation.previous).files.items()}
    searches = {name: Mock(wraps=search) for name, search in ALPHA_SEARCH_STRATEGIES.items()}
    with (
        TemporaryDirectory() as directory,
        chdir(directory),
        io.TextIOWrapper(io.BytesIO(), "utf-8", "replace", newline="", write_through=True) as stdout,
        redirect_stdout(stdout),
        redirect_stderr(io.StringIO()) as stderr,
        patch.dict(os.environ),
        patch.dict(ALPHA_SEARCH_STRATEGIES, searches),
        patch.object(sys, "argv", ["fecli", *invocation.arguments]),
        patch.object(main, "build_app", _build_cached_command),
        patch("fecli.cli.output.render_plot", lambda plot, format_name: repr(plot).encode()),
        patch("fecli.reproductions.sampling.DATASET_NAMES", ("liver",)),
    ):
        for name, content in input_files.items():
            Path(name).write_bytes(content)
        code = main.run(invocation.arguments)
        contents = {path.name: path.read_bytes() for path in Path().iterdir()}
        files = {
            name: data.decode(errors="replace") for name, data in contents.items() if data != input_files.get(name)
        }
        stdout.seek(0)
        thread_limit = os.environ.get("POLARS_MAX_THREADS")
        called_searches = {name for name, search in searches.items() if search.called}
        return Outcome(invocation, code, stdout.read(), stderr.getvalue(), files, thread_limit, called_searches)
