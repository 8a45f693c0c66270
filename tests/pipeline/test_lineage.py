import pytest


@pytest.mark.parametrize("extractor", ["par", "pca --alpha 3"])
@pytest.mark.parametrize("command", ["evaluate", "classify", "sweep", "recommend", "sample --holdout 20%"])
def test_splitting_after_supervised_extraction_is_rejected(fecli, extractor, command):
    features = fecli(f"extract glass --fe {extractor}").out
    assert "--holdout 20% | fecli" in fecli(command, stdin=features, code=2).err


def test_leakage_check_applies_after_second_extraction_and_to_rest_option(fecli):
    features = fecli("extract glass --fe par").out
    assert "--fe par" in fecli("evaluate", stdin=fecli("extract --fe pca", stdin=features).out, code=2).err
    fecli("sample --size 80% --rest test.arff", stdin=features, code=2)


def test_saved_extractor_rejects_test_rows_that_it_was_fitted_on(fecli):
    split_table = fecli("sample glass --holdout 20%").out
    fecli("extract glass --fe par --save all.json")
    assert "--holdout 20% --save" in fecli("extract --model all.json", stdin=split_table, code=2).err
    expected = fecli("extract --fe par --save train.json", stdin=split_table).out
    assert fecli("extract --model train.json", stdin=split_table).out == expected
