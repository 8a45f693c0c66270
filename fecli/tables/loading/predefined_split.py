"""Apply the values of a table's split column, and reconcile them with the options that request another split."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fecli.core.arrays import Ints, compute_dense_ranks
from fecli.data.dataset import Dataset
from fecli.data.table_schema import ColumnRole
from fecli.errors import DataError, UsageError
from fecli.messages import format_count, logger, quote_value
from fecli.options.definitions import EvaluationOptions
from fecli.tables.schema.split_column import EXCLUDED_CODE, FIRST_FOLD_CODE, TEST_CODE, VALIDATION_CODE
from fecli.tables.table_reader import SPLIT_COLUMN


def apply_split_codes(dataset: Dataset, split_codes: Ints | None) -> Dataset:
    """Return `dataset` with the test rows or folds of `split_codes`, which `encode_split_values` returns.

    Validation rows are the test set if no row is labeled test, and are otherwise on neither side.
    """
    if split_codes is None:
        return dataset
    is_fold = split_codes >= FIRST_FOLD_CODE
    if is_fold.any():
        if not is_fold.all():
            raise DataError(f"{dataset.name}: {describe_split_column(dataset)} mixes fold numbers and labels.")
        if split_codes.min() == split_codes.max():
            raise DataError(f"{dataset.name}: {describe_split_column(dataset)} has one fold number, and needs two.")
        return replace(dataset, fold_indices=compute_dense_ranks(split_codes))
    test_mask = split_codes == TEST_CODE
    unused_mask = split_codes == EXCLUDED_CODE
    validation_mask = split_codes == VALIDATION_CODE
    if not test_mask.any():
        test_mask = validation_mask
    elif validation_count := int(np.count_nonzero(validation_mask)):
        logger.info(f"{dataset.name}: {format_count(validation_count, 'validation row')} will not be fitted or scored.")
        unused_mask |= validation_mask
    return replace(dataset, test_mask=test_mask, unused_mask=unused_mask if unused_mask.any() else None)


def describe_split_column(dataset: Dataset) -> str:
    """Return how messages refer to the split column of `dataset`, such as "its --split column 'fold'"."""
    name = dataset.schema.table_schema.get_column_name(ColumnRole.SPLIT) or SPLIT_COLUMN
    return f"its {name} column" if name == SPLIT_COLUMN else f"its --split column {quote_value(name)}"


def reject_other_splits(dataset: Dataset, evaluation_options: EvaluationOptions) -> None:
    """Raise UsageError if `dataset` has a split column, and --folds, --holdout or --test requests another split."""
    if dataset.schema.table_schema.get_column_name(ColumnRole.SPLIT):
        reason = f"cannot split {dataset.name} again: {describe_split_column(dataset)} already defines a split."
        evaluation_options.reject_if_set(reason, "folds", "holdout", "test")


def apply_predefined_folds(datasets: Sequence[Dataset], evaluation_options: EvaluationOptions) -> EvaluationOptions:
    """Return `evaluation_options` with `folds` set to the number of predefined folds of `datasets`, if they have any.

    Raise UsageError if an option conflicts with a split column, or if the datasets' fold counts differ.
    """
    for dataset in datasets:
        reject_other_splits(dataset, evaluation_options)
    fold_counts = {dataset.fold_count for dataset in datasets}
    if len(fold_counts) > 1:
        raise UsageError("--split must give every table the same number of folds. Evaluate the tables separately.")
    return replace(evaluation_options, folds=fold_counts.pop() or evaluation_options.folds)
