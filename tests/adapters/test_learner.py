import pytest
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import fecli as api
from tests.helpers import make_blobs, write_csv


def evaluate_first_split(**methods):
    return api.evaluate("data.csv", runs=1, seed=3, **methods)["accuracy"][0]


@pytest.mark.parametrize("dataset_name", ["glass", "breast-cancer"])
def test_sklearn_gaussian_nb_scores_same_as_builtin(fecli, dataset_name):
    flags = "--size 100% --fe plain,pca --classifier nb:density=gaussian,sklearn.naive_bayes.GaussianNB"
    accuracies = fecli("sweep", dataset_name, flags).get_column("accuracy")
    assert accuracies[::2] == accuracies[1::2]


def test_third_party_estimator_scores_match_direct_sklearn_fit(holdout_arrays):
    X, y, X_test, y_test = holdout_arrays
    forest = RandomForestClassifier(5, random_state=3).fit(X, y)
    accuracy = evaluate_first_split(classifier="sklearn.ensemble.RandomForestClassifier:n_estimators=5", scale="none")
    assert accuracy == pytest.approx(forest.score(X_test, y_test))

    svm_pipeline = make_pipeline(StandardScaler(), SVC(C=3))
    accuracy = evaluate_first_split(classifier=svm_pipeline)
    assert not hasattr(svm_pipeline[-1], "support_")
    assert accuracy == pytest.approx(svm_pipeline.fit(X, y).score(X_test, y_test))

    kernel_pca_pipeline = make_pipeline(StandardScaler(), KernelPCA(3, kernel="rbf"), LogisticRegression()).fit(X, y)
    accuracy = evaluate_first_split(fe=KernelPCA(3, kernel="rbf"), classifier=LogisticRegression())
    assert accuracy == pytest.approx(kernel_pca_pipeline.score(X_test, y_test))


def test_recommend_finds_sample_size_for_third_party_classifier(fecli):
    write_csv("data.csv", *make_blobs((500, 500), columns=3, separation=3))
    result = fecli("recommend data.csv --classifier sklearn.linear_model.LogisticRegression --tolerance 3")
    recommended, best = result.rows
    assert recommended["classifier"] == best["classifier"] == "sklearn.linear_model.LogisticRegression"
    assert int(recommended["rows"]) < 200
    assert "--save" not in recommended["command"]
