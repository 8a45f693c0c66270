"""The DCG sweep as a careful scikit-learn user writes it: the baseline for `fecli sweep-alpha`.

    python sklearn_alpha.py FILE.arff

SRDA (ridge regression on class responses) and 5-NN at each alpha from 0 to 60, on 30 splits and
every core. It draws the curve alone; fecli also runs the inner search for its `auto` row.
"""

import sys

import numpy as np
from joblib import Parallel, delayed
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn_sweep import load_table


def run_split(X, y, run):
    train, test, labels, y_true = train_test_split(X, y, test_size=0.2, stratify=y, random_state=run)
    scaler = make_pipeline(SimpleImputer(), StandardScaler()).fit(train)
    train, test = scaler.transform(train), scaler.transform(test)
    indicators = np.eye(y.max() + 1)[labels]
    responses = np.linalg.qr(np.column_stack([np.ones(len(labels)), indicators[:, :-1]]))[0][:, 1:]
    scores = []
    for alpha in range(61):
        axes = np.atleast_2d(Ridge(0.1).fit(train - alpha * (labels[:, None] + 1), responses).coef_).T
        scores.append(KNeighborsClassifier(5).fit(train @ axes, labels).score(test @ axes, y_true))
    return scores


if __name__ == "__main__":
    X, y = load_table(sys.argv[1])
    curve = np.mean(Parallel(n_jobs=-1)(delayed(run_split)(X, y, run) for run in range(30)), axis=0)
    print("alpha,accuracy", *(f"{alpha},{score}" for alpha, score in enumerate(curve)), sep="\n")
