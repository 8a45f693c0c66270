"""The quality gate options."""

import pytest

from fecli.options.definitions import EvaluationOptions


@pytest.mark.parametrize("bounds", [["recall=0.5", "auc=90%"], [("recall", 0.5), ("auc", 0.9)]])
def test_bounds_from_iterator_keep_all_entries(bounds):
    options = EvaluationOptions(min=iter(bounds), max=iter(bounds))
    assert options.min == options.max == (("recall", 0.5), ("auc", 0.9))


@pytest.mark.parametrize("command", ["evaluate", "classify", "recommend"])
@pytest.mark.parametrize(("metric", "expected"), [("auc", "--min auc="), ("log_loss", "--max log_loss=")])
def test_min_accuracy_is_rejected_with_another_metric(fecli, command, metric, expected):
    assert expected in fecli(command, "haberman --min-accuracy 0.5 --metric", metric, code=2).err


@pytest.mark.parametrize("flags", ["", "--metric accuracy"])
def test_min_accuracy_gates_accuracy(fecli, flags):
    assert "--min accuracy=0.93" in fecli("evaluate haberman --runs 1 --min-accuracy 0.93", flags, code=3).err
