"""Assign entire groups to folds so that each fold gets its fraction of every class, like StratifiedGroupKFold."""

from collections.abc import Callable

import numpy as np

from fecli.core.arrays import Floats, Ints, compute_dense_ranks

_ATTEMPT_COUNT = 8
"""This many random assignments are drawn, and the best stratified one is kept."""
_SINGLE_ATTEMPT_GROUP_COUNT = 2000
"""With this many groups or more, any assignment is close to stratified."""


class StratifiedGroupAssigner:
    """Assigns the groups of the labeled rows to folds, from the class composition of each group."""

    def __init__(self, groups: Ints, strata: Ints, class_counts: Ints) -> None:
        self._is_labeled = strata >= 0
        self._row_groups = compute_dense_ranks(groups[self._is_labeled])
        self.group_count = int(self._row_groups.max(initial=-1)) + 1
        self._class_count = len(class_counts)
        # One entry per (group, class) pair that occurs, with the fraction of the class's rows that are in the group.
        pairs, row_counts = np.unique(
            self._row_groups * self._class_count + strata[self._is_labeled], return_counts=True
        )
        self._pair_groups, self._pair_classes = np.divmod(pairs, self._class_count)
        self._pair_fractions = row_counts / class_counts[self._pair_classes]
        # A group's stratum is the class of which it holds the largest fraction. Ties go to the last class.
        max_fractions = np.zeros(self.group_count)
        np.maximum.at(max_fractions, self._pair_groups, self._pair_fractions)
        is_max = self._pair_fractions == max_fractions[self._pair_groups]
        self._group_strata = np.zeros(self.group_count, np.intp)
        self._group_strata[self._pair_groups[is_max]] = self._pair_classes[is_max]

    def get_groups_with_class(self, class_index: int) -> Ints:
        """Return the indices of the groups that have at least one row of the class."""
        return np.asarray(self._pair_groups[self._pair_classes == class_index])

    def broadcast_to_rows(self, group_folds: Ints) -> Ints:
        """Return each row's fold index, given each group's fold index in `group_folds`; −1 for an unlabeled row."""
        row_folds = np.full(len(self._is_labeled), -1)
        row_folds[self._is_labeled] = group_folds[self._row_groups]
        return row_folds

    def assign_groups_to_folds(
        self, map_ranks_to_folds: Callable[[Ints], Ints], fold_fractions: Floats, rng: np.random.Generator
    ) -> Ints:
        """Return each group's fold index, such that fold i gets about `fold_fractions[i]` (0 to 1) of every class.

        This approximates scikit-learn's StratifiedGroupKFold. The groups are sorted by dominant class and shuffled
        within it. `map_ranks_to_folds` receives their ranks in that order (0, 1, 2, ...) and returns a fold index for
        each, for example rank % fold count. The best stratified of up to 8 shuffles is kept.
        """
        folds_by_rank = map_ranks_to_folds(np.arange(self.group_count))

        def draw_assignment() -> Ints:
            """Return a random fold for each group, stratified by the group's dominant class."""
            group_folds = np.empty(self.group_count, np.intp)
            group_folds[np.argsort(self._group_strata + rng.random(self.group_count))] = folds_by_rank
            return group_folds

        def compute_imbalance(group_folds: Ints) -> float:
            """Return the squared error between each fold's actual and requested fraction of each class."""
            fractions = np.zeros((len(fold_fractions), self._class_count))
            np.add.at(fractions, (group_folds[self._pair_groups], self._pair_classes), self._pair_fractions)
            return float(np.square(fractions - fold_fractions[:, None]).sum())

        if self.group_count >= _SINGLE_ATTEMPT_GROUP_COUNT:
            return draw_assignment()
        return min((draw_assignment() for _ in range(_ATTEMPT_COUNT)), key=compute_imbalance)
