import numpy as np
import pytest

from fecli.model_search import cross_validator
from fecli.model_search.size_search import _interpolate_required_rows
from tests.helpers import make_blobs, write_csv
from tests.model_search.helpers import SMALL_SEARCH_FLAGS


def test_sample_size_stops_growing_when_accuracy_plateaus(fecli, monkeypatch):
    monkeypatch.setattr(cross_validator, "_FIXED_SPLIT_ROW_THRESHOLD", 2000)
    X, y = make_blobs((8000, 8000), columns=3, separation=4)
    write_csv("large.csv", np.round(X, 3), y)
    assert int(fecli(f"recommend large.csv {SMALL_SEARCH_FLAGS} --tolerance 0").rows[0]["rows"]) < 3000


@pytest.mark.parametrize(
    ("min_score", "expected_row_count"), [(0.5, 100), (0.7, 1000), (0.8, 10_000), (0.85, 10_000 * 2**0.5)]
)
def test_required_rows_are_interpolated_on_log_scale(min_score, expected_row_count):
    assert _interpolate_required_rows({100: 0.6, 10_000: 0.8, 20_000: 0.9}, min_score) == pytest.approx(
        expected_row_count
    )
