"""An experiment (configurations × datasets × runs), its results, and the summary records built from them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fecli.core.arrays import Floats, compute_slices_from_lengths
from fecli.data.dataset import Dataset
from fecli.errors import DataError
from fecli.experiments.plan import ExperimentPlan, SplitResult, SplitTask
from fecli.experiments.statistics import ResamplingCorrection
from fecli.metrics.rounding import compute_typical_magnitude, round_score
from fecli.metrics.scores import DEFAULT_CLASSIFICATION_METRICS, METRICS, Metric, get_scored_positive_label
from fecli.options.parsers import to_int_if_integral
from fecli.pipeline.lineage import merge_lineage_into_columns
from fecli.run_config import RunConfig

type ResultRecord = dict[str, Any]
"""One row of CSV or JSON output, by column name."""

_SCORE_DECIMALS = 14


def build_config_record(
    dataset: Dataset, method_columns: dict[str, str | float], sample_fraction: float
) -> ResultRecord:
    """Build the result columns that identify `dataset` and a pipeline: its method names and training sample size.

    `method_columns` has the keys sampler, fe (feature extractor), alpha (size of the shift that separates the classes)
    and classifier. `sample_fraction` (0 to 1) is the fraction of training rows used. If `dataset` was written by an
    earlier fecli command, the sampling or extraction that it applied is included.
    """
    return {"dataset": dataset.name, **merge_lineage_into_columns(dataset.lineage, method_columns, sample_fraction)}


def build_score_record(measurements: dict[str, Floats], seed: int) -> ResultRecord:
    """Build the result columns that summarize one pipeline: split count, mean training set size, accuracy and `seed`.

    `measurements` maps "rows" (training row count), "features" (feature count) and each metric name to an array with
    one value per train/test split. The accuracy columns are None for regression.
    """
    is_classification = "accuracy" in measurements
    return {
        "runs": len(measurements["rows"]),
        "rows": to_int_if_integral(round(float(measurements["rows"].mean()), 4)),
        "features": to_int_if_integral(round(float(measurements["features"].mean()), 4)),
        "accuracy": compute_score_mean(measurements["accuracy"]) if is_classification else None,
        "accuracy_sd": _compute_score_std(measurements["accuracy"]) if is_classification else None,
        "balanced_accuracy": compute_score_mean(measurements["balanced_accuracy"]) if is_classification else None,
        "seed": seed,
    }


def build_trailing_fields(dataset: Dataset, measurements: dict[str, Floats], run_config: RunConfig) -> ResultRecord:
    """Build the last columns of a result row: target name, split strategy, additional metrics and positive class label.

    `measurements` maps each metric name to one score per train/test split. Each metric in `run_config` other than
    accuracy and balanced accuracy gets a column with its mean. The ranking metric also gets its standard deviation,
    unless it is accuracy.
    """
    record: ResultRecord = {"target": dataset.schema.target_name, "split": dataset.split_strategy}
    for name in dict.fromkeys([run_config.metric, *run_config.reported_metrics]):
        if name not in DEFAULT_CLASSIFICATION_METRICS:
            record[name] = compute_score_mean(_drop_unscored_splits(measurements[name], dataset, name))
        if name == run_config.metric and name != "accuracy":
            record[f"{name}_sd"] = _compute_score_std(_drop_unscored_splits(measurements[name], dataset, name))
    if positive_label := get_scored_positive_label(run_config.reported_metrics, dataset.schema):
        record["positive"] = positive_label
    return record


def _drop_unscored_splits(scores: Floats, dataset: Dataset, metric_name: str) -> Floats:
    """Return `scores` without the train/test splits (axis 0) that have a NaN score because the test set lacked a class.

    Raise DataError, naming `dataset` and `metric_name`, if no split remains.
    """
    is_scored = ~np.isnan(scores.reshape(len(scores), -1)).any(axis=1)
    if not is_scored.any():
        requirement = "target variance" if dataset.schema.is_regression else "classes"
        raise DataError(
            f"No test set of {dataset.name} has the {requirement} that --metric {metric_name} needs. "
            "Use more test rows."
        )
    return scores[is_scored]


def compute_score_mean(scores: Floats) -> float:
    """Return the mean of the scores that are not NaN, rounded to remove floating-point noise."""
    return round_score(float(scores[~np.isnan(scores)].mean()), _SCORE_DECIMALS, compute_typical_magnitude(scores))


def _compute_score_std(scores: Floats) -> float:
    """Return the rounded sample standard deviation of `scores`, or 0 for a single score."""
    if len(scores) < 2:
        return 0.0
    return round_score(float(scores.std(ddof=1)), _SCORE_DECIMALS, compute_typical_magnitude(scores))


@dataclass(frozen=True, eq=False)
class Experiment:
    """A plan, and the datasets to run it on. A "run" is one train/test split of one dataset."""

    datasets: Sequence[Dataset]
    plan: ExperimentPlan
    run_counts: Sequence[int]
    """The number of runs of each dataset."""
    notes: Sequence[str] = ()
    """Caveats to show with the scores."""
    gate_invalid_reason: str | None = None
    """If set, why the scores cannot pass a quality gate (`--min`, `--max`)."""

    @cached_property
    def tasks(self) -> list[SplitTask]:
        """Every (dataset index, train/test split index) pair to evaluate, in execution order."""
        return [(index, run_index) for index, count in enumerate(self.run_counts) for run_index in range(count)]

    @cached_property
    def dataset_digests(self) -> list[str]:
        """The content hash of each dataset, which lets saved scores be matched to their data."""
        return [dataset.compute_digest() for dataset in self.datasets]

    @cached_property
    def _method_columns(self) -> list[dict[str, str | float]]:
        """For each pipeline configuration, a dict of its sampler, fe (feature extractor), alpha and classifier.

        The keys are result column names. Alpha is the size of the shift that separates the classes before extraction.
        """
        return [config.result_columns for config in self.plan.configs]

    def get_config_record(self, dataset_index: int, config_index: int, train_row_count: int) -> ResultRecord:
        """Return the output columns that identify one dataset and one pipeline configuration.

        A sample size given in rows is divided by `train_row_count`, so that the `size` column is always a fraction.
        """
        size = self.plan.configs[config_index].sample_size
        fraction = size.fraction if size.row_count is None else round(size.row_count / train_row_count, 10)
        return build_config_record(self.datasets[dataset_index], self._method_columns[config_index], fraction)


@dataclass(frozen=True, eq=False)
class ExperimentResults:
    """The results of every run of an experiment, with summaries over the runs."""

    experiment: Experiment
    split_results: list[SplitResult]
    """In the order of `experiment.tasks`."""

    @property
    def metric_name(self) -> str:
        """The name of the metric by which configurations are ranked, such as "accuracy"."""
        return self.experiment.plan.run_config.metric

    @property
    def primary_metric(self) -> Metric:
        """The metric by which configurations are ranked."""
        return METRICS[self.metric_name]

    def get_split_results(self, dataset_index: int) -> list[SplitResult]:
        """Return the scores and row counts of each train/test split of one dataset, in split order."""
        return self.split_results[compute_slices_from_lengths(self.experiment.run_counts)[dataset_index]]

    def get_measurement_matrix(self, dataset_index: int, name: str) -> Floats:
        """Return the measurement `name` on one dataset, with shape (train/test split count, configuration count).

        `name` is a metric such as "accuracy", or a size such as "rows" (the training row count). A score is NaN if the
        split's test set lacks a class that the metric needs.
        """
        results = self.get_split_results(dataset_index)
        matrix = np.array([[values[name] for values in result.config_measurements] for result in results], float)
        class_counts = np.array([result.test_class_count for result in results])
        return METRICS[name].mask_incomplete_scores(matrix, class_counts) if name in METRICS else matrix

    def compute_signed_scores(self, dataset_index: int) -> Floats:
        """Return one dataset's scores on the ranking metric, negated if it is a loss, so that higher is better.

        The shape is (split_count, config_count), without the train/test splits that have a NaN score.
        """
        scores = self.get_measurement_matrix(dataset_index, self.metric_name)
        dataset = self.experiment.datasets[dataset_index]
        return self.primary_metric.direction * _drop_unscored_splits(scores, dataset, self.metric_name)

    def find_best_record(self, records: Iterable[ResultRecord]) -> ResultRecord:
        """Return the summary record with the best value of the primary metric."""
        return max(records, key=lambda record: self.primary_metric.to_higher_is_better(record[self.metric_name]))

    def compute_resampling_correction(self, dataset_index: int) -> ResamplingCorrection | None:
        """Return the parameters of the corrected resampled t-test for one dataset's overlapping train/test splits.

        Splits with a NaN score are excluded. Return None if there are fewer than two distinct test sets.
        """
        is_scored = ~np.isnan(self.get_measurement_matrix(dataset_index, self.metric_name)).any(axis=1)
        results = self.get_split_results(dataset_index)
        split_sizes = np.array([[result.train_row_count, result.test_row_count] for result in results], float)
        split_kind = self.experiment.datasets[dataset_index].split_strategy
        return ResamplingCorrection.from_split_sizes(split_kind, *split_sizes[is_scored].T)

    @cached_property
    def records_by_dataset(self) -> list[list[ResultRecord]]:
        """The output rows, indexed by [dataset][configuration], with scores averaged over the train/test splits."""
        return [self._build_summary_records(index) for index in range(len(self.experiment.datasets))]

    @property
    def summary_records(self) -> list[ResultRecord]:
        """One output row per dataset and configuration, with scores averaged over the train/test splits."""
        return [record for records in self.records_by_dataset for record in records]

    def _build_summary_records(self, dataset_index: int) -> list[ResultRecord]:
        """Build one result row per pipeline, with its scores averaged over one dataset's train/test splits."""
        plan = self.experiment.plan
        run_config = plan.run_config
        matrices = {name: self.get_measurement_matrix(dataset_index, name) for name in plan.measurement_names}
        has_auto_alpha = any(config.alpha == "auto" for config in plan.configs)
        train_row_count = self.get_split_results(dataset_index)[0].train_row_count
        records = []
        for config_index in range(len(plan.configs)):
            measurements = {name: matrix[:, config_index] for name, matrix in matrices.items()}
            record = self.experiment.get_config_record(dataset_index, config_index, train_row_count)
            record |= build_score_record(measurements, run_config.seed)
            if has_auto_alpha:
                record["alpha_chosen"] = to_int_if_integral(round(float(measurements["alpha_chosen"].mean()), 6))
            if run_config.feature_noise or run_config.label_noise:
                record |= {"noise": run_config.feature_noise, "label_noise": run_config.label_noise}
            if plan.should_record_timings:
                record["seconds"] = round(float(measurements["seconds"].mean()), 6)
            record |= build_trailing_fields(self.experiment.datasets[dataset_index], measurements, run_config)
            records.append(record)
        if frequencies := self.selection_frequencies:
            records[-1]["kept"] = ", ".join(f"{name} {frequency:.0%}" for name, frequency in frequencies.items())
        return records

    @cached_property
    def selection_frequencies(self) -> dict[str, float]:
        """A map from column name to the fraction (0 to 1) of train/test splits in which feature selection kept it.

        It is sorted in descending order, omits columns that were never kept, and assumes a single dataset.
        """
        features = self.experiment.datasets[0].schema.features
        counts: Counter[str] = Counter()
        for result in self.split_results:
            names = (features[index].selection_name for index in result.selected_feature_indices or ())
            counts.update(dict.fromkeys(names, 1))
        return {name: count / len(self.split_results) for name, count in counts.most_common()}

    def concatenate_confusion_entries(self) -> Floats:
        """Return the confusion matrix entries of all train/test splits, as (true class, predicted class, count) rows.

        Counts are not summed, so a pair of classes may occur in several rows.
        """
        return np.concatenate(
            [result.confusion_entries for result in self.split_results if result.confusion_entries is not None]
        )
