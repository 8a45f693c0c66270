import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fecli import api


def make_month(row_count=300):
    rng = np.random.default_rng(0)
    x = rng.normal(size=row_count).round(3)
    return pd.DataFrame(
        {
            "order_id": [f"o{index}" for index in range(row_count)],
            "code": rng.choice(["1", "2", "A", "B"], row_count),
            "serial": rng.integers(40, size=row_count),
            "count": rng.integers(9, size=row_count),
            "x": x,
            "outcome": np.where(x + rng.normal(size=row_count) > 0.8, "bad", "good"),
        }
    )


@pytest.fixture
def pinned(fecli):
    make_month().to_csv("first.csv", index=False)
    fecli("info first.csv -o fecli.toml")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [("", ("linear", "2")), ("--learner tree --rows 50", ("tree", "2")), ("--runs 3", ("linear", "3"))],
)
def test_flags_overrule_the_command_table_which_overrules_the_top_level(fecli, flags, expected):
    Path("fecli.toml").write_text('learner = "linear"\nruns = 9\nsize = 0.5\n[evaluate]\nruns = 2\n[sweep]\nruns = 4\n')
    (row,) = fecli("evaluate glass --config fecli.toml", flags).rows
    assert (row["classifier"], row["runs"]) == expected


def test_one_file_serves_sampling_training_and_a_gate(fecli):
    Path("fecli.toml").write_text('classifier = "linear"\nmetric = "balanced_accuracy"\n')
    fecli("sample glass --size 50% --config fecli.toml -o train.csv --rest test.csv")
    api.classify("train.csv", config="fecli.toml", save="model.json")
    Path("fecli.toml").write_text('classifier = "linear"\nmin = { accuracy = 0.99 }\n')
    assert "accuracy" in fecli("classify test.csv --model model.json --config fecli.toml", code=3).err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('tagret = "a"', "'target'"),
        ("[swep]\nruns = 2", "'sweep'"),
        ("[sample]\nruns = 2", "[sample]"),
        ('classifier = "nb,sklearn.svm.SVC"', "never imports code"),
        ('cluster = "localhost:1"', "only be a flag"),
        ('quiet = "no"', "true or false"),
        ("runs = [1, 2]", "not a list"),
        ("runs =", "line 1"),
    ],
)
def test_invalid_file_is_a_usage_error(fecli, text, message):
    Path("fecli.toml").write_text(text + "\n")
    assert message in fecli("evaluate glass --config fecli.toml", code=2).err


@pytest.mark.usefixtures("pinned")
@pytest.mark.parametrize(
    "command", ["info", "sample --size 50%", "extract", "classify", "evaluate --runs 2 --metric f1"]
)
def test_pinned_decisions_change_no_result(fecli, command):
    assert tomllib.loads(Path("fecli.toml").read_text())["target"] == "outcome"
    assert fecli(command, "first.csv --config fecli.toml").out == fecli(command, "first.csv").out


@pytest.mark.usefixtures("pinned")
def test_next_month_keeps_the_pinned_roles(fecli):
    month = make_month().assign(code=np.arange(300) % 2 + 1, count=np.arange(300))
    month.assign(outcome=month["outcome"].map({"bad": "good", "good": "bad"})).to_csv("second.csv", index=False)
    first, inferred, pinned = (
        json.loads(fecli("info", arguments).out)
        for arguments in ("first.csv", "second.csv", "second.csv --config fecli.toml")
    )
    for key in ("features", "ignored", "nominal", "positive"):
        assert pinned[key] == first[key] != inferred[key]


@pytest.mark.usefixtures("pinned")
def test_flag_overrules_a_pinned_column(fecli):
    assert json.loads(fecli("info first.csv --config fecli.toml --ignore x").out)["features"] == ["code", "count"]


@pytest.mark.usefixtures("pinned")
@pytest.mark.parametrize(
    ("table", "name"),
    [
        (make_month().assign(x="high"), "x"),
        (make_month().drop(columns="code"), "code"),
        (make_month().assign(new=1), "new"),
    ],
)
def test_data_that_contradicts_a_pin_is_an_error(fecli, table, name):
    table.to_csv("second.csv", index=False)
    assert f"column '{name}'" in fecli("evaluate second.csv --config fecli.toml", code=1).err


@pytest.mark.usefixtures("pinned")
def test_recommended_command_names_the_file(fecli):
    command = fecli("recommend first.csv --config fecli.toml --fe plain --classifier nb").rows[0]["command"]
    assert "--config fecli.toml" in command
    assert "--columns" not in command
    fecli(command.removeprefix("fecli "))
