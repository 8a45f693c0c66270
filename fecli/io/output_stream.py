"""Output destinations: choosing a format, validating paths, and opening standard output or a file."""

import io
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from pathlib import Path
from typing import IO, TextIO
lazy import fcntl

from fecli.errors import DataError, UsageError
from fecli.io.atomic_write import open_atomic
from fecli.io.compression import COMPRESSION_CODECS, strip_compression_suffix
from fecli.io.input_stream import resolve_input_path
from fecli.io.partitions import is_glob_pattern, list_partition_files
from fecli.messages import format_suggestion
from fecli.options.definitions import OutputOptions, format_flag

DATA_FORMATS = ("csv", "tsv", "arff", "parquet", "json", "jsonl")
RESULT_FORMATS = ("table", "csv", "json", "markdown", "html", "latex")
PLOT_FORMATS = ("png", "svg", "pdf")
_FORMAT_BY_EXTENSION = {"md": "markdown", "htm": "html", "pq": "parquet", "tex": "latex", "ndjson": "jsonl"}
"""The extensions that differ from the name of their format."""
_FORMAT_EXTENSION_PATTERN = r"[a-z][a-z0-9]{0,7}|[a-z]{11,}"
"""Matches what may be a format's extension, but not the ending of sample-0.5 or of mktemp's tmp.k3Zp0aQx7B."""
_GENERIC_EXTENSIONS = ("txt", "text", "dat", "data", "tab", "out", "log", "tmp", "bak", "train", "test", "model")
"""Extensions that name no particular format, and so suit any output."""
_FORMAT_BY_FLAG = {"--save": "json", "--loadings": "csv", "--trials": "csv"}
"""The outputs that have only one format."""

_reserved_stdout_stack: list[TextIO | None] = []


def get_result_stdout() -> TextIO | None:
    """Return the stream for a command's results: the original standard output, or None if that is closed.

    It differs from `sys.stdout` while that is redirected to standard error to divert third-party print calls.
    """
    return _reserved_stdout_stack[-1] if _reserved_stdout_stack else sys.stdout


@contextmanager
def reserve_stdout_for_results() -> Iterator[None]:
    """Redirect `sys.stdout` to standard error in the `with` block, and save the original stream for writing results.

    This keeps the print calls of third-party estimators from corrupting the command's output.
    """
    _reserved_stdout_stack.append(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _reserved_stdout_stack.pop()


def is_stdout(path: str | None) -> bool:
    """Return whether the output `path` means standard output: None, "-" or /dev/stdout."""
    return path in (None, "-", "/dev/stdout")


def get_format_extension(path: str | None) -> str:
    """Return the lowercase extension without its dot or a compression suffix: "csv" for data.CSV.gz."""
    return strip_compression_suffix(path or "").suffix[1:].lower()


def resolve_output_format(path: str | None, requested_format: str | None, allowed_formats: Sequence[str]) -> str | None:
    """Choose the output format from --format (`requested_format`), or else from the extension of `path`.

    Returns None if neither names a format. Raises UsageError if the format is not in `allowed_formats`, or if the
    extension names another format.
    """
    if requested_format is not None and requested_format not in allowed_formats:
        raise UsageError(
            f"--format {requested_format} is not available here. {format_suggestion(requested_format, allowed_formats)}"
        )
    extension = get_format_extension(path)
    if extension in _GENERIC_EXTENSIONS or not re.fullmatch(_FORMAT_EXTENSION_PATTERN, extension):
        return requested_format
    named_format = _FORMAT_BY_EXTENSION.get(extension, extension)
    if named_format in allowed_formats and requested_format in (None, named_format):
        return named_format
    if is_special_file(path or "") and named_format not in (*DATA_FORMATS, *RESULT_FORMATS):
        return requested_format
    if requested_format is not None:
        raise UsageError(f"--format {requested_format} contradicts the extension of {path}. Change one of them.")
    raise UsageError(f"Cannot write {path} as {named_format}; this output can be {', '.join(allowed_formats)}.")


def is_special_file(path: str) -> bool:
    """Return whether `path` is a device or a pipe, which is written directly because it cannot be replaced."""
    return path.startswith(("/dev/fd/", "/dev/std", "/proc/")) or (os.path.exists(path) and not os.path.isfile(path))


def is_piped(path: str | None) -> bool:
    """Return whether output to `path` goes to another program, as opposed to a terminal or a file."""
    stdout = get_result_stdout()
    try:
        mode = os.fstat(stdout.fileno()).st_mode if stdout and is_stdout(path) else os.stat(path or "").st_mode
    except OSError:  # an in-memory stream, or a file that does not exist yet
        return is_stdout(path)
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def validate_output_paths(
    output_options: OutputOptions, output_path: str | None, trials_path: str | None, input_names: Iterable[str | None]
) -> None:
    """Raise an error if an output path is unwritable, misnamed or used twice, or would modify one of `input_names`.

    The paths are `output_path` (the main output), `trials_path` (one result row per trial of an experiment), and these
    fields of `output_options`: `rest` (the rows not sampled), `save` (the fitted model), `loadings` (the feature
    weights of extracted components) and `plot`. In `input_names`, None is standard input.
    """
    path_by_flag = {
        "-o": output_path,
        **{format_flag(name): getattr(output_options, name) for name in ("rest", "save", "loadings", "plot")},
        "--trials": trials_path,
    }
    input_stats = []
    input_patterns = []
    for input_path in map(resolve_input_path, input_names):
        if input_path is not None and is_glob_pattern(str(input_path)):
            input_patterns.append(os.path.abspath(input_path))
            input_stats += [partition.stat() for partition in list_partition_files(str(input_path))]
        with suppress(OSError, ValueError, AttributeError):  # standard input may have no file descriptor
            input_stats.append(os.fstat(sys.stdin.fileno()) if input_path is None else input_path.stat())
    flag_by_path: dict[str, str] = {}
    for flag, path in path_by_flag.items():
        if path is None:
            continue
        real_path = "-" if is_stdout(path) else os.path.realpath(path)
        if real_path != os.devnull and flag_by_path.setdefault(real_path, flag) != flag:
            raise UsageError(f"{flag_by_path[real_path]} and {flag} both write to {path}; give them different files.")
        if os.path.isdir(path) or not path:
            raise DataError(f"Cannot write {path}: it is a directory.")
        if is_stdout(path) or is_special_file(path):
            continue
        if not os.path.isdir(os.path.dirname(real_path)):
            raise DataError(f"Cannot write {path}: its directory does not exist.")
        if os.path.exists(real_path) and any(os.path.samestat(os.stat(real_path), other) for other in input_stats):
            raise UsageError(f"{flag} {path} would overwrite an input. Write to another file.")
        is_in_input_directory = any(
            os.path.samestat(parent.stat(), other) for parent in Path(real_path).parents for other in input_stats
        )
        if is_in_input_directory or any(Path(os.path.abspath(path)).match(pattern) for pattern in input_patterns):
            raise UsageError(f"{flag} {path} is inside an input, which it would change. Write to another directory.")
        if not os.access(real_path if os.path.exists(real_path) else os.path.dirname(real_path), os.W_OK):
            raise DataError(f"Cannot write {path}: permission denied.")
    for flag, output_format in _FORMAT_BY_FLAG.items():
        resolve_output_format(path_by_flag[flag], None, [output_format])


@contextmanager
def wrap_write_errors(output_name: str) -> Iterator[None]:
    """Re-raise an OSError as DataError("Cannot write <output_name>: <reason>.").

    BrokenPipeError propagates unchanged.
    """
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(f"Cannot write {output_name}: {error.strerror or error}.") from None


@contextmanager
def open_output(path: str | None) -> Iterator[IO[bytes]]:
    """Open `path`, or standard output if it is None or "-", for writing bytes.

    A regular file is replaced atomically. An extension such as .gz selects compression.
    """
    with wrap_write_errors(path or "standard output"):
        if path is None or is_stdout(path):
            stdout = get_result_stdout()
            if stdout is None:
                raise DataError("Standard output is closed. Pass an output file with -o.")
            # Under PYTHONUNBUFFERED the stream is raw, and a raw write can be partial without raising.
            is_raw = isinstance(stdout.buffer, io.RawIOBase)
            with open(stdout.fileno(), "wb", closefd=False) if is_raw else nullcontext(stdout.buffer) as buffered:
                yield buffered
                buffered.flush()
            return
        codec = COMPRESSION_CODECS.get(Path(path).suffix.lower())
        with (
            open(path, "wb") if is_special_file(path) else open_atomic(path) as file,
            codec.open_writer(file, strip_compression_suffix(path).name) if codec else nullcontext(file) as stream,
        ):
            yield stream


@contextmanager
def lock_file(path: str) -> Iterator[None]:
    """Hold an exclusive lock on `path`, or raise DataError if another process has it.

    The operating system releases the lock however the process ends. A file that was created only to be locked is
    deleted if it is still empty.
    """
    if sys.platform == "win32" or is_special_file(path):
        yield
        return
    is_new = not os.path.exists(path)
    with wrap_write_errors(path):
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
    with open(descriptor, "wb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DataError(f"Another run is writing {path}. Wait for it, or choose another file.") from None
        try:
            yield
        finally:
            if is_new and os.path.exists(path) and not os.path.getsize(path):
                os.unlink(os.path.realpath(path))


def write_text(path: str | None, text: str) -> None:
    """Write `text` as UTF-8 to `path`, or to standard output if it is None or "-"."""
    with open_output(path) as file:
        file.write(text.encode(errors="backslashreplace"))
