"""A column of lists of numbers is one feature with one scale."""

import json

import numpy as np
import pandas as pd
import pytest

from fecli import api

LENGTH = 12


def make_frame(row_count=200):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=row_count)
    vectors = (rng.normal(size=(row_count, LENGTH)) * np.geomspace(1, 0.01, LENGTH)).round(4)
    vectors[:, 0] += 2 * labels
    return pd.DataFrame({"emb": vectors.tolist(), "class": np.take(["a", "b"], labels)})


def write_frame(frame, path):
    if path.endswith("parquet"):
        frame.to_parquet(path)
    elif path.endswith("jsonl"):
        frame.to_json(path, orient="records", lines=True)
    elif path.startswith("numpy"):
        frame.assign(emb=frame["emb"].map(np.array, na_action="ignore")).to_csv(path, index=False)
    else:
        frame.to_csv(path, index=False)


parametrize_paths = pytest.mark.parametrize("path", ["data.parquet", "data.jsonl", "data.csv", "numpy.csv"])


@parametrize_paths
def test_vector_scores_as_its_unscaled_columns(fecli, path):
    frame = make_frame()
    columns = pd.DataFrame(frame["emb"].tolist()).add_prefix("x").assign(**{"class": frame["class"]})
    write_frame(frame, path)
    summary = json.loads(fecli("info", path).out)
    assert summary["vectors"] == summary["features"] == ["emb"]
    expected = api.evaluate(columns, scale="none", classifier="knn", runs=2)["accuracy"][0]
    assert float(fecli("evaluate --classifier knn --runs 2", path).rows[0]["accuracy"]) == pytest.approx(expected)


@parametrize_paths
def test_ragged_list_is_an_error_unless_passed_through(fecli, path):
    frame = make_frame().assign(x=lambda frame: np.arange(len(frame)) % 7 / 2)
    frame.at[40, "emb"] = [1.5, 2.5]
    write_frame(frame, path)
    message = fecli("evaluate", path, code=1).err
    assert "has vectors of 12 numbers, but this list has 2" in message
    assert path == "numpy.csv" or f" {42 if path == 'data.csv' else 41}:" in message
    fecli("evaluate --runs 1 --ignore emb", path)
    fecli("sample --rows 10 --format csv" if path.endswith("csv") else f"sample --rows 10 -o s{path}", path)


@parametrize_paths
def test_missing_vector_is_imputed_and_saved_model_agrees(fecli, path):
    frame = make_frame()
    frame.at[0, "emb"] = None
    write_frame(frame, path)
    assert json.loads(fecli("info", path).out)["missing"] == 1
    direct = fecli("extract --fe npar --format csv --save model.json", path).rows
    assert fecli("extract --model model.json --format csv --no-record", path).rows == direct


def test_select_keeps_or_drops_a_vector_whole():
    frame = make_frame(400)
    rng = np.random.default_rng(1)
    frame = frame.assign(noise=rng.normal(size=(400, 5)).tolist(), x=rng.normal(size=400))
    selected = api.extract(frame, fe="select:components=1")
    assert list(selected) == ["emb", "class"]
    assert selected["emb"].tolist() == frame["emb"].tolist()


def test_loaded_frame_has_arrays_and_gives_the_same_score():
    frame = make_frame()
    loaded = api.load(frame)
    np.testing.assert_array_equal(np.stack(loaded["emb"]), frame["emb"].tolist())
    assert api.evaluate(loaded, runs=1)["accuracy"][0] == api.evaluate(frame, runs=1)["accuracy"][0]


@pytest.mark.parametrize("values", [["[a, b]", "[c]"], ["[0, 10)", "[10, 20)"], ["[1, 2]", "low", "high"]])
def test_other_bracketed_strings_are_categories(fecli, values):
    make_frame(60).assign(emb=values * (60 // len(values))).to_csv("data.csv", index=False)
    assert json.loads(fecli("info data.csv").out)["nominal"] == ["emb"]
