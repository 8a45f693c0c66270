import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.metrics import roc_auc_score

import fecli as api
from fecli.errors import GateError
from fecli.metrics.scores import METRICS
from tests.helpers import make_blobs, write_csv
from tests.model_search.helpers import SMALL_SEARCH_FLAGS
from tests.pipeline.helpers import make_regression_table


def make_binary_table(row_count):
    """Return six features and the target `label`, whose two classes overlap."""
    table = make_regression_table(row_count)
    return table.assign(label=np.where(table.price > 1.5, "yes", "no")).drop(columns="price")


def read_fitted_state(path):
    return json.loads(Path(path).read_text()) | {"provenance": None, "checksum": None}


def test_recommendation_is_small_and_its_command_model_and_table_agree(fecli):
    X, y = make_blobs((400, 300, 300), columns=8, separation=2)
    write_csv("data.csv", X, y)
    command = f"recommend data.csv {SMALL_SEARCH_FLAGS} --save model.json -o small.csv --seed 2 --tolerance 5"
    result = fecli(command)
    recommended, best = result.rows
    assert int(recommended["rows"]) * int(recommended["features"]) < 0.1 * X.size
    assert float(recommended["interval_low"]) < float(recommended["accuracy"]) > float(best["accuracy"]) - 0.05
    header, *rows = Path("small.csv").read_text().splitlines()
    assert (len(rows), header.count(",")) == (int(recommended["rows"]), int(recommended["features"]))
    assert float(recommended["difference_low"]) >= -5
    fecli(*shlex.split(recommended["command"])[1:], "--save refitted.json")
    assert read_fitted_state("refitted.json") == read_fitted_state("model.json")
    assert fecli(command, "--jobs 1").out == result.out


def test_select_writes_row_and_column_subset_of_input(fecli):
    X = np.random.default_rng(0).normal(size=(7000, 6)).round(3)
    y = (X[:, 0] * X[:, 1] > 0).astype(int)
    write_csv("train.csv", X[:6000], y[:6000])
    write_csv("test.csv", X[6000:], y[6000:])
    recommended, best = fecli("recommend train.csv --test test.csv --fe select --classifier boost -o small.csv").rows
    assert (recommended["inputs"], recommended["split"], recommended["test_rows"], best["inputs"]) == (
        "2",
        "given",
        "1000",
        "6",
    )
    header, *rows = Path("small.csv").read_text().splitlines()
    assert header == "x0,x1,class,fecli_weight"
    assert len(rows) == int(recommended["rows"]) <= 600
    assert {row.rpartition(",")[0] for row in rows} < {
        f"{a},{b},k{label}" for (a, b), label in zip(X[:, :2], y, strict=True)
    }
    reevaluated = fecli("evaluate small.csv --test test.csv --metric auc --classifier", recommended["classifier"]).rows[
        0
    ]
    assert float(reevaluated["auc"]) == pytest.approx(float(recommended["auc"]), abs=1e-3)


def test_output_has_original_columns_and_evaluated_row_count(fecli):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4)).round(3)
    table = pd.DataFrame(X, columns=list("abcd")).assign(price=(np.sin(2 * X[:, 0]) + X[:, 1] ** 2).round(3))
    table.to_csv("prices.csv", index=False)
    result = fecli("recommend prices.csv --tolerance 3 -o small.csv --save model.json")
    recommended = result.rows[0]
    assert "dropping columns without sampling changed the R² by +0." in result.err
    reduced = pd.read_csv("small.csv")
    assert (recommended["metric"], list(reduced)[:3], len(reduced)) == (
        "r2",
        ["a", "b", "price"],
        int(recommended["rows"]),
    )
    assert len(reduced) < 3000
    fecli(*shlex.split(recommended["command"])[1:], "--save refitted.json")
    assert read_fitted_state("refitted.json") == read_fitted_state("model.json")


def test_min_accuracy_gates_accuracy_when_search_metric_is_auc():
    X, y = make_blobs((500, 500), columns=2, separation=1)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(label=y)
    recommended = api.recommend(table, fe="plain", classifier="nb").iloc[0]
    with pytest.raises(GateError, match="accuracy is below"):
        api.recommend(table, fe="plain", classifier="nb", min_accuracy=(recommended.accuracy + recommended.auc) / 2)


def test_lightgbm_with_default_parameters_learns_from_output(fecli):
    X, y = make_blobs((4000, 4000), columns=3, separation=6)
    write_csv("data.csv", X.round(3), y)
    fecli("recommend data.csv --fe select --classifier boost -o small.csv")
    reduced = pd.read_csv("small.csv")
    original = pd.read_csv("data.csv")
    columns = [name for name in reduced if name.startswith("x")]
    model = LGBMClassifier(verbose=-1, n_jobs=1).fit(
        reduced[columns], reduced["class"], sample_weight=reduced.fecli_weight
    )
    assert len(reduced) < 800
    assert roc_auc_score(original["class"], model.predict_proba(original[columns])[:, 1]) > 0.98


@pytest.mark.parametrize("metric_name", METRICS)
def test_gate_accepts_every_metric(fecli, metric_name):
    metric = METRICS[metric_name]
    table = make_regression_table(300) if metric.is_regression else make_binary_table(300)
    table.to_csv("data.csv", index=False)
    flag, loose_bound, strict_bound = ("--min", 0.1, 1) if metric.direction > 0 else ("--max", 1000, 0.001)
    command = f"recommend data.csv --fe plain --learner linear --tolerance 0 {flag} {metric_name}="
    assert np.isfinite(float(fecli(f"{command}{loose_bound}").rows[0][metric_name]))
    assert "nan" not in fecli(f"{command}{strict_bound}", code=3).err


@pytest.mark.parametrize(("offset", "scale"), [(1e8, 1), (0, 1e-12), (-3e9, 1e9)])
def test_recommendation_is_independent_of_target_offset_and_scale(offset, scale):
    table = make_regression_table(600)
    options = {"fe": "plain", "classifier": "linear", "metric": "rmse", "tolerance": 10}
    expected = api.recommend(table, **options)
    actual = api.recommend(table.assign(price=offset + scale * table.price), **options)
    assert list(actual.command) == list(expected.command)
    np.testing.assert_allclose(actual.difference_low, expected.difference_low, atol=1e-3)
    for name in ("interval_low", "interval_high"):
        np.testing.assert_allclose(actual[name] / scale, expected[name], rtol=1e-5)


@pytest.mark.parametrize("scale", [1e-6, 25_000])
def test_report_is_independent_of_weight_scale(fecli, scale):
    table = make_binary_table(600)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(table))
    reports = []
    for factor in (1, scale):
        table.assign(fecli_weight=factor * weights).to_csv("data.csv", index=False)
        flags = "--fe plain --classifier linear --metric log_loss --tolerance 20 --format table"
        reports.append(fecli("recommend data.csv", flags).out)
    assert reports[0] == reports[1]


@pytest.fixture
def lower_streaming_limits(monkeypatch):
    """Stream a table of over 2,000 rows, and search on 5,000 of its rows."""
    monkeypatch.setattr("fecli.tables.schema.inference_sample._DEFAULT_ROW_COUNT", 1000)
    monkeypatch.setattr("fecli.commands.working_set.MIN_POOL_ROWS", 2000)
    for module in ("working_set", "recommend"):
        monkeypatch.setattr(f"fecli.commands.{module}.MAX_IN_MEMORY_CELLS", 1000)
    monkeypatch.setattr("fecli.commands.recommend._MAX_SEARCH_ROWS", 5000)


@pytest.mark.usefixtures("lower_streaming_limits")
@pytest.mark.parametrize("row_count", [3000, 9000])
@pytest.mark.parametrize("tolerance", [0, 5])
def test_command_reproduces_model_of_streamed_table(fecli, row_count, tolerance):
    make_binary_table(row_count).to_parquet("data.parquet")
    flags = f"--fe plain --classifier linear --sampler stratified --tolerance {tolerance} --save model.json"
    recommended = fecli("recommend data.parquet", flags).rows[0]
    fecli(*shlex.split(recommended["command"])[1:], "--save refitted.json")
    assert read_fitted_state("refitted.json") == read_fitted_state("model.json")
    assert json.loads(Path("model.json").read_text())["provenance"]["row_count"] == int(recommended["rows"])


@pytest.mark.usefixtures("lower_streaming_limits")
def test_few_positives_do_not_show_that_a_sample_is_enough(fecli):
    X = np.random.default_rng(0).normal(size=(12_000, 3)).round(3)
    y = (np.arange(len(X)) % 800 == 0).astype(int)
    write_csv("data.csv", X + 3 * y[:, None], y)
    report = fecli("recommend data.csv --fe plain --classifier linear --save model.json --format markdown").out
    assert "are enough" not in report
    assert "Keep at least 5,000 of the 12,000 rows" in report
    fecli(re.search(r"fecli (classify .*) --save", report)[1], "--save refitted.json")
    assert read_fitted_state("refitted.json") == read_fitted_state("model.json")


def test_command_reproduces_columns_selected_on_all_rows(fecli):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 10)).round(3)
    y = (X @ 0.6 ** np.arange(10) + 0.3 * rng.normal(size=900)).round(3)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv("data.csv", index=False)
    flags = "--fe select:components=7 --learner linear --tolerance 0 --save model.json"
    recommended = fecli("recommend data.csv", flags).rows[0]
    fecli(*shlex.split(recommended["command"])[1:], "--save refitted.json")
    assert read_fitted_state("refitted.json") == read_fitted_state("model.json")


def test_counts_of_frequency_table_are_divided_between_training_and_test_rows():
    table = pd.DataFrame({"color": np.repeat(list("abcdefghijkl"), 2), "label": ["yes", "no"] * 12})
    table["count"] = [70, 30, 30, 70] * 6
    result = api.recommend(
        table, target="label", weight="count", classifier="nb", fe="plain", metric="accuracy", tolerance=0
    )
    assert result.accuracy[0] == pytest.approx(0.7, abs=0.06)


def test_dropped_column_is_not_written_but_ignored_column_is(fecli):
    table = make_binary_table(600).assign(first=1.5, second=2.5)
    table.to_csv("data.csv", index=False)
    options = f"data.csv --target {table.columns[-3]} --drop first --ignore second"
    for command in ("sample --size 50%", "extract --fe pca", "recommend --fe plain --classifier nb"):
        fecli(f"{command} {options} -o out.csv")
        assert {"first", "second"} & set(pd.read_csv("out.csv")) == {"second"}
