from pathlib import Path

import pytest

from tests.helpers import ROOT


@pytest.mark.parametrize(
    "command",
    [
        "sweep glass --runs 2 --sampler random,kdtree",
        "sweep-alpha glass --fe reda --alpha 0..3 --runs 2",
        "evaluate glass --runs 2",
        "extract glass",
        "extract haberman --fe par",
        "classify glass",
        "compare trials.csv",
    ],
)
def test_plot_is_written_in_format_of_extension(fecli, command):
    Path("trials.csv").write_bytes((ROOT / "tests/fixtures/formats/trials-1.csv").read_bytes())
    for extension, magic_bytes in [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")][
        : 3 if "extract" in command else 1
    ]:
        fecli(command, f"--plot plot.{extension}")
        assert Path(f"plot.{extension}").read_bytes().startswith(magic_bytes)
