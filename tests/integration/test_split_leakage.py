"""Default splits prevent leakage through groups, duplicate rows and time order."""

import numpy as np
import pytest

from tests.helpers import FAULTS, make_dependent_noise


@pytest.mark.parametrize(
    ("name", "flags", "split", "min_accuracy", "max_accuracy"),
    [
        ("subject-repeats.csv", "--classifier knn", "group", 0.4, 0.7),
        ("subject-repeats-plain-name.csv", "", "group", 0.4, 0.7),
        ("oversampled-duplicates.csv", "--classifier tree", "group", 0.4, 0.62),
        ("time-order.csv", "--classifier knn", "time", 0.2, 0.55),
    ],
)
def test_default_split_prevents_leakage_unless_disabled(fecli, name, flags, split, min_accuracy, max_accuracy):
    result = fecli("evaluate", FAULTS / name, flags)
    assert (result.rows[0]["split"], f"--{split} none" in result.err) == (split, True)
    assert min_accuracy < float(result.rows[0]["accuracy"]) < max_accuracy
    (random_split_row,) = fecli("evaluate", FAULTS / name, flags, f"--{split} none --runs 5").rows
    assert (random_split_row["split"], float(random_split_row["accuracy"]) > 0.75) == ("random", True)


@pytest.mark.parametrize("kind", ["named", "plain", "stem", "copies", "drift"])
def test_every_command_scores_near_baseline_on_dependent_noise(fecli, kind):
    scores = {}
    for seed in range(4):
        make_dependent_noise(kind, seed).to_csv("data.csv", index=False)
        knn_flags = "--classifier knn:k=1"
        piped = fecli("extract --fe npar", stdin=fecli("sample data.csv --holdout 30%").out).out
        fecli("sample data.csv --size 70% -o train.csv --rest test.csv")
        for name, result in {
            "evaluate": fecli("evaluate data.csv --folds 3", knn_flags),
            "sweep": fecli("sweep data.csv --size 50% --fe npar --runs 3", knn_flags),
            "sweep-alpha": fecli("sweep-alpha data.csv --alpha 0,1 --fe pca --runs 1", knn_flags),
            "pipe": fecli("evaluate", knn_flags, stdin=piped),
            "rest": fecli("evaluate train.csv --test test.csv", knn_flags),
        }.items():
            scores.setdefault(name, []).append(float(result.rows[-1]["accuracy"]))
        predicted = fecli("classify data.csv --folds 3", knn_flags).rows
        scores.setdefault("classify", []).append(np.mean([row["actual"] == row["predicted"] for row in predicted]))
    assert max(np.mean(accuracies) for accuracies in scores.values()) < 0.65, scores
