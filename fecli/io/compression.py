"""Compression codecs. Input is detected by its magic bytes, and output is chosen by the file extension."""

import gzip
import importlib
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from fecli.errors import DataError
from fecli.messages import format_list


@dataclass(frozen=True)
class CompressionCodec:
    """How to detect, read and write one compression format."""

    magic_pattern: bytes
    """A regular expression that matches the start of a compressed file."""
    open_reader: Callable[[IO[bytes]], Any]
    """Wraps a compressed file in a stream of its decompressed bytes."""
    open_writer: Callable[[IO[bytes], str], AbstractContextManager[Any]]
    """Wraps a file in a compressing stream. The second argument is the member name, which only ZIP stores."""


def _open_zip_reader(file: IO[bytes]) -> IO[bytes]:
    """Open the only file in a ZIP archive, ignoring hidden files such as those that macOS adds."""
    archive = zipfile.ZipFile(file)
    names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
    names = [name for name in names if not name.startswith("__MACOSX/") and not Path(name).name.startswith(".")]
    if len(names) != 1:
        raise zipfile.BadZipFile(
            f"the archive must contain one table, but contains {format_list(names) or 'none'}. Extract it first"
        )
    return archive.open(names[0])


@contextmanager
def _open_zip_writer(file: IO[bytes], member_name: str) -> Iterator[IO[bytes]]:
    """Write a ZIP archive with a single member to `file`, and yield the stream for that member's content."""
    entry = zipfile.ZipInfo(member_name)
    entry.compress_type = zipfile.ZIP_DEFLATED
    with zipfile.ZipFile(file, "w") as archive, archive.open(entry, "w", force_zip64=True) as member:
        yield member


def _create_optional_codec(magic_pattern: bytes, module_name: str) -> CompressionCodec:
    """Return a codec that imports the standard module `module_name` on first use, since a Python build may lack it."""

    def open_stream(file: IO[bytes], mode: str) -> Any:
        """Wrap `file` for reading or writing, or raise DataError if the module is unavailable."""
        try:
            module = importlib.import_module(module_name)
        except ImportError:
            raise DataError(
                f"This Python was built without the {module_name} module. Use another compression, such as .gz."
            ) from None
        return module.open(file, mode)

    return CompressionCodec(
        magic_pattern, lambda file: open_stream(file, "rb"), lambda file, _: open_stream(file, "wb")
    )


COMPRESSION_CODECS = {
    ".gz": CompressionCodec(
        rb"\x1f\x8b", gzip.open, lambda file, _: gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0)
    ),
    ".bz2": _create_optional_codec(rb"BZh\d1AY&SY", "bz2"),
    ".xz": _create_optional_codec(rb"\xfd7zXZ\0", "lzma"),
    ".zst": _create_optional_codec(rb"\x28\xb5\x2f\xfd", "compression.zstd"),
    ".zip": CompressionCodec(rb"PK\x03\x04", _open_zip_reader, _open_zip_writer),
}


def detect_compression(magic_bytes: bytes) -> CompressionCodec | None:
    """Return the codec of a file that starts with `magic_bytes`, or None if the file is not compressed."""
    return next((codec for codec in COMPRESSION_CODECS.values() if re.match(codec.magic_pattern, magic_bytes)), None)


def strip_compression_suffix(path: str | Path) -> Path:
    """Remove a compression extension, if any: data.csv.gz becomes data.csv."""
    path = Path(path)
    return path.with_suffix("") if path.suffix.lower() in COMPRESSION_CODECS else path
