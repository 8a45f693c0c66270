"""Inference of lineage from feature names."""

from tests.helpers import CASES
from tests.tables.helpers import get_info


def test_lineage_is_inferred_only_if_all_feature_names_match_extractor(fecli):
    text = (CASES / "pair_train.csv").read_text()
    partly_matching_text = text.replace("length,width,mass,soil", "age,pca_1,pca_2,income")
    assert get_info(fecli, stdin=partly_matching_text)["features"] == ["age", "pca_1", "pca_2", "income"]
    fully_matching_text = text.replace("length,width,mass,soil", "par_1,par_2,par_3,par_4")
    fecli("evaluate", stdin=fully_matching_text, code=2)
    assert fecli("evaluate --use par_1,par_2", stdin=fully_matching_text).rows[0]["fe"] == "plain"
