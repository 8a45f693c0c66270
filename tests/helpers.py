"""Small synthetic data and assertions that the tests share."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from fecli.commands.inputs import load_training_table
from fecli.data.dataset import Dataset, Feature, FeatureSchema
from fecli.io import input_stream
from fecli.learners.base import TrainingSet
from fecli.options.definitions import InputOptions
from fecli.registry import EXTRACTORS
from fecli.run_config import RunConfig
from fecli.tables.readers import arrow_reader

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "fixtures" / "cases"
FAULTS = ROOT / "tests" / "fixtures" / "faults"
COMMAND = [sys.executable, "-m", "fecli"]
ALL_EXTRACTORS = [name for name in EXTRACTORS.class_loaders if name not in ("lda", "select")]
PROJECTING_EXTRACTORS = ALL_EXTRACTORS[1:]
FUZZ_ROUNDS = int(os.environ.get("FECLI_FUZZ", "100"))


def make_blobs(sizes=(30, 24, 18), columns=5, seed=0, separation=1.5):
    """Return X and y of correlated Gaussian classes, shuffled."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    mixing_matrix = np.eye(columns) + 0.4 * rng.normal(size=(columns, columns))
    return rng.normal(size=(len(y), columns)) @ mixing_matrix + separation * rng.normal(size=(len(sizes), columns))[
        y
    ], y


def make_dataset(X, y):
    features = tuple(Feature(f"x{column}") for column in range(X.shape[1]))
    return Dataset("test", FeatureSchema(features, "class", tuple(map(str, range(y.max() + 1)))), X, y)


def read_dataset(path, **options):
    return load_training_table(path, InputOptions(**options)).dataset


def make_training_set(X, y, category_counts=None):
    return TrainingSet(
        X,
        y,
        np.zeros(X.shape[1], int) if category_counts is None else np.array(category_counts),
        make_dataset(X, y),
        RunConfig(),
    )


@contextmanager
def read_in_chunks(monkeypatch, size):
    """Read as a large file is read, in chunks of about `size` bytes."""
    with monkeypatch.context() as patch:
        patch.setattr(input_stream, "READ_CHUNK_BYTES", size)
        patch.setattr("fecli.tables.readers.text_reader._MAX_READS_PER_CHUNK", 1)
        patch.setattr(arrow_reader, "_BATCH_CELLS", size // 4)
        patch.setattr(arrow_reader, "_MIN_BATCH_ROWS", 1)
        yield


def write_csv(path, X, y, order=None):
    order = range(X.shape[1]) if order is None else order
    lines = [",".join([*(f"x{column}" for column in order), "class"])]
    lines += [",".join([*(repr(float(row[c])) for c in order), f"k{label}"]) for row, label in zip(X, y, strict=True)]
    Path(path).write_text("\n".join(lines) + "\n")
    return Path(path)


def assert_same_axes(actual, expected, tolerance=1e-7):
    """Assert equality up to the sign of each column."""
    assert actual.shape == expected.shape
    signs = np.sign(np.sum(actual * expected, axis=0))
    np.testing.assert_allclose(actual, expected * signs, atol=tolerance * np.abs(expected).max())


def assert_same_dataset(actual, expected):
    assert actual.schema == expected.schema
    np.testing.assert_array_equal(actual.values, expected.values)
    np.testing.assert_array_equal(actual.strata, expected.strata)


def make_dependent_noise(kind, seed):
    """Return a table whose class is predictable only from a row's group, its duplicates or its neighbors in time."""
    rng = np.random.default_rng(seed)
    group_indices = np.arange(360) // 6
    labels = rng.permutation(60) % 2
    X = rng.normal(size=(60, 4))[group_indices] + (kind != "copies") * 0.1 * rng.normal(size=(360, 4))
    days = pd.date_range("2020-01-01", periods=360)
    key_columns = {
        "named": {"patient_id": group_indices},
        "plain": {"who": [f"w{code}" for code in group_indices]},
        "numbered": {"who": rng.permutation(1000)[group_indices]},
        "stem": {"MouseID": [f"{300 + code}_{row % 6}" for row, code in enumerate(group_indices)]},
        "copies": {},
        "drift": {"day": days.strftime("%Y-%m-%d")},
        "drift in days first": {"day": days.strftime("%d/%m/%Y")},
    }[kind]
    frame = (
        pd.DataFrame(X.round(3))
        .add_prefix("x")
        .assign(**key_columns, label=np.array(["ill", "well"])[labels[group_indices]])
    )
    return frame if kind.startswith("drift") else frame.sample(frac=1, random_state=seed)


def make_reviews(row_count=300, seed=0, separator=" ", words=None):
    """Return a frame whose `review` has random words, and two keywords that agree with `class` in 85% of draws."""
    rng = np.random.default_rng(seed)
    words = words or ["".join(letters) for letters in np.random.default_rng(0).choice(list("abcdefghij"), (80, 5))]
    labels = rng.integers(2, size=row_count)
    keyword_classes = np.where(rng.random((row_count, 2)) < 0.85, labels[:, None], 1 - labels[:, None])
    keywords = 2 * rng.integers(2, size=(row_count, 2)) + keyword_classes
    indices = rng.permuted(np.hstack([keywords, rng.integers(4, len(words), size=(row_count, 5))]), axis=1)
    reviews = [separator.join(words[index] for index in row) for row in indices]
    return pd.DataFrame(
        {"review": reviews, "x": rng.normal(size=row_count).round(3), "class": np.take(["a", "b"], labels)}
    )
