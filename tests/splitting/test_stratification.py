"""Allocation of rows to rare classes."""

from tests.helpers import CASES


def test_sample_keeps_rare_class_or_reports_its_absence(fecli):
    path = CASES / "rare_class_rounds_to_zero.csv"
    assert "ash" in fecli("sample --size 20%", path).get_column("kind")
    assert "no row of class 'ash'" in fecli("sample --rows 2", path).err
