"""Results do not depend on the order of rows or columns."""

import numpy as np
import pytest

import fecli
from tests.invariants.exceptions import assert_invariant
from tests.invariants.helpers import list_cases, make_table, make_train_and_test, parametrize_cases, predict_test_rows


@parametrize_cases(list_cases())
def test_predictions_are_invariant_to_column_and_row_order(case, rng):
    train, test = make_train_and_test(rng, case.task)
    expected = predict_test_rows(case, train, test)
    actual = predict_test_rows(case, train[rng.permutation(train.columns)], test[rng.permutation(test.columns)])
    assert_invariant("column order", case, actual, expected, test)
    test_order = rng.permutation(len(test))
    actual = predict_test_rows(case, train.iloc[rng.permutation(len(train))], test.iloc[test_order])
    assert_invariant("row order", case, actual[np.argsort(test_order)], expected, test)


@pytest.mark.parametrize("nonzero_count", [40, 1500])
def test_inferred_task_is_invariant_to_row_order(nonzero_count, rng, monkeypatch, tmp_path):
    """Schema inference sees 500 of the 6,000 rows, and so few of the target's nonzero values."""
    monkeypatch.setattr("fecli.tables.schema.inference_sample._DEFAULT_ROW_COUNT", 500)
    table = make_table(rng, "regression", 6000)
    table["y"] = np.where(table.y.rank(ascending=False) <= nonzero_count, (1000 * table.y).round(), 0).astype(int)
    is_regression = []
    for ordered in (table, table.sort_values("y"), table.sort_values("y", ascending=False)):
        ordered.to_csv(tmp_path / "table.csv", index=False)
        is_regression.append(fecli.load(tmp_path / "table.csv", target="y").y.dtype.kind == "f")
    assert len(set(is_regression)) == 1
