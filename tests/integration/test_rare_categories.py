import pytest

from tests.helpers import FAULTS


@pytest.mark.parametrize("flags", ["--classifier boost", "--classifier boost --fe select:components=1"])
def test_boost_learns_from_rare_categories(fecli, flags):
    assert (
        float(fecli("evaluate --runs 5", FAULTS / "methods" / "thin-categories.csv", flags).rows[0]["accuracy"]) > 0.82
    )
