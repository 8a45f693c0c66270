"""Arrow and pandas types that need conversion: views, narrow dictionaries, periods and numeric categoricals."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fecli as api
from tests.helpers import COMMAND

ROW_COUNT = 200


def make_frame(**columns):
    """Return a frame with `columns`, a noise feature and an alternating class."""
    noise = np.random.default_rng(0).normal(size=ROW_COUNT)
    return pd.DataFrame({**columns, "x": noise, "class": ["a", "b"] * (ROW_COUNT // 2)})


@pytest.mark.parametrize("source", ["parts", "groups.parquet"])
def test_sample_combines_dictionaries_that_overflow_int8(fecli, source):
    frames = [make_frame(shop=pd.Categorical([f"{part}{row % 100}" for row in range(ROW_COUNT)])) for part in "pq"]
    Path("parts").mkdir()
    with pq.ParquetWriter("groups.parquet", pa.table(frames[0]).schema) as writer:
        for index, frame in enumerate(frames):
            frame.to_parquet(f"parts/{index}.parquet")
            writer.write_table(pa.table(frame))
    fecli("sample", source, "--group none --size 90% -o sample.parquet --rest rest.parquet")
    actual = pd.concat(map(pd.read_parquet, ["sample.parquet", "rest.parquet"]))
    assert sorted(actual["shop"]) == sorted(pd.concat(frames)["shop"])


def test_sample_reads_view_types_at_any_depth(fecli):
    frame = pl.from_pandas(make_frame(color=["red", "blue", "green", "red"] * 50)).with_columns(
        category=pl.col("color").cast(pl.Categorical),
        enum=pl.col("color").cast(pl.Enum(["red", "blue", "green"])),
        binary=pl.col("color").cast(pl.Binary),
        list=pl.concat_list("color"),
        array=pl.concat_arr("color"),
        struct=pl.struct("color"),
    )
    table = pa.table(frame)
    assert table.schema.field("color").type == pa.string_view()
    assert len(api.sample(table, size="50%")) == ROW_COUNT // 2
    pq.write_table(table.drop_columns(["category", "enum"]), "views.parquet")
    frame.write_parquet("polars.parquet")
    for source in ("views.parquet", "polars.parquet"):
        fecli("sample", source, "--size 50% -o sample.parquet")
        actual = pl.read_parquet("sample.parquet")
        expected = frame.filter(pl.col("x").is_in(actual["x"].to_list())).select(actual.columns)
        assert actual.to_dicts() == expected.to_dicts()
        assert actual.schema == expected.schema


def test_sample_writes_periods_as_pandas_does(fecli):
    periods = {name: pd.period_range("2020-07", periods=ROW_COUNT, freq=name) for name in "MQD"}
    frame = make_frame(**periods)
    frame.loc[3, "Q"] = None
    frame.to_parquet("periods.parquet")
    # In a new process, pandas has not yet registered its Arrow extension types.
    subprocess.run([*COMMAND, "sample", "periods.parquet", "-o", "sample.csv"], check=True, capture_output=True)
    assert Path("sample.csv").read_text() == frame.to_csv(index=False, lineterminator="\n")
    fecli("sample periods.parquet -o sample.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("sample.parquet"), frame)


@pytest.mark.parametrize("source", ["parts", "parts/0.parquet"])
def test_only_pandas_categoricals_of_integers_are_categorical(fecli, source):
    values = np.random.default_rng(1).integers(12, size=ROW_COUNT)
    Path("parts").mkdir()
    make_frame(region=pd.Categorical(values), amount=values[::-1]).to_parquet("parts/0.parquet")
    loaded = api.load(source)
    assert (loaded["region"].dtype.name, loaded["amount"].dtype.name) == ("category", "float64")
