"""kd-tree selective sampling (Pechenizkiy, Puuronen and Tsymbal 2006, section 4).

A kd-tree partitions the rows, and a sample of m out of n rows takes m · leaf_size / n random rows from each leaf.

The paper splits on the feature with the largest variance, but specifies no scaling, split point or tie rule. Here
features are min-max scaled, since z-scores would all have the same variance at the root. The split point is the
median, and equal values stay in the same child. `split=midpoint` is closer to WEKA's kd-tree.
"""

import math
from dataclasses import dataclass

import numpy as np

from fecli.core.arrays import Floats, Ints, find_first_argmax, get_evenly_spaced_indices
from fecli.data.dataset import Dataset
from fecli.errors import UsageError
from fecli.method import POSITIVE_NUMBER, ParameterConstraint, setting
from fecli.preprocessing.feature_encoding import fit_encoder
from fecli.run_config import RunConfig
from fecli.samplers.base import Sampler, SamplingFunction, create_proportional_sampler, transform_feature_outliers
from fecli.splitting.stratification import group_indices_by_class
from fecli.splitting.weighted_sampling import get_unequal_weights


@dataclass(frozen=True)
class KDTree(Sampler):
    """Proportional sample from each leaf of a kd-tree."""

    bucket: float = setting(
        0.1, POSITIVE_NUMBER, "maximum leaf size: a fraction of the table, or a row count if 1 or more"
    )
    split: str = setting(
        "median",
        ParameterConstraint(choices=("median", "midpoint")),
        "split point: median, or midpoint of the widest range",
    )

    def __post_init__(self) -> None:
        """Validate the hyperparameters, and reject a `bucket` above 1 that is not an integer."""
        super().__post_init__()
        if self.bucket > 1 and self.bucket % 1:
            raise UsageError(f"bucket must be a fraction below 1 or an integer row count, not {self.bucket}.")

    def prepare_sampling(self, dataset: Dataset, run_config: RunConfig, rng: np.random.Generator) -> SamplingFunction:
        """Partition the rows with kd-trees, and return a function that draws a requested number of rows.

        Each leaf contributes random rows in proportion to its size, so that the sample covers the feature space.
        """
        values = transform_feature_outliers(dataset, run_config)
        encoder = fit_encoder(
            values,
            dataset.schema.category_counts,
            "minmax",
            run_config.max_one_hot_categories,
            blocks=dataset.schema.blocks,
        )
        X = encoder.transform(values)
        table_row_count = dataset.source_row_count or len(dataset)
        max_leaf_rows = math.ceil(round(self.bucket * table_row_count, 9) if self.bucket < 1 else self.bucket)
        weights = get_unequal_weights(dataset)
        row_sizes = None if weights is None else weights / weights.mean()
        trees = [
            build_kdtree_leaves(X, root, max_leaf_rows, self.split, row_sizes=row_sizes)
            for root in self._group_rows(dataset.strata)
        ]
        return create_proportional_sampler(trees, weights, rng)

    def _group_rows(self, labels: Ints) -> list[Ints]:
        """Return one array of row indices per kd-tree to build: here a single array of all rows, whatever `labels`."""
        return [np.arange(len(labels))]


@dataclass(frozen=True)
class KDTreeStratified(KDTree):
    """One kd-tree per class; preserves class proportions."""

    def _group_rows(self, labels: Ints) -> list[Ints]:
        """Return the row indices of each kd-tree to build: one tree per class."""
        return group_indices_by_class(labels)


def build_kdtree_leaves(
    X: Floats,
    row_indices: Ints,
    max_leaf_rows: int,
    split: str = "median",
    max_split_sample_rows: int = 50_000,
    row_sizes: Floats | None = None,
) -> list[Ints]:
    """Partition `row_indices` with a kd-tree over `X`, and return each leaf's row indices, from left to right.

    A leaf has at most `max_leaf_rows` rows, unless its rows are identical. `split` is "median" or "midpoint". Each
    node's split feature is chosen from `max_split_sample_rows` of its rows, or from all if those are identical. Row i
    of `X` counts as `row_sizes[i]` rows, by default 1.
    """
    leaves = []
    stack = [row_indices]
    while stack:
        node = stack.pop()
        if (len(node) if row_sizes is None else row_sizes[node].sum()) > max_leaf_rows:
            subsample = node[get_evenly_spaced_indices(len(node), max_split_sample_rows)]
            values = X[node, _choose_split_feature(X, subsample, split, row_sizes)]
            if len(subsample) < len(node) and values.min() == values.max():
                values = X[node, _choose_split_feature(X, node, split, row_sizes)]
            low = values.min()
            high = values.max()
            if low < high:
                sizes = None if row_sizes is None else row_sizes[node]
                threshold = _compute_lower_median(values, sizes) if split == "median" else (low + high) / 2
                goes_left = values <= threshold if threshold < high else values < high
                stack += [node[~goes_left], node[goes_left]]
                continue
        leaves.append(node)
    return leaves


def _compute_lower_median(values: Floats, weights: Floats | None) -> float:
    """Return the lower median of `values`, weighted by `weights` unless that is None."""
    if weights is not None:
        return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle])


def _choose_split_feature(X: Floats, row_indices: Ints, split: str, row_sizes: Floats | None) -> int:
    """Return the column of `X[row_indices]` with the widest range if `split` is "midpoint", else the largest variance.

    `row_sizes` has the weight of each row of `X` in the variance, or is None for equal weights.
    """
    rows = X.take(row_indices, axis=0)
    if split == "midpoint":
        return int(find_first_argmax(np.ptp(rows, axis=0)))
    offsets = np.subtract(rows, rows[0].copy(), out=rows)
    sizes = np.ones(len(rows)) if row_sizes is None else row_sizes[row_indices]
    mean_weights = sizes / sizes.sum()
    means = mean_weights @ offsets
    mean_squares = mean_weights @ np.square(offsets, out=offsets)
    return int(find_first_argmax(mean_squares - means**2))
