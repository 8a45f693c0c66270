"""Partitioned datasets: the files in a directory, or those that match a glob pattern, which form one table."""

import glob
import os
import re
from pathlib import Path
from urllib.parse import unquote

from fecli.errors import DataError
from fecli.io.compression import strip_compression_suffix
from fecli.messages import format_list

SIDECAR_SUFFIX = "-metadata.json"
"""Appended to a table's file name to name its metadata file, as the W3C recommends for CSV."""
_FORMAT_BY_EXTENSION = {
    ".csv": "CSV",
    ".tsv": "CSV",
    ".parquet": "Parquet",
    ".pq": "Parquet",
    ".json": "JSON",
    ".jsonl": "JSON",
    ".ndjson": "JSON",
}
_TRANSACTION_LOG_PATTERNS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
"""Glob patterns that identify table formats whose data files still contain deleted rows."""
_HIVE_MISSING_VALUE = "__HIVE_DEFAULT_PARTITION__"

type PartitionValues = dict[str, str | None]
"""Values that all rows of one file share, by column name. None is a missing value."""


def is_glob_pattern(name: str) -> bool:
    """Return whether `name` contains a wildcard and is not the literal name of an existing path."""
    return not os.path.lexists(name) and any(wildcard in name for wildcard in "*?[")


def list_partition_files(location: str) -> list[Path]:
    """List the data files in the directory or glob pattern `location`, in natural order of their paths.

    Raises DataError if there are none, if one is a dangling link, if their formats differ, or if they belong to a table
    with a transaction log, as in Delta Lake.
    """
    if is_glob_pattern(location):
        entries = list(map(Path, glob.glob(location, recursive=True)))
    else:
        depth = len(Path(location).parts)
        entries = [path for path in Path(location).rglob("*") if _is_table_entry(path, path.parts[depth:])]
    entries.sort(key=_compute_natural_sort_key)
    paths = [path for path in entries if not path.name.endswith(SIDECAR_SUFFIX) and not path.is_dir()]
    if dangling_link := next((path for path in paths if not path.exists()), None):
        raise DataError(f"{dangling_link} is a dangling link, so {location} is incomplete. Restore or remove it.")
    paths = [path for path in paths if path.is_file() and (is_glob_pattern(location) or _get_file_format(path))]
    for directory in {Path(location), *(path.parent for path in paths)}:
        for pattern, table_format in _TRANSACTION_LOG_PATTERNS.items():
            if any(directory.glob(pattern)):
                raise DataError(
                    f"{location} is a {table_format} table, whose files also contain deleted rows. Export it first."
                )
    if not paths:
        if is_glob_pattern(location):
            raise DataError(f"{location} matches no file.")
        raise DataError(f"{location} is a directory with no CSV, Parquet or JSON Lines file.")
    example_by_format = {_get_file_format(path): path.name for path in paths}
    if len(example_by_format) > 1:
        raise DataError(
            f"{location} has files of several formats, such as {format_list(example_by_format.values())}. "
            "Select one format with a quoted glob pattern."
        )
    return paths


def _compute_natural_sort_key(path: Path) -> list[tuple[list[str | int], str]]:
    """Return a sort key for `path` that compares digit sequences as integers, so that month=2 precedes month=10."""
    return [
        ([int(token) if index % 2 else token for index, token in enumerate(re.split(r"([0-9]+)", part))], part)
        for part in path.parts
    ]


def _get_file_format(path: Path) -> str | None:
    """Return "CSV", "Parquet" or "JSON" according to the file extension, or None for any other extension."""
    return _FORMAT_BY_EXTENSION.get(strip_compression_suffix(path).suffix.lower())


def _is_table_entry(path: Path, relative_parts: tuple[str, ...]) -> bool:
    """Return whether `path` belongs to the table, given the components of its path below the dataset directory.

    It must have a CSV, TSV, Parquet or JSON extension or a partition's name such as month=05, and no hidden path
    component such as .cache or _temporary.
    """
    is_hidden = any(part.startswith((".", "_")) and "=" not in part for part in relative_parts)
    return not is_hidden and (_get_file_format(path) is not None or "=" in path.name)


def parse_partition_values(path: Path, location: str) -> PartitionValues:
    """Parse the Hive-style partition directories in `path`: data/month=05/a.csv gives {"month": "05"}.

    `location` is the directory or glob pattern under which `path` was found. Hive's null marker becomes None.
    """
    directories = path.parts[0 if is_glob_pattern(location) else len(Path(location).parts) : -1]
    pairs = (unquote(directory).partition("=") for directory in directories)
    return {key: None if value == _HIVE_MISSING_VALUE else value for key, equals, value in pairs if key and equals}
