"""Pechenizkiy, Puuronen and Tsymbal (2006): The impact of sample reduction on PCA-based feature extraction.

The paper gives its results as plots, so the comparison is with the claims that its text makes about them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fecli import bundled_datasets
from fecli.commands.experiment import MAX_DEFAULT_RUN_COUNT, build_experiment, load_experiment_datasets
from fecli.core.arrays import Floats
from fecli.experiments.execute import execute_experiment
from fecli.experiments.experiment import ExperimentResults
from fecli.messages import format_count
from fecli.options.definitions import EvaluationOptions, ExecutionOptions, PipelineOptions
from fecli.pipeline.config import build_config_grid
from fecli.reports.experiment_formatting import build_run_metadata
from fecli.reports.report import Curve, LinePlot, PlotPanel, Report, ReportCell, ReportTable, StyledText
from fecli.reproductions.reproduction import PAPER_INPUT_OPTIONS, Reproduction

DATASET_NAMES = ("ionosphere", "kr-vs-kp", "liver", "monk-1", "monk-2", "monk-3", "tic-tac-toe", "vehicle", "waveform")
SAMPLER_NAMES = ("random", "stratified", "kdtree", "kdtree-strat")
EXTRACTOR_NAMES = ("plain", "pca", "par", "npar")
SAMPLE_PERCENTAGES = (5, 10, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90, 100)
_PAPER_PEAK_PERCENTAGES = {"random": 70, "stratified": 70, "kdtree": 80, "kdtree-strat": 60}
"""The sample size at which the paper reports the highest accuracy of NPAR, for each sampler."""
_EXTRA_CLASSIFIERS = ("knn", "tree")
"""These run in addition to the paper's naive Bayes, with kdtree-strat only, at fewer sizes and with fewer runs."""
_EXTRA_PERCENTAGES = (10, 30, 100)
_EXTRA_RUN_COUNT = 10


def reproduce_sampling_paper(
    extra_sources: Sequence[str],
    pipeline_options: PipelineOptions,
    evaluation_options: EvaluationOptions,
    execution_options: ExecutionOptions,
) -> tuple[Reproduction, Report]:
    """Rerun Pechenizkiy et al. (2006), on how reducing the training set affects PCA-based feature extraction.

    Use the paper's bundled datasets and the data files `extra_sources`. Return the measurements and tested claims, and
    a report.
    """
    evaluation_options = replace(evaluation_options, runs=evaluation_options.runs or MAX_DEFAULT_RUN_COUNT)
    sources = [*(bundled_datasets.get_dataset_paths()[name] for name in DATASET_NAMES), *extra_sources]
    datasets = load_experiment_datasets(sources, PAPER_INPUT_OPTIONS, evaluation_options)
    grid = replace(
        pipeline_options, sampler=SAMPLER_NAMES, size=[size / 100 for size in SAMPLE_PERCENTAGES], fe=EXTRACTOR_NAMES
    )
    experiment = build_experiment(datasets, build_config_grid(grid, ""), grid, evaluation_options, execution_options)
    grid = replace(
        grid, sampler="kdtree-strat", size=[size / 100 for size in _EXTRA_PERCENTAGES], classifier=_EXTRA_CLASSIFIERS
    )
    extra_options = replace(evaluation_options, runs=min(experiment.run_counts[0], _EXTRA_RUN_COUNT))
    extra_experiment = build_experiment(datasets, build_config_grid(grid, ""), grid, extra_options, execution_options)
    results = execute_experiment(experiment, execution_options)
    extra_results = execute_experiment(extra_experiment, execution_options)

    reproduction = Reproduction(run_metadata=build_run_metadata(experiment))
    grid_shape = (len(SAMPLER_NAMES), len(SAMPLE_PERCENTAGES), len(EXTRACTOR_NAMES))
    accuracy = 100 * _average_measurement(results, "accuracy", grid_shape)
    _add_figure_4(reproduction, accuracy)
    small_sizes = [size for size in SAMPLE_PERCENTAGES if size <= 30]
    for sampler, gains in zip(SAMPLER_NAMES[2:], accuracy[2:] - accuracy[0], strict=True):
        _add_table(reproduction, f"Figure 5: points that {sampler} gains over random", gains, small_sizes, "+z.1f")
    _add_table(reproduction, "Features kept, kdtree-strat", _average_measurement(results, "features", grid_shape)[-1])
    if execution_options.timings:
        milliseconds = 1000 * _average_measurement(results, "seconds", grid_shape)[-1]
        _add_table(reproduction, "Milliseconds to fit and predict, kdtree-strat", milliseconds, format_spec=".2f")
    extra_shape = (len(_EXTRA_PERCENTAGES), len(EXTRACTOR_NAMES), len(_EXTRA_CLASSIFIERS))
    extra_accuracy = 100 * _average_measurement(extra_results, "accuracy", extra_shape)
    for index, classifier in enumerate(_EXTRA_CLASSIFIERS):
        title = f"Accuracy % with {classifier}, kdtree-strat, {format_count(extra_experiment.run_counts[0], 'run')}"
        _add_table(reproduction, title, extra_accuracy[..., index], _EXTRA_PERCENTAGES, highlight_best=True)
    _add_claims(reproduction, accuracy[:, [SAMPLE_PERCENTAGES.index(size) for size in range(10, 101, 10)]])
    notes = [
        f"Means over {format_count(len(experiment.datasets), 'dataset')} and "
        f"{format_count(experiment.run_counts[0], 'stratified 80/20 split')}. "
        "The paper's tenth dataset, hypothyroid, is not bundled; pass its file as DATA to add it.",
    ]
    if not execution_options.timings:
        notes.append("Pass --timings to add a table of run times.")
    return reproduction, reproduction.build_report("fecli reproduce sampling", notes)


def _average_measurement(results: ExperimentResults, name: str, grid_shape: tuple[int, ...]) -> Floats:
    """Return each configuration's mean of `name`, such as "accuracy", over all datasets and train/test splits.

    The means are reshaped to `grid_shape`, such as (sampler_count, size_count, extractor_count).
    """
    matrices = [results.get_measurement_matrix(index, name) for index in range(len(results.experiment.datasets))]
    return np.asarray(np.mean(matrices, axis=(0, 1))).reshape(grid_shape)


def _add_table(
    reproduction: Reproduction,
    title: str,
    values: Floats,
    sizes: Sequence[int] = SAMPLE_PERCENTAGES,
    format_spec: str = ".1f",
    highlight_best: bool = False,
) -> None:
    """Add `values`, indexed by [training sample size, extractor], to `reproduction` as a table and as output rows.

    `sizes` are percentages of the training rows; rows of `values` beyond `len(sizes)` are omitted. `highlight_best`
    marks the maximum of each row.
    """
    rows: list[list[ReportCell]] = []
    for size, row in zip(sizes, values, strict=False):
        rows.append([f"{size}%"])
        for index, (extractor, value) in enumerate(zip(EXTRACTOR_NAMES, row, strict=True)):
            text = format(value, format_spec)
            rows[-1].append(StyledText(f"* {text}", "best") if highlight_best and index == row.argmax() else text)
            reproduction.add_measurement(title, f"{extractor} at {size}%", value)
    reproduction.tables.append(ReportTable(title, ["size", *EXTRACTOR_NAMES], rows))


def _add_figure_4(reproduction: Reproduction, accuracy: Floats) -> None:
    """Add the sampling paper's Figure 4 to `reproduction`: a table and a plot of accuracy by sample size per sampler.

    `accuracy` is in percent, and is indexed by [sampler, training sample size, extractor].
    """
    panels = []
    for letter, sampler, values in zip("abcd", SAMPLER_NAMES, accuracy, strict=True):
        title = f"Figure 4{letter}: naive Bayes accuracy %, {sampler}"
        _add_table(reproduction, title, values, highlight_best=True)
        peak_size = SAMPLE_PERCENTAGES[int(values[:, EXTRACTOR_NAMES.index("npar")].argmax())]
        reproduction.add_measurement(title, "size of npar's peak, %", peak_size, _PAPER_PEAK_PERCENTAGES[sampler])
        note = f"NPAR peaks at {peak_size}%; in the paper, at {_PAPER_PEAK_PERCENTAGES[sampler]}%."
        reproduction.tables[-1] = replace(reproduction.tables[-1], notes=[note])
        curves = [
            Curve(extractor, SAMPLE_PERCENTAGES, column.tolist())
            for extractor, column in zip(EXTRACTOR_NAMES, values.T, strict=True)
        ]
        panels.append(PlotPanel(f"({letter}) {sampler}", "sample size (%)", curves))
    reproduction.plots.append(LinePlot(panels))


def _add_claims(reproduction: Reproduction, accuracy: Floats) -> None:
    """Test ten claims of Pechenizkiy et al. (2006) on sampling and feature extraction; record them in `reproduction`.

    `accuracy` is in percent, and is indexed by [sampler, training sample size, feature extractor], with the sizes 10%,
    20%, ..., 100% of the training rows.
    """
    plain, pca, par, npar = np.moveaxis(accuracy, 2, 0)  # each is indexed by [sampler, size]
    best_without_npar = np.max([plain, pca, par], axis=0)
    plain_leads = (plain - np.max([pca, par, npar], axis=0))[:, 0]
    reproduction.add_claim(
        "At 10%, no extraction is best",
        (plain_leads >= 0).all(),
        f"plain's lead is at most {plain_leads.max():+.1f} points",
    )
    lead = (npar - best_without_npar)[:, 1:].min()
    reproduction.add_claim("From 20%, NPAR is best", lead > 0, f"its lead is at least {lead:+.1f} points")
    leads_over_full_size = npar - best_without_npar[:, -1:]
    lead = leads_over_full_size[:, 2:].min()
    reproduction.add_claim(
        "From 30%, NPAR beats the others on all rows", lead > 0, f"its lead is at least {lead:+.1f} points"
    )
    lead = leads_over_full_size[:2, 3:].min()
    reproduction.add_claim(
        "Above 30%, that lead is 2 points or more (random, stratified)", lead >= 2, f"it is at least {lead:+.1f} points"
    )
    peak_sizes = 10 + 10 * npar.argmax(axis=1)
    reproduction.add_claim(
        "NPAR peaks at 60% to 80% of the rows",
        ((peak_sizes >= 60) & (peak_sizes <= 80)).all(),
        "it peaks at " + " or ".join(f"{size}%" for size in np.unique(peak_sizes)),
    )
    par_leads = (par - plain)[:2, :4]
    reproduction.add_claim(
        "Below 50%, PAR trails no extraction",
        (par_leads < 0).all(),
        f"PAR's lead is at least {par_leads.min():+.1f} points",
    )
    is_pca_worst = accuracy[:, :3].argmin(axis=2) == EXTRACTOR_NAMES.index("pca")
    reproduction.add_claim(
        "Up to 30%, PCA is worst", is_pca_worst.all(), f"it is in {is_pca_worst.sum()} of {is_pca_worst.size} cases"
    )
    sampler_ranges = np.ptp(accuracy.mean(axis=2), axis=0)  # for each size, the best sampler minus the worst
    reproduction.add_claim(
        "The sampler matters for small samples, and not above 30%",
        sampler_ranges[3:].max() < min(0.5, float(sampler_ranges[:3].max())),
        f"samplers differ by {sampler_ranges[0]:.1f} points at 10%, "
        f"and by at most {sampler_ranges[3:].max():.1f} above 30%",
    )
    random, stratified, kdtree, kdtree_stratified = accuracy[:, :3].mean(axis=(1, 2))
    reproduction.add_claim(
        "Stratified and kd-tree sampling have a similar effect",
        abs(stratified - kdtree) < 0.5,
        f"up to 30% they differ by {abs(stratified - kdtree):.1f} points",
    )
    reproduction.add_claim(
        "For small samples, kdtree-strat is the best sampler",
        kdtree_stratified > max(random, stratified, kdtree),
        f"up to 30%, over random: stratified {stratified - random:+.1f}, "
        f"kdtree {kdtree - random:+.1f}, kdtree-strat {kdtree_stratified - random:+.1f}",
    )
