"""Report possible target leakage. A leaking column stays a feature, but no gate passes until --use confirms it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fecli.data.dataset import Dataset, Split
from fecli.diagnostics.target_leakage import LeakingColumns, find_target_leakage
from fecli.messages import format_list, logger
from fecli.metrics.pooled_r2 import compute_pooled_r2_denominator, compute_split_scores
from fecli.metrics.scores import METRICS
from fecli.pipeline.config import PipelineConfig
from fecli.pipeline.split_runner import SplitRunner
from fecli.run_config import RunConfig
lazy from fecli.experiments.experiment import compute_score_mean


@dataclass(frozen=True)
class LeakageFinding(LeakingColumns):
    """Columns that predict the target almost perfectly, with the score that the other columns give."""

    metric: str = ""
    score_without_columns: float | None = None
    """The pipeline's score without those columns, or None if no split could be scored."""

    @property
    def message(self) -> str:
        """The warning that names the columns suspected of leaking the target, and gives any score without them."""
        names = format_list(self.column_names)
        finding = f"column {names} alone predicts"
        if len(self.column_names) > 1:
            finding = f"columns {names} {'together' if self.is_joint else 'each'} predict"
        message = f"Possible target leakage: {finding} the target."
        if self.score_without_columns is not None:
            metric = METRICS[self.metric]
            message += f" Without that, the {metric.display_name} is {metric.format_score(self.score_without_columns)}."
        return (
            f"{message} If a column is unknown at prediction time, remove it with --drop. "
            "Otherwise confirm it with --use, in the first command that reads it."
        )


def warn_about_target_leakage(leakage: LeakingColumns | None, table_name: str) -> None:
    """Log a warning that names the columns in `leakage`, unless it is None."""
    if leakage is not None:
        logger.warning(f"{table_name}: {LeakageFinding(leakage.column_names, leakage.is_joint).message}")


def detect_target_leakage(
    dataset: Dataset, config: PipelineConfig, run_config: RunConfig, splits: Iterable[Split]
) -> LeakageFinding | None:
    """Find features that predict the target almost perfectly, log a warning, and score the pipeline without them.

    Returns their names, and the mean test score without them of the pipeline `config` on the train/test `splits`.
    Returns None, without iterating `splits`, if no column leaks or --use confirms all that do.
    """
    return report_target_leakage(find_target_leakage(dataset), dataset, config, run_config, splits)


def report_target_leakage(
    leakage: LeakingColumns | None,
    dataset: Dataset,
    config: PipelineConfig,
    run_config: RunConfig,
    splits: Iterable[Split],
) -> LeakageFinding | None:
    """Do what `detect_target_leakage` does, for the `leakage` that has already been found in `dataset`."""
    if leakage is None:
        return None
    features = dataset.schema.features
    other_indices = [index for index, feature in enumerate(features) if feature.column_name not in leakage.column_names]
    score = None
    if 0 < len(other_indices) < len(features):
        score = _compute_mean_score(dataset.select_features(other_indices), config, run_config, splits)
    finding = LeakageFinding(leakage.column_names, leakage.is_joint, run_config.metric, score)
    logger.warning(f"{dataset.name}: {finding.message}")
    return finding


def _compute_mean_score(
    dataset: Dataset, config: PipelineConfig, run_config: RunConfig, splits: Iterable[Split]
) -> float | None:
    """Return the mean test score of `config` over the splits that can be scored, or None if none can."""
    metric = METRICS[run_config.metric]
    splits = list(splits)
    r2_denominator = compute_pooled_r2_denominator(dataset, splits)
    scores = []
    class_counts = []
    for index, split in enumerate(splits):
        if len(split.test_indices) and (config.sample_size.row_count or 0) <= len(split.train_indices):
            predictions = SplitRunner.from_split(dataset, split, run_config, index).evaluate_config(config).predictions
            scores.append(compute_split_scores(predictions, [run_config.metric], r2_denominator)[run_config.metric])
            class_counts.append(predictions.present_class_count)
    masked_scores = metric.mask_incomplete_scores(np.array(scores), np.array(class_counts))
    valid_scores = masked_scores[~np.isnan(masked_scores)]
    return compute_score_mean(valid_scores) if len(valid_scores) else None
