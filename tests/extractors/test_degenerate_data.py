"""Extractors on constant columns, rank-deficient data and components of ambiguous sign."""

import numpy as np

from tests.helpers import ALL_EXTRACTORS, CASES


def test_constant_column_does_not_degrade_any_extractor_or_classifier(fecli):
    sweep_flags = f"--size 1 --runs 2 --fe {','.join(ALL_EXTRACTORS)} --classifier nb,knn,svm,tree"
    assert min(map(float, fecli("sweep", CASES / "constant_column.csv", sweep_flags).get_column("accuracy"))) >= 0.9


def test_component_count_is_limited_by_rank_and_class_count(fecli):
    assert len(fecli("extract --fe pca:variance=1", CASES / "more_columns_than_rows.csv").rows[0]) == 17 + 1
    assert len(fecli("extract --fe lda", CASES / "more_columns_than_rows.csv").rows[0]) == 2 + 1
    assert len(fecli("extract --fe lda --format csv", CASES / "declared_class_without_rows.arff").rows[0]) == 1 + 1
    assert (
        "limit on these rows is 1"
        in fecli("extract --fe lda:components=2", CASES / "two_classes_one_discriminant.csv").err
    )


def test_zero_within_class_variance_column_is_kept_and_reported_as_leakage(fecli):
    result = fecli("sweep --size 1 --fe plain,lda", CASES / "zero_variance_within_class.csv")
    assert result.get_column("accuracy") == ["1.0", "1.0"]
    assert "target leakage: column 'flag'" in result.err


def test_pca_component_sign_is_invariant_to_row_order(fecli):
    header, *rows = (CASES / "component_sign_ambiguous.csv").read_text().splitlines(keepends=True)
    expected = np.array(fecli("extract", stdin="".join([header, *rows])).get_column("pca_1"), float)
    for seed in range(8):
        order = np.random.default_rng(seed).permutation(len(rows))
        shuffled = fecli("extract", stdin="".join([header, *(rows[row] for row in order)]))
        np.testing.assert_allclose(np.array(shuffled.get_column("pca_1"), float), expected[order])
