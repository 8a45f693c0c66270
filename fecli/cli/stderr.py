"""Write notes, warnings, errors and progress to standard error."""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn

from fecli.messages import escape_control_characters, format_duration, logger
from fecli.runtime.progress import ProgressListener, ProgressStage, register_listener

_ANSI_STYLES = {"note": "2", "warning": "33", "error": "1;31"}
_FIRST_LOG_INTERVAL_SECONDS = 10.0
_MAX_LOG_INTERVAL_SECONDS = 300.0
_LOG_INTERVAL_GROWTH = 1.5
_BAR_DELAY_SECONDS = 0.3
_BAR_REFRESH_SECONDS = 0.08


def is_interactive() -> bool:
    """Return whether standard error is a terminal that supports color and animation."""
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def print_message(level: str, message: str) -> None:
    """Print `level: message` to standard error, with control characters escaped. `level` is note, warning or error."""
    message = "\n".join(map(escape_control_characters, message.split("\n")))
    use_color = is_interactive() and not os.environ.get("NO_COLOR")
    print(f"\x1b[{_ANSI_STYLES[level]}m{level}:\x1b[0m" if use_color else f"{level}:", message, file=sys.stderr)


class _StderrHandler(logging.Handler):
    """A logging handler that prints each record as a note or a warning."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print `record` to standard error as a "note" if its level is below WARNING, and otherwise as a "warning"."""
        print_message("note" if record.levelno < logging.WARNING else "warning", record.getMessage())


@contextmanager
def log_to_stderr(quiet: bool) -> Iterator[None]:
    """Print the package's log messages to standard error within the block, or only its warnings if `quiet`."""
    handler = _StderrHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


def _format_remaining_time(stage: ProgressStage) -> str:
    """Format the estimated remaining time of the task `stage`, as in "about 3 minutes left", or "" if it is unknown."""
    return "" if stage.remaining_seconds is None else f"about {format_duration(stage.remaining_seconds)} left"


class _ProgressBar(ProgressListener):
    """A terminal progress bar, shown only for stages that last longer than `_BAR_DELAY_SECONDS`."""

    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._last_refresh_time = 0.0

    def on_stage_change(self) -> None:
        """Show or redraw the progress bar of the current long-running task, or remove the bar if there is no task.

        The bar appears once the task has run for 0.3 seconds, and redraws are rate-limited.
        """
        stage = self.stage
        if stage is None and self._bar is not None:
            self._bar.stop()
            self._bar = None
        if (
            stage is None
            or stage.elapsed_seconds < _BAR_DELAY_SECONDS
            or time.monotonic() - self._last_refresh_time < _BAR_REFRESH_SECONDS
        ):
            return
        self._bar = self._bar or _start_progress_bar(stage.name)
        self._bar.update(
            self._bar.task_ids[0],
            completed=stage.completed_fraction,
            remaining=_format_remaining_time(stage),
            refresh=True,
        )
        self._last_refresh_time = time.monotonic()


def _start_progress_bar(description: str) -> Progress:
    """Display a new progress bar on standard error, with one task whose total is 1."""
    columns = "{task.description}", BarColumn(), TaskProgressColumn(), "{task.fields[remaining]}"
    bar = Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False)
    bar.add_task(description, total=1, remaining="")
    bar.start()
    return bar


def _log_progress_periodically(listener: ProgressListener, stop_event: threading.Event) -> None:
    """Print a progress line at growing intervals until `stop_event` is set, for logs that cannot show a bar."""
    start_time = time.monotonic()
    interval_seconds = _FIRST_LOG_INTERVAL_SECONDS
    while not stop_event.wait(interval_seconds):
        stage = listener.stage
        if stage is None or stage.remaining_seconds is None:
            status = f"{format_duration(time.monotonic() - start_time)} elapsed"
        else:
            status = f"{stage.completed_fraction:.0%} done, {_format_remaining_time(stage)}"
        print_message("note", f"{stage.name if stage else 'Working'}: {status}.")
        interval_seconds = min(_LOG_INTERVAL_GROWTH * interval_seconds, _MAX_LOG_INTERVAL_SECONDS)


@contextmanager
def show_progress(quiet: bool) -> Iterator[None]:
    """Report progress within the block, unless `quiet`: as a bar on a terminal, and otherwise as log lines."""
    listener = _ProgressBar() if is_interactive() and not quiet else ProgressListener()
    stop_event = threading.Event()
    if not quiet and not is_interactive():
        threading.Thread(target=_log_progress_periodically, args=(listener, stop_event), daemon=True).start()
    try:
        with register_listener(listener):
            yield
    finally:
        stop_event.set()
