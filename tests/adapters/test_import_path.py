import json
import sys
from pathlib import Path

import pytest

from fecli.pipeline.serialization import compute_checksum
from tests.helpers import make_blobs, write_csv


def test_sampler_from_working_directory_runs_in_sweep_and_resumes(fecli, custom_module):
    lines = write_csv("data.csv", *make_blobs()).read_text().splitlines()
    assert fecli("sample data.csv --sampler custom.First --rows 9 --no-record").out.splitlines() == lines[:10]
    command = "sweep data.csv --sampler custom.First,random --size 50% --fe plain --runs 4 --trials t.csv"
    result = fecli(command)
    Path("t.csv").write_text("".join(Path("t.csv").read_text().splitlines(keepends=True)[:4]))
    assert fecli(command, "--resume --jobs 1").out == result.out
    assert result.get_column("sampler") == ["custom.First", "random"]


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("classify --classifier custom.Broken --save m.json", "--save"),
        ("recommend --classifier custom.Broken --save m.json", "--save"),
        ("extract --fe sklearn.decomposition.PCA --save m.json", "--save"),
        ("evaluate --fe custom.Broken", "no method transform"),
        ("evaluate --classifier custom.Brokn", "Did you mean 'Broken'"),
        ("evaluate --classifier nowhere.Thing", "cannot import"),
        ("evaluate --classifier sklearn.svm.SVC:cost=1", "unexpected keyword"),
    ],
)
def test_invalid_use_of_third_party_estimator_is_usage_error(fecli, custom_module, command, expected_message):
    assert expected_message in fecli(command, "glass", code=2).err


def test_import_paths_in_model_metadata_and_trials_files_are_not_imported(fecli, custom_module):
    fecli("classify glass --save m.json")
    document = json.loads(Path("m.json").read_text())
    document["provenance"] |= {"feature_method": "custom.First", "learner": "custom.Broken"}
    Path("m.json").write_text(json.dumps(document | {"checksum": compute_checksum(document)}))
    assert "invalid method" in fecli("classify glass --model m.json", code=1).err
    rows = "".join(f"{row % 7},{'ab'[row % 2]},\n" for row in range(40))
    fecli("evaluate", stdin=f"x,class,fecli:fe=custom.First&sampler=custom.First\n{rows}")
    fecli("sweep glass --fe plain,pca --size 1 --runs 3 --trials t.csv")
    Path("t.csv").write_text(Path("t.csv").read_text().replace("pca", "custom.First"))
    fecli("compare t.csv")
    assert "custom" not in sys.modules
