"""Decide whether a column that did not parse as plain numbers is numeric, and explain the decision to the user."""

import numpy as np
import polars as pl

from fecli.data.table_schema import ValueFormat
from fecli.messages import quote_value
from fecli.tables.parsing.digit_codes import detect_choice_lists, has_long_integers, is_zero_padded
from fecli.tables.parsing.number_parser import NUMBER_FORMAT_PATTERNS, is_numeric_or_missing
from fecli.tables.schema.column_profile import ColumnProfile

_NUMBER_WITH_UNIT_PATTERN = r"^[-+]?\d[\d,]*(?:\.\d[\d,]*)?\s?(°[CF]?|[^\W\d]{1,4}(?:/[^\W\d]{1,3})?)$"
_CODE_PATTERN = r"^([A-Za-z]\d+|\d+[A-Za-z&&[^kKmMg]]|\d{3,}-\d+)$"
"""Matches codes such as 207a or 98115-4820, but not amounts such as 12k."""
_CURRENCY_PATTERN = r"([$€£¥₹₩₽₺₪฿₫₱]|[A-Z]{3})"
_MAX_NUMERIC_CODE_COUNT = 10
"""More distinct numbers than this are measurements, not category codes."""
_LOW_CARDINALITY = 8
_HIGH_CARDINALITY = 20
_MAX_TEXT_TO_NUMBER_RATIO = 0.15


def find_categorical_reason(profile: ColumnProfile) -> str | None:
    """Decide from its sampled strings whether a column is numeric or categorical, and return None if it is numeric.

    If it is categorical, return a log message that explains why, or "" if no explanation is needed.
    """
    name = quote_value(profile.column.name)
    if reason := _describe_digit_codes(profile):
        return f"column {name} is read as categorical, since {reason} (see --numeric)."
    if is_mostly_numeric(profile):
        return None
    values = profile.non_missing_values
    unit_count = int(values.str.contains(_NUMBER_WITH_UNIT_PATTERN).sum())
    number_count = int(profile.parsed_numbers.is_finite().sum()) + unit_count
    if profile.has_non_numeric_values and number_count > len(values) / 2:
        example = quote_value(profile.unique_values.filter(profile.parsed_numbers.is_null())[0])
        return f"column {name} is not read as numbers, since it has values such as {example}."
    return ""


def _describe_digit_codes(profile: ColumnProfile) -> str | None:
    """Return a message fragment that explains why a numeric-looking column is categorical, or None if it is not.

    The cases are zero-padded IDs ("it has codes such as 00562"), integers beyond float64 precision, and multi-select
    survey answers such as 1,3. Raise RowError if a value could be either such an answer or a number with a decimal
    comma.
    """
    values = profile.unique_values.filter(profile.numeric_non_missing_mask)
    if is_zero_padded(values, profile.value_counts[profile.numeric_non_missing_mask]) or has_long_integers(values):
        return f"it has codes such as {quote_value(values[0])}"
    has_lists = detect_choice_lists(values)
    decimal_separator = profile.number_parser.decimal_separator
    if has_lists is False or (has_lists is None and decimal_separator == ","):
        return None
    example = values.filter(values.str.contains(",", literal=True))[0]
    if has_lists is None and decimal_separator is None and profile.reader.delimiter != ",":
        name = quote_value(profile.column.name)
        raise profile.create_row_error(
            example, f"{quote_value(example)} may be a list or a number. Pass --nominal {name} or --decimal ,"
        )
    return f"it has lists such as {quote_value(example)}"


def is_mostly_numeric(profile: ColumnProfile) -> bool:
    """Return whether a column is numeric, even if a minority of its sampled strings are not valid numbers.

    Ordinal bins (1, 2, >2) and alphanumeric codes (207, 207a) do not count as numeric.
    """
    numbers = profile.parsed_numbers.to_numpy()
    is_number = np.isfinite(numbers)
    is_text = profile.parsed_numbers.is_null().to_numpy()
    limit_pattern, _ = NUMBER_FORMAT_PATTERNS["limit"]
    is_censored = profile.unique_values.str.contains(limit_pattern).fill_null(False).to_numpy() & is_number
    uncensored = numbers[is_number & ~is_censored]
    has_fractions = bool((uncensored % 1 > 0).any())
    is_continuous = len(uncensored) > _MAX_NUMERIC_CODE_COUNT or has_fractions
    if is_censored.any() and not is_continuous and not (numbers[is_censored] % 1 > 0).any():
        return False  # Ordinal bins, such as 1, 2, >2.
    if not is_text.any():
        return bool(is_number.any()) or len(profile.non_missing_values) <= 1  # None and NA alone are categories.
    texts = profile.unique_values.filter(is_text)
    # The first test passes for numbers that failed to parse only because the decimal separator is ambiguous.
    if all(map(is_numeric_or_missing, texts.head(_HIGH_CARDINALITY))) or _has_single_unit(texts):
        return True
    number_cell_count = profile.value_counts[is_number].sum()
    text_cell_count = profile.value_counts[is_text].sum()
    if len(texts) > _HIGH_CARDINALITY and text_cell_count > _MAX_TEXT_TO_NUMBER_RATIO * number_cell_count:
        return False  # Codes, some of which have only digits.
    if not is_continuous or (not has_fractions and texts.str.contains(_CODE_PATTERN).all()):
        return False  # A few categories, such as 9, 10, other; or codes, such as 207, 207a.
    has_few_texts = len(uncensored) > _HIGH_CARDINALITY and len(texts) <= _LOW_CARDINALITY
    return bool(text_cell_count <= number_cell_count or has_few_texts)


def _has_single_unit(texts: pl.Series) -> bool:
    """Return whether `texts` has more than 8 values, all of them numbers with the same unit suffix, such as 12 kg."""
    return (
        len(texts) > _LOW_CARDINALITY
        and texts.str.contains(_NUMBER_WITH_UNIT_PATTERN).all()
        and texts.str.extract(_NUMBER_WITH_UNIT_PATTERN).n_unique() == 1
    )


def infer_number_format(profile: ColumnProfile, is_explicit: bool) -> tuple[str, str]:
    """Detect whether a numeric column is written as percentages (12%) or with other symbols ($1,200).

    Return (`ValueFormat.PERCENT` or `ValueFormat.AFFIXED` respectively, a log message with examples or ""), or ("", "")
    for unformatted numbers. Mixing currencies, or percentages with fractions, raises RowError unless `is_explicit` (the
    user forced the column to be numeric with --numeric).
    """
    values = profile.unique_values.fill_null("")
    examples = {}
    for pattern, _ in NUMBER_FORMAT_PATTERNS.values():
        if (index := values.str.contains(pattern).index_of(True)) is not None:
            number = profile.parsed_numbers[index]
            examples[values[index]] = "a missing value" if np.isnan(number) else f"{number:.10g}"
    value_format = ValueFormat.PERCENT if values.str.contains("%", literal=True).any() else ValueFormat.AFFIXED
    if not examples or is_explicit:
        is_formatted = profile.number_parser.parse_unformatted_numbers(profile.unique_values).has_nulls()
        return value_format if is_formatted else "", ""
    _require_single_currency_and_scale(profile, values)
    example_text = ", ".join(f"{quote_value(value)} as {number}" for value, number in examples.items())
    return value_format, f"in column {quote_value(profile.column.name)}, reading {example_text}, and so on."


def _require_single_currency_and_scale(profile: ColumnProfile, values: pl.Series) -> None:
    """Raise RowError if `values` mixes currencies, or mixes 12% with 0.3, which could mean 0.3% or 30%."""
    name = quote_value(profile.column.name)
    numbers = profile.parsed_numbers
    amounts = values.filter(numbers.is_finite())
    currencies = amounts.str.extract(_CURRENCY_PATTERN).drop_nulls().unique().sort()
    if len(currencies) > 1:
        example = amounts.filter(amounts.str.contains(currencies[1], literal=True))[0]
        raise profile.create_row_error(
            example, f"column {name} mixes {currencies[0]} and {currencies[1]}. Use one, or pass --ignore {name}."
        )
    is_percent = values.str.contains("%", literal=True)
    is_plain = ~is_percent & numbers.is_finite() & (numbers != 0)
    if is_percent.any() and is_plain.any() and (numbers.filter(is_plain).abs() <= 1).all():
        example = values.filter(is_plain)[0]
        raise profile.create_row_error(
            example,
            f"column {name} has percentages, so {quote_value(example)} may be a percentage or a fraction of 1. "
            f"Use one format, or pass --numeric {name} to read every value as written.",
        )
