from pathlib import Path

import pytest


@pytest.mark.parametrize("row_count", [6, 900])
def test_wide_probability_table_keeps_predicted_column(fecli, row_count):
    labels = [f"a_very_long_name_for_the_class_numbered_{label}" for label in range(6)]
    Path("data.csv").write_text(
        "x,class\n" + "".join(f"{row % 6}.5,{labels[row % 6]}\n" for row in range(2 * row_count))
    )
    output = fecli("classify data.csv --holdout 50% --probabilities --format table --group none").out
    assert "predicted" in output
