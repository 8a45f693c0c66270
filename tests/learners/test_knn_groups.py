"""Selection of k for grouped rows."""

import json
from pathlib import Path

from tests.helpers import FAULTS


def test_knn_auto_k_uses_leave_one_group_out(fecli):
    fecli("classify --classifier knn:k=auto --save grouped.json", FAULTS / "subject-repeats.csv")
    fecli("classify --classifier knn:k=auto --save rows.json --group none", FAULTS / "subject-repeats.csv")
    grouped_k, ungrouped_k = (
        json.loads(Path(name).read_text())["predictor"]["k"] for name in ("grouped.json", "rows.json")
    )
    assert ungrouped_k == 1 < grouped_k
