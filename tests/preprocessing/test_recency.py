import numpy as np
import pandas as pd
import pytest

from fecli import api

ROW_COUNT = 400


def make_daily_table():
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROW_COUNT).round(3)
    dates = pd.date_range("2020-01-01", periods=ROW_COUNT).strftime("%Y-%m-%d")
    slopes = np.linspace(-1, 3, ROW_COUNT)
    return pd.DataFrame({"date": dates, "x": x, "y": (slopes * x + rng.normal(0, 0.1, ROW_COUNT)).round(3)})


@pytest.mark.parametrize(("half_life", "days"), [("90d", 90), ("25%", 299 / 4)])
def test_half_life_equals_explicit_weights_that_ignore_the_test_rows(half_life, days):
    table = make_daily_table()
    train, test = table[:300], table[300:]
    weighted = train.assign(fecli_weight=0.5 ** (np.arange(300)[::-1] / days))
    expected = api.classify(weighted, test=test, ignore="date")["predicted"]
    actual = api.classify(train, test=test, half_life=half_life, ignore="date", time="date")["predicted"]
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6)


def test_half_life_improves_the_score_under_drift():
    table = make_daily_table()
    assert api.evaluate(table, half_life="30d", runs=1)["r2"][0] > api.evaluate(table, runs=1)["r2"][0] + 0.2


def test_sample_with_half_life_favors_recent_rows():
    sample = api.sample(make_daily_table(), rows=50, half_life="40d")
    assert (pd.to_datetime(sample["date"]) >= "2020-09-01").mean() > 0.8


@pytest.mark.parametrize(
    ("arguments", "message"), [("glass --half-life 90d", "--time"), ("glass --half-life soon", "a duration")]
)
def test_invalid_half_life_is_a_usage_error(fecli, arguments, message):
    assert message in fecli(f"evaluate {arguments}", code=2).err
