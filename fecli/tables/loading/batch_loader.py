"""The loader that converts batches of cells to features, targets, weights and split keys.

Training, test and inference data all go through it. It holds one batch at a time and never needs the row count.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from fecli.core.arrays import Bools, Floats, Ints, Matrix
from fecli.core.hashing import HashArray, compute_row_hashes
from fecli.data.dataset import UNLABELED, TextColumns, take_text_rows
from fecli.messages import quote_value
from fecli.runtime import limits
from fecli.tables.loading.converter import FeatureConverter
from fecli.tables.loading.split_keys import GroupNameReader, SplitKeyReader
from fecli.tables.parsing.number_parser import find_invalid_number_indices
from fecli.tables.schema.inference_sample import InferenceSample
from fecli.tables.schema.split_column import FIRST_FOLD_CODE, INVALID_CODE, TEST_CODE, encode_split_values
from fecli.tables.table_reader import SPLIT_COLUMN, SPLIT_VALUES, CellBatch, Cells, IndexSequence, take_indices


@dataclass(frozen=True, eq=False)
class FeatureBatch:
    """Some rows of a table in numeric form. A field is None or empty if the loader did not read it."""

    row_indices: IndexSequence
    """The index of each row in the table."""
    values: Matrix
    """Shape (row_count, feature_count)."""
    labels: Ints
    """Class indices, or UNLABELED. For regression, they only tell which rows have a target."""
    regression_targets: Floats | None = None
    weights: Floats | None = None
    split_codes: Ints | None = None
    """The values of the split column, as `encode_split_values` returns them."""
    group_keys: Any = None
    """The input of `SplitKeyReader.compute_groups`."""
    time_keys: Sequence[Any] = ()
    """The input of `SplitKeyReader.compute_times`."""
    group_names: pl.Series | None = None
    """Normalized group names, which are comparable between files."""
    passthrough_cells: Sequence[Cells] = ()
    typed_target_cells: Cells | None = None
    """The target column as a typed format, such as Parquet, stores it."""
    row_hashes: HashArray | None = None
    """A hash of each row's features and target."""
    texts: TextColumns = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def y(self) -> Any:
        """The target: class indices, or numbers for regression."""
        return self.labels if self.regression_targets is None else self.regression_targets

    @property
    def test_mask(self) -> Bools | None:
        """True where the split column says test, or None without a split column or if it has fold numbers."""
        if self.split_codes is None or (self.split_codes >= FIRST_FOLD_CODE).any():
            return None
        return np.asarray(self.split_codes == TEST_CODE)

    def filter_rows(self, row_mask: Bools) -> FeatureBatch:
        """Return the rows where `row_mask` is true."""
        if row_mask.all():
            return self
        row_offsets = np.flatnonzero(row_mask)

        def take_rows(column: Any) -> Any:
            if column is None:
                return None
            return column.gather(row_offsets) if isinstance(column, pl.Series) else column.take(row_offsets)

        return FeatureBatch(
            row_indices=take_indices(self.row_indices, row_offsets),
            values=self.values[row_offsets],
            labels=self.labels[row_offsets],
            regression_targets=take_rows(self.regression_targets),
            weights=take_rows(self.weights),
            split_codes=take_rows(self.split_codes),
            group_keys=take_rows(self.group_keys),
            time_keys=list(map(take_rows, self.time_keys)),
            group_names=take_rows(self.group_names),
            passthrough_cells=list(map(take_rows, self.passthrough_cells)),
            typed_target_cells=take_rows(self.typed_target_cells),
            row_hashes=take_rows(self.row_hashes),
            texts=take_text_rows(self.texts, row_offsets),
        )


@dataclass(frozen=True, eq=False)
class BatchLoader:
    """Converts each `CellBatch` of a table to a `FeatureBatch`. The fields select the columns to read.

    Every `*_index` is a column index, and None skips that column.
    """

    converter: FeatureConverter
    inference_sample: InferenceSample | None = None
    """If it has all rows of the table, a full pass uses its cells and does not read the file again."""
    target_index: int | None = None
    is_regression: bool = False
    encode_classes: Callable[[pl.Series], Ints] | None = None
    """Maps target cells to `FeatureBatch.labels`. Classification needs it."""
    reads_weights: bool = False
    weight_index: int | None = None
    """Without it, `reads_weights` takes the weights that the file format stores, as ARFF does."""
    split_index: int | None = None
    split_key_reader: SplitKeyReader | None = None
    group_name_reader: GroupNameReader | None = None
    passthrough_indices: Sequence[int] = ()
    typed_target_index: int | None = None
    computes_row_hashes: bool = False

    @property
    def column_indices(self) -> list[int]:
        """The sorted indices of all table columns that this loader reads: features, target, weights and any others."""
        column_indices = {
            *self.converter.column_indices,
            *self.passthrough_indices,
            *(self.split_key_reader.column_indices if self.split_key_reader else ()),
            self.group_name_reader.column_index if self.group_name_reader else None,
            self.target_index,
            self.weight_index,
            self.split_index,
            self.typed_target_index,
        }
        return sorted(index for index in column_indices if index is not None)

    def iter_batches(self, row_mask: Bools | None = None) -> Iterator[FeatureBatch]:
        """Read all rows, or those where `row_mask` is True, and yield batches of numeric features and targets."""
        return map(self.convert_batch, self.iter_cell_batches(row_mask))

    def iter_cell_batches(self, row_mask: Bools | None = None) -> Iterable[CellBatch]:
        """Read all rows, or those where `row_mask` is True, as batches of raw values that are not yet encoded."""
        if row_mask is None and self.inference_sample is not None and self.inference_sample.has_all_rows:
            return self.inference_sample.batches
        text_indices = {self.group_name_reader.column_index} if self.group_name_reader else set()
        float_indices = self.converter.float_column_indices - text_indices
        return self.converter.reader.iter_batches(self.column_indices, row_mask, float_indices)

    def convert_batch(self, batch: CellBatch) -> FeatureBatch:
        """Convert a batch of raw cells to a numeric feature matrix with its targets, weights and train/test flags.

        An invalid target, train/test or weight value raises RowError.
        """
        values, texts = self.converter.convert_batch(batch)
        regression_targets = self._parse_regression_targets(batch) if self.is_regression else None
        strip_cells = self.converter.reader.strip_cells
        typed_index = self.typed_target_index
        rows = FeatureBatch(
            row_indices=batch.row_indices,
            values=values,
            texts=texts,
            labels=self._encode_labels(batch, regression_targets),
            regression_targets=regression_targets,
            split_codes=None if self.split_index is None else self._parse_split_codes(batch, self.split_index),
            weights=self._parse_weights(batch) if self.reads_weights else None,
            group_keys=self.split_key_reader.read_group_keys(batch) if self.split_key_reader else None,
            time_keys=self.split_key_reader.read_time_keys(batch) if self.split_key_reader else (),
            group_names=self.group_name_reader.read_names(batch) if self.group_name_reader else None,
            passthrough_cells=[strip_cells(batch.get_typed_column(index)) for index in self.passthrough_indices],
            typed_target_cells=None if typed_index is None else batch.get_typed_column(typed_index),
        )
        if not self.computes_row_hashes:
            return rows
        # The factor keeps the hash from being symmetric in the target and the first feature.
        target_hashes = 3 * compute_row_hashes(rows.y.astype(float)[:, np.newaxis])
        return replace(rows, row_hashes=compute_row_hashes(values) + target_hashes)

    def _encode_labels(self, batch: CellBatch, regression_targets: Floats | None) -> Ints:
        """Return each row's class index, 0 for a regression target, or UNLABELED if the target is missing."""
        if regression_targets is not None:
            return np.where(np.isnan(regression_targets), np.int16(UNLABELED), np.int16(0))
        if self.target_index is None or self.encode_classes is None:
            return np.full(len(batch), UNLABELED, np.int16)
        return self.encode_classes(batch.get_text_column(self.target_index))

    def _parse_regression_targets(self, batch: CellBatch) -> Floats:
        """Parse the target column as numbers, with NaN for missing values."""
        if self.target_index is None:
            return np.full(len(batch), np.nan)
        targets = batch.parse_numeric_columns([self.target_index], self.converter.number_parser.parse_numbers)
        if invalid_offsets := find_invalid_number_indices(targets).tolist():
            row_offset = invalid_offsets[0]
            cell = str(batch.get_text_column(self.target_index)[row_offset]).strip()
            raise self.converter.reader.create_invalid_number_error(
                batch.line_numbers[row_offset], self.target_index, cell, targets[row_offset]
            )
        return targets.to_numpy()

    def _parse_split_codes(self, batch: CellBatch, split_index: int) -> Ints:
        """Return the code of each value in `batch` of the split column at `split_index`, or raise RowError."""
        reader = self.converter.reader
        name = reader.columns[split_index].name
        cells = reader.strip_cells(batch.get_text_column(split_index))
        codes = encode_split_values(cells)
        expected = "train, test, validation, excluded or a fold number, as the --split column"
        if name == SPLIT_COLUMN:  # Writers declare the categories of this column, so it has no other spellings.
            codes = np.where(cells.is_in(SPLIT_VALUES).fill_null(False).to_numpy(), codes, INVALID_CODE)
            expected = "train, test or excluded"
        if (codes == INVALID_CODE).any():
            row_offset = int(codes.argmin())
            raise reader.create_row_error(
                batch.line_numbers[row_offset],
                f"{name} must be {expected}, not {quote_value(cells[row_offset] or '')}.",
            )
        return codes

    def _parse_weights(self, batch: CellBatch) -> Floats | None:
        """Return the sample weight of each row in `batch`, or None if the table is unweighted.

        Weights come from the weight column, or else from the file format (ARFF instance weights). A negative or
        non-numeric weight raises RowError.
        """
        weights = batch.weights
        if self.weight_index is not None:
            parse_numbers = self.converter.number_parser.parse_numbers
            weights = batch.parse_numeric_columns([self.weight_index], parse_numbers).to_numpy()
        if weights is None:
            return None
        is_valid = (weights >= 0) & (weights < limits.MAX_ABSOLUTE_VALUE)
        if is_valid.all():
            return weights
        row_offset = int(is_valid.argmin())
        cell = f"{weights[row_offset]:g}"
        if self.weight_index is not None:
            cell = str(batch.get_text_column(self.weight_index)[row_offset] or "")
        raise self.converter.reader.create_row_error(
            batch.line_numbers[row_offset], f"a weight must be a non-negative number, not {quote_value(cell)}."
        )
