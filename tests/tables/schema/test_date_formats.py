"""Chronological order from months, quarters, UTC offsets and numbered partitions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fecli.io.partitions import list_partition_files
from tests.helpers import read_dataset

QUARTER_INDICES = np.random.default_rng(0).integers(24, size=600)
DATES = pd.date_range("2015-01-01", periods=24, freq="QS")[QUARTER_INDICES]


def write_table(times, name="a", drift=1):
    noise = np.random.default_rng(1).normal(size=(2, len(times)))
    pd.DataFrame({name: times, "x": noise[0], "y": drift * QUARTER_INDICES + noise[1]}).to_csv("data.csv", index=False)


@pytest.mark.parametrize("name", ["period", "a"])
@pytest.mark.parametrize("period_format", ["%Y-%m", "%b-%Y", "%B %Y", "%m/%Y", "%Y%m", "%YQ%q", "Q%q %Y"])
def test_months_and_quarters_order_the_rows(fecli, period_format, name):
    write_table(DATES.to_period("Q").asfreq("M").strftime(period_format), name)
    dataset = read_dataset("data.csv")
    assert np.array_equal(np.unique(dataset.times, return_inverse=True)[1], QUARTER_INDICES)
    assert [feature.name for feature in dataset.schema.features] == ["x"]


@pytest.mark.parametrize(("times", "drift"), [(DATES.strftime("%b-%Y"), 0), (201_500 + QUARTER_INDICES, 1)])
def test_months_without_drift_and_other_integers_are_not_times(fecli, times, drift):
    write_table(times, drift=drift)
    assert read_dataset("data.csv").split_constraints.time_column is None


def test_utc_offsets_are_applied(fecli):
    offsets = np.resize(["+09:00", "-03:30", "Z", "+0200"], len(DATES))
    times = DATES.strftime("%Y-%m-%dT12:00:00") + offsets
    write_table(times)
    assert np.array_equal(read_dataset("data.csv").times, [pd.Timestamp(time).timestamp() for time in times])


def test_partitions_are_listed_in_natural_order(tmp_path):
    expected = [Path(tmp_path, f"month={month}", "data.csv") for month in (1, 2, 10)]
    for path in expected:
        path.parent.mkdir()
        path.touch()
    assert list_partition_files(str(tmp_path)) == expected
