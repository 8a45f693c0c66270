"""High-cardinality categorical features are encoded in few columns, without leaking the target."""

import numpy as np
import pandas as pd
import pytest

from fecli.data.dataset import Dataset, Feature, FeatureSchema
from fecli.preprocessing.target_encoding import fit_target_encoder


def write_shop_table(path, row_count, shop_count, is_informative):
    """Write three noise features and the categorical feature `shop`, which predicts `label` if `is_informative`."""
    rng = np.random.default_rng(0)
    shop_codes = rng.integers(shop_count, size=row_count)
    if is_informative:
        labels = (rng.random(shop_count) < 0.5)[shop_codes] ^ (rng.random(row_count) < 0.1)
    else:
        labels = rng.random(row_count) < 0.5
    frame = pd.DataFrame(rng.normal(size=(row_count, 3)).round(2)).add_prefix("x")
    frame.assign(shop=[f"s{code}" for code in shop_codes], label=labels).to_csv(path, index=False)


def test_informative_high_cardinality_feature_is_learned(fecli):
    write_shop_table("data.csv", 9000, 450, is_informative=True)
    result = fecli("sweep data.csv --target label --size 1 --runs 2 --fe plain,par,npar,srda,lfda --classifier nb,knn")
    assert min(map(float, result.get_column("accuracy"))) > 0.85
    assert max(map(float, result.get_column("features"))) <= 4
    assert result.err == ""


def test_uninformative_feature_with_15000_categories_is_accepted_and_scores_at_baseline(fecli):
    write_shop_table("data.csv", 40_000, 15_000, is_informative=False)
    result = fecli("sweep data.csv --sampler kdtree,herding --size 1% --runs 1 --fe plain,pca,par")
    assert "shop" not in result.err
    assert np.array(result.get_column("accuracy"), float) == pytest.approx(0.5, abs=0.03)


def test_training_row_encoding_is_independent_of_its_label():
    rng = np.random.default_rng(0)
    codes = rng.integers(50, size=(400, 1)).astype(float)
    labels = (codes[:, 0] % 3).astype(int)
    modified_labels = np.where(np.arange(400) == 7, (labels + 1) % 3, labels)
    schema = FeatureSchema((Feature("x", tuple(map(str, range(50)))),), "class", ("a", "b"))
    original, modified = (
        fit_target_encoder(codes, Dataset("", schema, codes, y), np.array([0]))[1] for y in (labels, modified_labels)
    )
    np.testing.assert_allclose(original[7], modified[7], atol=1e-12)
    assert not np.allclose(original, modified)


def test_target_encoding_gives_same_results_through_pipe_and_saved_model(fecli):
    write_shop_table("data.csv", 1500, 300, is_informative=True)
    features = fecli("extract data.csv --fe par --holdout 20% --loadings loadings.csv").out
    expected_accuracy = fecli("evaluate data.csv --fe par --classifier tree --runs 1").get_column("accuracy")
    assert fecli("evaluate --classifier tree", stdin=features).get_column("accuracy") == expected_accuracy
    assert "shop:evidence_1" in pd.read_csv("loadings.csv").column.tolist()
    expected_predictions = fecli("classify data.csv --classifier knn --test data.csv --save m.json").out
    assert fecli("classify data.csv --model m.json").out == expected_predictions
