from tests.helpers import FAULTS


def test_saved_model_detects_group_overlap(fecli):
    fecli("classify --group user_id --save m.json", FAULTS / "scores" / "overlap-train.csv")
    text = (FAULTS / "scores" / "overlap-test-subjects.csv").read_text()
    fecli("classify --model m.json --min-accuracy 0.1", stdin=text, code=3)
    fecli("classify --model m.json --min-accuracy 0.1", stdin=text.replace("\nu", "\nw"))
