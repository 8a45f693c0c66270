"""Parsing of date columns that are used as features."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import read_dataset


@pytest.mark.parametrize("date_format", ["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %I:%M %p", "parquet"])
def test_date_feature_expands_to_hour_month_and_weekday(fecli, date_format):
    times = pd.Series(
        pd.Timestamp("2024-01-01") + pd.to_timedelta(np.random.default_rng(0).integers(8000, size=400), "h")
    )
    frame = pd.DataFrame({"at": times, "x": np.arange(400) % 7 / 2, "class": times.dt.hour < 9})
    if date_format == "parquet":
        frame.to_parquet("data")
    else:
        frame.to_csv("data", index=False, date_format=date_format)
    dataset = read_dataset("data", use="at", time="none")
    np.testing.assert_array_equal(dataset.values[:, :3].T, [times.dt.hour, times.dt.month - 1, times.dt.day_of_week])
    fecli("classify data --use at --fe select:components=1 --save m.json")
    assert "100.00%" in fecli("classify data --model m.json").err
    assert list(fecli("extract data --model m.json --format csv --no-record").rows[0]) == ["at", "class"]
