"""Quality gates: check scores against the bounds of --min and --max."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fecli.errors import GateError, UsageError
from fecli.messages import quote_value
from fecli.metrics.rounding import format_decimal
from fecli.metrics.scores import METRICS, validate_metric_name
from fecli.options.definitions import EvaluationOptions

_ROUNDING_TOLERANCE = 1e-12


@dataclass(frozen=True)
class MetricBound:
    """A lower or upper bound on one metric."""

    metric: str
    value: float
    direction: int
    """1 for a lower bound (--min), and -1 for an upper bound (--max)."""

    def __str__(self) -> str:
        return f"{'--min' if self.direction > 0 else '--max'} {self.metric}={self.value:g}"

    def compute_margin(self, record: Mapping[str, Any]) -> float:
        """Return by how much a score satisfies this lower or upper bound: negative if it violates the bound.

        `record` maps metric names to scores. The result is -inf if this bound's metric is missing or NaN.
        """
        score = record.get(self.metric)
        if score is None or math.isnan(score):
            return -math.inf
        unit = 1 if METRICS[self.metric].is_fraction else self.value
        return self.direction * (float(score) - self.value) + _ROUNDING_TOLERANCE * unit


def build_metric_bounds(evaluation_options: EvaluationOptions) -> list[MetricBound]:
    """Return the lower (--min) and upper (--max) bounds that the user requires of the scores, such as accuracy >= 0.9.

    Each bound's metric name, direction and value range are validated.
    """
    bounds = [
        *(MetricBound(validate_metric_name(name, "--min"), value, 1) for name, value in evaluation_options.min),
        *(MetricBound(validate_metric_name(name, "--max"), value, -1) for name, value in evaluation_options.max),
    ]
    for bound in bounds:
        metric = METRICS[bound.metric]
        if metric.direction != bound.direction:
            better, flag = ("higher", "--min") if metric.direction > 0 else ("lower", "--max")
            raise UsageError(f"{bound}: {better} {metric.display_name} is better. Use {flag} {bound.metric}=VALUE.")
        if not metric.min_score <= bound.value <= metric.max_score:
            raise UsageError(
                f"{bound}: {metric.display_name} ranges from {metric.min_score:g} to {metric.max_score:g}."
            )
    return bounds


@dataclass(frozen=True)
class QualityGate:
    """The result of a quality gate, which passes if on each dataset one configuration meets all the bounds."""

    bounds: list[MetricBound]
    best_record_by_dataset: dict[str, Mapping[str, Any]]
    """For each dataset, the result record whose smallest margin over the bounds is the largest."""
    invalid_reason: str | None = None
    """Why the scores are not valid estimates, such as leakage. If it is set, any bound fails."""

    @staticmethod
    def from_records(
        records: Sequence[Mapping[str, Any]], evaluation_options: EvaluationOptions, invalid_reason: str | None = None
    ) -> QualityGate:
        """Build the pass/fail check of scores against the user's lower (--min) and upper (--max) bounds.

        Each of `records` has one pipeline's scores by metric name, and a "dataset" name. For each dataset, the record
        that best satisfies its tightest bound is checked. `invalid_reason` says why the scores are unreliable, such as
        train/test overlap. If it is set, the check fails whenever there are bounds.
        """
        bounds = build_metric_bounds(evaluation_options)
        best_records = {record["dataset"]: record for record in records}  # This fixes the order of the datasets.
        ranked = sorted(records, key=lambda record: min((bound.compute_margin(record) for bound in bounds), default=0))
        return QualityGate(bounds, best_records | {record["dataset"]: record for record in ranked}, invalid_reason)

    @property
    def has_failed(self) -> bool:
        """Whether --min or --max bounds are set, and a score violates one or the scores are marked as unreliable."""
        return bool(self.bounds) and bool(self.invalid_reason or self._describe_violations())

    def _describe_violations(self) -> list[str]:
        """Return one sentence for each violated bound, with the datasets that violate it and their scores."""
        sentences = []
        for bound in self.bounds:
            scores = ", ".join(
                f"{quote_value(dataset_name)} scores {format_decimal(record.get(bound.metric, math.nan), 4)}"
                for dataset_name, record in self.best_record_by_dataset.items()
                if bound.compute_margin(record) < 0
            )
            if scores:
                side = "below" if bound.direction > 0 else "above"
                sentences.append(f"The {METRICS[bound.metric].display_name} is {side} {bound}: {scores}.")
        return sentences

    @property
    def result_message(self) -> str | None:
        """A message that says whether the scores meet the --min and --max bounds, or None if there are no bounds."""
        if not self.bounds:
            return None
        if self.has_failed:
            return f"Gate failed. {self.invalid_reason or ' '.join(self._describe_violations())}"
        return f"Gate passed: {', '.join(map(str, self.bounds))}."

    def raise_if_failed(self) -> None:
        """Raise GateError if --min or --max bounds are set, and a score violates one or the scores are unreliable."""
        if self.has_failed:
            raise GateError(self.result_message)
