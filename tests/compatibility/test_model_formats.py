"""Model files of format versions 1 and 2 give their recorded output."""

import io

import pandas as pd
import pytest

from tests.helpers import CASES
from tests.pipeline.helpers import FORMATS


@pytest.mark.parametrize("path", sorted(FORMATS.glob("model-*.json")), ids=lambda path: path.name)
def test_old_model_predicts_recorded_labels(fecli, path):
    result = fecli("classify --model", path, CASES / "pair_test_unseen_category.csv")
    assert result.out == path.with_suffix(".csv").read_text()


@pytest.mark.parametrize("path", sorted(FORMATS.glob("wild-*.json")), ids=lambda path: path.name)
def test_old_model_gives_recorded_output_for_outliers_and_high_cardinality_features(fecli, path):
    command = "extract" if "lpp" in path.name else "classify --probabilities"
    actual = pd.read_csv(io.StringIO(fecli(command, FORMATS / "wild-later.csv", "--model", path).out))
    pd.testing.assert_frame_equal(actual, pd.read_csv(path.with_suffix(".csv")), rtol=1e-9)
