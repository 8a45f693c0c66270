def test_alpha_sweep_report_has_one_table_per_sampler(fecli):
    table = fecli(
        "sweep-alpha glass --alpha 0,1 --runs 2 --sampler random,stratified --size 90% --fe plain,pca --format table"
    ).out
    assert table.count("is optimistic") == 2
