"""Grouped and time-ordered splits."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold, TimeSeriesSplit

from fecli.splitting.splitter import CrossValidationFolds, Splitter
from tests.helpers import make_blobs, make_dataset, make_dependent_noise


def make_grouped_dataset(seed=0):
    X, y = make_blobs((300, 150, 50), seed=seed)
    groups = y * 100 + np.random.default_rng(seed).integers(20, size=len(y))
    return replace(make_dataset(X, y), groups=groups)


def test_grouped_folds_are_disjoint_and_as_balanced_as_stratified_group_k_fold():
    dataset = make_grouped_dataset()

    def compute_class_imbalance(test_folds):
        return np.std([np.bincount(dataset.strata[test]) / dataset.class_counts for test in test_folds])

    splits = [CrossValidationFolds(dataset, 5, np.random.default_rng(0))[fold] for fold in range(5)]
    assert sorted(np.concatenate([split.test_indices for split in splits])) == list(range(len(dataset)))
    assert all(
        set(dataset.groups[split.train_indices]).isdisjoint(dataset.groups[split.test_indices]) for split in splits
    )
    sklearn_test_folds = [
        test for _, test in StratifiedGroupKFold(5).split(dataset.values, dataset.strata, dataset.groups)
    ]
    assert (
        compute_class_imbalance([split.test_indices for split in splits])
        < compute_class_imbalance(sklearn_test_folds) + 0.03
    )


def test_time_folds_match_sklearn_time_series_split():
    dataset = replace(make_dataset(*make_blobs((60, 60))), times=np.arange(120.0))
    for fold, (train, test) in enumerate(TimeSeriesSplit(5).split(dataset.values)):
        split = Splitter(fold_count=5).split_dataset(dataset, fold)
        assert (split.train_indices.tolist(), split.test_indices.tolist()) == (train.tolist(), test.tolist())


def test_time_holdouts_use_distinct_cutoffs_and_disjoint_groups():
    dataset = replace(make_grouped_dataset(), times=np.arange(500.0) // 7)
    splits = [Splitter().split_dataset(dataset, run) for run in range(5)]
    assert len({dataset.times[split.test_indices].min() for split in splits}) == 5
    for split in splits:
        assert dataset.times[split.train_indices].max() < dataset.times[split.test_indices].min()
        assert set(dataset.groups[split.train_indices]).isdisjoint(dataset.groups[split.test_indices])


def test_time_holdout_accepts_numeric_time_column_and_unsorted_rows(fecli):
    frame = make_dependent_noise("drift", 0).assign(day=np.arange(360)).rename(columns={"day": "week"})
    output = pd.read_csv(
        io.StringIO(fecli("sample --time week --holdout 25%", stdin=frame.sample(frac=1).to_csv(index=False)).out)
    )
    assert output.week[output.fecli_split == "test"].min() == 270
