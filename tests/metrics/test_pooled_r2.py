import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from tests.helpers import FAULTS

FEW_SUBJECTS_PATH = FAULTS / "invariance" / "few-subjects.csv"
SMALL_TABLE_PATH = FAULTS / "invariance" / "small-number.csv"


@pytest.mark.parametrize(
    ("path", "fold_count", "expected"), [(FEW_SUBJECTS_PATH, 8, 0.93), (SMALL_TABLE_PATH, 40, 0.85)]
)
def test_small_folds_give_r2_of_pooled_predictions(fecli, path, fold_count, expected):
    flags = f"--folds {fold_count} --jobs 1"
    predictions = pd.DataFrame(fecli("classify", path, flags).rows)[["actual", "predicted"]].astype(float)
    result = fecli("evaluate", path, flags, "--trials trials.csv")
    assert float(result.rows[0]["r2"]) == pytest.approx(r2_score(predictions.actual, predictions.predicted))
    assert float(result.rows[0]["r2"]) == pytest.approx(expected, abs=0.02)
    assert pd.read_csv("trials.csv").r2.mean() == pytest.approx(float(result.rows[0]["r2"]))
    assert fecli("evaluate", path, flags, "--trials trials.csv --resume").out == result.out


def test_holdout_of_few_groups_gives_pooled_r2(fecli):
    assert float(fecli("evaluate --jobs 1", FEW_SUBJECTS_PATH).rows[0]["r2"]) == pytest.approx(0.93, abs=0.03)


@pytest.mark.parametrize(("nonzero_count", "is_pooled"), [(2, True), (100, False)])
def test_r2_is_pooled_only_if_a_large_fold_is_uniform(fecli, nonzero_count, is_pooled):
    rng = np.random.default_rng(0)
    x = rng.normal(size=100) * (np.arange(100) < nonzero_count)
    pd.DataFrame({"x": x + rng.normal(0, 0.01, 100), "y": x}).to_csv("table.csv", index=False)
    report = fecli("evaluate table.csv --numeric y --time none --folds 4 --format markdown --jobs 1").out
    assert ("pooled predictions" in report) == is_pooled
