"""Conversion from a dotted import path to an estimator, and from an estimator to its name in results."""

import ast
import inspect
import os
import sys
import zlib
from importlib import import_module
from typing import Any

from fecli.adapters.base import get_estimator_params
from fecli.errors import UsageError
from fecli.messages import format_suggestion, quote_value

_CASE_INSENSITIVE_LITERALS = {"true": True, "false": False, "none": None}


def build_estimator(import_path: str, raw_params: dict[str, str]) -> Any:
    """Import the class at `import_path` ("module.Class") and instantiate it with `raw_params` parsed as literals.

    The working directory is added to `sys.path`. Importing executes code, so `import_path` must come from a
    command-line option or function argument, never from a file.
    """
    module_name, _, class_name = import_path.rpartition(".")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        module = import_module(module_name)
    except Exception as error:
        raise UsageError(f"cannot import {quote_value(module_name)}: {type(error).__name__}: {error}.") from error
    estimator_class = getattr(module, class_name, None)
    if not isinstance(estimator_class, type):
        class_names = [name for name, value in vars(module).items() if isinstance(value, type)]
        raise UsageError(
            f"{module_name} has no class {quote_value(class_name)}. {format_suggestion(class_name, class_names)}"
        )
    try:
        return estimator_class(**{name: _parse_literal(text) for name, text in raw_params.items()})
    except Exception as error:
        raise UsageError(f"{type(error).__name__}: {error}.") from error


def _parse_literal(text: str) -> Any:
    """Parse `text` as a Python literal, or return it unchanged if it is not one.

    "true", "false" and "none" are case-insensitive.
    """
    key = text.lower()
    try:
        return _CASE_INSENSITIVE_LITERALS[key] if key in _CASE_INSENSITIVE_LITERALS else ast.literal_eval(text)
    except ValueError, SyntaxError, TypeError:
        return text


def format_estimator_name(estimator: Any) -> str:
    """Return the estimator's import path and non-default parameters, as in `sklearn.svm.SVC:C=10`.

    For a scikit-learn `Pipeline`, the step classes follow in parentheses. If a non-default parameter is not a scalar,
    `#` and a checksum of all parameters are appended, so that different configurations get different names.
    """
    estimator_class = type(estimator)
    module_parts = [part for part in estimator_class.__module__.split(".") if not part.startswith("_")]
    if len(module_parts) > 1 and hasattr(sys.modules.get(module_parts[0]), estimator_class.__name__):
        module_parts = module_parts[:1]
    defaults = {name: entry.default for name, entry in inspect.signature(estimator_class.__init__).parameters.items()}
    params = get_estimator_params(estimator)
    changed = {
        name: value for name, value in params.items() if "__" not in name and repr(value) != repr(defaults.get(name))
    }
    scalars = [f"{name}={value}" for name, value in changed.items() if isinstance(value, str | int | float | None)]
    import_path = ".".join([*module_parts, estimator_class.__name__])
    step_names = "+".join(type(step).__name__ for _, step in params.get("steps", ()))
    text = ":".join([import_path, *scalars]) + (f"({step_names})" if step_names else "")
    return text if len(scalars) == len(changed) else f"{text}#{zlib.crc32(repr(sorted(params.items())).encode()):08x}"
