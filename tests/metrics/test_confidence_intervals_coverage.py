"""Coverage and width of 95% confidence intervals in seeded simulations, against a cluster bootstrap."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

from fecli.metrics.confidence_intervals import build_clusterings, compute_wilson_interval, estimate_recall_sample_sizes
from fecli.metrics.predictions import LabeledPredictions
from fecli.metrics.scores import METRICS

ROW_COUNT = 600
RUN_COUNT = 200
BOOTSTRAP_RUN_COUNT = 12
RESAMPLE_COUNT = 60
AUTOCORRELATION = 0.9
TRUE_SCORES = {"accuracy": norm.cdf(1), "recall": norm.cdf(1), "auc": norm.cdf(2**0.5), "r2": 0.75}
STRUCTURES = {
    # The cluster sizes, and the fraction of the noise variance that a cluster shares.
    "independent": ([1] * ROW_COUNT, 0),
    "even": ([10] * 60, 0.4),
    "uneven": ([100, 60, 40] + [20] * 5 + [10] * 15 + [3] * 50, 0.2),
    "dominant": ([240] + [6] * 60, 0.1),
    "duplicated": ([1] * 150 + [3] * 100 + [6] * 25, 1),
    "time": ([30] * 20, 0.5),
}


def simulate_predictions(rng, structure, metric_name, clusters):
    """Return predictions with standard normal noise that is correlated within `clusters` or over time."""
    shared_fraction = STRUCTURES[structure][1]

    def draw_noise():
        if structure == "time":
            innovations = rng.normal(size=2 * ROW_COUNT) * np.sqrt(1 - AUTOCORRELATION**2)
            shared = lfilter([1], [1, -AUTOCORRELATION], innovations)[ROW_COUNT:]
        else:
            shared = rng.normal(size=ROW_COUNT)[clusters]
        return np.sqrt(shared_fraction) * shared + np.sqrt(1 - shared_fraction) * rng.normal(size=ROW_COUNT)

    if metric_name == "r2":
        targets = draw_noise()
        return LabeledPredictions(targets, targets + draw_noise() / 2)
    labels = (draw_noise() > 0).astype(int)
    probabilities = norm.cdf((2 * labels - 1) * (1 + draw_noise()))
    y_proba = np.column_stack([1 - probabilities, probabilities])
    return LabeledPredictions(labels, y_proba.argmax(axis=1), y_proba, positive_index=1)


def compute_bootstrap_width(rng, metric, predictions, clusters):
    """Return the width of the normal 95% interval from resampling `clusters` with replacement."""
    rows_by_cluster = np.split(np.arange(ROW_COUNT), np.flatnonzero(np.diff(clusters)) + 1)
    resamples = rng.integers(len(rows_by_cluster), size=(RESAMPLE_COUNT, len(rows_by_cluster)))
    scores = [
        metric.compute_score(predictions.take_rows(np.concatenate([rows_by_cluster[index] for index in resample])))
        for resample in resamples
    ]
    return 2 * norm.ppf(0.975) * np.std(scores, ddof=1)


@pytest.mark.parametrize("metric_name", TRUE_SCORES)
@pytest.mark.parametrize("structure", STRUCTURES)
def test_interval_covers_true_score_and_is_at_most_twice_bootstrap_width(structure, metric_name):
    rng = np.random.default_rng(0)
    metric = METRICS[metric_name]
    sizes = STRUCTURES[structure][0]
    clusters = np.repeat(np.arange(len(sizes)), sizes)
    groups, times = (None, np.arange(ROW_COUNT, dtype=float)) if structure == "time" else (clusters, None)
    intervals = []
    bootstrap_widths = []
    for run_index in range(RUN_COUNT):
        predictions = simulate_predictions(rng, structure, metric_name, clusters)
        clusterings = build_clusterings((predictions.y_true > 0).astype(int), groups, times)
        if metric_name == "recall":
            sample_size = estimate_recall_sample_sizes(predictions, clusterings)[1]
            intervals.append(compute_wilson_interval(metric.compute_score(predictions), sample_size))
        else:
            intervals.append(metric.compute_confidence_interval(predictions, clusterings))
        if run_index < BOOTSTRAP_RUN_COUNT:
            bootstrap_widths.append(compute_bootstrap_width(rng, metric, predictions, clusters))
    lows, highs = np.transpose(intervals)
    coverage = np.mean((lows <= TRUE_SCORES[metric_name]) & (TRUE_SCORES[metric_name] <= highs))
    width_ratio = np.mean((highs - lows)[:BOOTSTRAP_RUN_COUNT]) / np.mean(bootstrap_widths)
    print(f"{structure} {metric_name}: coverage {coverage:.1%}, width ratio {width_ratio:.2f}")
    assert 0.9 <= coverage <= 0.99
    assert width_ratio <= 2
