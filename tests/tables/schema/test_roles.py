"""Selection of the default target column."""

import pytest

from tests.tables.helpers import CATEGORICAL_ROWS, get_info, join_lines


def test_multiple_default_target_names_are_rejected(fecli):
    assert "several columns" in fecli("info", stdin=join_lines("class,size,label", *CATEGORICAL_ROWS), code=1).err
    assert list(get_info(fecli, stdin=join_lines("class,size,sold", *CATEGORICAL_ROWS))["classes"]) == ["blue", "red"]


@pytest.mark.parametrize(("flags", "expected_classes"), [("--ignore sold", ["big", "small"]), ("", ["no", "yes"])])
def test_ignored_column_is_not_default_target(fecli, flags, expected_classes):
    assert (
        list(get_info(fecli, flags, stdin=join_lines("colour,size,sold", *CATEGORICAL_ROWS))["classes"])
        == expected_classes
    )
