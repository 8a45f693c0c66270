"""Recognize a vector column, such as one of embeddings: each cell is a list of numbers."""

import numpy as np

from fecli.tables.parsing.number_parser import NumberParser
from fecli.tables.schema.inference_sample import InferenceSample

_CHECKED_LIST_COUNT = 16


def infer_vector_length(sample: InferenceSample, column_index: int, number_parser: NumberParser) -> int:
    """Return the most common length of the column's first lists of numbers, or 0 if it does not consist of such lists.

    A list of another length is reported, with its row, when the table is converted.
    """
    for batch in sample.batches:
        lists = batch.parse_first_number_lists(column_index, number_parser, _CHECKED_LIST_COUNT)
        if lists is None:
            return 0
        lengths = lists.lengths[lists.lengths > 0]
        if 2 * np.count_nonzero(lists.is_malformed) > len(lengths):
            return 0
        if len(lengths):
            is_numeric = 2 * np.count_nonzero(np.isfinite(lists.numbers)) > np.count_nonzero(~np.isnan(lists.numbers))
            return int(np.bincount(lengths).argmax()) if is_numeric else 0
    return 0
