"""No quality gate passes on any kind of leakage by any route, and each passes once the leak is removed."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fecli import api
from fecli.errors import GateError, UsageError

GATE = "--min accuracy=0.05"
"""Any model meets this bound, so only a leakage check can fail it."""
ROW_COUNT = 240
REASON_BY_LEAK = {
    "rows": "training rows",
    "groups": "occurs in the training data",
    "column": "Possible target leakage",
    "features": "fitted to the target",
    "sample": "label-dependent",
}
STEP_BY_LEAK = {
    "column": ("extract", {"fe": "pca:components=3"}),
    "features": ("extract", {"fe": "par"}),
    "sample": ("sample", {"sampler": "condense", "size": "50%"}),
}
"""The command that introduces the leak or, for a leaking column, hides it."""
COPY_STEP = ("sample", {"size": "100%"})


def make_table(leak, has_leak):
    rng = np.random.default_rng(0)
    group_indices = np.arange(ROW_COUNT) // 6
    labels = (rng.permutation(40) % 3 == 0)[group_indices] if leak == "groups" else rng.random(ROW_COUNT) < 0.35
    frame = pd.DataFrame(rng.normal(size=(ROW_COUNT, 4)).round(3)).add_prefix("c")
    if leak == "groups":
        frame = (0.1 * frame + rng.normal(size=(40, 4))[group_indices]).round(3)
        frame["c4"] = [f"p{index}" for index in group_indices]
    if leak == "column" and has_leak:
        frame["c4"] = np.where(labels, "u", "v")
    return frame.assign(c5=np.where(labels, "a", "b"))


def make_train_and_test(leak, has_leak):
    frame = make_table(leak, has_leak)
    row_indices = np.arange(ROW_COUNT)
    is_test = row_indices % 2 == 0 if leak == "groups" and has_leak else row_indices >= ROW_COUNT // 2
    return frame if leak == "rows" and has_leak else frame[~is_test], frame[is_test]


def get_step(leak, has_leak):
    """Return the command and options that produce the gated table. --holdout removes the leak of a supervised step."""
    command, options = STEP_BY_LEAK.get(leak, COPY_STEP)
    return command, options | ({"holdout": "30%"} if leak in ("features", "sample") and not has_leak else {})


def format_step(step, path):
    command, options = step
    return " ".join([command, path, *(f"--{name} {value}" for name, value in options.items())])


def assert_gate_outcome(result, leak, has_leak):
    if has_leak:
        assert result.code in (2, 3), result.err
        assert REASON_BY_LEAK[leak] in result.err
    else:
        assert result.code == 0, result.err


def write_train_and_test(leak, has_leak):
    for frame, path in zip(make_train_and_test(leak, has_leak), ["train.csv", "test.csv"], strict=True):
        frame.to_csv(path, index=False)


parametrize_leaks = pytest.mark.parametrize("leak", REASON_BY_LEAK)
parametrize_presence = pytest.mark.parametrize("has_leak", [True, False], ids=["leak", "clean"])


@parametrize_presence
@parametrize_leaks
@pytest.mark.parametrize("route", ["classify", "evaluate", "--model"])
def test_gate_on_test_file(fecli, route, leak, has_leak):
    write_train_and_test(leak, has_leak)
    if leak == "sample" and has_leak:
        fecli(format_step(STEP_BY_LEAK[leak], "test.csv"), "-o sample.csv")
    elif leak == "features":
        make_table(leak, has_leak).to_csv("all.csv", index=False)
        fecli(format_step(STEP_BY_LEAK[leak], "all.csv" if has_leak else "train.csv"), "--save fe.json -o out.csv")
        fecli("extract train.csv --model fe.json -o train_features.csv")
        fecli("extract test.csv --model fe.json -o test_features.csv")
    train_path = "train_features.csv" if leak == "features" else "train.csv"
    test_path = next(path for path in ("sample.csv", "test_features.csv", "test.csv") if Path(path).exists())
    if route == "--model":
        fecli("classify", train_path, "--save model.json")
        result = fecli("classify", test_path, "--model model.json", GATE, code=None)
    else:
        result = fecli(route, train_path, "--test", test_path, GATE, code=None)
    assert_gate_outcome(result, leak, has_leak)


@parametrize_presence
@parametrize_leaks
@pytest.mark.parametrize("route", ["pipe", "-o", ">"])
def test_gate_on_command_output(fecli, route, leak, has_leak):
    write_train_and_test(leak, has_leak)
    command = format_step(get_step(leak, has_leak), "train.csv")
    output = fecli(command, "-o out.csv" if route == "-o" else "").out
    if route == ">":
        Path("out.csv").write_text(output, "utf-8")
    test_flag = "" if leak in STEP_BY_LEAK else "--test test.csv"
    result = fecli("classify", "-" if route == "pipe" else "out.csv", test_flag, GATE, stdin=output, code=None)
    assert_gate_outcome(result, leak, has_leak)


@parametrize_presence
@pytest.mark.parametrize(
    "options", ["--fe par", "--fe npar:components=2", "--fe par --size 50%", "--fe pca:components=2 --alpha 2"]
)
def test_gate_on_separately_extracted_test_file(fecli, options, has_leak):
    write_train_and_test("features", has_leak)
    Path("train_features.csv").write_text(fecli("extract train.csv --save fe.json", options).out, "utf-8")
    test_output = fecli("extract test.csv", options if has_leak else "--model fe.json").out
    Path("test_features.csv").write_text(test_output, "utf-8")
    result = fecli("classify train_features.csv --test test_features.csv", GATE, code=None)
    assert_gate_outcome(result, "features", has_leak)


@parametrize_presence
@parametrize_leaks
def test_gate_in_python(leak, has_leak):
    train, test = make_train_and_test(leak, has_leak)
    command, options = get_step(leak, has_leak)
    table = getattr(api, command)(train, **options)
    keywords = {"min": {"accuracy": 0.05}} | ({} if leak in STEP_BY_LEAK else {"test": test})
    if has_leak:
        with pytest.raises((GateError, UsageError), match=REASON_BY_LEAK[leak]):
            api.classify(table, **keywords)
    else:
        api.classify(table, **keywords)


@pytest.mark.parametrize("method", ["pca:components=3", "select:components=1"])
@pytest.mark.parametrize("is_confirmed", [True, False])
def test_confirmation_is_stored_in_metadata_and_models(fecli, method, is_confirmed):
    write_train_and_test("column", True)
    use_flag = "--use c4" if is_confirmed else ""
    code = 0 if is_confirmed else 3
    stderr = fecli("extract train.csv --holdout 30% -o out.csv --fe", method, use_flag).err
    assert ("column 'c4' alone predicts" in stderr) != is_confirmed
    fecli("evaluate out.csv", GATE, code=code)
    fecli("classify train.csv --save model.json --fe", method, use_flag)
    fecli("classify test.csv --model model.json", GATE, code=code)
