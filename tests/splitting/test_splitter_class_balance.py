import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fecli.splitting.splitter import CrossValidationFolds, create_holdout_split
from tests.helpers import make_blobs, make_dataset
from tests.samplers.helpers import CLASS_SIZES


@given(class_sizes=CLASS_SIZES.filter(lambda sizes: max(sizes) > 1), test_fraction=st.floats(0.01, 0.99))
def test_holdout_split_keeps_training_row_of_every_class(class_sizes, test_fraction):
    X, y = make_blobs(class_sizes)
    split = create_holdout_split(make_dataset(X, y), test_fraction, np.random.default_rng(0))
    assert len(split.test_indices)
    assert set(y[split.train_indices]) == set(y)


def test_cross_validation_folds_are_stratified():
    X, y = make_blobs((33, 20, 7))
    folds = CrossValidationFolds(make_dataset(X, y), 5, np.random.default_rng(0))
    assert np.ptp([np.bincount(y[folds[fold].test_indices]) for fold in range(5)], axis=0).max() <= 1
