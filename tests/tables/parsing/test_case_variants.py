"""Categories that differ only in letter case are merged unless both are common."""

import pytest

from tests.helpers import read_dataset


@pytest.mark.parametrize("header", ["unit,class", "c1,c2"])
@pytest.mark.parametrize(
    ("variant", "row_count", "expected"), [("mPa", 50, ("MPa", "mPa")), ("mPa", 3, ("MPa",)), ("MPa.", 50, ("MPa",))]
)
def test_only_common_case_variants_stay_distinct(tmp_path, header, variant, row_count, expected):
    units = ["MPa"] * 60 + [variant] * row_count + ["bar"] * 20
    path = tmp_path / "units.csv"
    path.write_text("\n".join([header, *(f"{unit},{'ab'[row % 2]}" for row, unit in enumerate(units)), ""]))
    assert set(read_dataset(str(path)).schema.features[0].categories) == {*expected, "bar"}
