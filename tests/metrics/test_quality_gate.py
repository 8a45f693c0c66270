import pytest


@pytest.mark.parametrize(
    ("flags", "exit_code", "expected_message"),
    [
        ("--max log_loss=0.01", 3, "above --max log_loss=0.01"),
        ("--min log_loss=1", 2, "--max log_loss="),
        ("--min auc=2", 2, "from 0 to 1"),
        ("--min acuracy=0.5", 2, "Did you mean 'accuracy'"),
        ("--threshold 0.3", 2, "--positive"),
        ("--threshold f1=0.3", 2, "recall=0.8"),
    ],
)
def test_quality_gate_and_threshold_errors_state_cause(fecli, flags, exit_code, expected_message):
    assert expected_message in fecli("evaluate vehicle --runs 1", flags, code=exit_code).err
