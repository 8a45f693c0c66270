"""Split constraints of panel data, which has both an entity column and a time column."""

import numpy as np
import pandas as pd
import pytest

from fecli.data.table_schema import SplitConstraints
from tests.helpers import read_dataset


def write_panel(entity_name, time_name):
    rng = np.random.default_rng(0)
    stores, weeks = np.divmod(np.arange(30 * 40), 40)
    dates = pd.Timestamp("2023-01-02") + pd.to_timedelta(weeks * 7, unit="D")
    frame = pd.DataFrame({entity_name: [f"U{store:02}" for store in stores], time_name: dates})
    frame["size"] = (rng.normal(size=30)[stores] + rng.normal(scale=0.1, size=len(frame))).round(3)
    frame["units"] = (rng.normal(scale=20, size=30)[stores] + weeks + rng.normal(size=len(frame))).round(2)
    frame.to_csv("panel.csv", index=False)


@pytest.mark.parametrize(("entity_name", "time_name"), [("store_id", "date"), ("a", "b")])
def test_panel_is_split_by_time_without_losing_rows(fecli, entity_name, time_name):
    write_panel(entity_name, time_name)
    fecli("sample panel.csv --size 80% -o train.csv --rest test.csv")
    train, test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
    assert len(train) + len(test) == 1200
    assert train[time_name].max() < test[time_name].min()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, SplitConstraints(time_column="date", panel_column="store_id")),
        ({"time": "date"}, SplitConstraints(time_column="date", panel_column="store_id")),
        ({"group": "store_id"}, SplitConstraints(group_column="store_id")),
        ({"group": "store_id", "time": "date"}, SplitConstraints(group_column="store_id", time_column="date")),
    ],
)
def test_named_columns_decide_the_split(fecli, options, expected):
    write_panel("store_id", "date")
    assert read_dataset("panel.csv", **options).split_constraints == expected


def test_equal_features_at_different_times_lose_no_rows(fecli):
    write_panel("store_id", "date")
    frame = pd.read_csv("panel.csv").drop(columns="store_id")
    frame["size"] = np.resize(np.random.default_rng(0).normal(size=299), len(frame))
    pd.concat([frame, frame]).to_csv("panel.csv", index=False)
    fecli("sample panel.csv --time date --size 80% -o train.csv --rest test.csv")
    assert len(pd.read_csv("train.csv")) + len(pd.read_csv("test.csv")) == 2400
