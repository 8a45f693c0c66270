from tests.reproductions.helpers import get_claim_results, get_measurements


def test_dcg_claims_are_consistent_with_measurements(fecli):
    rows = fecli("reproduce dcg --runs 1").rows
    losses = []
    for table_number in range(2, 6):
        table = get_measurements(rows, f"Table {table_number}")
        at_paper_alpha = {item: value for item, value in table.items() if "the paper's alpha" in item}
        losses += [table[f"{item.split(',')[0]}, alpha 0"] - value for item, value in at_paper_alpha.items()]
    claims = get_claim_results(rows)
    assert len(claims) == 8
    assert max(losses) > 1
    assert not claims["With DCG, accuracy is never lower"]
    assert not claims["DCG raises kNN accuracy on unseen rows"]
    assert not claims["The shift always moves classes apart (inequality 1)"]
    assert claims["Some alphas bring classes closer (the problem-maker range)"]
