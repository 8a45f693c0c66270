"""The `condense` sampler for a regression target: low-noise rows from where a student model's error is largest.

This extends editing and condensing, which are defined for classes only. A teacher model predicts f for each row, whose
target is y. The initial sample covers the range of f: of several rows with similar f, it takes the one whose y is
closest to f. Each step fits a student model to the current sample, which predicts q, and draws rows with a weight of

    (f − q)² − 2 (f − y)²,

which is the student's error on the row minus a penalty for the row's noise.
"""

import numpy as np

from fecli.core.arrays import Floats, Ints, get_evenly_spaced_indices
from fecli.data.dataset import Dataset
from fecli.learners.lightgbm_backend import BoostingParams
from fecli.runtime.thread_pool import map_in_threads
from fecli.samplers.condense_base import (
    EVALUATION_MODEL_PARAMS,
    MIN_STEPS,
    SCORED_ROWS,
    SCORED_ROWS_PER_ADDED_ROW,
    STUDENT_PARAMS,
    Condenser,
    compute_step_sizes,
)
from fecli.samplers.proxy_models import ProxyModelTrainer
from fecli.splitting.stratification import compute_inclusion_probabilities

_TEACHER_PARAMS = BoostingParams(round_count=150, learning_rate=0.12, l2_penalty=10)
_INITIAL_FRACTIONS = (0.4, 0.7, 1)
"""The fraction of the sample that is selected before the first student. Attempts cycle through these values."""
_CANDIDATES_PER_INITIAL_ROW = 8
_NOISE_PENALTY = 2
_MAX_SMALL_SAMPLE_ROWS = 400
"""A sample of up to this size is built in several attempts, and the best one is kept."""
_MAX_TOTAL_ATTEMPT_ROWS = 3000
_MAX_ATTEMPTS = 12


class RegressionCondenser(Condenser):
    """Builds condensed samples of a regression dataset."""

    def __init__(self, dataset: Dataset, rng: np.random.Generator) -> None:
        super().__init__(ProxyModelTrainer(dataset, rng), rng.permutation(len(dataset)), _TEACHER_PARAMS)

    def _build_pool(self, pool_size: int) -> tuple[Ints, Floats, Floats]:
        """Return the dataset indices of `pool_size` candidate rows, their predicted targets, and squared residuals.

        The predictions come from a reference LightGBM model fitted to the dataset. All three arrays are 1-D and sorted
        by predicted target.
        """
        pool, predictions, _ = super()._build_pool(pool_size)
        order = np.argsort(predictions[:, 0], kind="stable")
        return pool[order], predictions[order, 0], (self._trainer.dataset.y[pool] - predictions[:, 0])[order] ** 2

    def sample_indices(self, row_count: int, max_steps: int, rng: np.random.Generator) -> Ints:
        """Select `row_count` rows to train a regressor on, and return their unsorted indices in the dataset.

        An initial subset grows in up to `max_steps` steps. Each fits a model (the student) to the subset, and favors
        rows on which it disagrees with a reference model fitted to many more rows (the teacher).
        """
        if row_count > _MAX_SMALL_SAMPLE_ROWS:
            return self._build_sample(row_count, max_steps, _INITIAL_FRACTIONS[0], rng)
        pool, teacher_predictions, _ = self._get_pool(row_count)
        scored = get_evenly_spaced_indices(len(pool), SCORED_ROWS)
        attempt_rngs = rng.spawn(min(_MAX_TOTAL_ATTEMPT_ROWS // row_count, _MAX_ATTEMPTS))

        def run_attempt(index: int) -> tuple[float, Ints]:
            """Build one sample. Return the squared error against the teacher of a model fitted to it, and its rows."""
            fraction = _INITIAL_FRACTIONS[index % len(_INITIAL_FRACTIONS)]
            sample = self._build_sample(row_count, min(max_steps, MIN_STEPS), fraction, attempt_rngs[index])
            y_pred = self._fit_and_predict(sample, pool[scored], EVALUATION_MODEL_PARAMS)[:, 0]
            squared_errors = (y_pred - teacher_predictions[scored]) ** 2
            return float(np.sum(squared_errors * self._trainer.sample_weights[pool[scored]])), sample

        return min(map_in_threads(run_attempt, range(len(attempt_rngs))), key=lambda attempt: attempt[0])[1]

    def _build_sample(self, row_count: int, max_steps: int, initial_fraction: float, rng: np.random.Generator) -> Ints:
        """Select `row_count` rows to train a regressor on, and return their indices in the dataset.

        A reference model is already fitted to the dataset. The first `initial_fraction` (0 to 1) of the rows are spread
        over the range of its predictions, and have small residuals. The others are added in at most `max_steps` steps;
        each fits a model to the rows selected so far, and favors rows on which the two models disagree.
        """
        pool, teacher_predictions, noise = self._get_pool(row_count)
        weights = self._trainer.sample_weights[pool]
        initial_count = max(round(initial_fraction * row_count), 1)
        candidates = _draw_bin_candidates(weights, initial_count, rng)
        is_selected = np.zeros(len(pool), bool)
        is_selected[candidates[np.arange(initial_count), noise[candidates].argmin(axis=1)]] = True
        for step_size in compute_step_sizes(int(is_selected.sum()), row_count, max_steps):
            scored = rng.permutation(np.flatnonzero(~is_selected))[
                : max(SCORED_ROWS, SCORED_ROWS_PER_ADDED_ROW * step_size)
            ]
            y_pred = self._fit_and_predict(pool[is_selected], pool[scored], STUDENT_PARAMS)[:, 0]
            gains = (teacher_predictions[scored] - y_pred) ** 2 - _NOISE_PENALTY * noise[scored]
            # Gumbel noise makes this a weighted sample. Rows without a positive gain come last, by increasing noise.
            priority = np.log(np.maximum(gains, 1e-300)) + np.log(weights[scored]) + rng.gumbel(size=len(scored))
            is_selected[scored[np.lexsort((noise[scored], np.where(gains > 0, -priority, np.inf)))[:step_size]]] = True
        return pool[is_selected]


def _draw_bin_candidates(weights: Floats, bin_count: int, rng: np.random.Generator) -> Ints:
    """Cut the rows into `bin_count` consecutive bins of equal total `weights`, and draw candidates from each by weight.

    Returns row indices of shape (bin_count, `_CANDIDATES_PER_INITIAL_ROW`). With unequal weights, a row can be in two
    adjacent bins.
    """
    shape = (bin_count, _CANDIDATES_PER_INITIAL_ROW)
    if weights.min() == weights.max():
        bin_edges = np.arange(bin_count + 1) * len(weights) // bin_count
        return rng.integers(bin_edges[:-1, None], bin_edges[1:, None], shape)
    cumulative = np.cumsum(compute_inclusion_probabilities(weights, bin_count))
    return np.searchsorted(cumulative[:-1], np.arange(bin_count)[:, None] + rng.random(shape))
