"""Parquet input."""

import pandas as pd
import pytest

from fecli.errors import DataError
from fecli.options.definitions import InputOptions
from fecli.tables.readers.format_detection import open_table
from tests.helpers import FAULTS
from tests.tables.helpers import READING_FIXTURES, get_info


@pytest.mark.parametrize("name", ["pandas-named-index", "pandas-filtered"])
def test_pandas_index_is_excluded_from_features(fecli, name):
    path = FAULTS / f"{name}.parquet"
    frame = pd.read_parquet(path)
    info = get_info(fecli, path)
    assert {*info["features"], info["target"]} == set(frame.columns)


def test_missing_marker_matches_float32_values(fecli):
    assert get_info(fecli, READING_FIXTURES / "f32.parquet", "--missing=-999.9")["missing"] == 24


@pytest.mark.parametrize("source", ["parts/0.parquet", "parts"])
def test_file_replaced_between_passes_is_rejected(tmp_path, source):
    path = tmp_path / "parts" / "0.parquet"
    path.parent.mkdir()
    pd.DataFrame({"x": [1.0, 2.0], "class": ["a", "b"]}).to_parquet(path)
    reader = open_table(tmp_path / source, InputOptions())
    list(reader.iter_batches([0]))
    path.copy(tmp_path / "new.parquet", preserve_metadata=True).replace(path)
    with pytest.raises(DataError, match="changed while it was being read"):
        list(reader.iter_batches([0]))
