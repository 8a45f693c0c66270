"""What `info` reports about duplicate rows and tables of several files."""

import json

import numpy as np
import pandas as pd
import pytest

from fecli.commands import info


def make_table(row_count, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "a": rng.integers(0, 500, row_count) / 4,
            "b": rng.choice(["p", "q", "r"], row_count),
            "c": rng.choice(["no", "yes"], row_count),
        }
    )


@pytest.mark.parametrize(("row_count", "is_streamed"), [(200, False), (30_000, True)])
def test_duplicate_rows_match_pandas(fecli, monkeypatch, row_count, is_streamed):
    table = make_table(row_count)
    table.to_csv("data.csv", index=False)
    if is_streamed:
        monkeypatch.setattr(info, "MAX_IN_MEMORY_CELLS", 0)
    summary = json.loads(fecli("info data.csv --format json").out)
    assert summary["duplicate_rows"] == table.duplicated().sum() > 0


@pytest.mark.parametrize("key", ["month", "k"])
def test_partition_key_is_not_the_default_target(fecli, tmp_path, key):
    for index in range(3):
        directory = tmp_path / "parts" / f"{key}={index}"
        directory.mkdir(parents=True)
        make_table(40, index).to_csv(directory / "part.csv", index=False)
    assert json.loads(fecli("info parts --format json").out)["target"] == "c"
    assert json.loads(fecli(f"info parts --target {key} --format json").out)["target"] == key


def test_group_file_equals_a_column_of_file_names(fecli, tmp_path):
    (tmp_path / "parts").mkdir()
    tables = [make_table(20, index) for index in range(8)]
    for index, table in enumerate(tables):
        table.to_csv(f"parts/s{index}.csv", index=False)
    pd.concat(table.assign(file=f"s{index}") for index, table in enumerate(tables)).to_csv("all.csv", index=False)
    actual, expected = (fecli(f"evaluate {path} --group file --folds 8") for path in ("parts", "all.csv"))
    assert actual.get_column("split") == ["group"]
    assert actual.get_column("accuracy") == expected.get_column("accuracy")
    assert "--group file" in fecli("info parts/s0.csv --group file", code=2).err
