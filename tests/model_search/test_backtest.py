import numpy as np
import pandas as pd

from fecli import api

ROW_COUNT = 4000


def make_log(final_slope):
    """Return hourly rows whose slope moves from 2 to `final_slope`."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROW_COUNT)
    y = np.linspace(2, final_slope, ROW_COUNT) * x + rng.normal(0, 0.5, ROW_COUNT)
    times = pd.date_range("2020-01-01", periods=ROW_COUNT, freq="h").astype(str)
    return pd.DataFrame({"time": times, "x": x.round(3), "y": y.round(3)})


def test_drift_gives_a_half_life_and_a_sample_with_the_newest_rows(fecli):
    table = make_log(final_slope=8)
    table.to_csv("log.csv", index=False)
    result = fecli("recommend log.csv --fe plain --learner linear -o small.csv --format csv")
    sample = pd.read_csv("small.csv")
    assert "half-life" in result.out + result.err
    assert len(sample) < ROW_COUNT / 2
    assert (sample["time"] >= table["time"][int(0.92 * ROW_COUNT)]).mean() > 0.15


def test_stationary_log_gets_no_half_life_and_no_doubling_gain():
    summary = api.recommend(make_log(final_slope=2), fe="plain", classifier="linear", time="time")
    assert summary[["half_life", "doubling_gain"]].isna().all(axis=None)


def test_report_has_each_period_and_the_passthrough_columns(fecli):
    make_log(final_slope=2).to_csv("log.csv", index=False)
    report = fecli("recommend log.csv --fe plain --learner linear --time time --format markdown").out
    assert report.count("| 2020-") == 4
    assert "passthrough columns, not features: 'time'" in report
