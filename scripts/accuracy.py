"""Measure the accuracy figures of docs/benchmarks.md.

    python scripts/accuracy.py STUDY DATA ...

DATA are files or bundled names. The studies are extractors, samplers, anchors, recommend, alpha and label_noise; and,
for CSV files whose target is the column `class`, condense, forest, select and boosted.
"""

import logging
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from peers import boosted as peer
from sklearn.ensemble import RandomForestClassifier

import fecli

SPLIT_COUNT = 3
RANDOM_SPLIT = {"group": "none", "time": "none"}
SAMPLES = ["stratified 10%", "stratified 30%", "herding 2%", "condense 2%", "condense 10%", "stratified 100%"]


def print_mean_accuracy(results, rows, columns="fe") -> None:
    means = 100 * results.pivot_table("accuracy", rows, columns, sort=False)
    print(means.assign(mean=means.mean(axis=1)).round(2).to_string())


def compare_extractors(datasets: list[str]) -> None:
    extractors = "plain,pca,par,npar,srda,reda,lpp,lfda,nca"
    print_mean_accuracy(fecli.sweep(datasets, size="100%", fe=extractors, classifier="nb,knn"), "classifier")
    print_mean_accuracy(fecli.sweep(datasets, size="30%", fe="npar:beta=1,npar,npar:shrinkage=0.01"), "size")


def compare_samplers(datasets: list[str]) -> None:
    print_mean_accuracy(
        fecli.sweep(datasets, sampler="stratified,kdtree-strat,herding", size="10%,20%,30%"), ["sampler", "size"]
    )


def compare_landmark_counts(datasets: list[str]) -> None:
    print_mean_accuracy(
        fecli.sweep(datasets, size="100%", fe="npar,npar:anchors=all", classifier="nb,knn", runs=2), "classifier"
    )


def compare_alpha_searches(datasets: list[str]) -> None:
    for search in ("grid", "hill", "genetic"):
        print(search)
        results = fecli.sweep(datasets, size=1, fe="pca,srda", alpha="0,auto", classifier="knn", search=search)
        print_mean_accuracy(results.astype({"alpha": str}), "alpha")


def measure_label_noise(datasets: list[str]) -> None:
    for fraction in (0, 0.2):
        print(f"label noise {fraction}")
        print_mean_accuracy(
            fecli.sweep(datasets, size=1, fe="srda,reda", classifier="nb,knn", label_noise=fraction), "classifier"
        )


def evaluate_on_splits(datasets: list[str], measure: Callable[[Path, Path, int], Iterator[tuple[str, float]]]) -> None:
    """Print the mean of each value that `measure` yields for a training and a test file, over random 80/20 splits."""
    results = []
    with tempfile.TemporaryDirectory() as directory:
        for name in datasets:
            train, test = (Path(directory) / f"{part}{Path(name).suffix or '.arff'}" for part in ("train", "test"))
            for seed in range(SPLIT_COUNT):
                fecli.sample(name, size="80%", seed=seed, output=train, rest=test, no_record=True, **RANDOM_SPLIT)
                results += [(Path(name).stem, *pair) for pair in measure(train, test, seed)]
    means = pd.DataFrame(results, columns=["dataset", "measure", "value"]).pivot_table(
        "value", "measure", "dataset", sort=False
    )
    print(means.assign(mean=means.mean(axis=1), median=means.median(axis=1)).round(2).to_string())


def score_lightgbm(train: Path, test: Path, column_count: int | None = None) -> np.ndarray:
    """Return accuracy, balanced accuracy and AUC in %; `column_count` enables recursive feature elimination."""
    test_X, test_y = peer.read_table(test)
    X, y = peer.read_table(train, reference=test_X)
    return 100 * np.array(
        peer.compute_scores(peer.eliminate_features(X, y, column_count) if column_count else X, y, test_X, test_y)
    )


def iter_samples(train: Path, seed: int) -> Iterator[tuple[str, Path]]:
    sample_path = train.with_name("small.csv")
    for name in SAMPLES:
        sampler, size = name.split()
        fecli.sample(train, sampler=sampler, size=size, seed=seed, output=sample_path, **RANDOM_SPLIT)
        yield name, sample_path


def evaluate_condense(datasets: list[str]) -> None:
    def measure(train: Path, test: Path, seed: int) -> Iterator[tuple[str, float]]:
        for name, sample_path in iter_samples(train, seed):
            accuracy, _, auc = score_lightgbm(sample_path, test)
            yield f"{name}, accuracy", accuracy
            yield f"{name}, AUC", auc
        fecli.sample(train, sampler="condense", size="2%", metric="auc", seed=seed, output=sample_path, **RANDOM_SPLIT)
        yield "condense 2% with --metric auc, AUC", score_lightgbm(sample_path, test)[2]

    evaluate_on_splits(datasets, measure)


def evaluate_random_forest(datasets: list[str]) -> None:
    def measure(train: Path, test: Path, seed: int) -> Iterator[tuple[str, float]]:
        test_X, test_y = peer.read_table(test)
        codes = dict.fromkeys(test_X.select_dtypes("category"), lambda values: values.cat.codes)
        converters = {name: codes.get(name, lambda values: values) for name in test_X}
        for name, sample_path in iter_samples(train, seed):
            X, y = peer.read_table(sample_path, reference=test_X)
            model = RandomForestClassifier(n_jobs=-1, random_state=0).fit(X.transform(converters), y)
            yield name, 100 * model.score(test_X.transform(converters), test_y)

    evaluate_on_splits(datasets, measure)


def count_kept_columns(path: Path) -> int:
    """Return how many columns to keep: a third, or a tenth of more than 40."""
    columns = len(peer.read_table(path)[0].columns)
    return round(columns / (3 if columns <= 40 else 10))


def evaluate_selection(datasets: list[str]) -> None:
    def measure(train: Path, test: Path, seed: int) -> Iterator[tuple[str, float]]:
        count = count_kept_columns(test)
        sample_path = train.with_name("small.csv")
        fecli.extract(train, fe=f"select:components={count}", seed=seed, output=sample_path, **RANDOM_SPLIT)
        yield "recursive elimination", score_lightgbm(train, test, count)[0]
        yield "select", score_lightgbm(sample_path, test)[0]

    evaluate_on_splits(datasets, measure)


def measure_recommendation(train: Path, test: Path, seed: int) -> Iterator[tuple[str, float]]:
    recommended, best = fecli.recommend(train, test=test, metric="accuracy", seed=seed, **RANDOM_SPLIT).itertuples()
    yield "best", 100 * best.accuracy
    yield "recommended", 100 * recommended.accuracy
    yield "% of rows recommended", 100 * recommended.size


def evaluate_recommend(datasets: list[str]) -> None:
    evaluate_on_splits(datasets, measure_recommendation)


def compare_with_lightgbm(datasets: list[str]) -> None:
    def measure(train: Path, test: Path, seed: int) -> Iterator[tuple[str, float]]:
        yield "LightGBM on all rows", score_lightgbm(train, test)[0]
        results = fecli.recommend(train, test=test, metric="accuracy", tolerance=0, seed=seed, **RANDOM_SPLIT)
        yield "best", 100 * results.accuracy[1]

    evaluate_on_splits(datasets, measure)


STUDIES = {
    "extractors": compare_extractors,
    "samplers": compare_samplers,
    "anchors": compare_landmark_counts,
    "recommend": evaluate_recommend,
    "alpha": compare_alpha_searches,
    "label_noise": measure_label_noise,
    "condense": evaluate_condense,
    "forest": evaluate_random_forest,
    "select": evaluate_selection,
    "boosted": compare_with_lightgbm,
}

if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in STUDIES:
        sys.exit(__doc__)
    logging.getLogger("fecli").setLevel(logging.ERROR)
    STUDIES[sys.argv[1]](sys.argv[2:])
