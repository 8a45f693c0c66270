"""Holdout and cross-validation splits. Every split is made here, including the inner splits of a method.

Splits are stratified by class. A dataset with groups gets a grouped split, which keeps each group on one side. A
dataset with times gets a time series split, in which the test rows follow the training rows. The rows of
a frequency table are split as the repeated rows would be, so a row's count is divided between the sides.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fecli.core.arrays import Ints, compute_dense_ranks
from fecli.core.sample_weights import are_row_counts
from fecli.core.seeding import RandomStream, create_rng
from fecli.data.dataset import Dataset, Split
from fecli.errors import DataError
from fecli.options.definitions import DEFAULT_HOLDOUT_FRACTION
from fecli.splitting.stratification import allocate_largest_remainder, group_indices_by_class

_TIME_SERIES_TEST_FRACTION = 1 / 6
"""This gives the same five test windows as scikit-learn's TimeSeriesSplit."""
_SPANNING_GROUP_TEST_FRACTION = 1 / 3
"""A group that spans the time cutoff keeps the rows of one side. This fraction of such groups keep their test rows."""


class UnsplittableError(DataError):
    """The dataset has too few rows, groups or distinct times for the requested split."""


@dataclass(frozen=True)
class Splitter:
    """The seeded train/test split of each run of an experiment: repeated holdout, or repeated cross-validation."""

    holdout_fraction: float | None = None
    fold_count: int | None = None
    """If set, every `fold_count` consecutive runs form one cross-validation."""
    seed: int = 0

    def split_dataset(self, dataset: Dataset, run_index: int) -> Split:
        """Return the training and test row indices for repetition `run_index` (from 0) of the experiment.

        With `self.fold_count`, that is a cross-validation fold. Otherwise it is the dataset's predefined test set if it
        has one, or else a seeded holdout split. Predefined folds are never divided.
        """
        if dataset.fold_indices is not None:
            if self.fold_count:
                return dataset.split_by_test_mask(dataset.fold_indices == run_index % self.fold_count)
            dataset = replace(
                dataset, groups=dataset.fold_indices, times=None, fold_indices=None, is_frequency_table=False
            )
        if dataset.has_divisible_counts and dataset.test_mask is None:
            repeated, row_indices = _repeat_strata(dataset)
            return _count_copies(self.split_dataset(repeated, run_index), row_indices)
        if self.fold_count:
            repeat_index, fold_index = divmod(run_index, self.fold_count)
            rng = create_rng(self.seed, repeat_index, RandomStream.SPLIT)
            return CrossValidationFolds(dataset, self.fold_count, rng)[fold_index]
        if dataset.test_mask is not None:
            return dataset.predefined_split
        return create_holdout_split(
            dataset, self.get_test_fraction(dataset), create_rng(self.seed, run_index, RandomStream.SPLIT), run_index
        )

    def iter_splits(self, dataset: Dataset, run_count: int) -> Iterator[Split]:
        """Yield the splits of the first `run_count` repetitions of the experiment."""
        return (self.split_dataset(dataset, run_index) for run_index in range(run_count))

    def get_test_fraction(self, dataset: Dataset) -> float:
        """Return the fraction (0 to 1) of the rows in the test set of a holdout split.

        It is `self.holdout_fraction` if set, and otherwise 1/6 for a time series or 0.2 for other data.
        """
        default = DEFAULT_HOLDOUT_FRACTION if dataset.times is None else _TIME_SERIES_TEST_FRACTION
        return self.holdout_fraction or default


def _repeat_strata(dataset: Dataset) -> tuple[Dataset, Ints]:
    """Return a featureless dataset with each row of `dataset` repeated by its count, and each copy's row index."""
    row_indices = dataset.get_repeated_row_indices()
    values = np.empty((len(row_indices), 0))
    return Dataset(dataset.name, dataset.schema, values, dataset.strata[row_indices]), row_indices


def _count_copies(split: Split, row_indices: Ints) -> Split:
    """Convert a `split` of repeated rows to one of the counted rows. Copy i is of the row `row_indices[i]`."""
    train_indices, train_counts = np.unique(row_indices[split.train_indices], return_counts=True)
    return Split(train_indices, row_indices[split.test_indices], train_counts.astype(float), split.test_indices)


def count_time_windows(test_fraction: float) -> int:
    """Return how many consecutive test windows, each `test_fraction` (0 to 1) of the rows, fit in a time series.

    One window of that size is reserved for training. The result is at least 1.
    """
    return max(int(1 / test_fraction + 1e-9) - 1, 1)


def create_holdout_split(dataset: Dataset, test_fraction: float, rng: np.random.Generator, run_index: int = 0) -> Split:
    """Return a train/test split with `test_fraction` (0 to 1) of the labeled rows in the test set.

    The split is chronological if `dataset` has a time column, by group if it has group IDs, and otherwise stratified.
    `run_index` numbers repeated splits of a time series: 0 tests on the last rows, and the others on earlier windows.
    """
    if dataset.times is not None:
        repeat_index, window_index = divmod(run_index, count_time_windows(test_fraction))
        windows_back = window_index + _compute_low_discrepancy_offset(repeat_index) / 2
        cutoff = (1 - test_fraction) - min(test_fraction, 1 - test_fraction) * windows_back
        return _split_by_time(dataset, cutoff, cutoff + test_fraction, rng)
    if dataset.groups is not None:
        return _split_by_group(dataset, test_fraction, rng)
    class_row_indices = group_indices_by_class(dataset.strata)
    class_counts = np.array([len(row_indices) for row_indices in class_row_indices])
    row_count = int(class_counts.sum())
    # Every class keeps a training row.
    test_count = min(max(1, int(test_fraction * row_count + 0.5)), row_count - len(class_counts))
    if test_count < 1:
        raise UnsplittableError("No row can be held out for testing, because every class has only one row.")
    train_counts = allocate_largest_remainder(
        class_counts, row_count - test_count, rng.permutation(len(class_counts)), at_least_one=True
    )
    test_mask = np.zeros(len(dataset), bool)
    for row_indices, count in zip(class_row_indices, class_counts - train_counts, strict=True):
        test_mask[rng.choice(row_indices, count, replace=False)] = True
    return dataset.split_by_test_mask(test_mask)


class CrossValidationFolds:
    """The splits of one stratified, grouped or time series cross-validation, indexed by fold.

    A time series is cut into `fold_count` + 1 windows. Fold i tests on window i + 1 and trains on those before it.
    """

    def __init__(self, dataset: Dataset, fold_count: int, rng: np.random.Generator) -> None:
        self._dataset = dataset
        self._fold_count = fold_count
        self._row_folds = np.full(len(dataset), -1)
        if dataset.times is not None:
            self._seed = int(rng.integers(1 << 62))
        elif dataset.groups is not None:
            assigner = dataset.group_assigner
            if assigner.group_count < fold_count:
                raise UnsplittableError(
                    f"{dataset.name} has {assigner.group_count} groups, too few for {fold_count} folds."
                )
            fold_fractions = np.full(fold_count, 1 / fold_count)
            self._row_folds = assigner.broadcast_to_rows(
                assigner.assign_groups_to_folds(lambda rank: rank % fold_count, fold_fractions, rng)
            )
        else:
            order = np.concatenate([rng.permutation(indices) for indices in group_indices_by_class(dataset.strata)])
            if len(order) < fold_count:
                raise UnsplittableError(
                    f"{dataset.name} has {len(order)} labeled rows, too few for {fold_count} folds."
                )
            self._row_folds[order] = np.arange(len(order)) % fold_count

    def __getitem__(self, fold_index: int) -> Split:
        if self._dataset.times is None:
            return self._dataset.split_by_test_mask(self._row_folds == fold_index)
        window_size = 1 / (self._fold_count + 1)
        rng = np.random.default_rng([self._seed, fold_index])
        return _split_by_time(self._dataset, (fold_index + 1) * window_size, (fold_index + 2) * window_size, rng)


def create_inner_splits(dataset: Dataset, fold_count: int, rng: np.random.Generator) -> list[Split]:
    """Return the `fold_count` train/validation splits of a cross-validation on the training data `dataset`.

    Return an empty list if it has too few rows, groups or distinct timestamps.
    """
    if dataset.has_divisible_counts:
        repeated, row_indices = _repeat_strata(dataset)
        return [_count_copies(split, row_indices) for split in create_inner_splits(repeated, fold_count, rng)]
    try:
        folds = CrossValidationFolds(dataset, fold_count, rng)
        return [folds[fold_index] for fold_index in range(fold_count)]
    except UnsplittableError:
        return []


def assign_rows_to_folds(dataset: Dataset, fold_count: int, rng: np.random.Generator) -> Ints:
    """Return a fold index for every row, for out-of-fold predictions.

    Each group is in a single fold. Without groups, the folds of a time series are contiguous windows.
    """
    if dataset.groups is not None:
        groups = compute_dense_ranks(dataset.groups)
        return np.asarray(rng.permutation(groups.max() + 1)[groups] % fold_count)
    if dataset.times is not None:
        return np.searchsorted(np.sort(dataset.times), dataset.times) * fold_count // len(dataset)
    return rng.permutation(len(dataset)) % fold_count


def _compute_low_discrepancy_offset(index: int) -> float:
    """Return element `index` of 0, 1/2, 1/4, 3/4, 1/8, 3/8, ..., a sequence that covers [0, 1) evenly."""
    denominator = 1 << index.bit_length()
    return (2 * index + 1 - denominator) / denominator


def _split_by_time(dataset: Dataset, train_end: float, test_end: float, rng: np.random.Generator) -> Split:
    """Split `dataset` chronologically at `train_end` and `test_end`, which are cumulative row fractions (0 to 1).

    Training rows come before `train_end`, and test rows between the two. Rows with equal timestamps stay together. If a
    group ID occurs in both sets, its rows are dropped from one of them, chosen at random, to prevent leakage.
    """
    assert dataset.times is not None
    is_labeled = dataset.usable_mask
    row_times = dataset.times[is_labeled]
    if dataset.weights is not None and are_row_counts(dataset.weights):
        row_times = np.repeat(row_times, dataset.weights[is_labeled].astype(np.intp))
    times, counts = np.unique(row_times, return_counts=True)
    if len(times) < 2:
        raise UnsplittableError(f"{dataset.name} has only one time value, so it cannot be split by time. See --time.")
    cumulative_fractions = np.cumsum(counts) / counts.sum()
    last_train_index = int(np.abs(cumulative_fractions[:-1] - train_end).argmin())
    last_test_index = max(int(np.abs(cumulative_fractions - test_end).argmin()), last_train_index + 1)
    train_mask = is_labeled & (dataset.times <= times[last_train_index])
    test_mask = is_labeled & ~train_mask & (dataset.times <= times[last_test_index])
    if dataset.groups is not None:
        spanning_groups = rng.permutation(np.intersect1d(dataset.groups[train_mask], dataset.groups[test_mask]))
        test_group_count = int(np.ceil(_SPANNING_GROUP_TEST_FRACTION * len(spanning_groups)))
        train_mask &= ~np.isin(dataset.groups, spanning_groups[:test_group_count])
        test_mask &= ~np.isin(dataset.groups, spanning_groups[test_group_count:])
        if not train_mask.any():
            raise UnsplittableError(
                f"{dataset.name} has too few groups to split by both group and time. See --group and --time."
            )
    return Split(np.flatnonzero(train_mask), np.flatnonzero(test_mask))


def _split_by_group(dataset: Dataset, test_fraction: float, rng: np.random.Generator) -> Split:
    """Return a train/test split that puts about `test_fraction` (0 to 1) of the groups in the test set.

    A group is the rows with one group ID, and is never divided. The split is stratified by class, and every class keeps
    at least one group in the training set.
    """
    assigner = dataset.group_assigner
    test_fraction = max(test_fraction, 1 / assigner.group_count)
    offset = rng.random()

    def select_systematically(ranks: Ints) -> Ints:
        """Return 1 for the evenly spaced `test_fraction` of the group `ranks` that is held out, and 0 for the rest."""
        return (np.floor((ranks + 1) * test_fraction + offset) - np.floor(ranks * test_fraction + offset)).astype(int)

    fractions = np.array([1 - test_fraction, test_fraction])
    is_test_group = assigner.assign_groups_to_folds(select_systematically, fractions, rng).astype(bool)
    if dataset.schema.is_regression:  # A group may have a whole quantile bin, which training can do without.
        required_groups: list[Ints] = [np.arange(assigner.group_count)]
    else:
        required_groups = list(map(assigner.get_groups_with_class, np.flatnonzero(dataset.class_counts).tolist()))
    for group_indices in required_groups:
        if is_test_group[group_indices].all():
            is_test_group[group_indices[0]] = False
    if not is_test_group.any():
        raise UnsplittableError(f"{dataset.name} has too few groups to hold any out for testing. See --group.")
    return dataset.split_by_test_mask(assigner.broadcast_to_rows(is_test_group.astype(int)) == 1)
