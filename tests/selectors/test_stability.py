import numpy as np
import pandas as pd
import pytest

from fecli import api


def make_table():
    X = np.random.default_rng(0).normal(size=(300, 8)).round(3)
    table = pd.DataFrame(X, columns=list("abcdefgh"))
    return table.assign(label=np.where(X[:, 1] + X[:, 4] > 0, "yes", "no"))


@pytest.mark.parametrize("method", ["select:components=3", "select:components=3:resamples=4"])
def test_kept_column_counts_toward_components(method):
    assert list(api.extract(make_table(), fe=method, keep="h", no_record=True)) == ["b", "e", "h", "label"]


def test_selection_frequencies_sum_to_components_and_mark_informative_columns(fecli):
    make_table().to_csv("data.csv", index=False)
    fecli("extract data.csv --fe select:components=3:resamples=6 --loadings ranking.csv -o panel.csv")
    ranking = pd.read_csv("ranking.csv", index_col=0)
    assert ranking["frequency"].sum() == pytest.approx(3, abs=0.01)
    assert set(ranking.index[ranking["frequency"] == 1]) >= {"b", "e"}


@pytest.mark.parametrize(
    "options", ["--fe select --keep unknown", "--fe select:components=1 --keep a,b", "--fe pca --keep a"]
)
def test_invalid_keep_is_a_usage_error(fecli, options):
    make_table().to_csv("data.csv", index=False)
    assert "--keep" in fecli(f"extract data.csv {options}", code=2).err
