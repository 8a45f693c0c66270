"""Results do not depend on the file format, or on the number of files that hold the table."""

import numpy as np
import pandas as pd
import pytest

import fecli
from tests.invariants.helpers import (
    TASKS,
    MethodCase,
    assert_same_predictions,
    list_cases,
    make_train_and_test,
    parametrize_cases,
    predict_test_rows,
)


def write_arff(table, path):
    """Write `table` as ARFF, with each categorical column's values declared in sorted order."""
    lines = ["@relation table"]
    for name, column in table.items():
        declaration = "numeric" if column.dtype.kind == "f" else f"{{{','.join(sorted(set(column.dropna())))}}}"
        lines.append(f"@attribute {name} {declaration}")
    rows = table.to_csv(index=False, header=False, na_rep="?", lineterminator="\n")
    path.write_text("\n".join([*lines, "@data", rows]))


def write_dictionary_parquet(table, path):
    table.astype({"color": "category"}).to_parquet(path, index=False, row_group_size=25)


WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "csv.gz": lambda table, path: table.to_csv(path, index=False, sep=";", decimal=","),
    "tsv": lambda table, path: table.to_csv(path, index=False, sep="\t"),
    "json": lambda table, path: table.to_json(path, orient="records"),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "parquet": lambda table, path: table.to_parquet(path, index=False),
    "dictionary.parquet": write_dictionary_parquet,
    "arff": write_arff,
}
"""Writers that are independent of fecli, by file extension."""


def write_files(table, directory, extension, file_count):
    """Write `table` as `file_count` files in the new `directory`, and return the path to read it from."""
    directory.mkdir()
    if extension == "arff":  # a directory of ARFF files is not a supported input
        file_count = 1
    for index, row_indices in enumerate(np.array_split(np.arange(len(table)), file_count)):
        WRITERS[extension](table.iloc[row_indices], directory / f"part-{index}.{extension}")
    return directory if file_count > 1 else directory / f"part-0.{extension}"


def add_missing_values(table, rng):
    return table.assign(**{name: table[name].mask(rng.random(len(table)) < 0.05) for name in ("x1", "color")})


@pytest.mark.parametrize("extension", WRITERS)
@pytest.mark.parametrize("task", TASKS[1:])
def test_every_format_and_file_count_matches_dataframe(extension, task, rng, tmp_path):
    train, test = (add_missing_values(table, rng) for table in make_train_and_test(rng, task))
    case = MethodCase("classifier", "linear", task)
    train_path = write_files(train, tmp_path / "train", extension, rng.integers(2, 5))
    actual = predict_test_rows(case, train_path, write_files(test, tmp_path / "test", extension, 1))
    assert_same_predictions(actual, predict_test_rows(case, train, test))


@parametrize_cases(list_cases(tasks=["binary"]))
def test_predictions_are_invariant_to_format_and_file_count(case, rng, tmp_path):
    train, test = (add_missing_values(table, rng) for table in make_train_and_test(rng, case.task))
    train_extension, test_extension = rng.choice(list(WRITERS), 2)
    train_path = write_files(train, tmp_path / "train", train_extension, rng.integers(1, 5))
    actual = predict_test_rows(case, train_path, write_files(test, tmp_path / "test", test_extension, 2))
    assert_same_predictions(actual, predict_test_rows(case, train, test))


@pytest.mark.parametrize("extension", WRITERS)
def test_split_and_sample_are_invariant_to_format_and_file_count(extension, rng, tmp_path):
    table = make_train_and_test(rng, "multiclass")[0]
    path = write_files(table, tmp_path / "parts", extension, rng.integers(2, 5))
    actual, expected = (fecli.sample(source, size=0.5, holdout=0.2) for source in (path, table))
    pd.testing.assert_frame_equal(
        actual.astype(expected.dtypes).reset_index(drop=True), expected.reset_index(drop=True), check_flags=False
    )
