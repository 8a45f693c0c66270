"""The package logger, and helpers that format values for messages."""

import logging
import re
from collections.abc import Iterable
lazy from difflib import get_close_matches

logger = logging.getLogger("fecli")
"""Messages for the user: `info` reports a decision, and `warning` anything that may affect a result."""

_MAX_QUOTED_LENGTH = 60


def escape_control_characters(text: str) -> str:
    """Escape control, bidirectional and surrogate characters, so that data cannot alter a terminal's display."""
    pattern = r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(pattern, lambda match: ascii(match[0])[1:-1], text)


def quote_value(text: str) -> str:
    """Quote a user's value for a message, truncating it if it is long and escaping control characters."""
    return repr(text if len(text) <= _MAX_QUOTED_LENGTH else text[: _MAX_QUOTED_LENGTH - 3] + "...")


def format_list(names: Iterable[str], max_count: int = 12) -> str:
    """Quote and join the first `max_count` names and count the rest, as in "'a', 'b' and 3 more"."""
    names = list(names)
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(map(quote_value, names[:max_count])) + suffix


def format_count(count: int, noun: str) -> str:
    """Format a count with its singular or plural noun, as in "1 row" or "2,000 rows"."""
    plural_suffix = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural_suffix}"


def format_duration(seconds: float) -> str:
    """Format a duration rounded to one unit, as in "40 seconds" or "3 hours"."""
    for unit, unit_seconds in [("day", 86_400), ("hour", 3600), ("minute", 60)]:
        if seconds >= 2 * unit_seconds:
            return format_count(round(seconds / unit_seconds), unit)
    return format_count(round(seconds), "second")


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Format "Did you mean ...? Choose from ..." for a `name` that is not one of `choices`."""
    choices_by_folded_name = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(name.casefold(), choices_by_folded_name, n=1, cutoff=0.55)
    question = f"Did you mean {quote_value(choices_by_folded_name[matches[0]])}? " if matches else ""
    return f"{question}Choose from {format_list(choices_by_folded_name.values(), max_count=20)}."
