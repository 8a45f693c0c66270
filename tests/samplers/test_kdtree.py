import numpy as np
import pytest

from fecli.samplers.kdtree import build_kdtree_leaves
from tests import reference_implementations
from tests.helpers import make_blobs, make_dataset
from tests.samplers.helpers import sample_row_indices


@pytest.mark.parametrize("is_binary", [False, True])
def test_build_kdtree_leaves_matches_reference_implementation(is_binary):
    X = make_blobs((60, 51))[0]
    X = (X > 0).astype(float) if is_binary else X
    row_indices = np.arange(len(X))
    expected = [leaf.tolist() for leaf in reference_implementations.build_kdtree_leaves(X, row_indices, 7)]
    assert [leaf.tolist() for leaf in build_kdtree_leaves(X, row_indices, 7)] == expected


def test_kdtree_samples_same_fraction_of_each_leaf():
    X, y = make_blobs((100, 100))
    row_indices = sample_row_indices("kdtree:bucket=25", make_dataset(X, y), 40)
    X_scaled = (X - X.min(0)) / np.ptp(X, axis=0)
    leaves = reference_implementations.build_kdtree_leaves(X_scaled, np.arange(200), 25)
    assert {np.isin(leaf, row_indices).sum() for leaf in leaves} == {5}


def test_build_kdtree_leaves_splits_node_whose_subsample_is_constant():
    X = np.zeros((100, 2))
    X[1:99, 1] = np.arange(1, 99)
    leaves = build_kdtree_leaves(X, np.arange(100), 10, max_split_sample_rows=1)
    assert max(map(len, leaves)) <= 10


def test_build_kdtree_leaves_with_row_sizes_matches_repeated_rows():
    rng = np.random.default_rng(0)
    X, counts = rng.random((60, 3)), rng.integers(1, 6, 60)
    repeats = np.repeat(np.arange(60), counts)
    expected = [set(repeats[leaf]) for leaf in build_kdtree_leaves(X[repeats], np.arange(len(repeats)), 20)]
    assert [set(leaf) for leaf in build_kdtree_leaves(X, np.arange(60), 20, row_sizes=counts)] == expected
