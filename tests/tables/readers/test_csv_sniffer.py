"""Detection of the delimiter, header and decimal mark of delimited text."""

import pytest

from fecli.errors import DataError
from tests.helpers import read_dataset
from tests.tables.helpers import get_info, join_lines


@pytest.mark.parametrize(
    ("text", "row_count", "features", "classes"),
    [
        ("x,tags,class\n1,a;b,p\n2,c;d,q\n1,a;b,p\n2,c;d,q\n", 4, ["x", "tags"], ["p", "q"]),
        (",0,1,2\n0,1.5,2.5,0\n1,3.5,1.5,1\n2,1.1,2.2,0\n3,3.1,1.2,1\n", 4, ["0", "1"], ["0", "1"]),
        ("1,2,0\n3,4,1\n5,6,1\n", 3, ["column_1", "column_2"], ["0", "1"]),
        ("red,big,a\nblue,small,b\ngreen,big,a\n", 3, ["column_1", "column_2"], ["a", "b"]),
        ("red,,,,a\nred,1,2,3,b\nblue,2,3,1,a\nred,2,2,2,a\n", 4, [f"column_{n}" for n in (1, 2, 3, 4)], ["a", "b"]),
        ('"x" "y" "kind"\n"1" 0.5 2.5 "a"\n"2" 1.5 3.5 "b"\n"3" 2.5 1.5 "a"\n', 3, ["x", "y"], ["a", "b"]),
        ("x,class\n1,none\n2,1\n3,2\n4,none\n5,NA\n", 5, ["x"], ["1", "2", "none"]),
        ("age,class\nINF,a\nADULT,b\nINF,a\nINF,b\n", 4, ["age"], ["a", "b"]),
        ("kids,class\n" + "0,a\n1,b\n2,a\n" * 20 + "3+,b\n" * 3, 63, ["kids"], ["a", "b"]),
    ],
    ids=[
        "semicolons in text",
        "pandas",
        "three numeric rows",
        "three text rows",
        "missing values in first row",
        "R",
        "none",
        "INF",
        "3+",
    ],
)
def test_sniffer_detects_edge_case_layouts(fecli, text, row_count, features, classes):
    info = get_info(fecli, stdin=text)
    assert (info["rows"], info["features"], list(info["classes"])) == (row_count, features, classes)
    output_info = get_info(fecli, stdin=fecli("sample", stdin=text).out)
    assert output_info["features"] == features


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("x;y;class\n" + "1;2;a\n" * 80 + "1;2,125;b\n", "--decimal"),
        ("x;amount;class\n1;950;a\n2;1.200;b\n3;870;a\n4;1.450;b\n", "--decimal"),
        ("400,410,variety\n" + "1.5,2.5,a\n3.5,1.5,b\n" * 200, "--header"),
        ("A,B,result\nA,B,x\nB,A,y\nA,A,x\nB,B,y\n", "--header"),
        (("u,v,class\n" + "p,q,a\nq,p,b\n" * 5) * 2, "line 12: the header"),
    ],
)
def test_ambiguous_layout_raises_data_error(write_input, text, expected_message):
    with pytest.raises(DataError, match=expected_message):
        read_dataset(write_input(text))


def test_header_with_year_column_names_is_detected(fecli):
    rows = [f"c{row},{'pq'[row % 2]},{row}.5,{row % 7},{row % 5},{row % 3}" for row in range(30)]
    assert get_info(fecli, "--target kind", stdin="\n".join(["country,kind,2000,2001,2002,2003", *rows]))["rows"] == 30


def test_comment_line_with_numbers_is_skipped(fecli):
    rows = [f"{row}.5,{row % 7},{'ab'[row % 2]}" for row in range(30)]
    assert get_info(fecli, stdin=join_lines("# seeds,10,20,30,40", "x,y,class", *rows))["features"] == ["x", "y"]
    assert get_info(fecli, stdin=join_lines("x,y,class", *rows).replace("x,", "# x,"))["rows"] == 30
