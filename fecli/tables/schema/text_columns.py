"""Recognize the string columns whose wording can be learned from: free text, and categories that are names."""

import numpy as np
import polars as pl

from fecli.core.arrays import get_evenly_spaced_indices
from fecli.tables.schema.column_profile import ColumnProfile

MIN_TEXT_VALUE_COUNT = 41
"""Fewer distinct values are better learned one by one, as categories."""
_MIN_SINGLE_WORD_COUNT = 101
"""Values of one word share no words, so it takes more of them to learn from their spelling."""
_MIN_CODE_WIDTH_FRACTION = 0.9
_MAX_CHECKED_VALUES = 500
_CODE_PATTERN = r"^(?:[!-~]*[\d_@/=][!-~]*|\S+@\S+|\S+://\S+|[\w-]+(?:\.[\w-]+)+|\PL*)$"
"""Matches a value without words: a hash, an e-mail address, a URL, a host name, a key such as A17, or only digits."""
_NUMBERED_TOKEN_PATTERN = r"[!-~]*\d[!-~]*"
_MIN_SENTENCE_WORDS = 5
_MAX_SENTENCE_REPEATS = 5
"""Sentences that occur in fewer rows than this on average are free text, not categories."""


def contains_words(profile: ColumnProfile) -> bool:
    """Return whether a string column has over 40 distinct values, and most of them consist of words in any script.

    Codes do not count: single tokens of one width, and values that differ only in their numbers, such as "Order 17".
    Single words count only if there are over 100 of them.
    """
    values = _get_checked_values(profile)
    if len(values) < MIN_TEXT_VALUE_COUNT or 2 * int(values.str.contains(_CODE_PATTERN).sum()) > len(values):
        return False
    tokens = values.filter(values.str.contains(r"^[!-~]+$"))
    same_width_count = np.bincount(tokens.str.len_bytes().to_numpy()).max(initial=0)
    if same_width_count >= _MIN_CODE_WIDTH_FRACTION * len(values):
        return False
    if 2 * len(tokens) > len(values) and len(values) < _MIN_SINGLE_WORD_COUNT:
        return False
    return values.str.replace_all(_NUMBERED_TOKEN_PATTERN, "").n_unique() > 1


def contains_rare_sentences(profile: ColumnProfile) -> bool:
    """Return whether most of a column's values have at least 5 words, and a value has under 5 rows on average."""
    distinct_count, non_null_count = profile.estimated_table_counts
    if _MAX_SENTENCE_REPEATS * distinct_count <= non_null_count:
        return False
    word_counts = _get_checked_values(profile).str.count_matches(r"\p{Han}|[^\s\p{Han}]+")
    return 2 * int((word_counts >= _MIN_SENTENCE_WORDS).sum()) > len(word_counts)


def _get_checked_values(profile: ColumnProfile) -> pl.Series:
    """Return up to 500 evenly spaced distinct values of the column, without missing values."""
    values = profile.non_missing_values
    return values.gather(get_evenly_spaced_indices(len(values), _MAX_CHECKED_VALUES))
