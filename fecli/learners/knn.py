"""k-nearest neighbors (Cover and Hart 1967): exact search, Euclidean distance, no distance weighting.

The prediction is the majority class of the k nearest training rows, or their mean target for regression. Exactly k
rows vote, unlike in WEKA's IBk: of two equidistant rows, the earlier one counts as nearer. A tied vote goes to the
class with the lowest index.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fecli.core.arrays import Floats, Ints, get_evenly_spaced_indices
from fecli.core.fitted_state import are_indices_in_range, define_array_field
from fecli.core.nearest_neighbors import (
    MAX_KD_TREE_COLUMNS,
    NearestNeighborIndex,
    PointSet,
    find_neighbors_excluding_self,
)
from fecli.core.seeding import RandomStream, create_rng
from fecli.learners.base import Learner, Predictor, TrainingSet, compute_class_weights
from fecli.method import CLASS_PRIOR, ParameterConstraint, setting
from fecli.splitting.splitter import create_inner_splits

# Cross-validation for `k=auto`.
_K_CANDIDATES = (1, 3, 5, 7, 11, 15, 21, 31)
_FOLD_COUNT = 5
_MAX_VALIDATION_ROWS = 2000


@dataclass(frozen=True, eq=False)
class _KNNPredictor(Predictor):
    """The stored training rows and the neighbor search that the classifier and the regressor share."""

    rows: Floats = define_array_field("rows", "rows", "inputs")
    k: Ints = define_array_field("k", is_integer=True, is_positive=True)

    def is_valid(self, axis_lengths: dict[str, int]) -> bool:
        """Return whether the neighbor count `k` loaded from a model file is between 1 and the training row count.

        `axis_lengths` maps the name of each array dimension to its length. "rows" is the training row count.
        """
        return are_indices_in_range(self.k - 1, axis_lengths["rows"])

    @cached_property
    def _points_and_index(self) -> tuple[PointSet, NearestNeighborIndex]:
        """The training points and their search index, built at the first prediction."""
        points = PointSet(self.rows)
        return points, NearestNeighborIndex(points, int(self.k))

    def _find_neighbors(self, X: Floats) -> Ints:
        """Return the indices of the k nearest training rows to each row of `X`, of shape (row_count, k)."""
        points, index = self._points_and_index
        return index.find_neighbors(PointSet(X, reference=points))


@dataclass(frozen=True, eq=False)
class KNNRegressorPredictor(_KNNPredictor):
    """A fitted k-NN regressor."""

    kind = "knn_regressor"

    targets: Floats = define_array_field("targets", "rows", "outputs")

    def compute_scores(self, X: Floats) -> Floats:
        """Return the mean target of each row's neighbors, of shape (row_count, 1)."""
        return np.asarray(self.targets[self._find_neighbors(X)].mean(axis=1))


@dataclass(frozen=True, eq=False)
class KNNClassifierPredictor(_KNNPredictor):
    """A fitted k-NN classifier."""

    kind = "knn_classifier"

    labels: Ints = define_array_field("labels", "rows", is_integer=True)
    class_weights: Floats = define_array_field("class_weights", "outputs", is_positive=True)
    """The weight of one vote for each class."""

    def is_valid(self, axis_lengths: dict[str, int]) -> bool:
        """Return whether the class indices and the neighbor count `k` loaded from a model file are in range.

        `axis_lengths` maps the name of each array dimension to its length. "outputs" is the class count, and "rows" is
        the training row count, which is the maximum `k`.
        """
        return are_indices_in_range(self.labels, axis_lengths["outputs"]) and super().is_valid(axis_lengths)

    def compute_scores(self, X: Floats) -> Floats:
        """Return the class-weighted votes of each row's neighbors, of shape (row_count, class_count)."""
        return _count_votes(self.labels[self._find_neighbors(X)], self.class_weights)

    def compute_probabilities(self, scores: Floats) -> Floats:
        """Normalize each row's votes to sum to 1."""
        return np.asarray(scores / scores.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class KNN(Learner):
    """k-nearest neighbors: majority vote, or mean for regression."""

    k: int | str = setting(
        5, ParameterConstraint(int, 1, choices=("auto",)), "number of neighbors, or auto to cross-validate it"
    )
    prior: str = setting("rows", CLASS_PRIOR, "class prior: rows (the class frequencies) or equal")

    predictor_types = (KNNClassifierPredictor, KNNRegressorPredictor)
    takes_weights = False

    def estimate_fit_seconds(self, row_count: int, feature_count: int, class_count: int) -> float:
        """Estimate the single-core seconds of a brute-force neighbor search, which is quadratic in `row_count`.

        Return 0 (negligible) for up to `MAX_KD_TREE_COLUMNS` (8) features, where a kd-tree can be used.
        """
        seconds_per_pair = 0.15e-9 * (0.6 + min(feature_count, row_count, 200) / 50)
        return seconds_per_pair * row_count**2 if feature_count > MAX_KD_TREE_COLUMNS else 0

    def fit(self, training_set: TrainingSet) -> Predictor:
        """Return a k-NN classifier that stores the training rows and labels.

        If `self.k` is "auto", the neighbor count with the best class-weighted cross-validation accuracy is used.
        """
        labels = training_set.labels
        class_weights = compute_class_weights(np.bincount(labels), self.prior)

        def count_correct(row_indices: Ints, neighbor_indices: Ints) -> float:
            """Return the class-weighted number of rows whose neighbors vote for the row's label."""
            is_correct = _count_votes(labels[neighbor_indices], class_weights).argmax(axis=1) == labels[row_indices]
            return float(is_correct @ class_weights[labels[row_indices]])

        k = _tune_k(training_set, count_correct) if isinstance(self.k, str) else min(self.k, len(labels))
        return KNNClassifierPredictor(training_set.feature_matrix, np.array(k), labels, class_weights)

    def fit_regressor(self, training_set: TrainingSet, targets: Floats) -> Predictor:
        """Return a k-NN regressor that stores the training rows and `targets`.

        If `self.k` is "auto", the neighbor count with the lowest cross-validation squared error is used.
        """

        def compute_negative_error(row_indices: Ints, neighbor_indices: Ints) -> float:
            """Return minus the summed squared error of predicting each row by its neighbors' mean target."""
            return -float(np.sum((targets[neighbor_indices].mean(axis=1) - targets[row_indices]) ** 2))

        k = _tune_k(training_set, compute_negative_error) if isinstance(self.k, str) else min(self.k, len(targets))
        return KNNRegressorPredictor(training_set.feature_matrix, np.array(k), targets[:, None])


def _count_votes(neighbor_labels: Ints, class_weights: Floats) -> Floats:
    """Return each class's k-NN vote count times its entry in `class_weights`, of shape (row_count, class_count).

    `neighbor_labels`, of shape (row_count, k), has the class index of each row's k nearest neighbors.
    """
    bin_count = len(neighbor_labels) * len(class_weights)
    bin_indices = neighbor_labels + np.arange(0, bin_count, len(class_weights))[:, None]
    vote_counts = np.bincount(bin_indices.ravel(), minlength=bin_count).reshape(-1, len(class_weights))
    return np.asarray(vote_counts * class_weights)


def _tune_k(training_set: TrainingSet, score_neighbors: Callable[[Ints, Ints], float]) -> int:
    """Return the number of neighbors k with the highest cross-validation score; on a tie, the smallest.

    `score_neighbors(row_indices, neighbor_indices)` scores the predictions for a batch of validation rows; higher is
    better. `neighbor_indices`, of shape (len(row_indices), k), lists the nearest training rows of each.
    """
    candidates = [k for k in _K_CANDIDATES if k < len(training_set.labels)]
    if len(candidates) < 2:
        return 1
    scores = np.zeros(len(candidates))
    for row_indices, neighbor_indices in _iter_validation_neighbors(training_set, candidates[-1]):
        scores += [score_neighbors(row_indices, neighbor_indices[:, :k]) for k in candidates]
    return candidates[int(np.argmax(scores))]


def _iter_validation_neighbors(training_set: TrainingSet, k: int) -> Iterator[tuple[Ints, Ints]]:
    """Yield the indices of validation rows, and those of their `k` nearest training rows in order of distance.

    Independent rows use leave-one-out validation. Grouped or time-ordered rows use folds, which prevents leakage.
    """
    X = training_set.feature_matrix
    if training_set.source_dataset.split_strategy == "random":
        row_indices = get_evenly_spaced_indices(len(X), _MAX_VALIDATION_ROWS)
        yield row_indices, find_neighbors_excluding_self(X, k, row_indices, first_sorted_rank=0)
        return
    points = PointSet(X)
    rng = create_rng(training_set.run_config.seed, 0, RandomStream.NEIGHBOR_COUNT_SEARCH)
    for split in create_inner_splits(training_set.source_dataset, _FOLD_COUNT, rng):
        row_indices = split.test_indices[
            get_evenly_spaced_indices(len(split.test_indices), _MAX_VALIDATION_ROWS // _FOLD_COUNT)
        ]
        index = NearestNeighborIndex(points[split.train_indices], min(k, len(split.train_indices)))
        yield row_indices, split.train_indices[index.find_neighbors(points[row_indices], first_sorted_rank=0)]
