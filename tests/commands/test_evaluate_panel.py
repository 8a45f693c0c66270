"""The score on unseen groups of panel data."""

import numpy as np
import polars as pl
import pytest


@pytest.mark.parametrize("store_count", [6, 30])
def test_unseen_group_score_is_last_column_if_there_are_enough_groups(fecli, store_count):
    rng = np.random.default_rng(0)
    weeks, stores = np.divmod(np.arange(40 * store_count), store_count)
    prices = rng.normal(size=len(weeks))
    sales = 3 * rng.normal(size=store_count)[stores] + prices + rng.normal(size=len(weeks)) / 2
    dates = np.datetime64("2020-01-06") + (7 * weeks).astype("timedelta64[D]")
    store_ids = [f"s{store}" for store in stores]
    pl.DataFrame({"date": dates, "store_id": store_ids, "price": prices, "sales": sales}).write_csv("panel.csv")
    summary = pl.read_csv(fecli("evaluate panel.csv --time date --learner linear --format csv").out.encode())
    assert summary["r2"].item() > 0.9
    assert (summary.columns[-1] == "r2_unseen_groups") == (store_count == 30)
    if store_count == 30:
        assert summary["r2_unseen_groups"].item() < 0.3
