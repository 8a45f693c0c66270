"""Cloning, seeding and error reporting shared by the adapters for third-party estimators."""

import inspect
import random
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
lazy from sklearn import config_context
lazy from sklearn.base import clone
lazy from sklearn.utils.metadata_routing import get_routing_for_object, process_routing

from fecli.errors import MethodError, UsageError
from fecli.method import Method

_PACKAGE_PATH = __file__.removesuffix("base.py")
_global_rng_lock = threading.RLock()


@dataclass(frozen=True)
class EstimatorAdapter(Method):
    """A third-party estimator used as a fecli method."""

    display_name: str
    """The name in results and error messages."""
    base_estimator: Any = field(compare=False, repr=False)
    """Never fitted itself: each fit uses a clone."""

    is_third_party = True
    required_module = "sklearn.base"
    required_methods: ClassVar[tuple[str, ...]]
    """The methods that the estimator must have. The first is the one that fits it."""

    def __post_init__(self) -> None:
        """Raise `UsageError` if the estimator lacks one of `required_methods`."""
        if missing_methods := [name for name in self.required_methods if not hasattr(self.base_estimator, name)]:
            raise UsageError(f"{type(self.base_estimator).__name__} has no method {' or '.join(missing_methods)}.")

    @property
    def type_key(self) -> object:
        """A hashable key for comparing method types: the wrapped estimator's display name, with its parameters.

        Two adapters count as the same type of method only if their display names are equal.
        """
        return self.display_name

    @property
    def non_default_hyperparameters(self) -> dict[str, Any]:
        """Always empty, because `display_name` already includes the estimator's hyperparameters."""
        return {}

    @property
    def takes_weights(self) -> bool:  # type: ignore[override]
        """Whether the estimator's fit method accepts sample weights."""
        return self._sample_weight_keyword is not None or self._routes_sample_weight

    @cached_property
    def _routes_sample_weight(self) -> bool:
        """Whether the estimator is a meta-estimator whose metadata requests say which steps get `sample_weight`."""
        if self._sample_weight_keyword == "sample_weight":
            return False
        method_name = self.required_methods[0]
        # scikit-learn raises these errors if a request is unset, or if an estimator does not support routing.
        with (
            config_context(enable_metadata_routing=True),
            suppress(AttributeError, NotImplementedError, TypeError, ValueError),
        ):
            process_routing(self.base_estimator, method_name, sample_weight=np.ones(1))
            return bool(get_routing_for_object(self.base_estimator).consumes(method_name, ["sample_weight"]))
        return False

    @property
    def _sample_weight_keyword(self) -> str | None:
        """The name of the fit argument for sample weights, or None if the estimator has none.

        It is "sample_weight" or, for a scikit-learn `Pipeline`, "<last step>__sample_weight".
        """
        step_name, last_step = (getattr(self.base_estimator, "steps", None) or [("", self.base_estimator)])[-1]
        has_keyword = "sample_weight" in inspect.signature(getattr(last_step, self.required_methods[0])).parameters
        return f"{step_name}__sample_weight".lstrip("_") if has_keyword else None

    def call_fit_method(self, estimator: Any, X: Any, y: Any, weights: Any) -> Any:
        """Call the fit method of `estimator` with a copy of `weights`, unless they are None, and return its result.

        Weights follow the estimator's metadata requests if it has a complete set, and otherwise go to its last step.
        scikit-learn's global setting is not used, because worker threads and processes do not inherit it.
        """
        fit_method = getattr(estimator, self.required_methods[0])
        if weights is None:
            return fit_method(X, y)
        keyword = "sample_weight" if self._routes_sample_weight else str(self._sample_weight_keyword)
        with config_context(enable_metadata_routing=self._routes_sample_weight):
            return fit_method(X, y, **{keyword: weights.copy()})

    def clone_estimator(self, seed: int, **overrides: Any) -> Any:
        """Return an unfitted copy of the estimator, with `overrides` set and `seed` in each unset `random_state`."""
        estimator = clone(self.base_estimator, safe=False)
        package = type(estimator).__module__.partition(".")[0]
        for name, value in get_estimator_params(estimator).items():
            if value is None and name.rpartition("__")[2] == "random_state":
                overrides[name] = seed % (1 << 32)
            if value is None and name == "n_jobs" and package != "sklearn":  # None would use all cores in each worker
                overrides[name] = 1
            if name.endswith("decision_function_shape"):  # probabilities need one margin per class
                overrides[name] = "ovr"
        if package == "lightgbm" and "verbose" not in get_estimator_params(estimator):
            overrides["verbose"] = -1
        if hasattr(estimator, "set_params"):
            return estimator.set_params(**overrides)
        vars(estimator).update(overrides)
        return estimator

    @contextmanager
    def enter_fit_context(self, seed: int) -> Iterator[None]:
        """Make a fit inside the `with` block reproducible, and convert its exceptions to `MethodError`.

        An estimator without a `random_state` may use the global Python and NumPy generators. For such an estimator,
        those are locked and seeded with `seed`, and their states are restored on exit.
        """
        if any(name.endswith("random_state") for name in get_estimator_params(self.base_estimator)):
            with self.wrap_errors():
                yield
            return
        with _global_rng_lock, self.wrap_errors():
            python_state = random.getstate()
            numpy_state = np.random.get_state()  # noqa: NPY002
            random.seed(seed)
            np.random.seed(seed % (1 << 32))  # noqa: NPY002
            try:
                yield
            finally:
                random.setstate(python_state)
                np.random.set_state(numpy_state)  # noqa: NPY002

    @contextmanager
    def wrap_errors(self) -> Iterator[None]:
        """Convert an exception or `sys.exit` in the `with` block to a `MethodError` that names the estimator.

        `MemoryError`, and the `SystemExit` that fecli's signal handler raises, propagate unchanged.
        """
        try:
            yield
        except MemoryError:
            raise
        except SystemExit as error:
            if traceback.extract_tb(error.__traceback__)[-1].filename.endswith("signals.py"):
                raise
            raise MethodError(f"{self.display_name} failed: it called sys.exit({error.code!r}).") from None
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            location = "" if frame.filename.startswith(_PACKAGE_PATH) else f" in {frame.filename}, line {frame.lineno}"
            reason = " ".join(str(error).split()).rstrip(".")
            raise MethodError(f"{self.display_name} failed{location}: {type(error).__name__}: {reason}.") from error


def get_estimator_params(estimator: Any) -> dict[str, Any]:
    """Return `estimator.get_params()`, or the estimator's instance attributes if it has no such method."""
    return dict(estimator.get_params() if hasattr(estimator, "get_params") else vars(estimator))
