"""Ordered numeric targets are regression targets, and arbitrary codes are classes."""

import numpy as np
import pandas as pd
import pytest

from fecli.estimators import Select
from tests.helpers import read_dataset


def infer_is_regression(frame, directory):
    """Return whether the last column of `frame` is read as a regression target from a CSV file in `directory`."""
    path = directory / "table.csv"
    frame.to_csv(path, index=False)
    return read_dataset(str(path)).schema.is_regression


def make_table(kind):
    """Return (features, targets) for the `kind` of target."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1200, 3))
    if kind == "counts":
        return features, rng.poisson(np.exp(1 + 0.5 * features[:, 0]))
    if kind == "ratings":
        return features, (3 + features[:, 0]).round(1)
    if kind == "ages":
        ages = np.arange(1200) % 60 + 18
        features[:, 0] += ages / 10
        return features, ages
    class_count = {"digits": 10, "letters": 26, "noise": 15}[kind]
    codes = rng.integers(class_count, size=1200)
    return features + (kind != "noise") * rng.normal(size=(class_count, 3))[codes], codes


@pytest.mark.parametrize("name", ["label", "c4"])
@pytest.mark.parametrize("kind", ["counts", "ratings", "ages", "digits", "letters", "noise"])
def test_commands_and_estimators_infer_the_task_from_adjacent_values(kind, name, tmp_path):
    features, targets = make_table(kind)
    frame = pd.DataFrame(features, columns=["c1", "c2", "c3"]).assign(**{name: targets})
    expected = kind in ("counts", "ratings", "ages")
    assert infer_is_regression(frame, tmp_path) == expected
    assert Select()._is_regression(features, frame[name]) == expected


def test_row_number_of_a_table_sorted_by_class_is_no_evidence_of_order(tmp_path):
    features, codes = make_table("noise")
    frame = pd.DataFrame({"id": np.arange(len(codes)), "x": features[:, 0], "y": np.sort(codes)})
    assert not infer_is_regression(frame, tmp_path)
