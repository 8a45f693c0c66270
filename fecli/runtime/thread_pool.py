"""Parallel map in threads, and computation in batches of rows.

BLAS is limited to one thread and batch sizes never depend on the thread count, so floating-point sums are always
added in the same order and `--jobs` cannot change a result.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from fecli.runtime import limits

MAX_BATCH_ELEMENTS = 1 << 18
_INTERRUPT_POLL_SECONDS = 0.2
_thread_state = threading.local()


def get_thread_count() -> int:
    """Return the number of threads that the caller may start. It is 1 inside a worker, so pools never nest."""
    max_threads: int | None = getattr(_thread_state, "max_threads", 1)
    return 1 if max_threads == 1 else min(max_threads or limits.get_cpu_count(), limits.get_cpu_count())


class _BlasThreadLimiter:
    """A context manager that limits BLAS to one thread. The limit is process-wide, so it is reference-counted."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reference_count = 0
        self._active_limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            self._active_limit = self._active_limit or _get_blas_controller().limit(limits=1)
            self._reference_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if not self._reference_count:
                self._active_limit.restore_original_limits()
                self._active_limit = None


@cache
def _get_blas_controller() -> Any:
    """Return the threadpoolctl controller that sets the thread count of the loaded BLAS libraries."""
    return ThreadpoolController().select(user_api="blas")


_blas_thread_limiter = _BlasThreadLimiter()


@contextmanager
def limit_threads(max_threads: int | None) -> Iterator[None]:
    """Let the `with` block use `max_threads` threads, or all available cores if it is None. BLAS uses one thread."""
    previous_max_threads = getattr(_thread_state, "max_threads", 1)
    _thread_state.max_threads = max_threads
    try:
        with _blas_thread_limiter:
            yield
    finally:
        _thread_state.max_threads = previous_max_threads


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T], is_lookahead: bool = False) -> Iterator[R]:
    """Yield `function(item)` for each item, in order, computing a few items ahead in a thread pool.

    With `is_lookahead`, one thread computes just the next item, for a caller that has as much work per item itself.
    Errors are raised in order too: one from iterating over `items` follows the results of all earlier items.
    """
    iteration_errors: list[Exception] = []

    def iter_until_error() -> Iterator[T]:
        try:
            yield from items
        except Exception as error:
            iteration_errors.append(error)

    remaining_items = iter_until_error()
    first_items = list(islice(remaining_items, 2))
    thread_count = get_thread_count() if len(first_items) > 1 else 1
    if thread_count == 1:
        yield from map(function, chain(first_items, remaining_items))
    else:
        pool = ThreadPoolExecutor(1 if is_lookahead else thread_count)
        try:
            futures = (pool.submit(function, item) for item in chain(first_items, remaining_items))
            yield from iter_future_results(futures, 1 if is_lookahead else thread_count + 1)
        finally:
            pool.shutdown(cancel_futures=True)
    if iteration_errors:
        raise iteration_errors[0]


def iter_future_results[R](futures: Iterator[Future[R]], max_pending: int) -> Iterator[R]:
    """Yield the results of lazily submitted `futures` in order, submitting `max_pending` ahead of the consumer."""
    pending = deque(islice(futures, max_pending))
    while pending:
        pending.extend(islice(futures, 1))
        while not pending[0].done():
            # Once polars is loaded, Ctrl-C does not interrupt a wait that has no timeout.
            wait([pending[0]], timeout=_INTERRUPT_POLL_SECONDS)
        yield pending.popleft().result()


def map_with_shared_cores[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Apply `function` to a few items concurrently, and divide the cores evenly among the calls.

    Unlike in `map_in_threads`, each call may start threads of its own. Put the slowest items first.
    """
    thread_count = min(len(items), get_thread_count())
    if thread_count < 2:
        return list(map(function, items))
    threads_per_item = get_thread_count() // thread_count

    def process_item(item: T) -> R:
        with limit_threads(threads_per_item):
            return function(item)

    with ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(process_item, items))


def create_batch_slices(row_count: int, column_count: int, min_batch_rows: int = 1) -> list[slice]:
    """Return consecutive slices that split `row_count` rows into batches that fit in the CPU cache.

    A batch has at most `MAX_BATCH_ELEMENTS` (2**18) / `column_count` rows, or `min_batch_rows` if that is larger.
    """
    batch_size = max(min_batch_rows, MAX_BATCH_ELEMENTS // max(column_count, 1))
    return [slice(start, min(start + batch_size, row_count)) for start in range(0, max(row_count, 1), batch_size)]


def sum_batches(
    function: Callable[[slice], NDArray[np.floating[Any]]], row_count: int, column_count: int, min_batch_rows: int = 1
) -> NDArray[np.floating[Any]]:
    """Call `function` in threads on consecutive slices of `row_count` rows, and sum the resulting arrays in order.

    Slices are sized so that `column_count` columns fit in the CPU cache, but to at least `min_batch_rows` rows.
    """
    if row_count * column_count <= MAX_BATCH_ELEMENTS:
        return function(slice(0, row_count))
    partial_sums = map_in_threads(function, create_batch_slices(row_count, column_count, min_batch_rows))
    return sum(partial_sums, next(partial_sums))


def stack_batches[S: np.generic](
    function: Callable[[slice], NDArray[S]], row_count: int, column_count: int, min_batch_rows: int = 1
) -> NDArray[S]:
    """Call `function` in threads on consecutive slices of `row_count` rows, and concatenate the results by row.

    Slices are sized so that `column_count` columns fit in the CPU cache, but to at least `min_batch_rows` rows. Results
    are written into a preallocated array, so they are never in memory twice.
    """
    if row_count <= min_batch_rows or row_count * column_count <= MAX_BATCH_ELEMENTS:
        return function(slice(0, row_count))
    batches = create_batch_slices(row_count, column_count, min_batch_rows)
    first_result = function(batches[0])
    output = np.empty((row_count, *first_result.shape[1:]), first_result.dtype)
    output[batches[0]] = first_result

    def fill_batch(batch: slice) -> None:
        output[batch] = function(batch)

    list(map_in_threads(fill_batch, batches[1:]))
    return output
