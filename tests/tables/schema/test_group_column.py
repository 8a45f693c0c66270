"""Detection of the group column."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.helpers import FAULTS, read_dataset
from tests.tables.helpers import get_info, shuffle_rows, write_column_csv


def test_equal_sized_single_class_codes_are_group_column(fecli):
    assert get_info(fecli, write_column_csv([*map(str, range(195, 210)), "207a"]))["group"] == "x"


def test_group_column_is_excluded_from_features(fecli):
    info = get_info(fecli, FAULTS / "subject-repeats-plain-name.csv")
    assert (info["group"], info["time"], info["ignored"]) == ("subject", None, ["subject"])


def test_equal_sized_groups_are_detected_only_if_single_class():
    rng = np.random.default_rng(0)
    group_ids = np.arange(240) // 6
    frame = pd.DataFrame(rng.normal(size=(240, 12))).add_prefix("x").assign(who=rng.permutation(5000)[group_ids])
    assert (
        read_dataset(
            shuffle_rows(frame.assign(label=rng.integers(2, size=40)[group_ids]))
        ).split_constraints.group_column
        == "who"
    )
    assert (
        read_dataset(shuffle_rows(frame.assign(label=rng.integers(2, size=240)))).split_constraints.group_column is None
    )


def test_weakly_similar_groups_are_detected_only_if_contiguous():
    rng = np.random.default_rng(0)
    group_ids = np.repeat(np.arange(60), rng.integers(2, 12, 60))
    u = rng.normal(size=60)[group_ids] + rng.normal(size=len(group_ids))
    frame = pd.DataFrame({"u": u, "who": group_ids, "label": rng.integers(2, size=len(group_ids))})
    assert read_dataset(frame).split_constraints.group_column == "who"
    assert read_dataset(shuffle_rows(frame)).split_constraints.group_column is None


def make_similar_rows(group_indices):
    """Return rows with similar features and one random class per group, and with the group index in no column."""
    rng = np.random.default_rng(0)
    group_count = group_indices.max() + 1
    features = rng.normal(size=(group_count, 5))[group_indices] + 0.3 * rng.normal(size=(len(group_indices), 5))
    return pd.DataFrame(features).add_prefix("x").assign(label=rng.choice(["no", "yes"], group_count)[group_indices])


@pytest.mark.parametrize("name", ["member", "c0"])
@pytest.mark.parametrize("max_group_size", [10, 50])
def test_shuffled_groups_with_scattered_codes_are_detected(name, max_group_size):
    rng = np.random.default_rng(1)
    group_indices = rng.permutation(np.repeat(np.arange(60), rng.integers(2, max_group_size, 60)))
    frame = make_similar_rows(group_indices)
    frame.insert(0, name, rng.choice(99_999, 60, replace=False)[group_indices])
    assert read_dataset(frame).split_constraints.group_column == name


def test_scattered_measurement_with_correlated_features_is_not_group_column():
    rng = np.random.default_rng(0)
    amounts = rng.choice(rng.choice(99_999, 60, replace=False), 400)
    frame = pd.DataFrame(amounts[:, None] + 3000 * rng.normal(size=(400, 5))).add_prefix("x")
    frame = frame.assign(amount=amounts, label=np.where(amounts > 50_000, "high", "low"))
    assert read_dataset(frame).split_constraints.group_column is None


@pytest.mark.parametrize(
    ("name", "batch_effect", "expected"), [("batch_id", 10, "batch_id"), ("batch_id", 0, None), ("treatment", 10, None)]
)
def test_few_groups_need_id_name_and_similar_rows(name, batch_effect, expected):
    """Only the name distinguishes nine batches from nine treatments."""
    rng = np.random.default_rng(0)
    batch_indices = np.arange(225) // 25
    frame = pd.DataFrame({name: [f"B{index}" for index in batch_indices], "x": rng.normal(size=225)})
    frame["y"] = batch_effect * rng.permutation(9)[batch_indices] + rng.normal(size=225)
    assert read_dataset(frame).split_constraints.group_column == expected


def write_parts(frame, file_indices):
    """Write one CSV file per value of `file_indices`, and return the path of their directory."""
    directory = Path("parts")
    directory.mkdir()
    for file_index, part in frame.groupby(file_indices):
        part.to_csv(directory / f"part_{file_index:02}.csv", index=False)
    return directory


def test_files_with_similar_rows_are_groups(fecli):
    file_indices = np.arange(360) // 30
    assert get_info(fecli, write_parts(make_similar_rows(file_indices), file_indices))["group"] == "file"


@pytest.mark.parametrize("layout", ["random", "sorted", "one_per_class"])
def test_partitions_of_one_table_are_not_groups(fecli, layout):
    rng = np.random.default_rng(0)
    file_indices = np.arange(360) // 60
    frame = make_similar_rows(file_indices if layout == "one_per_class" else np.arange(360))
    if layout == "one_per_class":
        frame["label"] = [f"class_{index}" for index in file_indices]
    elif layout == "sorted":
        frame.iloc[:, :5] = np.sort(rng.normal(size=360))[:, None] + 0.1 * rng.normal(size=(360, 5))
    assert get_info(fecli, write_parts(frame, file_indices))["group"] is None
