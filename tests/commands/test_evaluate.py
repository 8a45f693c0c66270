from pathlib import Path


def test_cross_validation_tests_every_row_once(fecli):
    assert [
        line.split()[1]
        for line in fecli("evaluate haberman --folds 7 --format table")
        .out.split("Per-class metrics")[1]
        .splitlines()[3:5]
    ] == ["225", "81"]


def test_evaluate_and_classify_agree_on_test_file(fecli):
    fecli("sample vehicle --size 70% -o train.csv --rest test.arff")
    flags = "train.csv --test test.arff --fe npar --sampler kdtree --size 50%"
    assert f"{float(fecli('evaluate', flags).rows[0]['accuracy']):.2%}" in fecli("classify", flags).err


def test_quality_gate_is_reported_and_supports_balanced_accuracy(fecli):
    command = "evaluate haberman --runs 3 --min-accuracy 0.7 --format markdown"
    assert "Gate passed" in fecli(command).out
    assert "Gate failed" in fecli(command, "--min balanced_accuracy=0.7", code=3).out
    assert (
        "recall"
        in fecli("classify haberman --min-accuracy 0.99 --save m.json --holdout 0.3 --format markdown", code=3).out
    )
    assert not Path("m.json").exists()
