"""Evaluate the output of `recommend` on held-out rows, for docs/benchmarks.md.

    python scripts/evaluate_recommend.py STUDY TABLE.csv ...

The last column is `class` or, for regression, `target`. Each table is split 80/20 at random, three times.
Study `model` scores the saved model against the best configuration, fitted to all training rows.
Study `file` scores LightGBM on the file of `--fe select --classifier boost` against LightGBM on all training rows.
Study `history` does so for tables that are sorted by time, each cut at three dates and tested on the next period.
"""

import logging
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from evaluate_samples import SPLIT_COUNT, TEST_FRACTION, compute_scores

import fecli

RANDOM_SPLIT = {"group": "none", "time": "none"}
HISTORY_CUTS = (0.76, 0.84, 0.92)
PERIOD_FRACTION = 0.08
MAX_LOSS = 1.5
"""In percentage points."""
SCORE_NAMES = {"auc": "AUC", "accuracy": "accuracy", "r2": "R²"}


def read_table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype={"class": str}, low_memory=False)


def evaluate_model(train: Path, test: Path, seed: int) -> dict[str, float]:
    model_path = train.with_name("model.json")
    recommended, best = fecli.recommend(train, seed=seed, save=model_path, **RANDOM_SPLIT).itertuples()
    reduced_scores = fecli.classify(test, model=model_path, metric=recommended.metric).attrs
    sample = {"sampler": best.sampler, "rows": best.rows} if best.size < 1 else {}
    methods = {"fe": best.fe, "classifier": best.classifier, **sample}
    full_scores = fecli.classify(
        train, test=test, metric=recommended.metric, seed=seed, **methods, **RANDOM_SPLIT
    ).attrs
    return {
        "points behind": 100 * (full_scores[recommended.metric] - reduced_scores[recommended.metric]),
        "% of rows": 100 * recommended.size,
    }


def evaluate_file(train: Path, test: Path, seed: int, split: dict[str, str] = RANDOM_SPLIT) -> dict[str, float]:
    output_path = train.with_name("small.csv")
    results = fecli.recommend(train, fe="select", classifier="boost", seed=seed, output=output_path, **split)
    reduced_scores, full_scores = (compute_scores(read_table(path), read_table(test)) for path in (output_path, train))
    losses = {name: full_scores[name] - reduced_scores[name] for name in reduced_scores}
    return {
        "points behind": losses[SCORE_NAMES[results.metric[0]]],
        "% of bytes": 100 * output_path.stat().st_size / train.stat().st_size,
        **{f"{name} behind": losses[name] for name in ("AUC", "explained log loss") if name in losses},
    }


def write_split(table: Path, seed: int, directory: Path) -> tuple[Path, Path]:
    frame = pd.read_csv(table, dtype=str, keep_default_na=False)
    is_test = np.random.default_rng(seed).random(len(frame)) < TEST_FRACTION
    train, test = directory / "train.csv", directory / "test.csv"
    frame[~is_test].to_csv(train, index=False)
    frame[is_test].to_csv(test, index=False)
    return train, test


def write_time_split(table: Path, train_fraction: float, directory: Path) -> tuple[Path, Path]:
    frame = pd.read_csv(table, dtype=str, keep_default_na=False)
    start = int(train_fraction * len(frame))
    stop = int((train_fraction + PERIOD_FRACTION) * len(frame))
    train, test = directory / "train.csv", directory / "test.csv"
    frame[:start].to_csv(train, index=False)
    frame[start:stop].to_csv(test, index=False)
    return train, test


def main(study: str, tables: list[Path]) -> None:
    runs = []
    cuts = HISTORY_CUTS if study == "history" else [None]
    for table in tables:
        for cut, seed in product(cuts, range(SPLIT_COUNT)):
            with tempfile.TemporaryDirectory() as name:
                paths = write_time_split(table, cut, Path(name)) if cut else write_split(table, seed, Path(name))
                runs.append(STUDIES[study](*paths, seed))
            print(table.stem, seed, *(f"{name} {value:.2f}" for name, value in runs[-1].items()), sep=", ", flush=True)
    results = pd.DataFrame(runs)
    print(results.agg(["mean", "median", "max"]).round(2).to_string())
    print(f"{(results['points behind'] <= MAX_LOSS).sum()} of {len(results)} runs are within {MAX_LOSS} points.")


STUDIES = {"model": evaluate_model, "file": evaluate_file, "history": partial(evaluate_file, split={})}

if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in STUDIES:
        sys.exit(__doc__)
    logging.getLogger("fecli").setLevel(logging.ERROR)
    main(sys.argv[1], [Path(name) for name in sys.argv[2:]])
