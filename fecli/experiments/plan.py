"""The plan of an experiment, and its unit of work: evaluating every configuration on one train/test split."""

import time
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from fecli.core.arrays import Floats, Ints, sample_indices
from fecli.data.dataset import Dataset, Split
from fecli.errors import MethodError
from fecli.metrics.pooled_r2 import compute_split_scores
from fecli.metrics.predictions import LabeledPredictions, compute_confusion_counts
from fecli.pipeline.config import PipelineConfig
from fecli.pipeline.split_runner import SplitRunner
from fecli.run_config import RunConfig
from fecli.splitting.splitter import Splitter

_MAX_PLOTTED_ROWS = 20_000
_FIT_OVERHEAD_SECONDS = 1e-3
_FIT_SECONDS_PER_VALUE = 1e-7
_LIBRARY_COST_FACTOR = 10
"""The assumed cost of a configuration that calls LightGBM or scikit-learn, relative to one that needs only NumPy."""

type SplitTask = tuple[int, int]
"""(dataset index, run index)."""


@dataclass(frozen=True, eq=False)
class ExperimentPlan:
    """The pipeline configurations to evaluate, how to split each dataset, and what to measure."""

    configs: tuple[PipelineConfig, ...]
    run_config: RunConfig
    splitter: Splitter
    should_record_timings: bool = False
    first_test_run_indices: Ints | None = None
    """Set to request a confusion matrix: by `Split.test_row_ids`, the one run in which a row is counted, or -1."""
    r2_denominators: Mapping[str, float] = field(default_factory=dict)
    """For each dataset whose R² is of the pooled predictions, by name: its `compute_pooled_r2_denominator`."""

    @property
    def measurement_names(self) -> list[str]:
        """The names of the values that are recorded for each pipeline configuration and train/test split.

        They are "rows" and "features" (the training set's size), the metric names, "alpha_chosen" (the size of the
        shift that separated the classes before feature extraction) and, if timing is enabled, "seconds".
        """
        names = ["rows", "features", *self.run_config.reported_metrics, "alpha_chosen"]
        return [*names, "seconds"] if self.should_record_timings else names


@dataclass(frozen=True, eq=False)
class SplitResult:
    """The results of all configurations on one train/test split."""

    config_measurements: list[dict[str, float]]
    """For each configuration, its values by the names in `ExperimentPlan.measurement_names`."""
    train_row_count: int
    test_row_count: int
    split_digest: str
    """A checksum of the test row indices. It starts with a letter, so that spreadsheets do not parse it as a number."""
    confusion_entries: Floats | None = None
    """The last configuration's sparse confusion matrix: rows of (true class, predicted class, weighted count)."""
    predicted_labels: Ints | None = None
    """For grouped or time-ordered data, the rows in `confusion_entries`: rows of (row index, predicted class)."""
    selected_feature_indices: list[int] | None = None
    """The features that `--fe select` kept. Recorded only together with a confusion matrix."""
    test_class_count: int = 0
    """The number of classes that have test rows."""
    predictions: LabeledPredictions | None = None
    """A sample of the predictions in the confusion matrix, for plots. Trials files do not store it."""


def estimate_split_seconds(dataset: Dataset, configs: Iterable[PipelineConfig]) -> float:
    """Estimate the time to evaluate `configs` on one split of `dataset`, to an order of magnitude.

    The estimate depends on sizes only. It decides whether worker processes are worth starting, and affects no result.
    """
    uses_library = [any(method.required_module for method in config.methods) for config in configs]
    relative_cost = sum(_LIBRARY_COST_FACTOR if is_slow else 1 for is_slow in uses_library)
    return float(relative_cost * (_FIT_OVERHEAD_SECONDS + _FIT_SECONDS_PER_VALUE * dataset.values.size))


def compute_split_digest(split: Split) -> str:
    """Return the checksum of the test rows of `split` that trials files store."""
    return f"s{zlib.crc32(split.test_indices.astype(np.int64).data):08x}"


def run_split_task(dataset: Dataset, plan: ExperimentPlan, run_index: int) -> SplitResult:
    """Fit and score every configuration of `plan` on train/test split number `run_index` of `dataset`."""
    split = plan.splitter.split_dataset(dataset, run_index)
    runner = SplitRunner.from_split(dataset, split, plan.run_config, run_index)
    r2_denominator = plan.r2_denominators.get(dataset.name)
    measurement_cache: dict[object, dict[str, float]] = {}
    config_measurements = []
    for config in plan.configs:
        cache_key = runner.get_sample_key(config), config.feature_method, config.alpha, config.learner
        if cache_key not in measurement_cache:  # At size 100%, all samplers give the same rows.
            if plan.should_record_timings:  # Time all of this configuration's fitting, but not its sampling.
                runner.clear_cached_trainer()
                runner.get_trainer(config)
            start_time = time.perf_counter()
            try:
                trial = runner.evaluate_config(config)
            except MethodError as error:
                raise MethodError(
                    f"{error} That was in run {run_index} of {dataset.name}, with {config.cli_flags}"
                ) from error.__cause__
            measurement_cache[cache_key] = {
                "seconds": time.perf_counter() - start_time,
                "rows": trial.train_row_count,
                "features": trial.model.output_feature_count,
                "alpha_chosen": trial.alpha,
                **compute_split_scores(trial.predictions, plan.run_config.reported_metrics, r2_denominator),
            }
        config_measurements.append(measurement_cache[cache_key])
    predictions = trial.predictions
    result = SplitResult(
        config_measurements,
        train_row_count=len(split.train_indices) if split.train_counts is None else int(split.train_counts.sum()),
        test_row_count=len(split.test_indices),
        split_digest=compute_split_digest(split),
        test_class_count=predictions.present_class_count,
    )
    if plan.first_test_run_indices is None:
        return result
    counted_rows = np.flatnonzero(plan.first_test_run_indices[split.test_row_ids] == run_index)
    if not predictions.is_regression and (dataset.groups is not None or dataset.times is not None):
        result = replace(
            result, predicted_labels=np.column_stack([split.test_indices, predictions.y_pred])[counted_rows]
        )
    selection = trial.model.selected_features
    return replace(
        result,
        confusion_entries=compute_confusion_counts(predictions.take_rows(counted_rows)),
        selected_feature_indices=None if selection is None else selection.selected_indices,
        predictions=predictions.take_rows(counted_rows[sample_indices(len(counted_rows), _MAX_PLOTTED_ROWS)]),
    )
