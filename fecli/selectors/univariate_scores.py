"""Univariate feature scores: how well each feature separates the classes by itself."""

import numpy as np
lazy from scipy.stats import rankdata

from fecli.core.arrays import Floats, Ints, Matrix, create_class_sum_function
from fecli.data.dataset import to_dense
from fecli.runtime.thread_pool import create_batch_slices, map_in_threads


def compute_univariate_scores(X: Matrix, category_counts: Ints, labels: Ints) -> Floats:
    """Return each feature's χ² statistic against `labels`, in standard deviations above its null expectation.

    Numeric and binary features use the Kruskal-Wallis test, with missing values ranked lowest. Features with more than
    two categories use Pearson's test, with missing values as one more category. `category_counts` has the number of
    categories of each column; 0 for a numeric column.
    """
    class_counts = np.bincount(labels)
    class_count = len(class_counts)
    sum_by_class = create_class_sum_function(labels, class_count)

    def compute_kruskal_wallis(columns: slice) -> Floats:
        """Return the standardized Kruskal-Wallis statistic of each feature in `X[:, columns]`."""
        ranks = rankdata(np.nan_to_num(to_dense(X[:, columns]), nan=-np.inf), axis=0)
        ranks -= ranks.mean(axis=0)
        between_squares = (sum_by_class(ranks) ** 2 / class_counts[:, None]).sum(axis=0)
        return _standardize_chi_squared(between_squares / np.maximum(ranks.var(axis=0), 1e-9), class_count - 1)

    scores = np.concatenate(list(map_in_threads(compute_kruskal_wallis, create_batch_slices(X.shape[1], len(labels)))))
    for column_index in np.flatnonzero(category_counts > 2):
        codes = np.unique(np.nan_to_num(to_dense(X[:, [column_index]])[:, 0], nan=-1), return_inverse=True)[1]
        observed = np.bincount(codes * class_count + labels, minlength=(codes.max() + 1) * class_count)
        expected = np.outer(np.bincount(codes), class_counts).ravel() / len(labels)
        chi_squared = ((observed - expected) ** 2 / expected).sum()
        scores[column_index] = _standardize_chi_squared(np.asarray(chi_squared), int(codes.max()) * (class_count - 1))
    return scores


def _standardize_chi_squared(statistic: Floats, degrees_of_freedom: int) -> Floats:
    """Convert a χ² statistic to a z-score under the null hypothesis."""
    return np.asarray((statistic - degrees_of_freedom) / np.sqrt(2 * max(degrees_of_freedom, 1)))
