from pathlib import Path

from fecli.experiments.plan import run_split_task
from tests.experiments.helpers import SWEEP_COMMAND


def test_resume_executes_only_missing_runs(fecli, monkeypatch):
    fecli(SWEEP_COMMAND)
    Path("trials.csv").write_text("".join(Path("trials.csv").read_text().splitlines(keepends=True)[:-5]))
    run_indices = []

    def record_and_run(dataset, plan, run_index):
        run_indices.append(run_index)
        return run_split_task(dataset, plan, run_index)

    monkeypatch.setattr("fecli.experiments.execute.run_split_task", record_and_run)
    fecli(SWEEP_COMMAND, "--resume --jobs 1")
    assert run_indices == [1, 2]
