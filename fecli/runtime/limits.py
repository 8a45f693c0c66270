"""Limits on input sizes, and the CPU and memory limits of the machine or container."""

import math
import os
import sys
from functools import cache
from pathlib import Path
lazy import resource

from fecli.errors import DataError, UsageError

MAX_COLUMNS = 1_000_000
MAX_ABSOLUTE_VALUE = 1e100
"""The largest magnitude of a numeric value. Much larger values overflow when they are squared."""
MAX_CLASSES = 10_000
MAX_GRID_SIZE = 100_000
"""The maximum number of pipeline configurations in one grid."""
MAX_TRIALS = 10_000_000
"""The maximum of configurations × runs."""

MAX_LINE_BYTES = 32 << 20
"""The maximum size of one row, including any empty lines before it."""
MAX_COMPRESSION_RATIO = 700
"""Guards against decompression bombs. Real tables have ratios of 3 to 50."""
MAX_UNCHECKED_DECOMPRESSED_BYTES = 128 << 20
"""`MAX_COMPRESSION_RATIO` applies only above this size."""
MIN_ADDRESS_SPACE_BYTES = 1e9
"""The imported libraries reserve most of this before any data is loaded."""

_MIN_FREE_ADDRESS_SPACE_BYTES = 200e6
_MIN_CHECKED_ALLOCATION_BYTES = 1e8
_USABLE_MEMORY_FRACTION = 0.8
CGROUP_DIRECTORY = Path("/sys/fs/cgroup")
_CPU_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
"""The files with the CPU quota and its period, in cgroup versions 2 and 1. No quota is written as max or -1."""


class RuntimeFlags:
    """Process-wide settings."""

    is_cli_process = False
    can_fork = False
    """Whether worker processes may be forked. The CLI sets it, because no other code has run in its process."""
    runs_only_builtin_methods = False
    """Whether no third-party code will run in this process, so that libraries may be imported without their extras."""


def check_grid_size(config_count: int) -> None:
    """Raise UsageError if a grid has more than `MAX_GRID_SIZE` pipeline configurations."""
    if config_count > MAX_GRID_SIZE:
        raise UsageError(
            f"The grid has {config_count:,} configurations, and the limit is {MAX_GRID_SIZE:,}. "
            "Use a larger step or fewer methods."
        )


def check_compression_ratio(file_name: str, compressed_bytes: int, decompressed_bytes: int) -> None:
    """Raise DataError for a possible decompression bomb: a file that expands over 700-fold and to more than 128 MiB."""
    if decompressed_bytes > max(MAX_UNCHECKED_DECOMPRESSED_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes):
        raise DataError(
            f"{file_name} decompresses to over {MAX_COMPRESSION_RATIO} times its size, which is the limit above "
            f"{MAX_UNCHECKED_DECOMPRESSED_BYTES >> 20} MB. If you trust the file, decompress it first."
        )


@cache
def get_cpu_count() -> int:
    """Return the number of cores available to this process, given its CPU affinity and its container's quota."""
    cpu_count = os.process_cpu_count() or 1
    for file_names in _CPU_QUOTA_FILES:
        paths = [CGROUP_DIRECTORY / name for name in file_names]
        fields = [field for path in paths if os.access(path, os.R_OK) for field in path.read_text().split()]
        if len(fields) == 2 and all(map(str.isdigit, fields)):
            quota, period = map(int, fields)
            return min(cpu_count, math.ceil(quota / period))
    return cpu_count


def get_address_space_limit() -> float:
    """Return the `ulimit -v` limit in bytes, or infinity if there is none. Only Linux enforces it."""
    if sys.platform != "linux":
        return math.inf
    limit_bytes = resource.getrlimit(resource.RLIMIT_AS)[0]
    return math.inf if limit_bytes == resource.RLIM_INFINITY else limit_bytes


def require_free_address_space() -> None:
    """Raise DataError if the virtual memory limit (`ulimit -v`) is below 1 GB, or if less than 200 MB of it is free.

    Without this check, polars would abort the process on reaching the limit.
    """
    limit_bytes = get_address_space_limit()
    if limit_bytes == math.inf:
        return
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")
    if limit_bytes - used_bytes < _MIN_FREE_ADDRESS_SPACE_BYTES or limit_bytes < MIN_ADDRESS_SPACE_BYTES:
        raise DataError(
            f"This needs more memory than the {limit_bytes / 1e9:.1f} GB that `ulimit -v` allows. Raise that limit, "
            "take fewer rows with `fecli sample`, or use fewer --jobs."
        )


def get_memory_limit() -> float:
    """Return the smallest of the physical memory, the container's memory limit and `ulimit -v`, in bytes."""
    if not hasattr(os, "sysconf"):
        return math.inf
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), get_address_space_limit()]
    for path in (CGROUP_DIRECTORY / "memory.max", CGROUP_DIRECTORY / "memory" / "memory.limit_in_bytes"):
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdigit():
            sizes.append(int(text))
    return min(size for size in sizes if size > 0)


def require_memory(float_count: float, operation: str, hint: str) -> None:
    """Raise DataError if `float_count` float64 values do not fit in memory.

    The error message starts with `operation` and ends with `hint`, which tells the user what to do.
    """
    required_bytes = 8 * float_count
    if required_bytes < _MIN_CHECKED_ALLOCATION_BYTES:
        return
    limit_bytes = get_memory_limit()
    if required_bytes > _USABLE_MEMORY_FRACTION * limit_bytes:
        raise DataError(
            f"{operation} needs {required_bytes / 1e9:,.1f} GB of memory, and there is {limit_bytes / 1e9:,.1f} GB. "
            f"{hint}"
        )
