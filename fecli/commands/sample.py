"""The `sample` command: select rows of a table, and write them unchanged."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from fecli.commands import inputs
from fecli.commands.working_set import draw_table_sample, get_load_options
from fecli.data.dataset import Dataset
from fecli.errors import DataError, UsageError
from fecli.messages import format_count, logger
from fecli.options.definitions import EvaluationOptions, InputOptions, PipelineOptions
from fecli.options.parsers import SampleSize
from fecli.pipeline.config import PipelineConfig, build_single_config
from fecli.pipeline.lineage import get_remainder_lineage, get_sample_lineage
from fecli.run_config import RunConfig
from fecli.samplers.condense import Condense
from fecli.splitting.splitter import Splitter
from fecli.tables.loading.loader import LoadedTable, LoadOptions, load_table, require_features, require_trainable_table
from fecli.tables.readers.format_detection import DataSource, open_table
from fecli.tables.schema.inference_sample import convert_indices_to_mask
from fecli.tables.table_reader import TableReader
from fecli.tables.writers.output_table import OutputTable
from fecli.tables.writers.subset_output import build_row_subset_output


def sample_table(
    source: DataSource,
    input_options: InputOptions,
    pipeline_options: PipelineOptions,
    evaluation_options: EvaluationOptions,
    write_outputs: Callable[[list[OutputTable]], None],
    output_formats: Sequence[str | None],
) -> None:
    """Sample the training rows of `source`, and pass the sample, with any test rows, to `write_outputs`.

    `output_formats` has one entry per output table, where None means the input's format. A second entry requests a
    second table with the remaining rows (--rest).
    """
    with_rest = len(output_formats) > 1
    config = build_single_config(pipeline_options, "plain")
    sampler_name = config.result_columns["sampler"]
    if not config.sampler.uses_metric:
        evaluation_options.reject_unused(f"has no effect on --sampler {sampler_name}.", "metric")
    needs_split = with_rest or evaluation_options.holdout is not None
    reader = open_table(source, input_options, single_pass=not config.sampler.reads_features)
    try:
        loaded = _load_for_sampling(reader, input_options, config, pipeline_options.seed, needs_split, output_formats)
        _sample_loaded_table(loaded, config, pipeline_options, evaluation_options, write_outputs, with_rest)
    finally:
        reader.release_file()


def _sample_loaded_table(
    loaded: LoadedTable,
    config: PipelineConfig,
    pipeline_options: PipelineOptions,
    evaluation_options: EvaluationOptions,
    write_outputs: Callable[[list[OutputTable]], None],
    with_rest: bool,
) -> None:
    """Draw the sample of `config` from `loaded`, and pass it to `write_outputs`, with the rest if `with_rest`."""
    run_config = RunConfig.from_options(
        pipeline_options, evaluation_options, loaded.feature_schema, loaded.dataset.lineage.seed
    )
    dataset = inputs.apply_holdout(loaded.dataset, evaluation_options, run_config.seed, "sample")
    if with_rest and dataset.test_mask is None:  # The two output tables are then a train/test split.
        inputs.validate_split_request(dataset, evaluation_options, "evaluate")
        dataset, config = _split_by_groups_and_time(dataset, config, run_config.seed)
    loaded = replace(loaded, dataset=dataset)
    is_split = with_rest and config.sampler.is_representative and dataset.half_life is None
    sample = draw_table_sample(_equalize_weights(loaded) if is_split else loaded, config, run_config)
    if sample.resampled_dataset is not None:
        raise UsageError(
            f"--sampler {config.result_columns['sampler']} repeats rows or makes new rows, but `sample` only selects "
            "rows of the table. Use it with evaluate, sweep or classify."
        )
    row_mask = inputs.get_output_row_mask(dataset, sample.row_indices)
    lineage = get_sample_lineage(dataset, config, len(sample.row_indices), run_config.seed)
    weights = inputs.get_output_weights(dataset, row_mask, sample)
    tables = [build_row_subset_output(loaded, row_mask, lineage, weights=weights)]
    if with_rest:
        tables.append(build_row_subset_output(loaded, ~row_mask, get_remainder_lineage(dataset, lineage)))
    write_outputs(tables)

    available_count = replace(dataset, unused_mask=None).train_row_count
    summary = f"Kept {len(sample.row_indices):,} of {format_count(available_count, 'row')}"
    if dataset.test_mask is not None:
        summary += f", and passed through {format_count(int(dataset.test_mask.sum()), 'test row')}"
    logger.info(f"{summary}.")
    if sample.weights is not None:
        logger.info(
            "Train with the weights, in LightGBM or scikit-learn: "
            'weights = X.pop("fecli_weight"); model.fit(X, y, sample_weight=weights)'
        )
    elif isinstance(config.sampler, Condense):
        logger.info(
            "The sample is for training boosted trees only. To preserve class fractions and probabilities, use "
            "--sampler coreset."
        )


def _equalize_weights(loaded: LoadedTable) -> LoadedTable:
    """Return `loaded` with every nonzero sample weight set to 1, so that a sampler draws those rows equally often.

    Drawing by weight would leave only the rows of low weight for --rest. Both outputs keep the table's weights instead.
    """
    weights = loaded.dataset.weights
    if weights is None:
        return loaded
    return replace(loaded, dataset=replace(loaded.dataset, weights=(weights > 0).astype(float)))


def _load_for_sampling(
    reader: TableReader,
    input_options: InputOptions,
    config: PipelineConfig,
    seed: int | None,
    needs_split: bool,
    output_formats: Collection[str | None],
) -> LoadedTable:
    """Load and validate the table `reader`, skipping feature values that sampling and writing the rows do not need.

    `seed` is the value of --seed, and `needs_split` is whether a train/test split will be made. `output_formats` has
    the file format of each output table, where None means the input's format.
    """
    load_options = get_load_options(config, seed, needs_split)
    if not config.sampler.reads_features:
        converts_text = not reader.is_typed and not set(output_formats) <= {None, reader.format}
        load_options = LoadOptions(
            0,
            needs_features=converts_text or needs_split,
            only_copies_rows=True,
            needs_split_keys=needs_split,
            sampling_plan=load_options.sampling_plan,
        )
    loaded = load_table(reader, input_options, load_options)
    if config.sampler.reads_features:
        require_features(loaded)
    if config.sampler.required_module and loaded.table_schema.is_target_disabled:
        require_trainable_table(loaded)
    if not loaded.dataset.class_counts.any():
        raise DataError(f"{reader.name} has no labeled rows to sample. If the target is another column, see --target.")
    return loaded


def _split_by_groups_and_time(dataset: Dataset, config: PipelineConfig, seed: int) -> tuple[Dataset, PipelineConfig]:
    """Split `dataset` by group or by time, so that the rows left out of a sampled subset form a leakage-free test set.

    The training part has about the sample size set in `config`. Returns `dataset` restricted to that part, and
    `config` with its sample size reset to 100% (of that part). Both are unchanged if the rows can be split at random,
    the sample size is already 100%, or the sampler does not preserve the data distribution. Raises UsageError if the
    split leaves rows on neither side.
    """
    available_count = dataset.train_row_count
    sample_fraction = config.sample_size.resolve_row_count(available_count) / available_count
    if dataset.split_strategy == "random" or sample_fraction == 1 or not config.sampler.is_representative:
        return dataset, config
    split = Splitter(1 - sample_fraction, seed=seed).split_dataset(dataset, 0)
    if excluded_count := available_count - len(split.train_indices) - len(split.test_indices):
        raise UsageError(
            f"--rest cannot hold the {format_count(excluded_count, 'row')} that a split by both group and time leaves "
            "on neither side. Use --holdout instead, which marks them as excluded, or pass --group none or --time none."
        )
    return (
        replace(dataset, unused_mask=~convert_indices_to_mask(len(dataset), split.train_indices)),
        replace(config, sample_size=SampleSize()),
    )
