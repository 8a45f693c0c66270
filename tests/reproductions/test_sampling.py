import numpy as np

from fecli.reproductions import sampling
from fecli.reproductions.reproduction import Reproduction
from tests.reproductions.helpers import get_claim_results, get_measurements


def test_sampling_claims_are_consistent_with_measurements(fecli):
    rows = fecli("reproduce sampling --runs 1").rows
    tables = [get_measurements(rows, f"Figure 4{letter}") for letter in "abcd"]

    def get_best_extractors(sizes):
        return {
            max(sampling.EXTRACTOR_NAMES, key=lambda fe: table[f"{fe} at {size}%"])
            for table in tables
            for size in sizes
        }

    claims = get_claim_results(rows)
    assert len(claims) == 10
    assert claims["From 20%, NPAR is best"] == (get_best_extractors(range(20, 101, 10)) == {"npar"})
    assert claims["At 10%, no extraction is best"] == (get_best_extractors([10]) == {"plain"}) is False
    assert get_best_extractors([50, 100]) == {"npar"}
    assert not claims["Below 50%, PAR trails no extraction"]


def test_sampling_claims_hold_for_published_curve_shape_but_not_flat_curves():
    accuracy = np.tile([80.0, 75, 78, 85], (4, 10, 1))  # Shape: (sampler, size, extractor).
    accuracy[:, 0, 3] = 79
    accuracy[:, 6, 3] = 87
    accuracy[:, :3] += np.array([0, 0.4, 0.4, 1])[:, None, None]
    for table, expected in [(accuracy, {True}), (np.zeros((4, 10, 4)), {False, True})]:
        reproduction = Reproduction()
        sampling._add_claims(reproduction, table)
        assert set(get_claim_results(reproduction.records).values()) == expected
    assert not get_claim_results(reproduction.records)["From 20%, NPAR is best"]
