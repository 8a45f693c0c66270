"""Parallel map in worker processes, for work that is dominated by Python code and so gains little from threads.

A forked worker starts immediately, but hangs or crashes in any library whose threads had started before the fork. So
only the CLI forks, and only for built-in methods. Otherwise loky spawns the workers, and reuses them for the next job.
"""

import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

lazy import cloudpickle
lazy import loky

from fecli.errors import DataError
from fecli.runtime import limits
from fecli.runtime.thread_pool import iter_future_results, limit_threads

_MAX_PENDING_ITEMS_PER_WORKER = 16
_MIN_SPAWN_JOB_SECONDS = 3.0
"""Spawned workers take a second or more to start, which a shorter job would not recover."""
_IDLE_TIMEOUT_SECONDS = 60
_PARENT_POLL_SECONDS = 0.1


def map_in_processes[T, R](
    function: Callable[[T], R], items: Sequence[T], worker_count: int, *, is_fork_safe: bool, estimated_seconds: float
) -> Generator[R]:
    """Yield `function(item)` for each item, in order, using up to `worker_count` processes.

    Workers are forked if the platform allows it and `is_fork_safe` (`function` calls no third-party estimator), and are
    spawned otherwise. The items are processed serially in this process if spawning is needed and `estimated_seconds`,
    the total serial time, is under 3, or if the caller is not the main thread of the main process.
    """
    is_main_thread = threading.current_thread() is threading.main_thread() and not multiprocessing.parent_process()
    can_fork = limits.RuntimeFlags.can_fork and is_fork_safe
    if worker_count < 2 or not is_main_thread or (not can_fork and estimated_seconds < _MIN_SPAWN_JOB_SECONDS):
        yield from map(function, items)
        return
    start_workers = _fork_workers if can_fork else _spawn_workers
    with start_workers(function, worker_count) as submit:

        def submit_item(item: T) -> Future[R]:
            # The first submission starts the workers, and Python warns about a fork in a process that has threads.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                return submit(item)

        try:
            yield from iter_future_results(map(submit_item, items), _MAX_PENDING_ITEMS_PER_WORKER * worker_count)
        except BrokenExecutor:
            raise DataError("A worker process was killed, perhaps for lack of memory. Try fewer --jobs.") from None


@contextmanager
def _fork_workers(function: Callable[[Any], Any], worker_count: int) -> Iterator[Callable[[Any], Future[Any]]]:
    """Yield a function that submits one item to forked workers, and kill the workers on exit.

    The workers inherit `function` and its data, so neither is pickled.
    """
    pool = ProcessPoolExecutor(
        worker_count, multiprocessing.get_context("fork"), _initialize_worker, (os.getpid(), function)
    )
    try:
        yield lambda item: pool.submit(_run_in_forked_worker, item)
    finally:
        for worker in multiprocessing.active_children():
            worker.kill()
        pool.shutdown()


@contextmanager
def _spawn_workers(function: Callable[[Any], Any], worker_count: int) -> Iterator[Callable[[Any], Future[Any]]]:
    """Yield a function that submits one item to loky's reusable workers, which are killed only after an error.

    `function` and its data are pickled to a temporary file, which each worker reads once.
    """
    environment = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
    pool = loky.get_reusable_executor(
        worker_count,
        timeout=_IDLE_TIMEOUT_SECONDS,
        initializer=_initialize_worker,
        initargs=(os.getpid(),),
        env=environment,
    )
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        function_path = os.path.join(directory, "function.pickle")
        with open(function_path, "wb") as file:  # Closed first, since Windows locks an open temporary file.
            cloudpickle.dump(function, file)
        try:
            yield partial(pool.submit, _run_in_spawned_worker, function_path, tuple(sys.path))
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise


_inherited_function: Any = None
"""In a forked worker, the function that it applies to each item."""


def _initialize_worker(parent_pid: int, inherited_function: Callable[[Any], Any] | None = None) -> None:
    """Set up signal handling and output in a new worker process, and make it exit when process `parent_pid` does.

    `inherited_function` is the function that a forked worker applies to each item; a spawned worker has None.
    """
    global _inherited_function
    _inherited_function = inherited_function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C, the parent kills its workers.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.set_wakeup_fd(-1)  # Otherwise the parent would be notified of this process's signals.
    sys.stdout = sys.stderr  # Keep anything that an estimator prints out of the results.
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    """Wait until the parent process has ended, then terminate this process."""
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(0)


def _run_in_forked_worker(item: Any) -> Any:
    """Apply the function that was inherited from the parent process to `item`, on one thread."""
    with limit_threads(1):
        return _inherited_function(item)


def _run_in_spawned_worker(function_path: str, import_paths: Sequence[str], item: Any) -> Any:
    """Apply the function that is pickled at `function_path` to `item`, on one thread, with the parent's `sys.path`."""
    sys.path[:] = import_paths
    with limit_threads(1):
        return _load_pickled_function(function_path)(item)


@lru_cache(1)
def _load_pickled_function(path: str) -> Any:
    with open(path, "rb") as file:
        return pickle.load(file)
