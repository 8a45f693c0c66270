import pytest

import fecli as api
from fecli.estimators import Condense
from tests.helpers import make_blobs
from tests.learners.helpers import fit_lightgbm
from tests.pipeline.helpers import make_rare_class_table
from tests.samplers.helpers import make_noisy_ring


def test_condense_outperforms_random_sample_five_times_larger():
    X, y = make_noisy_ring(8000)
    X_test, y_test = make_noisy_ring(8000, seed=1)
    X_sample, y_sample = Condense(rows=300).fit_resample(X, y)
    assert len(y_sample) == 300
    random_sample_accuracy = fit_lightgbm(X[:1500], y[:1500]).score(X_test, y_test)
    assert fit_lightgbm(X_sample, y_sample).score(X_test, y_test) > random_sample_accuracy


@pytest.mark.parametrize("row_count", [3, 4, 50, 390, 402])
def test_condense_returns_exact_size_and_every_class(row_count):
    X, y = make_blobs((300, 100, 3), separation=0.5)
    row_indices = Condense(rows=row_count, steps=2).fit(X, y).sample_indices_
    assert len(set(row_indices)) == row_count
    assert set(y[row_indices]) == {0, 1, 2}


def test_condense_oversamples_rare_class_for_balanced_accuracy():
    X, y = make_blobs((3900, 100), separation=0.5)
    row_indices = Condense(rows=150, metric="balanced_accuracy").fit(X, y).sample_indices_
    assert y[row_indices].mean() > 0.25


def test_condense_and_select_preserve_rare_class_signal():
    train, test = make_rare_class_table(20_000), make_rare_class_table(20_000, 1)
    assert {"x0", "x1"} <= set(api.extract(train, fe="select"))
    scores = api.sweep(
        train, test=test, sampler="stratified,condense", size=0.05, fe="plain", classifier="boost", metric="auc"
    )
    assert scores.auc[1] > scores.auc[0] - 0.005
