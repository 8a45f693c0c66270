"""The sentences of the report of `recommend`: its summary and its caveats."""

from fecli.commands.recommend import RecommendResult
from fecli.data.table_schema import ColumnRole, RoleReason
from fecli.experiments.experiment import ResultRecord
from fecli.messages import format_count, format_list
from fecli.metrics.scores import METRICS, Metric
from fecli.model_search.recommendation import Recommendation
from fecli.model_search.validation import ValidationKind
from fecli.reports.report import format_percent

_MAX_BALANCED_ACCURACY_DEFICIT = 0.15
"""A balanced accuracy further below the accuracy than this means that some class has a low recall."""
_VALIDATION_NOTES = {
    ValidationKind.CROSS_VALIDATION: "One holdout was too small. The search saw four fifths of those rows.",
    ValidationKind.NESTED: "The table is small, so each fold has its own search, and a last one uses all rows.",
    ValidationKind.BACKTEST: "The recommended model is then fitted to the whole history, up to the newest row.",
}


def _describe_row_count(result: RecommendResult) -> str:
    """Return a sentence on how many rows to keep. It calls them enough only if they passed the non-inferiority test."""
    recommended, best = result.records
    all_rows = format_count(result.train_row_count, "row")
    if recommended["rows"] >= result.train_row_count:
        return f"Keep all {all_rows}."
    kept_rows = f"{recommended['rows']:,} of the {all_rows} ({100 * recommended['rows'] / result.train_row_count:.2g}%)"
    if recommended["rows"] >= result.search_row_count:
        return f"Keep at least {kept_rows}, which is all that the search used."
    model = f"{recommended['classifier'].partition(':')[0]!r} model"
    if recommended["rows"] == best["rows"]:
        return f"The best {model} of the search is trained on {kept_rows}."
    return f"{kept_rows} are enough to train the {model}."


def summarize_recommendation(result: RecommendResult) -> list[str]:
    """Return sentences that state which rows and columns to keep, the effect on the score, and what more rows gain."""
    recommendation = result.recommendation
    sentences = [_describe_row_count(result)]
    if recommendation.half_life is not None:
        suffix = " of the time span" if recommendation.half_life.unit == "%" else ""
        sentences.append(f"Weight the rows by recency, with a half-life of {recommendation.half_life}{suffix}.")
    elif recommendation.periods:
        sentences.append("The whole history counts equally: recency weights were not shown to help.")
    column_count = len(recommendation.feature_names)
    all_columns = format_count(column_count, "column")
    selection = recommendation.selection
    if selection is not None and selection.selected_count < column_count:
        sentences.append(f"{column_count - selection.selected_count:,} of the {all_columns} can be dropped.")
    else:
        sentences.append(f"Keep {'all' if column_count > 1 else 'the'} {all_columns}.")
    return [*sentences, _describe_score(result), _describe_doubling_gain(recommendation)]


def _describe_validation_rows(recommendation: Recommendation) -> str:
    """Return a phrase that names the rows on which the configuration was chosen, such as "2,000 held-out rows"."""
    row_count = f"{recommendation.validation_row_count:,}"
    if recommendation.periods:
        return f"the latest {row_count} rows, in {format_count(len(recommendation.periods), 'backtest period')}"
    if recommendation.validation_kind == ValidationKind.HOLDOUT:
        return f"{row_count} held-out rows"
    return f"all {row_count} rows, by cross-validation"


def _describe_score(result: RecommendResult) -> str:
    """Return the sentences that give the score, and how far it is from that of the best configuration."""
    recommendation = result.recommendation
    recommended, best = result.records
    metric_name = recommendation.run_config.metric
    metric = METRICS[metric_name]
    score = f"{metric.display_name} is {metric.format_score(recommended[metric_name])}"
    margin = metric.format_difference(recommendation.tolerance)
    if recommendation.recommended_config == recommendation.search_result.best_config:
        suffix = f" No smaller configuration is non-inferior within {margin}." if recommendation.tolerance else ""
        return f"The best model's {score}.{suffix}"
    comparison = f"The recommended model's {score}, against {metric.format_score(best[metric_name])} for the best."
    rows = _describe_validation_rows(recommendation)
    if recommendation.difference.is_within_tolerance(recommendation.tolerance):
        return f"{comparison} It is non-inferior: on {rows}, it is worse by at most {margin} (95% confidence)."
    max_loss = metric.format_difference(-recommendation.difference.lower_bound, ".1f")
    return (
        f"{comparison} On {rows}, it is within {margin} on average, and worse by at most {max_loss} (95% confidence)."
    )


def _describe_doubling_gain(recommendation: Recommendation) -> str:
    """Return a sentence on what twice as many rows would gain, or on why that is unknown."""
    gain = recommendation.doubling_gain
    if gain is None:
        reason = ", because the data changes over time" if recommendation.periods else " from this table"
        return f"The gain from twice as many rows cannot be estimated{reason}."
    metric = METRICS[recommendation.run_config.metric]
    return (
        f"Twice as many rows are likely to improve the best model by {metric.format_difference(gain.points, '.1f')} "
        f"(90% interval {format_interval(gain.lower_bound, gain.upper_bound)}), judged by half of the training rows on "
        f"{_describe_validation_rows(recommendation)}."
    )


def _describe_scored_rows(result: RecommendResult) -> str:
    """Return the note that says which rows the scores and the difference come from."""
    recommendation = result.recommendation
    rows = _describe_validation_rows(recommendation)
    if recommendation.has_test_set:
        test_rows = format_count(result.records[0]["test_rows"], "test row")
        return f"Scores are measured on {test_rows}, which had no part in the choice. The difference is from {rows}."
    kind = recommendation.validation_kind
    if kind == ValidationKind.HOLDOUT:
        return f"Scores are measured on {recommendation.validation_row_count:,} rows held out from the search."
    return f"Scores are measured on {rows}. {_VALIDATION_NOTES[kind]}"


def build_recommendation_caveats(result: RecommendResult) -> list[str]:
    """Return notes on how the recommendation was tested, and warnings about weak or misleading scores."""
    recommendation = result.recommendation
    recommended = result.records[0]
    config = recommendation.recommended_config
    search_result = recommendation.search_result
    metric = METRICS[recommendation.run_config.metric]
    baseline_score = metric.format_score(recommendation.baseline_score)
    notes = [f"{_describe_scored_rows(result)} A constant baseline scores {baseline_score}."]
    passthrough_names = [
        column.name
        for column in result.table_schema.iter_columns_with_role(ColumnRole.PASSTHROUGH)
        if column.reason != RoleReason.DROP_OPTION
    ]
    if passthrough_names:
        notes.append(
            f"The reduced table also has passthrough columns, not features: {format_list(passthrough_names)}. "
            "To omit one, pass --drop."
        )
    if config.selector and search_result.feature_reduction_points and config.has_sampling:
        notes.append(
            f"In the {'backtests' if recommendation.periods else 'search'}, dropping columns without sampling "
            f"changed the {metric.display_name} by "
            f"{metric.format_difference(search_result.feature_reduction_points, '+z.1f')}."
        )
    if recommendation.rejected_candidate is not None:
        rejected_config, difference = recommendation.rejected_candidate
        notes.append(
            f"A smaller candidate ({rejected_config.cli_flags}) differed from the best by "
            f"{metric.format_difference(difference.points, '+z.1f')} "
            f"({format_interval(difference.lower_bound, difference.upper_bound)}), "
            "so it needs a larger --tolerance or more held-out rows to be non-inferior."
        )
    if result.search_row_count < result.train_row_count:
        notes.append(
            f"The search and the scores use a subset of {format_count(result.search_row_count, 'row')}. "
            "The recommended model is fitted to a new sample of the whole table."
        )
    if (
        recommendation.run_config.metric == "accuracy"
        and recommended["balanced_accuracy"] < recommended["accuracy"] - _MAX_BALANCED_ACCURACY_DEFICIT
    ):
        notes.append(
            f"The recommended model's balanced accuracy is only {format_percent(recommended['balanced_accuracy'])}%. "
            "If minority classes matter, use --metric balanced_accuracy."
        )
    baseline = metric.to_higher_is_better(recommendation.baseline_score)
    intervals = [get_score_interval(record, metric) for record in result.records]
    if all(min(map(metric.to_higher_is_better, interval)) <= baseline for interval in intervals):
        notes.append(f"The {metric.display_name} is not significantly better than the baseline.")
    return notes


def get_score_interval(record: ResultRecord, metric: Metric) -> tuple[float, float]:
    """Return the confidence interval in `record`. An undefined bound becomes the limit of the range of `metric`."""
    low, high = record["interval_low"], record["interval_high"]
    return metric.min_score if low is None else low, metric.max_score if high is None else high


def format_interval(low: float, high: float) -> str:
    """Format the confidence interval of a score difference, such as "-0.8 to +0.3"."""
    return f"{low:+z.1f} to {high:+z.1f}"
