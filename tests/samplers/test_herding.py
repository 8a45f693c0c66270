import numpy as np
import pytest

from fecli.samplers.herding import run_kernel_herding
from tests import reference_implementations
from tests.helpers import make_blobs, make_dataset, read_dataset
from tests.samplers.helpers import sample_row_indices


def test_kernel_herding_matches_brute_force_energy_distance_minimization():
    X = make_blobs((25,), columns=2)[0]

    def find_best_addition(row_indices):
        candidates = set(range(25)) - set(row_indices)
        return min(
            candidates, key=lambda index: reference_implementations.compute_energy_distance(X[[*row_indices, index]], X)
        )

    expected = []
    for _ in range(4):
        expected.append(find_best_addition(expected))
    for position in [*range(4)] * 2:
        expected[position] = find_best_addition(expected[:position] + expected[position + 1 :])
    kernel = -np.linalg.norm(X[:, None] - X, axis=2)
    assert run_kernel_herding(kernel, kernel.mean(0), np.zeros(25), 4, []) == expected


@pytest.mark.parametrize("class_size", [400, 9000])
def test_herding_halves_class_mean_error_of_stratified_sampling(class_size):
    X, y = make_blobs((class_size, class_size // 2))

    def compute_mean_error(method):
        indices = sample_row_indices(method, make_dataset(X, y), class_size // 10)
        return sum(np.abs(X[indices][y[indices] == label].mean(0) - X[y == label].mean(0)).sum() for label in (0, 1))

    assert compute_mean_error("herding") < compute_mean_error("stratified") / 2


def test_herding_accepts_categorical_features_and_missing_values():
    dataset = read_dataset("lung-cancer")
    assert np.isnan(dataset.values).any()
    assert len(set(sample_row_indices("herding", dataset, 9))) == 9
