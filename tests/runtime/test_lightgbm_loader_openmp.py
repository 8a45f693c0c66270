import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the OpenMP fallback applies only to Linux wheels")
def test_lightgbm_runs_with_sklearn_openmp_library(tmp_path):
    script = """if True:
        import pathlib, re
        from fecli.runtime import lightgbm_loader
        assert lightgbm_loader.load_sklearn_openmp(pathlib.Path.cwd())
        from fecli.estimators import Boost
        print(Boost().fit([[0], [1]] * 20, [0, 1] * 20).predict([[1]])[0])
        print(*set(re.findall(r"/\\S*libgomp.so\\S*", open("/proc/self/maps").read())))"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["1", str(tmp_path / "libgomp.so.1")]


def test_cli_boosting_loads_neither_sklearn_nor_pandas():
    script = """if True:
        import atexit, sys
        from fecli.cli.main import main
        atexit.register(lambda: print(*(name for name, module in sys.modules.items() if module), file=sys.stderr))
        main()"""
    arguments = ["evaluate", "glass", "--runs", "1", "--classifier", "boost:rounds=2"]
    result = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True)
    assert {"lightgbm", "sklearn", "pandas", "scipy.stats"} & set(result.stderr.split()) == {"lightgbm"}
