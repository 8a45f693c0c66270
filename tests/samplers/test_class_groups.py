import numpy as np
import pandas as pd

from fecli import api
from fecli.samplers.class_groups import merge_similar_classes
from tests.helpers import make_dataset


def make_ordered_classes(class_count):
    y = np.repeat(np.arange(class_count), 6)
    return y[:, None] + np.random.default_rng(0).normal(0, 0.1, (len(y), 2)), y


def test_many_classes_are_merged_with_their_neighbors():
    groups = merge_similar_classes(make_dataset(*make_ordered_classes(160))).strata
    assert np.count_nonzero(np.diff(groups)) + 1 == len(set(groups)) == 16


def test_few_classes_are_not_merged():
    dataset = make_dataset(*make_ordered_classes(100))
    assert merge_similar_classes(dataset) is dataset


def test_coreset_keeps_the_weight_of_each_of_many_classes():
    X, y = make_ordered_classes(160)
    sample = api.sample(pd.DataFrame(X).assign(label=[f"c{label}" for label in y]), sampler="coreset", rows=320)
    np.testing.assert_allclose(sample.groupby("label")["fecli_weight"].sum(), np.full(160, 2), rtol=1e-3)


def test_condense_herds_many_classes():
    X, y = make_ordered_classes(160)
    table = pd.DataFrame(X).assign(label=[f"c{label}" for label in y])
    assert list(api.sample(table, sampler="condense", rows=320).index) == list(
        api.sample(table, sampler="herding", rows=320).index
    )
