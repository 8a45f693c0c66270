import json
import uuid

import numpy as np
import pandas as pd
import pytest

from tests.helpers import make_reviews

ROW_COUNT = 300
REVIEWS = make_reviews(ROW_COUNT)["review"].tolist()
WORDS = [review.replace(" ", "") for review in REVIEWS]
PASSTHROUGH = ("ignored",)
FREE_TEXT = ("features", "text")
NAMES = ("features", "nominal", "text")
CATEGORIES = ("features", "nominal")
CASES = {
    "sentences": (REVIEWS, FREE_TEXT),
    "sentences in three copies": (REVIEWS[:100] * 3, FREE_TEXT),
    "surnames": ([word[: 6 + index % 5] for index, word in enumerate(WORDS)], FREE_TEXT),
    "repeated names": ([review[:11] for review in REVIEWS[:50]] * 6, NAMES),
    "few sentences": (REVIEWS[:30] * 10, CATEGORIES),
    "few single words": ([word[: 6 + index % 5] for index, word in enumerate(WORDS[:50])] * 6, CATEGORIES),
    "repeated codes": ([word[:4] for word in WORDS[:100]] * 3, CATEGORIES),
    "fixed-width keys": (WORDS, PASSTHROUGH),
    "uuids": ([str(uuid.uuid5(uuid.NAMESPACE_DNS, word)) for word in WORDS], PASSTHROUGH),
    "e-mail addresses": ([f"{word[: 9 + index % 5]}@müller.example" for index, word in enumerate(WORDS)], PASSTHROUGH),
    "urls": ([f"https://example.org/{word[: 9 + index % 5]}" for index, word in enumerate(WORDS)], PASSTHROUGH),
    "phone numbers": ([f"+1 555 {index * 7919}" for index in range(ROW_COUNT)], PASSTHROUGH),
    "numbered labels": ([f"Sample no. {index}" for index in range(ROW_COUNT)], PASSTHROUGH),
}


def list_keys_with_column(fecli, values, *arguments):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"c0": rng.permutation(values), "c1": rng.normal(size=ROW_COUNT)})
    frame.assign(c2=rng.choice(["a", "b"], ROW_COUNT)).to_csv("data.csv", index=False)
    summary = json.loads(fecli("info data.csv", *arguments).out)
    return tuple(key for key in ("ignored", "features", "nominal", "text") if "c0" in summary[key])


@pytest.mark.parametrize("case", CASES)
def test_role_follows_from_the_values(fecli, case):
    values, expected = CASES[case]
    assert list_keys_with_column(fecli, values) == expected


@pytest.mark.parametrize(
    ("case", "flag", "expected"),
    [
        ("urls", "--text", FREE_TEXT),
        ("few sentences", "--text", FREE_TEXT),
        ("sentences", "--use", FREE_TEXT),
        ("sentences", "--ignore", PASSTHROUGH),
        ("repeated names", "--nominal", CATEGORIES),
    ],
)
def test_options_overrule_inference(fecli, case, flag, expected):
    assert list_keys_with_column(fecli, CASES[case][0], flag, "c0") == expected


@pytest.mark.parametrize("extension", ["arff", "parquet", "jsonl"])
def test_text_is_a_feature_in_every_format(fecli, extension):
    make_reviews().to_csv("data.csv", index=False)
    fecli(f"sample data.csv -o data.{extension} --no-record")
    assert fecli(f"evaluate data.{extension} --runs 1").out == fecli("evaluate data.csv --runs 1").out
