from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fecli.commands import sample
from tests.helpers import make_blobs, write_csv


@pytest.fixture(params=[("store", "date", "weight", "sales"), ("a", "b", "c", "d")])
def panel_columns(fecli, request):
    """Write panel.csv, with zero-weight and unlabeled rows, and return its group, time, weight and target names."""
    group, time, weight, target = request.param
    rng = np.random.default_rng(0)
    index = np.arange(600)
    columns = {
        group: [f"s{number}" for number in index % 20],
        time: pd.Timestamp("2020-01-01") + pd.to_timedelta(index // 20, "W"),
        weight: np.where(index % 11 == 0, 0, 1.5),
        "x": rng.normal(size=600),
        target: np.where(index % 13 == 0, np.nan, rng.normal(size=600)),
    }
    pd.DataFrame(columns).to_csv("panel.csv", index=False)
    return request.param


def test_rest_conserves_rows_or_names_holdout(fecli, panel_columns):
    group, time, weight, _ = panel_columns
    command = f"sample panel.csv --weight {weight} --time {time} --size 80% -o a.csv --rest b.csv --group"
    assert "--holdout" in fecli(command, group, code=2).err
    fecli(command, "none")
    assert sorted([*pd.read_csv("a.csv").x, *pd.read_csv("b.csv").x]) == sorted(pd.read_csv("panel.csv").x)


@pytest.mark.parametrize("command", ["sample --size 100%", "extract --fe pca", "extract --fe select"])
def test_holdout_marks_rows_on_neither_side_as_excluded(fecli, panel_columns, command):
    group, time, weight, target = panel_columns
    fecli(command, f"panel.csv --weight {weight} --time {time} --group {group} --holdout 20% -o out.csv")
    table = pd.read_csv("panel.csv")
    split = pd.read_csv("out.csv").fecli_split
    assert len(split) == len(table)
    assert set(split[(table[weight] == 0) | table[target].isna()]) == {"excluded"}
    train, test = table[split == "train"], table[split == "test"]
    assert set(train[group]).isdisjoint(test[group])
    assert train[time].max() < test[time].min()
    assert fecli("sample out.csv --size 100%").get_column("fecli_split") == split.tolist()


def test_input_modified_between_passes_is_an_error(fecli, monkeypatch):
    monkeypatch.setattr("fecli.tables.readers.row_cache._MIN_PRUNED_BYTES", 0)
    monkeypatch.setattr("fecli.tables.readers.row_cache.MAX_MEMORY_BYTES", 0)  # as if the sample were too large to keep
    path = write_csv("data.csv", *make_blobs())
    draw_table_sample = sample.draw_table_sample

    def truncate_and_sample(*arguments):
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:30]))
        return draw_table_sample(*arguments)

    monkeypatch.setattr(sample, "draw_table_sample", truncate_and_sample)
    assert "changed while" in fecli("sample data.csv --size 50% -o small.csv", code=1).err
    assert not Path("small.csv").exists()


def test_label_dependent_sampler_names_leaking_column(fecli):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=300)
    table = pd.DataFrame({"a": rng.normal(size=300), "b": labels * rng.uniform(1, 9, 300), "y": labels})
    table.to_csv("data.csv", index=False)
    assert "column 'b' alone predicts" in fecli("sample data.csv --sampler condense --size 30%").err
    assert "leakage" not in fecli("sample data.csv --size 30%").err
