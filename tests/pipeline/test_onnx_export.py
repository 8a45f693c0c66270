"""ONNX Runtime gives fecli's results. It runs under the interpreter that FECLI_ONNXRUNTIME_PYTHON names."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

from fecli import api
from tests.helpers import CASES, ROOT, make_reviews

RUNTIME_PYTHON = os.environ.get("FECLI_ONNXRUNTIME_PYTHON")
needs_runtime = pytest.mark.skipif(
    not RUNTIME_PYTHON, reason="FECLI_ONNXRUNTIME_PYTHON does not name a Python with onnxruntime; .ci/run sets it"
)
FIXTURES = ROOT / "tests" / "fixtures"
LEARNERS = ["linear", "tree", "boost:rounds=15", "svm:kernel=rbf", "svm:kernel=linear"]
EXTRACTORS = ["pca", "par", "npar", "srda", "reda", "lpp", "lfda", "nca"]


def make_table(seed, class_count):
    """Return numbers with missing values, outliers and a heavy tail, few and many categories, and a vector."""
    rng = np.random.default_rng(seed)
    row_count = 400
    x = rng.normal(size=row_count)
    colors = rng.integers(5 + seed, size=row_count)
    shops = rng.integers(60 + 5 * seed, size=row_count)
    vectors = rng.normal(size=(row_count, 3))
    signal = x + 2 * (colors % 2) + shops % 3 + vectors[:, 0] + rng.normal(0, 0.5, row_count)
    table = pd.DataFrame(
        {
            "x": np.where(rng.random(row_count) < 0.01, 5000, x),
            "amount": np.exp(4 * rng.normal(size=row_count)),
            "complete": rng.normal(size=row_count),
            "level": rng.choice([-9, 1, 2, 3], row_count),
            "color": np.array(["red", "green", "blue", "black", "white", "unseen"])[colors],
            "shop": [f"s{shop}" for shop in shops],
            "embedding": list(vectors),
            "y": pd.qcut(signal, class_count, list("abc")[:class_count]).astype(str) if class_count else signal,
        }
    )
    for name in ("x", "color", "complete")[: 2 + seed]:
        table[name] = table[name].mask(rng.random(row_count) < 0.1)
    return table.replace({"color": {"red": "RED"}}) if seed else table


def build_inputs(path, table):
    inputs = {}
    for value in onnx.load(path).graph.input:
        column = table[value.name]
        if value.type.tensor_type.elem_type == onnx.TensorProto.STRING:
            inputs[value.name] = column.astype(object).fillna("").to_numpy(str)[:, None]
        else:
            column = column.map(lambda cell: re.sub("[$%,]", "", cell) if isinstance(cell, str) else cell)
            inputs[value.name] = np.vstack(column.tolist()).astype(float)
    return inputs


def assert_runtime_agrees(tables_by_model_path, directory):
    """Export each model, and compare the runtime's outputs on its table with those of fecli."""
    for index, (model_path, table) in enumerate(tables_by_model_path.items()):
        path = directory / f"{index}.onnx"
        api.export(model_path, path)
        np.savez(path.with_suffix(".inputs.npz"), **build_inputs(path, table))
    subprocess.run([RUNTIME_PYTHON, "-I", Path(__file__).with_name("run_onnx.py"), directory], check=True)
    for index, (model_path, table) in enumerate(tables_by_model_path.items()):
        outputs = dict(np.load(directory / f"{index}.outputs.npz"))
        model = api.load_model(model_path)
        expected = {}
        if "features" in outputs:
            expected["features"] = model.transform(table).filter(regex=r"_\d+$")
        elif model.classes:
            assert list(outputs["predicted"]) == list(model.predict(table).astype(str)), model_path
            expected["probabilities"] = model.predict_proba(table)
        else:
            expected["predicted"] = model.predict(table)
        for name, values in expected.items():
            np.testing.assert_allclose(outputs[name], values, rtol=1e-6, atol=1e-6, err_msg=str(model_path))


@needs_runtime
@pytest.mark.parametrize("class_count", [0, 2, 3])
def test_runtime_gives_the_predictions_of_each_learner(tmp_path, class_count):
    configs = [{"classifier": learner} for learner in LEARNERS]
    configs.append({"classifier": "boost:rounds=5", "sampler": "herding", "size": "50%", "fe": "select:components=3"})
    configs.append({"classifier": "boost:rounds=2:leaf=1000"})
    if class_count:
        configs += [{"classifier": "nb"}, {"classifier": "nb:density=gaussian"}]
        configs.append({"classifier": "nb", "fe": "par", "threshold": 0.2, "positive": "b"})
    paths = [tmp_path / f"{index}.json" for index in range(len(configs))]
    for path, config in zip(paths, configs, strict=True):
        api.classify(make_table(0, class_count), save=path, missing=-9, **config)
    assert_runtime_agrees(dict.fromkeys(paths, make_table(1, class_count)), tmp_path)


@needs_runtime
def test_runtime_gives_the_features_of_each_extractor(tmp_path):
    for name in EXTRACTORS:
        api.extract(make_table(0, 3), fe=name, save=tmp_path / f"{name}.json")
    assert_runtime_agrees({tmp_path / f"{name}.json": make_table(1, 3) for name in EXTRACTORS}, tmp_path)


@needs_runtime
def test_models_of_released_versions_export(tmp_path):
    patterns = {
        "formats/model-*.json": CASES / "pair_test_unseen_category.csv",
        "released-0.2.0/model-[bns]*.json": FIXTURES / "released-0.2.0" / "later.csv",
        "released-0.3.0/model-[bc]*.json": FIXTURES / "released-0.3.0" / "inference.csv",
    }
    tables = {}
    for pattern, table_path in patterns.items():
        table = pd.read_csv(table_path, dtype=str, na_values="?")
        paths = [path for path in FIXTURES.glob(pattern) if not re.search("weka|knn", path.name)]
        assert paths
        tables |= dict.fromkeys(paths, table)
    assert_runtime_agrees(tables, tmp_path)


def test_graph_has_one_input_per_column_and_the_class_order(fecli):
    api.classify(make_table(0, 3), save="model.json")
    fecli("export model.json -o model.onnx")
    model = onnx.load("model.onnx")
    widths = {value.name: value.type.tensor_type.shape.dim[1].dim_value for value in model.graph.input}
    assert widths == dict.fromkeys(["x", "amount", "complete", "level", "color", "shop"], 1) | {"embedding": 3}
    assert [value.name for value in model.graph.output] == ["predicted", "probabilities"]
    assert {entry.key: entry.value for entry in model.metadata_props}["classes"] == '["a", "b", "c"]'


@pytest.mark.parametrize("learner", ["knn", "nb:density=weka"])
def test_unsupported_learner_is_refused_by_name(fecli, learner):
    fecli(f"classify glass --classifier {learner} --save model.json")
    assert learner in fecli("export model.json -o model.onnx", code=1).err
    assert not Path("model.onnx").exists()


def test_text_column_is_refused_by_name(fecli):
    reviews = make_reviews()
    api.classify(reviews, save="model.json")
    assert f"text column '{reviews.columns[0]}'" in fecli("export model.json -o model.onnx", code=1).err
