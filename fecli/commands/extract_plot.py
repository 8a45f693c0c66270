"""The scatter plot of `extract --plot`.

A supervised projection separates the classes of its own training rows even if the features are noise, so it is plotted
only on rows that it was not fitted to.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from fecli.commands.model_overlap import has_training_rows
from fecli.commands.working_set import fit_pipeline
from fecli.core.arrays import Floats, Ints, get_evenly_spaced_indices
from fecli.diagnostics.training_fingerprint import compute_fingerprint_hashes
from fecli.errors import DataError, UsageError
from fecli.options.parsers import SampleSize
from fecli.pipeline.config import PipelineConfig
from fecli.pipeline.fit import FitResult
from fecli.pipeline.fitted_pipeline import FittedPipeline
from fecli.pipeline.lineage import build_extracted_feature_names, get_extraction_lineage
from fecli.run_config import RunConfig
from fecli.splitting.quantile_bins import compute_quantile_bins
from fecli.splitting.splitter import Splitter
from fecli.tables.loading.batch_loader import FeatureBatch
from fecli.tables.loading.inference_loader import InferenceLoader
from fecli.tables.loading.loader import LoadedTable
from fecli.tables.schema.inference_sample import convert_indices_to_mask
from fecli.tables.writers.batch_stream import stream_loaded_rows

_HOLDOUT_FRACTION = 1 / 3
_NO_UNSEEN_ROWS_MESSAGE = (
    "--plot needs rows that a supervised projection was not fitted to, but {name} has none. "
    "Run the first `fecli extract` with --holdout 20%, or plot other rows with --model."
)
_PLOTTED_ROWS_PER_BATCH = 4000


@dataclass(frozen=True, eq=False)
class ScatterPlotData:
    """The first two extracted features of a sample of the rows, for --plot."""

    points: Floats
    labels: Ints
    """Indices into `class_names`, which for regression are ranges of the target."""
    class_names: list[str]
    feature_names: list[str]
    title: str


def build_fit_plot(
    loaded: LoadedTable, fit: FitResult, config: PipelineConfig, run_config: RunConfig
) -> ScatterPlotData:
    """Return the plot of the table `loaded`, projected by `fit`, which is the fitted pipeline `config`.

    A supervised projection is plotted on the table's test rows. Without any, `config` is refitted on a holdout split.
    """
    dataset = loaded.dataset
    model = fit.model
    if not get_extraction_lineage(dataset.lineage, model).supervised_extraction_step:
        row_mask = np.ones(len(dataset), bool)
        row_description = ""
    elif dataset.test_mask is not None and dataset.test_mask.any():
        row_mask = dataset.test_mask
        row_description = "test rows"
    elif dataset.lineage.supervised_extraction_step:
        raise UsageError(_NO_UNSEEN_ROWS_MESSAGE.format(name=loaded.reader.name))
    else:
        split = Splitter(_HOLDOUT_FRACTION, seed=run_config.seed).split_dataset(replace(dataset, test_mask=None), 0)
        row_mask = convert_indices_to_mask(len(dataset), split.test_indices)
        row_description = "held-out rows of a refit"
        unused_mask = row_mask | ~convert_indices_to_mask(len(dataset), split.train_indices)
        dataset = replace(dataset, unused_mask=unused_mask)
        sample_size = config.sample_size
        if sample_size.row_count is not None:
            sample_size = SampleSize(row_count=min(sample_size.row_count, dataset.train_row_count))
        config = replace(config, sample_size=sample_size, alpha=model.alpha)
        model = fit_pipeline(replace(loaded, dataset=dataset), config, run_config, with_learner=False).model
    stream = stream_loaded_rows(loaded, row_mask)
    return _build_plot(model, stream.batches, stream.classes, loaded.reader.stem, row_description)


def build_saved_model_plot(model: FittedPipeline, loader: InferenceLoader) -> ScatterPlotData:
    """Return the plot of the table that `loader` reads, projected by the saved `model`.

    A supervised projection is plotted on the table's test rows or, without a split column, on the rows that are not
    training rows of `model`.
    """
    reader = loader.reader
    reader.allow_multiple_passes()
    batches: Iterable[FeatureBatch] = loader.batch_loader.iter_batches()
    if not get_extraction_lineage(reader.metadata.lineage, model).supervised_extraction_step:
        row_description = ""
    elif loader.batch_loader.split_index is not None:
        batches = (batch.filter_rows(batch.test_mask) for batch in batches if batch.test_mask is not None)
        row_description = "test rows"
    elif model.training_fingerprint is None:
        row_description = "all rows, including any training rows"
    else:
        batches = _exclude_training_rows(model, loader)
        row_description = "rows not used for fitting"
    return _build_plot(model, batches, loader.classes, reader.stem, row_description)


def _exclude_training_rows(model: FittedPipeline, loader: InferenceLoader) -> Iterable[FeatureBatch]:
    """Yield the batches of `loader`. If they overlap the training rows, keep only the rows that are known to be new.

    `model` stores the smallest hashes of its training rows, so membership is unknown for a row with a larger hash.
    """
    fingerprint = model.training_fingerprint
    assert fingerprint is not None
    has_overlap = has_training_rows(model, loader)
    for batch in loader.batch_loader.iter_batches():
        if has_overlap:
            hashes = compute_fingerprint_hashes(batch.values)
            yield batch.filter_rows((hashes <= fingerprint.max_hash) & ~np.isin(hashes, fingerprint.row_hashes))
        else:
            yield batch


def _build_plot(
    model: FittedPipeline, batches: Iterable[FeatureBatch], classes: list[str], table_name: str, row_description: str
) -> ScatterPlotData:
    """Return the plot of evenly spaced rows of `batches`, projected by `model`. Raise DataError if there is no row.

    `classes` are the class names of the rows. `row_description`, unless it is empty, starts the title.
    """
    points = []
    targets = []
    for batch in filter(len, batches):
        row_offsets = get_evenly_spaced_indices(len(batch), _PLOTTED_ROWS_PER_BATCH)
        points.append(model.transform_rows(batch.values, batch.texts)[row_offsets, :2])
        targets.append(batch.y[row_offsets])
    if not points:
        raise DataError(_NO_UNSEEN_ROWS_MESSAGE.format(name=table_name))
    y = np.concatenate(targets)
    labels, class_names = _bin_plot_targets(y) if model.schema.is_regression else (y, classes)
    feature_names = build_extracted_feature_names(
        model.extractor, model.alpha, model.upstream_supervised_step, model.output_feature_count
    )
    title = f"{table_name}: {model.feature_method_name}"
    if row_description:
        title = f"{row_description.capitalize()} — {title}"
    return ScatterPlotData(np.concatenate(points), labels, class_names, feature_names, title)


def _bin_plot_targets(y: Floats) -> tuple[Ints, list[str]]:
    """Return the quantile bin of each regression target, and each bin's range as text for the plot legend."""
    bins = compute_quantile_bins(y)
    targets_by_bin = (y[bins == index] for index in range(bins.max() + 1))
    return bins, [f"{targets.min():.3g} to {targets.max():.3g}" for targets in targets_by_bin]
