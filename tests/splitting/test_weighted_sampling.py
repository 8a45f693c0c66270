import numpy as np
import pytest

from fecli.splitting.weighted_sampling import draw_bounded_subset, draw_by_weight
from tests.helpers import make_dataset


def test_draw_by_weight_has_capped_proportional_inclusion_probabilities():
    weights = np.array([100, 4, 2, 1, 1.0])
    leaves = [np.arange(2), np.arange(2, 5)]
    rng = np.random.default_rng(0)
    samples = np.sort([draw_by_weight(leaves, weights, 2, rng) for _ in range(2000)])
    assert (samples[:, 0] < samples[:, 1]).all()
    assert np.bincount(samples.ravel()) / 2000 == pytest.approx([1, 0.5, 0.25, 0.125, 0.125], abs=0.03)


def test_draw_bounded_subset_keeps_rare_class_and_weights_restore_its_fraction():
    dataset = make_dataset(np.zeros((20_000, 1)), np.repeat([0, 1], [19_950, 50]))
    row_indices, weights = draw_bounded_subset(dataset, dataset.strata, 1000, np.random.default_rng(0))
    labels = dataset.strata[row_indices]
    assert np.bincount(labels).tolist() == [950, 50]
    assert np.bincount(labels, weights) == pytest.approx([997.5, 2.5])


def test_draw_bounded_subset_without_rare_class_is_proportional_and_unweighted():
    dataset = make_dataset(np.zeros((20_000, 1)), np.repeat([0, 1], [16_000, 4000]))
    row_indices, weights = draw_bounded_subset(dataset, dataset.strata, 1000, np.random.default_rng(0))
    assert np.bincount(dataset.strata[row_indices]).tolist() == [800, 200]
    assert weights is None
