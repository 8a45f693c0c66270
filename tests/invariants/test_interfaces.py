"""The CLI, the Python functions and the scikit-learn estimators give the same results."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_regressor

from fecli import api, estimators
from tests.invariants.helpers import (
    NUMERIC_COLUMNS,
    SAMPLE_ROW_COUNT,
    assert_same_predictions,
    get_prediction_values,
    list_cases,
    make_train_and_test,
    parametrize_cases,
    predict_test_rows,
)

PRINTED_TOLERANCE = 1e-4
"""The CLI prints probabilities and predicted targets with fewer digits than float64 has."""


def create_estimator(case, **parameters):
    """Return the estimator that wraps the method of `case`. It fails for a method without an estimator."""
    candidates = [getattr(estimators, name)() for name in estimators.__all__ if name != "DCG"]
    (estimator,) = (
        candidate
        for candidate in candidates
        if type(candidate.as_method()) is case.method_class
        and (case.option != "classifier" or is_regressor(candidate) == case.is_regression)
    )
    return estimator.set_params(**parameters)


@pytest.fixture
def tables(case, rng, fecli):
    """Return numeric tables, also written to train.csv and test.csv. A regression target has integer values."""
    tables = [table[[*NUMERIC_COLUMNS, "y"]] for table in make_train_and_test(rng, case.task)]
    if case.is_regression:
        tables = [table.assign(y=(5000 + 1000 * table.y).astype(int)) for table in tables]
    for table, path in zip(tables, ("train.csv", "test.csv"), strict=True):
        table.to_csv(path, index=False)
    return tables


@parametrize_cases(list_cases("sampler"))
def test_interfaces_sample_same_rows(case, tables, fecli):
    train = tables[0]
    expected = api.sample(train, seed=3, jobs=1, **case.keywords)
    printed = fecli(f"sample train.csv --sampler {case.name} --rows {SAMPLE_ROW_COUNT} --seed 3 --jobs 1 --format csv")
    np.testing.assert_array_equal(np.array(printed.get_column("x0"), float), expected.x0)
    estimator = create_estimator(case, rows=SAMPLE_ROW_COUNT, seed=3).fit(train[NUMERIC_COLUMNS], train.y)
    np.testing.assert_array_equal(estimator.sample_indices_, expected.index)


@parametrize_cases(list_cases("fe"))
def test_interfaces_extract_same_features(case, tables, fecli):
    train = tables[0]
    expected = api.extract(train, jobs=1, **case.keywords).drop(columns="y")
    printed = pd.read_csv(io.StringIO(fecli(f"extract train.csv --fe {case.name} --jobs 1 --format csv").out))
    assert_same_predictions(printed[expected.columns], expected, PRINTED_TOLERANCE)
    actual = create_estimator(case).fit_transform(train[NUMERIC_COLUMNS], train.y)
    if case.name == "plain":  # the estimator standardizes, as the commands do before a learner
        expected = (expected - expected.mean()) / expected.std(ddof=0)
    assert_same_predictions(actual, expected)


@parametrize_cases(list_cases("classifier"))
def test_interfaces_predict_same_values(case, tables, fecli):
    train, test = tables
    expected = predict_test_rows(case, train, test)
    unit = train.y.std() if case.is_regression else 1
    flags = f"--classifier {case.name} --jobs 1 --save model.json {'' if case.is_regression else '--probabilities'}"
    printed = pd.read_csv(io.StringIO(fecli("classify train.csv --test test.csv", flags).out))
    assert_same_predictions(get_prediction_values(printed), expected, PRINTED_TOLERANCE * unit)
    estimator = create_estimator(case).fit(train[NUMERIC_COLUMNS], train.y)
    for model in (estimator, api.load_model("model.json")):
        predict_rows = model.predict if case.is_regression else model.predict_proba
        assert_same_predictions(predict_rows(test[NUMERIC_COLUMNS]).reshape(expected.shape) / unit, expected / unit)
