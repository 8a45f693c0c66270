"""Predict a stream of rows one batch at a time, and accumulate what is needed to score the predictions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from fecli.commands import inputs
from fecli.core.arrays import Floats, Ints
from fecli.core.hashing import compute_row_hashes
from fecli.core.sample_weights import are_row_counts
from fecli.data.dataset import UNLABELED, FeatureSchema
from fecli.data.table_schema import ColumnKind
from fecli.diagnostics.duplicates import compute_duplicate_groups
from fecli.messages import format_count
from fecli.metrics.confidence_intervals import (
    build_clusterings,
    compute_effective_sample_sizes,
    estimate_recall_sample_sizes,
)
from fecli.metrics.predictions import (
    LabeledPredictions,
    compute_confusion_counts,
    concatenate_predictions,
    scale_confusion_counts,
)
from fecli.metrics.scores import compute_metric_scores, get_scored_positive_label
from fecli.pipeline.fitted_pipeline import Prediction
from fecli.run_config import RunConfig
from fecli.tables.loading.batch_loader import FeatureBatch
from fecli.tables.loading.collector import collect_batches
from fecli.tables.loading.inference_loader import compute_time_ranks
from fecli.tables.loading.split_keys import encode_numeric_groups
from fecli.tables.table_reader import Cells, Column, IndexSequence
from fecli.tables.writers.batch_stream import BatchStream, decode_target
from fecli.tables.writers.output_table import OutputTable

BatchPredictFunction = Callable[[FeatureBatch], Prediction]


@dataclass(frozen=True, eq=False)
class EvaluationResult:
    """The scores of one model's predictions on the labeled test rows."""

    dataset_name: str
    metric_name: str
    scores: dict[str, float]
    confusion_counts: Floats
    """Shape (n, 3): the actual class, the predicted class and a weighted row count."""
    class_names: list[str]
    notes: list[str]
    positive_label: str | None
    """The class to which the metric refers, if it is a binary metric."""
    predictions: LabeledPredictions
    effective_sample_sizes: Floats | None = None
    """The equivalent number of independent rows of each class, if rows are grouped, weighted or ordered in time."""


@dataclass(frozen=True, eq=False)
class PredictionTable(OutputTable):
    """A table of predictions."""

    row_index_batches: list[IndexSequence] = field(default_factory=list)
    """The source row indices of each batch that has been yielded."""


class PredictionStream:
    """Produces the prediction table of a `BatchStream`, with a probability column per `probability_class_indices`.

    Rows are predicted while `output_table` is written, so call `compute_evaluation` after that.
    """

    def __init__(
        self,
        stream: BatchStream,
        schema: FeatureSchema,
        predict: BatchPredictFunction,
        probability_class_indices: Sequence[int],
        run_config: RunConfig,
    ) -> None:
        self._stream = stream
        self._schema = schema
        self._predict = predict
        self._probability_class_indices = probability_class_indices
        self._run_config = run_config
        self._row_count = self._labeled_count = 0
        self._is_weighted = False
        self._labeled_predictions: list[LabeledPredictions] = []
        constraints = schema.table_schema.split_constraints
        self._is_time_ordered = constraints.time_column is not None or constraints.is_blocked
        is_grouped = constraints.group_column is not None or constraints.group_duplicates
        self._needs_clusters = (is_grouped or self._is_time_ordered) and not schema.is_regression
        self._key_batches: list[FeatureBatch] = []
        """The scored rows without their features. `group_keys` has their row hashes if duplicates are grouped."""
        columns = self._build_columns()
        label_columns = [column for column in columns if column.name in ("actual", "predicted")]
        self.output_table = PredictionTable(
            stream.reader,
            columns,
            self._iter_frames,
            get_integer_columns=lambda: stream.get_integer_label_columns(label_columns),
        )

    def _build_columns(self) -> list[Column]:
        """Return the predictions table's columns: non-feature input columns, `actual`, `predicted` and `p_<class>`.

        `actual` and the probabilities are optional. An input column with one of those names gets the prefix `input_`.
        """
        classes = self._schema.classes
        kind = ColumnKind.NUMERIC if self._schema.is_regression else ColumnKind.CATEGORICAL
        result_columns = [
            *([Column("actual", kind)] if self._stream.target_column else []),
            Column("predicted", kind, None if self._schema.is_regression else classes),
            *(Column(f"p_{classes[index]}", ColumnKind.NUMERIC) for index in self._probability_class_indices),
        ]
        result_names = {column.name for column in result_columns}
        passthrough_columns = [
            replace(column, name=f"input_{column.name}") if column.name in result_names else column
            for column in self._stream.passthrough_columns
        ]
        return passthrough_columns + result_columns

    def _iter_frames(self) -> Iterator[list[Cells]]:
        """Predict each batch of rows, record the predictions for scoring, and yield the batch as a list of columns.

        The order is: non-feature input columns, the true target if present, the prediction, and any class
        probabilities.
        """
        for batch in self._stream.batches:
            prediction = self._predict(batch)
            self._record_predictions(batch, prediction)
            self.output_table.row_index_batches.append(batch.row_indices)
            columns = list(batch.passthrough_cells)
            if self._stream.target_column:
                columns.append(decode_target(batch.y, self._stream.classes))
            y_pred = prediction.y_pred
            columns.append(
                pl.Series(y_pred).fill_nan(None)
                if self._schema.is_regression
                else decode_target(y_pred, self._schema.classes)
            )
            if prediction.probabilities is not None:
                columns += [
                    pl.Series(prediction.probabilities[:, index]).fill_nan(None)
                    for index in self._probability_class_indices
                ]
            yield columns

    def _record_predictions(self, batch: FeatureBatch, prediction: Prediction) -> None:
        """Store the true and predicted targets of the labeled rows of `batch`, to be scored after the last batch.

        To bound memory, only confusion matrix counts are stored, unless scoring needs per-row data: class
        probabilities, sample weights, regression targets or correlated rows.
        """
        self._row_count += len(batch)
        self._labeled_count += int(np.count_nonzero(batch.labels != UNLABELED))
        self._is_weighted |= batch.weights is not None
        scored_offsets = np.flatnonzero(inputs.get_scored_row_mask(batch))
        if not len(scored_offsets):
            return
        y_proba = prediction.probabilities if self._run_config.needs_probabilities else None
        positive_index = self._schema.positive_index
        predictions = LabeledPredictions(batch.y, prediction.y_pred, y_proba, batch.weights, positive_index)
        predictions = predictions.take_rows(scored_offsets)
        if self._needs_clusters:
            self._record_cluster_keys(batch.filter_rows(inputs.get_scored_row_mask(batch)))
        elif y_proba is None and batch.weights is None and not self._schema.is_regression:
            y_true, y_pred, counts = compute_confusion_counts(predictions).T
            predictions = LabeledPredictions(y_true.astype(int), y_pred.astype(int), None, counts, positive_index)
        self._labeled_predictions.append(replace(predictions, weights=predictions.row_weights))

    def _record_cluster_keys(self, batch: FeatureBatch) -> None:
        """Store the group names, times and row hashes of `batch`, for cluster-robust confidence intervals."""
        groups_duplicates = self._schema.table_schema.split_constraints.group_duplicates
        row_hashes = compute_row_hashes(batch.values) if groups_duplicates else None
        self._key_batches.append(replace(batch, values=np.empty((0, 0)), passthrough_cells=(), group_keys=row_hashes))

    def _build_clusterings(self) -> Ints:
        """Return `build_clusterings` of the scored rows. They are grouped by name or, without names, as duplicates."""
        rows = collect_batches(self._key_batches, None)
        groups = None if rows.group_keys is None else compute_duplicate_groups(rows.group_keys)
        if rows.group_names is not None:
            groups = encode_numeric_groups(rows.group_names.rank("dense").cast(pl.Float64).to_numpy())
        times = compute_time_ranks(rows.time_keys, len(rows)) if self._is_time_ordered else None
        return build_clusterings(rows.labels, groups, times)

    def compute_evaluation(self, predictions: LabeledPredictions | None = None) -> EvaluationResult | None:
        """Score `predictions`, by default those made so far. Return None if no labeled row has a weight above 0."""
        if not self._labeled_predictions:
            return None
        is_clustered = self._needs_clusters and predictions is None
        predictions = predictions or concatenate_predictions(self._labeled_predictions)
        confusion_counts = compute_confusion_counts(predictions)
        row_counts = predictions.row_weights
        effective_sizes = None
        if self._is_weighted and not are_row_counts(row_counts):
            row_counts = np.ones(len(row_counts))
            confusion_counts = scale_confusion_counts(confusion_counts, len(row_counts))
            if not self._schema.is_regression:
                cluster_ids = np.arange(len(row_counts))
                effective_sizes = compute_effective_sample_sizes(cluster_ids, predictions.y_true, predictions.weights)
        if is_clustered and (effective_sizes is not None or (row_counts == 1).all()):
            effective_sizes = estimate_recall_sample_sizes(predictions, self._build_clusterings())
        return EvaluationResult(
            dataset_name=self._stream.reader.stem,
            metric_name=self._run_config.metric,
            scores=compute_metric_scores(predictions, self._run_config.reported_metrics),
            confusion_counts=confusion_counts,
            class_names=self._stream.classes,
            notes=[self._describe_scored_rows(predictions, row_counts)],
            positive_label=get_scored_positive_label(self._run_config.reported_metrics, self._schema),
            predictions=predictions,
            effective_sample_sizes=effective_sizes,
        )

    def _describe_scored_rows(self, predictions: LabeledPredictions, row_counts: Floats) -> str:
        """Return a note on how many rows were scored and are correct. Prediction i stands for `row_counts[i]` rows."""
        scored_count = int(row_counts.sum())
        if self._schema.is_regression:
            note = f"Scored on {format_count(scored_count, 'row')}."
        else:
            correct_count = int(row_counts[predictions.y_true == predictions.y_pred].sum())
            note = f"{correct_count:,} of {format_count(scored_count, 'labeled row')} are correct."
        if self._labeled_count < self._row_count:
            note += f" The other {self._row_count - self._labeled_count:,} have a missing target."
        return note
