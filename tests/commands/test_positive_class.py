import json

from tests.helpers import FAULTS


def test_positive_class_is_reported_and_preserved_after_balancing(fecli):
    train, test = FAULTS / "scores" / "positive-train-even.csv", FAULTS / "scores" / "positive-test.csv"
    (row,) = fecli("evaluate", train, "--test", test, "--metric f1 --min f1=0.7", code=3).rows
    assert (row["positive"], round(float(row["f1"]), 2)) == ("fraud", 0.26)
    assert "for 'fraud'" in fecli("classify", train, "--test", test, "--metric f1").err
    assert "Choose the class with --positive" in fecli("evaluate --metric f1", train).err
    fecli("classify --positive ok --save m.json", train)
    assert "for 'ok'" in fecli("classify --model m.json --metric f1", test).err
    fecli("sample", test, "--sampler imblearn.under_sampling.RandomUnderSampler -o even.csv")
    assert json.loads(fecli("info even.csv").out)["positive"] == "fraud"
    assert "has no class 'frd'" in fecli("info --positive frd", test, code=2).err
