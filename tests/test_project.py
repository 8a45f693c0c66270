"""The package layering, and the generator of the bundled data sets."""

import ast
import graphlib
import subprocess
import sys

import numpy as np

from tests.helpers import ROOT, read_dataset

LAYERS = [
    {"messages", "errors", "bundled_datasets"},
    {"method"},
    {"runtime"},
    {"options"},
    {"core", "io"},
    {"data"},
    {"splitting"},
    {"metrics"},
    {"preprocessing"},
    {"diagnostics", "run_config"},
    {"learners"},
    {"samplers", "selectors", "extractors"},
    {"adapters"},
    {"registry"},
    {"tables"},
    {"pipeline"},
    {"experiments"},
    {"model_search"},
    {"commands"},
    {"reports"},
    {"reproductions"},
    {"cli", "api", "estimators"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for path in (ROOT / "fecli").rglob("*.py")
    if not path.name.startswith("__")
}


def list_imports(module):
    """Return the fecli modules that `module` imports anywhere, lazily or not."""
    names = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
    return names & MODULES.keys()


def test_imports_point_downward():
    for module in MODULES:
        package = module.split(".")[1]
        for other in list_imports(module):
            imported_package = other.split(".")[1]
            assert imported_package == package or LEVEL[imported_package] < LEVEL[package], f"{module} imports {other}"


def test_no_import_cycle():
    order = list(graphlib.TopologicalSorter({module: list_imports(module) for module in MODULES}).static_order())
    assert len(order) == len(MODULES)


def test_generator_reproduces_bundled_datasets(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts" / "generate_datasets.py", tmp_path], check=True)
    for name in ("monk-1", "monk-2", "monk-3", "tic-tac-toe"):
        generated, bundled = (
            sorted((directory / f"{name}.arff").read_text().splitlines()) for directory in (tmp_path, ROOT / "datasets")
        )
        assert generated == bundled
    generated, bundled = read_dataset(tmp_path / "waveform.arff"), read_dataset("waveform")
    for label in range(3):
        generated_rows, bundled_rows = (
            generated.values[generated.strata == label],
            bundled.values[bundled.strata == label],
        )
        np.testing.assert_allclose(
            [generated_rows.mean(0), generated_rows.std(0)], [bundled_rows.mean(0), bundled_rows.std(0)], atol=0.25
        )
