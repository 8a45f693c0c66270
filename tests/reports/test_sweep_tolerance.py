def test_sweep_reports_smallest_configuration_only_if_noninferior(fecli):
    command = "sweep glass --sampler stratified,herding --size 5%,10%,30%,100% --runs 10 --format table"
    assert "Smallest" not in fecli(command).out
    assert "Smallest" in fecli(command, "--tolerance 25").out


def test_tolerance_is_rejected_if_no_test_is_possible(fecli):
    for flags in ("--fe plain,pca --runs 1", "--fe plain --runs 3"):
        assert "--tolerance needs" in fecli("sweep glass --size 1 --tolerance 5", flags, code=2).err
