"""Gates, messages and significance tests do not depend on the unit of a regression target."""

import re

import numpy as np
import pandas as pd
import pytest


def write_table(path, scale, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(100, 3)), columns=list("abc"))
    table.assign(y=scale * (table.a + 0.3 * rng.normal(size=100))).to_csv(path, index=False)


@pytest.mark.parametrize("scale", [1e-9, 1e-12, 1e-20])
def test_gate_and_its_message_keep_significant_digits(fecli, scale):
    write_table("table.csv", scale)
    predictions = pd.DataFrame(fecli("classify table.csv").rows).astype(float)
    rmse = np.sqrt(((predictions.actual - predictions.predicted) ** 2).mean())
    fecli(f"classify table.csv --max rmse={rmse}")
    message = fecli(f"classify table.csv --max rmse={0.999 * rmse}", code=3).err
    assert float(re.search(r"scores (\S+)\.\n", message)[1]) / rmse == pytest.approx(1, abs=1e-3)


def test_significance_tests_are_invariant_to_each_target_scale(fecli):
    p_values = []
    for scales in ([1, 1, 1], [1e-18, 1e-3, 1e12]):
        for index, scale in enumerate(scales):
            write_table(f"table{index}.csv", scale, index)
        fecli(
            "sweep table0.csv table1.csv table2.csv",
            "--size 20%,1 --fe plain --metric rmse --runs 4 --trials trials.csv --jobs 1",
        )
        comparison = pd.DataFrame(fecli("compare trials.csv").rows)
        p_values.append(comparison[["rank", "p"]].replace("", np.nan).astype(float))
    assert p_values[0].p.min() < 0.2
    pd.testing.assert_frame_equal(*p_values)
