"""JSON and JSON Lines input."""

import json
import zipfile

import numpy as np

from tests.tables.helpers import READING_FIXTURES, get_info


def test_json_is_detected_from_content(fecli):
    text = (READING_FIXTURES / "rows.jsonl").read_text()
    records = [json.loads(line) for line in text.splitlines()]
    with zipfile.ZipFile("rows.zip", "w") as archive:
        archive.writestr("rows.jsonl", text)
    for info in (
        get_info(fecli, stdin=text),
        get_info(fecli, "rows.zip"),
        get_info(fecli, stdin=json.dumps(records, indent=2)),
    ):
        assert (info["rows"], info["features"]) == (60, ["a", "b"])
    assert get_info(fecli, stdin=json.dumps([*records, {"a": np.nan, "b": 1, "class": 0}]))["missing"] == 1
    assert get_info(fecli, READING_FIXTURES / "huge-integers.jsonl")["rows"] == 60


def test_distinct_nested_keys_round_trip_without_expansion(fecli):
    text = "".join(f'{{"o": {{"k{row}": 1}}, "x": {row % 7}, "class": {row % 2}}}\n' for row in range(20_000))
    assert fecli("sample --no-record", stdin=text).out == text
