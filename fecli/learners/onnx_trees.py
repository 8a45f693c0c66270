"""Decision trees as the `TreeEnsemble` operator of ONNX."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fecli.core.arrays import Bools, Floats, Ints
from fecli.core.onnx_graph import Tensor

_LESS_OR_EQUAL_MODE = 0
_MEMBERSHIP_MODE = 6


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """Trees whose splits and leaves are numbered across the ensemble. A reference to leaf i is −1 − i."""

    roots: Ints
    feature_indices: Ints
    thresholds: Floats
    """A numeric value up to the threshold goes left."""
    left_children: Ints
    right_children: Ints
    is_missing_left: Bools
    left_categories: Sequence[Ints | None]
    """The category codes that go left at each categorical split, and None at each numeric one."""
    leaf_values: Floats
    leaf_outputs: Ints
    """The output column to which each leaf's value is added."""

    def add_onnx_nodes(self, values: Tensor, output_count: int) -> Tensor:
        """Return the sum of the leaves that each row of `values` reaches, of shape (rows, `output_count`)."""
        # A root must be a split, so a tree of one leaf gets a split with that leaf on both sides.
        is_leaf_root = self.roots < 0
        leaf_roots = self.roots[is_leaf_root]
        roots = self.roots.copy()
        roots[is_leaf_root] = len(self.thresholds) + np.arange(len(leaf_roots))
        padding = (0, len(leaf_roots))
        left = np.append(self.left_children, leaf_roots)
        right = np.append(self.right_children, leaf_roots)
        modes = [_LESS_OR_EQUAL_MODE if codes is None else _MEMBERSHIP_MODE for codes in self.left_categories]
        category_sets = [np.append(codes, np.nan) for codes in self.left_categories if codes is not None]
        return values.apply(
            "TreeEnsemble",
            n_targets=output_count,
            tree_roots=roots.tolist(),
            nodes_featureids=np.pad(self.feature_indices, padding).tolist(),
            nodes_splits=np.pad(self.thresholds, padding),
            nodes_modes=np.pad(np.array(modes, np.uint8), padding),
            nodes_missing_value_tracks_true=np.pad(self.is_missing_left, padding).astype(int).tolist(),
            nodes_truenodeids=np.where(left < 0, ~left, left).tolist(),
            nodes_trueleafs=(left < 0).astype(int).tolist(),
            nodes_falsenodeids=np.where(right < 0, ~right, right).tolist(),
            nodes_falseleafs=(right < 0).astype(int).tolist(),
            membership_values=np.concatenate(category_sets) if category_sets else None,
            leaf_weights=self.leaf_values,
            leaf_targetids=self.leaf_outputs.tolist(),
        )
