"""Fekri Ershad and Hashemi: Dispelling classes gradually to improve quality of feature reduction approaches.

DCG (dispelling classes gradually) shifts each class by a multiple of α before feature extraction. The paper specifies
no splits, scaling or kernel, and selects α by the test error that it reports. Each comparison is therefore made twice:
at the best α on the test rows (the peak), as in the paper, and with α tuned on the training rows (auto).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fecli import bundled_datasets
from fecli.commands.sweep_alpha import build_alpha_experiment
from fecli.core.arrays import Floats
from fecli.experiments import statistics
from fecli.experiments.alpha_ranges import compute_alpha_ranges
from fecli.experiments.execute import execute_experiment
from fecli.experiments.experiment import Experiment, ExperimentResults
from fecli.messages import format_count
from fecli.options.definitions import EvaluationOptions, ExecutionOptions, PipelineOptions
from fecli.pipeline.config import build_config_grid
from fecli.reports.experiment_formatting import build_run_metadata
from fecli.reports.report import Curve, LinePlot, PlotPanel, Report, ReportTable
from fecli.reproductions.reproduction import PAPER_INPUT_OPTIONS, Reproduction, to_display_text

DATASET_NAMES = ("haberman", "breast-cancer", "glass", "lung-cancer")
EXTRACTOR_NAMES = ("pca", "srda", "reda")
_KNN = "knn:k=auto"
_SVM = "svm"
DEFAULT_RUN_COUNT = 20

# The paper's accuracies in percent. Table 1 is for haberman, SRDA and kNN, at α = 1 to 30.
TABLE_1 = (
    *(64.27, 64.06, 65.09, 64.32, 64.68, 64.27, 64.05, 63.98, 63.77, 63.87, 63.69, 63.99, 63.76, 64.23, 63.67),
    *(63.89, 64.29, 64.80, 65.09, 65.87, 66.37, 66.10, 66.13, 66.30, 65.43, 65.80, 65.43, 64.80, 65.20, 65.06),
)
# For each dataset and extractor: (α, kNN without DCG, kNN with DCG, SVM without DCG, SVM with DCG).
TABLES_2_TO_7 = {
    "haberman": [(6, 70.45, 71.42, 73.22, 76.65), (22, 63.89, 66.20, 70.31, 75.42), (28, 64.75, 66.70, 68.63, 71.92)],
    "breast-cancer": [
        (5, 80.86, 87.06, 81.32, 89.05),
        (0, 88.69, 88.69, 89.32, 89.32),
        (14, 91.34, 92.15, 92.05, 94.11),
    ],
    "glass": [(2, 64.46, 65.52, 66.52, 67.02), (57, 56.69, 63.23, 53.62, 62.77), (0, 65.58, 65.58, 65.58, 66.43)],
    "lung-cancer": [
        (2, 35.29, 42.22, 43.82, 51.74),
        (47, 52.23, 54.50, 56.72, 60.11),
        (76, 49.36, 53.79, 52.04, 56.03),
    ],
}
ALPHAS = tuple(map(float, sorted({*range(31), *range(35, 81, 5), 47, 57, 76})))
_NEGATIVE_ALPHAS = (-1.0, -5.0, -20.0)
_ROUNDING_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class _AlphaCurve:
    """The test accuracies in percent of one dataset, extractor and classifier."""

    accuracies: Floats
    """For the fixed alphas, of shape (run_count, len(ALPHAS)). Column 0 is alpha 0, which disables DCG."""
    auto_accuracies: Floats
    """For alpha tuned on the training rows, of shape (run_count,)."""

    @property
    def peak_index(self) -> int:
        """The index of the alpha (class shift size) with the highest mean test accuracy; the smallest wins a tie."""
        return int(np.round(self.accuracies.mean(axis=0), 9).argmax())


type _AlphaCurves = dict[tuple[str, str, str], _AlphaCurve]
"""Keyed by (dataset name, extractor, classifier)."""


def reproduce_dcg_paper(
    extra_sources: Sequence[str],
    pipeline_options: PipelineOptions,
    evaluation_options: EvaluationOptions,
    execution_options: ExecutionOptions,
) -> tuple[Reproduction, Report]:
    """Rerun the experiments of Fekri Ershad and Hashemi's paper on DCG (dispelling classes gradually).

    Use its four datasets and the data files `extra_sources`. Return the measurements and tested claims, and a report.
    """
    grid = replace(pipeline_options, fe=EXTRACTOR_NAMES, classifier=(_KNN, _SVM), alpha=ALPHAS, search="genetic")
    sources = [*(bundled_datasets.get_dataset_paths()[name] for name in DATASET_NAMES), *extra_sources]
    evaluation_options = replace(evaluation_options, runs=evaluation_options.runs or DEFAULT_RUN_COUNT)
    experiment = build_alpha_experiment(sources, PAPER_INPUT_OPTIONS, grid, evaluation_options, execution_options)

    def build_knn_variant(
        alphas: Sequence[float | str], feature_noise: float = 0, label_noise: float = 0
    ) -> Experiment:
        """Return the experiment with kNN only, at other `alphas` and with noise added to the training rows."""
        configs = build_config_grid(replace(grid, classifier=_KNN, alpha=alphas, search=None), "")
        run_config = replace(experiment.plan.run_config, feature_noise=feature_noise, label_noise=label_noise)
        return replace(experiment, plan=replace(experiment.plan, configs=tuple(configs), run_config=run_config))

    variants = [
        experiment,
        build_knn_variant(_NEGATIVE_ALPHAS),
        build_knn_variant([0, "auto"], feature_noise=1),
        build_knn_variant([0, "auto"], label_noise=0.2),
    ]
    results, negative_results, *noisy_results = (execute_experiment(variant, execution_options) for variant in variants)
    names = [dataset.name for dataset in experiment.datasets]
    curves = {
        (name, extractor, classifier): _get_alpha_curve(results, dataset_index, extractor, classifier)
        for dataset_index, name in enumerate(names)
        for extractor in EXTRACTOR_NAMES
        for classifier in (_KNN, _SVM)
    }
    reproduction = Reproduction(run_metadata=build_run_metadata(experiment))
    _add_table_1(reproduction, curves["haberman", "srda", _KNN])
    for table_number, name in enumerate(names, 2):
        title = f"Table {table_number}: {name}, kNN" if name in DATASET_NAMES else f"{name}, kNN"
        _add_accuracy_table(reproduction, title, curves, [name], _KNN)
    for title, subset in [("Table 6: SVM", names[:2]), ("Table 7: SVM", names[2:4]), ("Further sets: SVM", names[4:])]:
        if subset:
            _add_accuracy_table(reproduction, title, curves, subset, _SVM)
    reproduction.plots.append(LinePlot([_build_knn_panel(name, curves) for name in names]))
    correction = results.compute_resampling_correction(0)
    _add_accuracy_claims(reproduction, curves, correction.test_train_ratio if correction else 0)
    _add_geometry_claims(reproduction, curves, results, negative_results)
    _add_noise_claim(reproduction, noisy_results)
    note = (
        f"Accuracy in %, over {format_count(experiment.run_counts[0], 'stratified 80/20 split')}. "
        "The peak is the best of "
        f"{len(ALPHAS)} values of alpha on the test rows, so it is optimistic; auto tunes alpha on the training rows, "
        "by genetic search."
    )
    return reproduction, reproduction.build_report("fecli reproduce dcg", [note])


def _get_alpha_curve(results: ExperimentResults, dataset_index: int, extractor: str, classifier: str) -> _AlphaCurve:
    """Return the test accuracies, in percent, of one dataset, extractor and classifier for each split and alpha.

    Alpha is the size of the shift that moves the classes apart before feature extraction.
    """
    config_indices = [
        index
        for index, config in enumerate(results.experiment.plan.configs)
        if config.result_columns["fe"] == extractor and config.result_columns["classifier"] == classifier
    ]
    accuracies = 100 * results.get_measurement_matrix(dataset_index, "accuracy")[:, config_indices]
    return _AlphaCurve(accuracies[:, :-1], accuracies[:, -1])  # auto is the last configuration


def _add_table_1(reproduction: Reproduction, curve: _AlphaCurve) -> None:
    """Add a table to `reproduction` that compares the mean accuracies in `curve` with the DCG paper's Table 1.

    It covers the class shifts alpha = 1 to 30 for the Haberman dataset, the SRDA extractor and k-NN.
    """
    title = "Table 1: haberman, SRDA, kNN"
    rows = []
    for alpha, (accuracy, published) in enumerate(zip(curve.accuracies.mean(axis=0)[1:31], TABLE_1, strict=True), 1):
        reproduction.add_measurement(title, f"alpha {alpha}", accuracy, published)
        rows.append([str(alpha), f"{accuracy:.2f}", f"{published:.2f}"])
    rows = [left + right for left, right in zip(rows[:15], rows[15:], strict=True)]
    reproduction.tables.append(ReportTable(title, ["alpha", "ours", "paper"] * 2, rows, label_column_count=0))


def _add_accuracy_table(
    reproduction: Reproduction, title: str, curves: _AlphaCurves, dataset_names: list[str], classifier: str
) -> None:
    """Add a table of each extractor's accuracy without and with DCG, next to any published values.

    DCG shifts the classes apart before feature extraction. `curves` has the accuracies by shift size, keyed by (dataset
    name, extractor, classifier).
    """
    has_paper_alpha = classifier == _KNN and dataset_names[0] in TABLES_2_TO_7
    rows = []
    for name in dataset_names:
        for extractor_index, extractor in enumerate(EXTRACTOR_NAMES):
            curve = curves[name, extractor, classifier]
            label = f"{name} {extractor}" if classifier == _SVM else extractor
            means = curve.accuracies.mean(axis=0)
            paper_without_dcg = paper_with_dcg = None
            paper_cells = ["", ""]
            if name in TABLES_2_TO_7:
                paper_alpha, *published = TABLES_2_TO_7[name][extractor_index]
                paper_without_dcg, paper_with_dcg = published[:2] if classifier == _KNN else published[2:]
                paper_cells = [f"{paper_without_dcg:.1f}", f"{paper_with_dcg:.1f}"]
            reproduction.add_measurement(title, f"{label}, alpha 0", means[0], paper_without_dcg)
            reproduction.add_measurement(title, f"{label}, peak", means[curve.peak_index], paper_with_dcg)
            reproduction.add_measurement(title, f"{label}, auto", float(curve.auto_accuracies.mean()))
            fixed_alpha_cells = [f"{means[0]:.1f}"]
            if has_paper_alpha:
                accuracy = means[ALPHAS.index(paper_alpha)]
                reproduction.add_measurement(
                    title, f"{label}, the paper's alpha {paper_alpha}", accuracy, paper_with_dcg
                )
                paper_cells[1] += f" ({paper_alpha:>2})"
                fixed_alpha_cells.append(f"{accuracy:.1f}")
            peak_cell = f"{means[curve.peak_index]:.1f} ({ALPHAS[curve.peak_index]:>2.0f})"
            rows.append([label, *paper_cells, *fixed_alpha_cells, peak_cell, f"{curve.auto_accuracies.mean():.1f}"])
    fixed_alpha_headers = ["ours: no DCG", "paper's alpha"] if has_paper_alpha else ["ours: no DCG"]
    headers = ["", "paper: no DCG", "paper: DCG", *fixed_alpha_headers, "peak (alpha)", "auto"]
    reproduction.tables.append(ReportTable(title, headers, rows))


def _build_knn_panel(dataset_name: str, curves: _AlphaCurves) -> PlotPanel:
    """Plot the k-NN accuracy on one dataset against alpha (the size of the class shift), one curve per extractor."""
    accuracies_by_extractor = {name: curves[dataset_name, name, _KNN].accuracies for name in EXTRACTOR_NAMES}
    lines = [
        Curve(extractor, ALPHAS, accuracies.mean(axis=0).tolist(), accuracies.std(axis=0).tolist())
        for extractor, accuracies in accuracies_by_extractor.items()
    ]
    return PlotPanel(f"{dataset_name}, kNN", "alpha", lines, y_axis_group=dataset_name)


def _add_accuracy_claims(reproduction: Reproduction, curves: _AlphaCurves, test_train_ratio: float) -> None:
    """Test the claims of the DCG (dispelling classes gradually) paper on accuracy, and record them in `reproduction`.

    DCG shifts the classes apart by a factor alpha before feature extraction. `curves` maps (dataset, extractor,
    classifier) to accuracies by split and alpha. No shift is compared with the alpha that is best on the test rows,
    tuned on the training rows, and published. `test_train_ratio` is test rows per training row, for the corrected
    resampled t-test.
    """
    peak_gains = np.array(
        [np.mean(curve.accuracies[:, curve.peak_index] - curve.accuracies[:, 0]) for curve in curves.values()]
    )
    reproduction.add_claim(
        "In most cases some alpha beats alpha 0, on the rows that choose it",
        np.mean(peak_gains > _ROUNDING_TOLERANCE) > 0.5,
        f"the peak gains {peak_gains.mean():+.1f} points on average, "
        f"and gains in {np.sum(peak_gains > _ROUNDING_TOLERANCE)} of {len(peak_gains)} cases",
    )
    for classifier, label in [(_KNN, "kNN"), (_SVM, "SVM")]:
        gains = np.column_stack(
            [
                curve.auto_accuracies - curve.accuracies[:, 0]
                for (*_, name), curve in curves.items()
                if name == classifier
            ]
        )
        run_count, case_count = gains.shape
        p_values = (
            statistics.compute_corrected_t_test(gains, test_train_ratio) if run_count > 1 else np.ones(case_count)
        )
        significant_count = int(np.sum((p_values < statistics.SIGNIFICANCE_LEVEL) & (gains.mean(axis=0) > 0)))
        reproduction.add_claim(
            f"DCG raises {label} accuracy on unseen rows",
            gains.mean() > 0 and 2 * significant_count > case_count,
            f"auto gains {gains.mean():+z.2f} points on average; "
            f"the gain is real in {significant_count} of {case_count} cases",
        )
    means_and_alphas = [
        (curves[name, extractor, _KNN].accuracies.mean(axis=0), paper_alpha)
        for name, published_rows in TABLES_2_TO_7.items()
        for extractor, (paper_alpha, *_) in zip(EXTRACTOR_NAMES, published_rows, strict=True)
    ]
    gains = np.array([means[ALPHAS.index(alpha)] - means[0] for means, alpha in means_and_alphas if alpha])
    reproduction.add_claim(
        "With DCG, accuracy is never lower",
        gains.min() > -_ROUNDING_TOLERANCE,
        f"the paper's own alphas gain {gains.mean():+.1f} points on average, "
        f"and lose in {np.sum(gains < -_ROUNDING_TOLERANCE)} of {len(gains)} cases",
    )


def _add_geometry_claims(
    reproduction: Reproduction, curves: _AlphaCurves, results: ExperimentResults, negative_results: ExperimentResults
) -> None:
    """Test the DCG (dispelling classes gradually) paper's claims about its class shift; record them in `reproduction`.

    DCG shifts each class by a factor alpha before feature extraction. The claims are that -alpha and alpha give the
    same accuracy, that the shift always separates classes, and that some alphas move them closer. `results` and its
    accuracy `curves` are for alpha ≥ 0, and `negative_results` is for k-NN at alpha -1, -5 and -20.
    """
    max_difference = max(
        abs(
            100 * record["accuracy"]
            - curves[record["dataset"], record["fe"], _KNN].accuracies[:, ALPHAS.index(-record["alpha"])].mean()
        )
        for record in negative_results.summary_records
    )
    reproduction.add_claim(
        "A negative alpha gives the positive one's result",
        max_difference < 0.5,
        f"at 1, 5 and 20 they differ by up to {max_difference:.1f} points",
    )
    ranges_by_dataset = compute_alpha_ranges(results)[:: len(results.experiment.plan.configs)]
    upper_bounds = [ranges.problem_maker_range[1] for ranges in ranges_by_dataset]
    evidence = (
        f"a positive alpha first brings classes closer on {np.count_nonzero(upper_bounds)} of {len(upper_bounds)} "
        f"sets, up to alpha {max(upper_bounds):.1f}"
    )
    reproduction.add_claim("The shift always moves classes apart (inequality 1)", not any(upper_bounds), evidence)
    reproduction.add_claim("Some alphas bring classes closer (the problem-maker range)", any(upper_bounds), evidence)


def _add_noise_claim(reproduction: Reproduction, noisy_results: list[ExperimentResults]) -> None:
    """Test the claim that DCG (shifting classes apart) improves accuracy on noisy data, and add it to `reproduction`.

    `noisy_results` has two experiments: one with feature noise, then one with label noise.
    """
    title = "Noisy training rows, kNN, all sets and extractors"
    rows = []
    gains = []
    for label, results in zip(["noise of 1 sd", "20% wrong labels"], noisy_results, strict=True):
        without_dcg, with_dcg = (
            100 * np.mean([record["accuracy"] for record in results.summary_records if record["alpha"] == alpha])
            for alpha in (0, "auto")
        )
        reproduction.add_measurement(title, f"{label}, alpha 0", without_dcg)
        reproduction.add_measurement(title, f"{label}, auto", with_dcg)
        rows.append([to_display_text(label), f"{without_dcg:.1f}", f"{with_dcg:.1f}"])
        gains.append(with_dcg - without_dcg)
    reproduction.tables.append(ReportTable(title, ["", "no DCG", "auto"], rows))
    reproduction.add_claim(
        "DCG makes extraction tolerate noise",
        min(gains) >= 1,
        f"auto gains {gains[0]:+z.2f} points under noise and {gains[1]:+z.2f} under wrong labels; "
        "one point would count",
    )
