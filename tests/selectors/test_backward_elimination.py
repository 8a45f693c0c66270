import numpy as np
import pytest

import fecli as api
from fecli.estimators import Select
from tests.pipeline.helpers import make_regression_table


def test_select_drops_duplicate_columns_and_keeps_interacting_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 14))
    X[:, 3] = X[:, 4] = X[:, 2]
    y = np.where(X[:, 2] > 0.8, 2, X[:, 0] * X[:, 1] > 0)
    for selector in (Select(components=3), Select()):
        selected_indices = set(selector.fit(X, y).get_support(indices=True))
        assert len(selected_indices) == 3
        assert selected_indices > {0, 1}
        assert selected_indices & {2, 3, 4}


@pytest.mark.parametrize("informative_count", [14, 16])
def test_select_drops_only_noise_columns_when_they_are_under_a_quarter(informative_count):
    X = np.random.default_rng(0).normal(size=(8000, 16))
    y = X[:, :informative_count].sum(axis=1) > 0
    assert Select().fit(X, y).get_support(indices=True).tolist() == list(range(informative_count))


def test_select_finds_three_informative_columns_among_thousands():
    y = np.arange(100) % 2
    X = np.random.default_rng(0).normal(size=(100, 5000))
    X[:, 70:73] += 1.8 * y[:, None]
    assert Select(components=3).fit(X, y).get_support(indices=True).tolist() == [70, 71, 72]


def test_select_finds_informative_columns_for_regression_target():
    assert list(api.extract(make_regression_table(3000), fe="select")) == ["x0", "x1", "x2", "price"]


def test_select_finds_same_features_for_any_offset_and_unit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5))
    y = X[:, 3] + X[:, 4] + 0.2 * rng.normal(size=600)
    selector = Select().fit(X * [1, 1e9, 1, 1e-60, 1] + [1e9, 0, 0, 0, 1e9], 2_460_000 + y / 100)
    assert selector.get_support(indices=True).tolist() == [3, 4]


def test_select_subsample_keeps_rare_class_for_accuracy(monkeypatch):
    monkeypatch.setattr("fecli.selectors.backward_elimination._MAX_ROWS", 1000)
    X = np.random.default_rng(0).normal(size=(20_000, 5))
    y = np.arange(20_000) % 500 == 0
    X[y, 3:] += 2.5
    assert Select(components=2, metric="accuracy").fit(X, y).get_support(indices=True).tolist() == [3, 4]
