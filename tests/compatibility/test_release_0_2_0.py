"""Models, trials files and table metadata written by release 0.2.0 load and give the recorded results."""

import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import ROOT

INPUT_ARGUMENTS = "loans.csv --target Status --nominal branch --ignore score --missing=-1 --group client"
EXPERIMENTS = {
    "sweep": "sweep --size 50%,100% --fe plain,par --runs 4 --metric auc",
    "evaluate": "evaluate --fe select:components=2 --runs 3",
}


@pytest.fixture(autouse=True)
def release_files(fecli, tmp_path):
    shutil.copytree(ROOT / "tests" / "fixtures" / "released-0.2.0", tmp_path, dirs_exist_ok=True)


def assert_matches_recorded_csv(text, name):
    """Assert that the CSV `text` matches the file `name`, ignoring columns added by newer releases."""
    expected = pd.read_csv(name).drop(columns="dataset", errors="ignore")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(text))[expected.columns], expected, rtol=1e-9)


@pytest.mark.parametrize("name", ["boost", "select", "knn", "svm", "nb"])
def test_model_gives_recorded_predictions(fecli, name):
    assert_matches_recorded_csv(
        fecli(f"classify later.csv --model model-{name}.json --probabilities").out, f"model-{name}.csv"
    )


@pytest.mark.parametrize("name", ["dcg", "select"])
def test_extractor_gives_recorded_features(fecli, name):
    assert_matches_recorded_csv(
        fecli(f"extract later.csv --model extractor-{name}.json --no-record").out, f"extractor-{name}.csv"
    )


@pytest.mark.parametrize("name", ["herded.csv", "herded.json", "herded.arff", "herded.parquet", "herded-pipe.csv"])
def test_table_metadata_is_read_from_each_format(fecli, name):
    assert_matches_recorded_csv(fecli("evaluate", name).out, "herded-summary.csv")
    summary = json.loads(fecli("info", name).out)
    assert (summary["group"], summary["nominal"]) == ("client", ["branch", "zip"])
    assert_matches_recorded_csv(
        fecli("evaluate", stdin=fecli("sample --format csv", name).out).out, "herded-summary.csv"
    )


@pytest.mark.parametrize(
    ("name", "flags"), [("unfair.csv", "--sampler herding --size 50%"), ("fitted.csv", "--fe npar")]
)
def test_table_metadata_triggers_leakage_checks(fecli, name, flags):
    assert f"fecli evaluate ORIGINAL {flags}" in fecli("evaluate", name, code=2).err


def test_trials_file_gives_recorded_comparison(fecli):
    assert_matches_recorded_csv(fecli("compare trials-sweep.csv").out, "trials-sweep-compared.csv")


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_resume_does_not_rerun_completed_experiment(fecli, name):
    original_bytes = Path(f"trials-{name}.csv").read_bytes()
    result = fecli(EXPERIMENTS[name], INPUT_ARGUMENTS, f"--trials trials-{name}.csv --resume")
    assert_matches_recorded_csv(result.out, f"trials-{name}-summary.csv")
    assert Path(f"trials-{name}.csv").read_bytes() == original_bytes


def test_sweep_gives_recorded_scores(fecli):
    assert_matches_recorded_csv(fecli(EXPERIMENTS["sweep"], INPUT_ARGUMENTS).out, "trials-sweep-summary.csv")
