"""Sample tables and file builders that the table tests share."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import fecli as api
from tests.helpers import CASES, FAULTS

READING_FIXTURES = FAULTS / "reading"
WRITING_FIXTURES = FAULTS / "writing"
TREES_CSV = (CASES / "pair_train.csv").read_text()
TREES_HEADER, *TREES_ROWS = TREES_CSV.splitlines()
TREES_ARFF_HEADER = (
    "@relation r\n@attribute length real\n@attribute width real\n@attribute mass real\n"
    "@attribute soil {clay,sand}\n@attribute kind {oak,elm,ash}\n@data\n"
)
TREES_ARFF = TREES_ARFF_HEADER + "\n".join(TREES_ROWS) + "\n"
PLOTS_HEADER = "plot,girth,moisture,soil,grade"
PLOTS_ROWS = [f"P{n:03},{30 + n % 13}.5,1{n % 7}.25,{['clay', 'loam', 'peat'][n % 3]},{n % 2}" for n in range(60)]
CATEGORICAL_ROWS = ["red,big,yes", "blue,small,no", "red,small,no"] * 10


def get_info(fecli, *arguments, **options):
    """Run `fecli info` and return its parsed JSON output."""
    return json.loads(fecli("info", *arguments, **options).out)


def replace_cell(text, line_number, column_index, value):
    """Replace one cell of CSV `text`, or remove it if `value` is None. `line_number` is 1-based."""
    lines = [row.split(",") for row in text.split("\n")]
    lines[line_number - 1][column_index : column_index + 1] = [] if value is None else [value]
    return "\n".join(map(",".join, lines))


def write_lines(*lines, name="data.csv", end="\n"):
    Path(name).write_text("\n".join(lines) + end, "utf-8")
    return name


def load_column(cells, **options):
    """Load a CSV file whose column x repeats `cells`, and return the first `len(cells)` parsed values."""
    write_lines("x,class", *(f'"{cell}",{"ab"[row % 2]}' for row, cell in enumerate(cells * 12)))
    return api.load("data.csv", **options)["x"][: len(cells)]


def write_column_csv(cells, name="x", repeats=12):
    """Write data.csv with `cells` repeated in column `name` and an alternating class, and return its path."""
    cells = list(cells) * repeats
    frame = pd.DataFrame({"z": np.arange(len(cells)) * 7 % 11 / 2, name: cells, "class": np.arange(len(cells)) % 2})
    frame.to_csv("data.csv", index=False)
    return "data.csv"


def join_lines(*lines):
    return "\n".join(lines) + "\n"


def make_column_csv(cells, name="x"):
    """Return CSV text with `cells` in column `name`, a noise feature and a random label."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"z": rng.normal(size=len(cells)).round(3), name: cells})
    return frame.assign(label=rng.integers(2, size=len(cells))).to_csv(index=False)


def shuffle_rows(frame):
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


def write_arff(attributes, rows, *declarations):
    lines = [f"@attribute {attribute}" for attribute in [*attributes, "class {a,b}"]]
    Path("data.arff").write_text(join_lines("@relation r", *lines, *declarations, "@data", *rows))
    return "data.arff"
