"""Pipelines stay accurate with sentinel values, extreme outliers and heavy-tailed features."""

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

from fecli.preprocessing.outliers import OutlierDetector
from tests.helpers import FAULTS, make_blobs, write_csv

SWEEP_FLAGS = "--size 1 --classifier nb,knn,tree --runs 3"


def get_accuracies(result):
    return np.array(result.get_column("accuracy"), float)


@pytest.mark.parametrize("flag", ["", "--missing=-999"])
def test_accuracy_is_robust_to_sentinel_values(fecli, flag):
    assert get_accuracies(fecli("sweep", FAULTS / "sentinel-999.csv", "--size 1", flag)).min() > 0.88


@pytest.mark.parametrize("extension", ["csv", "arff", "parquet"])
def test_missing_option_matches_sentinel_by_numeric_value(fecli, extension):
    fecli("sample", FAULTS / "sentinel-999.csv", f"-o data.{extension}")
    assert '"missing": 6' in fecli(f"info data.{extension} --missing=-999.0").out


@pytest.mark.parametrize("scaling", ["robust", "zscore", "none"])
def test_tree_is_accurate_on_heavy_tailed_feature(fecli, scaling):
    result = fecli("evaluate", FAULTS / "heavy-tail.csv", f"--classifier tree --runs 3 --scale {scaling}")
    assert get_accuracies(result)[0] > 0.985


@pytest.mark.parametrize(("corrupted_splits", "max_drop"), [(("train", "test"), 0.02), (("test",), 0.03)])
def test_extreme_outliers_barely_reduce_accuracy(fecli, corrupted_splits, max_drop):
    """Outliers in the test data alone are not replaced, and affect only the 3% of the rows that have one."""
    X, y = make_blobs((1500, 1500, 1000), columns=6, separation=0.8)
    rng = np.random.default_rng(0)
    X_corrupted = np.where(rng.random(X.shape) < 0.005, rng.choice([-1e6, 1e9, 1e30], X.shape), X)
    for split, rows in [("train", slice(2000)), ("test", slice(2000, None))]:
        write_csv(f"{split}.csv", X[rows], y[rows])
        write_csv(f"corrupted-{split}.csv", (X_corrupted if split in corrupted_splits else X)[rows], y[rows])
    clean = get_accuracies(fecli("sweep train.csv --test test.csv", SWEEP_FLAGS, "--runs 1"))
    corrupted = get_accuracies(fecli("sweep corrupted-train.csv --test corrupted-test.csv", SWEEP_FLAGS, "--runs 1"))
    assert (clean - corrupted).max() < max_drop


def test_class_boundary_near_median_of_heavy_tailed_feature_is_learned(fecli):
    X = np.random.default_rng(0).normal(size=(2000, 2))
    write_csv("data.csv", np.exp(4 * X), (X[:, 0] > 0.3).astype(int))
    assert get_accuracies(fecli("sweep data.csv", SWEEP_FLAGS)).min() > 0.85


def test_outliers_that_identify_rare_class_are_preserved(fecli):
    X = np.random.default_rng(0).normal(size=(2000, 3))
    y = (np.arange(2000) % 50 == 0).astype(int)
    X[y == 1, 0] = 1e6
    write_csv("data.csv", X, y)
    result = fecli("sweep data.csv --fe plain,par,npar", SWEEP_FLAGS)
    assert min(map(float, result.get_column("balanced_accuracy"))) > 0.97


def test_gaussian_naive_bayes_matches_sklearn_on_data_with_outliers(fecli):
    path = FAULTS / "sentinel-999.csv"
    frame = pd.read_csv(path)
    X = frame[["girth", "moisture"]]
    X = (X - X.mean()) / X.std()
    result = fecli("classify", path, "--ignore soil --classifier nb:density=gaussian --test", path)
    assert result.get_column("predicted") == GaussianNB().fit(X, frame.grade).predict(X).tolist()


def test_saved_model_transforms_outliers_same_as_fitted_model(fecli):
    path = FAULTS / "heavy-tail.csv"
    assert fecli("extract --fe npar --save m.json", path).out == fecli("extract --model m.json", path).out


def test_linear_model_extrapolates_beyond_training_range(fecli):
    rng = np.random.default_rng(0)
    for name, max_load in [("train", 15), ("later", 60)]:
        load = rng.uniform(10, max_load, 200)
        frame = pd.DataFrame({"x": rng.normal(size=200), "load": load, "power": 5 * load + rng.normal(size=200)})
        frame.to_csv(f"{name}.csv", index=False)
    predicted = np.array(fecli("classify train.csv --learner linear --test later.csv").get_column("predicted"), float)
    np.testing.assert_allclose(predicted, 5 * load, rtol=0.02)


@pytest.mark.parametrize(
    ("row_count", "affected_count", "is_replaced"),
    [(100, 0, False), (100, 2, False), (2000, 15, False), (100, 15, True)],
)
def test_clean_column_is_altered_only_in_small_table_with_widespread_outliers(row_count, affected_count, is_replaced):
    X = np.random.default_rng(0).normal(size=(row_count, 30))
    X[np.arange(affected_count), np.arange(affected_count)] = -999
    transformer, _ = OutlierDetector(X, np.ones(30, bool)).fit_transform()
    moderate, extreme = transformer.transform(np.array([[25.0] * 30, [-999.0] * 30]))
    assert (extreme[:affected_count] > -10).all()
    assert (moderate[affected_count:] == 25).all()
    assert ((extreme[affected_count:] != -999) == is_replaced).all()
