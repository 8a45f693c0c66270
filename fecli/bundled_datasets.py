"""Locate the datasets that ship with fecli."""

from pathlib import Path

# A wheel has the datasets inside the package, and a source checkout has them next to it.
_WHEEL_DIRECTORY = Path(__file__).parent / "datasets"
DATASET_DIRECTORY = _WHEEL_DIRECTORY if _WHEEL_DIRECTORY.is_dir() else Path(__file__).parent.parent / "datasets"


def get_dataset_paths() -> dict[str, Path]:
    """Return the path of each bundled dataset's ARFF file, by dataset name."""
    return {path.stem: path for path in sorted(DATASET_DIRECTORY.glob("*.arff"))}


def read_dataset_credits() -> dict[str, str]:
    """Read the authors of each bundled dataset, by dataset name, from the table in the directory's README."""
    rows = [line.split("|") for line in (DATASET_DIRECTORY / "README.md").read_text("utf-8").splitlines()]
    return {cells[1].strip(): cells[2].strip() for cells in rows if len(cells) > 3}
