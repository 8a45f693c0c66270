"""A large table is sampled in one pass, with the same result from a file, many files and a pipe."""

import gzip
import os
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fecli.io.input_stream import InputStream
from fecli.tables.readers.parquet_reader import ParquetReader
from tests.helpers import read_in_chunks

ROW_COUNT = 6000
ROWS = [f'{index},"é {index}\nline, two",{"ab"[index % 3 == 0]}' for index in range(ROW_COUNT)]
NUMBERS = np.random.default_rng(0).normal(size=ROW_COUNT).round(4)


@pytest.fixture(autouse=True)
def lower_limits(monkeypatch):
    monkeypatch.setattr("fecli.tables.schema.inference_sample._DEFAULT_ROW_COUNT", 300)
    monkeypatch.setattr("fecli.splitting.row_keys.MAX_SHUFFLED_ROWS", 300)
    monkeypatch.setattr("fecli.tables.readers.row_cache._MIN_PRUNED_BYTES", 2000)
    monkeypatch.setattr("fecli.runtime.limits.MAX_CLASSES", 100)
    with read_in_chunks(monkeypatch, 8191):
        yield


@pytest.fixture
def pass_counter(monkeypatch):
    """A list that gets one entry for each pass over a compressed input."""
    passes = []
    method = InputStream._iter_decompressed_chunks
    monkeypatch.setattr(InputStream, "_iter_decompressed_chunks", lambda stream: passes.append(1) or method(stream))
    return passes


def write_table(targets, path="one.csv"):
    rows = [f"{number},{target}" for number, target in zip(NUMBERS, targets, strict=True)]
    Path(path).write_text("\n".join(["x,y", *rows, ""]))


def create_pipe(path="one.csv"):
    """Create a named pipe that delivers the file at `path` once, and return its name."""
    os.mkfifo("pipe.csv")
    threading.Thread(target=lambda: Path("pipe.csv").write_bytes(Path(path).read_bytes()), daemon=True).start()
    return "pipe.csv"


@pytest.mark.parametrize(("newline", "ending"), [("\n", "\n"), ("\n", ""), ("\r\n", "\r\n"), ("\n\n", "\n")])
def test_sample_is_the_same_from_a_file_and_from_many_files(fecli, newline, ending):
    Path("one.csv").write_bytes((newline.join(["x,note,class", *ROWS]) + ending).encode())
    Path("parts").mkdir()
    for index in range(30):
        Path(f"parts/{index}.csv").write_text("\n".join(["x,note,class", *ROWS[200 * index : 200 * index + 200], ""]))
    rows = fecli("sample one.csv --size 2% --no-record").rows
    assert fecli("sample one.csv --size 2%").out == fecli("sample parts --size 2% --jobs 1").out
    assert [row["class"] for row in rows].count("b") == 40
    assert all(row["note"] == f"é {row['x']}\nline, two" for row in rows)


TARGETS = {
    "late rare class": ["a"] * 3000 + ["b"] * 2999 + ["c"],
    "mostly unlabeled": ["?", "", "-999", "-999.0", "NA"] * 1100 + ["0", "1"] * 250,
    "few numbers": (np.arange(ROW_COUNT) % 50) ** 2 / 4,
}


@pytest.mark.parametrize(
    "options", ["--size 1%", "--rows 200", "--rows 200 --sampler random", "--rows 9 --target none"]
)
@pytest.mark.parametrize("name", TARGETS)
def test_pipe_gives_the_sample_of_a_file_without_a_temporary_copy(fecli, monkeypatch, name, options):
    write_table(TARGETS[name])
    expected = fecli(f"sample one.csv --missing=-999 {options}").out
    monkeypatch.delattr("tempfile.TemporaryFile")
    assert fecli(f"sample {create_pipe()} --missing=-999 {options}").out == expected


@pytest.mark.parametrize(
    ("targets", "options"),
    [
        ([0] * 4000 + [*NUMBERS[:2000] + 9], "--size 2%"),
        (["a", "b"] * 3000, "--size 90%"),
        (["a", "b"] * 3000, "--size 2% --holdout 5%"),
        (["a", "b"] * 3000, "--size 2% --format jsonl"),
        (["a", "b"] * 3000, "--size 2% --time rows --half-life 20%"),
    ],
)
def test_pipe_gives_the_sample_of_a_file_if_many_rows_are_needed(fecli, monkeypatch, targets, options):
    monkeypatch.setattr("fecli.tables.readers.row_cache.MAX_MEMORY_BYTES", 10_000)
    write_table(targets)
    assert fecli(f"sample {create_pipe()} {options}").out == fecli(f"sample one.csv {options}").out


def test_pipe_with_split_labels_passes_its_test_rows_through(fecli):
    rows = [f"{number},{'test' if index % 10 else 'train'},{index % 3}" for index, number in enumerate(NUMBERS)]
    Path("one.csv").write_text("\n".join(["x,part,class", *rows, ""]))
    assert len(fecli(f"sample {create_pipe()} --size 10%").rows) == 5400 + 60


@pytest.mark.parametrize(
    ("target", "message"), [("Yes", "line 5002: column 'y' has 'Yes'"), ("a,b", "line 5002: found 3")]
)
def test_error_in_a_pipe_has_its_line_number(fecli, target, message):
    write_table(["yes", "no"] * 2500 + [target] + ["yes"] * 999)
    assert message in fecli(f"sample {create_pipe()} --size 1%", code=1).err


@pytest.mark.parametrize(("sampler", "expected_count"), [("stratified", 1), ("kdtree", 2), ("coreset", 2)])
def test_compressed_file_is_read_once_or_twice_with_features(fecli, monkeypatch, pass_counter, sampler, expected_count):
    monkeypatch.setattr("fecli.commands.working_set.MIN_POOL_ROWS", 1000)
    monkeypatch.setattr("fecli.commands.working_set.MAX_IN_MEMORY_CELLS", 1000)
    write_table(["a"] * 9 + ["b"] + ["a", "a", "a", "a", "c"] * 1198)
    Path("one.csv.gz").write_bytes(gzip.compress(Path("one.csv").read_bytes()))
    assert len(fecli(f"sample one.csv.gz --rows 100 --sampler {sampler}").rows) == 100
    assert len(pass_counter) == expected_count


def test_sample_has_the_rows_that_classify_trains_on(fecli):
    write_table(np.where(NUMBERS + NUMBERS[::-1] > 0, "a", "b"))
    fecli("sample one.csv --size 1% -o small.csv")
    expected = fecli("classify one.csv --size 1% --test one.csv --probabilities -o -").out
    assert fecli("classify small.csv --test one.csv --probabilities -o -").out == expected


def test_sample_of_many_files_keeps_the_text_of_its_rows(fecli):
    Path("parts").mkdir()
    for index in range(2):
        Path(f"parts/{index}.csv").write_text('x,y,class\n?,"$1,200.5",a\n1, 7,b\n')
    assert fecli("sample parts --no-record").out == "x,y,class\n" + 2 * '?,"$1,200.5",a\n1, 7,b\n'


def test_ragged_row_in_a_later_file_is_reported_with_that_file_and_line(fecli):
    Path("parts").mkdir()
    for index in range(3):
        rows = [f"{row},{row % 7},{'ab'[row % 2]}" for row in range(50)]
        rows[20] += ",extra" * (index == 2)
        Path(f"parts/{index}.csv").write_text("\n".join(["x,y,class", *rows, ""]))
    assert "2.csv, line 22: found 4 values" in fecli("sample parts --size 10%", code=1).err


@pytest.mark.parametrize(
    ("first_lines", "last_lines"),
    [(["m,kg,-"], []), ([], ["Total,12345,"]), ([], ["98765,12345,"]), ([], ["Source: a census"]), ([], [])],
)
def test_later_file_has_its_own_extra_header_and_footer(fecli, first_lines, last_lines):
    Path("parts").mkdir()
    for index in range(3):
        rows = [f"{row}.5,{row % 17},{'ab'[row % 2]}" for row in range(50)]
        lines = [*first_lines, *rows, *last_lines] if index == 2 else rows
        Path(f"parts/{index}.csv").write_text("\n".join(["x,y,class", *lines, ""]))
    result = fecli("sample parts --size 100% --no-record")
    assert len(result.rows) == 150
    assert ("2.csv: skipped" in result.err) == bool(first_lines or last_lines)


@pytest.mark.parametrize("dtype", ["str", "category", "Int64"])
def test_parquet_sample_has_the_rows_of_the_csv_sample_and_decodes_each_row_group_once(fecli, monkeypatch, dtype):
    labels = pd.Series([None if index % 7 == 0 else index % 3 for index in range(ROW_COUNT)], dtype="Int64")
    table = pd.DataFrame({"x": NUMBERS, "class": labels.astype(dtype)})
    table.to_csv("one.csv", index=False)
    table.to_parquet("one.parquet", row_group_size=1000)
    column_counts = []
    read_row_group = ParquetReader._read_row_group

    def count_and_read(reader, file, group_index, column_indices, batch_size):
        column_counts.append(len(column_indices))
        return read_row_group(reader, file, group_index, column_indices, batch_size)

    monkeypatch.setattr(ParquetReader, "_read_row_group", count_and_read)
    monkeypatch.setattr("fecli.runtime.limits.get_cpu_count", lambda: 2)
    fecli("sample one.parquet --size 2% -o small.parquet")
    assert pd.read_parquet("small.parquet").x.tolist() == [
        float(row["x"]) for row in fecli("sample one.csv --size 2%").rows
    ]
    assert column_counts == 6 * [1] + 6 * [2]
