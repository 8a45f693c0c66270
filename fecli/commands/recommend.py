"""The `recommend` command: find the best pipeline, and the smallest one that is non-inferior to it."""

import os
import shlex
from dataclasses import dataclass, replace
from functools import partial

from fecli.commands import inputs, working_set
from fecli.commands.extract import write_reduced_table
from fecli.commands.row_counts import mark_frequency_table
from fecli.commands.target_leakage import detect_target_leakage
from fecli.commands.temporal_order import read_training_end_time
from fecli.commands.working_set import MAX_IN_MEMORY_CELLS, attach_training_fingerprint, fit_pipeline, load_row_subset
from fecli.data.dataset import Dataset
from fecli.data.table_schema import TableSchema
from fecli.experiments.experiment import ResultRecord, build_config_record
from fecli.messages import logger
from fecli.metrics.quality_gate import QualityGate
from fecli.model_search.recommendation import Recommendation, search_and_validate_configs
from fecli.options.definitions import EvaluationOptions, InputOptions, OutputOptions, PipelineOptions, format_flag
from fecli.options.parsers import SampleSize
from fecli.pipeline.config import PipelineConfig
from fecli.pipeline.fit import FitResult
from fecli.pipeline.lineage import get_sample_lineage
from fecli.pipeline.serialization import save_model
from fecli.preprocessing.recency import apply_half_life
from fecli.registry import EXTRACTORS, LEARNERS, SAMPLERS
from fecli.samplers.base import Sample, round_weights
from fecli.samplers.coreset import Coreset
from fecli.samplers.stratified import Stratified
from fecli.tables.loading.loader import LoadedTable, LoadOptions
from fecli.tables.readers.format_detection import DataSource
from fecli.tables.writers.subset_output import build_row_subset_output
from fecli.tables.writers.table_writer import create_table_writer

_MAX_SEARCH_ROWS = 500_000
"""A streamed table is searched on a stratified sample of this many rows."""


@dataclass(frozen=True, eq=False)
class RecommendResult:
    """The outcome of `recommend`."""

    recommendation: Recommendation
    records: list[ResultRecord]
    """The result rows of the recommended configuration and of the best one, in that order."""
    train_row_count: int
    """The number of training rows in the table, which may be more than were searched."""
    search_row_count: int
    gate: QualityGate
    notes: list[str]
    """Warnings to show next to the scores."""
    table_schema: TableSchema


def recommend_pipeline(
    source: DataSource,
    input_options: InputOptions,
    pipeline_options: PipelineOptions,
    evaluation_options: EvaluationOptions,
    output_options: OutputOptions,
    config_path: str | None = None,
) -> RecommendResult:
    """Search for the best pipeline for `source`, and recommend the smallest one that scores within --tolerance of it.

    A pipeline is smaller if it keeps fewer training rows or features. The reduced table (--output) and the model
    (--save) are not written if the recommendation's scores violate a --min or --max bound. Of a streamed table, a
    recommended sample is drawn again from all rows, as the printed command draws it. If `config_path` pins
    the columns, that command names it in place of its options.
    """
    inputs.require_serializable_methods(pipeline_options, output_options)
    inputs.require_single_test_strategy(evaluation_options)
    # The limits are those of `classify`, so that the printed command streams the same tables.
    load_options = LoadOptions(MAX_IN_MEMORY_CELLS, working_set.MIN_POOL_ROWS, needs_split_keys=False, needs_times=True)
    loaded = inputs.load_training_table(source, input_options, evaluation_options.test is None, load_options)
    loaded = mark_frequency_table(loaded)
    can_reweight = _can_all_methods_take_weights(pipeline_options)
    dataset, _ = load_row_subset(loaded, _MAX_SEARCH_ROWS, pipeline_options.seed or 0, can_reweight)
    with_test_set = inputs.attach_test_set(loaded, dataset, input_options, evaluation_options)
    dataset = with_test_set.dataset
    inputs.validate_split_request(dataset, evaluation_options, "recommend")
    needs_fit = output_options.output is not None or output_options.save is not None
    recommendation = search_and_validate_configs(
        dataset, pipeline_options, evaluation_options, needs_fit and loaded.is_in_memory
    )
    loaded = replace(
        loaded,
        dataset=replace(loaded.dataset, half_life=recommendation.half_life),
        feature_schema=replace(loaded.feature_schema, positive_index=dataset.schema.positive_index),
    )
    if not loaded.is_in_memory:
        recommendation = replace(recommendation, holdout_fraction=None)

    configs, records = _resolve_table_configs(recommendation, loaded, dataset)
    format_command = partial(
        _format_command, source, config_path, recommendation, input_options, pipeline_options, output_options
    )
    records = [record | {"command": format_command(config)} for config, record in zip(configs, records, strict=True)]
    notes = list(with_test_set.notes)
    gate_invalid_reason = with_test_set.gate_invalid_reason
    best_config = recommendation.search_result.best_config
    if leakage := detect_target_leakage(dataset, best_config, recommendation.run_config, [recommendation.first_split]):
        records = [record | {"giveaway": ",".join(leakage.column_names)} for record in records]
        records[1][f"{recommendation.run_config.metric}_without"] = leakage.score_without_columns
        notes.insert(0, leakage.message)
        gate_invalid_reason = gate_invalid_reason or leakage.message

    gate = QualityGate.from_records(records[:1], evaluation_options, gate_invalid_reason)
    if needs_fit and not gate.has_failed:
        fit = _get_final_fit(recommendation, loaded, configs[0], is_saved=output_options.save is not None)
        if not loaded.is_in_memory and not recommendation.run_config.kept_columns:
            recommendation = replace(recommendation, selection=fit.model.selected_features)
        seed = recommendation.run_config.seed
        if evaluation_options.holdout and recommendation.holdout_fraction and not dataset.has_divisible_counts:
            loaded = replace(
                loaded, dataset=inputs.apply_holdout(loaded.dataset, evaluation_options, seed, "recommend")
            )
        _write_table_and_model(loaded, fit, configs[0], seed, pipeline_options, output_options)
    return RecommendResult(
        recommendation,
        records,
        loaded.dataset.train_row_count,
        dataset.train_row_count,
        gate,
        notes,
        loaded.table_schema,
    )


def _resolve_table_configs(
    recommendation: Recommendation, loaded: LoadedTable, searched: Dataset
) -> tuple[list[PipelineConfig], list[ResultRecord]]:
    """Return the recommended and the best configuration, and their records, for the whole table `loaded`.

    They differ from those of `recommendation` if the table is streamed, so that `searched` is a subset of it.
    """
    train_row_count = loaded.dataset.train_row_count
    is_subset = searched.train_row_count < train_row_count
    configs = [recommendation.recommended_config, recommendation.search_result.best_config]
    records = [dict(record) for record in recommendation.records]
    for index, (config, record) in enumerate(zip(configs, records, strict=True)):
        if is_subset or (config.has_sampling and not loaded.is_in_memory):
            configs[index] = _resolve_table_config(config, record["rows"], searched)
            record |= build_config_record(searched, configs[index].result_columns, record["rows"] / train_row_count)
    return configs, records


def _get_final_fit(
    recommendation: Recommendation, loaded: LoadedTable, config: PipelineConfig, is_saved: bool
) -> FitResult:
    """Return `config` fitted to the table `loaded`: the fit of `recommendation` if that serves, or else a new one."""
    fit = recommendation.fit_result
    needs_calibration = is_saved and config.learner.needs_calibration and not config.has_sampling
    if fit is None or needs_calibration:
        loaded = loaded if config.has_sampling else loaded.load_all_rows()
        return fit_pipeline(loaded, config, replace(recommendation.run_config, should_keep_probabilities=is_saved))
    if recommendation.half_life is None or fit.sample_weights is not None:
        return fit
    weights = apply_half_life(loaded.dataset).row_weights[fit.row_indices]
    return replace(fit, sample_weights=round_weights(weights))


def _can_all_methods_take_weights(options: PipelineOptions) -> bool:
    """Return whether every sampler, feature method and learner that `options` name supports sample weights."""
    methods = [
        *SAMPLERS.parse_methods(options.sampler, "stratified"),
        *EXTRACTORS.parse_methods(options.fe, "plain"),
        *LEARNERS.parse_methods(options.classifier, "linear"),
    ]
    return all(method.takes_weights for method in methods)


def _resolve_table_config(config: PipelineConfig, row_count: int, subset: Dataset) -> PipelineConfig:
    """Return `config`, which trains on `row_count` rows of the `subset` of a streamed table, for the whole table.

    If `config` keeps all rows, it gets a sampler that draws a comparable subset: weighted if `subset` is.
    """
    if not config.has_sampling:
        config = replace(config, sampler=Stratified() if subset.weights is None else Coreset())
    return replace(config, sample_size=SampleSize(row_count=row_count))


def _write_table_and_model(
    loaded: LoadedTable,
    fit: FitResult,
    config: PipelineConfig,
    seed: int,
    pipeline_options: PipelineOptions,
    output_options: OutputOptions,
) -> None:
    """Write the training rows that the pipeline `config` sampled to --output, and its model to --save, if set.

    The table includes any test rows. It has extracted features only if the user chose an extractor with --fe, and
    otherwise the original columns that feature selection kept.
    """
    dataset = loaded.dataset
    if output_options.output is not None:
        lineage = get_sample_lineage(dataset, config, len(fit.row_indices), seed)
        row_mask = inputs.get_output_row_mask(dataset, fit.row_indices)
        weights = inputs.get_output_weights(dataset, row_mask, Sample(fit.row_indices, fit.sample_weights))
        write_output = create_table_writer(output_options)
        if pipeline_options.fe is None and config.extractor.transforms_features:
            write_output(build_row_subset_output(loaded, row_mask, lineage, fit.model.dropped_column_names, weights))
        else:
            write_reduced_table(loaded, fit, row_mask, lineage, OutputOptions(), write_output, weights)
        suffix = "" if weights is None else ", with sample weights"
        logger.info(f"Wrote the recommended sample to {output_options.output}{suffix}.")
    if output_options.save is not None:
        schema = replace(fit.model.schema, classes=dataset.schema.classes)  # Without classes that only --test has.
        model = attach_training_fingerprint(loaded, fit)
        save_model(output_options.save, replace(model, schema=schema, training_end_time=read_training_end_time(loaded)))
        logger.info(f"Saved the model. To use it: fecli classify NEW --model {shlex.quote(output_options.save)}")


def _format_command(
    source: DataSource,
    config_path: str | None,
    recommendation: Recommendation,
    input_options: InputOptions,
    pipeline_options: PipelineOptions,
    output_options: OutputOptions,
    config: PipelineConfig,
) -> str:
    """Return the `fecli classify` shell command that trains the pipeline `config` on `source` and saves the model.

    It repeats the user's options that affect the result, and any explicit metric and holdout fraction of the search
    result `recommendation`. A third-party estimator cannot be saved, so its command is `fecli evaluate`.
    """
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else "-"
    is_third_party = any(method.is_third_party for method in config.methods)
    arguments = ["fecli", "evaluate" if is_third_party else "classify", path, *config.cli_flags.split()]
    option_values = input_options.explicit_values | {
        name: value
        for name, value in pipeline_options.explicit_values.items()
        if name in ("scale", "indicators", "seed")
    }
    if config_path is not None and input_options.columns:
        option_values = {
            name: value for name, value in option_values.items() if name not in input_options.configured_names
        }
        option_values["config"] = config_path
    if recommendation.half_life is not None:
        option_values["half_life"] = recommendation.half_life
    if config.selector is not None and (kept_columns := recommendation.run_config.kept_columns):
        has_commas = any("," in name for name in kept_columns)
        option_values["keep"] = kept_columns if has_commas else ",".join(kept_columns)
    if recommendation.run_config.is_metric_explicit:
        option_values["metric"] = recommendation.run_config.metric
    if recommendation.holdout_fraction and config == recommendation.recommended_config:
        option_values["holdout"] = f"{100 * recommendation.holdout_fraction:g}%"
    for name, value in option_values.items():
        if isinstance(value, bool):
            arguments.append(format_flag(name if value else f"no_{name}"))
        else:
            for item in value if isinstance(value, tuple) else [value]:
                arguments += [format_flag(name), str(item)]
    return shlex.join(arguments if is_third_party else [*arguments, "--save", output_options.save or "model.json"])
