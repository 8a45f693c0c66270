"""Reduce a labeled table in rows and columns, and measure the effect on prediction quality."""

import os

# Lazy, so that the CLI starts without importing NumPy.
lazy from fecli.api import (
    classify,
    compare,
    evaluate,
    export,
    extract,
    load,
    load_model,
    predict,
    recommend,
    sample,
    sweep,
    sweep_alpha,
)

# OpenMP reads these variables when it is loaded. Busy-waiting threads make two processes on one machine 40 times
# slower. A very short spin still saves a single process from waking its threads at every step.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("GOMP_SPINCOUNT", "2000")

__version__ = "0.5.0"
__all__ = [
    "classify",
    "compare",
    "evaluate",
    "export",
    "extract",
    "load",
    "load_model",
    "predict",
    "recommend",
    "sample",
    "sweep",
    "sweep_alpha",
]
