"""Compressed input and output."""

import subprocess
import sys

import pandas as pd
import pytest

from tests.helpers import assert_same_dataset, read_dataset
from tests.tables.helpers import PLOTS_HEADER, PLOTS_ROWS, write_lines


@pytest.mark.parametrize("suffix", ["", ".gz", ".bz2", ".xz", ".zst", ".zip"])
@pytest.mark.parametrize("file_format", ["csv", "arff", "parquet", "json"])
def test_each_format_round_trips_with_each_compression(fecli, file_format, suffix):
    fecli("sample", write_lines(PLOTS_HEADER, *PLOTS_ROWS), f"-o out.{file_format}{suffix}")
    assert_same_dataset(read_dataset(f"out.{file_format}{suffix}"), read_dataset("data.csv"))
    if file_format == "csv" and suffix != ".zst":
        assert len(pd.read_csv(f"out.csv{suffix}")) == len(PLOTS_ROWS)


def test_only_zst_files_need_zstd_module(tmp_path):
    (tmp_path / "input.csv.zst").write_bytes(b"\x28\xb5\x2f\xfd" + bytes(20))
    script = (
        "import sys; sys.modules['_zstd'] = sys.modules['compression.zstd'] = None\n"
        "from fecli.cli.main import run\n"
        "sys.exit(str([run(command.split()) for command in sys.argv[1:]]))"
    )
    commands = ["--version", *(f"sample glass -o s.{name}" for name in ("csv.gz", "parquet", "csv.zst"))]
    arguments = [sys.executable, "-c", script, *commands, "info input.csv.zst"]
    stderr = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True).stderr
    assert stderr.splitlines()[-1] == "[0, 0, 0, 1, 1]"
    assert stderr.count("built without the compression.zstd module") == 2
