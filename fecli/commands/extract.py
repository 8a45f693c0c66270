"""The `extract` command: feature extraction or selection, with a newly fitted or a saved model."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from fecli.commands import inputs
from fecli.commands.extract_plot import ScatterPlotData, build_fit_plot, build_saved_model_plot
from fecli.commands.model_overlap import has_training_rows
from fecli.commands.target_leakage import warn_about_target_leakage
from fecli.commands.working_set import attach_training_fingerprint, fit_pipeline, get_load_options
from fecli.core.arrays import Bools, Floats
from fecli.data.lineage import Lineage
from fecli.data.table_schema import ColumnKind, ColumnRole
from fecli.errors import DataError, UsageError
from fecli.extractors.base import Projection
from fecli.io.output_stream import write_text
from fecli.io.result_serialization import serialize_csv
from fecli.messages import format_count, format_list, logger
from fecli.options.definitions import EvaluationOptions, InputOptions, OutputOptions, PipelineOptions
from fecli.pipeline.config import PipelineConfig, build_single_config
from fecli.pipeline.fit import FitResult
from fecli.pipeline.fitted_pipeline import FittedPipeline
from fecli.pipeline.lineage import build_extracted_feature_names, get_extraction_lineage
from fecli.pipeline.serialization import save_model
from fecli.run_config import RunConfig
from fecli.selectors.selected_features import SelectedFeatures
from fecli.tables.loading.inference_loader import InferenceLoader, open_inference_loader
from fecli.tables.loading.loader import LoadedTable, load_table, require_features, require_trainable_table
from fecli.tables.readers.format_detection import DataSource, open_table
from fecli.tables.table_reader import Cells, Column, to_index_array
from fecli.tables.writers.batch_stream import BatchStream, decode_target, stream_rows_with_split_and_weights
from fecli.tables.writers.output_table import OutputTable, build_schema_for_columns
from fecli.tables.writers.subset_output import build_column_subset_output, build_row_subset_output


def fit_and_extract(
    source: DataSource,
    input_options: InputOptions,
    pipeline_options: PipelineOptions,
    evaluation_options: EvaluationOptions,
    output_options: OutputOptions,
    write_output: Callable[[OutputTable], None],
) -> ScatterPlotData | None:
    """Fit an extractor or selector to the training rows of `source`, and pass the transformed table to `write_output`.

    Returns the points to plot if --plot is given.
    """
    config = build_single_config(pipeline_options, "pca")
    _reject_inapplicable_options(config, pipeline_options, evaluation_options, output_options)
    needs_split = evaluation_options.holdout is not None or output_options.plot is not None
    load_options = get_load_options(
        config, pipeline_options.seed, needs_split, fits_all_rows=config.extractor.transforms_features
    )
    loaded = load_table(open_table(source, input_options), input_options, load_options)
    lineage = loaded.dataset.lineage
    run_config = RunConfig.from_options(pipeline_options, evaluation_options, loaded.feature_schema, lineage.seed)
    dataset = inputs.apply_holdout(loaded.dataset, evaluation_options, run_config.seed, "extract")
    loaded = replace(loaded, dataset=dataset)
    require_features(loaded)
    is_supervised = config.feature_method.reads_labels or config.alpha or config.sampler.required_module
    if is_supervised or not dataset.class_counts.any():
        require_trainable_table(loaded)
    fit = fit_pipeline(loaded, config, run_config, with_learner=False)
    warn_about_target_leakage(fit.leakage, dataset.name)
    row_mask = np.ones(len(dataset), bool)
    if dataset.test_mask is not None:
        lineage = replace(lineage, seed=run_config.seed)
    plot_data = None if output_options.plot is None else build_fit_plot(loaded, fit, config, run_config)
    # Without metadata, fitted rows are recognized by their zero means, which a fit to some of the rows does not give.
    requires_metadata = fit.model.lineage_step.is_supervised and len(fit.row_indices) < dataset.train_row_count

    def write_table(table: OutputTable) -> None:
        write_output(replace(table, requires_metadata=requires_metadata))

    write_reduced_table(loaded, fit, row_mask, lineage, output_options, write_table)
    if output_options.save is not None:
        save_model(output_options.save, attach_training_fingerprint(loaded, fit))
    input_count = len(loaded.feature_schema.selection_names)
    output_count = fit.model.output_feature_count
    if fit.model.selected_features is None:
        logger.info(f"Extracted {format_count(output_count, 'feature')} from {input_count:,}.")
    else:
        logger.info(_describe_selection(fit.model.selected_features))
    return plot_data


def _describe_selection(selection: SelectedFeatures) -> str:
    """Return the note that names the selected columns and, after stability selection, their lowest frequency."""
    all_columns = format_count(len(selection.feature_names), "column")
    note = f"Kept {selection.selected_count:,} of {all_columns}: {format_list(selection.selected_names)}."
    if selection.frequencies is None:
        return note
    frequencies = selection.frequencies[selection.ranked_indices[: selection.selected_count]]
    return (
        f"{note} Their selection frequencies are {frequencies.min():.0%} to {frequencies.max():.0%} (see --loadings)."
    )


def _reject_inapplicable_options(
    config: PipelineConfig,
    pipeline_options: PipelineOptions,
    evaluation_options: EvaluationOptions,
    output_options: OutputOptions,
) -> None:
    """Raise UsageError for an option that has no effect on `extract` with the methods in `config`."""
    if config.alpha != "auto":
        pipeline_options.reject_unused("has no effect on extract without --alpha auto.", "classifier")
    if not config.sampler.uses_metric and config.selector is None:
        reason = "has no effect on extract without --fe select or --sampler condense."
        evaluation_options.reject_unused(reason, "metric")
    inputs.require_serializable_methods(pipeline_options, output_options)
    if config.extractor.is_third_party:
        output_options.reject_if_set("needs a built-in extractor.", "loadings")
    elif config.selector is not None:
        reason = "has no effect with --fe select, which does not transform values."
        output_options.reject_if_set(reason, "plot")
        pipeline_options.reject_unused(reason, "indicators")
    elif not config.extractor.transforms_features:
        reason = "has no effect with --fe plain, which extracts nothing."
        output_options.reject_if_set(reason, "save", "loadings", "plot")
        pipeline_options.reject_if_set(reason, "scale", "indicators", "sampler", "size", "rows")


def extract_with_model(
    model: FittedPipeline,
    source: DataSource,
    input_options: InputOptions,
    output_options: OutputOptions,
    write_output: Callable[[OutputTable], None],
) -> ScatterPlotData | None:
    """Apply a saved model's extractor or selector to `source`, and pass the result to `write_output`.

    Returns the points to plot if --plot is given.
    """
    if model.has_feature_selection:
        output_options.reject_if_set("has no effect with a model that selects columns.", "plot", "loadings")
    elif model.transform is None:
        raise DataError("The model has no extractor. Use it with `fecli classify --model`.")
    loader = open_inference_loader(source, model.schema, input_options)
    can_leak = model.lineage_step.is_supervised and loader.batch_loader.target_index is not None
    has_fitted_rows = can_leak and has_training_rows(model, loader)
    lineage = get_extraction_lineage(loader.reader.metadata.lineage, model, has_fitted_rows)
    if not model.has_feature_selection:
        loader.add_passthrough_columns(model.unused_text_names)
    stream = inputs.stream_rows_for_model(model, loader, test_only=False)
    if loader.batch_loader.split_index is not None and lineage.supervised_extraction_step:
        _require_unseen_test_rows(model, loader)
    if not model.has_feature_selection:
        plot_data = None if output_options.plot is None else build_saved_model_plot(model, loader)
        _write_features(
            stream,
            FitResult(model, np.zeros(0, np.intp)),
            lineage,
            output_options,
            lambda table: write_output(replace(table, requires_metadata=has_fitted_rows)),
        )
        return plot_data
    loader.reader.allow_multiple_passes()
    row_count = sum(map(len, stream.batches))
    write_output(build_column_subset_output(loader, row_count, model.dropped_column_names, lineage))
    return None


def _require_unseen_test_rows(model: FittedPipeline, loader: InferenceLoader) -> None:
    """Raise UsageError if the test rows of the table that `loader` reads overlap the training rows of `model`.

    Test rows are those that the table's train/test split column marks. A supervised feature extractor that was fitted
    to them would leak their targets. If `model` stores no training row hashes, only a warning is logged.
    """
    if model.training_fingerprint is None:
        logger.warning(
            "The model file is too old to identify its training rows. If they include the test rows, scores will be "
            "too high."
        )
        return
    if has_training_rows(model, loader, test_only=True):
        raise UsageError(
            f"The model was fitted to the targets of rows that {loader.reader.name} marks as test, so any score on "
            "them would be too high. Fit it to the training rows only: fecli extract DATA --holdout 20% --save MODEL"
        )


def write_reduced_table(
    loaded: LoadedTable,
    fit: FitResult,
    row_mask: Bools,
    lineage: Lineage,
    output_options: OutputOptions,
    write_output: Callable[[OutputTable], None],
    weights: Floats | None = None,
) -> None:
    """Build a table of selected rows and extracted or selected features, and pass it to `write_output`.

    It has the rows of `loaded` where `row_mask` is true, transformed by the fitted pipeline in `fit`. `lineage` lists
    the sampling and extraction steps already applied to those rows. `weights` has one sample weight per true entry of
    `row_mask`.
    """
    lineage = get_extraction_lineage(lineage, fit.model)
    if fit.model.transform is not None:
        stream = stream_rows_with_split_and_weights(loaded, row_mask, weights, fit.model.unused_text_names)
        _write_features(stream, fit, lineage, output_options, write_output)
        return
    write_output(build_row_subset_output(loaded, row_mask, lineage, fit.model.dropped_column_names, weights))
    if output_options.loadings is not None and fit.model.selected_features is not None:
        _write_ranking(output_options.loadings, fit.model.selected_features)


def _write_features(
    stream: BatchStream,
    fit: FitResult,
    lineage: Lineage,
    output_options: OutputOptions,
    write_output: Callable[[OutputTable], None],
) -> None:
    """Extract features from the rows of `stream` with the model in `fit`, and pass the table to `write_output`.

    The table also has the target and the passthrough columns (those excluded from the features, such as IDs), and
    `lineage`, its processing history, as metadata.
    """
    model = fit.model
    reader = stream.reader
    names = build_extracted_feature_names(
        model.extractor, model.alpha, model.upstream_supervised_step, model.output_feature_count
    )
    columns = [
        *stream.passthrough_columns,
        *(Column(name, ColumnKind.NUMERIC) for name in names),
        *([stream.target_column] if stream.target_column else []),
    ]
    if len({column.name for column in columns}) < len(columns):
        raise UsageError(f"{reader.name} already has a column with the name of a new feature, such as {names[0]}.")

    def iter_frames() -> Iterator[list[Cells]]:
        for batch in stream.batches:
            features = fit.transform_rows(batch.values, batch.texts, to_index_array(batch.row_indices))
            cells = [*batch.passthrough_cells, *map(pl.Series, np.ascontiguousarray(features.T))]
            if stream.target_column:
                cells.append(batch.typed_target_cells if reader.is_typed else decode_target(batch.y, stream.classes))
            yield cells

    table_schema = replace(
        stream.schema,
        columns=tuple(column for column in stream.schema.columns if column.role != ColumnRole.FEATURE),
        missing_markers=stream.schema.missing_markers if reader.is_typed else (),
    )
    target_columns = [stream.target_column] if stream.target_column else []
    table = OutputTable(reader, columns, iter_frames, build_schema_for_columns(columns, table_schema), lineage)
    write_output(replace(table, get_integer_columns=lambda: stream.get_integer_label_columns(target_columns)))
    if output_options.loadings is not None:
        _write_loadings(output_options.loadings, model, names)


def _write_loadings(path: str, model: FittedPipeline, feature_names: list[str]) -> None:
    """Write the projection matrix as CSV, with a row per encoded input column and a column per extracted feature."""
    assert isinstance(model.transform, Projection)
    records = [
        {"column": column_name, **dict(zip(feature_names, loadings, strict=True))}
        for column_name, loadings in zip(
            model.get_encoded_feature_names(), model.transform.components.tolist(), strict=True
        )
    ]
    write_text(path, serialize_csv(records))


def _write_ranking(path: str, selection: SelectedFeatures) -> None:
    """Write each feature's rank, whether feature selection kept it, and any selection frequency, as CSV."""
    records = []
    for rank, index in enumerate(selection.ranked_indices.tolist(), 1):
        record = {"column": selection.feature_names[index], "rank": rank, "kept": rank <= selection.selected_count}
        if selection.frequencies is not None:
            record["frequency"] = float(selection.frequencies[index])
        records.append(record)
    write_text(path, serialize_csv(records))
