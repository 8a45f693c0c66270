"""Behavior that is checked for several samplers at once."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fecli as api
from fecli.registry import SAMPLERS
from fecli.run_config import RunConfig
from tests.helpers import make_blobs, make_dataset, read_dataset
from tests.pipeline.helpers import make_rare_class_table
from tests.samplers.helpers import CLASS_SIZES, sample_row_indices


@pytest.mark.parametrize("method", [method for method in SAMPLERS.class_loaders if method != "condense"])
@given(class_sizes=CLASS_SIZES, fraction=st.floats(0, 1))
def test_sample_has_exact_size_distinct_rows_and_class_proportions(method, class_sizes, fraction):
    dataset = make_dataset(*make_blobs(class_sizes, columns=3))
    row_count = max(1, round(fraction * len(dataset)))
    row_indices = sample_row_indices(method, dataset, row_count)
    assert len(row_indices) == row_count
    assert (np.diff(row_indices) > 0).all()
    np.testing.assert_array_equal(row_indices, sample_row_indices(method, dataset, row_count))
    if method not in ("random", "kdtree"):
        actual_counts = np.bincount(dataset.strata[row_indices], minlength=len(class_sizes))
        expected_counts = np.array(class_sizes) * row_count / len(dataset)
        assert np.count_nonzero(actual_counts) == min(row_count, len(class_sizes))
        if method != "coreset":  # coreset preserves the class proportions in its weights, not in its row counts
            assert np.abs(actual_counts - expected_counts).max() < 1 + np.sum(expected_counts < 1)


@pytest.mark.parametrize("method", SAMPLERS.class_loaders)
def test_sample_depends_on_seed(method):
    dataset = read_dataset("vehicle")
    assert not np.array_equal(sample_row_indices(method, dataset, 60, 0), sample_row_indices(method, dataset, 60, 1))


@pytest.mark.parametrize("method", ["coreset", "condense"])
def test_label_dependent_sampler_scores_at_baseline_on_shuffled_labels(method):
    frame = make_rare_class_table(4000)
    frame = frame.assign(label=frame.label.sample(frac=1, random_state=0).to_numpy())
    result = api.evaluate(frame, sampler=method, size=0.1, classifier="linear", metric="auc", runs=5)
    assert abs(result.auc[0] - 0.5) < 0.06


def make_weighted_dataset(weights):
    """Return a dataset whose first feature is each row's weight."""
    X = np.column_stack([weights, np.random.default_rng(0).normal(size=len(weights))]).astype(float)
    return replace(make_dataset(X, np.arange(len(weights)) % 2), weights=X[:, 0].copy())


@pytest.mark.parametrize("method", [method for method in SAMPLERS.class_loaders if method != "condense"])
@pytest.mark.parametrize("row_count", [40, 300])
def test_sample_with_its_weights_represents_weighted_table(method, row_count):
    dataset = make_weighted_dataset(np.repeat([1, 100], [950, 50]))
    draw_sample = SAMPLERS.parse_method(method).prepare_sampling(dataset, RunConfig(), np.random.default_rng(0))
    sample = draw_sample(row_count)
    assert len(np.unique(sample.row_indices)) == row_count
    is_heavy = dataset.weights[sample.row_indices] == 100
    assert np.average(is_heavy, weights=sample.weights) == pytest.approx(5000 / 5950, abs=0.1)
    assert method == "coreset" or not (sample.weights % 1).any()  # row counts stay row counts, which knn accepts


@pytest.mark.parametrize("method", SAMPLERS.class_loaders)
@pytest.mark.parametrize("is_regression", [False, True])
def test_sample_of_extreme_weights_has_exact_size_and_positive_weights(method, is_regression):
    dataset = make_weighted_dataset(np.logspace(-15, 15, 60))
    if is_regression:
        schema = replace(dataset.schema, is_regression=True)
        dataset = replace(dataset, schema=schema, regression_targets=dataset.values[:, 1].copy())
    draw_sample = SAMPLERS.parse_method(method).prepare_sampling(dataset, RunConfig(), np.random.default_rng(0))
    for row_count in (1, 59):
        sample = draw_sample(row_count)
        assert len(np.unique(sample.row_indices)) == len(sample.row_indices) == row_count
        assert np.isfinite(np.log(sample.weights)).all()


def test_sample_with_rest_splits_weighted_rows_evenly_and_keeps_weights(fecli):
    X, y = make_blobs((500, 500), columns=2)
    pd.DataFrame({"x": X[:, 0], "fecli_weight": np.tile([1, 100], 500), "y": y}).to_csv("data.csv", index=False)
    fecli("sample data.csv --size 50% -o sample.csv --rest rest.csv")
    for path in ("sample.csv", "rest.csv"):
        assert pd.read_csv(path).fecli_weight.mean() == pytest.approx(50.5, abs=6)
