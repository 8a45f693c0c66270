import numpy as np
from sklearn.naive_bayes import CategoricalNB

from tests import reference_implementations
from tests.learners.helpers import FEATURES, LABELS, TEST_ROWS, TRAIN_ROWS, fit_learner, predict_probabilities


def test_default_density_matches_reference_implementation():
    expected = reference_implementations.predict_blended_naive_bayes(
        FEATURES[TRAIN_ROWS], LABELS[TRAIN_ROWS], FEATURES[TEST_ROWS]
    )
    np.testing.assert_allclose(predict_probabilities(fit_learner("nb")), expected, atol=1e-6)


def test_weka_density_matches_reference_implementation_on_mixed_columns_with_missing_values():
    rng = np.random.default_rng(0)
    X = np.column_stack([FEATURES.round(1), rng.integers(3, size=len(FEATURES))])
    X[rng.random(X.shape) < 0.1] = np.nan
    category_counts = [0, 0, 0, 0, 0, 4]
    expected = [
        reference_implementations.predict_weka_naive_bayes(X[TRAIN_ROWS], LABELS[TRAIN_ROWS], category_counts, row)
        for row in X[TEST_ROWS]
    ]
    predictor = fit_learner("nb:density=weka", X[TRAIN_ROWS], category_counts=category_counts)
    np.testing.assert_allclose(predict_probabilities(predictor, X[TEST_ROWS]), expected, atol=1e-9)


def test_categorical_features_match_sklearn_categorical_nb():
    codes = np.digitize(FEATURES, [-1, 1]).astype(float)
    reference = CategoricalNB(class_prior=(np.bincount(LABELS) + 1) / (len(LABELS) + 3)).fit(codes, LABELS)
    predictor = fit_learner("nb", codes, LABELS, [3] * 5)
    np.testing.assert_allclose(predict_probabilities(predictor, codes), reference.predict_proba(codes))


def test_missing_values_are_omitted_from_likelihood():
    X_missing = FEATURES[TEST_ROWS].copy()
    X_missing[:, 4] = np.nan
    expected = predict_probabilities(fit_learner("nb:density=weka", FEATURES[TRAIN_ROWS, :4]), FEATURES[TEST_ROWS, :4])
    np.testing.assert_allclose(predict_probabilities(fit_learner("nb:density=weka"), X_missing), expected)
    assert np.isfinite(predict_probabilities(fit_learner("nb"), X_missing)).all()
