import fcntl
from pathlib import Path

import pytest

from tests.experiments.helpers import LONG_SWEEP_COMMAND, SWEEP_COMMAND, start_command


@pytest.mark.parametrize("command", [SWEEP_COMMAND, "evaluate glass --runs 4 --trials trials.csv --format table"])
def test_resume_from_any_truncation_reproduces_trials_file(fecli, command):
    summary, path = fecli(command).out, Path("trials.csv")
    complete_bytes = path.read_bytes()
    for length in [
        *range(0, len(complete_bytes), len(complete_bytes) // 23),
        len(complete_bytes) - 1,
        len(complete_bytes),
    ]:
        path.write_bytes(complete_bytes[:length])
        assert fecli(command, "--resume --jobs 1").out == summary
        assert path.read_bytes() == complete_bytes


@pytest.mark.parametrize(
    ("old_argument", "new_argument", "cause"),
    [
        ("glass", "liver", "other data"),
        ("haberman", "liver", "other"),
        ("pca,", "", "other settings"),
        ("--runs 3", "--runs 3 --seed 1", "another seed"),
    ],
)
def test_resume_rejects_different_experiment(fecli, old_argument, new_argument, cause):
    fecli(SWEEP_COMMAND)
    original_text = Path("trials.csv").read_text()
    assert cause in fecli(SWEEP_COMMAND.replace(old_argument, new_argument), "--resume", code=1).err
    assert Path("trials.csv").read_text() == original_text


def test_sigkill_stops_workers_preserves_existing_file_and_allows_resume(fecli, tmp_path):
    (tmp_path / "trials.csv").write_text("old")
    process = start_command(LONG_SWEEP_COMMAND, tmp_path, "trials.csv.partial")
    process.kill()
    process.communicate(timeout=20)  # Returns only after every worker has closed the pipes.
    assert (tmp_path / "trials.csv").read_text() == "old"
    assert (
        fecli(LONG_SWEEP_COMMAND, "--resume").out == fecli(LONG_SWEEP_COMMAND.replace("trials.csv", "complete.csv")).out
    )
    assert (tmp_path / "trials.csv").read_bytes() == (tmp_path / "complete.csv").read_bytes()


def test_locked_trials_file_is_rejected(fecli):
    with open("trials.csv", "w") as locked_file:
        fcntl.flock(locked_file, fcntl.LOCK_EX)
        assert "Another run" in fecli("evaluate glass --trials trials.csv", code=1).err
    fecli("evaluate glass --runs 2 --trials trials.csv")


@pytest.mark.parametrize(
    "flags",
    [
        "--holdout 20%",
        "--time b",
        "--group shop",
        "--ignore b",
        "--weight b",
        "--positive no",
        "--scale none",
        "--indicators 2",
        "--noise 0.1",
        "--label-noise 0.1",
        "--threshold 0.3",
        "--metric auc",
        "--min f1=0",
        "--rows 30",
        "--fe pca",
        "--classifier nb:prior=equal",
    ],
)
def test_resume_rejects_each_option_that_changes_results(fecli, flags):
    lines = [f"{day},s{day // 3},{day * 7 % 11},{day * 5 % 13},{'no' if day % 3 else 'yes'}" for day in range(90)]
    Path("table.csv").write_text("\n".join(["day,shop,a,b,class", *lines]))
    command = "evaluate table.csv --runs 3 --trials trials.csv --resume --jobs 1"
    fecli(command, "--time day --group none")
    defaults = [default for default in ("--time day", "--group none") if default.split()[0] not in flags]
    assert "Cannot resume" in fecli(command, *defaults, flags, code=1).err
