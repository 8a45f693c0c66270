"""Models, trials files and table metadata written by release 0.3.0 load and give the recorded results."""

import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

DATA_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "released-0.3.0"
USAGE_ERROR_EXIT_CODE = 2

CLASSIFIER_NAMES = [
    "boost",
    "condense",
    "condense-log-loss",
    "coreset",
    "date-features",
    "dcg",
    "groups",
    "herding",
    "knn",
    "linear",
    "multiclass",
    "nb",
    "nb-weka",
    "recommend",
    "select",
    "svm-linear",
    "svm-rbf",
    "threshold",
    "threshold-recall",
    "time",
    "tree",
    "weights",
]
REGRESSOR_NAMES = ["boost", "knn", "linear", "svm-linear", "svm-rbf", "tree"]
METADATA_SUFFIXES = [".csv", ".json", ".arff", ".parquet", "-pipe.csv"]

COLUMN_OPTIONS = "--nominal branch --numeric floor --missing=-1"
CLASSIFICATION_INPUT = f"train.csv --target status --ignore amount,exposure --group client {COLUMN_OPTIONS}"
REGRESSION_INPUT = f"train.csv --target amount --ignore status,exposure,client --group none {COLUMN_OPTIONS}"
STUDY_COMMANDS = {
    "evaluate": f"evaluate {CLASSIFICATION_INPUT} --fe select:components=2 --runs 3",
    "sweep": f"sweep {CLASSIFICATION_INPUT} --size 50%,100% --fe plain,par --runs 4 --metric auc",
    "sweep-alpha": f"sweep-alpha {CLASSIFICATION_INPUT} --alpha 0,2 --runs 3",
    "threshold": f"sweep {CLASSIFICATION_INPUT} --size 100% --fe plain,par --threshold 0.3 --runs 3",
    "threshold-recall": f"evaluate {CLASSIFICATION_INPUT} --threshold recall=0.8 --runs 3",
    "regression": f"sweep {REGRESSION_INPUT} --size 50%,100% --fe plain --classifier linear,tree:depth=3 --runs 3",
}


@pytest.fixture(autouse=True)
def copy_release_files(fecli, tmp_path):
    shutil.copytree(DATA_DIRECTORY, tmp_path, dirs_exist_ok=True)


def assert_matches_csv(actual_text, expected_path):
    """Compare the columns of `expected_path`, except the file stem and message text. Additional columns are allowed."""
    expected = pd.read_csv(expected_path).drop(columns=["dataset", "verdict"], errors="ignore")
    actual = pd.read_csv(io.StringIO(actual_text))
    pd.testing.assert_frame_equal(actual[expected.columns], expected, rtol=1e-9)


@pytest.mark.parametrize("name", CLASSIFIER_NAMES)
def test_classifier_predicts_recorded_probabilities(fecli, name):
    result = fecli(f"classify inference.csv --model model-{name}.json --probabilities")
    assert_matches_csv(result.out, f"model-{name}.csv")


@pytest.mark.parametrize("name", REGRESSOR_NAMES)
def test_regressor_predicts_recorded_values(fecli, name):
    result = fecli(f"classify inference.csv --model model-regression-{name}.json")
    assert_matches_csv(result.out, f"model-regression-{name}.csv")


@pytest.mark.parametrize("name", ["dcg", "npar", "select"])
def test_extractor_writes_recorded_features(fecli, name):
    fecli(f"extract inference.csv --model extractor-{name}.json -o features.csv")
    assert_matches_csv(Path("features.csv").read_text("utf-8"), f"extractor-{name}.csv")


def test_model_trained_on_extracted_features_predicts_recorded_probabilities(fecli):
    result = fecli("classify extractor-npar.csv --model model-extracted.json --probabilities")
    assert_matches_csv(result.out, "model-extracted.csv")


def test_model_trained_on_label_dependent_sample_predicts_labels_but_refuses_probabilities(fecli):
    command = "classify inference.csv --model model-label-dependent.json"
    assert_matches_csv(fecli(command).out, "model-label-dependent.csv")
    fecli(command, "--probabilities", code=USAGE_ERROR_EXIT_CODE)


@pytest.mark.parametrize("name", ["sweep", "sweep-alpha", "threshold", "regression"])
def test_compare_gives_recorded_statistics(fecli, name):
    assert_matches_csv(fecli(f"compare trials-{name}.csv").out, f"trials-{name}-comparison.csv")


@pytest.mark.parametrize("name", STUDY_COMMANDS)
def test_resume_leaves_complete_trials_file_unchanged(fecli, name):
    trials_path = Path(f"trials-{name}.csv")
    original_bytes = trials_path.read_bytes()
    result = fecli(STUDY_COMMANDS[name], "--resume --trials", trials_path)
    assert_matches_csv(result.out, f"trials-{name}-summary.csv")
    assert trials_path.read_bytes() == original_bytes


@pytest.mark.parametrize("name", STUDY_COMMANDS)
def test_resume_reads_stored_scores_instead_of_rerunning(fecli, name):
    """A rerun would replace the modified score with the original one."""
    metric = "r2" if name == "regression" else "balanced_accuracy"
    trials_path = Path(f"trials-{name}.csv")
    trials = pd.read_csv(trials_path, dtype=str, keep_default_na=False)
    trials.assign(**{metric: "0.125"}).to_csv(trials_path, index=False, lineterminator="\n")
    result = fecli(STUDY_COMMANDS[name], "--resume --trials", trials_path)
    assert {float(score) for score in result.get_column(metric)} == {0.125}


@pytest.mark.parametrize("name", STUDY_COMMANDS)
def test_new_study_gives_recorded_scores(fecli, name):
    assert_matches_csv(fecli(STUDY_COMMANDS[name]).out, f"trials-{name}-summary.csv")


@pytest.mark.parametrize("suffix", METADATA_SUFFIXES)
def test_metadata_is_read_from_each_format(fecli, suffix):
    """These tables use every metadata key except `blocks`, which a table with a group column cannot have."""
    assert_matches_csv(fecli(f"evaluate holdout{suffix}").out, "holdout-summary.csv")
    info = json.loads(fecli(f"info holdout{suffix}").out)
    expected = {"target": "status", "group": "client", "time": None, "weight": "exposure", "positive": "paid"}
    assert {key: info[key] for key in expected} == expected
    assert info["features"] == ["region", "shop_id", "income", "rate", "price", "branch", "floor", "age"]
    assert info["nominal"] == ["region", "shop_id", "branch"]


@pytest.mark.parametrize("suffix", METADATA_SUFFIXES)
def test_metadata_propagates_through_a_pipe(fecli, suffix):
    piped_table = fecli(f"sample holdout{suffix} --format csv").out
    assert_matches_csv(fecli("evaluate", stdin=piped_table).out, "holdout-summary.csv")


def test_time_series_metadata_is_read(fecli):
    assert json.loads(fecli("info series-holdout.csv").out)["blocks"]
    assert_matches_csv(fecli("evaluate series-holdout.csv").out, "series-holdout-summary.csv")


def test_time_column_metadata_is_read(fecli):
    assert_matches_csv(fecli("evaluate time.csv --runs 2").out, "time-summary.csv")


@pytest.mark.parametrize(
    "file_name",
    [*(f"herding{suffix}" for suffix in METADATA_SUFFIXES), "label-dependent.csv", "label-dependent-rest.csv"],
)
def test_leakage_check_refuses_to_split_label_dependent_sample(fecli, file_name):
    fecli("evaluate", file_name, code=USAGE_ERROR_EXIT_CODE)
    fecli("evaluate", file_name, "--test inference.csv")


def test_leakage_check_refuses_to_split_supervised_features(fecli):
    fecli("evaluate extracted.csv", code=USAGE_ERROR_EXIT_CODE)
    fecli("evaluate extracted.csv --test extractor-npar.csv")
