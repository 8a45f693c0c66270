"""The registered methods as test cases, random tables, and the comparison of predictions on a fixed test set."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import fecli
from fecli.learners.base import Learner
from fecli.registry import REGISTRIES

ROUNDING_TOLERANCE = 1e-5
"""For predictions, in standard deviations of the target or as probabilities. Iterative solvers amplify rounding."""
SCORE_TOLERANCE = 0.15
"""For the accuracy or R² of two random fits to 60 rows: about four standard deviations of their difference."""
TRAIN_ROW_COUNT = 120
TEST_ROW_COUNT = 200
SAMPLE_ROW_COUNT = 60
NUMERIC_COLUMNS = ["x0", "x1", "x2", "x3"]
TASKS = ("binary", "multiclass", "regression")


@dataclass(frozen=True)
class MethodCase:
    """The registered method `name` of `option` (sampler, fe or classifier), applied to one of `TASKS`."""

    option: str
    name: str
    task: str

    def __str__(self):
        return f"{self.name}-{self.task}"

    @property
    def method_class(self):
        return REGISTRIES[self.option].load_class(self.name)

    @property
    def is_regression(self):
        return self.task == "regression"

    @property
    def keywords(self):
        """The options that select the method. The default learner follows a sampler or an extractor."""
        return {self.option: self.name} | ({"rows": SAMPLE_ROW_COUNT} if self.option == "sampler" else {})


def list_cases(*options, tasks=("multiclass", "regression")):
    """Return a case for each method of `options` (by default, all) and each of `tasks` that it supports."""
    return [
        MethodCase(option, registry.get_method_name(method_class()), task)
        for option, registry in REGISTRIES.items()
        if option in (options or REGISTRIES)
        for method_class in registry.load_classes()
        for task in tasks
        if task != "regression" or getattr(method_class, "fit_regressor", None) is not Learner.fit_regressor
    ]


def parametrize_cases(cases):
    return pytest.mark.parametrize("case", cases, ids=str)


def make_table(rng, task, row_count):
    """Return a table with a noisy linear target `y`, and a skewed, a categorical and an irrelevant feature.

    A regression target is a multiple of 2⁻¹⁰, so that adding a large integer offset loses none of its digits.
    """
    values = rng.normal(size=(row_count, len(NUMERIC_COLUMNS)))
    category_codes = rng.integers(3, size=row_count)
    signal = values @ [2, -1, 0.5, 0] + 0.5 * (category_codes - 1) + 0.6 * rng.normal(size=row_count)
    values[:, 2] = np.exp(values[:, 2] / 2)
    targets = {
        "binary": np.where(signal > 0.8, "yes", "no"),
        "multiclass": np.array(["k0", "k1", "k2"])[np.digitize(signal, [-1, 1.3])],
        "regression": (signal / signal.std() * 1024).round() / 1024,
    }
    table = pd.DataFrame(values.round(6), columns=NUMERIC_COLUMNS)
    return table.assign(color=np.array(["red", "green", "blue"])[category_codes], y=targets[task])


def make_train_and_test(rng, task):
    """Return a training and a test table from the same distribution."""
    table = make_table(rng, task, TRAIN_ROW_COUNT + TEST_ROW_COUNT)
    return table[:TRAIN_ROW_COUNT], table[TRAIN_ROW_COUNT:].reset_index(drop=True)


def repeat_rows(table):
    """Return `table` without its weight column `w`, and with each row repeated `w` times."""
    return table.loc[table.index.repeat(table.w)].drop(columns="w").reset_index(drop=True)


def get_prediction_values(output):
    """Return the class probabilities in the `output` of `classify`, or else its predicted targets, as a matrix."""
    probabilities = output.filter(regex="^p_")
    return (probabilities if len(probabilities.columns) else output[["predicted"]]).to_numpy(float)


def predict_test_rows(case, train, test, **keywords):
    """Fit the method of `case` to `train`, and return its class probabilities or predicted targets for `test`."""
    keywords = case.keywords | {"probabilities": not case.is_regression} | keywords
    return get_prediction_values(fecli.classify(train, test=test, target="y", jobs=1, **keywords))


def compute_score(predictions, test):
    """Return the R² or the accuracy of `predictions`, a result of `predict_test_rows`, on the table `test`."""
    if predictions.shape[1] == 1:
        return 1 - np.mean((predictions[:, 0] - test.y) ** 2) / np.var(test.y)
    return np.mean(np.unique(test.y)[predictions.argmax(axis=1)] == test.y)


def assert_same_predictions(actual, expected, tolerance=ROUNDING_TOLERANCE):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def assert_similar_scores(actual, expected, test):
    np.testing.assert_allclose(compute_score(actual, test), compute_score(expected, test), rtol=0, atol=SCORE_TOLERANCE)
