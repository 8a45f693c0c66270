"""Text columns are features in every command, and never leak the target."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fecli import api
from fecli.commands import working_set
from fecli.preprocessing.text import encoder
from fecli.registry import LEARNERS, SAMPLERS
from tests.helpers import PROJECTING_EXTRACTORS, make_reviews

PIPELINES = [
    *({"classifier": name} for name in LEARNERS.class_loaders),
    *({"fe": name, "classifier": "linear"} for name in [*PROJECTING_EXTRACTORS, "select"]),
    *({"sampler": name, "size": "60%", "classifier": "linear"} for name in SAMPLERS.class_loaders),
    {"sampler": "imblearn.over_sampling.SMOTE", "classifier": "linear"},
]


def compute_auc(frame, **options):
    return api.evaluate(frame, metric="auc", runs=1, holdout=0.4, **options)["auc"][0]


def shuffle_labels(frame):
    return frame.assign(**{"class": np.random.default_rng(1).permutation(frame["class"])})


@pytest.mark.parametrize("options", PIPELINES, ids=str)
def test_every_method_learns_from_text_but_not_from_shuffled_labels(options):
    frame = make_reviews(600)
    assert compute_auc(frame, **options) > 0.66
    assert abs(compute_auc(shuffle_labels(frame).drop(columns="x"), **options) - 0.5) < 0.12


def test_script_without_spaces_is_learned():
    characters = [chr(0x4E00 + 2 * index) + chr(0x4E01 + 2 * index) for index in range(80)]
    assert compute_auc(make_reviews(separator="", words=characters)) > 0.75


def test_regression_target_and_weights():
    frame = make_reviews(400)
    rng = np.random.default_rng(0)
    frame["class"] = 1e6 + (frame["class"] == "a") + rng.normal(0, 0.1, len(frame))
    frame = frame.rename(columns={"class": "target"}).assign(w=rng.uniform(0.5, 2, len(frame)))
    assert api.evaluate(frame, weight="w", runs=1)["r2"][0] > 0.3


def test_weights_decide_between_contradicting_rows():
    frame = make_reviews(400)
    flipped = make_reviews(400, seed=1).replace({"class": {"a": "b", "b": "a"}})
    train = pd.concat([frame.assign(w=1.5), flipped.assign(w=0.01)], ignore_index=True).drop(columns="x")
    test = make_reviews(300, seed=2).assign(w=1)
    assert api.evaluate(train, weight="w", test=test, metric="auc")["auc"][0] > 0.8


def test_training_rows_get_out_of_fold_scores_even_if_duplicated():
    frame = shuffle_labels(make_reviews(200)).drop(columns="x")
    features = api.extract(pd.concat([frame, frame], ignore_index=True), fe="par", group="none")
    assert abs(np.corrcoef(features["par_1"], features["class"] == "a")[0, 1]) < 0.45


@pytest.mark.parametrize("method", ["pca", "par", "npar"])
def test_extracted_pipe_is_numeric_and_at_chance_with_shuffled_labels(fecli, method):
    for frame, has_signal in ((make_reviews(500), True), (shuffle_labels(make_reviews(500)), False)):
        frame.drop(columns="x").to_csv("data.csv", index=False)
        output = fecli("extract data.csv --holdout 40% --fe", method).out
        assert "review" not in output.partition("\n")[0]
        auc = float(fecli("evaluate --metric auc --classifier linear", stdin=output).rows[0]["auc"])
        assert auc > 0.7 if has_signal else abs(auc - 0.5) < 0.12


def test_text_without_target_gets_components():
    features = api.extract(make_reviews()[["review"]], target="none", fe="pca:components=5")
    assert list(features) == [f"pca_{number}" for number in range(1, 6)]
    assert (features.std() > 0).all()


def test_text_without_signal_changes_no_score_and_passes_through(fecli):
    frame = make_reviews()
    frame["class"] = np.where(frame["x"] + np.random.default_rng(5).normal(size=len(frame)) > 0, "a", "b")
    assert compute_auc(frame, classifier="knn") == compute_auc(frame, classifier="knn", ignore="review")
    frame.to_csv("data.csv", index=False)
    result = fecli("extract data.csv --fe par --save model.json")
    assert "carries no signal" in result.err
    assert result.get_column("review") == frame["review"].tolist()
    assert fecli("extract data.csv --model model.json").get_column("review") == frame["review"].tolist()


def test_names_generalize_to_unseen_categories():
    names = make_reviews(150).assign(review=lambda frame: frame["review"].str.title())
    train = pd.concat([names] * 6, ignore_index=True).assign(x=np.random.default_rng(0).normal(size=900))
    test = make_reviews(200, seed=1)
    options = {"test": test, "metric": "auc", "group": "none", "classifier": "boost"}
    assert api.evaluate(train, **options)["auc"][0] > 0.65
    assert abs(api.evaluate(train, nominal="review", **options)["auc"][0] - 0.5) < 0.12


@pytest.mark.parametrize("options", ["--classifier boost", "--fe par", "--fe select"])
def test_saved_model_predicts_as_before_and_holds_no_text(fecli, options):
    train = make_reviews()
    train.to_csv("train.csv", index=False)
    test = make_reviews(50, seed=1)
    test.loc[0, "review"] = None
    test.to_parquet("test.parquet")
    direct = fecli("classify train.csv --test test.parquet --probabilities --save model.json --format csv", options)
    loaded = fecli("classify test.parquet --model model.json --probabilities --format csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(loaded.out)), pd.read_csv(io.StringIO(direct.out)))
    assert direct.get_column("review")[1:] == test["review"].tolist()[1:]
    model_text = Path("model.json").read_text("utf-8")
    assert not any(word in model_text for word in train["review"][0].split() if "j" in word or "i" in word)


def test_fit_on_a_bounded_subset_still_scores_every_row(monkeypatch):
    monkeypatch.setattr(encoder, "_MAX_FIT_CHARACTERS", 8000)
    monkeypatch.setattr(encoder, "_BATCH_CHARACTERS", 3000)
    assert compute_auc(make_reviews(800), classifier="linear") > 0.8


def test_streamed_table_is_sampled_and_predicted(fecli, monkeypatch):
    monkeypatch.setattr(working_set, "MAX_IN_MEMORY_CELLS", 100)
    monkeypatch.setattr(working_set, "MIN_POOL_ROWS", 300)
    monkeypatch.setattr("fecli.tables.schema.inference_sample._DEFAULT_ROW_COUNT", 200)
    frame = make_reviews(900)
    frame.to_csv("data.csv", index=False)
    sample = pd.read_csv(io.StringIO(fecli("sample data.csv --sampler coreset --rows 100").out))
    assert len(sample.merge(frame)) == 100
    predictions = fecli("classify data.csv --rows 300 --holdout 30%").rows
    assert np.mean([row["actual"] == row["predicted"] for row in predictions]) > 0.7


def test_small_sample_keeps_its_text_role(fecli):
    make_reviews().to_csv("data.csv", index=False)
    summary = json.loads(fecli("info", stdin=fecli("sample data.csv --rows 20").out).out)
    assert summary["text"] == ["review"]


@pytest.mark.parametrize("has_leak", [True, False])
def test_note_that_names_the_outcome_fails_the_gate(fecli, has_leak):
    frame = make_reviews(400)
    if has_leak:
        frame["review"] += np.where(frame["class"] == "a", ", closed as refunded", ", closed as rejected")
    frame.to_csv("data.csv", index=False)
    result = fecli("evaluate data.csv --runs 1 --min accuracy=0.1", code=3 if has_leak else 0)
    assert ("column 'review' alone predicts" in result.err) == has_leak


def test_duplicate_texts_stay_on_one_side():
    frame = shuffle_labels(make_reviews(200)).drop(columns="x")
    assert abs(compute_auc(pd.concat([frame] * 3, ignore_index=True), classifier="knn") - 0.5) < 0.15
