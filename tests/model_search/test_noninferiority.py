import numpy as np
import pytest

from fecli.metrics.predictions import LabeledPredictions
from fecli.metrics.scores import METRICS
from fecli.model_search.noninferiority import compute_paired_difference


def test_paired_difference_interval_matches_closed_form():
    rng = np.random.default_rng(0)
    y_true = rng.integers(0, 2, 8000)
    first, second = (np.where(rng.random(8000) < error_rate, 1 - y_true, y_true) for error_rate in (0.12, 0.1))
    difference = compute_paired_difference(
        [LabeledPredictions(y_true, first)],
        [LabeledPredictions(y_true, second)],
        METRICS["accuracy"],
        0.01,
        np.arange(8000),
    )
    row_differences = 100 * ((first == y_true).astype(float) - (second == y_true))
    assert difference.points == pytest.approx(row_differences.mean())
    assert difference.upper_bound - difference.points == pytest.approx(
        1.645 * row_differences.std() / np.sqrt(8000), rel=0.25
    )


def test_identical_predictions_on_few_rows_do_not_show_noninferiority():
    predictions = LabeledPredictions(np.arange(50) % 2, np.arange(50) % 2)
    assert not compute_paired_difference(
        [predictions], [predictions], METRICS["accuracy"], 0.01, np.arange(50)
    ).is_within_tolerance(5)


@pytest.mark.parametrize(
    ("metric_name", "expected_points"),
    [("accuracy", 0.1), ("balanced_accuracy", 100 / 6), ("auc", 100 / 6), ("log_loss", 100 / 6), ("recall", 100 / 3)],
)
def test_interval_of_identical_predictions_depends_on_rarer_class(metric_name, expected_points):
    y_true = (np.arange(3000) < 3).astype(int)
    predictions = LabeledPredictions(y_true, y_true, np.eye(2)[y_true], positive_index=1)
    difference = compute_paired_difference([predictions], [predictions], METRICS[metric_name], 0.01, np.arange(3000))
    assert difference.lower_bound == pytest.approx(-expected_points)
