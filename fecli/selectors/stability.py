"""Stability selection (Meinshausen and Bühlmann 2010): keep the features that are selected in the most resamples.

Each resample is a random part of the rows, or of the groups, on which backward elimination selects the requested
number of features. Ties in frequency go to the higher mean rank.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fecli.data.dataset import Dataset
from fecli.runtime.thread_pool import map_in_threads
from fecli.selectors.backward_elimination import BackwardElimination
from fecli.selectors.selected_features import SelectedFeatures
from fecli.splitting.splitter import create_holdout_split

type EliminationFactory = Callable[[Dataset, np.random.Generator], BackwardElimination]

_RESAMPLE_FRACTION = 0.7
_MAX_RESAMPLE_ROWS = 5000


def select_stable_features(
    dataset: Dataset, count: int, resample_count: int, create_elimination: EliminationFactory, rng: np.random.Generator
) -> SelectedFeatures:
    """Return the `count` features of `dataset` that are selected most often over `resample_count` resamples."""
    fraction = min(_RESAMPLE_FRACTION, _MAX_RESAMPLE_ROWS / len(dataset))
    unordered = replace(dataset, times=None)  # Resamples are random, but their validation folds respect time.

    def select_on_resample(resample_rng: np.random.Generator) -> SelectedFeatures:
        split = create_holdout_split(unordered, 1 - fraction, resample_rng)
        return create_elimination(dataset.subset_rows(split.train_indices), resample_rng).select_features(count)

    selections = list(map_in_threads(select_on_resample, rng.spawn(resample_count)))
    ranks = np.array([np.argsort(selection.ranked_indices) for selection in selections])
    frequencies = np.mean(ranks < selections[0].selected_count, axis=0)
    return replace(
        selections[0],
        ranked_indices=np.lexsort((ranks.mean(axis=0), -frequencies)),
        importances=np.mean([selection.importances for selection in selections], axis=0),
        frequencies=frequencies,
    )
