from pathlib import Path


def test_per_class_table_counts_each_row_once_and_shows_confidence_intervals(fecli):
    lines = fecli("evaluate haberman --runs 60 --format table").out.split("Per-class metrics")[1].splitlines()[3:5]
    assert [line.split()[1] for line in lines] == ["225", "81"]
    assert all(" to " in line for line in lines)


def test_evaluation_plot_has_calibration_and_precision_recall_panels(fecli):
    fecli("evaluate breast-cancer --runs 3 --plot p.svg")
    svg = Path("p.svg").read_text()
    assert "Calibration curve" in svg
    assert "precision %" in svg
