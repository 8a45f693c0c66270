import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

import fecli as api
from fecli.runtime import process_pool


def evaluate_accuracy(seed):
    return api.evaluate("glass", runs=4, seed=seed, jobs=2)["accuracy"][0]


def test_workers_start_safely_after_openmp_and_polars_have_run(tmp_path):
    script = (
        "import fecli, polars\n"
        "from fecli.runtime import process_pool\n"
        "from sklearn.neighbors import KNeighborsClassifier\n"
        "assert process_pool._MIN_SPAWN_JOB_SECONDS > 0\n"
        "process_pool._MIN_SPAWN_JOB_SECONDS = 0\n"
        "class PolarsKNN(KNeighborsClassifier):\n"
        "    def fit(self, X, y): return super().fit(polars.DataFrame(X).select(polars.all() * 1).to_numpy(), y)\n"
        "fecli.evaluate('waveform', classifier='boost:rounds=2', runs=1)\n"
        "first = fecli.evaluate('vehicle', classifier=PolarsKNN(), runs=4, jobs=1)\n"
        "assert first.equals(fecli.evaluate('vehicle', classifier=PolarsKNN(), runs=4))\n"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120, cwd=tmp_path)


def test_api_works_in_threads_and_pools_and_preserves_other_child_processes():
    with multiprocessing.get_context("spawn").Pool(1) as pool, ThreadPoolExecutor(3) as threads:
        expected = list(map(evaluate_accuracy, range(3)))
        assert list(threads.map(evaluate_accuracy, range(3))) == expected
        assert pool.apply(evaluate_accuracy, [0]) == expected[0]


@pytest.mark.skipif(sys.platform != "linux", reason="The simulation lists open files in /proc.")
def test_function_file_is_closed_while_workers_read_it(monkeypatch):
    """Windows denies access to a temporary file that its creator still has open."""

    def read_unlocked_file(worker_function, path, import_paths, item):
        assert Path(path).resolve() not in {link.resolve() for link in Path("/proc/self/fd").iterdir()}
        return process_pool._load_pickled_function(path)(item)

    with ThreadPoolExecutor(1) as threads:
        pool = SimpleNamespace(submit=partial(threads.submit, read_unlocked_file), shutdown=lambda kill_workers: None)
        monkeypatch.setattr("loky.get_reusable_executor", lambda *arguments, **keywords: pool)
        results = process_pool.map_in_processes(abs, [-1, -2], 2, is_fork_safe=False, estimated_seconds=60)
        assert list(results) == [1, 2]
