"""Import LightGBM on first use, and limit its OpenMP threads."""

import ctypes
import sys
import tempfile
import threading
from contextlib import AbstractContextManager
from functools import cache
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

from fecli.errors import DataError
from fecli.runtime.limits import RuntimeFlags

_OPENMP_LIBRARY_NAME = "libgomp.so.1"
_OPTIONAL_PACKAGES = ("sklearn", "pandas", "matplotlib", "dask", "lightgbm.dask")


@cache
def import_lightgbm() -> Any:
    """Import the `lightgbm` module, using scikit-learn's OpenMP runtime if the system has none."""
    with tempfile.TemporaryDirectory() as directory:
        try:
            return _import_package()
        except OSError as error:
            if _OPENMP_LIBRARY_NAME not in str(error) or not load_sklearn_openmp(Path(directory)):
                raise DataError(
                    f"LightGBM cannot be loaded ({error}). "
                    "Install OpenMP: `brew install libomp` on macOS, or the package libgomp1 on Linux."
                ) from None
            return _import_package()


def _import_package() -> Any:
    """Import `lightgbm` without its optional dependencies, unless third-party code may need their features.

    They take over a second, and serve only its scikit-learn estimators and data frame input.
    """
    if not RuntimeFlags.runs_only_builtin_methods:
        return import_module("lightgbm")
    blocker = _ImportBlocker(threading.get_ident())
    sys.meta_path.insert(0, blocker)
    try:
        return import_module("lightgbm")
    finally:
        sys.meta_path.remove(blocker)


class _ImportBlocker(MetaPathFinder):
    """Raises ModuleNotFoundError when one thread imports one of `_OPTIONAL_PACKAGES` that is not loaded yet."""

    def __init__(self, thread_id: int) -> None:
        self._thread_id = thread_id

    def find_spec(self, name: str, *_: object) -> None:
        """Reject the module `name` if it is optional, and otherwise leave it to the other finders."""
        if name in _OPTIONAL_PACKAGES and threading.get_ident() == self._thread_id:
            raise ModuleNotFoundError(name=name)


def limit_openmp_threads(thread_count: int) -> AbstractContextManager[Any]:
    """Return a context manager that limits the calling thread to `thread_count` OpenMP threads.

    LightGBM's `num_threads` parameter is process-wide, so two concurrent fits would race on it.
    """
    limiter: AbstractContextManager[Any] = _get_openmp_controller().limit(limits=thread_count)
    return limiter


@cache
def _get_openmp_controller() -> Any:
    """Return the threadpoolctl controller of the OpenMP runtime that LightGBM uses."""
    import_lightgbm()  # A controller sees only the libraries that are already loaded.
    return ThreadpoolController().select(user_api="openmp")


def load_sklearn_openmp(directory: Path) -> bool:
    """Load the OpenMP runtime from scikit-learn's wheel under the standard library name; return False if it has none.

    Minimal Linux images lack OpenMP. The wheel's copy has a private name, so a renamed copy is written to `directory`.
    """
    module_spec = find_spec("sklearn")
    site_packages = Path(str(module_spec and module_spec.origin)).parent.parent
    bundled_path = next(site_packages.glob("scikit_learn.libs/libgomp-*"), None)
    if bundled_path is None:
        return False
    padded_name = _OPENMP_LIBRARY_NAME.encode().ljust(len(bundled_path.name), b"\0")
    patched_path = directory / _OPENMP_LIBRARY_NAME
    patched_path.write_bytes(bundled_path.read_bytes().replace(bundled_path.name.encode(), padded_name))
    ctypes.CDLL(str(patched_path))
    return True
