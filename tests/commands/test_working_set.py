"""Commands stream a table that exceeds the in-memory limit, and respect its split constraints."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fecli.options.definitions import InputOptions
from fecli.registry import SAMPLERS
from fecli.tables.loading.loader import LoadOptions, load_table
from fecli.tables.readers.format_detection import open_table
from tests.helpers import ROOT, assert_same_dataset, read_dataset

ROW_COUNT = 6000


@pytest.fixture(scope="module")
def log_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("logs")
    for name in ("log.csv", "log.parquet"):
        subprocess.run(
            [sys.executable, ROOT / "scripts" / "generate_log.py", str(ROW_COUNT), directory / name], check=True
        )
    return directory


@pytest.fixture(params=["log.csv", "log.parquet"])
def log_path(request, log_directory, monkeypatch):
    """Return the path of a log, with size limits lowered so that it is streamed."""
    monkeypatch.setattr("fecli.tables.schema.inference_sample._DEFAULT_ROW_COUNT", 1000)
    for name, value in {"MIN_POOL_ROWS": 2000, "MAX_IN_MEMORY_CELLS": 1000, "_MAX_DIRECTLY_SAMPLED_ROWS": 1000}.items():
        monkeypatch.setattr(f"fecli.commands.working_set.{name}", value)
    for module in ("info", "recommend"):
        monkeypatch.setattr(f"fecli.commands.{module}.MAX_IN_MEMORY_CELLS", 1000)
    monkeypatch.setattr("fecli.commands.recommend._MAX_SEARCH_ROWS", 3000)
    return log_directory / request.param


def test_streamed_rows_match_in_memory_table(log_path):
    row_indices = np.arange(7, ROW_COUNT, 13)
    options = InputOptions(time="paid_at", group="customer_id")
    loaded = load_table(open_table(log_path, options), options, LoadOptions(0, needs_split_keys=False))
    expected = read_dataset(log_path, time="paid_at", group="customer_id").take_rows(row_indices)
    assert loaded.dataset.values.shape == (ROW_COUNT, 0)
    assert_same_dataset(loaded.load_rows(row_indices), expected)
    np.testing.assert_array_equal(loaded.load_rows(row_indices).times, expected.times)
    np.testing.assert_array_equal(
        loaded.load_rows(row_indices).groups, np.unique(expected.groups, return_inverse=True)[1]
    )


@pytest.mark.parametrize("sampler", SAMPLERS.class_loaders)
def test_streamed_sample_has_requested_size_and_no_group_overlap(fecli, log_path, sampler):
    fecli("sample", log_path, f"--sampler {sampler} --rows 300 --holdout 20% -o out.csv")
    train, test = (rows for _, rows in pd.read_csv("out.csv").groupby("fecli_split", sort=False))
    assert 300 in (len(train), len(test))
    assert set(train.customer_id).isdisjoint(test.customer_id)


def test_extract_fits_on_sample_and_writes_every_streamed_row(fecli, log_path):
    fecli("extract", log_path, "--fe par --rows 500 --save m.json -o fitted.csv")
    fecli("extract", log_path, "--model m.json -o applied.csv")
    fitted, applied = pd.read_csv("fitted.csv"), pd.read_csv("applied.csv")
    assert json.loads(Path("m.json").read_text())["provenance"]["row_count"] == 500
    assert np.isclose(fitted.par_1, applied.par_1).sum() >= ROW_COUNT - 500


def test_info_classify_extract_and_recommend_accept_streamed_table(fecli, log_path):
    assert json.loads(fecli("info", log_path).out)["rows"] == ROW_COUNT
    assert abs(len(fecli("classify", log_path, "--size 10%").rows) - ROW_COUNT / 5) < 60
    assert len(fecli("extract", log_path, "--fe select:components=2 --format csv").rows) == ROW_COUNT
    recommended = fecli("recommend", log_path, "--classifier nb --fe plain --sampler stratified -o out.csv").rows[0]
    assert len(pd.read_csv("out.csv")) == int(recommended["rows"])


@pytest.fixture
def streamed_table(monkeypatch):
    """Lower the size limits, and return a table whose class of 60 rows depends on x3 and x4 only."""
    for name, value in {"MIN_POOL_ROWS": 1000, "MAX_IN_MEMORY_CELLS": 1000, "_MAX_DIRECTLY_SAMPLED_ROWS": 1000}.items():
        monkeypatch.setattr(f"fecli.commands.working_set.{name}", value)
    monkeypatch.setattr("fecli.tables.schema.inference_sample._DEFAULT_ROW_COUNT", 1000)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(15_000, 5))).add_prefix("x")
    is_rare = table.index % 250 == 7
    table.loc[is_rare, ["x3", "x4"]] += 2
    return table.assign(y=np.where(is_rare, "yes", "no"))


def test_streamed_selection_finds_features_of_rare_class(fecli, streamed_table):
    streamed_table.to_parquet("data.parquet")
    fecli("extract data.parquet --fe select:components=2 -o out.parquet")
    assert list(pd.read_parquet("out.parquet")) == ["x3", "x4", "y"]


@pytest.mark.parametrize("flags", ["--sampler condense", "--fe select:components=2:on=table"])
def test_learner_without_weight_support_accepts_oversampled_pool(fecli, streamed_table, flags):
    streamed_table.to_parquet("data.parquet")
    fecli("classify data.parquet --classifier knn --rows 1000 --save m.json", flags)
    assert json.loads(Path("m.json").read_text())["provenance"]["row_count"] == 1000


@pytest.mark.parametrize("sampler", ["stratified", "random", "kdtree", "coreset"])
def test_streamed_sample_with_its_weights_represents_weighted_table(fecli, streamed_table, sampler):
    table = streamed_table.assign(fecli_weight=np.exp(1.5 * streamed_table.x0))
    table.to_parquet("data.parquet")
    fecli(f"sample data.parquet --sampler {sampler} --rows 500 -o out.parquet")
    actual, expected = (
        np.average(rows.x0, weights=rows.fecli_weight) for rows in (pd.read_parquet("out.parquet"), table)
    )
    assert actual == pytest.approx(expected, abs=0.15)
