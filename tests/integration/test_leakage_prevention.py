"""Default splits give unbiased scores on tables with dependent rows, whatever the column names."""

import pandas as pd
import pytest

from tests.helpers import FAULTS

SCORES_DIRECTORY = FAULTS / "scores"
KNN_FLAG = "--classifier knn"
LEAKAGE_CASES = {
    "patients": (KNN_FLAG, "group", 0.4, 0.58),
    "accession": (KNN_FLAG, "random", 0.28, 0.4),
    "panel-shuffled": (KNN_FLAG, "time", 0.52, 0.66),
    "months-unsorted": ("--classifier boost --metric auc", "time", 0.42, 0.56),
    "series-seconds": (KNN_FLAG, "time", 0.45, 0.6),
    "series-ymd": (KNN_FLAG, "time", 0.45, 0.6),
    "series-no-clock": (KNN_FLAG, "blocks", 0.45, 0.6),
    "zip-per-patient": ("--classifier boost --runs 3", "group", 0.75, 0.82),
    "one-class-noise": ("--metric balanced_accuracy", "time", 0.45, 0.58),
}
ORDER_DEPENDENT_CASES = ("series-seconds", "series-no-clock")


def write_anonymized_copy(path, shuffle):
    frame = pd.read_csv(path, dtype=str)
    frame.columns = [f"v{index}" for index in range(frame.shape[1])]
    (frame.sample(frac=1, random_state=1) if shuffle else frame).to_csv("anonymized.csv", index=False)
    return "anonymized.csv"


@pytest.mark.parametrize("anonymize", [False, True])
@pytest.mark.parametrize("name", LEAKAGE_CASES)
def test_default_split_gives_unbiased_score(fecli, name, anonymize):
    flags, expected_split, min_score, max_score = LEAKAGE_CASES[name]
    path = SCORES_DIRECTORY / f"{name}.csv"
    (row,) = fecli(
        "evaluate", write_anonymized_copy(path, name not in ORDER_DEPENDENT_CASES) if anonymize else path, flags
    ).rows
    assert row["split"] == expected_split
    assert min_score < float(row[flags.partition("--metric ")[2] or "accuracy"]) < max_score


def test_time_option_accepts_multiple_columns_or_row_order(fecli):
    path = SCORES_DIRECTORY / "series-ymd.csv"
    scores = [fecli("evaluate", path, KNN_FLAG, flags).rows for flags in ("", "--time year,month,day", "--time rows")]
    assert scores[0] == scores[1] == scores[2]


def test_sample_of_time_series_keeps_block_split(fecli):
    sample = fecli("sample --size 10%", SCORES_DIRECTORY / "series-no-clock.csv").out
    assert fecli("evaluate --runs 2", stdin=sample).rows[0]["split"] == "blocks"


def test_rest_of_label_dependent_sample_is_rejected_as_test_data(fecli):
    fecli("sample vehicle --sampler herding:tries=0 --size 50% -o s.csv --rest r.csv")
    assert "Test on other rows" in fecli("evaluate s.csv --test r.csv", code=2).err
    fecli("classify s.csv --test r.csv --min-accuracy 0.1", code=3)
