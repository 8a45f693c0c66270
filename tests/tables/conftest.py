"""Fixtures that the table tests share."""

import pytest

from tests.helpers import read_in_chunks


@pytest.fixture(params=["single chunk", "multiple chunks"])
def write_input(request, tmp_path, monkeypatch):
    """Return a function that writes an input file. Files are read in one chunk or in 200-byte chunks."""

    def write_file(content, name="data.txt"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    with read_in_chunks(monkeypatch, 200 if request.param == "multiple chunks" else 1 << 20):
        yield write_file
