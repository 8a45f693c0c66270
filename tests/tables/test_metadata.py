"""Table metadata passes the schema and lineage from one command to the next."""

import io
import json
import subprocess
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest

from tests.helpers import (
    CASES,
    COMMAND,
    assert_same_dataset,
    make_blobs,
    read_dataset,
)
from tests.tables.helpers import get_info, join_lines


@pytest.fixture
def loans_arguments(fecli):
    frame = pd.read_csv(CASES / "pair_train.csv").rename(columns={"kind": "Status"})
    frame = frame.assign(branch=[1, 2, 3] * 10, note=[7.5, 2.5] * 15, mass=frame.mass.mask(frame.index == 3, -1))
    frame[["Status", *frame.columns.drop("Status")]].to_csv("loans.csv", index=False)
    return "loans.csv --target Status --nominal branch --ignore note --missing=-1"


def test_metadata_identifies_header_that_resembles_data_row(fecli):
    text = join_lines("400,410,420,a", *(f"{row}.5,{row % 7},{row % 5},{'ab'[row % 2]}" for row in range(30)))
    assert get_info(fecli, stdin=text)["rows"] == 31
    assert get_info(fecli, stdin=fecli("sample --header --ignore 410", stdin=text).out)["rows"] == 30


@pytest.mark.parametrize("output", ["-", "out.csv", "out.tsv.gz", "out.arff", "out.parquet"])
def test_metadata_preserves_input_options_in_every_format(fecli, loans_arguments, output):
    result = fecli("sample", loans_arguments, "-o", output)
    Path("piped").write_text(result.out)
    expected = read_dataset("loans.csv", target="Status", nominal="branch", ignore="note", missing="-1")
    assert_same_dataset(read_dataset("piped" if output == "-" else output), expected)
    second_output = fecli("sample", "piped" if output == "-" else output, "--format csv").out
    assert second_output.splitlines()[0].count("fecli_record") == 1
    assert json.loads(fecli("info", stdin=second_output).out)["target"] == "Status"


def test_evaluate_reports_target_and_lineage_of_piped_input(fecli, loans_arguments):
    sampled = fecli("sample", loans_arguments, "--holdout 20% --size 80%").out
    (row,) = fecli("evaluate --min-accuracy 0.8", stdin=fecli("extract --fe npar:k=3", stdin=sampled).out).rows
    assert (row["target"], row["fe"], row["size"], row["split"]) == ("Status", "npar:k=3", "0.8", "given")


def test_sidecar_leaves_csv_unchanged_and_is_invalidated_when_csv_changes(fecli, loans_arguments):
    fecli("sample", loans_arguments, "-o out.csv")
    assert (
        Path("out.csv").read_text() == Path("loans.csv").read_text() == fecli("sample --no-record", loans_arguments).out
    )
    Path("out.csv").write_text((CASES / "pair_train.csv").read_text())
    assert "has changed" in fecli("info out.csv").err
    fecli("sample glass -o out.csv")
    assert not Path("out.csv-metadata.json").exists()


def test_metadata_is_omitted_if_inferable_and_third_party_sidecar_is_preserved(fecli, loans_arguments):
    for command in ("sample --size 50%", "sample --holdout 20%", "extract --fe npar"):
        assert "fecli_record" not in fecli(command, CASES / "csv_id_column_leaks_class.csv").out
    Path("out.csv-metadata.json").write_text("{}")
    fecli("sample", loans_arguments, "-o out.csv")
    assert Path("out.csv-metadata.json").read_text() == "{}"
    assert read_dataset("out.csv").schema.target_name == "Status"


def test_corrupt_metadata_is_rejected(fecli):
    assert "corrupt fecli metadata" in fecli("info", stdin="x,class,fecli:size=big\n1,a,\n2,b,\n", code=1).err


def test_sidecar_rewrite_preserves_user_keys(fecli):
    sidecar = Path("s.csv-metadata.json")
    fecli("sample glass --sampler herding --size 50% -o s.csv")
    sidecar.write_text(json.dumps(json.loads(sidecar.read_text()) | {"dc:title": "mine"}))
    for flags, code in [("", 0), ("--sampler herding --size 50%", 2)]:
        fecli("sample glass -o s.csv", flags)
        assert json.loads(sidecar.read_text())["dc:title"] == "mine"
        fecli("evaluate s.csv --runs 1", code=code)


def test_redirected_representative_sample_has_no_metadata_column(tmp_path):
    with (tmp_path / "s.csv").open("w") as file:
        arguments = ["sample", "glass", "--holdout", "20%", "--size", "50%", "--format", "csv"]
        result = subprocess.run([*COMMAND, *arguments], stdout=file, stderr=subprocess.PIPE, text=True)
    assert "fecli_record" not in (tmp_path / "s.csv").read_text()
    assert "-o FILE" in result.stderr


@pytest.mark.parametrize("file_format", ["csv", "json", "jsonl"])
def test_piped_metadata_is_read_by_fecli_and_compatible_with_pandas_and_lightgbm(fecli, file_format):
    text = fecli(f"sample vehicle --sampler herding:tries=0 --size 20% --format {file_format}").out
    assert "ORIGINAL --sampler herding" in fecli("evaluate", stdin=text, code=2).err
    frame = (
        pd.read_csv(io.StringIO(text))
        if file_format == "csv"
        else pd.read_json(io.StringIO(text), lines=file_format == "jsonl")
    )
    assert len(frame.dropna()) == len(frame)
    model = lightgbm.LGBMClassifier(n_estimators=1, verbose=-1, n_jobs=1).fit(
        frame.select_dtypes(np.number), frame.index % 2
    )
    assert model.n_features_in_ == 19


@pytest.mark.parametrize("column_name_prefix", ["x", "column"])
@pytest.mark.parametrize("command", ["extract --fe select:components=2", "sample --sampler coreset --size 50%"])
def test_label_dependent_steps_survive_redirection_and_stale_sidecar(fecli, command, column_name_prefix):
    X, y = make_blobs()
    pd.DataFrame(X).add_prefix(column_name_prefix).assign(last=y).to_csv("data.csv", index=False)
    Path("redirected.csv").write_text(fecli(command, "data.csv").out)
    fecli(command, "data.csv -o resaved.csv")
    Path("resaved.csv").write_bytes(Path("resaved.csv").read_bytes().replace(b"\n", b"\r\n"))
    for path in ("redirected.csv", "resaved.csv"):
        assert "Pass separate test data" in fecli("evaluate --min accuracy=0.1", path, code=2).err
    assert "fecli_record" not in fecli(command, "data.csv --no-record").out
