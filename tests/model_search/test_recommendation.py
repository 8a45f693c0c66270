import fecli as api
from tests.helpers import make_blobs, make_dependent_noise, write_csv
from tests.model_search.helpers import SMALL_SEARCH_FLAGS


def test_score_on_noise_is_not_better_than_baseline(fecli):
    write_csv("noise.csv", *make_blobs((50, 50), columns=20, separation=0))
    result = fecli(f"recommend noise.csv {SMALL_SEARCH_FLAGS}")
    assert result.rows[0]["test_rows"] == "100"
    assert "not significantly better than the baseline" in result.err


def test_confidence_interval_covers_baseline_with_dependent_rows():
    kinds = ["named", "plain", "stem", "copies", "drift"] * 2
    tables = (make_dependent_noise(kind, seed) for seed, kind in enumerate(kinds))
    recommendations = [
        api.recommend(table, fe="plain", classifier="knn:k=1", sampler="stratified").iloc[0] for table in tables
    ]
    assert sum(recommended.interval_low <= 0.5 <= recommended.interval_high for recommended in recommendations) >= 9


def test_small_table_gives_no_smaller_recommendation(fecli):
    write_csv("few.csv", *make_blobs((150, 150, 150), columns=4, separation=1.5))
    result = fecli("recommend few.csv --fe plain --classifier nb")
    assert result.rows[0]["rows"] == "450"
    assert "No smaller configuration is non-inferior" in result.err
