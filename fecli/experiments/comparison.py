"""Test which score differences between the methods in a set of trials are statistically significant.

A "method" is one pipeline configuration. A "factor" is one axis of the grid, such as the sampler, and its "levels" are
the values that it takes.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from fecli.core.arrays import Floats
from fecli.errors import DataError
from fecli.experiments import statistics
from fecli.experiments.trials_reader import GRID_FACTORS, Trials
from fecli.messages import format_list, logger
from fecli.metrics.rounding import compute_score_unit, compute_typical_magnitude
from fecli.metrics.scores import METRICS, Metric

FACTOR_LABELS = {"sampler": "sampler", "fe": "extractor", "classifier": "classifier"}
"""The factors whose levels are compared with each other, and their display names."""
_MAX_METHODS_FOR_ALL_PAIRS = 12
"""With more methods than this, each is tested against the top-ranked method only."""


@dataclass(frozen=True)
class PairwiseTest:
    """A significance test between two methods. The statistic of the test decides which of them is the better."""

    better_index: int
    worse_index: int
    p_value: float
    adjusted_p_value: float
    """After Holm's correction for multiple comparisons."""
    is_significant: bool


@dataclass(frozen=True, eq=False)
class MethodComparison:
    """The mean scores, ranks and pairwise tests of all methods, within one dataset or across datasets."""

    dataset_name: str | None
    """None for the comparison across datasets."""
    observation_count: int
    """The number of runs within a dataset, or the number of datasets."""
    mean_scores: Floats
    ranks: Floats
    pairwise_tests: list[PairwiseTest]
    friedman_p_value: float | None = None

    @property
    def ranked_method_indices(self) -> list[int]:
        """The indices of the compared methods, sorted by rank, best first.

        If another method significantly outperforms the top-ranked one, the best-ranked method that is not significantly
        outperformed is moved to the front.
        """
        order: list[int] = np.argsort(self.ranks, kind="stable").tolist()
        outperformed = {test.worse_index for test in self.pairwise_tests if test.is_significant}
        best_index = next((index for index in order if index not in outperformed), order[0])
        return [best_index, *(index for index in order if index != best_index)]

    def find_pairwise_test(self, first_index: int, second_index: int) -> PairwiseTest | None:
        """Return the test between two methods, in either order, or None if the pair was not tested."""
        pair = {first_index, second_index}
        return next((test for test in self.pairwise_tests if {test.better_index, test.worse_index} == pair), None)


@dataclass(frozen=True, eq=False)
class FactorComparison:
    """A comparison of the levels of one factor, each averaged over the same settings of the other factors."""

    factor: str
    factor_levels: list[str]
    common_config_count: int
    """The number of configurations in each level's mean."""
    comparisons: list[MethodComparison]
    """In the order of `ComparisonResult.comparisons`. Empty if the levels have no setting in common."""


@dataclass(frozen=True, eq=False)
class ComparisonResult:
    """Everything that `fecli compare` reports."""

    trials: Trials
    """Has only the first method of each identical group, unless that would leave no pair to test."""
    comparisons: list[MethodComparison]
    """If there are several datasets, the comparison across them comes first."""
    factor_comparisons: list[FactorComparison]
    identical_method_groups: list[list[str]]
    """Groups of methods whose scores are equal in every run."""

    @property
    def are_all_identical(self) -> bool:
        """Whether all compared pipeline configurations have the same score in every train/test split."""
        return self.identical_method_groups == [self.trials.method_names]


def compare_trials(trials: Trials) -> ComparisonResult:
    """Test whether pipeline configurations differ significantly, given their score on each train/test split (`trials`).

    If several pipeline steps vary, also compare the alternatives for each step, such as the samplers.
    """
    untestable_datasets = [name for name, correction in trials.resampling_corrections.items() if correction is None]
    if untestable_datasets and len(trials.scores_by_dataset) == 1:
        raise DataError("One split of one dataset is not enough for a significance test. Use --runs 30.")
    if untestable_datasets:
        logger.info(
            f"{format_list(untestable_datasets, 4)}: only one test set each, so no per-dataset significance tests."
        )
    groups = _group_identical_methods(trials)
    distinct_trials = _select_methods(trials, [group[0] for group in groups]) if len(groups) > 1 else trials
    return ComparisonResult(
        distinct_trials,
        _compare_methods(distinct_trials),
        _compare_factors(trials),
        [[trials.method_names[index] for index in group] for group in groups if len(group) > 1],
    )


def _group_identical_methods(trials: Trials) -> list[list[int]]:
    """Group the indices of the pipeline configurations whose scores are equal on every split of every dataset."""
    unit_scores = [scores / compute_score_unit(scores) for scores in trials.scores_by_dataset.values()]
    all_scores = np.vstack(unit_scores).round(statistics.SCORE_COMPARISON_DECIMALS)
    groups: dict[tuple[float, ...], list[int]] = {}
    for method_index, method_scores in enumerate(all_scores.T.tolist()):
        groups.setdefault(tuple(method_scores), []).append(method_index)
    return list(groups.values())


def _select_methods(trials: Trials, method_indices: list[int]) -> Trials:
    """Return a copy of `trials` with only the pipeline configurations at `method_indices`, and their scores."""
    return replace(
        trials,
        method_names=[trials.method_names[index] for index in method_indices],
        factor_levels=[trials.factor_levels[index] for index in method_indices],
        scores_by_dataset={name: scores[:, method_indices] for name, scores in trials.scores_by_dataset.items()},
    )


def _compare_factors(trials: Trials) -> list[FactorComparison]:
    """Test the alternatives for each pipeline step (sampler, feature extractor, classifier) against each other.

    `trials` holds the per-split scores of a grid of pipelines. Return one result per step that varies, or [] if only
    one grid parameter varies, because that would repeat the comparison of whole pipelines.
    """
    levels_by_factor = zip(GRID_FACTORS, zip(*trials.factor_levels, strict=True), strict=True)
    varying_factors = [factor for factor, levels in levels_by_factor if len(set(levels)) > 1]
    if len(varying_factors) == 1:
        return []
    return [_compare_factor_levels(trials, factor) for factor in varying_factors if factor in FACTOR_LABELS]


def _compare_factor_levels(trials: Trials, factor: str) -> FactorComparison:
    """Test the alternatives ("levels") for one pipeline step `factor`, such as "sampler", for significant differences.

    `trials` holds the per-split scores of a grid of pipelines. An alternative's score on a split is its mean over those
    combinations of the other grid parameters that were evaluated with every alternative.
    """
    factor_index = GRID_FACTORS.index(factor)
    methods_by_level: dict[str, dict[tuple[str, ...], int]] = {}
    for method_index, levels in enumerate(trials.factor_levels):
        other_levels = levels[:factor_index] + levels[factor_index + 1 :]
        methods_by_level.setdefault(levels[factor_index], {})[other_levels] = method_index
    level_names = list(methods_by_level)
    common_settings = sorted(set.intersection(*map(set, methods_by_level.values())))
    if not common_settings:
        return FactorComparison(factor, level_names, 0, [])
    method_groups = [[methods[setting] for setting in common_settings] for methods in methods_by_level.values()]
    level_trials = replace(
        trials,
        method_names=level_names,
        factor_levels=[(level,) for level in level_names],
        scores_by_dataset={
            name: np.column_stack([scores[:, group].mean(axis=1) for group in method_groups])
            for name, scores in trials.scores_by_dataset.items()
        },
    )
    return FactorComparison(factor, level_names, len(common_settings), _compare_methods(level_trials))


def _compare_methods(trials: Trials) -> list[MethodComparison]:
    """Rank the pipeline configurations by their per-split scores in `trials`, and test for significant differences.

    Return one comparison across datasets (Wilcoxon signed-rank test) if there are several, then one per dataset that
    has at least two distinct test sets (corrected resampled t-test).
    """
    comparisons = []
    metric = METRICS[trials.metric_name]
    if len(trials.scores_by_dataset) > 1:
        mean_scores = np.array([scores.mean(axis=0) for scores in trials.scores_by_dataset.values()])
        comparisons.append(_compare_across_datasets(mean_scores, metric))
    for name, scores in trials.scores_by_dataset.items():
        if correction := trials.resampling_corrections[name]:
            comparisons.append(_compare_within_dataset(name, scores, correction, metric.direction))
    return comparisons


def _compare_within_dataset(
    dataset_name: str, scores: Floats, correction: statistics.ResamplingCorrection, direction: int
) -> MethodComparison:
    """Compare pipelines by the corrected resampled t-test on `scores` of shape (split_count, config_count).

    `correction` holds the test-to-train size ratio and the splits to use. `direction` is 1 if higher scores are better,
    and -1 if lower ones are.
    """
    mean_scores = scores.mean(axis=0)
    ranks = statistics.compute_method_ranks(direction * mean_scores[None])[0]
    pairs = _choose_pairs_to_test(ranks)
    differences = np.column_stack([scores[:, first] - scores[:, second] for first, second in pairs])
    differences /= compute_score_unit(scores)
    p_values = statistics.compute_corrected_t_test(differences[correction.run_indices], correction.test_train_ratio)
    return MethodComparison(dataset_name, len(scores), mean_scores, ranks, _build_pairwise_tests(pairs, p_values))


def _compare_across_datasets(scores: Floats, metric: Metric) -> MethodComparison:
    """Compare methods by Wilcoxon signed-rank tests on `scores` of shape (dataset_count, method_count).

    If `metric` is in the unit of each dataset's target, differences are relative to that dataset's median score. With
    three or more methods, no pair is significant unless the Friedman test is.
    """
    signed_scores = metric.direction * scores
    ranks = statistics.compute_method_ranks(signed_scores).mean(axis=0)
    if metric.is_regression and not metric.is_fraction:
        signed_scores /= [[compute_typical_magnitude(row)] for row in scores]
    pairs = []
    p_values = []
    for first, second in _choose_pairs_to_test(ranks):
        rank_sum, p_value = statistics.compute_wilcoxon_test(signed_scores[:, first] - signed_scores[:, second])
        pairs.append((first, second) if rank_sum >= 0 else (second, first))
        p_values.append(p_value)
    friedman_p_value = statistics.compute_friedman_p_value(scores) if len(ranks) > 2 else None
    passes_omnibus_test = friedman_p_value is None or friedman_p_value < statistics.SIGNIFICANCE_LEVEL
    tests = _build_pairwise_tests(pairs, np.array(p_values), passes_omnibus_test)
    return MethodComparison(None, len(scores), scores.mean(axis=0), ranks, tests, friedman_p_value)


def _choose_pairs_to_test(ranks: Floats) -> list[tuple[int, int]]:
    """Return the (better, worse) index pairs to test, given each method's rank (1 is best).

    These are all pairs for up to 12 methods, and otherwise only the pairs that include the top-ranked method.
    """
    order = np.argsort(ranks, kind="stable").tolist()
    if len(order) <= _MAX_METHODS_FOR_ALL_PAIRS:
        return list(combinations(order, 2))
    return [(order[0], index) for index in order[1:]]


def _build_pairwise_tests(
    pairs: list[tuple[int, int]], p_values: Floats, passes_omnibus_test: bool = True
) -> list[PairwiseTest]:
    """Apply Holm's correction to `p_values`, one per (better, worse) pair of method indices, and test them at 0.05.

    If `passes_omnibus_test` is False (the Friedman test found no difference), no pair is marked significant.
    """
    adjusted_p_values = statistics.apply_holm_correction(p_values).tolist()
    return [
        PairwiseTest(*pair, p_value, adjusted, passes_omnibus_test and adjusted < statistics.SIGNIFICANCE_LEVEL)
        for pair, p_value, adjusted in zip(pairs, p_values.tolist(), adjusted_p_values, strict=True)
    ]
