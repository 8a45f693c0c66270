import re

from fecli.cli import stderr


def test_progress_is_logged_when_stderr_is_not_a_terminal(fecli, monkeypatch):
    monkeypatch.setattr(stderr, "_FIRST_LOG_INTERVAL_SECONDS", 0.02)
    assert re.search(r"Running: \d+% done, about \d+ seconds? left", fecli("sweep vehicle --runs 20 --jobs 1").err)
