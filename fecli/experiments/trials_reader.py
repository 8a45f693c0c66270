"""Read the scores in the trials files of one or more experiments, and pair them by dataset and run."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fecli.core.arrays import Floats
from fecli.errors import DataError
from fecli.experiments.statistics import ResamplingCorrection
from fecli.experiments.trials_writer import require_supported_trials_version
from fecli.io.result_serialization import unescape_formula
from fecli.messages import format_list, logger, quote_value
from fecli.metrics.scores import METRICS, validate_metric_name
from fecli.options.definitions import InputOptions
from fecli.tables.readers.format_detection import DataSource, open_table
from fecli.tables.table_reader import TableReader

GRID_FACTORS = ("sampler", "size", "fe", "alpha", "classifier")
"""The columns that identify a method, that is, a pipeline configuration."""
_PAIRING_COLUMNS = {
    "data_digest": "different data",
    "seed": "a different seed",
    "split": "a different kind of split",
    "train_rows": "different splits",
    "test_rows": "different splits",
    "split_digest": "different splits",
    "positive": "a different --positive",
}
"""The columns that must match among the trials of one run, and how to describe a mismatch."""
_DEFAULT_SPLIT_SIZES = {"train_rows": 4, "test_rows": 1, "test_classes": 0}
"""For files that lack these columns: an 80/20 split."""
_MAX_ROW_COUNT = 1e18
_DUPLICATE_SCORE_TOLERANCE = 1e-6

type _RowsByConfig = dict[tuple[str, ...], _TrialRow]
"""The trials of one run, by the `factor_levels` of their method."""


@dataclass(frozen=True, eq=False)
class Trials:
    """Paired scores: one metric for every method in every run of each dataset."""

    method_names: list[str]
    factor_levels: list[tuple[str, ...]]
    """For each method, its value of each of the `GRID_FACTORS`."""
    scores_by_dataset: dict[str, Floats]
    """Each has shape (run_count, method_count)."""
    resampling_corrections: dict[str, ResamplingCorrection | None]
    dataset_digests: dict[str, str]
    seed: str
    metric_name: str


@dataclass(frozen=True)
class _TrialRow:
    """One row of a trials file. pandas or a spreadsheet may have reformatted its numbers, such as 5 to 5.0 or 5,00."""

    reader: TableReader
    line_number: int
    cells: dict[str, str]
    numbers_by_text: dict[str, float | None]
    """The numeric value of each cell's text, or None if it is not a number."""

    def get_number(self, column: str, min_value: float, max_value: float) -> float:
        """Return the numeric value of `column`. Raise DataError if it is not a number or is out of range."""
        value = self.numbers_by_text[self.cells[column]]
        if value is None or value < min_value or value > max_value:
            raise self.reader.create_row_error(
                self.line_number, f"{quote_value(self.cells[column])} is not a valid value for {column}."
            )
        return value

    def get_score(self, metric_name: str) -> float:
        """Return the value of the column `metric_name`. Raise DataError if it is not a valid score for that metric."""
        return self.get_number(metric_name, METRICS[metric_name].min_score, METRICS[metric_name].max_score)

    def get_text(self, column: str) -> str:
        """Return the text of `column`, with numbers in a canonical format, or "" if it is absent or empty."""
        text = self.cells.get(column, "")
        value = self.numbers_by_text.get(text)
        if value is None:
            return unescape_formula(text)
        return "" if math.isnan(value) else f"{value:.10g}"

    @property
    def dataset_name(self) -> str:
        """The value of the `dataset` column, without the escaping that prevents spreadsheet formula injection."""
        return unescape_formula(self.cells["dataset"])

    @property
    def factor_levels(self) -> tuple[str, ...]:
        """The values of this row's sampler, size, fe, alpha and classifier columns, which identify its pipeline.

        `size` is the training sample size, `fe` the feature extractor, and `alpha` the size of the shift that separates
        the classes before extraction.
        """
        requested_rows = self.get_text("rows_asked")
        size = f"{requested_rows} rows" if requested_rows else f"{self.get_number('size', 0, 1) * 100:g}%"
        return tuple(size if factor == "size" else self.get_text(factor) for factor in GRID_FACTORS)

    @property
    def split_sizes(self) -> list[float]:
        """The sizes of this row's train/test split: [training row count, test row count, test class count]."""
        return [
            self.get_number(column, 0, _MAX_ROW_COUNT) if self.get_text(column) else default
            for column, default in _DEFAULT_SPLIT_SIZES.items()
        ]


def build_method_names(records: Sequence[Mapping[str, object]], factors: Sequence[str] = GRID_FACTORS) -> list[str]:
    """Return a short name, such as "50% pca", for each of `records`, which describe pipeline configurations.

    A name joins the record's values for those keys in `factors` (such as "size") that vary among the records.
    """
    varying_factors = [factor for factor in factors if len({str(record[factor]) for record in records}) > 1]
    return [
        " ".join(f"alpha={record[factor]}" if factor == "alpha" else str(record[factor]) for factor in varying_factors)
        for record in records
    ]


def read_trials(sources: Sequence[DataSource], metric_name: str | None) -> Trials:
    """Read files of per-split scores, and align them into one (split, configuration) score matrix per dataset.

    If `metric_name` is None, use the metric that all files were written with, or accuracy if they differ.
    """
    rows = [row for source in sources for row in _iter_trial_rows(source)]
    file_names = " and ".join(dict.fromkeys(row.reader.name for row in rows))
    if metric_name is None:
        stored_names = {row.get_text("metric") for row in rows}
        metric_name = stored_names.pop() if len(stored_names) == 1 and stored_names <= METRICS.keys() else "accuracy"
    metric_name = validate_metric_name(metric_name)
    runs_by_dataset: dict[str, dict[str, _RowsByConfig]] = {}
    for row in rows:
        run = runs_by_dataset.setdefault(row.dataset_name, {}).setdefault(row.get_text("run"), {})
        _add_trial(run, row, metric_name)
    methods = list(dict.fromkeys(row.factor_levels for row in rows))
    if len(methods) < 2:
        raise DataError(f"{file_names} has fewer than two methods, so there is nothing to compare.")

    scores_by_dataset = {}
    corrections = {}
    digests = {}
    for name, runs_by_index in runs_by_dataset.items():
        runs = list(runs_by_index.values())
        if any(len(run) < len(methods) for run in runs):
            raise DataError(f"{file_names} lacks runs of {name} for some methods, so the trials cannot be paired.")
        scores: Floats = np.array([[run[method].get_score(metric_name) for method in methods] for run in runs])
        train_sizes, test_sizes, class_counts = np.array([run[methods[0]].split_sizes for run in runs]).T
        scores = METRICS[metric_name].mask_incomplete_scores(scores, class_counts)
        is_scored = ~np.isnan(scores).any(axis=1)  # A test set may lack a class that the metric needs.
        if not is_scored.any():
            raise DataError(f"{file_names} has no {metric_name} for {name}.")
        scores_by_dataset[name] = scores[is_scored]
        corrections[name] = ResamplingCorrection.from_split_sizes(
            runs[0][methods[0]].get_text("split"), train_sizes[is_scored], test_sizes[is_scored]
        )
        digests[name] = next(iter(runs[0].values())).cells.get("data_digest", "")
    method_names = build_method_names([dict(zip(GRID_FACTORS, method, strict=True)) for method in methods])
    return Trials(
        method_names, methods, scores_by_dataset, corrections, digests, rows[-1].get_text("seed"), metric_name
    )


def _iter_trial_rows(source: DataSource) -> Iterator[_TrialRow]:
    """Yield the rows of a trials file (one per configuration and train/test split), and warn if it is incomplete."""
    reader = open_table(source, InputOptions(), single_pass=True)
    names = [column.name.lower() for column in reader.columns]
    if missing_names := [name for name in ("dataset", *GRID_FACTORS, "run") if name not in names]:
        raise DataError(
            f"{reader.name} is not a trials file: it lacks {format_list(missing_names)}. See `fecli sweep --trials`."
        )
    row_count = 0
    for batch in reader.iter_batches(range(len(names))):
        columns = [reader.strip_cells(batch.get_text_column(index)).fill_null("") for index in range(len(names))]
        texts = pl.concat(columns).unique()
        numbers_by_text = dict(zip(texts, reader.number_parser.parse_numbers(texts), strict=True))
        for line_number, cells in zip(batch.line_numbers, zip(*columns, strict=True), strict=True):
            row = _TrialRow(reader, line_number, dict(zip(names, cells, strict=True)), numbers_by_text)
            require_supported_trials_version(reader.name, row.get_text("trials_version"))
            row_count += 1
            yield row
    expected_count = row.get_text("study_rows")
    if expected_count.isdecimal() and row_count < int(expected_count):
        logger.warning(f"{reader.name} has {row_count:,} of its sweep's {int(expected_count):,} rows; see --resume.")


def _add_trial(rows_by_config: _RowsByConfig, row: _TrialRow, metric_name: str) -> None:
    """Store `row`, one line of a per-split scores file, in `rows_by_config` under its pipeline configuration.

    `rows_by_config` holds the rows read so far for the same train/test split. Raise DataError if `row` has no column
    `metric_name`, or used other data, another seed or another split than those rows. A second row for a configuration
    is ignored if it is from another file and has the same score, and is an error otherwise.
    """
    if metric_name not in row.cells:
        raise DataError(f"{row.reader.name} has no column {metric_name}. Run the sweep with --metric {metric_name}.")
    location = f"{row.reader.name}, line {row.line_number}: run {row.get_text('run')} of {row.dataset_name}"
    first_row = next(iter(rows_by_config.values()), row)
    for column, mismatch in _PAIRING_COLUMNS.items():
        if row.get_text(column) and first_row.get_text(column) not in ("", row.get_text(column)):
            raise DataError(
                f"{location} used {mismatch} than {first_row.reader.name}, line {first_row.line_number} ({column} "
                "differs), so the two cannot be paired. Run the sweeps with the same data, seed and splits."
            )
    stored_row = rows_by_config.setdefault(row.factor_levels, row)
    if stored_row is row:
        return
    score = row.get_score(metric_name)
    tolerance = _DUPLICATE_SCORE_TOLERANCE * (1 if METRICS[metric_name].is_fraction else score)
    if stored_row.reader is row.reader or abs(stored_row.get_score(metric_name) - score) > tolerance:
        raise DataError(f"{location} occurs twice for one method, so the trials cannot be paired.")
