"""Probability calibration and decision thresholds."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest

import fecli as api
from fecli.registry import SAMPLERS
from tests.helpers import FAULTS
from tests.pipeline.helpers import make_rare_class_table


@pytest.mark.parametrize(
    "sampler", [name for name in SAMPLERS.class_loaders if not SAMPLERS.parse_method(name).is_representative]
)
def test_probabilities_are_calibrated_after_nonrepresentative_sampling(fecli, sampler):
    make_rare_class_table(8000).to_csv("data.csv", index=False)
    test = make_rare_class_table(20_000, 1)
    fecli(f"classify data.csv --sampler {sampler} --size 10% --classifier boost --save m.json")
    probabilities = api.classify(test, model="m.json", probabilities=True).p_event
    assert probabilities.sum() == pytest.approx((test.label == "event").sum(), rel=0.25)


def test_probabilities_are_refused_for_condensed_file_but_not_for_coreset_file(fecli):
    path = FAULTS / "methods" / "rare.csv"
    for sampler, exit_code in [("coreset", 0), ("condense", 2)]:
        fecli("sample", path, f"--sampler {sampler} --size 10% -o sample.csv")
        fecli("classify sample.csv --save m.json")
        for arguments in ("sample.csv --test", "--model m.json"):
            result = fecli("classify --probabilities", arguments, path, code=exit_code)
            assert ("--sampler coreset, whose" in result.err) == bool(exit_code)


@pytest.mark.parametrize("flags", ["", "--sampler coreset --size 10%"])
def test_recall_threshold_holds_on_test_data_and_is_saved(fecli, flags):
    make_rare_class_table(20_000).to_csv("data.csv", index=False)
    make_rare_class_table(30_000, 1).to_csv("test.csv", index=False)
    fecli("classify data.csv --classifier boost:rounds=30 --threshold recall=0.8 --save m.json", flags)
    command = "classify test.csv --model m.json"
    frame = pd.read_csv(io.StringIO(fecli(command, "--probabilities --min recall=0.75 --max log_loss=0.5").out))
    assert 0.75 < (frame.predicted[frame.actual == "event"] == "event").mean() < 0.85
    threshold = json.loads(Path("m.json").read_text())["threshold"]
    assert ((frame.predicted == "event") == (frame.p_event >= threshold)).all()
    assert "below --min recall=0.75" in fecli(command, "--threshold 0.9 --min recall=75%", code=3).err


def test_precision_threshold_holds_on_test_data():
    train, test = make_rare_class_table(20_000), make_rare_class_table(40_000, 1)
    result = api.evaluate(train, test=test, classifier="linear", threshold="precision=0.4")
    assert result.precision[0] == pytest.approx(0.4, abs=0.06)
    assert result.positive[0] == "event"


def test_recall_threshold_holds_for_model_of_coreset_file(fecli):
    make_rare_class_table(15_000).to_csv("data.csv", index=False)
    make_rare_class_table(20_000, 1).to_csv("test.csv", index=False)
    fecli("sample data.csv --sampler coreset --size 10% -o sample.csv")
    scores = fecli("evaluate sample.csv --classifier linear --threshold recall=0.8 --test test.csv --runs 1").rows[0]
    assert float(scores["recall"]) == pytest.approx(0.8, abs=0.05)
