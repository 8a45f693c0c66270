"""Count the values of a categorical column, merge equivalent spellings, and encode the categories as integers."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from fecli.core.arrays import Floats, Ints, count_labels
from fecli.data.dataset import UNSEEN_CATEGORY
from fecli.tables.parsing.labels import (
    get_label_sort_key,
    normalize_label,
    normalize_label_case,
    normalize_zero_padded_label,
    parse_boolean_literal,
)
from fecli.tables.parsing.number_parser import LABEL_MISSING_MARKERS, NumberParser, is_numeric_or_missing
from fecli.tables.table_reader import TableReader

_MAX_CASE_INSENSITIVE_CATEGORIES = 1000
"""Among more categories than this, two that differ only in letter case may well be different codes."""
_MIN_COMMON_VARIANT_COUNT = 20
_MIN_COMMON_VARIANT_RATIO = 0.2
"""A spelling with this many rows per row of the most frequent one is no typing error, as with mPa and MPa."""


class ValueCounter:
    """Assigns an ID to each distinct string of a column, batch by batch, and counts the cells of each ID.

    ID 0 stands for null, the file format's own missing value.
    """

    def __init__(self, reader: TableReader) -> None:
        self._reader = reader
        self._dtype = pl.Categorical(pl.Categories.random())
        self._keep_alive = pl.Series(dtype=self._dtype)  # polars drops the mapping once no series uses it.
        self.counts = np.zeros(1, np.int64)

    def encode_and_count_values(self, cells: pl.Series, codes: Ints | None = None) -> Ints:
        """Ordinal-encode the strings in `cells`, or in `cells[codes]`, and add their occurrences to `self.counts`.

        Return one integer ID per string. Null gets 0, and a string keeps its ID across calls.
        """
        physical_codes = cells.cast(self._dtype).to_physical().to_numpy()  # Floats with NaN if there are nulls.
        value_ids: Ints = np.nan_to_num(physical_codes + 1).astype(np.int32)
        row_counts = None if codes is None else count_labels(codes, len(cells))
        counts = np.bincount(value_ids, row_counts, minlength=len(self.counts)).astype(np.int64)
        counts[: len(self.counts)] += self.counts
        self.counts = counts
        return value_ids if codes is None else value_ids.take(codes)

    def get_unique_values(self) -> pl.Series:
        """Return the distinct strings counted so far, stripped of whitespace: entry i has ID i, and 0 is null."""
        values = self._dtype.categories.to_series()[: len(self.counts) - 1]
        return pl.concat([pl.Series([None], dtype=pl.String), self._reader.strip_cells(values)])

    def count_non_missing_values(self, number_parser: NumberParser) -> Counter[str]:
        """Return {string: occurrences counted so far}, without null and `number_parser`'s missing-value markers."""
        counts: Counter[str] = Counter()
        for value, count in zip(self.get_unique_values().to_list(), self.counts.tolist(), strict=True):
            if value is not None and value not in number_parser.text_missing_markers:
                counts[value] += count
        return counts


def infer_categories(
    counts: Counter[str], keeps_common_variants: bool = False
) -> tuple[tuple[str, ...], dict[str, str]]:
    """Return (sorted categories, {alternative spelling: category}) from a column's `counts` of rows per string.

    Equivalent strings, such as 1 and 1.0, merge into the shortest. A string that differs from a more frequent one only
    in letter case or a final period merges into it, and is listed as an alternative spelling. If all other strings are
    numbers, NA is dropped as a missing value. With `keeps_common_variants`, a string that differs in letter case stays
    a category if it is common too.
    """
    labels = [value for value in counts if value.lower() not in LABEL_MISSING_MARKERS]
    values = labels if labels and all(map(is_numeric_or_missing, labels)) else list(counts)
    shortest_spellings: dict[str, str] = {}
    merged_counts: Counter[str] = Counter()
    for value in sorted(values, key=lambda value: (len(value), value)):
        merged_counts[shortest_spellings.setdefault(normalize_label(value), value)] += counts[value]
    most_frequent_spellings: dict[str, str] = {}
    variants = {}
    if len(merged_counts) <= _MAX_CASE_INSENSITIVE_CATEGORIES:
        for value in sorted(merged_counts, key=lambda value: (-merged_counts[value], value)):
            category = most_frequent_spellings.setdefault(normalize_label_case(value), value)
            min_count = max(_MIN_COMMON_VARIANT_COUNT, _MIN_COMMON_VARIANT_RATIO * merged_counts[category])
            is_distinct = merged_counts[value] >= min_count and value.rstrip(".") != category.rstrip(".")
            if category != value and not (keeps_common_variants and is_distinct):
                variants[value] = category
    return tuple(sorted(merged_counts.keys() - variants.keys(), key=get_label_sort_key)), variants


class CategoryEncoder:
    """Maps strings to category codes: by exact match, or else by a normalized spelling that fits only one category.

    An unknown string gets UNSEEN_CATEGORY or, with `add_unseen_categories`, is appended to `categories`.
    """

    def __init__(
        self,
        categories: Sequence[str],
        number_parser: NumberParser,
        value_counter: ValueCounter,
        add_unseen_categories: bool = False,
    ) -> None:
        self.categories = list(categories)
        self.unseen_categories: list[str] = []
        self._known_categories = tuple(categories)
        self._missing_markers = number_parser.text_missing_markers
        self._value_counter = value_counter
        self._add_unseen_categories = add_unseen_categories
        self._codes = {category: code for code, category in enumerate(categories)}
        self._codes_by_value_id: Floats = np.zeros(0)

    def encode_cells(self, cells: pl.Series) -> Floats:
        """Ordinal-encode the strings in `cells` as indices into `self.categories`, with NaN for a missing value.

        An unknown string becomes −1, or a new category if the encoder was created with `add_unseen_categories`.
        """
        return self.encode_value_ids(self._value_counter.encode_and_count_values(cells))

    def encode_value_ids(self, value_ids: Ints) -> Floats:
        """Convert `value_ids` to indices into `self.categories`, with NaN for a missing value.

        `value_ids` are the integers that this encoder's `ValueCounter` assigned to the column's distinct raw strings.
        Several can map to one category, since spellings such as 1 and 1.0 are equivalent.
        """
        if len(self._codes_by_value_id) < len(self._value_counter.counts):
            new_values = self._value_counter.get_unique_values()[len(self._codes_by_value_id) :].to_list()
            self._codes_by_value_id = np.append(self._codes_by_value_id, list(map(self._encode_value, new_values)))
        return self._codes_by_value_id[value_ids]

    def _encode_value(self, value: str | None) -> float:
        """Return the index of the category that `value` matches, exactly or after normalization; NaN if it is missing.

        An unknown string is appended to `self.unseen_categories`. It gets −1, or a new index if the encoder was created
        with `add_unseen_categories`.
        """
        if value in self._codes:
            return self._codes[value]
        if value is None or value in self._missing_markers:
            return np.nan
        for normalize, codes in self._codes_by_normalizer.items():
            if normalize(value) in codes:
                return codes[normalize(value)]
        if parse_boolean_literal(value) in self._boolean_codes:
            return self._boolean_codes[parse_boolean_literal(value)]
        if value.lower() in LABEL_MISSING_MARKERS and self._has_numeric_categories:
            return np.nan
        self.unseen_categories.append(value)
        self._codes[value] = len(self.categories) if self._add_unseen_categories else UNSEEN_CATEGORY
        if self._add_unseen_categories:
            self.categories.append(value)
        return self._codes[value]

    @cached_property
    def _has_numeric_categories(self) -> bool:
        """Whether every category known at construction is a number or a missing-value marker."""
        return all(map(is_numeric_or_missing, self._known_categories))

    @cached_property
    def _codes_by_normalizer(self) -> dict[Callable[[str], str], dict[str, int]]:
        """Lookup tables for inexact matches, as {string normalization function: {normalized category: category index}}.

        The strictest function comes first. Categories that collide after normalization are omitted.
        """
        codes: dict[Callable[[str], str], dict[str, int]] = {}
        for normalize in (normalize_label, normalize_zero_padded_label, normalize_label_case):
            keys = [normalize(category) for category in self._known_categories]
            key_counts = Counter(keys)
            codes[normalize] = {key: code for code, key in enumerate(keys) if key_counts[key] == 1}
        return codes

    @cached_property
    def _boolean_codes(self) -> dict[bool | None, int]:
        """{True or False: category index} if the categories are boolean literals, such as yes and no; otherwise empty.

        It lets other spellings, such as true or 1, match the category yes.
        """
        codes = {parse_boolean_literal(category): code for code, category in enumerate(self._known_categories[:3])}
        return codes if None not in codes and len(codes) == len(self._known_categories) else {}
