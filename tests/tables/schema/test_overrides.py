"""Column overrides that the file format declares."""

import numpy as np
import pandas as pd
import pytest

import fecli as api
from fecli.errors import UsageError
from tests.tables.helpers import get_info, write_arff


@pytest.mark.parametrize(
    ("kind", "declarations", "expected_ignored"),
    [("string", [], ["w"]), ("{p,q,r}", ["@inputs x", "@outputs class"], ["w"]), ("{p,q,r}", [], [])],
)
def test_arff_string_type_and_keel_inputs_exclude_column_from_features(fecli, kind, declarations, expected_ignored):
    rows = [f"{'pqr'[row % 3]},{row}.5,{'ab'[row % 2]}" for row in range(30)]
    assert get_info(fecli, write_arff([f"w {kind}", "x real"], rows, *declarations))["ignored"] == expected_ignored


def make_store_table():
    """Return a table whose target is an offset per integer-coded store, plus noise."""
    rng = np.random.default_rng(0)
    stores = np.repeat(np.arange(1, 46), 12)
    sales = 10 * rng.normal(size=46)[stores] + rng.normal(size=len(stores))
    return pd.DataFrame({"Store": stores, "x": rng.normal(size=len(stores)), "sales": sales})


def test_use_with_nominal_keeps_group_like_column_as_feature():
    table = make_store_table()
    assert api.evaluate(table, runs=2, jobs=1).r2[0] < 0.1
    assert api.evaluate(table, use="Store", nominal="Store", runs=2, jobs=1).r2[0] > 0.9


@pytest.mark.parametrize(
    "names", [("use", "ignore"), ("use", "target"), ("use", "group"), ("weight", "nominal"), ("weight", "use")]
)
def test_conflicting_options_for_one_column_are_named(names):
    with pytest.raises(UsageError, match=f"'Store' cannot be in both --{names[0]} and --{names[1]}"):
        api.load(make_store_table(), **dict.fromkeys(names, "Store"))
