"""The teacher model and the step schedule that `condense` uses for both classification and regression."""

from functools import lru_cache

import numpy as np

from fecli.core.arrays import Floats, Ints
from fecli.learners.lightgbm_backend import BoostingParams
from fecli.samplers.proxy_models import MAX_TEACHER_ROWS, ProxyModelTrainer

_FOLD_MODEL_PARAMS = BoostingParams(round_count=30, learning_rate=0.3, l2_penalty=5)
"""For the two cross-fitted models, which provide the out-of-fold predictions."""
_OUT_OF_FOLD_WEIGHT = 0.25
"""The weight of the out-of-fold prediction when it is averaged with the teacher's in-sample prediction."""
STUDENT_PARAMS = BoostingParams(round_count=30, learning_rate=0.3, min_leaf_rows=20)
EVALUATION_MODEL_PARAMS = BoostingParams(round_count=40, learning_rate=0.25, min_leaf_rows=20)
"""For comparing finished samples: a faster approximation of LightGBM's defaults."""
POOL_ROWS_PER_SAMPLE_ROW = 5
SCORED_ROWS = 8000
"""A model scores this many pool rows, or `SCORED_ROWS_PER_ADDED_ROW` per row that its step adds if that is more."""
SCORED_ROWS_PER_ADDED_ROW = 8
MIN_STEPS = 4
_MAX_TOTAL_STUDENT_ROWS = 120_000
"""The limit on the training rows of all students together, unless it would leave fewer than `MIN_STEPS` steps."""


class Condenser:
    """A teacher model and its predictions for a pool of candidate rows, which all sample sizes share."""

    def __init__(
        self, trainer: ProxyModelTrainer, row_order: Ints, params: BoostingParams, class_weights: Floats | float = 1.0
    ) -> None:
        """Fit the teacher and two cross-fitted models to the first rows of `row_order`, the shuffled row indices."""
        self._trainer = trainer
        self._row_order = row_order
        self._teacher_indices = np.sort(row_order[:MAX_TEACHER_ROWS])
        self._teacher = trainer.fit_teacher(self._teacher_indices, params, class_weights)
        in_sample = trainer.predict(self._teacher, self._teacher_indices)
        fold_models = trainer.fit_cross_fitted_models(self._teacher_indices, _FOLD_MODEL_PARAMS, class_weights)
        self._out_of_fold = trainer.predict_out_of_fold(fold_models, self._teacher_indices)
        self._predictions = in_sample + _OUT_OF_FOLD_WEIGHT * (self._out_of_fold - in_sample)
        self._build_cached_pool = lru_cache(1)(self._build_pool)

    def _get_pool(self, sample_size: int) -> tuple[Ints, Floats, Floats]:
        """Return a cached pool of candidate rows to select `sample_size` rows from, with their predictions.

        The result is (dataset row indices, predictions of a LightGBM reference model fitted to the dataset, out-of-fold
        predictions), each with one entry per candidate. For regression, the third array has squared residuals instead.
        """
        pool_size = min(max(MAX_TEACHER_ROWS, POOL_ROWS_PER_SAMPLE_ROW * sample_size), len(self._row_order))
        return self._build_cached_pool(pool_size)

    def _build_pool(self, pool_size: int) -> tuple[Ints, Floats, Floats]:
        """Choose `pool_size` candidate rows for sampling, and predict them with a reference LightGBM model.

        Return (dataset row indices, predictions, out-of-fold predictions). Both prediction arrays have shape
        (pool_size, class_count), or (pool_size, 1) for regression. They differ only for the model's own training rows,
        where the first is a weighted mean of the in-sample and out-of-fold predictions.
        """
        extra_indices = self._row_order[len(self._teacher_indices) : pool_size]
        extra_predictions = self._trainer.predict(self._teacher, extra_indices)
        return (
            np.append(self._teacher_indices, extra_indices),
            np.vstack([self._predictions, extra_predictions]),
            np.vstack([self._out_of_fold, extra_predictions]),
        )

    def _fit_and_predict(self, train_indices: Ints, test_indices: Ints, params: BoostingParams) -> Floats:
        """Fit LightGBM to the rows at `train_indices`, and return its probabilities or targets for `test_indices`."""
        return self._trainer.predict(self._trainer.fit_student(train_indices, params), test_indices)


def compute_step_sizes(initial_count: int, final_count: int, max_steps: int) -> list[int]:
    """Return how many rows to add in each step to grow a sample from `initial_count` to `final_count` rows.

    There are at most `max_steps` steps, of nearly equal size, and none is empty. A large `final_count` takes fewer
    steps, because the caller fits a model in each.
    """
    step_count = min(max(_MAX_TOTAL_STUDENT_ROWS // final_count, MIN_STEPS), max_steps)
    sample_sizes = np.linspace(initial_count, final_count, step_count + 1).round().astype(int)
    return [step_size for step_size in np.diff(sample_sizes).tolist() if step_size]
