"""Conversion between LightGBM models and plain arrays.

LightGBM's parser never receives text from a model file, only text that is generated from validated arrays.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fecli.core.arrays import Floats, Ints, compute_slices_from_lengths
from fecli.core.fitted_state import are_indices_in_range, define_array_field
from fecli.core.onnx_graph import Tensor
from fecli.learners.base import Predictor
from fecli.learners.lightgbm_backend import BoostedModel
from fecli.learners.onnx_trees import TreeEnsemble
from fecli.preprocessing.target_encoding import TargetEncoder
from fecli.runtime import lightgbm_loader

_BITSET_WORDS = 8
"""The number of 32-bit words in the bitset of one categorical split."""
_DECISION_TYPE_COUNT = 12
_CATEGORICAL_FLAG = 1
_DEFAULT_LEFT_FLAG = 2
_NAN_IS_MISSING_FLAG = 8
_MAX_THRESHOLD = 1e299
"""Thresholds are clipped to this magnitude, because a model file stores only finite values."""


@dataclass(frozen=True, eq=False)
class SerializedBooster(Predictor):
    """A LightGBM model as flat arrays of splits and leaves. Trees are ordered by boosting round, then by class."""

    kind = "gradient_boosting"

    category_counts: Ints = define_array_field("category_counts", "inputs", is_integer=True)
    class_indices: Ints = define_array_field("class_indices", "outputs", is_integer=True)
    target_encoded_features: Ints = define_array_field("target_encoded_features", "booster_encoded", is_integer=True)
    target_encodings: Floats = define_array_field("target_encodings", "booster_categories", "booster_encodings")
    split_counts: Ints = define_array_field("split_counts", "trees", is_integer=True)
    """The number of splits in each tree, which is one less than its number of leaves."""
    feature_indices: Ints = define_array_field("feature_indices", "splits", is_integer=True)
    thresholds: Floats = define_array_field("thresholds", "splits")
    decision_type: Ints = define_array_field("decision_type", "splits", is_integer=True)
    """LightGBM's flags: 1 for a categorical split, 2 if missing values go left, 4 or 8 for what counts as missing."""
    left_children: Ints = define_array_field("left_children", "splits", is_integer=True)
    """The index of a later split in the same tree, or −1 − leaf_index for a leaf."""
    right_children: Ints = define_array_field("right_children", "splits", is_integer=True)
    category_bitsets: Ints = define_array_field("category_bitsets", "bitset_words", is_integer=True)
    """For each categorical split, the bitset of the categories that go left."""
    leaf_values: Floats = define_array_field("leaf_values", "leaves")
    imputed_features: Ints = define_array_field("imputed_features", "imputed", is_integer=True)
    """The numeric features that had no missing values in training."""
    impute_values: Floats = define_array_field("impute_values", "imputed")
    feature_scales: Floats = define_array_field("feature_scales", "inputs", is_positive=True)
    """Thresholds apply to the input features multiplied by these factors."""
    target_center: Floats = define_array_field("target_center")
    target_scale: Floats = define_array_field("target_scale", is_positive=True)
    """The output is `target_center + target_scale * (sum of the leaf values)`."""

    @property
    def _trees_per_round(self) -> int:
        """One tree per class for a multiclass model; otherwise 1."""
        return len(self.class_indices) if len(self.class_indices) > 2 else 1

    @property
    def _column_count(self) -> int:
        """The number of columns that LightGBM receives: the input features plus their target encodings."""
        return len(self.category_counts) + len(self.target_encoded_features) * int(self.target_encodings.shape[1])

    def is_valid(self, axis_lengths: dict[str, int]) -> bool:
        """Return whether the arrays loaded from a model file form acyclic trees, with every index in range.

        `axis_lengths` maps the name of each array dimension to its length. The names include "trees", "splits" and
        "leaves".
        """
        split_count = axis_lengths["splits"]
        if not are_indices_in_range(self.split_counts, split_count + 1) or self.split_counts.sum() != split_count:
            return False
        # For each split: the split count of its tree, and its index within that tree.
        tree_sizes = np.repeat(self.split_counts, self.split_counts)
        index = np.arange(split_count) - np.repeat(np.cumsum(self.split_counts) - self.split_counts, self.split_counts)
        children = np.array([self.left_children, self.right_children])
        is_child_valid = np.where(children < 0, ~children <= tree_sizes, (children > index) & (children < tree_sizes))
        return (
            bool(is_child_valid.all())
            and axis_lengths["trees"] > 0
            and axis_lengths["trees"] % self._trees_per_round == 0
            and axis_lengths["leaves"] == split_count + axis_lengths["trees"]
            and axis_lengths["bitset_words"] == _BITSET_WORDS * np.count_nonzero(self.decision_type & _CATEGORICAL_FLAG)
            and are_indices_in_range(self.category_bitsets, 1 << 32)
            and are_indices_in_range(self.decision_type, _DECISION_TYPE_COUNT)
            and are_indices_in_range(self.feature_indices, self._column_count)
            and are_indices_in_range(self.target_encoded_features, axis_lengths["inputs"])
            and are_indices_in_range(self.imputed_features, axis_lengths["inputs"])
            and sum(self.category_counts[self.target_encoded_features].tolist()) + 1
            == axis_lengths["booster_categories"]
        )

    def compute_scores(self, X: Floats) -> Floats:
        """Return the raw boosting scores, of shape (row_count, class_count), or (row_count, 1) for regression."""
        return self._boosted_model.predict_raw_scores(X)[:, -len(self.class_indices) :]

    @cached_property
    def _boosted_model(self) -> BoostedModel:
        """The LightGBM model for prediction, rebuilt from this object's arrays of tree splits and leaf values."""
        header = {
            "version": ["v4"],
            "num_class": [self._trees_per_round],
            "num_tree_per_iteration": [self._trees_per_round],
            "label_index": [0],
            "max_feature_idx": [self._column_count - 1],
            "feature_names": [f"x{index}" for index in range(self._column_count)],
            "feature_infos": ["none"] * self._column_count,
        }
        model_text = "\n".join(["tree", _format_section(header), *self._format_trees(), "end of trees\n"])
        lightgbm = lightgbm_loader.import_lightgbm()
        with lightgbm_loader.limit_openmp_threads(1):
            booster = lightgbm.Booster(model_str=model_text)
        return BoostedModel(
            booster,
            self._target_encoder,
            self._impute_values_by_input,
            self.feature_scales,
            float(self.target_center),
            float(self.target_scale),
        )

    @property
    def _target_encoder(self) -> TargetEncoder:
        """The encoder of the high-cardinality features."""
        category_counts = self.category_counts[self.target_encoded_features]
        return TargetEncoder(self.target_encoded_features, category_counts, self.target_encodings)

    @property
    def _impute_values_by_input(self) -> Floats:
        """The replacement for a missing value of each input feature, or NaN where the trees handle it."""
        impute_values = np.full(len(self.category_counts), np.nan)
        impute_values[self.imputed_features] = self.impute_values
        return impute_values

    def _format_trees(self) -> list[str]:
        """Return one section of LightGBM's text model format for each tree."""
        sections = []
        word_offset = 0
        for tree_index, splits in enumerate(compute_slices_from_lengths(self.split_counts.tolist())):
            is_categorical = self.decision_type[splits] & _CATEGORICAL_FLAG > 0
            word_count = _BITSET_WORDS * int(is_categorical.sum())
            bitset_indices = np.cumsum(is_categorical) - 1
            thresholds = np.where(is_categorical, bitset_indices, self.thresholds[splits])
            entries = {
                "Tree": [tree_index],
                "num_leaves": [len(is_categorical) + 1],
                "num_cat": [word_count // _BITSET_WORDS],
                "split_feature": self.feature_indices[splits].tolist(),
                "threshold": thresholds.tolist(),
                "decision_type": self.decision_type[splits].tolist(),
                "left_child": self.left_children[splits].tolist(),
                "right_child": self.right_children[splits].tolist(),
                "leaf_value": self.leaf_values[splits.start + tree_index : splits.stop + tree_index + 1].tolist(),
                "cat_boundaries": list(range(0, word_count + 1, _BITSET_WORDS)),
                "cat_threshold": self.category_bitsets[word_offset : word_offset + word_count].tolist(),
            }
            word_offset += word_count
            sections.append(_format_section(entries))
        return sections

    def add_score_nodes(self, X: Tensor) -> Tensor:
        """Return the result of `compute_scores` as a value in the ONNX graph of `X`."""
        values = X.fill_missing(self._impute_values_by_input) * self.feature_scales
        sums = self._build_tree_ensemble().add_onnx_nodes(
            self._target_encoder.add_onnx_nodes(values), self._trees_per_round
        )
        scores = sums * self.target_scale + self.target_center
        return scores * np.array([0.0, 1.0]) if len(self.class_indices) == 2 else scores

    def _build_tree_ensemble(self) -> TreeEnsemble:
        """Return the trees with their splits and leaves numbered across the ensemble."""
        tree_indices = np.arange(len(self.split_counts))
        first_splits = np.cumsum(self.split_counts) - self.split_counts
        first_leaves = first_splits + tree_indices
        split_offsets = np.repeat(first_splits, self.split_counts)
        leaf_offsets = np.repeat(first_leaves, self.split_counts)

        def renumber_children(children: Ints) -> Ints:
            return np.asarray(np.where(children < 0, children - leaf_offsets, children + split_offsets))

        is_categorical = self.decision_type & _CATEGORICAL_FLAG > 0
        bitsets = iter(self.category_bitsets.astype("<u4").reshape(-1, _BITSET_WORDS).view(np.uint8))
        left_categories = [
            np.flatnonzero(np.unpackbits(next(bitsets), bitorder="little")) if has_bitset else None
            for has_bitset in is_categorical
        ]
        # A split that saw no missing value in training reads one as 0.
        has_default = self.decision_type & _NAN_IS_MISSING_FLAG > 0
        is_missing_left = np.where(has_default, self.decision_type & _DEFAULT_LEFT_FLAG > 0, self.thresholds >= 0)
        return TreeEnsemble(
            roots=np.where(self.split_counts > 0, first_splits, -1 - first_leaves),
            feature_indices=self.feature_indices,
            thresholds=self.thresholds,
            left_children=renumber_children(self.left_children),
            right_children=renumber_children(self.right_children),
            is_missing_left=is_missing_left & ~is_categorical,
            left_categories=left_categories,
            leaf_values=self.leaf_values,
            leaf_outputs=np.repeat(tree_indices % self._trees_per_round, self.split_counts + 1),
        )


def _format_section(entries: dict[str, Any]) -> str:
    """Format `entries` as the `key=value value ...` lines of LightGBM's text model format."""
    return "".join(f"{key}={' '.join(map(str, values))}\n" for key, values in entries.items())


def serialize_booster(model: BoostedModel, category_counts: Ints, output_count: int) -> SerializedBooster:
    """Convert a trained LightGBM model to NumPy arrays that can be saved, by parsing its text dump.

    `category_counts` has each input feature's number of categories (0 if numeric). `output_count` is the class count,
    or 1 for regression.
    """
    with lightgbm_loader.limit_openmp_threads(1):
        sections = model.booster.model_to_string().partition("end of trees")[0].split("\nTree=")[1:]
    trees = [dict(line.split("=") for line in section.splitlines() if "=" in line) for section in sections]

    def parse_values(key: str) -> Floats:
        """Concatenate the numbers that all trees of the text dump list under `key`."""
        return np.array([token for tree in trees for token in tree[key].split()], float)

    bitsets = []
    for tree in trees:
        words = [int(token) for token in tree.get("cat_threshold", "").split()]
        boundaries = np.array(tree.get("cat_boundaries", "0").split(), int)
        for word_slice in compute_slices_from_lengths(np.diff(boundaries).tolist()):
            bitsets += (words[word_slice] + [0] * _BITSET_WORDS)[:_BITSET_WORDS]
    imputed_features = np.flatnonzero(~np.isnan(model.impute_values))
    return SerializedBooster(
        category_counts=category_counts,
        class_indices=np.arange(output_count),
        target_encoded_features=model.target_encoder.feature_indices,
        target_encodings=model.target_encoder.encodings,
        split_counts=parse_values("num_leaves").astype(int) - 1,
        feature_indices=parse_values("split_feature").astype(int),
        thresholds=np.clip(parse_values("threshold"), -_MAX_THRESHOLD, _MAX_THRESHOLD),
        decision_type=parse_values("decision_type").astype(int),
        left_children=parse_values("left_child").astype(int),
        right_children=parse_values("right_child").astype(int),
        category_bitsets=np.array(bitsets, int),
        leaf_values=parse_values("leaf_value"),
        imputed_features=imputed_features,
        impute_values=model.impute_values[imputed_features],
        feature_scales=model.feature_scales,
        target_center=np.array(model.target_center),
        target_scale=np.array(model.target_scale),
    )
