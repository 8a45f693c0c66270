def test_sweep_table_marks_best_and_not_significantly_different_configs(fecli):
    table = fecli("sweep vehicle --size 10%,90%,100% --fe pca,par --runs 8 --format table").out
    marks = [[mark for mark in "*~" if mark in line] for line in table.splitlines()[3:6]]
    assert marks[0] == []
    assert sorted(marks[1] + marks[2]) == ["*", "~"]
