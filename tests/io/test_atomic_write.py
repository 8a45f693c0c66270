"""Existing files are replaced only after all outputs of a command are complete."""

import os
import subprocess
import threading

import pytest

from tests.helpers import COMMAND
from tests.tables.helpers import WRITING_FIXTURES


def test_failed_command_preserves_existing_file_and_removes_temporary_file(fecli, tmp_path):
    fecli("classify glass --save model.json")
    (tmp_path / "out.csv").write_text("old")
    invalid_text = fecli("datasets glass --format csv").out + "1,2\n"
    fecli("classify --model model.json -o out.csv", stdin=invalid_text, code=1)
    assert (tmp_path / "out.csv").read_text() == "old"
    assert not list(tmp_path.glob(".out*"))


@pytest.mark.parametrize("command", ["sample", "extract"])
def test_write_error_preserves_existing_file(tmp_path, command):
    (tmp_path / "out.csv").write_text("old")
    result = subprocess.run(
        ["sh", "-c", 'ulimit -f 20; exec "$@"', "sh", *COMMAND, command, "waveform", "-o", "out.csv"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr.partition(":")[2].strip()) == (1, "Cannot write out.csv: File too large.")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_output_preserves_fifo_symlink_and_file_mode(fecli, tmp_path):
    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append((tmp_path / "pipe").read_text()))
    reader.start()
    fecli("sample haberman -o pipe")
    reader.join()
    assert received == [fecli("sample haberman -o /dev/stdout").out]
    (tmp_path / "real.arff").touch(0o600)
    os.symlink("real.arff", "link.arff")
    fecli("sample haberman -o link.arff")
    assert ((tmp_path / "real.arff").read_text(), os.stat("real.arff").st_mode & 0o777) == (received[0], 0o600)


def test_no_output_is_replaced_if_any_write_fails(tmp_path):
    for name in ("o.csv", "r.csv"):
        (tmp_path / name).write_text("old")
    arguments = ["sample", WRITING_FIXTURES / "lastbuffer.csv", "--size", "70%", "-o", "o.csv", "--rest", "r.csv"]
    result = subprocess.run(["bash", "-c", 'ulimit -f 2; exec "$@"', "sh", *COMMAND, *arguments], cwd=tmp_path)
    assert (result.returncode, [path.read_text() for path in tmp_path.iterdir()]) == (1, ["old", "old"])
