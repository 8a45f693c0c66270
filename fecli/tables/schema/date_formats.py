"""Infer the format of a date column."""

import numpy as np

from fecli.core.arrays import Floats
from fecli.errors import DataError, UsageError
from fecli.messages import quote_value
from fecli.tables.parsing.datetime_parser import (
    DATE_FORMATS,
    DATE_PART_CATEGORIES,
    ISO_FORMAT,
    MONTH_FORMATS,
    PERIOD_PATTERN,
    QUARTER_FORMAT,
    SECONDS_PER_DAY,
    TIME_OF_DAY_FORMAT,
    is_nearly_monotonic,
    parse_epoch_seconds,
)
from fecli.tables.schema.column_profile import ColumnProfile

_MIN_SPAN_DIFFERENCE_SECONDS = 30 * SECONDS_PER_DAY
"""Two formats whose date ranges differ in length by less than this are ambiguous."""


def parse_candidate_date_formats(profile: ColumnProfile) -> dict[str, Floats]:
    """Return {format: epoch seconds of each row} for every date format that parses all non-missing values.

    There are two entries where day and month could be swapped, and none if the column does not contain dates.
    """
    times_by_format: dict[str, Floats] = {}
    first_value = profile.unique_values.filter(profile.numeric_non_missing_mask).head(1)
    is_period = first_value.str.contains(PERIOD_PATTERN).any()  # "%b %d %Y" would parse Sep-2021 as day 20 of year 21.
    formats = (*MONTH_FORMATS, QUARTER_FORMAT) if is_period else (TIME_OF_DAY_FORMAT, *DATE_FORMATS)
    for date_format in (ISO_FORMAT, *formats):
        if first_value.is_empty() or np.isnan(parse_epoch_seconds(first_value, date_format)).any():
            continue
        seconds = parse_epoch_seconds(profile.unique_values, date_format)
        times = seconds[profile.codes]
        is_new = not any(np.array_equal(times, other, equal_nan=True) for other in times_by_format.values())
        if is_new and not np.isnan(seconds[profile.numeric_non_missing_mask]).any():
            times_by_format[date_format] = times
        if ISO_FORMAT in times_by_format:
            break
    return times_by_format


def choose_date_format(times_by_format: dict[str, Floats]) -> tuple[str, Floats] | None:
    """Choose among the date formats that parse a column, such as day-first and month-first.

    `times_by_format` maps each format to every row's epoch seconds under it. Prefer formats under which the rows are
    sorted, then the shortest date range. Return (format, epoch seconds), or None if there is no format or the two best
    ranges differ by less than 30 days.
    """
    sorted_formats = [date_format for date_format, times in times_by_format.items() if is_nearly_monotonic(times)]
    spans = {date_format: np.nanmax(times) - np.nanmin(times) for date_format, times in times_by_format.items()}
    formats = sorted(sorted_formats or spans, key=spans.__getitem__)
    if not formats or (len(formats) > 1 and spans[formats[1]] - spans[formats[0]] < _MIN_SPAN_DIFFERENCE_SECONDS):
        return None
    return formats[0], times_by_format[formats[0]]


def require_unambiguous_date_format(profile: ColumnProfile, flag: str) -> tuple[str, Floats]:
    """Return (date format, epoch seconds of each sampled row) for a column that must contain dates.

    Raise an error if no format fits or the day/month order is ambiguous. `flag` is the command-line option that
    selected the column, such as "--time", for the error message.
    """
    name = quote_value(profile.column.name)
    times_by_format = parse_candidate_date_formats(profile)
    if not times_by_format:
        raise UsageError(
            f"{flag} needs a column of dates or numbers, and column {name} of {profile.reader.name} is neither."
        )
    choice = choose_date_format(times_by_format)
    if choice is None:
        raise DataError(
            f"{profile.reader.name}: the order of day and month in column {name} is ambiguous. "
            "Write dates as 2024-12-31."
        )
    return choice


def infer_date_parts(date_format: str, times: Floats) -> tuple[str, ...]:
    """Return which of "hour", "month" and "weekday" to derive as features from a date column.

    `times` are its values in epoch seconds. "hour" is omitted if all of them are midnight, and is the only part if
    `date_format` is a time of day without a date.
    """
    if date_format == TIME_OF_DAY_FORMAT:
        return ("hour",)
    has_time_of_day = bool((times % SECONDS_PER_DAY > 0).any())
    return tuple(part for part in DATE_PART_CATEGORIES if has_time_of_day or part != "hour")
