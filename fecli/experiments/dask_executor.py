"""Run the tasks of an experiment on a Dask cluster."""

import logging
import pickle
import re
import socket
import sys
import warnings
from asyncio import CancelledError
from collections.abc import Generator, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

lazy import cloudpickle
lazy from distributed import Client

from fecli import __version__
from fecli.adapters.base import EstimatorAdapter
from fecli.data.dataset import Dataset
from fecli.errors import DataError, FecliError, UsageError
from fecli.experiments.plan import ExperimentPlan, SplitResult, SplitTask, run_split_task
from fecli.messages import logger
from fecli.runtime.thread_pool import limit_threads

_CONNECT_TIMEOUT_SECONDS = 3
_POLL_SECONDS = 1
_NO_WORKERS_TIMEOUT_SECONDS = 20
_SCHEDULER_LOST_MESSAGE = "the connection to the scheduler was lost"


def run_on_cluster(
    address: str, datasets: Sequence[Dataset], plan: ExperimentPlan, tasks: Sequence[SplitTask]
) -> Generator[SplitResult]:
    """Evaluate `tasks` on the Dask cluster whose scheduler is at `address`, and yield their scores in order.

    Each task is an (index into `datasets`, train/test split index) pair. `plan` lists the pipelines to fit and score.
    """
    client = _connect_to_scheduler(address)
    try:
        if not client.nthreads():
            logger.warning(f"The scheduler at {address} has no workers yet; waiting for one.")
            client.wait_for_workers(1)
        for future in _submit_tasks(client, datasets, plan, tasks):
            yield _wait_for_result(client, future)
    except FecliError:
        raise
    except (Exception, CancelledError) as error:
        raise DataError(
            f"The cluster at {address} failed: {_summarize_error(error)}. Its scheduler and workers all need fecli "
            f"{__version__} and Dask {version('distributed')}, and the workers need enough memory. "
            "With --trials, --resume continues from here."
        ) from None
    finally:
        with suppress(Exception):
            client.close(timeout=_CONNECT_TIMEOUT_SECONDS)


def _connect_to_scheduler(address: str) -> Any:
    """Return a Dask client for `address`, given as HOST:PORT or as a URL. Fail quickly if it is unreachable."""
    try:
        url = urlsplit(address if "://" in address else f"tcp://{address}")
        host = url.hostname
        port = url.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise UsageError(f"--cluster must be a scheduler's address, such as tcp://HOST:8786, not {address!r}.")
    try:
        # Dask would keep retrying an unreachable address.
        socket.create_connection((host, port), _CONNECT_TIMEOUT_SECONDS).close()
        client_class: Any = Client  # Trigger the lazy import, which sets the levels of Dask's loggers.
        # Silence those loggers, so that a failure is reported once. The client's logger has its own level.
        for logger_name in ("distributed", "distributed.client", "tornado", "asyncio"):
            logging.getLogger(logger_name).setLevel(logging.CRITICAL + 1)
        with warnings.catch_warnings(action="ignore"):  # Version mismatches: any failure names the required versions.
            return client_class(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except ImportError:
        raise UsageError(
            "--cluster needs Dask: install fecli with its extra, as in pip install '.[cluster]'."
        ) from None
    except Exception as error:
        raise DataError(f"Cannot reach a Dask scheduler at {address}: {_summarize_error(error)}.") from None


def _summarize_error(error: BaseException) -> str:
    """Return the first sentence of an error's message, or its type name if it has no message."""
    message = str(getattr(error, "strerror", None) or error).strip()
    if "scheduler-connection-lost" in message:
        return _SCHEDULER_LOST_MESSAGE
    return re.split(r"\.\s|\.$|\n", message)[0] or type(error).__name__


def _submit_tasks(
    client: Any, datasets: Sequence[Dataset], plan: ExperimentPlan, tasks: Sequence[SplitTask]
) -> list[Any]:
    """Submit one Dask task per (dataset index, train/test split index) pair in `tasks`, and return their futures.

    Earlier tasks get higher priority. The datasets and `plan` (the pipelines to evaluate) are uploaded once as tasks,
    not with `client.scatter`, so that Dask can recompute them if a worker is lost.
    """
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        dataset_futures = {
            index: client.submit(pickle.loads, pickle.dumps(datasets[index]), pure=False) for index in dict(tasks)
        }
        plan_future = client.submit(pickle.loads, _serialize_plan(plan), pure=False)
    return [
        client.submit(
            _run_on_worker,
            dataset_futures[index],
            plan_future,
            split_index,
            __version__,
            pure=False,
            priority=-position,
        )
        for position, (index, split_index) in enumerate(tasks)
    ]


def _serialize_plan(plan: ExperimentPlan) -> bytes:
    """Pickle `plan`, including the code of estimators from the working directory, which workers cannot import."""
    adapters = {method for config in plan.configs for method in config.methods if isinstance(method, EstimatorAdapter)}
    for adapter in adapters:
        module = sys.modules[type(adapter.base_estimator).__module__]
        module_path = Path(getattr(module, "__file__", None) or "/").resolve()
        if module_path.is_relative_to(Path.cwd()) and "site-packages" not in module_path.parts:
            cloudpickle.register_pickle_by_value(module)
    return bytes(cloudpickle.dumps(plan))


def _run_on_worker(dataset: Dataset, plan: ExperimentPlan, split_index: int, client_version: str) -> SplitResult:
    """Fit and score the pipelines of `plan` on train/test split `split_index` of `dataset`, on a Dask worker.

    Raise DataError if the worker's fecli version differs from `client_version`.
    """
    if client_version != __version__:
        raise DataError(
            f"A worker has fecli {__version__} and this machine has {client_version}. Install the same version on both."
        )
    with limit_threads(1):
        return run_split_task(dataset, plan, split_index)


def _wait_for_result(client: Any, future: Any) -> SplitResult:
    """Return the result of a Dask future. Raise ConnectionError if the scheduler or all of its workers are lost."""
    seconds_without_workers = 0
    while True:
        with suppress(TimeoutError):
            result: SplitResult = future.result(timeout=_POLL_SECONDS)
            return result
        if client.status != "running":
            raise ConnectionError(_SCHEDULER_LOST_MESSAGE)
        seconds_without_workers = 0 if client.nthreads() else seconds_without_workers + _POLL_SECONDS
        if seconds_without_workers == _POLL_SECONDS:
            logger.warning(
                f"The cluster has lost all its workers; waiting {_NO_WORKERS_TIMEOUT_SECONDS} seconds for one."
            )
        if seconds_without_workers > _NO_WORKERS_TIMEOUT_SECONDS:
            raise ConnectionError("it has lost all its workers")
