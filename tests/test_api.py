"""The Python functions give the same results as the commands."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv
import pytest

import fecli as api
from fecli.errors import DataError, GateError, UsageError
from tests.helpers import CASES, make_blobs


@pytest.mark.parametrize(
    ("function", "keywords"),
    [
        ("evaluate", {"fe": "npar:k=7", "size": "50%", "folds": 3, "label_noise": 0.1}),
        ("sweep", {"fe": "pca,par", "size": "20%..60%:20%", "runs": 2, "seed": 4}),
        ("sweep_alpha", {"alpha": "0..2", "runs": 2}),
        ("recommend", {"fe": "par", "classifier": "nb", "tolerance": 2}),
    ],
)
def test_api_summary_matches_cli_output(fecli, function, keywords):
    flags = [f"--{name.replace('_', '-')} {value}" for name, value in keywords.items()]
    expected = pd.read_csv(io.StringIO(fecli(function.replace("_", "-"), "breast-cancer", *flags).out))
    for data in ("breast-cancer", api.load("breast-cancer")):
        actual = getattr(api, function)(data, **keywords).drop(columns="command", errors="ignore")
        actual = actual.dropna(axis="columns", how="all")  # An empty CSV column has no type.
        pd.testing.assert_frame_equal(actual.astype({"alpha": str}), expected[actual.columns].astype({"alpha": str}))


@pytest.mark.parametrize(
    "name", ["pair_train.csv", "csv_id_column_leaks_class.csv", "csv_apostrophes_and_quoted_commas.csv"]
)
def test_dataframe_input_matches_file_input(name):
    expected = api.evaluate(CASES / name, runs=2, noise=2).drop(columns="dataset")
    for frame in (pd.read_csv(CASES / name), pd.read_csv(CASES / name).convert_dtypes(), api.load(CASES / name)):
        pd.testing.assert_frame_equal(api.evaluate(frame, runs=2, noise=2).drop(columns="dataset"), expected)


def test_load_preserves_row_order_and_sets_column_roles_in_attrs():
    frame = api.load(CASES / "csv_id_column_leaks_class.csv")
    assert frame.iloc[0].tolist() == ["00101", 13.05, 11.76, 15.52, "oak"]
    assert (frame.attrs["target"], frame.attrs["ignored"]) == ("kind", ["id"])
    assert api.evaluate(api.load(CASES / "keel_inputs_outputs.dat"), runs=1).features[0] == 3


def test_api_raises_fecli_error_types():
    with pytest.raises(UsageError, match="Did you mean 'sampler'"):
        api.sweep("glass", samplr="random")
    with pytest.raises(GateError):
        api.evaluate("glass", min_accuracy=0.99)
    with pytest.raises(DataError, match="row 2"):
        api.load(pd.DataFrame({"x": [1, np.inf], "class": ["a", "b"]}))


def test_keyword_accepts_iterator():
    assert api.sweep("glass", size=iter([0.2, 0.5]), fe="pca", runs=1)["size"].tolist() == [0.2, 0.5]


@pytest.mark.parametrize(
    ("function", "keywords"),
    [
        ("sample", {"size": "30%", "holdout": 0.2, "sampler": "kdtree"}),
        ("extract", {"fe": "par", "size": "80%"}),
        ("classify", {"classifier": "knn", "holdout": 0.3}),
    ],
)
@pytest.mark.parametrize("read_table", [Path, pd.read_csv, pl.read_csv, pyarrow.csv.read_csv])
def test_api_table_matches_cli_output(fecli, function, keywords, read_table):
    path = CASES / "pair_train.csv"
    flags = [f"--{name} {value}" for name, value in keywords.items()]
    expected = pd.read_csv(io.StringIO(fecli(function, path, *flags).out))
    actual = getattr(api, function)(read_table(path), **keywords)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(actual.to_csv(index=False))), expected[actual.columns])


def test_loaded_model_predicts_dataframes_like_cli(fecli):
    fecli("datasets glass -o glass.csv")
    frame = pd.read_csv("glass.csv")
    api.classify(frame, fe="par", save="model.json")
    model = api.load_model("model.json")
    expected = pd.read_csv(io.StringIO(fecli("classify glass.csv --model model.json --probabilities").out))
    assert model.predict(frame).tolist() == expected.predicted.tolist()
    assert model.predict(pl.from_pandas(frame).drop("type")).tolist() == expected.predicted.astype(int).tolist()
    np.testing.assert_allclose(model.predict_proba(frame), expected.filter(like="p_"))


def test_compare_accepts_path_or_dataframe(fecli):
    path = CASES.parent / "formats" / "trials-1.csv"
    expected = pd.read_csv(io.StringIO(fecli("compare", path).out))
    for trials in (path, pd.read_csv(path)):
        np.testing.assert_allclose(api.compare(trials).p, expected.p)


@pytest.mark.parametrize(
    ("labels", "source"),
    [
        *(
            (labels, source)
            for labels in ([0, 1], [-1.5, 2.5], [False, True], ["no", "yes"], ["01", "02"])
            for source in ("frame", "csv")
        ),
        (["0", "1"], "frame"),
    ],
)
def test_loaded_model_predicts_every_row_with_type_of_labels(labels, source, tmp_path):
    X, y = make_blobs((20, 20), separation=10)
    features = pd.DataFrame(X).add_prefix("x")
    train = features.assign(y=np.array(labels)[y])
    train.to_csv(tmp_path / "train.csv", index=False)
    api.classify(train if source == "frame" else tmp_path / "train.csv", save=tmp_path / "model.json")
    model = api.load_model(tmp_path / "model.json")
    split_features = features.assign(fecli_split=["train", "test"] * 20)
    for data in (features, split_features, train):
        assert list(map(repr, model.predict(data).tolist())) == list(map(repr, train.y.tolist()))
    assert model.predict_proba(split_features).shape == (40, 2)


@pytest.mark.parametrize("mode", ["holdout", "folds", "test", "model"])
def test_classify_keeps_index_of_predicted_rows(mode, tmp_path):
    X, y = make_blobs()
    table = pd.DataFrame(X).add_prefix("x").assign(y=np.array(["a", "b", "c"])[y])
    table.index = [f"row{number}" for number in np.random.default_rng(0).permutation(len(y))]
    table["id"] = table.index
    api.classify(table, target="y", save=tmp_path / "model.json")
    value = {"holdout": 0.25, "folds": 2, "test": table.iloc[::-3], "model": tmp_path / "model.json"}[mode]
    if mode == "model":
        table["fecli_split"] = ["train", "test"] * (len(y) // 2)
    predictions = api.classify(table, target="y", **{mode: value})
    assert list(predictions.index) == list(predictions.id)
