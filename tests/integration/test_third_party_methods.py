from pathlib import Path

import numpy as np

import fecli as api
from tests.helpers import FAULTS


class GlobalRandomSampler:
    rows = None

    def fit_resample(self, X, y):
        chosen = np.random.permutation(len(y))[:50]  # noqa: NPY002
        return X[chosen], y[chosen]


def test_auc_uses_decision_function_of_third_party_classifier(fecli):
    linear_flags = "--scale none --metric auc --classifier sklearn.linear_model.SGDClassifier:random_state=0"
    assert float(fecli("evaluate", FAULTS / "methods" / "margins.csv", linear_flags).rows[0]["auc"]) > 0.86
    pairwise_flags = "--metric auc --runs 1 --classifier sklearn.svm.SVC:decision_function_shape=ovo"
    assert float(fecli("evaluate vehicle", pairwise_flags).rows[0]["auc"]) > 0.88


def test_sys_exit_in_third_party_classifier_is_an_error(fecli):
    Path("exiting.py").write_text(
        "import sys\nclass ExitingClassifier:\n    def fit(self, X, y): sys.exit(0)\n    predict = fit\n"
    )
    assert (
        "sys.exit(0)" in fecli("evaluate glass --classifier exiting.ExitingClassifier --min-accuracy 0.9", code=1).err
    )


def test_global_random_state_is_seeded_for_third_party_sampler():
    first, same_seed, other_seed = (api.sample("glass", sampler=GlobalRandomSampler(), seed=seed) for seed in (1, 1, 2))
    assert first.equals(same_seed)
    assert not first.equals(other_seed)
