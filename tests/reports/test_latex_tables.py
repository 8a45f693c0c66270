import re
from pathlib import Path


def test_latex_report_escapes_class_labels(fecli):
    Path("data.csv").write_text("x,class\n" + "1,[a]_&\n5,50%\\\n" * 10)
    output = fecli("evaluate data.csv --format latex").out
    assert all(fragment in output for fragment in (r"\toprule", r"{[}a{]}\_\& &", r"50\%\textbackslash{} &"))
    assert output.isascii()


def test_latex_comparison_of_many_datasets_has_summary_and_per_dataset_tables(fecli):
    fecli("sweep glass liver haberman vehicle monk-1 --size 1 --fe plain,par --runs 3 --trials t.csv")
    output = fecli("compare t.csv --format latex").out
    assert re.findall(r"caption{(\w+)", output) == ["Across", "Per"]
    assert re.search(r"vehicle & .*textbf", output)


def test_latex_tables_have_captions_without_flags_and_distinct_labels(fecli):
    output = fecli("evaluate glass --fe pca --runs 2 --format latex").out
    assert "caption{glass: extractor pca, classifier nb. Target" in output
    labels = re.findall(r"label{(tab:[a-z0-9:-]+)}", output)
    assert len(set(labels)) == output.count(r"\begin{table}") > 1
