from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from fecli.metrics.predictions import LabeledPredictions
from fecli.metrics.scores import METRICS
from tests.helpers import FAULTS


@pytest.mark.parametrize("class_count", [2, 4])
def test_classification_metrics_match_sklearn(class_count):
    rng = np.random.default_rng(0)
    y_true = rng.integers(class_count, size=200)
    probabilities = rng.integers(1, 5, size=(200, class_count)) + 2.0 * np.eye(class_count)[y_true]  # with ties
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    y_pred = probabilities.argmax(axis=1)
    predictions = LabeledPredictions(y_true, y_pred, probabilities, positive_index=1 if class_count == 2 else None)
    ranking_inputs = (y_true, probabilities[:, 1]) if class_count == 2 else (np.eye(class_count)[y_true], probabilities)
    average = "binary" if class_count == 2 else "macro"
    actual = {name: metric.compute_score(predictions) for name, metric in METRICS.items() if not metric.is_regression}
    expected = {
        "recall": metrics.recall_score(y_true, y_pred, average=average),
        "precision": metrics.precision_score(y_true, y_pred, average=average),
        "log_loss": metrics.log_loss(y_true, probabilities),
        "accuracy": metrics.accuracy_score(y_true, y_pred),
        "balanced_accuracy": metrics.balanced_accuracy_score(y_true, y_pred),
        "auc": metrics.roc_auc_score(*ranking_inputs),
        "average_precision": metrics.average_precision_score(*ranking_inputs),
        "f1": metrics.f1_score(y_true, y_pred, average=average),
    }
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("class_count", [2, 3])
def test_weighted_classification_metrics_match_sklearn(class_count):
    rng = np.random.default_rng(0)
    y_true = rng.integers(class_count, size=200)
    probabilities = rng.dirichlet(np.ones(class_count), 200)
    weights = rng.random(200)
    y_pred = probabilities.argmax(axis=1)
    predictions = LabeledPredictions(y_true, y_pred, probabilities, weights, 1 if class_count == 2 else None)
    averaging_options = {"average": "binary" if class_count == 2 else "macro", "sample_weight": weights}
    ranking_inputs = (y_true, probabilities[:, 1]) if class_count == 2 else (np.eye(3)[y_true], probabilities)
    expected = {
        "accuracy": metrics.accuracy_score(y_true, y_pred, sample_weight=weights),
        "balanced_accuracy": metrics.balanced_accuracy_score(y_true, y_pred, sample_weight=weights),
        "f1": metrics.f1_score(y_true, y_pred, **averaging_options),
        "recall": metrics.recall_score(y_true, y_pred, **averaging_options),
        "precision": metrics.precision_score(y_true, y_pred, **averaging_options),
        "auc": metrics.roc_auc_score(*ranking_inputs, sample_weight=weights),
        "average_precision": metrics.average_precision_score(*ranking_inputs, sample_weight=weights),
        "log_loss": metrics.log_loss(y_true, probabilities, sample_weight=weights),
    }
    assert {name: METRICS[name].compute_score(predictions) for name in expected} == pytest.approx(expected)


def test_weighted_regression_metrics_match_sklearn():
    y_true, y_pred, weights = np.random.default_rng(0).random((3, 50))
    references = {"r2": metrics.r2_score, "rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error}
    for name, compute_reference in references.items():
        actual = METRICS[name].compute_score(LabeledPredictions(y_true, y_pred, weights=weights))
        assert actual == pytest.approx(compute_reference(y_true, y_pred, sample_weight=weights))


def test_multiclass_auc_is_independent_of_positive_class(fecli):
    command = "evaluate vehicle --metric auc --runs 1"
    assert fecli(command, "-q").rows[0]["auc"] == fecli(command, "--positive van").rows[0]["auc"]


def test_metric_option_applies_to_results_quality_gate_plot_and_compare(fecli):
    command = "sweep", FAULTS / "imbalanced.csv", "--size 1 --fe plain,par --metric auc --runs 5"
    result = fecli(*command, "--trials trials.csv --plot plot.svg --min auc=0.7")
    assert list(result.rows[0])[-4:] == ["target", "split", "auc", "auc_sd"]
    assert float(result.rows[0]["auc"]) == pytest.approx(0.77, abs=0.06)
    assert "AUC" in Path("plot.svg").read_text()
    assert "AUC" in fecli(*command, "--min auc=0.9", code=3).err
    assert fecli(*command, "--trials trials.csv --resume").out == result.out
    best_auc = max(map(float, result.get_column("auc")))
    assert float(fecli("compare trials.csv").rows[0]["score"]) == pytest.approx(best_auc)


def test_compare_ranks_lower_log_loss_first(fecli):
    result = fecli("sweep breast-cancer --size 1 --fe plain --classifier tree,linear --metric log_loss --trials t.csv")
    tree_loss, linear_loss = map(float, result.get_column("log_loss"))
    assert linear_loss < tree_loss
    comparison = fecli("compare t.csv").rows[0]
    assert (comparison["method"], comparison["verdict"]) == ("linear", "better")
