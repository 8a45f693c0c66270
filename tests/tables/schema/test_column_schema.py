"""Inference of column kinds."""

from tests.helpers import read_dataset
from tests.tables.helpers import TREES_HEADER, TREES_ROWS


def test_column_with_leading_missing_values_is_inferred_from_all_rows(write_input):
    lines = [
        f"{'' if row < 25 else row % 3 / 2},{'' if row < 25 else 'ab'[row % 2]},{line}"
        for row, line in enumerate(TREES_ROWS)
    ]
    features = {
        feature.name: feature.categories
        for feature in read_dataset(write_input("\n".join([f"n,t,{TREES_HEADER}", *lines]))).schema.features
    }
    assert (features["n"], features["t"]) == (None, ("a", "b"))
