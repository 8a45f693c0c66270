import itertools

import numpy as np
import pytest
import scipy.stats

from fecli.experiments import statistics
from fecli.experiments.statistics import ResamplingCorrection, compute_corrected_t_test
from fecli.metrics.confidence_intervals import compute_wilson_interval
from tests.helpers import FAULTS

SCORE_MATRIX = np.random.default_rng(0).normal(size=(12, 4)).round(1) + np.arange(4) / 2


def test_same_time_windows_give_same_p_value_for_any_run_count(fecli):
    p_values = []
    for flags in ("--runs 5", "--folds 5", "--runs 20"):
        fecli(
            "sweep", FAULTS / "scores" / "dated.csv", "--size 100% --fe plain --classifier nb,knn --trials t.csv", flags
        )
        p_values.append(float(fecli("compare t.csv").rows[0]["p"]))
    assert p_values == pytest.approx([p_values[0]] * 3)


def test_corrected_t_test_controls_type_1_error_with_overlapping_windows():
    rng = np.random.default_rng(0)
    starts = np.linspace(400, 700, 30).astype(int)
    correction = ResamplingCorrection.from_split_sizes("time", starts.astype(float), np.full(30, 300.0))
    rows = rng.normal(size=(1000, 4000))
    differences = np.array([rows[start : start + 300].mean(axis=0) for start in starts])
    assert (
        compute_corrected_t_test(differences[correction.run_indices], correction.test_train_ratio) < 0.05
    ).mean() <= 0.05


def test_corrected_t_test_is_paired_t_test_with_inflated_variance():
    differences = SCORE_MATRIX[:, :1] - SCORE_MATRIX[:, 1:]
    t = scipy.stats.ttest_1samp(differences, 0).statistic / np.sqrt(1 + 12 * 0.25)
    np.testing.assert_allclose(
        statistics.compute_corrected_t_test(differences, 0.25), 2 * scipy.stats.t.sf(np.abs(t), 11)
    )
    assert statistics.compute_corrected_t_test(np.array([[0, 0.1]] * 3), 0.25).tolist() == [1, 0]


def test_friedman_wilcoxon_holm_and_wilson_match_reference_values():
    assert statistics.compute_friedman_p_value(SCORE_MATRIX) == pytest.approx(
        scipy.stats.friedmanchisquare(*SCORE_MATRIX.T).pvalue
    )
    assert statistics.compute_wilcoxon_test(np.arange(1.0, 7)) == pytest.approx((21, 2 ** (1 - 6)))
    np.testing.assert_allclose(
        statistics.apply_holm_correction(np.array([0.04, 0.01, 0.03, 0.5])), [0.09, 0.04, 0.09, 0.5]
    )
    interval = scipy.stats.binomtest(17, 20).proportion_ci(method="wilson")
    assert compute_wilson_interval(0.85, 20) == pytest.approx(tuple(interval), abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_wilcoxon_p_value_matches_exact_sign_permutation_test(seed):
    differences = np.random.default_rng(seed).integers(-3, 5, size=9).astype(float)  # with ties and zeros
    ranks = scipy.stats.rankdata(np.abs(differences)) * np.abs(np.sign(differences))
    null_rank_sums = np.array(list(itertools.product([-1, 1], repeat=9))) @ ranks
    rank_sum, p = statistics.compute_wilcoxon_test(differences)
    assert (rank_sum, p) == pytest.approx(
        (np.sign(differences) @ ranks, np.mean(np.abs(null_rank_sums) >= abs(rank_sum)))
    )


def test_wilcoxon_matches_scipy_on_large_sample():
    differences = np.random.default_rng(0).normal(0.1, 1, size=300)
    assert statistics.compute_wilcoxon_test(differences)[1] == pytest.approx(
        scipy.stats.wilcoxon(differences).pvalue, rel=0.01
    )
