"""Rank-transformed view of the inference sample, shared by the tests for groups, time columns and time series."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fecli.core.arrays import Bools, Floats, Ints, get_evenly_spaced_indices
from fecli.data.table_schema import ColumnKind, ColumnRole, ColumnSchema
from fecli.splitting.quantile_bins import compute_quantile_bins
from fecli.tables.schema.column_schema import ColumnTypeInferrer

_NO_TARGET = -1
"""The column index of a constant stand-in, for a table without a target."""
_MAX_REFERENCE_FEATURES = 40
_MIN_EXPECTED_DISTANCE = 10
"""The total distance that random pairs must be expected to have before a smaller one counts as evidence."""


def compute_standardized_ranks(values: Floats) -> Floats:
    """Return the ranks of `values`, scaled to mean 0 and variance 1.

    Ties get their average rank. Missing values stay NaN, and a constant column becomes all NaN.
    """
    is_present = ~np.isnan(values)
    _, inverse, counts = np.unique(values[is_present], return_inverse=True, return_counts=True)
    ranks = np.full(len(values), np.nan)
    if len(counts) > 1:
        average_ranks = (np.cumsum(counts) - counts / 2)[inverse]
        ranks[is_present] = (average_ranks - average_ranks.mean()) / average_ranks.std()
    return ranks


@dataclass(frozen=True, eq=False)
class RankedSample:
    """The inference sample as numbers. Rows are compared on the reference columns: the target and some features."""

    type_inferrer: ColumnTypeInferrer
    column_schemas: dict[int, ColumnSchema]

    def get_column_values(self, column_index: int) -> Floats:
        """Return a column as one float per sampled row: its number, or its ordinal-encoded string; NaN if missing."""
        if column_index == _NO_TARGET:
            return np.zeros(len(self.type_inferrer.inference_sample.row_indices))
        if self.column_schemas[column_index].kind == ColumnKind.NUMERIC:
            return self.type_inferrer.get_numeric_values(column_index)
        return self.type_inferrer.get_column_profile(column_index).codes_with_nan

    @cached_property
    def feature_indices(self) -> list[int]:
        """The column indices of the numeric and categorical features."""
        return [
            index
            for index, column in self.column_schemas.items()
            if column.role == ColumnRole.FEATURE and column.kind in (ColumnKind.NUMERIC, ColumnKind.CATEGORICAL)
        ]

    @cached_property
    def labels(self) -> Ints:
        """Each sampled row's class index or, for regression, target quantile bin; −1 if the target is missing."""
        targets = self.get_column_values(self.reference_column_indices[0])
        labels = compute_quantile_bins(targets) if self.numeric_mask[0] else np.nan_to_num(targets, nan=-1)
        return labels.astype(np.intp)

    @cached_property
    def reference_column_indices(self) -> list[int]:
        """The column indices used to measure row similarity: the target (−1 if none), then up to 40 features."""
        by_name = sorted(self.feature_indices, key=lambda index: self.column_schemas[index].name)
        features = [by_name[index] for index in get_evenly_spaced_indices(len(by_name), _MAX_REFERENCE_FEATURES)]
        target_index = self.type_inferrer.roles.target_index
        return [_NO_TARGET if target_index is None else target_index, *features]

    @cached_property
    def numeric_mask(self) -> Bools:
        """Whether each column used to measure row similarity (the target, then up to 40 features) is numeric."""
        columns = map(self.column_schemas.get, self.reference_column_indices)
        return np.array([column is not None and column.kind == ColumnKind.NUMERIC for column in columns])

    @cached_property
    def reference_values(self) -> Floats:
        """The columns used to measure row similarity (the target, then up to 40 features), as a (column, row) array.

        Numeric columns are ranks scaled to mean 0 and variance 1, and categorical columns are ordinal-encoded.
        """
        columns = zip(map(self.get_column_values, self.reference_column_indices), self.numeric_mask, strict=True)
        return np.array(
            [compute_standardized_ranks(values) if is_numeric else values for values, is_numeric in columns]
        )

    @property
    def numeric_feature_ranks(self) -> Floats:
        """The ranks of up to 40 numeric features, scaled to mean 0 and variance 1, as a (feature, row) array."""
        return self.reference_values[1:][self.numeric_mask[1:]]

    @cached_property
    def _random_pair_distances(self) -> Floats:
        """The expected distance between two random rows in the target, then in each of up to 40 compared features.

        It is the mean squared difference of standardized ranks, or the probability that two categories differ. It is
        NaN for a column with a single category.
        """
        distances = np.full(len(self.reference_column_indices), 2.0)
        for index in np.flatnonzero(~self.numeric_mask):
            codes = self.reference_values[index][~np.isnan(self.reference_values[index])].astype(np.intp)
            frequencies = np.bincount(codes) / max(len(codes), 1)
            distances[index] = 1 - frequencies @ frequencies
        return np.where(distances > 1e-9, distances, np.nan)

    def compute_pair_similarity(self, first_rows: Ints, second_rows: Ints) -> Floats:
        """Return the mean similarity of the row pairs (first_rows[i], second_rows[i]), one value per compared column.

        The columns are the target, then up to 40 features. 1 means that every pair is equal, 0 that the pairs are like
        random pairs, and NaN that there are too few pairs.
        """
        differences = self.reference_values[:, first_rows] - self.reference_values[:, second_rows]
        distances = np.where(self.numeric_mask[:, None], differences**2, np.abs(np.sign(differences)))
        expected = np.count_nonzero(~np.isnan(distances), axis=1) * self._random_pair_distances
        expected = np.where(expected >= _MIN_EXPECTED_DISTANCE, expected, np.nan)
        return np.asarray(1 - np.nansum(distances, axis=1) / expected)
