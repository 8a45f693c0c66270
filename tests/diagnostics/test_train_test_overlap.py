import numpy as np
import pandas as pd
import pytest

from tests.helpers import FAULTS, make_blobs, make_dependent_noise, write_csv


@pytest.mark.parametrize("command", ["classify", "evaluate"])
def test_group_overlap_fails_gate_unless_groups_are_disabled(fecli, command):
    arguments = (
        command,
        FAULTS / "scores" / "overlap-train.csv",
        "--test",
        FAULTS / "scores" / "overlap-test-subjects.csv",
        "--classifier knn",
        "--min-accuracy 0.9",
    )
    assert "All test rows have a 'user_id' value that occurs in the training data" in fecli(*arguments, code=3).err
    fecli(*arguments, "--group none")


def run_gate(fecli, route, train_flags, code):
    """Train on train.csv and gate on test.csv, with `route` being a command or --model. Return standard error."""
    if route == "--model":
        fecli("classify train.csv --save model.json", train_flags)
        return fecli("classify test.csv --model model.json --min accuracy=0.1", code=code).err
    return fecli(route, "train.csv --test test.csv --min accuracy=0.1", train_flags, code=code).err


@pytest.mark.parametrize("route", ["classify", "evaluate", "--model"])
@pytest.mark.parametrize("overlaps", [True, False])
def test_row_overlap_is_measured_per_class(fecli, route, overlaps, monkeypatch):
    monkeypatch.setattr("fecli.diagnostics.training_fingerprint._MAX_ROW_HASHES", 8)
    X, y = make_blobs((1200, 40))
    is_train = np.arange(len(y)) % 2 == 0
    is_test = ~is_train | (overlaps & (y == 1))
    write_csv("train.csv", X[is_train], y[is_train])
    write_csv("test.csv", X[is_test], y[is_test])
    stderr = run_gate(fecli, route, "", 3 if overlaps else 0)
    assert ("are training rows" in stderr) == overlaps


@pytest.mark.parametrize("route", ["classify", "evaluate", "--model"])
@pytest.mark.parametrize("is_later", [True, False])
@pytest.mark.parametrize("flags", ["--group who --time c0", "--time c0"], ids=["explicit", "panel"])
def test_training_groups_are_allowed_in_later_test_rows(fecli, route, is_later, flags):
    frame = make_dependent_noise("plain", 0)
    frame.insert(0, "c0", pd.date_range("2020-01-01", periods=len(frame)))
    is_test = np.arange(len(frame)) >= 240 if is_later else np.arange(len(frame)) % 3 == 0
    frame[~is_test].to_csv("train.csv", index=False)
    frame[is_test].to_csv("test.csv", index=False)
    run_gate(fecli, route, flags, 0 if is_later else 3)
