"""Equivalent files load as the same dataset, and unsupported files raise an error that states the cause."""

import gzip
import io
import json
import re
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import CASES, COMMAND, assert_same_dataset, read_dataset
from tests.tables.helpers import READING_FIXTURES, TREES_ARFF, TREES_ARFF_HEADER, TREES_CSV, TREES_ROWS


def quote_words(text, quote):
    return re.sub(r"[a-z]+", rf"{quote}\g<0>{quote}", text)


EQUIVALENT_CONTENTS = {
    "semicolons": TREES_CSV.replace(",", ";"),
    "decimal commas": TREES_CSV.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', TREES_CSV),
    "tabs": TREES_CSV.replace(",", "\t"),
    "pipes": TREES_CSV.replace(",", "|"),
    "spaces": TREES_CSV.replace(",", "   "),
    "single space": TREES_CSV.replace(",", " "),
    "spaces and decimal commas": TREES_CSV.replace(",", " ").replace(".", ","),
    "spaces around delimiters": TREES_CSV.replace(",", " , "),
    "spaces around quotes": quote_words(TREES_CSV, '"').replace(",", " , "),
    "double quotes": quote_words(TREES_CSV, '"'),
    "single quotes": quote_words(TREES_CSV, "'"),
    "byte-order mark": "\ufeff" + TREES_CSV,
    "CRLF": TREES_CSV.replace("\n", "\r\n"),
    "CR": TREES_CSV.replace("\n", "\r"),
    "no trailing newline": TREES_CSV.rstrip(),
    "title": "Trees, as measured\n\n" + TREES_CSV,
    "padded title": "Trees,,,,\n,,,,\nExported,2024-01-05,,,\n" + TREES_CSV,
    "Excel sep directive": "sep=;\n" + TREES_CSV.replace(",", ";"),
    "empty rows": TREES_CSV.replace("ash\n", "ash\n\n  \n,,,,\n"),
    "trailing delimiters": TREES_CSV.replace("\n", ",\n"),
    "gzip": gzip.compress(TREES_CSV.encode()),
    "ARFF": TREES_ARFF,
    "ARFF with comments": TREES_ARFF.replace("elm\n", "elm % a tree\n% it's {all}\n\n").replace(
        "real\n", "real % cm\n"
    ),
    "ARFF with spaces": TREES_ARFF_HEADER + "\n".join(TREES_ROWS).replace(",", " \t"),
    "ARFF with spaces after commas": TREES_ARFF.replace(",", ", "),
    "ARFF with quotes": TREES_ARFF_HEADER + quote_words("\n".join(TREES_ROWS), "'"),
    "ARFF with weights": TREES_ARFF.replace("oak\n", "oak,{1.0}\n"),
}


@pytest.mark.parametrize("name", EQUIVALENT_CONTENTS)
def test_equivalent_files_load_and_round_trip_to_same_dataset(name, write_input, fecli):
    expected, path = read_dataset(CASES / "pair_train.csv"), write_input(EQUIVALENT_CONTENTS[name])
    assert_same_dataset(read_dataset(path), expected)
    for output in ("copy", "copy.csv", "copy.arff", "copy.parquet", "copy.tsv.gz"):
        fecli("sample", path, "--holdout 20% -o", output)
        assert_same_dataset(read_dataset(output), expected)


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("formula.xlsx", "Open the workbook in a spreadsheet"),
        ("password.xlsx", "password"),
        ("sparse.libsvm", "LIBSVM"),
        ("cut.jsonl", "line 21"),
        ("delta", "Delta Lake"),
        ("two-tables", "is not one table"),
    ],
)
def test_unsupported_input_error_reports_cause(fecli, name, expected_message):
    assert expected_message in fecli("info", READING_FIXTURES / name, code=1).err


@pytest.mark.parametrize("name", ["far-cell.xlsx", "long-strings.xlsx", "deep.json", "keys.jsonl"])
def test_small_file_that_expands_beyond_size_limit_is_rejected(tmp_path, name):
    (tmp_path / "keys.jsonl").write_text("".join(f'{{"k{row}": 1, "class": 0}}\n' for row in range(40_000)))
    path = READING_FIXTURES / name if (READING_FIXTURES / name).exists() else tmp_path / name
    result = subprocess.run(
        ["sh", "-c", 'ulimit -v 2000000; exec "$@"', "sh", *COMMAND, "info", path], capture_output=True
    )
    assert (result.returncode, b"limit" in result.stderr) == (1, True)


@pytest.mark.skipif(shutil.which("sqlite3") is None, reason="needs the sqlite3 client")
def test_sqlite_error_suggests_working_pipe(fecli):
    with closing(sqlite3.connect("my data.db")) as connection:
        pd.read_csv(io.StringIO(TREES_CSV)).to_sql("my_table", connection, index=False)
    message = fecli("info", Path("my data.db"), code=1).err
    assert "is a SQLite database" in message
    export_command, fecli_command = message.partition("tables: ")[2].split(" | fecli ")
    exported = subprocess.run(shlex.split(export_command), capture_output=True, text=True, check=True).stdout
    assert json.loads(fecli(fecli_command, stdin=exported).out)["rows"] == len(TREES_CSV.splitlines()) - 1


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        (b"\xf3" * 8 + b"DUCK\x40" + bytes(99), "DuckDB database"),
        (b"ARROW1\0\0\xff", "Feather"),
        (b"\x80\x05", "pickle"),
    ],
)
def test_unsupported_binary_format_is_named(fecli, content, expected_text):
    Path("data").write_bytes(content)
    assert expected_text in fecli("info data", code=1).err


def test_text_that_resembles_magic_bytes_is_read(fecli):
    fecli("info", stdin="species,DUCK\n" + "1,a\n2,b\n" * 5)
