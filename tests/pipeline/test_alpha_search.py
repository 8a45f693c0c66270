import numpy as np
import pytest

from tests.helpers import write_csv


@pytest.mark.parametrize("search", ["grid", "hill", "genetic"])
def test_auto_alpha_finds_shift_that_improves_accuracy(fecli, search):
    """The classes differ along (1, 1), which is orthogonal to the first principal component without the DCG shift."""
    rng = np.random.default_rng(0)
    y, nuisance = np.arange(300) % 2, rng.normal(size=300) * 3
    write_csv("data.csv", np.column_stack([nuisance + y, -nuisance + y]) + rng.normal(size=(300, 2)) / 4, y)
    zero, auto = fecli(f"sweep data.csv --size 1 --fe pca:components=1 --alpha 0,auto --search {search} --runs 2").rows
    assert float(zero["accuracy"]) < 0.65
    assert float(auto["accuracy"]) > 0.95
