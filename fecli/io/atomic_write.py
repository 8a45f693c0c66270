"""Atomic writes: output goes to temporary files, which replace their destinations once all of them are complete."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO

from fecli.errors import DataError, GateError
from fecli.io.partitions import SIDECAR_SUFFIX

type _PendingChanges = dict[Path, Path | None]
"""The temporary file of each destination path. None means that the destination is to be deleted."""

_temporary_paths: set[Path] = set()
"""The temporary files of all open transactions, in every thread."""
_pending_changes: ContextVar[_PendingChanges] = ContextVar("pending_changes")


@contextmanager
def commit_atomically() -> Iterator[None]:
    """Open a file transaction, which defers the file replacements and deletions registered in the `with` block.

    They are committed when the block ends, and rolled back if it raises. `GateError` (a model's score missed a user-set
    threshold) is the exception: it commits and then propagates. A nested call joins the enclosing transaction.
    """
    if _pending_changes.get(None) is not None:
        yield
        return
    changes: _PendingChanges = {}
    token = _pending_changes.set(changes)
    try:
        yield
    except GateError:
        _apply_changes(changes)
        raise
    else:
        _apply_changes(changes)
    finally:
        _pending_changes.reset(token)
        for temporary_path in filter(None, changes.values()):
            temporary_path.unlink(missing_ok=True)
            _temporary_paths.discard(temporary_path)


def _apply_changes(changes: _PendingChanges) -> None:
    """Commit a file transaction: rename each temporary file to its destination, then delete the files marked for it.

    `changes` maps each destination path to its temporary file, or to None for deletion. Metadata sidecar files
    (*-metadata.json) are renamed first, so that a new table never exists without its metadata.
    """
    for destination in sorted(
        changes, key=lambda path: (changes[path] is None, not path.name.endswith(SIDECAR_SUFFIX))
    ):
        try:
            if temporary_path := changes[destination]:
                temporary_path.replace(destination)
            else:
                destination.unlink(missing_ok=True)
        except OSError as error:
            raise DataError(f"Cannot write {destination.name}: {error.strerror}.") from None


@contextmanager
def open_atomic(path: str) -> Iterator[IO[bytes]]:
    """Yield a temporary binary file that replaces `path`, keeping its permissions, if no error occurs.

    The rename happens at the end of the enclosing multi-file transaction, or of this `with` block if there is none.
    """
    destination = Path(os.path.realpath(path))
    temporary_path = destination.with_name(f".{destination.name[:100]}.{os.urandom(4).hex()}.tmp")
    _temporary_paths.add(temporary_path)
    with commit_atomically():
        _pending_changes.get()[destination] = temporary_path
        with temporary_path.open("xb") as file:
            if destination.exists():
                temporary_path.chmod(stat.S_IMODE(destination.stat().st_mode))
            yield file


def remove_on_commit(path: Path) -> None:
    """Delete `path` when the enclosing file transaction (a group of deferred writes) commits.

    Outside a transaction, delete it immediately.
    """
    with commit_atomically():
        _pending_changes.get()[path] = None


def resolve_pending_path(path: str) -> Path:
    """Return the path at which the latest content written to `path` can be read.

    An atomic write goes to a temporary file that is renamed on commit. Until then, this returns that temporary file;
    otherwise it returns `path` with symbolic links resolved.
    """
    destination = Path(os.path.realpath(path))
    return _pending_changes.get({}).get(destination) or destination


def remove_temporary_files() -> None:
    """Delete the temporary files of all unfinished atomic writes, as cleanup before a signal terminates the process."""
    for temporary_path in list(_temporary_paths):
        temporary_path.unlink(missing_ok=True)
