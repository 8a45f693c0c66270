import time

import pytest

from fecli.runtime.progress import ProgressStage


def test_remaining_seconds_extrapolates_from_completed_fraction():
    stage = ProgressStage("Reading", completed_fraction=0.25, start_time=time.monotonic() - 100)
    assert stage.remaining_seconds == pytest.approx(300, rel=0.1)
