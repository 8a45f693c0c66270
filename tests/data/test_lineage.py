"""Lineage prevents testing on a label-dependent sample."""

import pytest

import fecli as api
from fecli.errors import UsageError


@pytest.mark.parametrize("command", ["evaluate", "sweep", "classify", "recommend", "sample --holdout 20%"])
def test_splitting_label_dependent_sample_is_rejected(fecli, command):
    fecli("sample vehicle --sampler herding:tries=0 --size 10% -o herded.csv")
    subsample = fecli("sample herded.csv --size 90%").out
    assert "fecli evaluate ORIGINAL --sampler herding:tries=0 --size 10%" in fecli(command, stdin=subsample, code=2).err


def test_label_dependent_sample_is_accepted_for_training_but_not_testing(fecli):
    fecli("sample vehicle --size 80% -o train.csv --rest rest.csv")
    fecli("sample train.csv --sampler herding:tries=0 --size 10% -o herded.csv")
    assert fecli("evaluate herded.csv --test rest.csv").rows[0]["sampler"] == "herding:tries=0"
    assert "Test on other rows" in fecli("evaluate rest.csv --test herded.csv", code=2).err


def test_lineage_propagates_through_data_frames():
    with pytest.raises(UsageError, match="ORIGINAL"):
        api.evaluate(api.sample(api.load("glass"), sampler="herding:tries=0", size=0.3))
