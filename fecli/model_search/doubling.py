"""Estimate what twice as many training rows would gain, from the end of the learning curve."""

import math
from dataclasses import replace

import numpy as np

from fecli.core.seeding import RandomStream, create_rng
from fecli.data.dataset import Split
from fecli.model_search.noninferiority import PairedDifference
from fecli.model_search.validation import Choice, ValidationKind, Validator
from fecli.splitting.splitter import UnsplittableError, create_holdout_split

_MIN_TRAIN_ROWS = 200
_DECAY = 0.65
"""The gain of a doubling over that of the one before. Errors fall about as rows ** -0.6 toward their limit."""
_RELATIVE_ERROR = 0.6
"""The half-width of the interval, as a fraction of the estimate, that is due to an unknown `_DECAY`."""


def estimate_doubling_gain(choice: Choice) -> PairedDifference | None:
    """Return the gain in percentage points of the best configuration from twice the rows, with a 90% interval.

    It is extrapolated from the gain of all training rows over half of them. Return None if that says nothing: for
    a table that is very small or in time order, or if the best configuration does not train on all rows.
    """
    validator = choice.validator
    config = choice.search_result.best_config
    is_random = validator.kind in (ValidationKind.HOLDOUT, ValidationKind.CROSS_VALIDATION)
    if not is_random or config.has_sampling or len(validator.splits[0].train_indices) < _MIN_TRAIN_ROWS:
        return None
    try:
        half_validator = _halve_training_rows(validator)
    except UnsplittableError:
        return None
    last_gain = validator.compute_difference(choice.best_trials, half_validator.evaluate_configs([config])[0])
    if not math.isfinite(last_gain.half_width):
        return None
    gain = _DECAY * max(last_gain.points, 0)
    # The gain to come varies between samples about as much as the measured one does.
    half_width = math.hypot(last_gain.half_width, _RELATIVE_ERROR * gain)
    return PairedDifference(gain, gain - half_width, gain + half_width)


def _halve_training_rows(validator: Validator) -> Validator:
    """Return `validator` with half of the training rows, or groups, of each split. Test rows and columns stay."""
    runners = []
    for index, (split, runner) in enumerate(zip(validator.splits, validator.runners, strict=True)):
        rng = create_rng(validator.run_config.seed, index + 2, RandomStream.VALIDATION)
        rows = runner.train_dataset
        half: Split = create_holdout_split(rows, 0.5, rng)
        half_rows = rows.subset_rows(half.train_indices)
        if rows.has_divisible_counts:
            counts = rng.binomial(rows.row_weights.astype(np.intp), 0.5)
            half_rows = replace(rows, weights=counts.astype(float))
        runners.append(runner.with_same_feature_selection(half_rows, index, split.take_test_rows(validator.dataset)))
    return replace(validator, runners=runners)
