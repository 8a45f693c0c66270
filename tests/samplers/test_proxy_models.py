import numpy as np
import pytest

from fecli.samplers.proxy_models import ProxyModelTrainer
from tests.helpers import make_dataset
from tests.samplers.helpers import make_noisy_ring


@pytest.mark.parametrize(("column_count", "expected_count"), [(100, 100), (300, 100)])
def test_proxy_model_trainer_keeps_informative_columns_of_wide_table(column_count, expected_count):
    X, y = make_noisy_ring(2000, column_count=column_count)
    proxy_trainer = ProxyModelTrainer(make_dataset(X[:, ::-1].copy(), y), np.random.default_rng(0))
    names = [feature.name for feature in proxy_trainer.dataset.schema.features]
    assert len(names) == expected_count
    assert names[-2:] == [f"x{column_count - 2}", f"x{column_count - 1}"]
