import gzip
from pathlib import Path

import pytest

from fecli.runtime import limits


def test_require_memory_reports_cgroup_limit_and_hint(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text("1000000000")
    monkeypatch.setattr(limits, "CGROUP_DIRECTORY", tmp_path)
    with pytest.raises(ValueError, match=r"needs 8.0 GB of memory, and there is 1.0 GB. Do less"):
        limits.require_memory(1e9, "This", "Do less.")


@pytest.mark.parametrize(
    "prefix", [b"", b"x,class\n" + b"1,a\n2,b\n" * 200, b"@relation r\n@attribute x real\n@data\n1\n"]
)
@pytest.mark.parametrize("filler", [b"7", b"\n"])
def test_line_over_size_limit_is_rejected(fecli, monkeypatch, prefix, filler):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 1 << 20)
    Path("data").write_bytes(prefix + filler * (9 << 20))
    message = fecli("info data", code=1).err
    assert "limit" in message or "is empty" in message


@pytest.mark.parametrize("command", ["info bomb.gz", "classify glass --model bomb.gz"])
def test_decompression_bomb_is_rejected(fecli, monkeypatch, command):
    monkeypatch.setattr(limits, "MAX_UNCHECKED_DECOMPRESSED_BYTES", 1 << 20)
    Path("bomb.gz").write_bytes(gzip.compress(b"\n" * (20 << 20)))
    assert "decompresses to over 700 times" in fecli(command, code=1).err


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "1600000 100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
    ],
)
def test_cpu_count_respects_cgroup_quota(tmp_path, monkeypatch, files, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(limits, "CGROUP_DIRECTORY", tmp_path)
    monkeypatch.setattr("os.process_cpu_count", lambda: 8)
    assert limits.get_cpu_count.__wrapped__() == expected
