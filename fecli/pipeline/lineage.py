"""Record in a table's lineage what a pipeline did to it, and refuse evaluations that earlier steps make leaky."""

import math
import re
from dataclasses import replace

from fecli.data.dataset import Dataset
from fecli.data.lineage import Lineage, LineageStep
from fecli.errors import UsageError
from fecli.extractors.base import Extractor
from fecli.options.parsers import to_int_if_integral
from fecli.pipeline.config import PipelineConfig
from fecli.pipeline.fitted_pipeline import FittedPipeline
from fecli.registry import EXTRACTORS, SAMPLERS
from fecli.tables.schema.feature_name_lineage import EXTRACTOR_NAME_PATTERN


def build_extracted_feature_names(
    extractor: Extractor, alpha: float, upstream_step: LineageStep | None, feature_count: int
) -> list[str]:
    """Return `feature_count` column names made of the extractor's name and a number, such as pca_1 and pca_2.

    If labels influenced an unsupervised extractor, an infix records that, so that later commands can detect leakage.
    The infix is "dcg" (Dispelling Classes Gradually, as in pca_dcg_1) if the classes were shifted apart by a nonzero
    `alpha` before fitting. Otherwise it names the supervised extractor, `upstream_step`, that produced the input
    features.
    """
    prefix = EXTRACTORS.get_method_name(extractor).lower()
    upstream_name = "" if upstream_step is None else upstream_step.method_name.partition(":")[0]
    if not extractor.reads_labels and (alpha or (upstream_step and upstream_step.fraction_or_alpha)):
        prefix += "_dcg"
    elif not extractor.reads_labels and re.fullmatch(EXTRACTOR_NAME_PATTERN, upstream_name):
        prefix += f"_{upstream_name}"
    return [f"{prefix}_{number}" for number in range(1, feature_count + 1)]


def get_sample_lineage(dataset: Dataset, config: PipelineConfig, row_count: int, seed: int) -> Lineage:
    """Return the processing history of `dataset`, plus a step recording that `row_count` training rows were sampled.

    No step is added if all rows are kept, or if the sampler of `config` preserves the data distribution and `dataset`
    has neither test rows nor earlier sampling steps. If it has test rows, the random `seed` is recorded too.
    """
    has_test_rows = dataset.test_mask is not None
    lineage = replace(dataset.lineage, seed=seed) if has_test_rows else dataset.lineage
    is_representative = config.sampler.is_representative
    needs_step = not is_representative or has_test_rows or lineage.filter_steps("sampler")
    if row_count == dataset.train_row_count or not needs_step:
        return lineage
    size = config.sample_size
    fraction = round(row_count / dataset.train_row_count, 10) if size.row_count else size.fraction
    return lineage.with_step(
        LineageStep("sampler", SAMPLERS.format_method(config.sampler), fraction, not is_representative)
    )


def get_remainder_lineage(dataset: Dataset, sample_lineage: Lineage) -> Lineage:
    """Return the lineage (processing history) of the rows of `dataset` that a sampler did not select.

    `sample_lineage` is the history of the selected rows. If the sampler chose rows by their labels, the remaining rows
    are biased too, so a step that records this is added. Otherwise the history of `dataset` is returned.
    """
    step = sample_lineage.label_dependent_sampling_step
    if step is None or step is dataset.lineage.label_dependent_sampling_step:
        return dataset.lineage
    return dataset.lineage.with_step(replace(step, fraction_or_alpha=1 - step.fraction_or_alpha, is_remainder=True))


def get_extraction_lineage(lineage: Lineage, model: FittedPipeline, has_fitted_rows: bool = True) -> Lineage:
    """Return `lineage`, a table's processing history, extended by any feature extraction or selection of `model`.

    `has_fitted_rows` says that the table has rows that `model` was fitted to.
    """
    if model.upstream_supervised_step is not None and lineage.supervised_extraction_step is None:
        lineage = lineage.with_step(model.upstream_supervised_step)
    lineage = replace(lineage, leaking_columns=tuple(dict.fromkeys(lineage.leaking_columns + model.leaking_columns)))
    changes_features = model.has_feature_selection or model.extractor.transforms_features
    if has_fitted_rows and changes_features and model.lineage_step.is_supervised:
        lineage = replace(lineage, has_fitted_rows=True)
    return lineage.with_step(model.lineage_step) if changes_features else lineage


def merge_lineage_into_columns(
    lineage: Lineage, config_columns: dict[str, str | float], sample_fraction: float
) -> dict[str, str | float]:
    """Return the results table fields of a pipeline, merged with its input table's processing history `lineage`.

    `config_columns` has the pipeline's "sampler", "fe" (feature extractor or selector), "alpha" (class shift distance)
    and "classifier". Earlier method names are prepended, as in "stratified+random". A "size" field is added: the
    fraction of the original rows kept, which is `sample_fraction` (0 to 1) times all earlier sampling fractions.
    """
    sampling_steps = lineage.filter_steps("sampler")
    extraction_steps = lineage.filter_steps("fe")
    total_fraction = sample_fraction * math.prod(step.fraction_or_alpha for step in sampling_steps)
    columns = {"sampler": config_columns["sampler"], "size": round(total_fraction, 10)} | config_columns
    if sampling_steps:
        columns["sampler"] = _join_method_names(sampling_steps, "" if sample_fraction == 1 else str(columns["sampler"]))
    if extraction_steps:
        columns["fe"] = _join_method_names(extraction_steps, "" if columns["fe"] == "plain" else str(columns["fe"]))
    alphas = [step.fraction_or_alpha for step in extraction_steps if step.fraction_or_alpha]
    if alphas and not columns["alpha"]:
        columns["alpha"] = to_int_if_integral(float(alphas[-1]))
    return columns


def _join_method_names(earlier_steps: list[LineageStep], current_name: str) -> str:
    """Join the method names of `earlier_steps` and `current_name` (unless it is empty) with "+"."""
    names = [f"rest of {step.method_name}" if step.is_remainder else step.method_name for step in earlier_steps]
    return "+".join([*names, current_name] if current_name else names)


def require_leakage_free_split(dataset: Dataset, command_name: str) -> None:
    """Raise UsageError if an earlier command used the target to choose the rows of `dataset` or to fit its features.

    A test split of such a table gives a biased score. The message shows leakage-free ways to run `command_name`.
    """
    sampling_step = dataset.lineage.label_dependent_sampling_step
    extraction_step = dataset.lineage.supervised_extraction_step
    flags = " ".join(step.cli_flags for step in (sampling_step, extraction_step) if step)
    if extraction_step:
        reason = f"The features of {dataset.name} were fitted to the target, so a new test split would score too high."
        upstream_command = f"extract ORIGINAL {extraction_step.cli_flags} --holdout 20%"
        if sampling_step:
            upstream_command = (
                f"sample ORIGINAL {sampling_step.cli_flags} --holdout 20% | fecli extract {extraction_step.cli_flags}"
            )
    elif sampling_step:
        reason = f"The rows of {dataset.name} are a label-dependent sample, so a score on them would be biased."
        upstream_command = f"sample ORIGINAL {sampling_step.cli_flags} --holdout 20%"
    else:
        return
    raise UsageError(
        f"{reason} Pass separate test data with --test, or start from the original data:\n"
        f"  fecli evaluate ORIGINAL {flags}\n"
        f"  fecli {upstream_command} | fecli {command_name}"
    )
