"""Results are independent of pipes, batch size and thread count."""

import numpy as np
import pytest

from fecli.options.definitions import PipelineOptions
from fecli.pipeline.config import build_single_config
from fecli.pipeline.split_runner import SplitRunner
from fecli.run_config import RunConfig
from fecli.runtime import thread_pool
from tests.helpers import read_dataset


@pytest.mark.parametrize(
    ("dataset_name", "extension", "sampler", "extractor", "classifier"),
    [
        ("vehicle", "arff", "stratified", "npar", "knn"),
        ("vehicle", "csv", "herding", "par", "nb"),
        ("breast-cancer", "csv", "kdtree-strat", "pca --alpha 2", "svm"),
        ("kr-vs-kp", "csv", "random", "plain", "nb"),
        ("tic-tac-toe", "parquet", "kdtree", "lfda", "tree"),
        ("glass", "tsv", "stratified", "srda --alpha auto", "nb"),
    ],
)
def test_piped_commands_score_same_as_single_command(fecli, dataset_name, extension, sampler, extractor, classifier):
    fecli(f"sample {dataset_name} --sampler {sampler} --size 40% --holdout 20% --seed 3 -o sampled.{extension}")
    features = fecli(f"extract sampled.{extension} --fe {extractor} --format csv").out
    actual = fecli(f"evaluate --classifier {classifier}", stdin=features).rows[0]
    flags = f"{dataset_name} --sampler {sampler} --size 40% --fe {extractor} --classifier {classifier} --seed 3"
    expected = fecli(f"evaluate {flags} --runs 1").rows[0]
    keys = ["accuracy", "rows", "features", "sampler", "size", "target", "seed"]
    if "auto" not in extractor:
        keys += ["fe", "alpha"]
    assert [actual[key] for key in keys] == [expected[key] for key in keys]
    accuracy = np.mean([row["actual"] == row["predicted"] for row in fecli(f"classify {flags}").rows])
    assert accuracy == pytest.approx(float(expected["accuracy"]))


def test_passthrough_columns_stay_excluded_after_extract(fecli):
    features = fecli("extract glass --ignore RI --holdout 20% --format csv").out
    expected = fecli("evaluate glass --ignore RI --fe pca --runs 1").get_column("accuracy")
    assert fecli("evaluate", stdin=features).get_column("accuracy") == expected


def test_sweep_scores_match_evaluate_for_any_job_count(fecli):
    command = "sweep glass --sampler random,kdtree,herding --size 30%,60%,100% --classifier nb,knn --runs 3"
    result = fecli(command, "--jobs 1")
    assert fecli(command, "--jobs 2").out == result.out
    for row in result.rows[::7]:
        flags = " ".join(f"--{name} {row[name]}" for name in ("sampler", "size", "fe", "classifier"))
        assert fecli(f"evaluate glass --runs 3 {flags}").rows == [row]


@pytest.mark.parametrize("extractor", ["plain", "pca", "npar", "lfda"])
def test_probabilities_are_invariant_to_batch_size_and_thread_count(extractor, monkeypatch):
    dataset, config = read_dataset("breast-cancer"), build_single_config(PipelineOptions(), extractor)

    def predict_with_threads(thread_count):
        with thread_pool.limit_threads(thread_count):
            model = SplitRunner(dataset, RunConfig(), 0, dataset).evaluate_config(config).model
            return model.predict_rows(dataset.values, with_probabilities=True).probabilities

    unbatched = predict_with_threads(1)
    monkeypatch.setattr(thread_pool, "MAX_BATCH_ELEMENTS", 500)
    monkeypatch.setattr("fecli.preprocessing.feature_encoding._MAX_MATERIALIZED_VALUES", 500)
    np.testing.assert_array_equal(predict_with_threads(2), predict_with_threads(1))
    np.testing.assert_allclose(predict_with_threads(2), unbatched, rtol=1e-7, atol=1e-7)
