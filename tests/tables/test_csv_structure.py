import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fecli.options.definitions import InputOptions
from fecli.tables.readers.bit_mask import BitMask
from fecli.tables.readers.csv_structure import scan_csv_structure
from fecli.tables.readers.format_detection import open_table


@pytest.mark.parametrize("length", [1, 63, 64, 65, 1000])
@pytest.mark.parametrize("density", [0, 0.02, 0.5, 1])
def test_bit_mask_matches_boolean_array(length, density):
    is_set = np.random.default_rng(length).random(length) < density
    mask = BitMask.from_booleans(is_set)
    offsets = np.flatnonzero(is_set)
    all_offsets = np.arange(length)
    assert bool(mask) == is_set.any()
    assert np.array_equal(mask.to_offsets(), offsets)
    for first_rank, step in ((0, 1), (0, 7), (2, 3)):
        expected = offsets[first_rank::step]
        assert np.array_equal(mask.select_offsets(first_rank, step, len(expected)), expected)
    assert np.array_equal(mask.count_before(all_offsets), np.cumsum(is_set) - is_set)
    for offset in {0, length // 2, min(63, length - 1), min(64, length - 1)}:
        assert mask.is_adjacent_to(BitMask.from_booleans(all_offsets == offset)) == (1 in abs(offsets - offset))
    assert np.array_equal(mask.fill_between_pairs().contains_offsets(all_offsets), np.cumsum(is_set) % 2 == 1)


@pytest.mark.parametrize(
    ("text", "is_regular", "delimiter_offsets"),
    [
        (b'"a,b",c\n', True, [5]),
        (b'"a"",",c\n', True, [6]),
        (b'5" disk,3" disk\n', False, [7]),
        (b'"a"x,c\n', False, [4]),
        (b'a, "b,c"\n', False, [1]),
    ],
)
def test_delimiters_inside_quoted_fields_are_omitted(text, is_regular, delimiter_offsets):
    structure = scan_csv_structure(text, b",", b'"')
    assert structure.has_regular_quoting == is_regular
    assert structure.delimiters.to_offsets().tolist() == delimiter_offsets


@settings(max_examples=40, deadline=None)
@given(
    st.lists(st.text(alphabet='a,"\n\r é#', max_size=20), min_size=1, max_size=30),
    st.integers(0, 2),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_dictionary_encoded_column_matches_csv_module(tmp_path_factory, values, column_index, quoting):
    text = io.StringIO()
    writer = csv.writer(text, quoting=quoting)
    writer.writerow(["x", "y", "z"])
    for value in values:
        row = [50 * "7", 50 * "8"]
        row.insert(column_index, value)
        writer.writerow(row)
    path = tmp_path_factory.mktemp("csv") / "data.csv"
    path.write_text(text.getvalue(), newline="")
    reader = open_table(path, InputOptions(delimiter=",", header=True, skip=0, skip_footer=0))
    cells = [cell for batch in reader.iter_batches([column_index]) for cell in batch.get_text_column(column_index)]
    assert [cell or "" for cell in cells] == values
