"""How the weights and groups of a test file affect its scores."""

import re

import numpy as np
import pandas as pd
import pytest


def make_table(seed, row_count=200):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=list("abc"))
    is_positive = table.a + rng.normal(size=row_count) > 0
    return table.assign(wt=np.where(is_positive, 0.5, 9.5), y=np.where(is_positive, "yes", "no"))


@pytest.mark.parametrize(
    "command", ["classify --model model.json", "classify train.csv --test", "evaluate train.csv --test"]
)
@pytest.mark.parametrize(
    ("sampling_flags", "code"),
    [("--weight wt --size 100%", 3), ("--ignore wt --size 50% --sampler coreset", 0)],
)
def test_gate_needs_training_weight_column_in_test_file(fecli, command, sampling_flags, code):
    make_table(0).to_csv("source.csv", index=False)
    make_table(1).to_csv("weighted.csv", index=False)
    make_table(1).drop(columns="wt").to_csv("unweighted.csv", index=False)
    fecli("sample source.csv -o train.csv", sampling_flags)  # The table metadata names the weight column.
    fecli("classify train.csv --save model.json")
    result = fecli(command, "unweighted.csv --min accuracy=0.1", code=code)
    assert ("lacks the weight column 'wt'" in result.err) == bool(code)
    fecli(command, "unweighted.csv --min accuracy=0.1 --ignore-weights")
    fecli(command, "weighted.csv --min accuracy=0.1")


@pytest.mark.parametrize("command", ["classify", "evaluate"])
@pytest.mark.parametrize(("weight", "code"), [(0, 0), (1, 3)])
def test_only_rows_with_weight_count_toward_overlap(fecli, command, weight, code):
    make_table(0).to_csv("train.csv", index=False)
    pd.concat([make_table(0).assign(wt=weight), make_table(1)]).to_csv("test.csv", index=False)
    fecli(command, "train.csv --test test.csv --weight wt --min accuracy=0.1", code=code)


def test_intervals_count_the_groups_of_a_test_file(fecli):
    for seed, name in enumerate(["train.csv", "test.csv"]):
        table = make_table(seed).drop(columns="wt")
        table.assign(site=[f"s{seed}_{index // 2}" for index in range(200)]).to_csv(name, index=False)
    report = fecli("evaluate train.csv --test test.csv --target y --group site --format markdown").out
    widths = [int(high) - int(low) for low, high in re.findall(r"\((\d+) to (\d+)\)", report)]
    assert 12 < min(widths) <= max(widths) < 25
