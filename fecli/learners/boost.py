"""Gradient-boosted trees, trained by LightGBM (Ke et al. 2017).

The score of a class is Σ_t rate · f_t(x), where tree f_t is fitted to the gradient of the log loss, or of the squared
error for regression. The hyperparameters default to LightGBM's, except for an L2 penalty of 1 and smaller leaves on
small tables. High-cardinality categorical columns are target-encoded; see `lightgbm_backend`.
"""

from dataclasses import dataclass

from fecli.core.arrays import Floats, Ints
from fecli.core.fitted_state import FittedState
from fecli.learners.base import Learner, Predictor, TrainingSet, compute_class_weights
from fecli.learners.lightgbm_backend import BoostedModel, BoostingParams, train_booster
from fecli.learners.lightgbm_serialization import SerializedBooster, serialize_booster
from fecli.method import CLASS_PRIOR, COUNT, FRACTION, ParameterConstraint, setting


@dataclass(frozen=True, eq=False)
class LightGBMPredictor(Predictor):
    """A trained LightGBM model. Most are never saved, so conversion to arrays is deferred to `to_serializable`."""

    boosted_model: BoostedModel
    category_counts: Ints
    output_count: int

    def compute_scores(self, X: Floats) -> Floats:
        """Return class logits of shape (row_count, class_count), or regression predictions of shape (row_count, 1)."""
        return self.boosted_model.predict_raw_scores(X)[:, -self.output_count :]

    def to_serializable(self) -> FittedState:
        """Return an equivalent predictor that holds the trees as NumPy arrays, so that it can be saved as JSON."""
        return serialize_booster(self.boosted_model, self.category_counts, self.output_count)


@dataclass(frozen=True)
class Boost(Learner):
    """Gradient-boosted trees (LightGBM)."""

    rounds: int = setting(100, ParameterConstraint(int, 1, 100_000), "number of boosting rounds")
    rate: float = setting(0.1, FRACTION, "learning rate")
    leaves: int = setting(31, ParameterConstraint(int, 2, 100_000), "maximum leaves per tree")
    leaf: int | None = setting(None, COUNT, "minimum rows per leaf; default 20, or fewer on a small table")
    prior: str = setting("rows", CLASS_PRIOR, "class prior: rows (the class frequencies) or equal")

    predictor_types = (SerializedBooster,)
    required_module = "lightgbm"
    improves_with_sample_size = True
    has_raw_input_support = True
    has_outlier_handling = False

    def estimate_fit_seconds(self, row_count: int, feature_count: int, class_count: int) -> float:
        """Estimate the single-core fit time from an empirical cost per tree."""
        leaf_count = min(self.leaves, row_count / 20)
        seconds_per_tree = 1.5e-9 * row_count * (feature_count + 15) + 1e-6 * feature_count * leaf_count
        return seconds_per_tree * self.rounds * (1 if class_count == 2 else class_count)

    def fit(self, training_set: TrainingSet) -> Predictor:
        """Fit a LightGBM gradient-boosted tree classifier that minimizes the log loss."""
        class_counts = training_set.weighted_class_counts
        class_weights = compute_class_weights(class_counts, self.prior) if self.prior == "equal" else None
        return self._train(training_set, len(class_counts), class_weights)

    def fit_regressor(self, training_set: TrainingSet, targets: Floats) -> Predictor:
        """Fit a LightGBM gradient-boosted tree regressor that minimizes the squared error."""
        return self._train(training_set, output_count=1, class_weights=None)

    def _train(self, training_set: TrainingSet, output_count: int, class_weights: Floats | None) -> Predictor:
        """Train a LightGBM model on `training_set` with this learner's hyperparameters.

        `output_count` is the class count, or 1 for regression. `class_weights`, if set, has one factor per class that
        multiplies the sample weights.
        """
        params = BoostingParams(self.rounds, self.rate, self.leaves, self.leaf)
        model = train_booster(training_set.feature_dataset, training_set.labels, output_count, params, class_weights)
        return LightGBMPredictor(model, training_set.category_counts, output_count)
