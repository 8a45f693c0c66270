"""Make the five generated data sets, or waveform at any size.

python scripts/generate_datasets.py DIRECTORY
python scripts/generate_datasets.py --waveform 1000000 big.csv

The bundled waveform is another draw from the same distribution.
"""

import argparse
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

MONK_CATEGORY_COUNTS = (3, 3, 2, 3, 4, 2)
MONK_RULES = {
    "monk-1": lambda a: a[0] == a[1] or a[4] == 1,
    "monk-2": lambda a: a.count(1) == 2,
    "monk-3": lambda a: (a[4] == 3 and a[3] == 1) or (a[4] != 4 and a[1] != 3),
}
SQUARES = [f"{row}-{side}" for row in ("top", "middle", "bottom") for side in ("left", "middle", "right")]
LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
WAVEFORM_COLUMNS = {f"x{number}": "numeric" for number in range(1, 22)} | {"class": "{0,1,2}"}


def format_arff_header(name: str, columns: dict[str, str]) -> str:
    attributes = "".join(f"@attribute {column} {kind}\n" for column, kind in columns.items())
    return f"@relation {name}\n\n{attributes}\n@data\n"


def generate_monk(name: str) -> str:
    values = [range(1, count + 1) for count in MONK_CATEGORY_COUNTS]
    columns = {f"a{index}": "{" + ",".join(map(str, categories)) + "}" for index, categories in enumerate(values, 1)}
    rows = [",".join(map(str, [*row, int(MONK_RULES[name](row))])) + "\n" for row in product(*values)]
    return format_arff_header(name, columns | {"class": "{0,1}"}) + "".join(rows)


def has_won(board: str, player: str) -> bool:
    return any(all(board[square] == player for square in line) for line in LINES)


def generate_tic_tac_toe() -> str:
    """Return ARFF text of every board on which a game can end, with x moving first. It is positive if x has won."""
    final = set()
    boards = {"b" * 9}
    for player in "xoxoxoxox":
        boards = {b[:square] + player + b[square + 1 :] for b in boards for square in range(9) if b[square] == "b"}
        final |= {board for board in boards if has_won(board, player) or "b" not in board}
        boards -= final
    ordered = sorted(final, key=lambda board: (not has_won(board, "x"), ["xob".index(player) for player in board]))
    rows = [",".join([*board, "positive" if has_won(board, "x") else "negative"]) + "\n" for board in ordered]
    columns = dict.fromkeys(SQUARES, "{x,o,b}") | {"class": "{positive,negative}"}
    return format_arff_header("tic-tac-toe", columns) + "".join(rows)


def iter_waveform_batches(rows: int, seed: int) -> Iterator[pl.DataFrame]:
    """Yield Breiman's waveform data: each class is a random mix of two of three triangles, plus unit noise."""
    rng = np.random.default_rng(seed)
    triangles = np.maximum(6 - np.abs(np.arange(1, 22) - np.array([[7], [15], [11]])), 0)
    for start in range(0, rows, 100_000):
        count = min(100_000, rows - start)
        labels = rng.integers(3, size=count)
        mix = rng.random((count, 1))
        first, second = triangles[np.array([(0, 1), (0, 2), (1, 2)])[labels].T]
        values = mix * first + (1 - mix) * second + rng.standard_normal((count, 21))
        yield pl.DataFrame(values, list(WAVEFORM_COLUMNS)[:-1]).with_columns(pl.Series("class", labels))


def write_waveform(path: Path, rows: int, seed: int = 0) -> None:
    header = (
        format_arff_header("waveform", WAVEFORM_COLUMNS)
        if path.suffix == ".arff"
        else ",".join(WAVEFORM_COLUMNS) + "\n"
    )
    with path.open("w", encoding="utf-8") as file:
        file.write(header)
        for batch in iter_waveform_batches(rows, seed):
            file.write(batch.write_csv(include_header=False, float_precision=2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", type=Path, help="a directory for all five sets; with --waveform, a .csv or .arff file")
    parser.add_argument("--waveform", type=int, metavar="ROWS", help="make only waveform, with this many rows")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.waveform:
        write_waveform(args.path, args.waveform, args.seed)
        return
    args.path.mkdir(parents=True, exist_ok=True)
    for name, text in {
        **{name: generate_monk(name) for name in MONK_RULES},
        "tic-tac-toe": generate_tic_tac_toe(),
    }.items():
        (args.path / f"{name}.arff").write_text(text, "utf-8")
    write_waveform(args.path / "waveform.arff", 5000, args.seed)


if __name__ == "__main__":
    main()
