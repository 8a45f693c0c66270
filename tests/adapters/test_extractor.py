def test_third_party_extractor_is_treated_as_supervised(fecli):
    features = fecli("extract glass --fe sklearn.decomposition.PCA:n_components=2 --format csv").out
    assert "fitted to the target" in fecli("evaluate", stdin=features, code=2).err
