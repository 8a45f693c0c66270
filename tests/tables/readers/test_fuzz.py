"""Fuzz tests: results are independent of the chunk size, and corrupt input raises only fecli's errors."""

import random
from pathlib import Path

import polars as pl
import pytest

from tests.helpers import CASES, FAULTS, FUZZ_ROUNDS, read_in_chunks

MUTATION_TOKENS = [
    *(bytes([byte]) for byte in b",;'\"\\%{}?@ \t\n\r\0\xff-.e09"),
    *b'@data @attribute 1e999 nan NA None {} \'\' "" date fecli_split 1,5 "1,234.5" 1.2.3 x^ 007 12% (3)'.split(),
    *[b"$4", b"<0.1", b"#REF!", b"Total", b"<null>", b"{2}"],
]
COMMANDS = [
    "info",
    "sample --size 50% --format arff",
    "sample --size 50% --holdout 30%",
    "sample --format csv",
    "sample --format json",
    "extract",
    "classify --fe par",
    "evaluate --runs 1",
]


def mutate_bytes(data, rng):
    for _ in range(rng.choice([0, 1, 1, 2, 5])):
        start = rng.randrange(min(len(data), rng.choice([200, len(data)])) + 1 if data else 1)
        end = start + rng.choice([0, 0, 0, 1, 1, 3, 30, len(data)])
        data = data[:start] + rng.choice([b"", *MUTATION_TOKENS, data[start:end] * 2]) + data[end:]
    return data


def assert_chunking_invariant(fecli, monkeypatch, command, chunk_bytes):
    unchunked = fecli(command, code=None)
    with read_in_chunks(monkeypatch, chunk_bytes):
        chunked = fecli(command, code=None)
    assert chunked.code == unchunked.code, command
    if "UTF-8" not in unchunked.err:  # a decoding error preempts earlier errors in the same chunk
        assert (chunked.code, chunked.err.splitlines()[-1:]) == (unchunked.code, unchunked.err.splitlines()[-1:]), (
            command
        )
    if unchunked.code == 0:
        assert chunked.out == unchunked.out, command
    return unchunked.code


@pytest.mark.parametrize("pattern", ["*.arff", "*.dat", "csv_*", "write_*"])
def test_mutated_training_file_result_is_independent_of_chunk_size(fecli, monkeypatch, pattern):
    rng = random.Random(0)
    corpus = [path.read_bytes() for path in sorted(CASES.glob(pattern))]
    exit_codes = set()
    for _ in range(FUZZ_ROUNDS // 2):
        Path("file").write_bytes(mutate_bytes(rng.choice(corpus), rng))
        exit_codes.add(
            assert_chunking_invariant(fecli, monkeypatch, f"{rng.choice(COMMANDS)} file", rng.randrange(40, 400))
        )
    assert exit_codes >= {0, 1}


def test_mutated_inference_file_result_is_independent_of_chunk_size(fecli, monkeypatch):
    rng = random.Random(0)
    fecli("classify --save model.json", CASES / "pair_train.csv")
    corpus = [
        fecli(f"sample --format {file_format}", CASES / "pair_train.csv").out.encode()
        for file_format in ("csv", "arff")
    ]
    exit_codes = set()
    for _ in range(FUZZ_ROUNDS // 2):
        Path("file").write_bytes(mutate_bytes(rng.choice(corpus), rng))
        exit_codes.add(
            assert_chunking_invariant(fecli, monkeypatch, "classify file --model model.json", rng.randrange(40, 400))
        )
    assert exit_codes >= {0, 1}


@pytest.mark.parametrize("command", COMMANDS)
def test_parquet_result_is_independent_of_chunk_size(fecli, monkeypatch, command):
    frame = pl.read_csv(CASES / "csv_missing_markers_in_numbers.csv")
    frame.write_parquet("file")
    format_flag = "" if "format" in command or "info" in command else "--format csv"
    assert assert_chunking_invariant(fecli, monkeypatch, f"{command} {format_flag} file", 40) == 0


def test_corrupt_parquet_raises_only_fecli_errors(fecli):
    rng = random.Random(0)
    fecli("sample -o valid.parquet", CASES / "pair_train.csv")
    for _ in range(FUZZ_ROUNDS // 2):
        data = bytearray(Path("valid.parquet").read_bytes())
        data[rng.randrange(4, len(data))] = rng.randrange(256)
        Path("file").write_bytes(data)
        assert fecli(rng.choice(COMMANDS[:2]), "file", code=None).code in (0, 1)


@pytest.mark.parametrize(
    "name", ["valid.json", "valid.csv.zip", "valid.arff.xz", "valid.csv.zst", "valid.csv.bz2", "workbook"]
)
def test_corrupt_json_archive_or_workbook_raises_only_fecli_errors(fecli, name):
    rng = random.Random(0)
    if name == "workbook":
        name = FAULTS / "table.xlsx"
    else:
        fecli("sample --no-record -o", name, CASES / "pair_train.csv")
    valid_bytes = Path(name).read_bytes()
    exit_codes = set()
    for _ in range(FUZZ_ROUNDS // 5):
        Path(f"file{Path(name).suffix}").write_bytes(mutate_bytes(valid_bytes, rng))
        exit_codes.add(fecli(f"info file{Path(name).suffix}", code=None).code)
    assert exit_codes == {0, 1}
