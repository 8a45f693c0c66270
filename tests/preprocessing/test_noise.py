import numpy as np

from fecli.preprocessing.noise import add_feature_noise, add_label_noise
from tests.helpers import make_blobs, make_dataset, write_csv


def test_label_and_feature_noise_have_requested_magnitude():
    dataset, rng = make_dataset(*make_blobs((2000, 2000))), np.random.default_rng(0)
    assert np.sum(add_label_noise(dataset, 0.2, rng).strata != dataset.strata) == 800
    noise = add_feature_noise(dataset, 0.5, rng).values - dataset.values
    np.testing.assert_allclose(noise.std(0), 0.5 * dataset.values.std(0), rtol=0.05)


def test_noise_is_added_only_to_training_rows(fecli):
    write_csv("data.csv", *make_blobs((200, 200), separation=5))
    assert float(fecli("evaluate data.csv --label-noise 20% --noise 0.2 --runs 3").rows[0]["accuracy"]) > 0.98
