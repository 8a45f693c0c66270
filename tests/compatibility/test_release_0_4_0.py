"""Models written by release 0.4.0, with text and vector columns, load and give the recorded predictions."""

import io

import pandas as pd
import pytest

from tests.helpers import ROOT

DIRECTORY = ROOT / "tests" / "fixtures" / "released-0.4.0"


@pytest.mark.parametrize("learner", ["boost", "linear"])
def test_model_gives_recorded_probabilities(fecli, learner):
    path = DIRECTORY / f"model-{learner}.json"
    output = fecli("classify --probabilities", DIRECTORY / "inference.csv", "--model", path).out
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(output)), pd.read_csv(path.with_suffix(".csv")), rtol=1e-5)
