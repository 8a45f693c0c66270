"""Validation of the target column's values."""

import numpy as np
import pandas as pd
import pytest

import fecli as api
from tests.tables.helpers import get_info, join_lines


def test_unique_text_column_is_rejected_as_default_target(fecli):
    text = join_lines("x,who", *(f"{row % 7}.5,p{row}" for row in range(30)))
    assert "unique per row" in fecli("info", stdin=text, code=1).err
    assert len(get_info(fecli, "--target who", stdin=text)["classes"]) == 30


def load_in_three_orders(labels, monkeypatch, **options):
    """Return whether the target is read as regression when shuffled, ascending and descending, sampling 200 rows."""
    monkeypatch.setattr("fecli.tables.schema.inference_sample._DEFAULT_ROW_COUNT", 200)
    monkeypatch.setattr("fecli.tables.schema.inference_sample._SQRT_ROW_FACTOR", 0)
    rng = np.random.default_rng(0)
    orders = (rng.permutation(labels), np.sort(labels), np.sort(labels)[::-1])
    frames = [pd.DataFrame({"x": rng.normal(size=len(labels)), "y": y}) for y in orders]
    return [api.load(frame, **options).y.dtype.kind == "f" for frame in frames]


@pytest.mark.parametrize(
    ("labels", "options", "is_regression"),
    [
        (np.append(np.zeros(4000, int), np.arange(1, 23)), {}, True),
        (np.append(np.arange(4000) % 2, 0.5), {}, True),
        (np.arange(4000) % 100, {}, False),
        (np.append(np.zeros(4000, int), np.arange(1, 20)), {}, False),
        (np.append(np.zeros(4000, int), np.arange(1, 23)), {"nominal": "y"}, False),
        (np.arange(4000) % 100, {"numeric": "y"}, True),
    ],
    ids=["mostly-zero", "one-non-integer", "balanced-classes", "rare-classes", "nominal", "numeric"],
)
def test_task_follows_from_all_target_values(labels, options, is_regression, monkeypatch):
    assert load_in_three_orders(labels, monkeypatch, **options) == [is_regression] * 3


def test_unsampled_amounts_beyond_class_limit_give_regression(monkeypatch):
    monkeypatch.setattr("fecli.runtime.limits.MAX_CLASSES", 21)
    assert all(load_in_three_orders(np.append(np.zeros(4000, int), np.arange(1, 30)), monkeypatch))


def make_target_csv(name, extra_values):
    """Return CSV text whose target `name` has 100 values from 100.5 to 199.5, and `extra_values`."""
    targets = np.random.default_rng(0).permutation([*map(str, np.arange(100.5, 200)), *extra_values])
    return join_lines(f"x,{name}", *(f"{row % 7}.5,{target}" for row, target in enumerate(targets)))


@pytest.mark.parametrize("name", ["temperature", "c2"])
@pytest.mark.parametrize(("sentinel", "row_count"), [("-999", 1), ("-200", 20), ("-9", 5), ("9999", 5)])
def test_sentinel_in_regression_target_requires_a_flag(fecli, name, sentinel, row_count):
    text = make_target_csv(name, [sentinel] * row_count)
    assert f"--missing={sentinel}" in fecli("info", stdin=text, code=1).err
    assert get_info(fecli, f"--missing={sentinel}", stdin=text)["unlabelled"] == row_count
    assert get_info(fecli, f"--numeric {name}", stdin=text)["unlabelled"] == 0


@pytest.mark.parametrize("value", ["0", "200", "500", "99"])
def test_zero_inflated_capped_or_top_coded_target_is_accepted(fecli, value):
    assert get_info(fecli, "", stdin=make_target_csv("y", [value] * 40))["unlabelled"] == 0


@pytest.mark.parametrize("name", ["ic50_nm", "c2"])
def test_censored_target_gets_a_note(fecli, name):
    assert "reading '>200' as 200" in fecli("info", stdin=make_target_csv(name, [">200"] * 9)).err


@pytest.mark.parametrize("name", ["class", "c2"])
def test_na_among_text_labels_requires_a_flag(fecli, name):
    text = join_lines(f"x,{name}", *(f"{row % 7}.5,{label}" for row, label in enumerate(["yes", "no", "NA"] * 10)))
    message = fecli("info", stdin=text, code=1).err
    assert "--missing" in message
    assert "--nominal" in message
    assert set(get_info(fecli, "--missing NA", stdin=text)["classes"]) == {"yes", "no"}
    assert set(get_info(fecli, f"--nominal {name}", stdin=text)["classes"]) == {"yes", "no", "NA"}
