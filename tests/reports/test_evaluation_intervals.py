"""Confidence intervals on a test file with groups or times, in `evaluate` and `classify`."""

import re

import numpy as np
import polars as pl
import pytest


def write_table(path, seed, key_name, keys, noise_indices):
    """Write a table with the column `key_name`. Rows with equal `noise_indices` share their class and most noise."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=len(keys))[noise_indices]
    feature = 2.5 * labels + rng.normal(size=len(keys))[noise_indices] + rng.normal(size=len(keys)) / 100
    pl.DataFrame({key_name: keys, "x": feature, "y": np.array(["no", "yes"])[labels]}).write_csv(path)


def parse_interval_width(result):
    """Return the width in percentage points of the first interval in the output of a command."""
    low, high = re.search(r"\(([\d.]+)%? to ([\d.]+)%?\)", result.out + result.err).groups()
    return float(high) - float(low)


@pytest.mark.parametrize("key_name", ["patient", "c1"])
@pytest.mark.parametrize("is_correlated", [False, True])
@pytest.mark.parametrize("flag", ["--group", "--time"])
def test_interval_width_follows_correlation_in_test_file(tmp_path, fecli, key_name, is_correlated, flag):
    train, test, model = tmp_path / "train.csv", tmp_path / "test.csv", tmp_path / "model.json"
    row_indices = np.arange(1000)
    write_table(train, 0, key_name, row_indices // 5, row_indices)
    keys = 75.5 + row_indices // 20  # Within the training range, because a numeric time column is also a feature.
    order = np.random.default_rng(0).permutation(1000)
    write_table(test, 1, key_name, keys[order], (row_indices // 20 if is_correlated else row_indices)[order])
    width = parse_interval_width(fecli("evaluate", train, flag, key_name, "--test", test, "--format table"))
    assert width > 15 if is_correlated else width < 10
    fecli("classify", train, flag, key_name, "--save", model)
    assert parse_interval_width(fecli("classify", test, "--model", model, "--format markdown")) == width
