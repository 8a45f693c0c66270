import re

import pytest
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import TomekLinks
from sklearn.preprocessing import StandardScaler

import fecli as api


def test_imblearn_undersamplers_and_oversamplers_give_expected_row_counts(holdout_arrays):
    X, y, *_ = holdout_arrays

    def count_rows(sampler, **size_options):
        return api.evaluate("data.csv", runs=1, seed=3, sampler=sampler, **size_options)["rows"][0]

    assert count_rows(TomekLinks()) == len(TomekLinks().fit_resample(StandardScaler().fit_transform(X), y)[1]) < len(y)
    assert count_rows(SMOTE()) == 3 * y.value_counts().max()
    assert count_rows(SMOTE(), rows=50) == count_rows("imblearn.under_sampling.NearMiss", rows=50) == 50
    with pytest.raises(ValueError, match="makes new rows"):
        api.sample("data.csv", sampler=SMOTE())


def test_sampler_without_rows_parameter_warns_once(fecli):
    result = fecli(
        "sweep glass --sampler imblearn.under_sampling.TomekLinks,random --size 99% --fe plain --runs 2 --format table"
    )
    assert result.err.count("no `rows` parameter") == 1
    assert re.search(r"99% +\d+ to 169 ", result.out)
