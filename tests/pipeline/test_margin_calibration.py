import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss


@pytest.mark.parametrize("names", [["age", "income", "churned"], ["a", "b", "c"]])
@pytest.mark.parametrize("learner", ["svm:kernel=linear", "svm:prior=equal"])
def test_svm_log_loss_is_close_to_logistic_regression(fecli, learner, names):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    y = rng.random(3000) < 1 / (1 + np.exp(4 - 2 * X[:, 0]))
    table = pd.DataFrame(dict(zip(names, [*X.T, np.where(y, "yes", "no")], strict=True)))
    table[:800].to_csv("train.csv", index=False)
    table[800:].to_csv("test.csv", index=False)
    expected = log_loss(y[800:], LogisticRegression().fit(X[:800], y[:800]).predict_proba(X[800:]))
    command = f"evaluate train.csv --test test.csv --classifier {learner} --format csv"
    calibrated = fecli(command, "--metric log_loss")
    assert float(calibrated.get_column("log_loss")[0]) < 1.25 * expected
    assert calibrated.get_column("accuracy") == fecli(command).get_column("accuracy")
