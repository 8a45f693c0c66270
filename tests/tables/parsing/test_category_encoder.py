"""Merging of equivalent category spellings."""

import pytest

import fecli as api
from tests.tables.helpers import write_column_csv


@pytest.mark.parametrize("variant", ["MIT press", "MIT Press."])
def test_near_duplicate_categories_are_merged(fecli, variant):
    path = write_column_csv(["MIT Press", "MIT Press", variant, "Elsevier"])
    assert repr(variant) in fecli("info", path).err
    assert api.load(path).x.value_counts().to_dict() == {"MIT Press": 36, "Elsevier": 12}
