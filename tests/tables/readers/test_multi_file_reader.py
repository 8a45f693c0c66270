"""Directories and glob patterns that are read as one table."""

import gzip
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import (
    assert_same_dataset,
    read_dataset,
)
from tests.tables.helpers import PLOTS_HEADER, PLOTS_ROWS, READING_FIXTURES, TREES_CSV, get_info, write_lines


def test_partition_directory_loads_as_one_table(fecli):
    Path("table").mkdir()
    frame = pd.read_csv(write_lines(PLOTS_HEADER, *PLOTS_ROWS))
    frame[:25].to_parquet("table/part-00000.snappy.parquet", index=False)
    frame[25:].to_parquet("table/part-00001.snappy.parquet", index=False)
    Path("table/_SUCCESS").touch()
    assert_same_dataset(read_dataset("table"), read_dataset("data.csv"))


def test_partitions_are_matched_by_column_name_with_type_promotion(fecli):
    parts = [pd.read_parquet(path) for path in sorted((READING_FIXTURES / "added-column").iterdir())]
    Path("parts").mkdir()
    parts[0] = parts[0].astype(dict.fromkeys(parts[0].select_dtypes(float), "float32"))
    parts[0].to_parquet("parts/a.parquet")
    parts[1].iloc[:, ::-1].to_parquet("parts/b.parquet")
    fecli("sample parts --target class -o out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), pd.concat(parts, ignore_index=True), check_like=True)


def test_partition_keys_are_read_verbatim(fecli):
    assert set(fecli("sample --format csv", READING_FIXTURES / "by-zip").get_column("zip")) == {"02134", "00501", ""}
    pd.read_csv(READING_FIXTURES / "counts.csv").to_parquet("split", partition_cols=["class"])
    assert get_info(fecli, "split")["classes"] == get_info(fecli, READING_FIXTURES / "counts.csv")["classes"]


@pytest.mark.parametrize("file_format", ["csv", "csv.gz", "parquet", "jsonl"])
@pytest.mark.parametrize("name", ["months", "months/2024-*"])
def test_directory_or_glob_loads_as_one_table(fecli, file_format, name):
    frame = pd.read_csv(READING_FIXTURES / "counts.csv")
    Path("months").mkdir()
    for month in range(12):
        part = frame[25 * month : 25 * month + 25].iloc[:, :: (-1) ** month]
        writers = {
            "parquet": part.to_parquet,
            "jsonl": lambda path, index, part=part: part.to_json(path, orient="records", lines=True),
        }
        writers.get(file_format, part.to_csv)(f"months/2024-{month + 1:02}.{file_format}", index=False)
    assert_same_dataset(read_dataset(name), read_dataset(READING_FIXTURES / "counts.csv"))
    fecli("sample", name, "-o out.csv")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), frame)
    assert "inside an input" in fecli("sample", name, f"-o months/2024-13.{file_format}", code=2).err


def test_partition_error_reports_file_and_line(fecli):
    Path("months").mkdir()
    shutil.copy(READING_FIXTURES / "counts.csv", "months/a.csv")
    Path("months/b.csv.gz").write_bytes(
        gzip.compress((READING_FIXTURES / "counts.csv").read_bytes() + b"1,oops,a\n2,1,b\n")
    )
    assert "b.csv.gz, line 302" in fecli("info months", code=1).err


@pytest.mark.parametrize(
    ("source", "link_name", "code"),
    [("parts", "b.csv", 1), ("parts/*.csv", "b.csv", 1), ("parts", "month=2", 1), ("parts", "notes.md", 0)],
)
def test_dangling_link_is_rejected_only_if_it_is_part_of_the_table(fecli, source, link_name, code):
    Path("parts").mkdir()
    Path("parts/a.csv").write_text(TREES_CSV)
    Path("parts", link_name).symlink_to("deleted")
    assert (f"{link_name} is a dangling link" in fecli("info", source, code=code).err) == bool(code)
