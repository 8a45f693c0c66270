"""Trials files in earlier format versions can be resumed and compared."""

from pathlib import Path

import pandas as pd

from tests.experiments.helpers import SWEEP_COMMAND
from tests.helpers import ROOT


def test_trials_format_1_can_be_resumed_and_compared(fecli):
    stored_text = (ROOT / "tests/fixtures/formats/trials-1.csv").read_text()
    Path("trials.csv").write_text(stored_text)
    assert "6 of 6 runs are already done" in fecli(SWEEP_COMMAND, "--resume").err
    assert len(fecli("compare trials.csv").rows) == 3 * 6
    assert (
        fecli("compare", stdin=stored_text.replace(",", ";").replace(".", ",")).out == fecli("compare trials.csv").out
    )
    assert "version 9" in fecli("compare", stdin=stored_text.replace(",1\n", ",9\n"), code=1).err


def test_resume_restarts_incomplete_trials_file_with_older_defaults(fecli):
    stored_text = (ROOT / "tests/fixtures/formats/trials-1.csv").read_text()
    Path("trials.csv").write_text("".join(stored_text.splitlines(keepends=True)[:9]))
    assert "done again" in fecli(SWEEP_COMMAND, "--resume").err
    fecli(SWEEP_COMMAND.replace("trials.csv", "fresh.csv"))
    assert Path("trials.csv").read_text() == Path("fresh.csv").read_text()


def test_legacy_flags_reproduce_format_1_scores(fecli):
    formats_directory = ROOT / "tests/fixtures/formats"
    flags = "--fe npar:anchors=all:means=never --scale zscore --indicators all --runs 3 --trials trials.csv"
    fecli("evaluate", formats_directory / "wild-train.csv", flags)
    actual, expected = (pd.read_csv(path) for path in ("trials.csv", formats_directory / "trials-1-evaluate.csv"))
    pd.testing.assert_frame_equal(actual[["features", "accuracy"]], expected[["features", "accuracy"]])


def test_trials_format_2_can_be_resumed_and_compared(fecli):
    stored_path = ROOT / "tests/fixtures/formats/trials-2.csv"
    Path("trials.csv").write_bytes(stored_path.read_bytes())
    assert "6 of 6 runs are already done" in fecli(SWEEP_COMMAND, "--resume").err
    assert len(fecli("compare", stored_path).rows) == 3 * 6


def test_trials_format_3_is_resumed_only_with_its_test_windows(fecli):
    formats_directory = ROOT / "tests/fixtures/formats"
    Path("trials.csv").write_bytes((formats_directory / "trials-3-time.csv").read_bytes())
    command = "evaluate", formats_directory / "dated.csv", "--time day --runs 3 --trials trials.csv --resume"
    assert "3 of 3 runs are already done" in fecli(*command).err
    assert "other test windows" in fecli(*command, "--holdout 20%", code=1).err


def test_trials_format_4_can_be_resumed_and_compared(fecli):
    stored_path = ROOT / "tests/fixtures/formats/trials-4.csv"
    Path("trials.csv").write_bytes(stored_path.read_bytes())
    assert "6 of 6 runs are already done" in fecli(SWEEP_COMMAND, "--resume").err
    assert len(fecli("compare", stored_path).rows) == 3 * 6
