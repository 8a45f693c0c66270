"""A CART decision tree (Breiman, Friedman, Olshen and Stone 1984), fitted by scikit-learn.

Each split maximizes the decrease in entropy, −Σ_c p_c log p_c, or in squared error for regression. This is not C4.5:
splits are binary, and the tree is not pruned.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fecli.core.arrays import Floats, Ints, get_weighted_spaced_indices
from fecli.core.fitted_state import are_indices_in_range, define_array_field
from fecli.core.onnx_graph import Tensor
from fecli.core.sample_weights import compute_mean_row_count
from fecli.learners.base import Learner, Predictor, TrainingSet
from fecli.learners.onnx_trees import TreeEnsemble
from fecli.method import CLASS_PRIOR, COUNT, setting

_MAX_SCALING_ROWS = 2000
"""Each feature's center and scale are estimated from at most this many rows."""
_MAX_MAGNITUDE = 1e30
"""Sums of values up to this magnitude stay finite in float32."""
_TARGET_STEP = 2.0**-18
_WEIGHT_STEP = 2.0**-30
"""Scaled targets and sample weights are rounded to these steps, so that rounding error does not decide between tied
splits."""


@dataclass(frozen=True, eq=False)
class DecisionTreePredictor(Predictor):
    """A fitted decision tree as arrays indexed by node. Thresholds apply to `(X - center) / scale`."""

    kind = "decision_tree"

    center: Floats = define_array_field("center", "inputs")
    scale: Floats = define_array_field("scale", "inputs", is_positive=True)
    feature_indices: Ints = define_array_field("feature_indices", "nodes", is_integer=True)
    thresholds: Floats = define_array_field("thresholds", "nodes")
    left_children: Ints = define_array_field("left_children", "nodes", is_integer=True)
    """The child node for values up to the threshold, or −1 at a leaf."""
    right_children: Ints = define_array_field("right_children", "nodes", is_integer=True)
    leaf_values: Floats = define_array_field("leaf_values", "nodes", "outputs")

    def is_valid(self, axis_lengths: dict[str, int]) -> bool:
        """Return whether the arrays loaded from a model file form an acyclic tree, with every index in range.

        `axis_lengths` maps the name of each array dimension to its length. "nodes" is the node count, and "inputs" is
        the feature count.
        """
        split_nodes = np.flatnonzero(self.left_children >= 0)
        children = np.array([self.left_children[split_nodes], self.right_children[split_nodes]])
        return (
            axis_lengths["nodes"] > 0
            and bool((children > split_nodes).all())
            and are_indices_in_range(children, axis_lengths["nodes"])
            and are_indices_in_range(self.feature_indices, axis_lengths["inputs"])
        )

    def compute_scores(self, X: Floats) -> Floats:
        """Return the class fractions in the leaf that each row of `X` reaches, of shape (row_count, class_count).

        For regression, return the leaf's mean target, of shape (row_count, 1).
        """
        scaled = (X - self.center) / self.scale
        row_nodes = np.zeros(len(X), np.intp)
        active_rows = np.flatnonzero(self.left_children[row_nodes] >= 0)
        while len(active_rows):
            nodes = row_nodes[active_rows]
            goes_left = scaled[active_rows, self.feature_indices[nodes]] <= self.thresholds[nodes]
            children = np.where(goes_left, self.left_children[nodes], self.right_children[nodes])
            row_nodes[active_rows] = children
            active_rows = active_rows[self.left_children[children] >= 0]
        return self.leaf_values[row_nodes]

    def compute_probabilities(self, scores: Floats) -> Floats:
        """Return `scores` unchanged, since a leaf's class fractions are already probabilities."""
        return scores

    def add_score_nodes(self, X: Tensor) -> Tensor:
        """Return the result of `compute_scores` as a value in the ONNX graph of `X`."""
        is_split = self.left_children >= 0
        references = np.where(is_split, np.cumsum(is_split) - 1, -np.cumsum(~is_split))
        split_count = int(is_split.sum())
        leaf_count = len(is_split) - split_count
        tree = TreeEnsemble(
            roots=references[:1],
            feature_indices=self.feature_indices[is_split],
            thresholds=self.thresholds[is_split],
            left_children=references[self.left_children[is_split]],
            right_children=references[self.right_children[is_split]],
            is_missing_left=np.zeros(split_count, bool),
            left_categories=[None] * split_count,
            leaf_values=np.arange(leaf_count, dtype=float),
            leaf_outputs=np.zeros(leaf_count, np.intp),
        )
        leaf_indices = tree.add_onnx_nodes((X - self.center) / self.scale, 1)
        return leaf_indices.reshape_rows().gather_rows_from(self.leaf_values[~is_split])

    def add_probability_nodes(self, scores: Tensor) -> Tensor:
        """Return `scores`, as `compute_probabilities` does."""
        return scores


@dataclass(frozen=True)
class Tree(Learner):
    """CART decision tree, split by entropy or squared error."""

    depth: int | None = setting(None, COUNT, "maximum depth")
    leaf: int = setting(1, COUNT, "minimum rows per leaf")
    prior: str = setting("rows", CLASS_PRIOR, "class prior: rows (the class frequencies) or equal")

    predictor_types = (DecisionTreePredictor,)
    required_module = "sklearn.tree"

    def fit(self, training_set: TrainingSet) -> Predictor:
        """Fit a decision tree classifier with the entropy (information gain) split criterion."""
        estimator = DecisionTreeClassifier(criterion="entropy")
        return self._fit_tree(
            estimator, training_set, training_set.labels, training_set.compute_sample_weights(self.prior)
        )

    def fit_regressor(self, training_set: TrainingSet, targets: Floats) -> Predictor:
        """Fit a regression tree by squared error.

        scikit-learn's tolerances are absolute, so it gets robustly scaled targets. Leaves hold means of `targets`.
        """
        dataset = training_set.source_dataset
        y = _scale_columns(targets[:, None], dataset.weights)[0][:, 0]
        y = np.rint(y / _TARGET_STEP) * _TARGET_STEP
        return self._fit_tree(DecisionTreeRegressor(), training_set, y, dataset.row_weights)

    def _fit_tree(
        self, estimator: Any, training_set: TrainingSet, y: Floats | Ints, sample_weights: Floats
    ) -> DecisionTreePredictor:
        """Fit the scikit-learn tree `estimator` to robustly scaled features and targets `y`, and return its nodes."""
        scaled, center, scale = _scale_columns(training_set.feature_matrix, training_set.source_dataset.weights)
        sample_weights = np.rint(sample_weights / _WEIGHT_STEP) * _WEIGHT_STEP
        estimator.set_params(max_depth=self.depth, random_state=0)
        mean_count = compute_mean_row_count(training_set.source_dataset.weights)
        if mean_count > 1 and self.prior == "rows":  # `sample_weights` are row counts, so this limit is exact
            estimator.set_params(min_weight_fraction_leaf=min((self.leaf - 0.5) / sample_weights.sum(), 0.5))
        else:
            estimator.set_params(min_samples_leaf=math.ceil(self.leaf / mean_count))
        tree = estimator.fit(scaled, y, sample_weights).tree_
        leaf_values = tree.value[:, 0].copy()
        if (targets := training_set.source_dataset.regression_targets) is not None:
            leaf_indices = estimator.apply(scaled)
            fractions = sample_weights / tree.weighted_n_node_samples[leaf_indices]
            leaf_values[:, 0] = np.bincount(leaf_indices, fractions * targets, tree.node_count)
        return DecisionTreePredictor(
            center=center,
            scale=scale,
            feature_indices=np.maximum(tree.feature, 0),
            # A value exactly midway between two training values must go left despite float32 rounding.
            thresholds=tree.threshold + 1e-7 * np.abs(tree.threshold) + 2e-7,
            left_children=tree.children_left.copy(),
            right_children=tree.children_right.copy(),
            leaf_values=leaf_values,
        )


def _scale_columns(X: Floats, weights: Floats | None) -> tuple[Floats, Floats, Floats]:
    """Return `(X − center) / scale`, and each column's center and scale under the optional sample `weights`.

    scikit-learn casts features to float32. Subtracting the median and dividing by a typical deviation preserves the
    precision of most values, however extreme the outliers are.
    """
    subsample = X[get_weighted_spaced_indices(len(X), _MAX_SCALING_ROWS, weights)]
    center = np.median(subsample, axis=0)
    scale = np.array([_estimate_scale(deviations) for deviations in np.abs(subsample - center).T])
    return np.clip((X - center) / scale, -_MAX_MAGNITUDE, _MAX_MAGNITUDE), center, scale


def _estimate_scale(deviations: Floats) -> float:
    """Return a robust scale of one feature: the lower quartile of its nonzero `deviations`, or 1 if all are 0.

    `deviations` has the absolute difference of each value from the feature's median.
    """
    nonzero = np.sort(deviations[deviations > 0])
    return float(nonzero[len(nonzero) // 4]) if len(nonzero) else 1.0
