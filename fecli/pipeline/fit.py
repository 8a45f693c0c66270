"""Fit one pipeline configuration on all training rows of a dataset, with the seed of an evaluation's first run."""

from dataclasses import dataclass, replace

import numpy as np

from fecli.core.arrays import Floats, Ints, Matrix
from fecli.data.dataset import Dataset, TextColumns
from fecli.diagnostics.target_leakage import LeakingColumns, find_target_leakage
from fecli.diagnostics.training_fingerprint import compute_training_fingerprint
from fecli.messages import format_count, format_list, logger
from fecli.pipeline.config import PipelineConfig
from fecli.pipeline.fitted_pipeline import FittedPipeline, Provenance
from fecli.pipeline.split_runner import SplitRunner, Trial
from fecli.run_config import RunConfig
from fecli.samplers.base import Sample


@dataclass(frozen=True, eq=False)
class FitResult:
    """A fitted pipeline, with the rows that it was fitted on."""

    model: FittedPipeline
    row_indices: Ints
    """The sampled training rows, as indices into `dataset`."""
    training_features: Floats | None = None
    """The out-of-fold features of those rows, if applying `model` to them would leak their targets."""
    dataset: Dataset | None = None
    """The table, or the part of it that was loaded."""
    sample_weights: Floats | None = None
    """The weight of each row in `row_indices`, if the sampler assigns weights."""
    seen_row_indices: Ints | None = None
    """The rows of `dataset` that influenced the model, including any that a sampler or selector only inspected."""
    leakage: LeakingColumns | None = None
    """The columns of `dataset` that predict the target almost perfectly."""

    def build_fingerprinted_model(self, group_hashes: list[int], is_saved: bool) -> FittedPipeline:
        """Return the fitted model with hashes of its training rows attached, to detect train/test overlap later.

        `group_hashes`, the hashes of the training rows' group IDs, are attached too. If the model will be saved
        (`is_saved`), it also records the dataset's name and content hash, which takes a pass over the data.
        """
        assert self.dataset is not None
        assert self.seen_row_indices is not None
        dataset = self.dataset
        provenance = self.model.provenance
        if is_saved:
            provenance = replace(provenance, dataset_name=dataset.name, data_digest=dataset.compute_digest())
        index_by_name = {feature.name: index for index, feature in enumerate(dataset.schema.features)}
        if len(index_by_name) > len(self.model.schema.features):
            dataset = dataset.select_features([index_by_name[feature.name] for feature in self.model.schema.features])
        return replace(
            self.model,
            provenance=provenance,
            group_hashes=tuple(group_hashes),
            training_fingerprint=compute_training_fingerprint(dataset.subset_rows(self.seen_row_indices)),
        )

    def transform_rows(self, values: Matrix, texts: TextColumns, row_indices: Ints) -> Floats:
        """Apply the fitted preprocessing to `values` and `texts`, the rows `row_indices` (ascending) of the dataset.

        Rows that the model was trained on get their stored out-of-fold features, if any, to avoid target leakage.
        """
        features = self.model.transform_rows(values, texts)
        if self.training_features is not None:
            _, batch_indices, sample_indices = np.intersect1d(
                row_indices, self.row_indices, assume_unique=True, return_indices=True
            )
            features[batch_indices] = self.training_features[sample_indices]
        return features


def sample_training_rows(
    dataset: Dataset,
    config: PipelineConfig,
    run_config: RunConfig,
    runner: SplitRunner | None = None,
    train_indices: Ints | None = None,
) -> tuple[SplitRunner, Sample]:
    """Subsample the training rows with the sampler of `config`, and warn if a class has no row in the subset.

    `train_indices` are the training rows of `dataset`, by default all that are not test rows. Returns (runner, subset).
    The runner (`runner`, or else a new one) caches the subset for later fitting. The subset's row indices refer to
    `dataset`.
    """
    train_indices = dataset.predefined_split.train_indices if train_indices is None else train_indices
    runner = runner or SplitRunner(dataset.subset_rows(train_indices), run_config)
    sample = runner.get_sample(config)
    row_indices = train_indices[sample.row_indices]
    is_class_absent = runner.train_dataset.class_counts > 0
    is_class_absent[dataset.strata[row_indices]] = False
    if is_class_absent.any() and not dataset.schema.is_regression:
        class_names = format_list([dataset.schema.classes[label] for label in np.flatnonzero(is_class_absent)])
        logger.warning(f"The sample of {format_count(len(row_indices), 'row')} has no row of class {class_names}.")
    return runner, replace(sample, row_indices=row_indices)


def fit_final_pipeline(
    dataset: Dataset,
    config: PipelineConfig,
    run_config: RunConfig,
    with_learner: bool = True,
    runner: SplitRunner | None = None,
    train_indices: Ints | None = None,
    trial: Trial | None = None,
) -> FitResult:
    """Fit the pipeline `config` on the rows `train_indices` of `dataset`, by default all its training rows.

    If `with_learner` is false, the classifier or regressor is not fitted. Two optional arguments avoid refitting:
    `runner`, which caches the sampled rows and fitted steps for the same training rows, and `trial`, the result of
    evaluating `config` with that runner.
    """
    train_indices = dataset.predefined_split.train_indices if train_indices is None else train_indices
    runner, sample = sample_training_rows(dataset, config, run_config, runner, train_indices)
    row_count = len(sample.row_indices)
    alpha = runner.resolve_alpha(config)
    trainer = runner.get_trainer(config)
    learner = config.learner if with_learner else None
    model = trial.uncalibrated_model if trial else trainer.fit_pipeline(config.extractor, alpha, learner)
    if with_learner:
        model = runner.calibrate_and_set_threshold(model, config)
    if config.alpha == "auto":
        logger.info(f"--alpha auto chose {alpha:g}{'' if alpha else ': no shift was significantly better'}.")
    config.warn_if_fewer_features(model.output_feature_count)
    method_names = config.result_columns
    provenance = Provenance(
        sampler=str(method_names["sampler"]),
        feature_method=str(method_names["fe"]),
        alpha=alpha,
        learner=str(method_names["classifier"]) if with_learner else None,
        row_count=row_count,
        scaling=run_config.resolve_scaling(dataset.schema),
        seed=run_config.seed,
    )
    model = replace(
        model,
        provenance=provenance,
        prior_shift_step=dataset.lineage.prior_shift_step,
        upstream_supervised_step=dataset.lineage.supervised_extraction_step,
    )
    if (selection := model.selected_features) is not None:
        dropped_indices = selection.ranked_indices[selection.selected_count :]
        model = replace(model, dropped_features=tuple(selection.feature_names[index] for index in dropped_indices))
    if unused_names := model.unused_text_names:
        logger.info(f"{dataset.name}: the text in {format_list(unused_names)} carries no signal, and is not used.")
    if leakage := find_target_leakage(dataset):
        dropped_names = model.dropped_column_names
        model = replace(
            model, leaking_columns=tuple(name for name in leakage.column_names if name not in dropped_names)
        )
    training_features = None
    if model.transform and sample.resampled_dataset is None and any(step.is_cross_fitted for step in model.steps):
        data = trainer.get_preprocessed_data(config.extractor)
        if len(data.dataset) == row_count:  # Rows are repeated for an extractor that takes no sample weights.
            training_features = data.compute_train_features(model)
    reads_all_rows = config.sampler.reads_features or (config.selector is not None and config.selector.on == "table")
    seen_row_indices = train_indices if reads_all_rows else sample.row_indices
    return FitResult(model, sample.row_indices, training_features, dataset, sample.weights, seen_row_indices, leakage)
