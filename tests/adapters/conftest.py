import sys
from pathlib import Path

import pytest

import fecli as api
from tests.helpers import make_blobs, write_csv

CUSTOM_MODULE_SOURCE = """
class First:
    def __init__(self, rows=None):
        self.rows = rows
    def fit_resample(self, X, y):
        print("debug output")
        return X[: self.rows], y[: self.rows]

class Broken:
    def fit(self, X, y):
        raise KeyError("oops")
    def predict(self, X): ...
"""


@pytest.fixture
def custom_module(fecli, monkeypatch):
    """Write the module `custom` to the working directory, and unload it after the test."""
    Path("custom.py").write_text(CUSTOM_MODULE_SOURCE)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("custom", None)


@pytest.fixture
def holdout_arrays(fecli):
    """Write data.csv, and return X_train, y_train, X_test and y_test of its first split with seed 3."""
    write_csv("data.csv", *make_blobs((150, 100, 40), separation=0.6))
    frame = api.sample("data.csv", holdout="20%", seed=3)
    splits = (frame[frame.fecli_split == name] for name in ("train", "test"))
    return [array for split in splits for array in (split.filter(like="x").to_numpy(), split["class"].astype(str))]
