"""Dense and sparse ARFF input."""

import numpy as np
import pytest

from tests.helpers import CASES, FAULTS, assert_same_dataset, read_dataset


def test_sparse_arff_loads_as_sparse_and_matches_dense_results(write_input, fecli):
    rng = np.random.default_rng(0)
    header = "".join(f"@attribute w{column} {'numeric' if column % 2 else '{0,1}'}\n" for column in range(600))
    rows = [sorted({*rng.integers(4, 600, size=12), row % 2}) for row in range(60)]
    lines = ["{" + ",".join(f"{column} 1" for column in row) + ",600 b" * (row[0] % 2) + "}" for row in rows]
    path = write_input(f"@relation s\n{header}@attribute class {{a,b}}\n@data\n" + "\n".join(lines), "s.arff")
    fecli("sample", path, "-o dense.csv")
    assert read_dataset(path).values.nnz == sum(map(len, rows))
    np.testing.assert_array_equal(read_dataset(path).values.toarray(), read_dataset("dense.csv").values)
    sweep = "sweep --runs 2 --size 100% --fe srda,pca"
    assert fecli(sweep, path).get_column("accuracy") == fecli(sweep, "dense.csv").get_column("accuracy")
    assert fecli("evaluate --runs 1 --noise 1 --classifier knn", path).rows
    fecli("classify --fe srda --save m.json", path)
    assert "100.00%" in fecli("classify --model m.json", path).err
    assert fecli("sample --size 50% --holdout 20%", path).out.count("601 test}") == 12


@pytest.mark.parametrize("name", ["column-weights", "ends-in-ctrl-z", "declared-null"])
def test_read_arff_accepts_weka_syntax_variants(fecli, name):
    dataset = read_dataset(FAULTS / f"{name}.arff")
    assert dataset.values.shape == (4, 2)
    assert not np.isnan(dataset.values).any()
    fecli("sample -o out.arff", FAULTS / f"{name}.arff")
    assert_same_dataset(read_dataset("out.arff"), dataset)


def test_integer_attribute_preserves_fractional_values():
    assert read_dataset(CASES / "arff_integer_with_fractions.arff").values[:, 0].sum() == pytest.approx(14.483)
