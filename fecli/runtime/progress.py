"""Progress reporting for long operations. The CLI registers a listener; the Python API has none."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

_MIN_FRACTION_FOR_ESTIMATE = 0.02


@dataclass
class ProgressStage:
    """One named phase of a command, such as "Reading", and how much of it is complete."""

    name: str
    completed_fraction: float = 0.0
    start_time: float = field(default_factory=time.monotonic)

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self.start_time

    @property
    def remaining_seconds(self) -> float | None:
        """The estimated time left, extrapolated from the average rate so far, or None if less than 2% is complete."""
        if self.completed_fraction < _MIN_FRACTION_FOR_ESTIMATE:
            return None
        return self.elapsed_seconds * (1 - self.completed_fraction) / self.completed_fraction


class ProgressListener:
    """Base class of progress displays, which follow one stage at a time."""

    stage: ProgressStage | None = None

    def on_stage_change(self) -> None:
        """Redraw the progress display after `self.stage`, the current operation, starts, advances or ends (is None)."""


_listeners: list[ProgressListener] = []


@contextmanager
def register_listener(listener: ProgressListener) -> Iterator[None]:
    """Send progress updates to `listener` inside the `with` block."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.pop()
        listener.stage = None
        listener.on_stage_change()


@contextmanager
def track_stage(name: str) -> Iterator[Callable[[float], None]]:
    """Show the progress of the operation `name` during the `with` block, and yield a callback that updates it.

    The callback takes the completed fraction (0 to 1). It does nothing if there is no progress display, or if another
    operation is already being shown.
    """
    if not _listeners or _listeners[-1].stage is not None:
        yield lambda completed_fraction: None
        return
    listener = _listeners[-1]
    stage = listener.stage = ProgressStage(name)

    def report_progress(completed_fraction: float) -> None:
        stage.completed_fraction = min(completed_fraction, 1)
        listener.on_stage_change()

    try:
        yield report_progress
    finally:
        listener.stage = None
        listener.on_stage_change()
