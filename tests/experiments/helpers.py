"""Sweep commands, and helpers to run them in a subprocess."""

import subprocess
import time

from tests.helpers import COMMAND

SWEEP_COMMAND = "sweep glass haberman --size 50%,100% --fe pca,par --runs 3 --trials trials.csv"
LONG_SWEEP_COMMAND = "sweep vehicle --fe npar --runs 60 --trials trials.csv"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def start_command(arguments, working_directory, trials_name="trials.csv"):
    """Start fecli in a new process group, and return the process once `trials_name` is not empty."""
    process = subprocess.Popen(
        [*COMMAND, *arguments.split()],
        cwd=working_directory,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    wait_until(
        lambda: (working_directory / trials_name).exists() and (working_directory / trials_name).stat().st_size > 0
    )
    return process
