import numpy as np
import pytest

from fecli.splitting.quantile_bins import compute_quantile_bins


def test_bins_are_balanced_if_every_second_target_is_missing(monkeypatch):
    monkeypatch.setattr("fecli.splitting.quantile_bins._MAX_QUANTILE_SAMPLE_SIZE", 500)
    targets = np.arange(1000.0)
    targets[::2] = np.nan
    assert np.bincount(compute_quantile_bins(targets) + 1).tolist() == [500] + [50] * 10


@pytest.mark.parametrize("rare_value", [-1, 1])
def test_rare_value_outside_quantile_sample_gets_own_bin(monkeypatch, rare_value):
    monkeypatch.setattr("fecli.splitting.quantile_bins._MAX_QUANTILE_SAMPLE_SIZE", 500)
    targets = np.zeros(1000)
    targets[1] = rare_value
    assert sorted(np.bincount(compute_quantile_bins(targets))) == [1, 999]
