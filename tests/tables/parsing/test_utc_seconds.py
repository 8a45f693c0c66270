import pandas as pd
import polars as pl
import pytest

from fecli.tables.parsing.datetime_parser import ISO_FORMAT, parse_utc_seconds


@pytest.mark.parametrize(
    "cells",
    [
        ["2023-11-14T22:13:20.123", "1961-02-28T00:00:59.999"],
        ["2023-11-14 22:13:20Z", "2523-01-01 00:00:00Z"],
        ["2023-11-14T22:13:20", "2023-11-14T22:13:20+09:00"],
        ["2023-11-14T22:13:20", "2023-11-14 22:13:21"],
    ],
)
def test_timestamp_does_not_depend_on_the_other_cells_of_its_batch(cells):
    seconds = parse_utc_seconds(pl.Series(cells), ISO_FORMAT).tolist()
    assert seconds == pytest.approx([pd.Timestamp(cell).timestamp() for cell in cells], abs=1e-5)
    assert seconds == parse_utc_seconds(pl.Series([None, *cells]), ISO_FORMAT).tolist()[1:]
