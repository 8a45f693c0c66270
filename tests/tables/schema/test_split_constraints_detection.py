"""Detection of group and time columns from their values."""

import numpy as np
import pandas as pd
import pytest

from fecli.data.table_schema import SplitConstraints
from tests.helpers import read_dataset


def make_repeated_measures(seed=0, group_count=40, rows_per_group=6):
    """Return a table in which each group has its own label and its own mean in two features."""
    rng = np.random.default_rng(seed)
    group_indices = np.repeat(np.arange(group_count), rows_per_group)
    frame = pd.DataFrame(
        rng.normal(size=(group_count, 2))[group_indices] + 0.2 * rng.normal(size=(len(group_indices), 2)),
        columns=["u", "v"],
    )
    return frame.round(2).assign(who=group_indices + 1, label=rng.integers(2, size=group_count)[group_indices])


def infer_split_constraints(frame, **options):
    return read_dataset(frame, **options).split_constraints


def test_group_column_is_detected_from_row_order_or_similarity():
    frame = make_repeated_measures()
    unequal_groups = frame.sample(frac=0.6, random_state=0)
    weak_similarity = unequal_groups.sort_index().assign(
        u=np.random.default_rng(0).normal(size=len(unequal_groups)), label=unequal_groups.index % 2
    )
    for table in (frame, frame.sample(frac=1, random_state=0), unequal_groups, weak_similarity):
        assert infer_split_constraints(table).group_column == "who"
    assert infer_split_constraints(frame[frame.who <= 6].rename(columns={"who": "subject"})).group_column == "subject"
    assert infer_split_constraints(frame[frame.who <= 6]).group_column is None


@pytest.mark.parametrize("is_sorted", [False, True])
def test_measurement_or_category_is_not_detected_as_group(is_sorted):
    rng = np.random.default_rng(0)
    age = rng.integers(20, 70, 600)
    job = rng.integers(12, size=600)
    frame = pd.DataFrame(
        {"age": age, "served": age - 20 + rng.normal(size=600), "job": np.char.add("j", job.astype(str))}
    )
    frame = frame.assign(pay=job + rng.normal(size=600), x=rng.normal(size=600), label=age + rng.normal(size=600) > 45)
    assert infer_split_constraints(frame.sort_values("age") if is_sorted else frame) == SplitConstraints()


def test_leaking_group_candidate_is_chosen_and_alternative_is_reported(fecli):
    frame = make_repeated_measures(rows_per_group=12).assign(wave=np.tile(np.arange(12), 40))
    frame[["rate", "index"]] = np.random.default_rng(1).normal(size=(12, 2))[frame.wave].round(2)
    frame.to_csv("panel.csv", index=False)
    result = fecli("evaluate panel.csv --target label --runs 1")
    assert "the same 'who'" in result.err
    assert "--group 'wave' is an alternative" in result.err


def test_date_is_time_column_only_with_drift():
    rng = np.random.default_rng(0)
    x = rng.normal(size=900)
    days = pd.date_range("2020-01-01", periods=900).strftime("%Y-%m-%d")
    assert infer_split_constraints(pd.DataFrame({"day": days, "x": x, "label": x > 0})).time_column is None
    assert (
        infer_split_constraints(
            pd.DataFrame({"day": days, "x": x, "label": (x > 0) ^ (np.arange(900) > 450)})
        ).time_column
        == "day"
    )
    assert (
        infer_split_constraints(
            pd.DataFrame({"birth_date": days, "x": x, "label": x + np.arange(900) / 300 > 1})
        ).time_column
        is None
    )
