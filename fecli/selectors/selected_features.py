"""The result of feature selection."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fecli.core.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class SelectedFeatures:
    """A ranking of all features, of which the first `selected_count` are selected. A vector is one feature."""

    feature_names: tuple[str, ...]
    """The names of all features, in their original order."""
    ranked_indices: Ints
    """The indices of all features, best first."""
    selected_count: int
    name_indices: Ints
    """For each column of the feature matrix, its index into `feature_names`. A vector's elements share one."""
    importances: Floats
    """Each feature's fraction of the gain of a boosted model on the selected features; 0 for the others."""
    frequencies: Floats | None = None
    """With stability selection: the fraction of the resamples in which each feature was selected."""

    @cached_property
    def selected_indices(self) -> list[int]:
        """The ascending indices of the selected columns of the feature matrix."""
        is_selected = np.isin(self.name_indices, self.ranked_indices[: self.selected_count])
        return list(np.flatnonzero(is_selected).tolist())

    @property
    def selected_names(self) -> list[str]:
        """The names of the selected features, best first."""
        return [self.feature_names[index] for index in self.ranked_indices[: self.selected_count]]
