"""Parse option values (fractions, lists, ranges and thresholds), from CLI text or from Python objects."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

from fecli.errors import UsageError
from fecli.messages import quote_value
from fecli.method import COUNT, POSITIVE_NUMBER, ParameterConstraint
from fecli.runtime import limits

type OneOrMany = str | float | Iterable[str | float] | None
"""One value, an iterable of values, or a comma-separated string."""
type MetricValues = tuple[tuple[str, float], ...]
"""(metric name, value) pairs, as passed to --min or --max."""

DEFAULT_ALPHA_RANGE = "0..30"
"""The alphas that `sweep-alpha` evaluates by default, and the candidates of `--alpha auto`."""
_ALPHA_ENDPOINT = ParameterConstraint(float, -1e6, 1e6)
_ALPHA = ParameterConstraint(float, -1e6, 1e6, choices=("auto",))
_ROUNDING_TOLERANCE = 1e-9
_SECONDS_PER_UNIT = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800, "mo": 2_629_800, "y": 31_557_600}
"""A year has 365.25 days, and a month is a twelfth of that."""


@dataclass(frozen=True)
class SampleSize:
    """The number of training rows to keep: `row_count` if it is set, otherwise `fraction` of the rows."""

    fraction: float = 1.0
    row_count: int | None = None

    def resolve_row_count(self, available_count: int) -> int:
        """Return how many of `available_count` training rows to sample.

        A fractional size is rounded half up and clamped to a minimum of 1. An absolute row count is returned unchanged,
        or raises UsageError if it exceeds `available_count`.
        """
        if self.row_count is None:
            return max(1, int(self.fraction * available_count + 0.5 + _ROUNDING_TOLERANCE))
        if self.row_count > available_count:
            raise UsageError(f"--rows {self.row_count} exceeds the {available_count:,} available training rows.")
        return self.row_count

    def __str__(self) -> str:
        # This text is part of a trials file's digest.
        return f"--size {self.fraction * 100:.10g}%" if self.row_count is None else f"--rows {self.row_count}"


@dataclass(frozen=True)
class HalfLife:
    """The age at which a row's recency weight is one half."""

    amount: float
    unit: str = ""
    """A key of `_SECONDS_PER_UNIT`, "%" of the training rows' time span, or "" for the unit of the time column."""

    @property
    def is_duration(self) -> bool:
        """Whether it has a unit of time, such as days, and so needs times in seconds."""
        return self.unit in _SECONDS_PER_UNIT

    def resolve_length(self, time_span: float) -> float:
        """Return the half-life in the unit of the times, whose range in the training rows is `time_span`."""
        return self.amount * (time_span / 100 if self.unit == "%" else _SECONDS_PER_UNIT.get(self.unit, 1))

    def __str__(self) -> str:
        return f"{self.amount:.10g}{self.unit}"


def parse_half_life(value: object, flag: str) -> HalfLife:
    """Parse a duration such as `90d`, a percentage or a plain number, or raise a `UsageError` that names `flag`."""
    if isinstance(value, timedelta):
        value = f"{value.total_seconds():f}s"
    match = re.fullmatch(r"(\d+\.?\d*(?:e[-+]\d+)?) ?([a-z]*|%)", str(value).strip().lower())
    if match is None or not float(match[1]) or match[2] not in ("", "%", *_SECONDS_PER_UNIT):
        raise UsageError(
            f"{flag} must be a duration such as 90d, 6mo or 2y (units: {', '.join(_SECONDS_PER_UNIT)}), a percentage "
            f"of the time span, or a number in the time column's unit, not {quote_value(str(value))}."
        )
    return HalfLife(float(match[1]), match[2])


def parse_column_pins(value: Any, flag: str) -> tuple[str, ...]:
    """Convert a mapping from column names to types, or one or more strings NAME=TYPE, to such strings."""
    if isinstance(value, Mapping):
        return tuple(f"{name}={column_type}" for name, column_type in value.items())
    return (value,) if isinstance(value, str) else tuple(map(str, value))


def parse_fraction(value: object, flag: str, allow_zero: bool = False, allow_one: bool = True) -> float:
    """Parse `30%` or `0.3` as a number between 0 and 1, or raise a `UsageError` that names the option `flag`.

    `allow_zero` and `allow_one` make the respective endpoint valid.
    """
    text = str(value).strip()
    try:
        number = round(float(text.removesuffix("%")) / (100 if text.endswith("%") else 1), 12)
    except ValueError:
        number = -1
    if 0 < number < 1 or (allow_zero and number == 0) or (allow_one and number == 1):
        return number
    bounds = f"{'at least' if allow_zero else 'above'} 0 and {'at most' if allow_one else 'below'} 100%"
    hint = " For a row count, use --rows." if flag == "--size" and number > 1 else ""
    raise UsageError(f"{flag} must be a fraction such as 30% or 0.3, {bounds}, not {quote_value(text)}.{hint}")


def split_option_values(value: Any) -> list[Any]:
    """Flatten a repeated or comma-separated option value into a list of strings. Estimator objects stay intact."""
    if value is None:
        return []
    is_collection = isinstance(value, Iterable) and not isinstance(value, str) and not _is_estimator(value)
    items: list[Any] = []
    for part in value if is_collection else [value]:
        items += [part] if _is_estimator(part) else filter(None, map(str.strip, split_top_level(str(part), ",")))
    return items


def is_third_party_reference(value: object) -> bool:
    """Return whether `value` is an estimator object or a dotted import path, rather than a built-in method's name."""
    return not isinstance(value, str) or "." in value.partition(":")[0]


def _is_estimator(value: object) -> bool:
    """Return whether `value` has a `fit` or `fit_resample` method, like a scikit-learn estimator or a resampler."""
    return hasattr(value, "fit") or hasattr(value, "fit_resample")


def split_top_level(text: str, separator: str) -> list[str]:
    """Split `text` at each `separator` outside brackets, so that `layers=(20,10)` is not split at its comma."""
    parts = [""]
    depth = 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == separator and depth <= 0:
            parts.append("")
        else:
            parts[-1] += character
    return parts


def _expand_range(text: str, flag: str, default_step: str = "") -> list[float] | None:
    """Expand the inclusive range `text`, written `FROM..TO[:STEP]`, to a list. Return None if it is not a range.

    `flag` is the option being parsed, and sets the value type: fractions for "--size", positive integers for "--rows",
    and otherwise floats. STEP defaults to `default_step` or, if that is empty, to FROM.
    """
    start_text, dots, remainder = text.partition("..")
    if not dots:
        return None
    end_text, _, step_text = remainder.partition(":")
    if flag == "--size":
        start, end, step = (parse_fraction(part, flag) for part in (start_text, end_text, step_text or default_step))
    else:
        endpoint_constraint = COUNT if flag == "--rows" else _ALPHA_ENDPOINT
        step_constraint = COUNT if flag == "--rows" else POSITIVE_NUMBER
        start = endpoint_constraint.parse_value(start_text, flag)
        end = endpoint_constraint.parse_value(end_text, flag)
        step = step_constraint.parse_value(step_text or default_step or start, f"The step of {flag}")
    if end < start:
        raise UsageError(f"{flag} {text} is a descending range. Put the smaller value first.")
    step_count = (end - start) / step + _ROUNDING_TOLERANCE
    if step_count >= limits.MAX_GRID_SIZE:
        raise UsageError(f"{flag} {text} has more than {limits.MAX_GRID_SIZE:,} values. Use a larger step.")
    return [round(start + step * index, 10) for index in range(int(step_count) + 1)]


def parse_sample_sizes(size: OneOrMany, rows: OneOrMany, default: str) -> list[SampleSize]:
    """Parse --size (fractions, such as "10%,30%") or --rows (row counts) into distinct training sample sizes.

    Ranges such as "10%..50%" are expanded. If neither option is set, `default` is the value of --size.
    """
    if size is not None and rows is not None:
        raise UsageError("Pass --size or --rows, not both.")
    by_row_count = [
        SampleSize(row_count=int(row_count))
        for item in split_option_values(rows)
        for row_count in _expand_range(item, "--rows") or [COUNT.parse_value(item, "--rows")]
    ]
    sample_sizes = by_row_count or [
        SampleSize(fraction)
        for item in split_option_values(size) or split_option_values(default)
        for fraction in _expand_range(item, "--size", "10%") or [parse_fraction(item, "--size")]
    ]
    return list(dict.fromkeys(sample_sizes))


def parse_alphas(value: OneOrMany, default: str = DEFAULT_ALPHA_RANGE) -> list[float | str]:
    """Parse the --alpha `value`, or else `default`, into distinct items, each a number or "auto" (to be tuned).

    Lists such as "1,2" and ranges such as "0..30:5" are expanded. Alpha is how far the training classes are shifted
    apart before a feature extractor is fitted.
    """
    alphas: list[float | str] = []
    for item in split_option_values(value) or [default]:
        alphas += _expand_range(item, "--alpha", "1") or [_ALPHA.parse_value(item, "--alpha")]
    # Adding 0.0 turns -0.0 into 0.0.
    return list(dict.fromkeys(alpha if isinstance(alpha, str) else alpha + 0.0 for alpha in alphas))


def parse_numeric_alphas(value: OneOrMany = None) -> tuple[float, ...]:
    """Parse the --alpha `value`, such as "1,2" or "0..30:5", into distinct numbers, dropping any "auto".

    If no number remains, return the default: 0 to 30 in steps of 1.
    """
    return tuple(alpha for alpha in parse_alphas(value) if not isinstance(alpha, str)) or parse_numeric_alphas()


def to_int_if_integral(number: float | str) -> float | str:
    """Convert a float such as 2.0 to an int, so that it prints without a decimal point. Other values are unchanged."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


class ThresholdOption(NamedTuple):
    """The value of --threshold: a fixed probability, or the recall or precision that the threshold must achieve."""

    criterion: str
    """Either "recall", "precision", or "probability" for a fixed threshold."""
    value: float


def parse_threshold(value: Any, flag: str) -> ThresholdOption:
    """Parse a decision threshold written as `0.3`, `recall=0.8` or `precision=0.9`."""
    if isinstance(value, ThresholdOption):
        return value
    criterion, _, number = str(value).rpartition("=")
    if criterion not in ("", "recall", "precision"):
        raise UsageError(
            f"{flag} must be a probability such as 0.3, recall=0.8 or precision=0.9, not {quote_value(str(value))}."
        )
    return ThresholdOption(criterion or "probability", parse_fraction(number, flag, allow_one=bool(criterion)))


def parse_metric_values(value: Any, flag: str) -> MetricValues:
    """Parse (metric name, number) pairs from strings such as `recall=0.75` or `recall=75%`, a mapping, or pairs."""
    items = value.items() if isinstance(value, Mapping) else value
    pairs: list[Any] = []
    for item in items if isinstance(items, Iterable) and not isinstance(items, str) else [items]:
        pairs += [item] if isinstance(item, tuple) else [text.partition("=")[::2] for text in split_option_values(item)]
    metric_values = []
    for name, raw_number in pairs:
        text = str(raw_number).strip()
        number = ParameterConstraint(float).parse_value(text.removesuffix("%"), f"The value in {flag} {name}=VALUE")
        metric_values.append((str(name).strip(), number / 100 if text.endswith("%") else number))
    return tuple(metric_values)
