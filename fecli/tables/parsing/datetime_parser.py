"""Parse dates and times whose format is known."""

import re

import numpy as np
import polars as pl

from fecli.core.arrays import Floats

ISO_FORMAT = "iso"
TIME_OF_DAY_FORMAT = "clock"
ISO_PATTERN = r"^\d{4}[-/.]\d\d([-/.]\d\d([T ]\d\d:\d\d(:\d\d[\d.]*)?\s?(Z|UTC|[-+][\d:]+)?)?)?$"
QUARTER_FORMAT = "quarter"
_QUARTER_PATTERN = r"(?i)^(?:(\d{4})[-/ ]?Q([1-4])|Q([1-4])[-/ ]?(\d{4}))$"
MONTH_FORMATS = ("%b %Y", "%B %Y", "%Y %b", "%m %Y", "%Y %m")
"""strptime formats without a day, which stand for the first day of the month."""
PERIOD_PATTERN = rf"{_QUARTER_PATTERN}|^(?:[a-z]{{3,9}}|\d\d?)[-/ ]\d{{4}}$|^\d{{4}}[-/ ](?:[a-z]{{3}}|\d\d?)$"
"""Matches strings that may be a month or a quarter, such as Sep-2021, 2021-09 or 2021Q3."""
_UTC_OFFSET_PATTERN = r":\d\d(?:\.\d+)?\s?([-+])(\d\d):?(\d\d)?$"
_TIME_OF_DAY_PATTERN = r"(?i)(?:^|[T ,]+)(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?\s?([ap]m)?.*$"
DATE_FORMATS = (
    *("%Y %m %d", "%d %m %y", "%m %d %y", "%d %m %Y", "%m %d %Y"),
    *("%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"),
)
"""strptime formats in which a space stands for any separator."""
_PLAIN_TIMESTAMP = re.compile(
    r"\d{4}-\d\d-\d\d(?P<separator>[T ])\d\d:\d\d:\d\d(\.(?P<fraction>\d{3}|\d{6}))?(?P<zone>Z?)"
)
_MICROSECONDS_PER_SECOND = 1_000_000
SECONDS_PER_DAY = 86_400
_MIN_MONOTONIC_STEPS = 5
_MAX_REVERSED_FRACTION = 0.01
_EPOCH_WEEKDAY = 3
"""1970-01-01 was a Thursday."""
DATE_PART_CATEGORIES = {
    "hour": tuple(map(str, range(24))),
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
}


def parse_epoch_seconds(cells: pl.Series, date_format: str) -> Floats:
    """Return Unix timestamps in the cells' local time, ignoring UTC offsets; NaN for a cell that is not a date.

    If all cells are ISO 8601 dates, they are parsed as such whatever `date_format` is.
    """
    if (seconds := _parse_uniform_timestamps(cells)) is not None:
        return seconds
    is_iso = cells.str.contains(ISO_PATTERN).fill_null(True)
    if date_format == ISO_FORMAT or is_iso.all():
        return np.where(is_iso.to_numpy(), _parse_iso_seconds(cells), np.nan)
    if date_format == QUARTER_FORMAT or date_format in MONTH_FORMATS:
        return _parse_period_days(cells, date_format) * SECONDS_PER_DAY
    time_parts = cells.str.extract_groups(_TIME_OF_DAY_PATTERN).struct.unnest()
    hours, minutes, seconds = (_parse_float_or_zero(time_parts.to_series(index)) for index in range(3))
    am_pm = time_parts.to_series(3).str.to_lowercase().fill_null("").to_numpy()
    hours = np.where(am_pm == "", hours, hours % 12 + 12 * (am_pm == "pm"))
    dates = cells.str.replace(_TIME_OF_DAY_PATTERN, "").str.replace_all(r"[-/., ]+", " ")
    if date_format == TIME_OF_DAY_FORMAT:
        days: Floats = np.where((dates == "").fill_null(False).to_numpy(), 0, np.nan)
    else:
        matches_year_width = dates.str.contains(r"\d{4}") == ("%Y" in date_format)
        days = np.where(matches_year_width.fill_null(False).to_numpy(), _parse_epoch_days(dates, date_format), np.nan)
    return np.asarray(days * SECONDS_PER_DAY + hours * 3600 + minutes * 60 + seconds)


def parse_utc_seconds(cells: pl.Series, date_format: str) -> Floats:
    """Return Unix timestamps that order `cells` by instant: their local times minus UTC offsets such as +09:00."""
    if (seconds := _parse_uniform_timestamps(cells)) is not None:
        return seconds
    local_seconds = parse_epoch_seconds(cells, date_format)
    if not cells.str.contains(_UTC_OFFSET_PATTERN).any():
        return local_seconds
    signs, hours, minutes = cells.str.extract_groups(_UTC_OFFSET_PATTERN).struct.unnest()
    offsets = _parse_float_or_zero(hours) * 3600 + _parse_float_or_zero(minutes) * 60
    return np.asarray(local_seconds - np.where(signs.eq_missing("-").to_numpy(), -offsets, offsets))


def _parse_uniform_timestamps(cells: pl.Series) -> Floats | None:
    """Parse ISO timestamps that all have the first one's form and no UTC offset, or else return None. Null is NaN.

    The result equals that of `_parse_iso_seconds` to the last bit, which takes several times as long.
    """
    match = _PLAIN_TIMESTAMP.fullmatch(cells[0] or "") if len(cells) else None
    if match is None:
        return None
    fraction_format = f".%{len(match['fraction'])}f" if match["fraction"] else ""  # polars is slow with %.f
    timestamp_format = f"%Y-%m-%d{match['separator']}%H:%M:%S{fraction_format}{match['zone']}"
    times = cells.str.to_datetime(timestamp_format, time_unit="us", strict=False, cache=False)
    lengths = cells.str.len_bytes()
    if times.null_count() > cells.null_count() or lengths.min() != lengths.max():
        return None
    minutes, microseconds = np.divmod(times.to_physical().fill_null(0).to_numpy(), 60 * _MICROSECONDS_PER_SECOND)
    seconds: Floats = minutes * 60 + microseconds / _MICROSECONDS_PER_SECOND
    seconds[times.is_null().to_numpy()] = np.nan
    return seconds


def _parse_period_days(cells: pl.Series, date_format: str) -> Floats:
    """Return the first day of each month or quarter in days since 1970; NaN for a cell not in `date_format`."""
    if date_format != QUARTER_FORMAT:
        return _parse_epoch_days(cells.str.replace_all(r"[-/ ]+", " ") + " 01", f"{date_format} %d")
    years = cells.str.replace(_QUARTER_PATTERN, "${1}${4}")
    quarters = cells.str.replace(_QUARTER_PATTERN, "${2}${3}").cast(pl.Int8, strict=False)
    return _parse_epoch_days(years + " " + (quarters * 3 - 2).cast(pl.String) + " 01", "%Y %m %d")


def _parse_iso_seconds(cells: pl.Series) -> Floats:
    """Return Unix timestamps for ISO 8601 dates. A month such as 2024-01 stands for its first day."""
    dates = cells.str.slice(0, 10).str.replace_many(["/", "."], ["-", "-"])
    dates = dates.zip_with(dates.str.len_bytes().fill_null(0) > len("2024-01"), dates + "-01")
    hours = _parse_float_or_zero(cells.str.slice(11, 2))
    minutes = _parse_float_or_zero(cells.str.slice(14, 2))
    seconds = _parse_float_or_zero(cells.str.slice(16).str.extract(r"^:([\d.]+)"))
    return np.asarray(_parse_epoch_days(dates, "%Y-%m-%d") * SECONDS_PER_DAY + hours * 3600 + minutes * 60 + seconds)


def _parse_epoch_days(dates: pl.Series, date_format: str) -> Floats:
    """Return days since 1970, or NaN for a string that does not match the strptime format `date_format`."""
    return dates.str.to_date(date_format, strict=False).to_physical().cast(pl.Float64).to_numpy()


def _parse_float_or_zero(cells: pl.Series) -> Floats:
    """Convert strings to floats, with 0 for a null or non-numeric cell."""
    return cells.cast(pl.Float64, strict=False).fill_null(0).to_numpy()


def encode_date_part(epoch_seconds: Floats, part: str) -> Floats:
    """Return the hour, weekday or month of each time as an index into `DATE_PART_CATEGORIES[part]`; NaN stays NaN."""
    if part == "hour":
        return epoch_seconds // 3600 % 24
    days = epoch_seconds // SECONDS_PER_DAY
    if part == "weekday":
        return (days + _EPOCH_WEEKDAY) % 7
    months = np.nan_to_num(days).astype(np.int64).astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    return np.where(np.isnan(days), np.nan, months % 12)


def is_nearly_monotonic(times: Floats) -> bool:
    """Return whether the non-missing `times` change at least 5 times, and 99% of the changes go in one direction."""
    steps = np.diff(times[~np.isnan(times)])
    forward_count = int(np.count_nonzero(steps > 0))
    backward_count = int(np.count_nonzero(steps < 0))
    step_count = forward_count + backward_count
    return (
        step_count >= _MIN_MONOTONIC_STEPS and min(forward_count, backward_count) <= _MAX_REVERSED_FRACTION * step_count
    )
