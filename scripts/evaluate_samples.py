"""Evaluate fecli's samples and selections by training LightGBM on them, for docs/benchmarks.md.

    python scripts/evaluate_samples.py STUDY TABLE.csv ...

The last column is `class` or, for regression, `target`. The studies are samples, columns (for regression) and tuning
(for two classes). Figures are means over three random 80/20 splits.
"""

import logging
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from peers.boosted import NOT_FEATURES
from sklearn.metrics import r2_score, roc_auc_score

import fecli

SPLIT_COUNT = 3
TEST_FRACTION = 0.2
MAX_CATEGORIES = 255
MIN_PROBABILITY = 1e-6
PARAMETER_GRID = [
    {"num_leaves": leaves, "learning_rate": rate, "min_child_samples": rows}
    for leaves, rate, rows in product((4, 8, 16, 48, 128), (0.03, 0.2), (5, 60))
]
Measurements = Iterator[tuple[str, float]]


def build_features(rows: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    """Return the numeric columns, and the text columns encoded with the categories of `test`."""
    columns = []
    for name in rows:
        if name == "target" or NOT_FEATURES.fullmatch(name):
            continue
        if pd.api.types.is_numeric_dtype(test[name]):
            columns.append(rows[name].astype(float))
        elif test[name].nunique() <= MAX_CATEGORIES:
            columns.append(rows[name].astype(test[name].astype("category").dtype))
    return pd.concat(columns, axis=1, ignore_index=True)


def fit_lightgbm(rows: pd.DataFrame, test: pd.DataFrame, **parameters: float):
    estimator_class, target = (LGBMRegressor, "target") if "target" in rows else (LGBMClassifier, "class")
    model = estimator_class(verbose=-1, reg_lambda=1.0, importance_type="gain", **parameters)
    return model.fit(build_features(rows, test), rows[target], sample_weight=rows.get("fecli_weight"))


def compute_scores(rows: pd.DataFrame, test: pd.DataFrame, **parameters: float) -> dict[str, float]:
    """Return test scores in %. Explained log loss is the fraction of a constant predictor's loss that is removed."""
    model = fit_lightgbm(rows, test, **parameters)
    test_features = build_features(test[[name for name in rows if name in test]], test)
    if "target" in test:
        return {"R²": 100 * r2_score(test["target"], model.predict(test_features))}
    y_true = pd.get_dummies(test["class"])
    probabilities = (
        pd.DataFrame(model.predict_proba(test_features), columns=model.classes_)
        .reindex(columns=y_true.columns)
        .fillna(0)
    )
    loss = -np.log(probabilities.to_numpy()[y_true.to_numpy()].clip(MIN_PROBABILITY)).mean()
    baseline_loss = -y_true.mean() @ np.log(y_true.mean())
    auc = roc_auc_score(y_true, probabilities, sample_weight=test.get("fecli_weight"))
    accuracy = np.mean(probabilities.idxmax(axis=1).to_numpy() == test["class"].to_numpy())
    return {"explained log loss": 100 * (1 - loss / baseline_loss), "AUC": 100 * auc, "accuracy": 100 * accuracy}


def evaluate_samples(train: pd.DataFrame, test: pd.DataFrame, seed: int) -> Measurements:
    uniform_sampler = "random" if "target" in train else "stratified"
    for sampler, size in [
        *product((uniform_sampler, "condense", "coreset"), ("2%", "10%")),
        (uniform_sampler, "30%"),
        (uniform_sampler, "100%"),
    ]:
        rows = fecli.sample(train, sampler=sampler, size=size, seed=seed)
        yield from ((f"{name}, {sampler} {size}", score) for name, score in compute_scores(rows, test).items())


def evaluate_selection(train: pd.DataFrame, test: pd.DataFrame, seed: int) -> Measurements:
    names = [name for name in train if name != "target" and len(set(test[name])) > 1]
    names = [name for name in names if train[name].dtype.kind in "fi" or test[name].nunique() <= MAX_CATEGORIES]
    count = max(len(names) // 3, 1)
    usable = train[[*names, "target"]]
    chosen = fecli.extract(usable, fe=f"select:components={count}", seed=seed, group="none", time="none")
    yield "select", compute_scores(chosen, test)["R²"]
    while len(names) > count:
        gains = fit_lightgbm(train[[*names, "target"]], test, n_estimators=30, learning_rate=0.3).feature_importances_
        names = [names[index] for index in np.argsort(-gains)[: max(count, int(0.8 * len(names)))]]
    yield "recursive elimination", compute_scores(train[[*names, "target"]], test)["R²"]


def evaluate_tuning(train: pd.DataFrame, test: pd.DataFrame, seed: int) -> Measurements:
    """Yield the AUC lost, after training on all rows, by hyperparameters that were chosen inside a sample."""
    full_aucs = np.array([compute_scores(train, test, **parameters)["AUC"] for parameters in PARAMETER_GRID])
    yield "a random choice", full_aucs.max() - full_aucs.mean()
    yield "LightGBM's defaults", full_aucs.max() - compute_scores(train, test)["AUC"]
    for sampler in ("stratified", "condense", "coreset"):
        rows = fecli.sample(train, sampler=sampler, size="10%", seed=seed)
        is_validation = np.random.default_rng(seed).random(len(rows)) < 1 / 3
        sample_aucs = [
            compute_scores(rows[~is_validation], rows[is_validation], **parameters)["AUC"]
            for parameters in PARAMETER_GRID
        ]
        yield f"inside {sampler} 10%", full_aucs.max() - full_aucs[np.argmax(sample_aucs)]


def main(study: str, paths: list[str]) -> None:
    results = []
    for path in paths:
        table = pd.read_csv(path, dtype={"class": str}, low_memory=False)
        for seed in range(SPLIT_COUNT):
            is_test = np.random.default_rng(seed).random(len(table)) < TEST_FRACTION
            train, test = (table[rows].reset_index(drop=True) for rows in (~is_test, is_test))
            results += [(Path(path).stem, *measurement) for measurement in STUDIES[study](train, test, seed)]
    means = pd.DataFrame(results, columns=["dataset", "measure", "value"]).pivot_table("value", "measure", "dataset")
    print(means.assign(mean=means.mean(axis=1)).round(2).to_string())


STUDIES = {"samples": evaluate_samples, "columns": evaluate_selection, "tuning": evaluate_tuning}

if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in STUDIES:
        sys.exit(__doc__)
    logging.getLogger("fecli").setLevel(logging.ERROR)
    main(sys.argv[1], sys.argv[2:])
