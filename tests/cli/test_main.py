import os
import subprocess
import sys

import pytest

from tests.helpers import COMMAND


@pytest.mark.parametrize(
    ("arguments", "code", "expected_text"),
    [
        ("swep", 2, "Did you mean 'sweep'"),
        ("sweep glass --fe npr", 2, "Did you mean 'npar'"),
        ("sweep glass --fe npar:kk=3", 2, "Did you mean 'k'"),
        ("sweep glass --fe npar:k=0", 2, "k must be an integer from 1"),
        ("sweep glass --fe pca:components=2:variance=0.5", 2, "not both"),
        ("sweep glass --sise 3", 2, "--size"),
        ("sweep glass --size 30", 2, "--rows"),
        ("sweep glass --size 50%..10%", 2, "descending range"),
        ("sweep glass --runs 0", 2, "--runs"),
        ("sweep glass --resume", 2, "--trials"),
        ("sweep glass --format xml", 2, "--format"),
        ("sweep glass --plot a.gif", 2, "--plot"),
        ("sweep glass -o nowhere/a.csv", 1, "directory"),
        ("sweep glass --size 0.001..1:0.001 --alpha 0..100", 2, "limit"),
        ("sweep-alpha glass --alpha 0..1000000", 2, "larger step"),
        ("sweep-alpha glass --fe plain", 2, "--fe"),
        ("evaluate glas", 1, "Did you mean 'glass'"),
        ("evaluate glass --target typo", 2, "Did you mean 'type'"),
        ("evaluate glass --fe pca,par", 2, "sweep"),
        ("evaluate glass --alpha 2", 2, "--fe"),
        ("evaluate glass --search hill", 2, "no effect"),
        ("evaluate glass --folds 5 --test glass", 2, "--folds"),
        ("evaluate glass --sampler herding", 2, "no effect without --size"),
        ("evaluate glass --delimiter ;", 2, "does not apply to the format"),
        ("sample glass --size 50% --metric auc", 2, "no effect"),
        ("evaluate glass --group type --target type", 2, "both the target"),
        ("evaluate glass --seed -1", 2, "--seed"),
        ("evaluate glass --min-accuracy 0.99", 3, "below --min accuracy=0.99"),
        ("sample glass --rows 999", 2, "214"),
        ("classify glass --model m.json --fe pca", 2, "no effect"),
        ("classify glass --model m.json", 1, "m.json"),
        ("compare glass", 1, "not a trials file"),
        ("reproduce dgc", 2, "Did you mean 'dcg'"),
        ("info", 1, "standard input is empty"),
    ],
)
def test_invalid_arguments_give_one_error_line(fecli, arguments, code, expected_text):
    (message,) = fecli(arguments, code=code).err.splitlines()
    assert message.startswith("error: ")
    assert expected_text in message


def test_default_sweep_imports_no_heavy_library():
    script = "import sys; from fecli.cli.main import run; run(['sweep', 'glass', '--runs', '1']); print(*sys.modules)"
    module_names = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"scipy", "pandas", "pyarrow", "sklearn", "matplotlib", "pydantic", "loky"} & set(module_names)


def test_shell_completion_lists_matching_extractors():
    completion_environment = {"_FECLI_COMPLETE": "complete_bash", "COMP_WORDS": "fecli sweep --fe n", "COMP_CWORD": "3"}
    assert subprocess.run(
        COMMAND, env=os.environ | completion_environment, capture_output=True, text=True
    ).stdout.split() == [
        "npar",
        "nca",
    ]
