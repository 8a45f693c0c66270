"""Inference of split constraints."""

import numpy as np
import pandas as pd
import pytest

from fecli import bundled_datasets
from fecli.data.table_schema import SplitConstraints
from tests.helpers import make_dependent_noise, read_dataset
from tests.tables.helpers import write_arff


@pytest.mark.parametrize("file_format", ["csv", "arff", "parquet"])
@pytest.mark.parametrize("kind", ["named", "plain", "numbered", "stem", "copies", "drift", "drift in days first"])
def test_split_constraints_are_detected_and_preserved_in_every_format(fecli, kind, file_format):
    make_dependent_noise(kind, 0).to_csv("data.csv", index=False)
    expected = read_dataset("data.csv").split_constraints
    assert expected != SplitConstraints()
    fecli(f"sample data.csv --size 60% -o sample.{file_format}")
    assert read_dataset(f"sample.{file_format}").split_constraints == expected


@pytest.mark.parametrize("name", bundled_datasets.get_dataset_paths())
def test_bundled_datasets_have_no_split_constraints(name):
    assert read_dataset(name).split_constraints == SplitConstraints()


def test_duplicate_rows_of_low_cardinality_table_are_not_grouped(fecli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.poisson(1.5, size=(3000, 4))).add_prefix("x")
    frame.assign(label=frame.x0 + rng.normal(size=3000) > 1.5).to_csv("coarse.csv", index=False)
    assert read_dataset("coarse.csv").split_constraints == SplitConstraints()


@pytest.mark.parametrize("repeat_count", [1, 4])
def test_duplicate_rows_are_detected_in_sparse_binary_data(fecli, repeat_count):
    rng = np.random.default_rng(0)
    rows = [[f"{index} 1" for index in sorted(rng.permutation(600)[:12])] + ["600 b"] * (row % 2) for row in range(60)]
    path = write_arff(
        [f"w{index} {{0,1}}" for index in range(600)], ["{" + ",".join(row) + "}" for row in rows] * repeat_count
    )
    assert read_dataset(path).split_constraints.group_duplicates == (repeat_count > 1)
