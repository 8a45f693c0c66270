"""Tune glibc's memory allocator. With any other C library, these functions do nothing."""

import sys
from contextlib import suppress
lazy import ctypes

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_MMAP_THRESHOLD_BYTES = 32 << 20
_TRIM_THRESHOLD_BYTES = 64 << 20


def _set_malloc_parameter(parameter: int, value: int) -> None:
    """Call `mallopt(parameter, value)` if the C library has that function."""
    if sys.platform == "linux":
        with suppress(AttributeError):
            ctypes.CDLL(None).mallopt(parameter, value)


def limit_malloc_arenas() -> None:
    """Make all threads share one arena, so that malloc reserves no address space per thread."""
    _set_malloc_parameter(_M_ARENA_MAX, 1)


def retain_freed_memory() -> None:
    """Make malloc reuse freed blocks of up to 32 MiB, which avoids page faults for each temporary array."""
    _set_malloc_parameter(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)
    _set_malloc_parameter(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)
