"""Reading a file, a bundled dataset or standard input as decompressed UTF-8 text with LF line endings."""

import codecs
import io
import os
import stat
import sys
import tempfile
import weakref
import zipfile
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from pathlib import Path
from typing import IO, NamedTuple, cast
lazy import fcntl

import numpy as np

from fecli import bundled_datasets
from fecli.errors import DataError, FecliError, UsageError
from fecli.io.compression import detect_compression, strip_compression_suffix
from fecli.io.partitions import is_glob_pattern
from fecli.io.text_encoding import convert_to_utf8, validate_utf8
from fecli.messages import quote_value
from fecli.runtime import limits

READ_CHUNK_BYTES = 4 << 20
_PIPE_BUFFER_BYTES = 1 << 20
_CHUNK_TO_PROBE_RATIO = 256
"""A line end is looked for within this fraction of a chunk beyond it."""
_MAGIC_BYTE_COUNT = 16
"""The number of leading bytes from which a compression or a binary format is detected."""
PARQUET_MAGIC = b"PAR1"
_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
_WORKBOOK_ZIP_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
"""A ZIP archive with one of these members is an XLSX, XLSB or ODS workbook."""


def resolve_input_path(name: str | os.PathLike[str] | None) -> Path | None:
    """Resolve a command-line input name to a file, directory or glob pattern, or to None for standard input ("-").

    The lookup order is: an existing file, an example dataset bundled with the package, a directory or glob pattern.
    Raises DataError if nothing matches.
    """
    if name is None or name == "-":
        return None
    path = Path(name)
    if path.exists() and not path.is_dir():
        return path
    dataset_paths = bundled_datasets.get_dataset_paths()
    if str(name) in dataset_paths:
        return dataset_paths[str(name)]
    if path.is_dir() or is_glob_pattern(str(name)):
        return path
    sibling_names = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else []
    matches = get_close_matches(path.name, [*sibling_names, *dataset_paths], n=1, cutoff=0.7)
    hint = f"Did you mean {quote_value(matches[0])}?" if matches else "`fecli datasets` lists the bundled datasets."
    raise DataError(f"{name}: no such file or bundled dataset. {hint}")


@contextmanager
def wrap_read_errors(description: str) -> Iterator[None]:
    """Re-raise I/O, decompression and parsing errors as DataError("Cannot read <description>: <reason>.")."""
    try:
        yield
    except FecliError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit:
        raise
    except BaseException as error:  # corrupt files raise errors of many types, and a Rust panic is not an Exception
        reason = str(getattr(error, "strerror", None) or error).partition("\n")[0]
        raise DataError(f"Cannot read {description}: {reason.removesuffix('.')}.") from None


def translate_newlines(text: bytes) -> bytes:
    """Replace every CRLF and every other CR in `text` by LF."""
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


class _FileVersion(NamedTuple):
    """The attributes that change when a file is modified, or replaced by another file."""

    inode: int
    size: int
    mtime_ns: int


class InputStream:
    """An input that is decompressed and converted from `encoding` to UTF-8 as it is read, in chunks.

    A pipe is first copied to a temporary file so that it can be read repeatedly. With `single_pass`, the caller
    reads the input only once, so a pipe of uncompressed text is not copied.
    """

    def __init__(
        self, name: str | os.PathLike[str] | None, encoding: str | None = None, single_pass: bool = False
    ) -> None:
        self.path = resolve_input_path(name)
        if self.path is None and (sys.stdin is None or sys.stdin.isatty()):
            raise UsageError("Pass a data file or a bundled dataset (see `fecli datasets`), or pipe in a table.")
        self.name = "standard input" if self.path is None else str(name)
        uncompressed_path = strip_compression_suffix(self.path or "stdin")
        self.stem = uncompressed_path.stem
        self.suffix = uncompressed_path.suffix.lower()
        self._encoding = _normalize_encoding_name(encoding or "utf-8")
        self._peeked_chunks: list[bytes] = []
        self._unread_chunks: Iterator[bytes] | None = None
        self._is_spooled = False
        """The input has been replaced by a temporary copy."""
        self.chunk_size_factor = 1
        """A plain file is read in chunks of about this many times READ_CHUNK_BYTES."""
        self.is_verbatim = False
        """Decoding changes no byte, so text offsets are file offsets. Known after a full pass."""
        with wrap_read_errors(self.name):
            self._attach_file(sys.stdin.buffer if self.path is None else self._register_close(self.path.open("rb")))
            if not self.is_rereadable:
                _enlarge_pipe_buffer(self.file)
            is_plain_text = self._codec is None and not self.magic_bytes.startswith((PARQUET_MAGIC, _XLS_MAGIC))
            if not self.is_rereadable and not (single_pass and is_plain_text):
                self._spool_to_temporary_file(iter(lambda: self.file.read(READ_CHUNK_BYTES), b""))
            if self._codec and not self.is_workbook and self._open_decompressed().read(4) == PARQUET_MAGIC:
                self._spool_to_temporary_file(self._iter_decompressed_chunks())  # Parquet needs random access

    def _attach_file(self, file: IO[bytes]) -> None:
        """Set `file` as this stream's underlying file, and detect its compression from its magic bytes.

        Also records its current offset (None for a pipe) for rewinding, and its version for detecting concurrent
        changes.
        """
        self._file: IO[bytes] | None = file
        self._start_offset = file.tell() if file.seekable() else None
        self._version = _get_file_version(file)
        self.magic_bytes = cast(io.BufferedReader, file).peek(_MAGIC_BYTE_COUNT)[:_MAGIC_BYTE_COUNT]
        self._codec = detect_compression(self.magic_bytes)

    @property
    def file(self) -> IO[bytes]:
        """The underlying binary file, which is reopened if it was closed to free its descriptor."""
        if self._file is None:
            assert self.path is not None
            with wrap_read_errors(self.name):
                self._file = self._register_close(self.path.open("rb"))
        return self._file

    @property
    def is_rereadable(self) -> bool:
        """Whether the input can be read more than once: it is a file, or the temporary copy of a pipe."""
        return self._start_offset is not None

    @property
    def reopenable_path(self) -> str:
        """A path by which a library such as pyarrow can open the input.

        It is /dev/fd/N for standard input or a temporary copy.
        """
        return f"/dev/fd/{self.file.fileno()}" if self.path is None or self._is_spooled else str(self.path)

    def release_file(self) -> None:
        """Close the file to free its descriptor, since a multi-file table may exceed the limit on open files.

        The next read reopens it. Standard input and temporary copies stay open.
        """
        if self._file is not None and self.path is not None and not self._is_spooled:
            self._file.close()
            self._file = self._unread_chunks = None
            self._peeked_chunks = []

    def _register_close(self, file: IO[bytes]) -> IO[bytes]:
        """Arrange for `file` to be closed when this stream is garbage-collected, and return it."""
        weakref.finalize(self, file.close)
        return file

    def _spool_to_temporary_file(self, chunks: Iterable[bytes]) -> None:
        """Write `chunks` to a temporary file, and make that the underlying file."""
        temporary_file = self._register_close(tempfile.TemporaryFile())  # noqa: SIM115 - closed with the stream
        temporary_file.writelines(chunks)
        temporary_file.seek(0)
        self._is_spooled = True
        self._attach_file(temporary_file)

    @property
    def is_workbook(self) -> bool:
        """Whether the input is a spreadsheet workbook (XLS, XLSX, XLSB or ODS)."""
        if not self.magic_bytes.startswith(b"PK\x03\x04"):
            return self.magic_bytes.startswith(_XLS_MAGIC)
        with wrap_read_errors(self.name):
            return not _WORKBOOK_ZIP_MEMBERS.isdisjoint(zipfile.ZipFile(self.file).namelist())

    def allow_multiple_passes(self) -> None:
        """Copy a piped input to a temporary file so that it can be read repeatedly. Call this before consuming it."""
        if not self.is_rereadable:
            self._spool_to_temporary_file(self.iter_untranslated_chunks())
            self._encoding = "utf-8"

    def require_unchanged_file(self, reopened_file: IO[bytes] | None = None) -> None:
        """Raise DataError if the file was modified or replaced since it was first opened.

        `reopened_file` is a second handle to the input's path, which is checked instead of this stream's own.
        """
        if _get_file_version(reopened_file or self.file) != self._version:
            raise DataError(f"{self.name} changed while it was being read. Run again once it is complete.")

    def peek_chunks(self) -> Iterator[bytes]:
        """Yield the input from its start as UTF-8 chunks, buffering them so that the next read returns them again."""
        self._unread_chunks = self._unread_chunks or self._iter_decoded_chunks()
        yield from map(translate_newlines, list(self._peeked_chunks))
        for chunk in self._unread_chunks:
            self._peeked_chunks.append(chunk)
            yield translate_newlines(chunk)

    def iter_chunks(self) -> Iterator[bytes]:
        """Read the entire input, yielding decompressed UTF-8 chunks with LF line endings and no byte-order mark."""
        return map(translate_newlines, self.iter_untranslated_chunks())

    def iter_untranslated_chunks(self) -> Iterator[bytes]:
        """Read the entire input as UTF-8 chunks with its original line endings. No chunk boundary splits a CRLF."""
        peeked_chunks = self._peeked_chunks
        unread_chunks = self._unread_chunks
        self._peeked_chunks = []
        self._unread_chunks = None
        yield from peeked_chunks
        yield from unread_chunks or self._iter_decoded_chunks()

    def _open_decompressed(self) -> IO[bytes]:
        """Rewind the file if it is seekable, and return a stream of its decompressed bytes."""
        if self._start_offset is not None:
            self.file.seek(self._start_offset)
        return self._codec.open_reader(self.file) if self._codec else self.file

    def _get_read_size(self) -> int:
        """Return the size of the next read. In a plain file, it ends with a line, which spares readers a copy."""
        if self._codec or self._version is None or self._version.size <= READ_CHUNK_BYTES or sys.platform == "win32":
            return READ_CHUNK_BYTES
        size = self.chunk_size_factor * READ_CHUNK_BYTES
        next_bytes = os.pread(self.file.fileno(), size // _CHUNK_TO_PROBE_RATIO, self.file.tell() + size)
        return size + next_bytes.find(b"\n") + 1

    def _iter_decompressed_chunks(self) -> Iterator[bytes]:
        """Yield the decompressed, undecoded bytes, checking for file modification and decompression bombs."""
        decompressed_size = 0
        with wrap_read_errors(self.name):
            stream = self._open_decompressed()
            while chunk := stream.read(self._get_read_size()):
                decompressed_size += len(chunk)
                limits.require_free_address_space()
                self.require_unchanged_file()
                if self._codec is not None:
                    limits.check_compression_ratio(self.name, self.file.tell(), decompressed_size)
                yield chunk
            self.require_unchanged_file()

    def _iter_decoded_chunks(self, counts_lines: bool = False) -> Iterator[bytes]:
        """Yield the decompressed input converted to UTF-8, in chunks that never split a CRLF.

        An encoding error needs a line number. Unless `counts_lines` is set, a file is read again to find it.
        """
        is_utf8 = self._encoding == "utf-8"
        counts_lines = counts_lines or not self.is_rereadable
        chunks = self._iter_decompressed_chunks()
        is_at_start = is_utf8
        line_count = 0
        try:
            for text in validate_utf8(chunks) if is_utf8 else convert_to_utf8(chunks, self._encoding):
                if is_at_start and text:
                    text = text.removeprefix(codecs.BOM_UTF8)
                    is_at_start = False
                if counts_lines:
                    line_count += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
                yield text
        except UnicodeError as error:
            if not counts_lines:
                deque(self._iter_decoded_chunks(counts_lines=True), maxlen=0)
            raise self._create_encoding_error(error, line_count) from None
        self.is_verbatim = is_utf8 and self._codec is None and not self.magic_bytes.startswith(codecs.BOM_UTF8)

    def read_byte_ranges(self, byte_ranges: Iterable[tuple[int, int]]) -> Iterator[bytes]:
        """Yield the bytes at each (offset, size) in `byte_ranges`, which must be ascending and must not overlap.

        Offsets refer to the input after decompression and conversion to UTF-8, with its original line endings. If an
        earlier full read showed that those steps change nothing, this seeks in the file. Otherwise it decodes the input
        from the start.
        """
        if self.is_verbatim:
            for offset, size in byte_ranges:
                self.require_unchanged_file()
                self.file.seek((self._start_offset or 0) + offset)
                yield self.file.read(size)
            return
        chunks = self.iter_untranslated_chunks()
        buffer = b""
        buffer_offset = 0
        for offset, size in byte_ranges:
            while buffer_offset + len(buffer) < offset + size and (chunk := next(chunks, None)) is not None:
                buffer += chunk
            yield buffer[offset - buffer_offset : offset - buffer_offset + size]
            buffer = buffer[offset - buffer_offset + size :]
            buffer_offset = offset + size

    @property
    def read_fraction(self) -> float:
        """The fraction of the file that has been read, or 0 for a pipe."""
        return self.file.tell() / self._version.size if self._version and self._version.size else 0

    def _create_encoding_error(self, error: UnicodeError, preceding_line_count: int) -> DataError:
        """Convert a text decoding `error` to a DataError that gives the line number and suggests --encoding.

        `preceding_line_count` is the number of lines before the chunk that failed to decode.
        """
        location = ""
        if isinstance(error, UnicodeDecodeError):
            line_number = preceding_line_count + error.object.count(b"\n", 0, error.start) + 1
            location = f" (byte 0x{error.object[error.start]:02x} on line {line_number})"
        # The model loader truncates this message at " Save it as".
        return DataError(
            f"{self.name} is not {self._encoding.upper()} text{location}. "
            "Save it as UTF-8 or, for a table, pass its encoding with --encoding, such as cp1252 or utf-16."
        )


def _enlarge_pipe_buffer(file: IO[bytes]) -> None:
    """Ask Linux for a larger buffer if `file` is a pipe, so that its two processes wait for each other less often."""
    if sys.platform == "linux":
        with suppress(OSError):
            fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, _PIPE_BUFFER_BYTES)


def _get_file_version(file: IO[bytes]) -> _FileVersion | None:
    """Return the inode, size and modification time of `file`, or None if it is not a regular file."""
    try:
        status = os.fstat(file.fileno())
    except io.UnsupportedOperation:
        return None
    return _FileVersion(status.st_ino, status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None


def _normalize_encoding_name(encoding: str) -> str:
    """Return Python's canonical name for a text encoding, or raise UsageError if there is no such encoding."""
    try:
        "".encode(encoding)
    except LookupError:
        raise UsageError(f"--encoding {encoding} is unknown. Try utf-8, utf-16, cp1252 or latin-1.") from None
    return codecs.lookup(encoding).name
