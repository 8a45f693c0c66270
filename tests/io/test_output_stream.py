"""Output paths that would overwrite an input are rejected."""

import os
import shutil

import pytest

from fecli.io.output_stream import DATA_FORMATS, resolve_output_format
from tests.helpers import FAULTS, make_blobs, write_csv


@pytest.mark.parametrize(
    "flags",
    [
        "sample data.csv -o data.csv",
        "sample data.csv --rest link.csv",
        "classify data.csv --save data.csv",
        "sweep data.csv --trials data.csv",
    ],
)
def test_output_path_equal_to_input_is_rejected(fecli, flags):
    path = write_csv("data.csv", *make_blobs())
    original_text = path.read_text()
    os.symlink("data.csv", "link.csv")
    assert "overwrite an input" in fecli(flags, code=2).err
    assert path.read_text() == original_text


def test_output_path_inside_input_directory_is_rejected(fecli):
    shutil.copytree(FAULTS / "reading" / "by-zip", "by-zip")
    assert "inside an input" in fecli("sample by-zip -o by-zip/zip=02134/part-0.parquet", code=2).err


@pytest.mark.parametrize(
    "arguments",
    [
        "classify glass --save m.onnx",
        "classify glass --save m.safetensors",
        "classify glass --save m.csv.gz",
        "sample glass -o s.sqlite",
        "sample glass --size 50% --rest r.duckdb",
        "sample glass -o s.db --format csv",
        "sample glass -o s.csv --format tsv",
        "evaluate glass -o x.html --format csv",
        "evaluate glass --trials t.parquet",
        "extract glass --loadings l.json",
    ],
)
def test_extension_of_another_format_is_rejected(fecli, tmp_path, arguments):
    assert next(word for word in arguments.split() if "." in word) in fecli(arguments, code=2).err
    assert not list(tmp_path.glob("[!.]*"))


@pytest.mark.parametrize("name", ["sample", "sample.txt", "glass.train", "sample-0.5", "tmp.k3Zp0aQx7B", "S.JSON.gz"])
def test_generic_or_matching_extension_is_accepted(name):
    assert resolve_output_format(name, "json", DATA_FORMATS) == "json"
