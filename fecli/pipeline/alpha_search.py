"""`--alpha auto`: tune alpha, the size of the DCG class shift, by cross-validation within the training rows.

The best of dozens of candidates usually beats alpha = 0 through noise alone. So it is used only if it is also
significantly better on a second, independent set of folds.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from fecli.core.arrays import Floats
from fecli.data.dataset import Dataset
from fecli.extractors.base import Extractor
from fecli.learners.base import Learner
from fecli.metrics.confidence_intervals import compute_subset_effective_sizes
from fecli.pipeline.trainer import PipelineTrainer
from fecli.run_config import RunConfig
from fecli.splitting.splitter import create_inner_splits
from fecli.splitting.stratification import create_stratified_index_sampler

ALPHA_FOLD_COUNT = 5
_MAX_SEARCH_ROWS = 5000
_MIN_Z_SCORE = 2.5
"""The standard errors by which the best candidate must beat alpha = 0 on the second set of folds."""
_GENERATION_COUNT = 5
_SURVIVOR_COUNT = 4
"""Half of the genetic search's population."""

AlphaFoldScorer = Callable[[float, int], Floats]
"""Maps an alpha and a fold index to a score per validation row: its weight if it is classified correctly, else 0."""


def choose_alpha(
    dataset: Dataset, extractor: Extractor, learner: Learner, run_config: RunConfig, rng: np.random.Generator
) -> float:
    """Tune alpha, which is how far the training classes are shifted apart before `extractor` is fitted.

    Returns the value in `run_config.alpha_candidates` with the best cross-validated accuracy of `learner`, or 0 (no
    shift) if none is significantly better than 0.
    """
    if len(dataset) < 2 * ALPHA_FOLD_COUNT:
        return 0.0
    if len(dataset) > _MAX_SEARCH_ROWS:
        dataset = dataset.subset_rows(create_stratified_index_sampler(dataset.strata, rng)(_MAX_SEARCH_ROWS))
    splits = create_inner_splits(dataset, ALPHA_FOLD_COUNT, rng) + create_inner_splits(dataset, ALPHA_FOLD_COUNT, rng)
    if len(splits) < 2 * ALPHA_FOLD_COUNT:
        return 0.0

    @cache
    def get_trainer(fold_index: int) -> PipelineTrainer:
        """Return the trainer of one fold, which all alpha candidates share."""
        split = splits[fold_index]
        return PipelineTrainer(split.take_train_rows(dataset), run_config, split.take_test_rows(dataset))

    @cache
    def score_fold(alpha: float, fold_index: int) -> Floats:
        """Return each validation row's weight if it is classified correctly with `alpha`, and otherwise 0."""
        predictions = get_trainer(fold_index).fit_and_predict_test_rows(extractor, alpha, learner)[1]
        weights = 1 if predictions.weights is None else predictions.weights / dataset.row_weights.mean()
        return np.asarray((predictions.y_pred == predictions.y_true) * weights)

    design_effect = len(dataset) / compute_subset_effective_sizes(dataset, np.arange(len(dataset)))[-1]

    def is_significant(alpha: float, first_fold_index: int, min_z_score: float) -> bool:
        """Return whether `alpha` beats 0 by `min_z_score` standard errors in a paired test on one set of folds."""
        fold_indices = range(first_fold_index, first_fold_index + ALPHA_FOLD_COUNT)
        gains = np.concatenate([score_fold(alpha, index) - score_fold(0.0, index) for index in fold_indices])
        return bool(gains.sum() > min_z_score * (gains @ gains * design_effect) ** 0.5)

    search = ALPHA_SEARCH_STRATEGIES[run_config.alpha_search_strategy]
    best_alpha = search(sorted({0.0, *run_config.alpha_candidates}), score_fold, rng)
    if not best_alpha or not is_significant(best_alpha, 0, _MIN_Z_SCORE / 2):
        return 0.0
    return best_alpha if is_significant(best_alpha, ALPHA_FOLD_COUNT, _MIN_Z_SCORE) else 0.0


def _score_alpha(alpha: float, score_fold: AlphaFoldScorer, fold_count: int = ALPHA_FOLD_COUNT) -> tuple[float, float]:
    """Return the cross-validation score of the hyperparameter value `alpha`, as a sort key where higher is better.

    The key is (weighted count of correct predictions in the first `fold_count` folds, -abs(alpha)), so ties favor
    values near 0. `score_fold(alpha, fold_index)` returns each validation row's sample weight if it is classified
    correctly, and otherwise 0.
    """
    return sum(float(score_fold(alpha, index).sum()) for index in range(fold_count)), -abs(alpha)


def _search_grid(alphas: list[float], score_fold: AlphaFoldScorer, rng: np.random.Generator) -> float:
    """Return the best of the hyperparameter values `alphas` by successive halving over cross-validation folds.

    After each fold, the best quarter of the values (at least two) is kept. `score_fold(alpha, fold_index)` returns a
    score per validation row, where higher is better. `rng` is unused.
    """
    for fold_count in range(1, ALPHA_FOLD_COUNT + 1):
        alphas.sort(key=lambda alpha: _score_alpha(alpha, score_fold, fold_count), reverse=True)
        alphas = alphas[: max(2, len(alphas) // 4)]
    return alphas[0]


def _search_hill_climbing(alphas: list[float], score_fold: AlphaFoldScorer, rng: np.random.Generator) -> float:
    """Return the best of the sorted hyperparameter values `alphas` that hill climbing from 0 finds.

    The stride is halved whenever neither neighbor scores higher. `score_fold(alpha, fold_index)` returns a score per
    validation row.
    """
    current_index = alphas.index(0.0)
    stride = max(1, len(alphas) // 4)
    while stride:
        indices = [current_index + offset for offset in (0, -stride, stride)]
        best_index = max(
            (index for index in indices if 0 <= index < len(alphas)),
            key=lambda index: _score_alpha(alphas[index], score_fold),
        )
        if best_index == current_index:
            stride //= 2
        current_index = best_index
    return alphas[current_index]


def _search_genetic(alphas: list[float], score_fold: AlphaFoldScorer, rng: np.random.Generator) -> float:
    """Return the best of the sorted hyperparameter values `alphas` that a genetic algorithm over their indices finds.

    Each generation keeps the better half of the population, and adds mutated crossovers of two survivors.
    `score_fold(alpha, fold_index)` returns a score per validation row, where higher is better.
    """
    population = [alphas.index(0.0), *rng.integers(len(alphas), size=2 * _SURVIVOR_COUNT - 1).tolist()]
    for _ in range(_GENERATION_COUNT):
        ranking = sorted(set(population), key=lambda index: _score_alpha(alphas[index], score_fold), reverse=True)
        population = ranking[:_SURVIVOR_COUNT]
        parents = rng.choice(population, (2, _SURVIVOR_COUNT))
        blend = rng.random(_SURVIVOR_COUNT)
        children = blend * parents[0] + (1 - blend) * parents[1] + rng.normal(0, 1 + len(alphas) / 10, _SURVIVOR_COUNT)
        population += np.clip(np.rint(children), 0, len(alphas) - 1).astype(int).tolist()
    return alphas[population[0]]


ALPHA_SEARCH_STRATEGIES = {"grid": _search_grid, "hill": _search_hill_climbing, "genetic": _search_genetic}
