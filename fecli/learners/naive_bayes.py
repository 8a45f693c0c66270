"""Naive Bayes: P(c | x) ∝ P(c) Π_j P(x_j | c), with Gaussian likelihoods for numeric features.

Categorical features have smoothed category frequencies as likelihoods. Missing values, and categories not seen in
training, are left out of the product. `density` selects the numeric likelihood:

- `blended` shrinks each class's variance toward the pooled variance, by the amount that gives the best training
  accuracy. The textbook estimate fails when a feature barely varies in a small class.
- `gaussian` is scikit-learn's `GaussianNB`, applied after one-hot encoding and imputation.
- `weka` is WEKA's `NaiveBayes`, which rounds values to each feature's precision. Unlike WEKA, it never predicts a
  declared class that has no training rows.
"""

import math
from dataclasses import dataclass
from itertools import compress

import numpy as np
lazy from scipy.special import ndtr

from fecli.core.arrays import (
    Bools,
    Floats,
    Ints,
    compute_gaussian_coefficients,
    compute_gaussian_log_densities,
    compute_slices_from_lengths,
    create_class_sum_function,
    get_weighted_spaced_indices,
)
from fecli.core.fitted_state import are_indices_in_range, define_array_field
from fecli.core.onnx_graph import Tensor
from fecli.learners.base import Learner, Predictor, TrainingSet, compute_class_weights
from fecli.method import CLASS_PRIOR, ParameterConstraint, setting
from fecli.preprocessing.feature_encoding import (
    MAX_ONE_HOT_CATEGORIES,
    add_flat_category_nodes,
    compute_flat_category_indices,
    get_reference_row,
)
from fecli.preprocessing.target_encoding import compute_class_lifts
from fecli.runtime.thread_pool import stack_batches, sum_batches

_SHRINKAGE_CANDIDATES = np.array([0, 0.1, 0.25, 0.5, 1])[:, None, None]
"""The fractions by which `density=blended` may move the class variances toward the pooled variance."""
_MAX_TUNING_ROWS = 600
_VARIANCE_SMOOTHING = 1e-9
"""The fraction of an overall variance that is added to each class variance; scikit-learn's `var_smoothing`."""


@dataclass(frozen=True, eq=False)
class NaiveBayesPredictor(Predictor):
    """A fitted naive Bayes model with categorical and Gaussian likelihoods."""

    kind = "naive_bayes"

    log_prior: Floats = define_array_field("log_prior", "outputs")
    category_counts: Ints = define_array_field("category_counts", "inputs", is_integer=True)
    log_probabilities: Floats = define_array_field("log_probabilities", "likelihoods", "outputs")
    """One row per category of each categorical feature, then a row of zeros for missing values."""
    numeric_indices: Ints = define_array_field("numeric_indices", "numeric", is_integer=True)
    """The indices of the numeric features that the model uses."""
    offset: Floats = define_array_field("offset", "numeric")
    means: Floats = define_array_field("means", "outputs", "numeric")
    """The class means minus `offset`."""
    variances: Floats = define_array_field("variances", "outputs", "numeric", is_positive=True)

    def is_valid(self, axis_lengths: dict[str, int]) -> bool:
        """Return whether a model loaded from a file has valid feature indices and a complete likelihood table.

        The table needs one row per category, plus one for missing values. `axis_lengths` maps the name of each array
        dimension to its length.
        """
        return (
            are_indices_in_range(self.category_counts, axis_lengths["likelihoods"])
            and int(self.category_counts.sum()) + 1 == axis_lengths["likelihoods"]
            and are_indices_in_range(self.numeric_indices, axis_lengths["inputs"])
        )

    def compute_scores(self, X: Floats) -> Floats:
        """Return the joint log-likelihoods up to a constant, of shape (row_count, class_count)."""

        def score_batch(batch: slice) -> Floats:
            """Return the joint log-likelihoods of the rows `X[batch]`."""
            scores = self._compute_numeric_scores(_take_columns(X[batch], self.numeric_indices))
            scores += _compute_categorical_scores(
                X[batch], self.log_prior, self.category_counts, self.log_probabilities
            )
            return scores.T

        return np.asarray(stack_batches(score_batch, len(X), X.shape[1] + len(self.log_prior)))

    def _compute_numeric_scores(self, X_numeric: Floats) -> Floats:
        """Return each row's Gaussian log-likelihood per class, up to a constant: shape (class_count, row_count)."""
        return compute_gaussian_log_densities(X_numeric - self.offset, self.means, self.variances)

    def add_score_nodes(self, X: Tensor) -> Tensor | None:
        """Return the result of `compute_scores` as a value in the ONNX graph of `X`."""
        terms = []
        if len(self.numeric_indices):
            offsets = X.take_columns(self.numeric_indices) - self.offset
            is_observed = offsets.apply("IsNaN").apply("Not").cast_to(float)
            offsets = offsets.fill_missing(0)
            linear, quadratic, constant = compute_gaussian_coefficients(self.means, self.variances)
            terms += [offsets @ linear.T, is_observed @ constant.T, (offsets * offsets) @ quadratic.T]
        if len(column_indices := np.flatnonzero(self.category_counts)):
            flat_indices = add_flat_category_nodes(X.take_columns(column_indices), self.category_counts[column_indices])
            log_likelihoods = flat_indices.gather_rows_from(self.log_probabilities).reduce_columns("ReduceSum")
            terms.append(log_likelihoods.reshape_rows(len(self.log_prior)))
        zeros = X.take_columns([0]).fill_missing(0) * 0  # It gives the prior a row axis.
        return sum(terms, zeros + self.log_prior)


@dataclass(frozen=True, eq=False)
class WekaNaiveBayesPredictor(NaiveBayesPredictor):
    """A fitted naive Bayes model with WEKA's discretized Gaussian likelihood."""

    kind = "weka_naive_bayes"

    precision: Floats = define_array_field("precision", "numeric", is_positive=True)
    """The step to which each numeric feature is rounded."""

    def _compute_numeric_scores(self, X_numeric: Floats) -> Floats:
        """Return each row's log-likelihood per class as WEKA computes it, of shape (class_count, row_count).

        Each value is rounded to a multiple of its feature's precision. Its likelihood is the Gaussian probability of
        the interval that rounds to that multiple.
        """
        rounded = np.rint(X_numeric / self.precision) * self.precision - self.offset
        half_step = self.precision / 2
        scores = []
        for mean, std in zip(self.means, np.sqrt(self.variances), strict=True):
            mass = ndtr((rounded - mean + half_step) / std) - ndtr((rounded - mean - half_step) / std)
            mass = np.maximum(mass, 1e-75)  # WEKA's minimum probability
            log_mass = np.log(mass)
            scores.append(np.nansum(log_mass, axis=1))
        return np.array(scores)

    def add_score_nodes(self, X: Tensor) -> Tensor | None:
        """Return None if there are numeric features, since ONNX Runtime has no double-precision error function."""
        return None if len(self.numeric_indices) else super().add_score_nodes(X)


@dataclass(frozen=True)
class NaiveBayes(Learner):
    """Naive Bayes; handles categories and missing values natively."""

    density: str = setting(
        "blended",
        ParameterConstraint(choices=("blended", "gaussian", "weka")),
        "numeric likelihood: blended, gaussian (scikit-learn's) or weka",
    )
    smoothing: str = setting(
        "auto",
        ParameterConstraint(choices=("auto", "laplace")),
        "for columns with over 32 categories: auto (estimated) or laplace",
    )
    prior: str = setting("rows", CLASS_PRIOR, "class prior: rows (the class frequencies) or equal")

    predictor_types = (NaiveBayesPredictor, WekaNaiveBayesPredictor)

    @property
    def has_raw_input_support(self) -> bool:  # type: ignore[override]
        """Whether the learner accepts unpreprocessed features: unscaled, with ordinal-encoded categories and NaNs.

        False if `self.density` is "gaussian" (scikit-learn's GaussianNB), which needs one-hot encoding and imputation.
        """
        return self.density != "gaussian"

    @property
    def has_outlier_handling(self) -> bool:  # type: ignore[override]
        """Whether feature outliers are replaced before the learner receives them.

        True only if `self.density` is "blended" (class variances shrunk toward the pooled variance). The other values,
        "gaussian" and "weka", must reproduce the results of scikit-learn and WEKA.
        """
        return self.density == "blended"

    def fit(self, training_set: TrainingSet) -> Predictor:
        """Estimate the class priors, the category frequencies and the numeric features' means and variances."""
        X = training_set.feature_matrix
        labels = training_set.labels
        category_counts = training_set.category_counts
        weights = training_set.source_dataset.weights
        class_counts = training_set.weighted_class_counts
        class_weights = compute_class_weights(class_counts, self.prior)
        priors = class_counts * class_weights + (self.density != "gaussian")  # scikit-learn does not smooth priors
        is_weka = self.density == "weka"
        max_laplace_categories = MAX_ONE_HOT_CATEGORIES if self.smoothing == "auto" and not is_weka else math.inf
        is_high_cardinality: Bools = category_counts > max_laplace_categories
        log_probabilities = _fit_category_likelihoods(training_set, is_high_cardinality, smooth_unseen=is_weka)
        categorical_fields = np.log(priors / priors.sum()), category_counts, log_probabilities
        numeric_indices = (category_counts == 0).nonzero()[0]
        X_numeric = _take_columns(X, numeric_indices)
        if is_weka:
            numeric_fields = _fit_weka_gaussians(X_numeric, labels, len(class_counts), weights)
            return WekaNaiveBayesPredictor(*categorical_fields, numeric_indices, *numeric_fields)
        moments = _ClassMoments(X_numeric, labels, len(class_counts), weights)
        if self.density == "gaussian":
            variances = moments.variances + (_VARIANCE_SMOOTHING * moments.total_variances.max() or 1)
            return NaiveBayesPredictor(*categorical_fields, numeric_indices, moments.offset, moments.means, variances)
        tuning_indices = get_weighted_spaced_indices(len(X), _MAX_TUNING_ROWS, weights)
        X_tuning = X.take(tuning_indices, axis=0)
        X_tuning[:, is_high_cardinality] = np.nan  # their category counts would leak these rows' labels
        return _fit_blended(
            categorical_fields, numeric_indices, moments, X_tuning, labels[tuning_indices], class_weights
        )


class _ClassMoments:
    """Weighted per-class and overall statistics of numeric features, ignoring missing values.

    `counts`, `means` and `variances` have shape (class_count, feature_count); the other attributes have one entry per
    feature. Means are relative to `offset`, a value of each feature, which avoids cancellation error in the variances.
    """

    def __init__(self, X: Floats, labels: Ints, class_count: int, weights: Floats | None) -> None:
        self.offset = get_reference_row(X)

        def sum_powers(batch: slice) -> Floats:
            """Return the per-class count, sum and sum of squares of `X[batch]`: (3, class_count, feature_count)."""
            shifted = X[batch] - self.offset
            batch_weights = None if weights is None else weights[batch]
            sum_by_class = create_class_sum_function(labels[batch], class_count)

            def sum_weighted(values: Floats) -> Floats:
                """Sum the rows of `values` within each class, applying the sample weights."""
                return sum_by_class(values if batch_weights is None else values * batch_weights[:, None])

            sums = np.empty((3, class_count, X.shape[1]))
            sums[0] = np.bincount(labels[batch], batch_weights, class_count)[:, None]
            sums[1] = sum_weighted(shifted)
            if math.isnan(sums[1].sum()):
                is_missing = np.isnan(shifted)
                shifted[is_missing] = 0
                sums[0] -= sum_weighted(is_missing.astype(float))
                sums[1] = sum_weighted(shifted)
            sums[2] = sum_weighted(np.square(shifted, out=shifted))
            return sums

        class_sums = sum_batches(sum_powers, len(X), X.shape[1])
        self.counts = class_sums[0]
        self.means, mean_squares = class_sums[1:] / np.maximum(self.counts, 1e-9)
        self.variances = np.maximum(mean_squares - self.means**2, 0)
        total_counts, total_sums, total_squares = class_sums.sum(axis=1)
        total_counts[total_counts == 0] = 1
        self.overall_means = total_sums / total_counts
        self.pooled_variances = (self.counts * self.variances).sum(axis=0) / total_counts
        self.total_variances = np.maximum(total_squares / total_counts - self.overall_means**2, 0)


def _fit_blended(
    categorical_fields: tuple[Floats, Ints, Floats],
    numeric_indices: Ints,
    moments: _ClassMoments,
    X: Floats,
    labels: Ints,
    class_weights: Floats,
) -> NaiveBayesPredictor:
    """Build a naive Bayes predictor whose per-class variances are shrunk toward the pooled variances.

    The shrinkage strength is tuned for class-weighted accuracy on `X` and `labels`. `moments` has the per-class means
    and variances of the columns at `numeric_indices`; constant columns are dropped. `categorical_fields` is the fitted
    categorical part: (log class priors, category count per feature, log likelihood per category and class).
    """
    offset = moments.offset
    means = np.where(moments.counts > 0, moments.means, moments.overall_means)
    # Each class gets one pseudo-row with the pooled variance.
    variances = (moments.counts * moments.variances + moments.pooled_variances) / (moments.counts + 1)
    candidates = variances + _VARIANCE_SMOOTHING * moments.total_variances
    candidates = candidates + _SHRINKAGE_CANDIDATES * (moments.pooled_variances - variances)
    is_varying = moments.total_variances > (4e-16 * offset) ** 2  # by more than rounding error
    if not is_varying.all():
        numeric_indices = numeric_indices[is_varying]
        offset = offset[is_varying]
        means = means[:, is_varying]
        candidates = candidates[..., is_varying]
    best_index = 0
    if len(numeric_indices):
        base_scores = _compute_categorical_scores(X, *categorical_fields)
        is_correct = _evaluate_variances(
            _take_columns(X, numeric_indices) - offset, labels, base_scores, means, candidates
        )
        best_index = int((is_correct @ class_weights[labels]).argmax())
    return NaiveBayesPredictor(*categorical_fields, numeric_indices, offset, means, candidates[best_index])


def _evaluate_variances(X: Floats, labels: Ints, base_scores: Floats, means: Floats, candidates: Floats) -> Bools:
    """Return whether naive Bayes classifies each row of `X` correctly, for each candidate set of variances.

    `candidates` holds the Gaussian variances, of shape (candidate_count, class_count, feature_count), and `means` has
    shape (class_count, feature_count). `base_scores` is the log prior plus the categorical features' log-likelihood, of
    shape (class_count, row_count). The result has shape (candidate_count, row_count).
    """
    candidate_count, class_count, feature_count = candidates.shape
    repeated_means = np.concatenate([means] * candidate_count)
    scores = compute_gaussian_log_densities(X, repeated_means, candidates.reshape(-1, feature_count))
    scores = scores.reshape(candidate_count, class_count, -1) + base_scores
    true_class_scores = scores.reshape(candidate_count, -1).take(labels * len(labels) + np.arange(len(labels)), axis=1)
    return np.asarray(true_class_scores == scores.max(axis=1))


def _fit_weka_gaussians(
    X: Floats, labels: Ints, class_count: int, weights: Floats | None
) -> tuple[Floats, Floats, Floats, Floats]:
    """Fit a Gaussian to each class and column of `X`, as the naive Bayes classifier of the WEKA toolkit does.

    Return (offset, means, variances, precision). Each column is rounded to multiples of its `precision`, and its
    `offset` is subtracted for numerical stability. `means` and `variances` describe the resulting values, and have
    shape (class_count, column_count). `weights` are optional sample weights.
    """
    precision = np.array([_estimate_weka_precision(column) for column in X.T])
    moments = _ClassMoments(np.rint(X / precision) * precision, labels, class_count, weights)
    means = np.where(moments.counts > 0, moments.means, -moments.offset)
    return moments.offset, means, np.maximum(moments.variances, (precision / 6) ** 2), precision


def _estimate_weka_precision(column: Floats) -> float:
    """Return the step to which WEKA's naive Bayes rounds a numeric `column`.

    It is the mean difference between consecutive distinct values, or 0.01 for a constant column.
    """
    distinct = np.unique(column[~np.isnan(column)])
    return float(distinct[-1] - distinct[0]) / (len(distinct) - 1) if len(distinct) > 1 else 0.01


def _fit_category_likelihoods(training_set: TrainingSet, is_high_cardinality: Bools, smooth_unseen: bool) -> Floats:
    """Return Laplace-smoothed log P(category | class) for all categorical features of `training_set`.

    The result has one column per class and one row per category, then a row of zeros for missing values. Categories
    absent from the training rows also get zeros, unless `smooth_unseen` is set. Features in the boolean mask
    `is_high_cardinality` instead get an empirical Bayes estimate of log(P(class | category) / P(class)), because
    Laplace smoothing over many categories would bias small classes.
    """
    labels = training_set.labels
    weights = training_set.source_dataset.weights
    categorical_indices = np.flatnonzero(training_set.category_counts)
    category_counts = training_set.category_counts[categorical_indices]
    log_probabilities = np.zeros((int(category_counts.sum()) + 1, int(labels.max()) + 1))
    if not len(categorical_indices):
        return log_probabilities

    def count_batch(batch: slice) -> Floats:
        """Return the weighted count of each (class, category) pair in a batch of training rows, flattened."""
        codes = _take_columns(training_set.feature_matrix[batch], categorical_indices)
        bin_indices = compute_flat_category_indices(codes, category_counts)
        bin_indices += labels[batch, None] * len(log_probabilities)
        bin_weights = None if weights is None else np.repeat(weights[batch], len(categorical_indices))
        return np.bincount(bin_indices.ravel(), bin_weights, log_probabilities.size).astype(float)

    counts = sum_batches(count_batch, len(labels), len(categorical_indices)).reshape(-1, len(log_probabilities)).T[:-1]
    is_smoothed = (counts.sum(axis=1) > 0) | smooth_unseen
    counts[is_smoothed] += 1
    totals = np.repeat(np.add.reduceat(counts, np.cumsum(category_counts) - category_counts), category_counts, axis=0)
    smoothed_indices = np.flatnonzero(is_smoothed)
    probabilities = counts[smoothed_indices] / totals[smoothed_indices]
    log_probabilities[smoothed_indices] = np.log(probabilities)
    for span in compress(
        compute_slices_from_lengths(category_counts.tolist()), is_high_cardinality[categorical_indices]
    ):
        lifts = compute_class_lifts(counts[span] - is_smoothed[span, None])
        log_probabilities[span] = np.log(lifts)
    return log_probabilities


def _compute_categorical_scores(
    X: Floats, log_prior: Floats, category_counts: Ints, log_probabilities: Floats
) -> Floats:
    """Return the log prior plus the categorical features' log-likelihood, of shape (class_count, row_count).

    `category_counts` has the number of categories of each column of `X` (0 if numeric), and `log_probabilities` has one
    row per category and one column per class. Without categorical features, the result has shape (class_count, 1).
    """
    if len(log_probabilities) == 1:
        return log_prior[:, None]
    column_indices = np.flatnonzero(category_counts)
    flat_indices = compute_flat_category_indices(_take_columns(X, column_indices), category_counts[column_indices])
    ones = np.ones(len(column_indices))
    scores: Floats = np.array([lookup.take(flat_indices, mode="clip") @ ones for lookup in log_probabilities.T])
    scores += log_prior[:, None]
    return scores


def _take_columns(X: Floats, column_indices: Ints) -> Floats:
    """Return the columns at the ascending `column_indices`, without a copy if those are all of the columns."""
    return X if len(column_indices) == X.shape[1] else X.take(column_indices, axis=1)
