"""The first pass over a training table, which validates the cells and learns the classes and categories."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fecli.core.arrays import Floats, Ints
from fecli.data.dataset import UNLABELED, Feature
from fecli.data.table_schema import ColumnRole, ColumnSchema, TableSchema, ValueFormat
from fecli.errors import DataError
from fecli.messages import logger, quote_value
from fecli.runtime import limits
from fecli.runtime.thread_pool import create_batch_slices
from fecli.splitting.quantile_bins import compute_quantile_bins, get_bin_names
from fecli.tables.loading.batch_loader import BatchLoader, FeatureBatch
from fecli.tables.loading.candidates import CandidateCollector, SamplingPlan
from fecli.tables.loading.collector import MatrixBuilder, collect_batches
from fecli.tables.loading.converter import FeatureConverter
from fecli.tables.loading.split_keys import SplitKeyReader
from fecli.tables.parsing.category_encoder import CategoryEncoder, ValueCounter, infer_categories
from fecli.tables.parsing.labels import get_label_sort_key
from fecli.tables.parsing.number_parser import LABEL_MISSING_MARKERS
from fecli.tables.readers.chunked_reader import ChunkedReader
from fecli.tables.schema.inference_sample import InferenceSample
from fecli.tables.schema.target_column import is_continuous_target
lazy from fecli.tables.loading.class_scan import ClassScan


class TableScanner:
    """Consumes one pass of a `BatchLoader` over all rows of a training table.

    Classes and categories are known only after the last row, so the scanned rows hold provisional `ValueCounter` IDs
    for them until the `finalize_*` methods are called. Feature values are kept only if `is_in_memory` is true.
    """

    def __init__(
        self,
        inference_sample: InferenceSample,
        table_schema: TableSchema,
        features: Sequence[Feature],
        is_in_memory: bool,
        reads_split_keys: bool,
    ) -> None:
        reader = self._reader = inference_sample.reader
        self.table_schema = table_schema
        self.is_in_memory = is_in_memory
        self._class_counter = ValueCounter(reader)
        self._converter = FeatureConverter(reader, table_schema, features, defers_errors=True)
        target_name = table_schema.get_column_name(ColumnRole.TARGET) or ""
        self.loader = BatchLoader(
            self._converter,
            inference_sample,
            target_index=reader.column_index_by_name.get(target_name),
            is_regression=table_schema.is_regression,
            encode_classes=lambda cells: self._class_counter.encode_and_count_values(cells).astype(np.int16),
            reads_weights=not table_schema.ignores_weights,
            weight_index=reader.column_index_by_name.get(table_schema.get_column_name(ColumnRole.WEIGHT) or ""),
            split_index=reader.column_index_by_name.get(table_schema.get_column_name(ColumnRole.SPLIT) or ""),
            split_key_reader=SplitKeyReader(reader, table_schema) if reads_split_keys else None,
        )
        self.missing_counts = np.zeros(len(features), np.int64)

    def scan_rows(self, class_scan: ClassScan | None, plan: SamplingPlan | None) -> Ints:
        """Read the table into `self.rows`, and return the indices of rows with a feature value that fails to parse.

        If there are any, the inferred column types may be wrong, and `self.rows` must not be used.
        The table is not read if `class_scan` has all that is needed. Otherwise the reader keeps the rows that `plan`
        may draw from a streamed table.
        """
        needs_only_classes = not self.is_in_memory and not self.loader.is_regression
        if class_scan and needs_only_classes and self.loader.column_indices == class_scan.column_indices:
            self._class_counter = class_scan.counter
            self._last_cell_batch = class_scan.last_batch
            row_count = len(class_scan.value_ids)
            self.rows = FeatureBatch(range(row_count), np.empty((row_count, 0)), class_scan.value_ids)
            return np.zeros(0, np.intp)
        matrix_builder = MatrixBuilder(self._reader.name, len(self._converter.features), self._reader.row_count)
        batches = self._iter_batches(None if self.is_in_memory or class_scan else plan)
        self.rows = collect_batches(batches, matrix_builder if self.is_in_memory else None)
        return np.concatenate([np.zeros(0, np.intp), *self._converter.invalid_rows_by_column.values()])

    def _iter_batches(self, plan: SamplingPlan | None) -> Iterator[FeatureBatch]:
        """Yield batches of encoded features and targets, adding each feature's NaNs to `self.missing_counts`.

        A batch whose sample weights are all 1 gets `weights=None`. The scan stops once there are too many classes.
        """
        collector = CandidateCollector(plan, self._reader) if plan and isinstance(self._reader, ChunkedReader) else None
        for cell_batch in self.loader.iter_cell_batches():
            self._last_cell_batch = cell_batch
            batch = self.loader.convert_batch(cell_batch)
            if collector:
                collector.add_rows(cell_batch, batch.labels)
            if isinstance(batch.values, np.ndarray) and np.isnan(batch.values.min(initial=0)):
                self.missing_counts += np.isnan(batch.values).sum(axis=0)
            is_weighted = batch.weights is not None and (batch.weights != 1).any()
            yield batch if is_weighted else replace(batch, weights=None)
            if self._has_too_many_classes:
                return
        if collector:
            collector.attach_to_reader()

    @property
    def _has_too_many_classes(self) -> bool:
        """Whether the scanned rows have more than `limits.MAX_CLASSES` distinct labels, not counting null."""
        return len(self._class_counter.counts) > limits.MAX_CLASSES + 1

    def contradicts_target_kind(self) -> bool:
        """Return whether all targets call for regression and the sampled ones for classes, or the reverse."""
        if not any(column.is_kind_provisional for column in self.table_schema.columns):
            return False
        if self.rows.regression_targets is not None:
            return not is_continuous_target(*np.unique(self.rows.regression_targets, return_counts=True))
        numbers = self._converter.number_parser.parse_numbers(self._class_counter.get_unique_values())
        return is_continuous_target(numbers.to_numpy(), self._class_counter.counts)

    def finalize_labels(self) -> tuple[tuple[str, ...], Ints]:
        """Return the class names and each row's class index.

        For regression, the classes are quantile bins of the target. Without a target, all rows have one class.
        """
        labels = self.rows.labels
        if self.loader.target_index is None or self.loader.is_regression:
            targets = self.rows.regression_targets
            strata = np.zeros_like(labels) if targets is None else compute_quantile_bins(targets)
            return get_bin_names(strata), strata
        target = next(self.table_schema.iter_columns_with_role(ColumnRole.TARGET))
        if self._has_too_many_classes:
            raise DataError(
                f"{self._reader.name}: column {quote_value(target.name)} has more than {limits.MAX_CLASSES:,} distinct "
                "values, which is the limit for classes. If it is not the target, see --target."
            )
        classes, codes = self._infer_category_codes(target, self._class_counter)
        marker_classes = [label for label in classes if label.lower() in LABEL_MISSING_MARKERS]
        if marker_classes and target.value_format != ValueFormat.EXACT:
            name = quote_value(target.name)
            marker = quote_value(marker_classes[0])
            raise self._reader.create_error_at_value(
                self.loader.target_index,
                marker_classes[0],
                f"the target {name} has the value {marker}. "
                f"Pass --missing {marker} if it marks a missing value, or --nominal {name} if it is a class.",
            )
        class_indices = np.nan_to_num(codes, nan=UNLABELED).astype(np.int16)
        for row_slice in create_batch_slices(len(labels), 1):
            labels[row_slice] = class_indices[labels[row_slice]]
        return classes, labels

    def finalize_features(self) -> list[Feature]:
        """Return the features with their category lists, which are known only after all rows have been read.

        The scan ordinal-encoded strings with temporary IDs. If the feature matrix is in memory, replace those IDs in
        place by indices into the sorted category lists.
        """
        features = list(self._converter.features)
        for index, value_counter in self._converter.value_counters.items():
            column = self.table_schema.columns_by_name[features[index].name]
            categories, codes = self._infer_category_codes(column, value_counter)
            features[index] = replace(features[index], categories=categories or None)
            self.missing_counts[index] = value_counter.counts[np.isnan(codes)].sum()
            if self.is_in_memory:
                self.rows.values[:, index] = codes[self.rows.values[:, index].astype(np.intp)]
        return features

    def _infer_category_codes(self, column: ColumnSchema, counter: ValueCounter) -> tuple[tuple[str, ...], Floats]:
        """Return (the column's sorted categories, a lookup array from raw string ID to category index).

        `counter` holds the column's distinct raw strings, each with an integer ID and a count. The array is NaN for the
        ID of a missing-value marker.
        """
        number_parser = self._converter.number_parser
        categories = self._infer_categories(column, counter.count_non_missing_values(number_parser))
        encoder = CategoryEncoder(categories, number_parser, counter)
        return categories, encoder.encode_value_ids(np.arange(len(counter.counts)))

    def _infer_categories(self, column: ColumnSchema, value_counts: Counter[str]) -> tuple[str, ...]:
        """Return the sorted categories of `column` from `value_counts`, its number of rows per raw string.

        Spellings that differ only in letter case (Yes, yes) raise an error in the target, and are merged in a feature
        unless both are common. They stay distinct if the file or the user declared the column as categorical.
        """
        reader = self._reader
        column_index = reader.column_index_by_name[column.name]
        if column.value_format == ValueFormat.EXACT:
            values = set(reader.columns[column_index].categories or value_counts)
            return tuple(sorted(values - self._converter.number_parser.text_missing_markers, key=get_label_sort_key))
        if reader.is_last_line_unterminated and column_index == len(reader.columns) - 1:
            self._reject_truncated_last_value(column_index, value_counts)
        categories, category_by_variant = infer_categories(
            value_counts, keeps_common_variants=column.role != ColumnRole.TARGET
        )
        if not category_by_variant:
            return categories
        variant, category = next(iter(category_by_variant.items()))
        name = quote_value(column.name)
        hint = f"pass --nominal {name} if they are different values."
        if column.role == ColumnRole.TARGET:
            problem = f"column {name} has {quote_value(variant)} here and {quote_value(category)} elsewhere."
            raise reader.create_error_at_value(column_index, variant, f"{problem} Use one spelling, or {hint}")
        others = f" (and {len(category_by_variant) - 1:,} more variants)" if len(category_by_variant) > 1 else ""
        logger.info(
            f"{reader.name}: in column {name}, {quote_value(variant)} is read as {quote_value(category)}{others}; "
            f"{hint}"
        )
        return categories

    def _reject_truncated_last_value(self, column_index: int, value_counts: Counter[str]) -> None:
        """Raise RowError if the file seems truncated: its last value occurs once and is a prefix of a repeated value.

        An example is "seto" after many "setosa". `value_counts` has the number of rows per string in the last column,
        at `column_index`.
        """
        last_value = self._reader.strip_cells(self._last_cell_batch.get_text_column(column_index))[-1]
        if value_counts.get(last_value) != 1:
            return
        for value, count in value_counts.items():
            if count > 1 and value.startswith(last_value):
                raise self._reader.create_row_error(
                    self._last_cell_batch.line_numbers[-1],
                    f"the file ends in {quote_value(last_value)}, which looks like a truncated {quote_value(value)}. "
                    "If the row is complete, end it with a line break.",
                )
