import numpy as np
import pandas as pd


def test_compare_requires_same_splits_and_reads_reexported_trials_files(fecli):
    for name, flags in {"a": "--fe plain", "b": "--fe pca", "c": "--fe par --seed 1"}.items():
        fecli(f"sweep glass --size 1 --runs 5 --trials {name}.csv", flags)
    expected = fecli("compare a.csv b.csv").rows
    assert "different seed" in fecli("compare a.csv c.csv", code=1).err
    pd.read_csv("b.csv").to_csv("b.csv", sep=";", decimal=",", encoding="utf-8-sig")
    pd.read_csv("a.csv").to_excel("a.xlsx", index=False)
    actual = fecli("compare a.xlsx b.csv").rows
    assert np.isclose(float(actual[0]["p"]), float(expected[0]["p"]))
