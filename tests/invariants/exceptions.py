"""The methods whose definition makes their predictions depend on an equivalent form of the input.

Such a method is still tested: its score on the test rows must stay within `SCORE_TOLERANCE`.
"""

from tests.invariants.helpers import ROUNDING_TOLERANCE, assert_same_predictions, assert_similar_scores

LIBSVM_TOLERANCE = 5e-3
"""Replaces `ROUNDING_TOLERANCE` for svm. LIBSVM stops within 1e-3 of the optimum, at a point that rounding affects."""

_LIGHTGBM_BINS = "It is defined by LightGBM's trees, whose histograms always have a bin boundary at 0."
_CALIBRATION_FOLDS = "Its probabilities are calibrated on folds to which row indices are assigned at random."
EXCEPTIONS = {
    # (invariant, the name of a method or the option of a whole registry): reason
    ("feature origin", "boost"): _LIGHTGBM_BINS,
    ("feature origin", "select"): _LIGHTGBM_BINS,
    ("row order", "sampler"): "It draws row indices at random, so only the sample's distribution is invariant.",
    ("row order", "select"): "It assigns row indices to validation folds at random.",
    ("row order", "svm"): _CALIBRATION_FOLDS,
    ("repeated rows", "svm"): _CALIBRATION_FOLDS,
    ("repeated rows", "sampler"): "It draws row indices at random, and may draw several copies of a row.",
    ("repeated rows", "boost"): "LightGBM counts rows, whatever their weights, for histogram bins and leaf sizes.",
    ("repeated rows", "select"): "It assigns row indices to validation folds at random.",
}


def assert_invariant(invariant, case, actual, expected, test):
    """Assert equal predictions for the table `test`, or similar scores if `case` is an exception to `invariant`."""
    if {(invariant, case.option), (invariant, case.name)} & EXCEPTIONS.keys():
        assert_similar_scores(actual, expected, test)
    else:
        assert_same_predictions(actual, expected, LIBSVM_TOLERANCE if case.name == "svm" else ROUNDING_TOLERANCE)
