"""Row validation that the CSV and ARFF readers share."""

import pytest

from tests.tables.helpers import TREES_ARFF, TREES_CSV, replace_cell


@pytest.mark.parametrize("command", ["info", "sample"])
@pytest.mark.parametrize("text", [TREES_CSV, TREES_ARFF], ids=["csv", "arff"])
@pytest.mark.parametrize(
    ("column_index", "value", "expected_message"),
    [
        (1, None, "found 4 values"),
        (4, None, "found 4 values"),
        (1, "1,2", "found 6 values"),
        (1, "about", "'about' is not a number"),
        (1, "1_0", "'1_0' is not a number"),
        (2, "-inf", "infinite"),
        (2, "1e400", "infinite"),
        (4, '"oak', "not closed"),
    ],
)
@pytest.mark.parametrize("line_number", [9, 30])
def test_invalid_row_error_reports_line_number(
    write_input, fecli, command, text, column_index, value, expected_message, line_number
):
    message = fecli(command, write_input(replace_cell(text, line_number, column_index, value)), code=1).err
    assert f"line {line_number}:" in message
    assert expected_message in message
