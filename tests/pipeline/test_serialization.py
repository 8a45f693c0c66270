import io
import json
import random

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import fecli as api
from fecli.errors import FecliError
from fecli.options.definitions import InputOptions
from fecli.pipeline.serialization import compute_checksum, load_model, save_model
from fecli.tables.loading.inference_loader import open_inference_loader
from tests.helpers import ALL_EXTRACTORS, CASES, FUZZ_ROUNDS
from tests.pipeline.helpers import FORMATS, make_regression_table

TRAIN_PATH, TEST_PATH = CASES / "pair_train.csv", CASES / "pair_test_unseen_category.csv"
PIPELINE_FLAGS = [
    *(f"--fe {name}" for name in ALL_EXTRACTORS),
    *(
        f"--classifier {name}"
        for name in ("nb:density=weka", "nb:density=gaussian", "knn:k=auto", "svm", "svm:kernel=linear", "tree")
    ),
    "--fe pca --alpha 2 --classifier knn --sampler herding --size 50% --scale minmax",
]


@pytest.mark.parametrize("flags", PIPELINE_FLAGS)
def test_saved_classifier_predicts_same_as_fitted_model(fecli, flags):
    expected = fecli("classify", TRAIN_PATH, flags, "--save model.json --probabilities --test", TEST_PATH).out
    assert fecli("classify --model model.json --probabilities", stdin=TEST_PATH.read_text()).out == expected


@pytest.mark.parametrize("learner", ["linear", "boost", "knn:k=auto", "tree", "svm", "svm:kernel=linear"])
def test_saved_regressor_predicts_same_as_fitted_model(fecli, learner):
    make_regression_table(300).assign(kind=list("abc") * 100).iloc[:, ::-1].to_csv("train.csv", index=False)
    make_regression_table(60, 1).assign(kind="b").to_csv("test.csv", index=False)
    result = fecli(f"predict train.csv --target price --learner {learner} --test test.csv --save m.json --min r2=0.2")
    assert fecli("predict test.csv --model m.json --max rmse=3").out == result.out
    frame = pd.read_csv(io.StringIO(result.out))
    assert f"R² {metrics.r2_score(frame.actual, frame.predicted):.2%}" in result.err
    X_test = pd.read_csv("test.csv").drop(columns="price")
    np.testing.assert_allclose(api.load_model("m.json").predict(X_test), frame.predicted)


def test_compressed_model_with_only_categorical_features_round_trips(fecli):
    expected = fecli("classify monk-1 --test monk-1 --save model.json.gz").out
    assert fecli("classify monk-1 --model model.json.gz").out == expected


def test_saved_extractor_writes_same_features_and_cannot_classify(fecli):
    expected = fecli("extract --fe npar --save model.json", TRAIN_PATH).out
    assert fecli("extract --model model.json --no-record", TRAIN_PATH).out == expected
    assert "no classifier" in fecli("classify --model model.json", TRAIN_PATH, code=1).err


@pytest.mark.parametrize(
    ("corrupt_text", "expected_message"),
    [
        pytest.param(lambda text: text[: len(text) // 2], "not valid JSON", id="truncated"),
        pytest.param(lambda text: text.replace('"version": 1', '"version": 9'), "newer", id="newer_version"),
        pytest.param(lambda text: text.replace("0.", "1.", 9), "invalid checksum", id="modified_values"),
        pytest.param(lambda text: "[]", "not a fecli model", id="other_json"),
    ],
)
def test_load_model_rejects_invalid_file(fecli, tmp_path, corrupt_text, expected_message):
    (tmp_path / "invalid.json").write_text(corrupt_text((FORMATS / "model-1-knn.json").read_text()))
    assert expected_message in fecli("classify --model invalid.json", TEST_PATH, code=1).err


def test_load_model_reports_missing_file_as_model_file(fecli):
    assert "model file missing.json does not exist" in fecli("classify glass --model missing.json", code=1).err


def mutate_json(value, rng):
    """Replace or delete one randomly chosen element of a JSON document."""
    if isinstance(value, dict | list) and value and rng.random() < 0.85:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if rng.random() < 0.1:
            del value[key]
        else:
            value[key] = mutate_json(value[key], rng)
        return value
    return rng.choice([None, -1, 0, 1, 2, 10**6, 10**30, 0.5, 1e308, "x", "", [], [[]], {}, True, [value], [0]])


def try_mutated_model(original_text, rng, path):
    """Load and apply a mutated model with a valid checksum. Return False on FecliError; other exceptions propagate."""
    document = mutate_json(json.loads(original_text), rng)
    if isinstance(document, dict):
        document["checksum"] = compute_checksum(document)
    path.write_text(json.dumps(document))
    try:
        model = load_model(str(path))
        for batch in open_inference_loader(TEST_PATH, model.schema, InputOptions()).iter_batches():
            model.predict_rows(batch.values) if model.predictor else model.transform_rows(batch.values)
    except FecliError:
        return False
    return True


@pytest.mark.parametrize("is_migrated", [False, True], ids=["original_version", "current_version"])
@pytest.mark.parametrize("path", sorted(FORMATS.glob("model-*.json")), ids=lambda path: path.name)
def test_mutated_model_raises_only_fecli_errors(path, is_migrated, tmp_path):
    if is_migrated:
        save_model(str(tmp_path / "migrated.json"), load_model(str(path)))
        path = tmp_path / "migrated.json"
    rng = random.Random(0)
    outcomes = {try_mutated_model(path.read_text(), rng, tmp_path / "m.json") for _ in range(FUZZ_ROUNDS)}
    assert outcomes == {True, False}
