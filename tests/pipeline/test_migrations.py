import json
from pathlib import Path

import pytest

from fecli.pipeline.serialization import MODEL_FORMAT_VERSION, load_model, save_model
from tests.helpers import CASES
from tests.pipeline.helpers import FORMATS

FIXTURES = FORMATS.parent
INFERENCE_DATA_BY_PATTERN = {
    "formats/model-*.json": CASES / "pair_test_unseen_category.csv",
    "formats/wild-*.json": FORMATS / "wild-later.csv",
    "released-0.2.0/model-*.json": FIXTURES / "released-0.2.0" / "later.csv",
    "released-0.2.0/extractor-*.json": FIXTURES / "released-0.2.0" / "later.csv",
    "released-0.3.0/model-*.json": FIXTURES / "released-0.3.0" / "inference.csv",
    "released-0.3.0/extractor-*.json": FIXTURES / "released-0.3.0" / "inference.csv",
}
INFERENCE_DATA_BY_MODEL = {
    path: data_path
    for pattern, data_path in INFERENCE_DATA_BY_PATTERN.items()
    for path in sorted(FIXTURES.glob(pattern))
} | {FIXTURES / "released-0.3.0" / "model-extracted.json": FIXTURES / "released-0.3.0" / "extractor-npar.csv"}


def read_version(path):
    return json.loads(Path(path).read_text("utf-8"))["version"]


def test_fixtures_cover_every_older_format_version():
    assert set(map(read_version, INFERENCE_DATA_BY_MODEL)) >= set(range(1, MODEL_FORMAT_VERSION))


@pytest.mark.parametrize("path", INFERENCE_DATA_BY_MODEL, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_migrated_model_saves_and_reloads_with_equal_predictions(fecli, path):
    model = load_model(str(path))
    save_model("migrated.json", model)
    assert read_version("migrated.json") == MODEL_FORMAT_VERSION
    if model.predictor is None:
        command = "extract"
    elif model.schema.is_regression or model.prior_shift_step:
        command = "classify"
    else:
        command = "classify --probabilities"
    expected = fecli(command, INFERENCE_DATA_BY_MODEL[path], "--model", path)
    assert expected.rows
    assert fecli(command, INFERENCE_DATA_BY_MODEL[path], "--model migrated.json").out == expected.out
