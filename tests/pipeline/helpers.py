"""Tables with a regression target, a rare class or sample weights."""

import numpy as np
import pandas as pd

from tests.helpers import CASES, ROOT

FORMATS = ROOT / "tests" / "fixtures" / "formats"


def make_regression_table(row_count, seed=0, noise_std=0.5):
    """Return six features and the target `price`, which depends only on x0, x1 and x2."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 6)).round(4)
    price = 3 * np.tanh(X[:, 0] + X[:, 1]) + X[:, 2] ** 2 + noise_std * rng.normal(size=row_count)
    return pd.DataFrame(X).add_prefix("x").assign(price=price.round(4))


def make_rare_class_table(row_count, seed=0):
    """Return four features and the target `label`, whose rare class `event` depends only on x0 and x1."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 4)).round(3)
    probabilities = 1 / (1 + np.exp(4.6 - 1.3 * X[:, 0] - np.abs(X[:, 1])))
    labels = np.where(rng.random(row_count) < probabilities, "event", "none")
    return pd.DataFrame(X).add_prefix("x").assign(label=labels)


def write_weighted_table(weights, column_name="w"):
    """Write 30 rows to data.csv, with `weights` as the first column, and return them."""
    frame = pd.read_csv(CASES / "pair_train.csv")
    frame.insert(0, column_name, weights)
    frame.to_csv("data.csv", index=False)
    return frame
