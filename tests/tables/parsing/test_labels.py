"""Normalization of class labels."""

from tests.tables.helpers import get_info, write_lines


def test_whitespace_and_control_characters_are_normalized_in_labels(fecli):
    labels = ["very good", "bad"] * 10 + ["very  good", "very\xa0good", "bad\u200b", "bad\x1a"]
    write_lines("x,class", *(f"{row % 5},{label}" for row, label in enumerate(labels)))
    assert get_info(fecli, "data.csv")["classes"] == {"bad": 12, "very good": 12}
