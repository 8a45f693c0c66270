"""A streamed table gives the results of the same table in memory, even for a class of 50 rows."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import fecli
from fecli.samplers.random import Random
from tests.helpers import read_in_chunks
from tests.invariants.exceptions import assert_invariant
from tests.invariants.helpers import NUMERIC_COLUMNS, list_cases, parametrize_cases, predict_test_rows

ROW_COUNT = 4000
RARE_ROW_COUNT = 50
POOL_ROW_COUNT = 200
"""A proportional candidate pool of this size has only two or three rows of the rare class."""
RARE_FRACTION_TOLERANCE = 0.01
"""For the rare class's fraction of a sample's weight: one row in a sample of 100, from rounding its quota."""
MIN_RARE_ROW_RATIO = 0.5
"""Of the rare row count in memory, streaming keeps at least this fraction. An adaptive sampler's count is random."""


def make_rare_class_table(rng, row_count):
    """Return a table with `RARE_ROW_COUNT` rows of the class "rare", which differs in x1 and x3."""
    is_rare = rng.permutation(row_count) < RARE_ROW_COUNT
    values = rng.normal(size=(row_count, len(NUMERIC_COLUMNS))) + np.outer(is_rare, [0, 2, 0, 2])
    return pd.DataFrame(values.round(9), columns=NUMERIC_COLUMNS).assign(y=np.where(is_rare, "rare", "common"))


@pytest.fixture
def table_path(rng, tmp_path):
    """Return the path of a CSV or Parquet file with a rare class."""
    table = make_rare_class_table(rng, ROW_COUNT)
    if rng.random() < 0.5:
        table.to_csv(tmp_path / "table.csv", index=False)
        return tmp_path / "table.csv"
    table.to_parquet(tmp_path / "table.parquet")
    return tmp_path / "table.parquet"


@contextmanager
def force_streaming(monkeypatch):
    """Lower the size limits, so that a table of `ROW_COUNT` rows is streamed in several batches."""
    limits = {"MIN_POOL_ROWS": POOL_ROW_COUNT, "MAX_IN_MEMORY_CELLS": 1000, "_MAX_DIRECTLY_SAMPLED_ROWS": 1000}
    with monkeypatch.context() as patch, read_in_chunks(monkeypatch, 50_000):
        patch.setattr("fecli.tables.schema.inference_sample._DEFAULT_ROW_COUNT", 1000)
        patch.setattr("fecli.splitting.row_keys.MAX_SHUFFLED_ROWS", 1000)
        for name, value in limits.items():
            patch.setattr(f"fecli.commands.working_set.{name}", value)
        yield


@parametrize_cases(list_cases("sampler", tasks=["binary"]))
def test_streamed_sample_keeps_rare_class(case, table_path, monkeypatch):
    keywords = {"sampler": case.name, "rows": 100, "jobs": 1}
    expected = fecli.sample(table_path, **keywords)
    with force_streaming(monkeypatch):
        actual = fecli.sample(table_path, **keywords)
    assert actual.shape == expected.shape
    if case.method_class is not Random:  # a uniform sample may miss the class, in memory too
        assert sum(actual.y == "rare") >= MIN_RARE_ROW_RATIO * sum(expected.y == "rare")
    if case.method_class.returns_weights:
        rare_fraction = np.average(actual.y == "rare", weights=actual.fecli_weight)
        assert rare_fraction == pytest.approx(RARE_ROW_COUNT / ROW_COUNT, abs=RARE_FRACTION_TOLERANCE)


@parametrize_cases(list_cases("fe", "classifier", tasks=["binary"]))
def test_streamed_fit_matches_in_memory_fit_to_same_rows(case, table_path, rng, monkeypatch):
    test = make_rare_class_table(rng, 2 * RARE_ROW_COUNT)
    with force_streaming(monkeypatch):
        actual = predict_test_rows(case, table_path, test, rows=300)
        row_keys = fecli.sample(table_path, rows=300).x0
    table = fecli.load(table_path)
    expected = predict_test_rows(case, table[table.x0.isin(row_keys)], test)
    assert_invariant("streaming", case, actual, expected, test)


def test_streamed_selection_finds_features_of_rare_class(table_path, monkeypatch):
    with force_streaming(monkeypatch):
        for seed in range(3):
            assert set(fecli.extract(table_path, fe="select:components=2", seed=seed, jobs=1)) == {"x1", "x3", "y"}
