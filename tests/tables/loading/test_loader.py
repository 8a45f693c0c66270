"""Loading and validation of training tables."""

import gzip
import json
import re
from dataclasses import replace

import pytest

from fecli.data.table_schema import SplitConstraints
from fecli.errors import DataError
from fecli.tables.loading.loader import describe_split_constraints
from tests.helpers import CASES, assert_same_dataset, make_blobs, make_dataset, read_dataset
from tests.tables.helpers import (
    TREES_ARFF,
    TREES_ARFF_HEADER,
    TREES_CSV,
    TREES_HEADER,
    TREES_ROWS,
    get_info,
    replace_cell,
)

EXPECTED_BY_FILE = json.loads((CASES / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "is empty"),
        (TREES_HEADER, "no data rows"),
        (TREES_ARFF_HEADER, "no data rows"),
        (TREES_ARFF_HEADER[:-6], "no @data"),
        (replace_cell(TREES_ARFF, 35, 3, "peat"), "line 35: 'peat' is not declared"),
        (TREES_ARFF + "{1 2, 0 3}\n", "line 38: the indices"),
        (TREES_ARFF + "{1 2, 3", "line 38: a brace"),
        (TREES_CSV[:-2], "line 31: the file ends in"),
        (replace_cell(TREES_CSV, 30, 4, "Oak"), "--nominal"),
        (TREES_CSV + TREES_CSV, "line 32"),
        (TREES_CSV.replace("clay", "lössig").encode("cp1252"), "--encoding"),
        (TREES_CSV.encode("utf-16"), "--encoding"),
        (gzip.compress(TREES_CSV.encode())[:-30], "Cannot read"),
        (b"PAR1 and no more", "Parquet"),
        ("a;b\n1,234;x\n2,345;y\n3,456;x\n", "--decimal"),
        ("\n".join([TREES_HEADER.partition(",")[2], *TREES_ROWS]), "line 1"),
        (re.sub(r"(?m)^(\d+)\.(\d+)", r"\1\2 mm", TREES_CSV), "not a number"),
        ("class,x,label\na,1,b\n", "--target"),
    ],
)
def test_load_error_reports_cause(write_input, content, expected_message):
    with pytest.raises(DataError, match=re.escape(expected_message)):
        read_dataset(write_input(content))


def test_input_options_resolve_ambiguous_files(write_input):
    assert (
        "lössig"
        in read_dataset(write_input(TREES_CSV.replace("clay", "lössig").encode("cp1252")), encoding="cp1252")
        .schema.features[2]
        .categories
    )
    assert_same_dataset(
        read_dataset(write_input(TREES_CSV.encode("utf-16")), encoding="utf-16"), read_dataset(write_input(TREES_CSV))
    )
    text = "a;b\n1,234;x\n2,345;y\n3,456;x\n"
    assert [read_dataset(write_input(text), decimal=mark).values[0, 0] for mark in ",."] == [1.234, 1234]
    assert read_dataset(write_input(replace_cell(TREES_CSV, 30, 3, "Clay")), nominal="soil").schema.features[
        2
    ].categories == (
        "Clay",
        "clay",
        "sand",
    )
    assert len(read_dataset(write_input("a,b,c,d,e\n" + TREES_CSV), skip=1)) == 30


def test_unlabeled_rows_are_reported_and_excluded_from_training(write_input, fecli):
    result = fecli("evaluate --folds 2", write_input(replace_cell(replace_cell(TREES_CSV, 3, 4, ""), 30, 4, "?")))
    assert result.rows[0]["rows"] == "14"
    assert "2 rows with a missing target" in result.err


def test_sample_matches_for_file_and_stdin_and_validates_all_rows(write_input, fecli):
    text = re.sub(r",(clay|sand|soil)", "", TREES_CSV)
    assert (
        fecli("sample --size 40%", write_input(text)).out
        == fecli("sample --size 40% --sampler stratified", stdin=text).out
    )
    for value in ("x", None, "1,2"):
        assert "line 30" in fecli("sample", write_input(replace_cell(text, 30, 1, value)), code=1).err


@pytest.mark.parametrize("name", EXPECTED_BY_FILE)
def test_case_file_matches_expected_info_or_error(fecli, name):
    expected = EXPECTED_BY_FILE[name]
    if "error" in expected:
        command = ["classify", CASES / expected["train"], "--test"] if "train" in expected else ["info"]
        message = fecli(*command, CASES / name, code=1).err
        assert all(word in message for word in [name, *expected["mentions"]])
        return
    info = get_info(fecli, CASES / name)
    info["features"] = len(info["features"])
    expected_info = {"ignored": [], "unlabelled": 0} | {key: expected[key] for key in info.keys() & expected.keys()}
    assert {key: info[key] for key in expected_info} == expected_info


def test_alternative_group_is_not_described_without_group():
    dataset = replace(make_dataset(*make_blobs()), split_constraints=SplitConstraints(alternative_group="site"))
    assert describe_split_constraints(dataset) is None
