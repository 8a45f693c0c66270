import pandas as pd
import pytest
from sklearn import metrics


def test_out_of_fold_predictions_cover_each_row_and_match_evaluate_score(fecli):
    result = fecli("classify haberman --folds 6 --probabilities --metric auc")
    frame = pd.DataFrame(result.rows)
    assert frame.actual.tolist() == [line[-1] for line in fecli("datasets haberman --format csv").out.split()[1:]]
    accuracy = float(fecli("evaluate haberman --folds 6").rows[0]["accuracy"])
    assert (frame.actual == frame.predicted).mean() == pytest.approx(accuracy)
    assert f"AUC {metrics.roc_auc_score(frame.actual == '2', frame.p_2.astype(float)):.2%}" in result.err
