"""The sampling study as a careful scikit-learn user writes it: the baseline for `fecli sweep`.

    python sklearn_sweep.py [--sampler NAME,...] [--fe NAME,...] [--runs N] FILE.arff|FILE.csv ...

Every core is used, one kd-tree serves all sample sizes of a split, and one encoded sample
serves all extractors. Prints mean accuracy per configuration as CSV.
Needs scikit-learn, pandas and liac-arff.
"""

import argparse
import sys
import warnings

import arff
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.linalg import eigh
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import MinMaxScaler, StandardScaler

SIZES = np.arange(1, 11) / 10


def load_table(path):
    if path.endswith(".csv"):
        frame = pd.read_csv(path)
    else:
        with open(path, encoding="utf-8") as file:
            parsed = arff.load(file)
        frame = pd.DataFrame(parsed["data"], columns=[name for name, _ in parsed["attributes"]])
    labels = pd.factorize(frame.pop(frame.columns[-1]))[0]
    frame = frame.drop(columns=[name for name in frame.select_dtypes(exclude="number") if frame[name].nunique() > 255])
    return pd.get_dummies(frame.dropna(axis=1, how="all"), dtype=float).to_numpy(float), labels


def build_leaves(X, rows, bucket):
    variance = X[rows].var(axis=0)
    if len(rows) <= bucket or variance.max() < 1e-15:
        return [rows]
    values = X[rows, variance.argmax()]
    left = values <= np.median(values)
    if left.all():
        left = values < values.max()
    return build_leaves(X, rows[left], bucket) + build_leaves(X, rows[~left], bucket)


def build_strata(sampler, X, y, bucket):
    by_class = sampler in ("stratified", "kdtree-strat")
    groups = [np.flatnonzero(y == c) for c in np.unique(y)] if by_class else [np.arange(len(y))]
    if sampler.startswith("kdtree"):
        scaled = MinMaxScaler().fit_transform(X)
        groups = [leaf for group in groups for leaf in build_leaves(scaled, group, bucket)]
    return groups


def fit_npar(X, y, k=15, shrinkage=0.01, threshold=0.85):
    classes = np.unique(y)
    residuals = np.vstack([X[y == c] - X[y == c].mean(axis=0) for c in classes])
    within = residuals.T @ residuals / len(X)
    within = (1 - shrinkage) * within + shrinkage * np.trace(within) / len(within) * np.eye(len(within))
    values, vectors = eigh(within)
    whiten = vectors / np.sqrt(values)
    U = X @ whiten
    radius, offset = [], []
    for c in classes:
        members = U[y == c]
        search = NearestNeighbors(n_neighbors=min(k + 1, len(members))).fit(members)
        distance, index = search.kneighbors(U)
        neighbor_count = min(k, len(members))
        radius.append(np.where(y == c, distance[:, -1], distance[:, neighbor_count - 1]))
        offset.append(U - members[index[:, :neighbor_count]].mean(axis=1))
    radius = np.array(radius)
    same_class_radius = radius[np.searchsorted(classes, y), np.arange(len(y))]
    counts = np.bincount(y)
    between = np.zeros_like(within)
    for c, r, delta in zip(classes, radius, offset, strict=True):
        fraction = (y != c) * counts[c] / (len(y) - counts[y])
        weight = fraction * np.minimum(same_class_radius, r) / np.maximum(same_class_radius + r, 1e-300)
        between += (delta * weight[:, None]).T @ delta
    values, vectors = eigh(between)
    component_count = np.searchsorted(np.cumsum(values[::-1]) / values.sum(), threshold) + 1
    return whiten @ vectors[:, ::-1][:, :component_count]


def extract_features(fe, train, labels, test):
    if fe == "plain":
        return train, test
    if fe == "npar":
        W = fit_npar(train, labels)
        return train @ W, test @ W
    model = (PCA(0.85) if fe == "pca" else LinearDiscriminantAnalysis()).fit(train, labels)
    return model.transform(train), model.transform(test)


def run_split(path, X, y, run, samplers, extractors):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(run)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=run)
    imputer = SimpleImputer().fit(X_train)
    X_train, X_test = imputer.transform(X_train), imputer.transform(X_test)
    rows = []
    for sampler in samplers:
        groups = build_strata(sampler, X_train, y_train, len(y) // 10)
        for size in SIZES:
            chosen = np.concatenate([rng.choice(g, max(1, round(size * len(g))), replace=False) for g in groups])
            scaler = StandardScaler().fit(X_train[chosen])
            train, test, labels = scaler.transform(X_train[chosen]), scaler.transform(X_test), y_train[chosen]
            for fe in extractors:
                A, B = extract_features(fe, train, labels, test)
                rows.append((path, sampler, size, fe, np.mean(GaussianNB().fit(A, labels).predict(B) == y_test)))
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--sampler", default="random,stratified,kdtree,kdtree-strat")
    parser.add_argument("--fe", default="plain,pca,par,npar")
    parser.add_argument("--runs", type=int, default=30)
    args = parser.parse_args()
    data = {path: load_table(path) for path in args.files}
    results = Parallel(n_jobs=-1)(
        delayed(run_split)(path, X, y, run, args.sampler.split(","), args.fe.split(","))
        for path, (X, y) in data.items()
        for run in range(args.runs)
    )
    keys = ["dataset", "sampler", "size", "fe"]
    table = pd.DataFrame([row for rows in results for row in rows], columns=[*keys, "accuracy"])
    table.groupby(keys, sort=False).mean().to_csv(sys.stdout)


if __name__ == "__main__":
    main()
