"""Sample weights in input files, scores and output files."""

import json
import shutil

import numpy as np
import pytest

from tests.helpers import CASES, read_dataset
from tests.pipeline.helpers import write_weighted_table


def test_weight_column_is_excluded_from_features_and_scores_like_repeated_rows(fecli):
    frame = write_weighted_table(np.arange(30) % 4)
    frame.loc[frame.index.repeat(frame.w)].drop(columns="w").to_csv("repeated.csv", index=False)
    info = json.loads(fecli("info data.csv --weight w").out)
    assert (info["weight"], "w" in info["features"]) == ("w", False)

    def run_on_both_tables(command):
        flags = "--metric log_loss --fe pca:components=1"
        inputs = ("data.csv --test data.csv --weight w", "repeated.csv --test repeated.csv")
        return [fecli(command, arguments, flags).out for arguments in inputs]

    weighted, repeated = run_on_both_tables("evaluate --format json")
    assert json.loads(weighted)[0]["log_loss"] == pytest.approx(json.loads(repeated)[0]["log_loss"])
    weighted, repeated = run_on_both_tables("classify --format markdown")
    assert weighted.splitlines()[4] == repeated.splitlines()[4]


@pytest.mark.parametrize("weight", ["-1", "", "heavy"])
def test_invalid_weight_error_names_line(fecli, weight):
    write_weighted_table([1, 2, weight] + [1] * 27, "fecli_weight")
    assert "line 4: a weight must be" in fecli("evaluate data.csv", code=1).err


def test_arff_instance_weights_are_written_to_every_format(fecli):
    shutil.copy(CASES / "arff_instance_weights.arff", "in.arff")
    weights = read_dataset("in.arff").weights
    assert np.ptp(weights) > 0
    for command, output_path in [("sample", "out.arff"), ("sample", "out.csv"), ("extract", "out.parquet")]:
        fecli(command, "in.arff -o", output_path)
        np.testing.assert_array_equal(read_dataset(output_path).weights, weights)
