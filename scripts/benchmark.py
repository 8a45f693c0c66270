"""Time fecli beside its peers as whole processes, and print the table of docs/benchmarks.md.

    python scripts/benchmark.py [GROUP ...] [--extra hypothyroid.arff] [--table real.csv ...] [--repeats 3]

Groups are sweeps, study, files, log, samplers and limits; and real and boosting, which need CSV tables whose
target is `class`. Time is the median of runs that alternate with the peer's. Memory is the largest process's peak.
"""

import argparse
import compileall
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SCRIPT_DIRECTORY = Path(__file__).resolve().parent
DATASET_DIRECTORY = SCRIPT_DIRECTORY.parent / "datasets"
PAPER_DATASETS = "ionosphere kr-vs-kp liver monk-1 monk-2 monk-3 tic-tac-toe vehicle waveform"
WAVEFORM_FILES = {
    "big.csv": (1_000_000, 0),
    "big.arff": (1_000_000, 0),
    "test.csv": (200_000, 1),
    "test.arff": (200_000, 1),
    "100k.csv": (100_000, 2),
    "80k.csv": (80_000, 3),
    "50k.csv": (50_000, 5),
    "20k.csv": (20_000, 4),
    "5k.csv": (5_000, 6),
    "huge.csv": (10_000_000, 7),
}
LOG_FILES = {
    "log1m.csv": "1_000_000",
    "log5m.csv": "5_000_000",
    "quoted5m.csv": "--quote-all 5_000_000",
    "notes5m.csv": "--long-notes 5_000_000",
    "log5m.parquet": "5_000_000",
    "log20m.parquet": "20_000_000",
    "log50m.parquet": "50_000_000",
}
"""The arguments of generate_log.py."""


@dataclass(frozen=True)
class Job:
    name: str
    arguments: str
    peer: str = ""
    """A script in peers/ and its arguments."""
    runs_once: bool = False
    piped_file: str = ""
    """A file that `cat` pipes to fecli."""


def iter_sweep_jobs(args: argparse.Namespace) -> Iterator[Job]:
    for name in ("waveform", "ionosphere"):
        flags = f"--sampler kdtree-strat --fe npar {DATASET_DIRECTORY / name}.arff"
        yield Job(f"`sweep`, kdtree-strat and npar, {name}", f"sweep {flags}", f"sklearn_sweep.py {flags}")
    for name in ("glass", "breast-cancer"):
        yield Job(
            f"`sweep-alpha` 0..60, {name}",
            f"sweep-alpha {name} --alpha 0..60",
            f"sklearn_alpha.py {DATASET_DIRECTORY / name}.arff",
        )


def iter_study_jobs(args: argparse.Namespace) -> Iterator[Job]:
    files = [*(f"{DATASET_DIRECTORY / name}.arff" for name in PAPER_DATASETS.split()), *args.extra]
    flags = f"--sampler random,stratified,kdtree,kdtree-strat {' '.join(files)}"
    yield Job(
        f"`sweep`, the full study on {len(files)} sets", f"sweep {flags}", f"sklearn_sweep.py {flags}", runs_once=True
    )


def iter_file_jobs(args: argparse.Namespace) -> Iterator[Job]:
    polars = "file_jobs.py polars"
    sklearn = "file_jobs.py sklearn"
    for extension in ("csv", "arff"):
        big = f"big.{extension}"
        out = f"-o out.{extension}"
        label = f"1M rows, {extension.upper()}"
        yield Job(f"`sample` 10%, {label}", f"sample {big} --size 10% {out}", f"{polars} sample big.csv out.csv")
        yield Job(f"`extract` pca, {label}", f"extract {big} {out}", f"{polars} pca big.csv out.csv")
        yield Job(
            f"`classify` nb, {label}",
            f"classify {big} --test test.{extension} -o out.csv",
            f"{polars} nb big.csv test.csv",
        )
    yield Job(
        "`sample` herding 1%, 1M rows",
        "sample big.csv --sampler herding --size 1% -o out.csv",
        f"{polars} sample big.csv out.csv",
    )
    yield Job(
        "`classify` 5-NN, 80k × 20k rows",
        "classify 80k.csv --test 20k.csv --classifier knn -o out.csv",
        f"{sklearn} knn 80k.csv 20k.csv",
    )
    yield Job("`sample` 10%, 5k rows", "sample 5k.csv --size 10% -o out.csv", f"{sklearn} sample 5k.csv out.csv")
    yield Job("`extract` pca, 5k rows", "extract 5k.csv -o out.csv", f"{sklearn} pca 5k.csv out.csv")
    yield Job("`classify` nb, 5k rows", "classify 5k.csv --test 5k.csv -o out.csv", f"{sklearn} nb 5k.csv 5k.csv")


def iter_log_jobs(args: argparse.Namespace) -> Iterator[Job]:
    for name in ("log5m.csv", "quoted5m.csv", "notes5m.csv", "log5m.parquet"):
        out = f"out{Path(name).suffix}"
        yield Job(f"`sample` 1%, {name}", f"sample {name} --size 1% -o {out}", f"whole_table.py sample {name} {out}")
    peer = "whole_table.py sample log5m.csv out.csv"
    yield Job("`sample` 1%, log5m.csv, piped", "sample --size 1% -o out.csv", peer, piped_file="log5m.csv")


def iter_long_log_jobs(args: argparse.Namespace) -> Iterator[Job]:
    for name in ("log5m.csv", "log20m.parquet"):
        for sampler in ("condense", "coreset"):
            command = f"sample {name} --sampler {sampler} --size 1% -o out{Path(name).suffix}"
            yield Job(f"`sample` {sampler} 1%, {name}", command, f"whole_table.py fit {name}", runs_once=True)
    for name in ("log5m.parquet", "log50m.parquet"):
        for sampler in ("stratified", "kdtree-strat", "herding", "condense", "coreset"):
            command = f"sample {name} --sampler {sampler} --size 1% -o out.parquet"
            yield Job(f"`sample` {sampler} 1%, {name}", command, runs_once=True)
        yield Job(f"`recommend`, {name}", f"recommend {name}", runs_once=True)
    yield Job("`sweep` npar, log1m.csv", "sweep log1m.csv --sampler kdtree-strat --fe npar", runs_once=True)


def iter_scaling_jobs(args: argparse.Namespace) -> Iterator[Job]:
    for name, command in {
        "`sweep` npar, 100k rows": "sweep 100k.csv --sampler kdtree-strat --fe npar --runs 4",
        "`sweep` npar, 1M rows": "sweep big.csv --sampler kdtree-strat --fe npar --runs 4",
        "`sample` condense 2%, 1M rows": "sample big.csv --sampler condense --size 2% -o out.csv",
        "`classify` npar, 100k rows": "classify 100k.csv --fe npar --save model.json",
        "`extract` nca, 50k rows": "extract 50k.csv --fe nca -o out.csv",
        "`sample` 10%, 10M rows": "sample huge.csv --size 10% -o out.csv",
        "`extract --model`, 10M rows": "extract huge.csv --model model.json -o /dev/null",
        "`classify --model`, 10M rows": "classify huge.csv --model model.json -o out.csv",
        "`recommend`, waveform": "recommend waveform",
        "`recommend`, 1M rows": "recommend big.csv",
    }.items():
        yield Job(name, command, runs_once=True)


def iter_real_table_jobs(args: argparse.Namespace) -> Iterator[Job]:
    for table in args.table:
        flags = f"--sampler kdtree-strat --runs 4 {table} --fe npar"
        name = Path(table).stem
        yield Job(
            f"`sweep`, kdtree-strat and npar, {name}", f"sweep {flags}", f"sklearn_sweep.py {flags}", runs_once=True
        )
        yield Job(f"The same with `anchors=all`, {name}", f"sweep {flags}:anchors=all", runs_once=True)


def iter_boosting_jobs(args: argparse.Namespace) -> Iterator[Job]:
    for table in args.table:
        name = Path(table).stem
        with open(table, encoding="utf-8") as file:
            columns = file.readline().count(",")
        kept_count = round(columns / (3 if columns <= 40 else 10))
        for job, command, peer in [
            ("`sample` condense 2%", f"sample {table} --sampler condense --size 2% -o out.csv", f"{table} {table}"),
            (
                "`extract` select",
                f"extract {table} --fe select:components={kept_count} -o out.csv",
                f"--eliminate {kept_count} {table} {table}",
            ),
            ("`recommend`", f"recommend {table} --time none", f"--curve {table}"),
        ]:
            yield Job(f"{job}, {name}", command, f"boosted.py {peer}", runs_once=True)


GROUPS = {
    "sweeps": iter_sweep_jobs,
    "study": iter_study_jobs,
    "files": iter_file_jobs,
    "log": iter_log_jobs,
    "samplers": iter_long_log_jobs,
    "limits": iter_scaling_jobs,
    "real": iter_real_table_jobs,
    "boosting": iter_boosting_jobs,
}


def measure_process(command: list[str], directory: Path) -> tuple[float, float]:
    """Run `command` in `directory`, and return its seconds and peak megabytes."""
    for old_output in directory.glob("out.*"):
        old_output.unlink()
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1024)


def run_benchmark(job: Job, directory: Path, repeats: int) -> str:
    """Generate the job's inputs, time it beside its peer, and return a Markdown table row."""
    for name in {*job.arguments.split(), *job.peer.split()} & WAVEFORM_FILES.keys():
        if not (directory / name).exists():
            rows, seed = map(str, WAVEFORM_FILES[name])
            generator = [sys.executable, str(SCRIPT_DIRECTORY / "generate_datasets.py")]
            subprocess.run([*generator, "--waveform", rows, "--seed", seed, str(directory / name)], check=True)
    for name in {*job.arguments.split(), job.piped_file} & LOG_FILES.keys():
        if not (directory / name).exists():
            generator = [sys.executable, str(SCRIPT_DIRECTORY / "generate_log.py")]
            subprocess.run([*generator, *LOG_FILES[name].split(), str(directory / name)], check=True)
    commands = [[sys.executable, "-m", "fecli", *job.arguments.split(), "--quiet"]]
    if job.piped_file:
        commands = [["sh", "-c", f"cat {job.piped_file} | {shlex.join(commands[0])}"]]
    if job.peer:
        script, *arguments = job.peer.split()
        commands.append([sys.executable, str(SCRIPT_DIRECTORY / "peers" / script), *arguments])
    rounds = [
        [measure_process(command, directory) for command in commands] for _ in range(1 if job.runs_once else repeats)
    ]
    measured, *peer = (
        [statistics.median(part) for part in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)
    )
    cells = [f"{measured[0]:.2f} s", f"{measured[1]:.0f} MB", "", "", "", ""]
    for seconds, megabytes in peer:
        library = "polars" if "polars" in job.peer else "pandas" if " sample " in job.peer else "scikit-learn"
        library = "polars" if "whole_table.py sample" in job.peer else library
        library = "LightGBM" if job.peer.startswith(("boosted", "whole_table.py fit")) else library
        cells[2:] = [library, f"{seconds:.2f} s", f"{megabytes:.0f} MB", f"{seconds / measured[0]:.2f}x"]
    return f"| {job.name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", default=list(GROUPS))
    parser.add_argument(
        "--extra", action="append", default=[], type=os.path.abspath, help="an extra data set for the study"
    )
    parser.add_argument("--table", action="append", default=[], type=os.path.abspath, help="a real table")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--directory", type=Path, help="keep the generated files, 10 GB, here")
    args = parser.parse_args()
    if unknown := set(args.groups) - GROUPS.keys():
        parser.error(f"no group {unknown.pop()}; choose from {', '.join(GROUPS)}")
    compileall.compile_dir(
        SCRIPT_DIRECTORY.parent / "fecli", quiet=1
    )  # pip compiled the peers' libraries, but no clone
    print("| Job | fecli | Memory | Baseline | Its time | Its memory | Speed-up |\n|---|--:|--:|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = (args.directory or Path(temporary_directory)).resolve()
        directory.mkdir(exist_ok=True)
        for group in args.groups:
            for job in GROUPS[group](args):
                print(run_benchmark(job, directory, args.repeats), flush=True)


if __name__ == "__main__":
    main()
