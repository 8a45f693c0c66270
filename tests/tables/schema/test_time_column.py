"""Detection of the time column, its date format, and time series."""

import numpy as np
import pandas as pd
import pytest

from fecli.data.table_schema import SplitConstraints
from fecli.errors import DataError
from tests.helpers import read_dataset
from tests.tables.helpers import shuffle_rows

DAYS = pd.date_range("2020-01-01", periods=300).strftime("%Y-%m-%d")


def make_drifting_frame(dates):
    """Return a frame with one row per date, whose label is True in the second half."""
    rows = np.arange(len(dates))
    x = np.random.default_rng(0).normal(size=len(rows))
    return pd.DataFrame({"date": dates, "x": x, "label": rows >= len(rows) / 2})


@pytest.mark.parametrize(("distinct_count", "expected_time_column"), [(6, "date"), (5, None)])
def test_time_column_requires_enough_distinct_dates(distinct_count, expected_time_column):
    assert (
        read_dataset(make_drifting_frame(DAYS[:distinct_count].repeat(50))).split_constraints.time_column
        == expected_time_column
    )


@pytest.mark.parametrize(("name", "expected_time_column"), [("date", "date"), ("price", None)])
def test_serial_day_number_is_time_column_only_with_date_name(name, expected_time_column):
    frame = shuffle_rows(make_drifting_frame(45_000 + np.arange(300))).rename(columns={"date": name})
    assert read_dataset(frame).split_constraints.time_column == expected_time_column


@pytest.mark.parametrize(("missing_count", "expected_time_column"), [(2, "date"), (30, "date"), (90, None)])
def test_date_with_many_missing_values_is_not_time_column(missing_count, expected_time_column):
    frame = shuffle_rows(make_drifting_frame(DAYS))
    frame.loc[: missing_count - 1, "date"] = None
    assert read_dataset(frame).split_constraints.time_column == expected_time_column


def test_day_month_order_is_inferred_from_row_order_or_date_range():
    year = make_drifting_frame([f"{day:02}/{month:02}/2020" for month in range(1, 13) for day in range(1, 13)])
    assert read_dataset(year, time="date").split_constraints.time_column == "date"
    assert (
        read_dataset(shuffle_rows(make_drifting_frame(year.date[:36])), time="date").split_constraints.time_column
        == "date"
    )
    with pytest.raises(DataError, match="day and month in column 'date'"):
        read_dataset(shuffle_rows(year), time="date")


def test_time_series_is_detected_for_autocorrelated_but_not_sorted_rows():
    rng = np.random.default_rng(0)
    rows = np.arange(600)
    periodic_frame = pd.DataFrame({"u": np.sin(rows / 11), "v": np.cos(rows / 17), "label": rows // 50 % 2})
    assert read_dataset(periodic_frame).split_constraints.is_blocked
    u = rng.normal(size=600)
    frame = pd.DataFrame({"u": u, "v": u + 0.05 * rng.normal(size=600), "label": rows % 2})
    assert (
        read_dataset(frame.sort_values(["label", "u"]).reset_index(drop=True)).split_constraints == SplitConstraints()
    )
