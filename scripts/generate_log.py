"""Write a synthetic log of card payments, as CSV or Parquet.

Beside 14 numeric features it has a unique text ID, a timestamp, a recurring customer, one of
5,000 shops, and a note that needs quoting. About one row in fifty is fraud.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow.parquet as pq

BATCH_ROW_COUNT = 250_000
SHOP_COUNT = 5000
LONG_NOTES = [
    "Café in Zürich.\nThe customer asked for a receipt",
    'The "express" option, paid at the door in São Paulo',
]
START_TIME = np.datetime64("2024-01-01T00:00:00", "ms")


def iter_batches(row_count: int, has_long_notes: bool) -> Iterator[pl.DataFrame]:
    rng = np.random.default_rng(0)
    shop_risk = rng.exponential(0.3, SHOP_COUNT)
    for start in range(0, row_count, BATCH_ROW_COUNT):
        count = min(BATCH_ROW_COUNT, row_count - start)
        features = rng.standard_normal((14, count)).round(3)
        shop = rng.integers(SHOP_COUNT, size=count)
        odds = np.exp(features[0] * features[1] + np.abs(features[2]) - 0.5 * features[3] + shop_risk[shop] - 5.9)
        reference = pl.Series(rng.integers(10**17, 10**18, count)).cast(pl.String)
        columns = {
            "payment_id": "tx" + reference,
            "paid_at": START_TIME + np.arange(start, start + count) * np.timedelta64(1, "s"),
            "customer_id": rng.integers(row_count // 4, size=count),
            "shop": "s" + pl.Series(shop).cast(pl.String),
            "note": "basket " + reference.str.tail(8) + ", online",
        }
        if has_long_notes:
            columns["note"] += ". " + pl.Series(LONG_NOTES).gather(shop % len(LONG_NOTES))
        columns |= {f"x{index}": values for index, values in enumerate(features)}
        yield pl.DataFrame(columns | {"class": np.where(rng.random(count) * (1 + odds) < odds, "fraud", "ok")})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int)
    parser.add_argument("path")
    parser.add_argument("--quote-all", action="store_true", help="quote every CSV field")
    parser.add_argument("--long-notes", action="store_true", help="add accents, line breaks and quotes to the notes")
    args = parser.parse_args()
    quote_style = "always" if args.quote_all else "necessary"
    writer = None
    with open(args.path, "wb") as file:
        for batch_index, batch in enumerate(iter_batches(args.rows, args.long_notes)):
            if args.path.endswith(".parquet"):
                writer = writer or pq.ParquetWriter(file, batch.to_arrow().schema)
                writer.write_table(batch.to_arrow())
            else:
                batch.write_csv(file, include_header=not batch_index, quote_style=quote_style)
        if writer:
            writer.close()


if __name__ == "__main__":
    main()
