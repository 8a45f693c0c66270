"""A labeled table as arrays: the feature matrix, the target, and per-row split information."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.sparse import vstack

from fecli.core.arrays import Bools, Floats, Ints, Matrix, Strings, count_labels
from fecli.core.sample_weights import are_row_counts
from fecli.data.group_assignment import StratifiedGroupAssigner
from fecli.data.lineage import Lineage
from fecli.data.table_schema import SplitConstraints, TableSchema
from fecli.options.parsers import HalfLife
from fecli.runtime import limits

UNLABELED = -1
"""The stratum of a row whose target is missing."""
UNSEEN_CATEGORY = -1
"""The code of a category that the training data did not have."""
_COUNT_CHUNK_ROWS = 1 << 16
_CELLS_PER_TEXT = 48
"""A typical text and its features take the memory of this many numbers."""
_PER_ROW_FIELDS = (
    "strata",
    "test_mask",
    "groups",
    "times",
    "unused_mask",
    "weights",
    "regression_targets",
    "fold_indices",
)
"""The fields of `Dataset`, other than `values` and `texts`, that have one entry per row."""

type TextColumns = Mapping[str, Strings]
"""The string of each row ("" if it is missing) for each feature that has text, by feature name."""
NO_TEXTS: TextColumns = {}


@dataclass(frozen=True)
class Feature:
    """One column of the feature matrix."""

    name: str
    categories: tuple[str, ...] | None = None
    """The categories in the order of their codes, or None for a numeric feature."""
    date_part: str = ""
    """For a feature derived from a date: hour, weekday or month. `name` is then "COLUMN:PART"."""
    source_column: str = ""
    """The table column, for a feature that is one of several from it, such as a date part or a vector's element."""
    is_in_block: bool = False
    """The feature is an element of a vector. The elements from one column share a scale."""
    is_text_derived: bool = False
    """The feature is a score or a component that a text encoder has computed."""
    has_text: bool = False
    """`Dataset.texts` has its strings. Without categories it is free text, and its values are hashes of the strings."""

    @property
    def column_name(self) -> str:
        """The name of the table column that this feature comes from."""
        return self.source_column or self.name

    @property
    def selection_name(self) -> str:
        """The name under which feature selection keeps or drops this feature: a vector is selected whole."""
        return self.column_name if self.is_in_block else self.name

    @property
    def is_free_text(self) -> bool:
        """Whether the feature is text whose values are not categories."""
        return self.has_text and self.categories is None


@dataclass(frozen=True)
class FeatureSchema:
    """The meaning of a dataset's feature columns and class codes."""

    features: tuple[Feature, ...]
    target_name: str
    classes: tuple[str, ...]
    is_extracted: bool = False
    """The features come from an extractor, so they keep the scale that it gave them."""
    positive_index: int | None = None
    """The index of the positive class in binary classification, for metrics such as F1 and average precision."""
    table_schema: TableSchema = field(default=TableSchema(), compare=False)
    """How the training table was read. Test and inference data are read the same way."""
    is_regression: bool = False
    """The target is numeric, and `classes` are its quantile bins."""

    @cached_property
    def category_counts(self) -> Ints:
        """The number of categories of each feature; 0 for a numeric one."""
        return np.array([len(feature.categories or ()) for feature in self.features], dtype=np.intp)

    @cached_property
    def text_feature_indices(self) -> list[int]:
        """The indices of the features that have text: free text, and names that are also categories."""
        return [index for index, feature in enumerate(self.features) if feature.has_text]

    @property
    def free_text_names(self) -> list[str]:
        """The names of the features of free text."""
        return [feature.name for feature in self.features if feature.is_free_text]

    @cached_property
    def blocks(self) -> list[list[int]]:
        """The feature indices of each vector."""
        indices_by_column: dict[str, list[int]] = {}
        for index, feature in enumerate(self.features):
            if feature.is_in_block:
                indices_by_column.setdefault(feature.column_name, []).append(index)
        return list(indices_by_column.values())

    @cached_property
    def scalar_mask(self) -> Bools:
        """Which features are single numbers, as opposed to categories, text and the elements of vectors."""
        is_composite = [feature.is_in_block or feature.is_free_text for feature in self.features]
        return np.asarray((self.category_counts == 0) & ~np.array(is_composite, bool))

    @cached_property
    def column_names(self) -> list[str]:
        """The distinct names of the table columns that the features come from."""
        return list(dict.fromkeys(feature.column_name for feature in self.features))

    @cached_property
    def selection_names(self) -> list[str]:
        """The distinct names under which feature selection keeps or drops the features."""
        return list(dict.fromkeys(feature.selection_name for feature in self.features))

    @property
    def cells_per_row(self) -> int:
        """The memory of a row in units of one number, for limits on the size of a dataset."""
        return estimate_cells_per_row(self.features)


def estimate_cells_per_row(features: Sequence[Feature]) -> int:
    """Return the memory of a row with `features` in units of one number, and at least 1."""
    return max(sum(_CELLS_PER_TEXT if feature.is_free_text else 1 for feature in features), 1)


@dataclass(frozen=True, eq=False)
class Split:
    """The ascending indices of the labeled training and test rows."""

    train_indices: Ints
    test_indices: Ints
    """If the split divides row counts, a row occurs here once for each of its copies in the test set."""
    train_counts: Floats | None = None
    """If the split divides row counts between its sides: the number of copies of each training row."""
    test_copy_indices: Ints | None = None
    """If the split divides row counts: the index of each test row in the table with its rows repeated."""

    @property
    def divides_counts(self) -> bool:
        """Whether the copies of a row may be on both sides."""
        return self.train_counts is not None

    @property
    def test_row_ids(self) -> Ints:
        """An ID for each test row that is the same in all splits of the dataset, and differs between copies."""
        return self.test_indices if self.test_copy_indices is None else self.test_copy_indices

    def take_train_rows(self, dataset: Dataset) -> Dataset:
        """Return the training rows of `dataset`, with the weights that they have in this split."""
        rows = dataset.subset_rows(self.train_indices)
        return replace(rows, weights=self.train_counts) if self.divides_counts else rows

    def take_test_rows(self, dataset: Dataset) -> Dataset:
        """Return the test rows of `dataset`. Divided counts become unweighted repeated rows."""
        if self.divides_counts:
            return replace(dataset.take_rows(self.test_indices), weights=None, test_mask=None, unused_mask=None)
        return dataset.subset_rows(self.test_indices)


@dataclass(frozen=True, eq=False)
class Dataset:
    """An immutable feature matrix with its target, sample weights, split keys and lineage."""

    name: str
    schema: FeatureSchema
    values: Matrix
    """Shape (row count, feature count). Categories are codes, and missing values are NaN."""
    strata: Ints
    """Each row's index into `schema.classes`, or UNLABELED. Splits, samplers and scatter matrices use it."""
    test_mask: Bools | None = None
    """The held-out rows, if the dataset has a predefined split."""
    source_row_count: int = 0
    """The row count of the table that these rows were taken from; 0 if they are the full table."""
    groups: Ints | None = None
    """Each row's group index. A group stays on one side of every split."""
    times: Floats | None = None
    """Each row's time. Every split puts the test rows after the training rows."""
    split_constraints: SplitConstraints = SplitConstraints()
    lineage: Lineage = Lineage()
    unused_mask: Bools | None = None
    """The rows that the split assigns to neither side, as a split by both group and time does."""
    weights: Floats | None = None
    """Sample weights: how many rows each row represents. None means 1 for all."""
    regression_targets: Floats | None = None
    """The target values, or None for classification."""
    is_frequency_table: bool = False
    """The table's weights count independent observations."""
    fold_indices: Ints | None = None
    """Each row's 0-based cross-validation fold, if the dataset has predefined folds."""
    texts: TextColumns = field(default_factory=dict)
    half_life: HalfLife | None = None
    """If set, the training rows of each split get recency weights. The dataset then has `times`."""

    def get_texts(self, feature_index: int) -> Strings:
        """Return the string of each row in the feature at `feature_index`, which must have text."""
        return self.texts[self.schema.features[feature_index].name]

    @property
    def fold_count(self) -> int | None:
        """The number of predefined folds, or None without any."""
        return None if self.fold_indices is None else int(self.fold_indices.max()) + 1

    @cached_property
    def has_divisible_counts(self) -> bool:
        """Whether a split divides each row's count: in a frequency table, unless its rows were reweighted."""
        return self.is_frequency_table and self.weights is not None and are_row_counts(self.weights)

    @property
    def y(self) -> Any:
        """The target of each row: its class index (−1 if unlabeled), or its value for regression."""
        return self.strata if self.regression_targets is None else self.regression_targets

    def __len__(self) -> int:
        return len(self.strata)

    @cached_property
    def class_counts(self) -> Ints:
        """The number of labeled rows in each class or, for regression, in each quantile bin of the target."""
        return count_stratum_rows(self.strata, len(self.schema.classes))

    @cached_property
    def weighted_class_counts(self) -> Floats:
        """The total sample weight of each class."""
        if self.weights is None:
            return self.class_counts.astype(float)
        return np.bincount(self.strata + 1, self.weights, len(self.class_counts) + 1)[1:].astype(float)

    @cached_property
    def group_assigner(self) -> StratifiedGroupAssigner:
        """The object that assigns entire groups of rows to class-stratified folds. The dataset must have groups."""
        assert self.groups is not None
        return StratifiedGroupAssigner(self.groups, self.strata, self.class_counts)

    @property
    def row_weights(self) -> Floats:
        """The sample weight of each row; all ones if the dataset is unweighted."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def usable_mask(self) -> Bools:
        """Which rows have a target and a nonzero weight."""
        is_labeled: Bools = self.strata != UNLABELED
        return is_labeled if self.weights is None else is_labeled & (self.weights > 0)

    @property
    def train_strata(self) -> Ints:
        """The stratification label of each training row (class index, or target quantile bin for regression), else −1.

        −1 marks test rows, rows excluded from both sets, and rows without a target or with zero weight.
        """
        strata = self.strata
        for is_excluded in (self.test_mask, self.unused_mask, None if self.weights is None else self.weights == 0):
            strata = strata if is_excluded is None else np.where(is_excluded, UNLABELED, strata)
        return strata

    @property
    def train_row_count(self) -> int:
        """The number of training rows that have a target and a nonzero weight."""
        return int(np.count_nonzero(self.train_strata != UNLABELED))

    @property
    def splittable_row_count(self) -> int:
        """The number of labeled rows that a split divides between its sides, including the copies of counted rows."""
        return int((self.weighted_class_counts if self.has_divisible_counts else self.class_counts).sum())

    @property
    def predefined_split(self) -> Split:
        """The training and test row indices according to `self.test_mask`; if it is None, all are training rows.

        Rows without a target or with zero weight are in neither set.
        """
        return self.split_by_test_mask(np.zeros(len(self), bool) if self.test_mask is None else self.test_mask)

    @property
    def split_strategy(self) -> str:
        """How the rows are divided into training and test rows, as reported in result tables.

        One of "given" (test rows or folds are marked), "time" (chronological), "group" (groups stay together),
        "blocks" (contiguous row ranges of a time series stay together) or "random".
        """
        if self.test_mask is not None or self.fold_indices is not None:
            return "given"
        if self.times is not None:
            return "time"
        if self.groups is None:
            return "random"
        return "blocks" if self.split_constraints.is_blocked else "group"

    def split_by_test_mask(self, test_mask: Bools) -> Split:
        """Return the indices of the training rows (`test_mask` is False) and of the test rows (True).

        Neither set has rows without a target, with zero weight, or dropped to satisfy both a group and a time split.
        """
        is_usable = self.usable_mask
        if self.unused_mask is not None:
            is_usable &= ~self.unused_mask
        return Split(np.flatnonzero(is_usable & ~test_mask), np.flatnonzero(is_usable & test_mask))

    def subset_rows(self, row_indices: Ints) -> Dataset:
        """Return a dataset of the rows at `row_indices` (distinct and ascending), without any train/test marking."""
        unsplit = replace(
            self,
            test_mask=None,
            unused_mask=None,
            fold_indices=None,
            source_row_count=self.source_row_count or len(self),
        )
        return unsplit if len(row_indices) == len(self) else unsplit.take_rows(row_indices)

    def get_repeated_row_indices(self) -> Ints:
        """Return each row's index as many times as its weight, which must be an integer."""
        return np.repeat(np.arange(len(self)), self.row_weights.astype(np.intp))

    def take_rows(self, row_indices: Ints) -> Dataset:
        """Return the rows `row_indices` in that order, including repeats."""
        values = (
            self.values.take(row_indices, axis=0) if isinstance(self.values, np.ndarray) else self.values[row_indices]
        )
        row_arrays = {
            name: array[row_indices] for name in _PER_ROW_FIELDS if (array := getattr(self, name)) is not None
        }
        return replace(self, values=values, texts=take_text_rows(self.texts, row_indices), **row_arrays)

    def select_features(self, indices: Sequence[int]) -> Dataset:
        """Return the same rows with only the features at `indices`."""
        schema = replace(self.schema, features=tuple(self.schema.features[index] for index in indices))
        values = self.values.take(indices, axis=1) if isinstance(self.values, np.ndarray) else self.values[:, indices]
        return replace(self, schema=schema, values=values)

    def compute_digest(self) -> str:
        """Return a 16-digit hex fingerprint of the feature names and values, targets, sample weights and test mask.

        It does not depend on the input file format. Saved files contain it, so the algorithm must stay stable.
        """
        schema = self.schema
        features = [f"Feature(name={feature.name!r}, categories={feature.categories!r})" for feature in schema.features]
        feature_text = f"{features[0]}," if len(features) == 1 else ", ".join(features)
        text = f"Schema(features=({feature_text}), target={schema.target_name!r}, classes={schema.classes!r})"
        values = self.values
        arrays = [values] if isinstance(values, np.ndarray) else [values.data, values.indices, values.indptr]
        digest = hashlib.sha256(text.encode())
        for array in (
            *arrays,
            self.strata.astype(np.int64),
            self.test_mask,
            self.weights,
            self.regression_targets,
            self.fold_indices,
        ):
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]

    def compute_split_key_digest(self) -> str:
        """Return a fingerprint of the groups, times, half-life and other inputs that `compute_digest` omits."""
        digest = hashlib.sha256(bytes([self.has_divisible_counts]))
        for keys in (self.groups, self.times, self.unused_mask):
            digest.update(b"-" if keys is None else keys.astype(float).tobytes())
        if self.half_life is not None:
            digest.update(str(self.half_life).encode())
        return digest.hexdigest()[:16]


def take_text_rows(texts: TextColumns, row_indices: Ints | slice) -> TextColumns:
    """Return the rows `row_indices` of each column of `texts`."""
    return {name: strings[row_indices] for name, strings in texts.items()}


def concatenate_texts(batches: Sequence[TextColumns]) -> TextColumns:
    """Concatenate the rows of `batches`, in the columns that the first batch has."""
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def concatenate_weights(batches: Sequence[tuple[Floats | None, int]]) -> Floats | None:
    """Concatenate the sample weights of `batches`, which are (weights or None, row count) pairs.

    A batch without weights contributes ones. Return None if no batch has weights.
    """
    if all(weights is None for weights, _ in batches):
        return None
    return np.concatenate([np.ones(row_count) if weights is None else weights for weights, row_count in batches])


def count_stratum_rows(strata: Ints, stratum_count: int) -> Ints:
    """Return the row count of each class or target bin, given each row's index in `strata`; −1 (unlabeled) is skipped.

    Counting in chunks avoids copying a long array.
    """
    counts = np.zeros(stratum_count + 1, np.intp)
    for start in range(0, len(strata), _COUNT_CHUNK_ROWS):
        counts += count_labels(strata[start : start + _COUNT_CHUNK_ROWS] + 1, stratum_count + 1)
    return counts[1:]


def to_dense(values: Matrix) -> Floats:
    """Return `values` as a dense array, or raise an error if that would exceed the memory limit."""
    if isinstance(values, np.ndarray):
        return values
    row_count, column_count = values.shape
    limits.require_memory(
        3 * row_count * column_count,
        f"Converting a {row_count:,} × {column_count:,} sparse matrix to dense",
        "Use --fe srda, which keeps them sparse, or take fewer rows with --size.",
    )
    return np.asarray(values.toarray())


def stack_matrices(matrices: Sequence[Matrix]) -> Matrix:
    """Stack `matrices` vertically. The result is sparse only if all of them are."""
    if any(isinstance(matrix, np.ndarray) for matrix in matrices):
        return np.concatenate([to_dense(matrix) for matrix in matrices])
    sparse: Any = matrices
    return vstack(sparse, format="csr")
