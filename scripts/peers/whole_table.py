"""Baselines for a large CSV or Parquet table whose target is `class`.

    python whole_table.py sample DATA OUT    a stratified 1%, streamed by polars
    python whole_table.py fit DATA           one LightGBM fit to all rows, on the numeric columns and on `shop`

Needs polars and lightgbm.
"""

import sys

import polars as pl


def main(job, path, out=None):
    table = pl.scan_parquet(path) if path.endswith(".parquet") else pl.scan_csv(path)
    if job == "sample":
        labels = table.select("class").with_row_index().collect()
        rows = labels.filter(pl.int_range(pl.len()).shuffle(seed=0).over("class") < pl.len().over("class") / 100)[
            "index"
        ]
        chosen = table.with_row_index().filter(pl.col("index").is_in(rows.implode())).drop("index")
        (chosen.sink_parquet if out.endswith(".parquet") else chosen.sink_csv)(out)
        return
    import lightgbm

    shop = pl.col("shop").str.slice(1).cast(pl.Float32)
    frame = table.select(shop, pl.col(pl.Float64).cast(pl.Float32), pl.col("class") == "fraud").collect()
    rows = lightgbm.Dataset(frame.drop("class").to_numpy(), frame["class"].to_numpy(), categorical_feature=[0])
    lightgbm.train({"objective": "binary", "verbose": -1, "lambda_l2": 1.0}, rows, 100)


if __name__ == "__main__":
    main(*sys.argv[1:])
