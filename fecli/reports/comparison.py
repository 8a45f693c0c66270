"""The report of `compare`: method rankings, significance tests and their conclusions."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from fecli.experiments.comparison import FACTOR_LABELS, ComparisonResult, FactorComparison, MethodComparison
from fecli.experiments.experiment import ResultRecord
from fecli.experiments.statistics import SIGNIFICANCE_LEVEL
from fecli.messages import format_count
from fecli.metrics.scores import METRICS, Metric
from fecli.reports.report import CriticalDifferencePlot, Report, ReportCell, ReportTable, StyledText

_MAX_DATASET_TABLES = 4
_MAX_LISTED_DATASETS = 3


def build_comparison_records(result: ComparisonResult) -> list[ResultRecord]:
    """Return one CSV/JSON record for each pairwise test, within each dataset and across datasets."""
    method_names = result.trials.method_names
    return [
        {
            "dataset": "(all)" if comparison.dataset_name is None else comparison.dataset_name,
            "method": method_names[test.better_index],
            "versus": method_names[test.worse_index],
            "rank": float(comparison.ranks[test.better_index]),
            "versus_rank": float(comparison.ranks[test.worse_index]),
            "score": float(comparison.mean_scores[test.better_index]),
            "difference": float(comparison.mean_scores[test.better_index] - comparison.mean_scores[test.worse_index]),
            "test": "wilcoxon" if comparison.dataset_name is None else "corrected-t",
            "p": test.p_value,
            "p_holm": test.adjusted_p_value,
            "p_friedman": comparison.friedman_p_value,
            "verdict": "better" if test.is_significant else "cannot be told apart",
        }
        for comparison in result.comparisons
        for test in comparison.pairwise_tests
    ]


def build_comparison_report(result: ComparisonResult) -> Report:
    """Build the report of a statistical comparison of pipelines: ranking tables and a critical difference diagram.

    The tables rank the alternatives for each pipeline step, such as the samplers, and then whole pipelines.
    """
    trials = result.trials
    factor_tables = [_build_factor_table(factor, METRICS[trials.metric_name]) for factor in result.factor_comparisons]
    method_tables = _build_method_tables(result)
    plot = _build_critical_difference_plot(result.comparisons[0], trials.method_names, method_tables[0].title)
    digests = {f"digest of {name}": digest for name, digest in trials.dataset_digests.items()}
    return Report("fecli compare", [*factor_tables, *method_tables], [plot], {"seed": trials.seed} | digests)


def describe_identical_methods(result: ComparisonResult) -> list[str]:
    """Return a note that lists the pipelines with equal scores on every train/test split, or [] if there are none."""
    metric_name = METRICS[result.trials.metric_name].display_name
    groups = "; ".join(" = ".join(names) for names in result.identical_method_groups)
    if result.are_all_identical:
        return [f"All methods have the same {metric_name} in every run: {groups}."]
    return [f"Identical {metric_name} in every run, so only the first is listed: {groups}."] if groups else []


def _build_method_tables(result: ComparisonResult) -> list[ReportTable]:
    """Return the overall ranking of the methods, followed by their results on each dataset."""
    names = result.trials.method_names
    metric = METRICS[result.trials.metric_name]
    overall, *by_dataset = result.comparisons
    overall_table = _build_ranking_table(overall, names, metric)
    notes = describe_identical_methods(result)
    if result.are_all_identical:
        row = [names[0], metric.format_table_cell(overall.mean_scores[0])]
        return [ReportTable(overall_table.title, ["method", metric.column_header], [row], notes)]
    overall_table = replace(overall_table, notes=[*notes, *overall_table.notes])
    if len(by_dataset) > _MAX_DATASET_TABLES:
        return [overall_table, _build_dataset_summary_table(result, metric)]
    return [overall_table, *(_build_ranking_table(comparison, names, metric) for comparison in by_dataset)]


def _build_ranking_table(comparison: MethodComparison, names: list[str], metric: Metric) -> ReportTable:
    """Tabulate the methods by rank, each tested against the best, with notes on the significance tests."""
    ranking = comparison.ranked_method_indices
    count = comparison.observation_count
    other_differences = "; ".join(
        f"{names[test.better_index]} outperforms {names[test.worse_index]}"
        for test in comparison.pairwise_tests
        if test.is_significant and ranking[0] not in (test.better_index, test.worse_index)
    )
    notes = [f"Other significant differences: {other_differences}."] if other_differences else []
    correction = (
        f"Holm-corrected for {format_count(len(comparison.pairwise_tests), 'comparison')}. "
        f"The significance level is {SIGNIFICANCE_LEVEL}."
    )
    if comparison.dataset_name is not None:
        title = f"{comparison.dataset_name}: {format_count(count, 'run')}"
        notes.append(f"p-values are from the corrected resampled t-test, {correction}")
    else:
        title = f"Across {count} datasets"
        if (p_value := comparison.friedman_p_value) is not None:
            conclusion = "differ significantly" if p_value < SIGNIFICANCE_LEVEL else "are not significantly different"
            notes.append(f"Friedman test: the methods {conclusion} (p-value {_format_p_value(p_value)}).")
        notes.append(f"p-values are from the Wilcoxon signed-rank test, {correction}")
        # The smallest possible two-sided Wilcoxon p-value is 2 ** (1 - count).
        if len(comparison.pairwise_tests) * 2.0 ** (1 - count) >= SIGNIFICANCE_LEVEL:
            notes.append(f"{count} datasets are too few for any of these differences to be significant.")
    return ReportTable(
        title,
        ["method", "rank", metric.column_header, "difference", "p", "compared with the best"],
        [_build_ranking_row(comparison, names[index], index, ranking[0], metric) for index in ranking],
        notes,
        trailing_text_column_count=1,
    )


def _build_ranking_row(
    comparison: MethodComparison, name: str, method_index: int, best_index: int, metric: Metric
) -> list[ReportCell]:
    """Return a method's table row: name, mean rank, mean score, and its difference from the best with the p-value."""
    score = comparison.mean_scores[method_index]
    rank_and_score = [f"{comparison.ranks[method_index]:.2f}", metric.format_table_cell(score)]
    if method_index == best_index:
        return [StyledText(name, "best"), *rank_and_score, "", "", "best"]
    difference = metric.format_table_cell(score - comparison.mean_scores[best_index], "+")
    test = comparison.find_pairwise_test(best_index, method_index)
    if test is None:
        return [name, *rank_and_score, difference, "", StyledText("not tested", "dim")]
    if not test.is_significant:
        conclusion = StyledText("not significantly different", "good")
    elif test.better_index == best_index:
        conclusion = StyledText("significantly worse", "bad")
    else:
        conclusion = StyledText("significantly better", "good")
    return [name, *rank_and_score, difference, _format_p_value(test.adjusted_p_value), conclusion]


def _format_p_value(p_value: float) -> str:
    """Format `p_value` with three decimals, or as "<0.001"."""
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _build_dataset_summary_table(result: ComparisonResult, metric: Metric) -> ReportTable:
    """Tabulate the mean scores with one row per dataset, for when there are too many datasets for a table each."""
    trials = result.trials
    ranking = result.comparisons[0].ranked_method_indices
    comparisons = {comparison.dataset_name: comparison for comparison in result.comparisons}

    def format_cell(dataset_name: str, method_index: int) -> ReportCell:
        """Format a mean score, marked * if it is the dataset's best, or ~ if it is not significantly different."""
        mean_scores = trials.scores_by_dataset[dataset_name].mean(axis=0)
        text = metric.format_table_cell(mean_scores[method_index])
        signed_scores = metric.direction * mean_scores
        if signed_scores[method_index] == signed_scores.max():
            return StyledText(f"*{text}", "best")
        comparison = comparisons.get(dataset_name)
        test = comparison and comparison.find_pairwise_test(int(signed_scores.argmax()), method_index)
        return StyledText(f"~{text}", "good") if test and not test.is_significant else text

    return ReportTable(
        f"Per dataset: {metric.column_header}",
        ["dataset", *(trials.method_names[index] for index in ranking)],
        [[name, *(format_cell(name, index) for index in ranking)] for name in trials.scores_by_dataset],
        ["* best;  ~ not significantly different from it (corrected resampled t-test, Holm-corrected per dataset)"],
    )


def _build_critical_difference_plot(
    comparison: MethodComparison, names: list[str], title: str
) -> CriticalDifferencePlot:
    """Build the data of a critical difference diagram (Demšar, 2006) for the compared methods, labeled with `names`.

    It has the methods in order of mean rank, and the maximal groups of adjacent methods with no significantly different
    pair. If methods were tested only against the best, it has only the group that starts at the best.
    """
    order = np.argsort(comparison.ranks, kind="stable").tolist()
    tests = comparison.pairwise_tests
    significant_pairs = {frozenset((test.better_index, test.worse_index)) for test in tests if test.is_significant}
    has_all_pairs = len(tests) >= len(order)
    cliques: list[tuple[int, int]] = []
    for first in range(len(order) if has_all_pairs else 1):
        last = first
        while last + 1 < len(order) and significant_pairs.isdisjoint(
            map(frozenset, combinations(order[first : last + 2], 2))
        ):
            last += 1
        if last > first and (not cliques or last > cliques[-1][1]):
            cliques.append((first, last))
    return CriticalDifferencePlot([names[index] for index in order], comparison.ranks[order].tolist(), cliques, title)


def _build_factor_table(factor: FactorComparison, metric: Metric) -> ReportTable:
    """Build the table that ranks the alternatives for one pipeline step, such as the samplers, with significance tests.

    Each score is averaged over the settings of the other steps that were evaluated with every alternative.
    """
    noun = FACTOR_LABELS[factor.factor]
    question = f"Which {noun}?"
    if not factor.comparisons:
        reason = f"The {noun}s cannot be compared, because no configuration was run with every {noun}."
        return ReportTable(question, [], [], summary_sentences=[reason])
    overall, *by_dataset = factor.comparisons
    table = _build_ranking_table(overall, factor.factor_levels, metric)
    configurations = format_count(factor.common_config_count, "configuration")
    return replace(
        table,
        title=f"{question} {table.title}",
        summary_sentences=[
            _summarize_ranking(overall, factor.factor_levels, noun),
            *_summarize_dataset_differences(by_dataset, factor.factor_levels),
        ],
        headers=[noun, *table.headers[1:]],
        notes=[f"Each score is the mean over the {configurations} common to all {noun}s.", *table.notes],
    )


def _summarize_ranking(comparison: MethodComparison, names: list[str], noun: str) -> str:
    """Return a sentence that states which of `names` ranks first, and which others it significantly outperforms.

    `noun` is the sentence's word for the compared methods, such as "sampler".
    """
    best_index, *other_indices = comparison.ranked_method_indices
    tests = {index: test for index in other_indices if (test := comparison.find_pairwise_test(best_index, index))}
    worse = [names[index] for index, test in tests.items() if test.is_significant and test.better_index == best_index]
    tied = [names[index] for index, test in tests.items() if not test.is_significant]
    if len(worse) == len(other_indices):
        return f"{names[best_index]} is the best {noun}: it significantly outperforms {_join_names(worse, 'and')}."
    if not worse:
        return f"{names[best_index]} ranks first, but is not significantly better than any other {noun}."
    caveat = f", but is not significantly different from {_join_names(tied, 'or')}" if tied else ""
    return f"{names[best_index]} ranks first: it significantly outperforms {_join_names(worse, 'and')}{caveat}."


def _summarize_dataset_differences(comparisons: list[MethodComparison], names: list[str]) -> list[str]:
    """Return a sentence on the significant differences within individual datasets, or an empty list if there are none.

    These matter when there are too few datasets for the test across datasets to reach significance.
    """
    datasets_by_difference: dict[str, list[str]] = {}
    for comparison in comparisons:
        for test in comparison.pairwise_tests:
            if test.is_significant:
                difference = f"{names[test.better_index]} outperforms {names[test.worse_index]}"
                datasets_by_difference.setdefault(difference, []).append(str(comparison.dataset_name))
    clauses = []
    for difference, datasets in datasets_by_difference.items():
        is_listed = len(datasets) <= _MAX_LISTED_DATASETS
        clauses.append(
            f"{difference} on {_join_names(datasets, 'and') if is_listed else format_count(len(datasets), 'dataset')}"
        )
    return [f"Significant on individual datasets: {'; '.join(clauses)}."] if clauses else []


def _join_names(names: list[str], conjunction: str) -> str:
    """Join `names` as in "a, b and c"."""
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}" if len(names) > 1 else names[0]
