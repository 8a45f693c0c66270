"""The split column: the user's own train/test labels or fold numbers, or the labels that --holdout writes."""

import numpy as np
import polars as pl

from fecli.core.arrays import Ints
from fecli.data.table_schema import ColumnKind
from fecli.errors import DataError
from fecli.messages import format_list, logger, quote_value
from fecli.options.definitions import InputOptions
from fecli.tables.schema.inference_sample import InferenceSample
from fecli.tables.schema.roles import assign_column_roles
from fecli.tables.table_reader import SPLIT_VALUES, TARGET_COLUMN_NAMES

INVALID_CODE = -1
TRAIN_CODE, TEST_CODE, EXCLUDED_CODE, VALIDATION_CODE, FIRST_FOLD_CODE = range(len(SPLIT_VALUES) + 2)
"""The codes of split values. Fold number n has the code FIRST_FOLD_CODE + n."""
_CODE_BY_LABEL = {
    **{label: code for code, label in enumerate(SPLIT_VALUES)},
    "training": TRAIN_CODE,
    "testing": TEST_CODE,
    "holdout": TEST_CODE,
    **dict.fromkeys(("validation", "validate", "valid", "val", "dev", "eval"), VALIDATION_CODE),
}
_FOLD_NUMBER_PATTERN = r"^(\d{1,4})(?:\.0+)?$"


def encode_split_values(cells: pl.Series) -> Ints:
    """Return the code of each label (in any letter case) or fold number in `cells`, or INVALID_CODE."""
    labels = cells.cast(pl.String).str.strip_chars().str.to_lowercase()
    codes = labels.replace_strict(_CODE_BY_LABEL, default=None, return_dtype=pl.Int16)
    if codes.has_nulls():
        codes = codes.fill_null(labels.str.extract(_FOLD_NUMBER_PATTERN).cast(pl.Int16) + FIRST_FOLD_CODE)
    return np.asarray(codes.fill_null(INVALID_CODE).to_numpy())


def is_split_label(cell: str) -> bool:
    """Return whether `cell` is a label such as train or test."""
    return cell.strip().lower() in _CODE_BY_LABEL


def infer_split_column(sample: InferenceSample, input_options: InputOptions) -> str | None:
    """Return the name of the column of train/test labels in `sample` that has no other role, or None without one.

    Raise DataError if there are several, or if the table already has a split column.
    """
    reader = sample.reader
    indices = [index for index in reader.data_column_indices if _has_split_labels(sample, index)]
    if not indices:
        return None
    roles = assign_column_roles(reader, input_options)
    assigned = {roles.split_column_index, *roles.feature_reasons, *roles.passthrough_reasons}
    if roles.target_index is not None and (
        not roles.is_target_inferred or reader.columns[roles.target_index].name.lower() in TARGET_COLUMN_NAMES
    ):
        assigned.add(roles.target_index)
    names = [reader.columns[index].name for index in indices if index not in assigned]
    if not names:
        return None
    if len(names) > 1 or roles.split_column_index is not None:
        raise DataError(
            f"{reader.name} has more than one column of train/test labels. Only one can be the --split: "
            f"pass --ignore or --use for the others among {format_list(names)}."
        )
    name = quote_value(names[0])
    logger.info(f"{reader.name}: using column {name} as the --split. Pass --ignore {name} or --use {name} otherwise.")
    return names[0]


def _has_split_labels(sample: InferenceSample, column_index: int) -> bool:
    """Return whether the non-empty sampled values of a column are split labels, with training and held-out rows."""
    column = sample.reader.columns[column_index]
    if sample.reader.is_sparse or column.is_opaque or column.kind in (ColumnKind.NUMERIC, ColumnKind.DATE):
        return False
    codes: set[int | None] = set()
    for batch in sample.batches:
        cells = batch.get_text_column(column_index)
        first_cell = cells[0] if len(cells) else None
        if first_cell and not is_split_label(str(first_cell)):
            return False
        labels = cells.drop_nulls().unique().cast(pl.String).str.strip_chars().str.to_lowercase()
        codes.update(_CODE_BY_LABEL.get(label) for label in labels if label)
        if None in codes:
            return False
    return TRAIN_CODE in codes and not codes.isdisjoint({TEST_CODE, VALIDATION_CODE})
