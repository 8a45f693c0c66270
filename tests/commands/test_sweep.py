import json

from tests.helpers import make_blobs, write_csv

SUMMARY_HEADER = "dataset,sampler,size,fe,alpha,classifier,runs,rows,features,accuracy,accuracy_sd,balanced_accuracy"


def test_default_sweep_has_documented_columns_and_grid(fecli):
    result = fecli("sweep haberman --runs 2")
    assert result.out.startswith(SUMMARY_HEADER)
    assert [(row["size"], row["fe"]) for row in result.rows] == [
        (str(size / 10), fe) for size in range(1, 11) for fe in ("plain", "pca", "par", "npar")
    ]
    assert result.rows[-1]["rows"] == "245"
    assert [
        str(row["accuracy"]) for row in json.loads(fecli("sweep haberman --runs 2 --format json").out)
    ] == result.get_column("accuracy")
    assert "seconds" in fecli("evaluate haberman --timings").rows[0]


def test_alpha_sweep_gate_uses_only_auto_while_sweep_gate_uses_all_configs(fecli):
    flags = "vehicle --fe plain,pca --alpha 0,auto --classifier knn --runs 2 --min-accuracy 0.65"
    assert fecli("sweep --size 1", flags).get_column("fe")[0] == "plain"
    assert "Gate failed" in fecli("sweep-alpha", flags, code=3).err


def test_sweep_defaults_to_fewer_runs_and_smaller_sizes_on_large_table(fecli):
    write_csv("large.csv", *make_blobs((15_000, 15_000), columns=2))
    result = fecli("sweep large.csv --fe plain")
    assert result.get_column("size")[:4] == ["0.02", "0.05", "0.1", "0.2"]
    assert set(result.get_column("runs")) == {"5"}
    assert fecli("sweep large.csv haberman --fe plain --size 1").get_column("runs") == ["5", "30"]
