"""Wilson's editing (1972) and Hart's condensing (1968), with gradient-boosted trees instead of nearest neighbors.

Editing: a teacher model predicts class probabilities P for each row, and rows whose label is not the most probable
class are dropped as label noise. Condensing: the sample grows in steps from the remaining rows. Each step fits a
student model to the current sample, which predicts Q, and draws rows with a weight of

    regret⁴,    regret = max_c P_c − Σ_c P_c Q_c,

where the regret is the expected loss of accuracy from using the student on that row.

Editing can mistake a rare class for label noise. In that case the initial sample is drawn by the teacher's
uncertainty instead, without editing, and rare classes are oversampled. For regression, see `condense_regression`.
"""

from dataclasses import dataclass, replace

import numpy as np

from fecli.core.arrays import Floats, Ints, get_evenly_spaced_indices
from fecli.data.dataset import Dataset
from fecli.learners.lightgbm_backend import BoostingParams
from fecli.method import ParameterConstraint, setting
from fecli.metrics.scores import METRICS
from fecli.run_config import RunConfig
from fecli.runtime.thread_pool import map_in_threads
from fecli.samplers.base import Sample, Sampler, SamplingFunction, create_sample
from fecli.samplers.class_groups import MAX_BOOSTED_CLASSES
from fecli.samplers.condense_base import (
    EVALUATION_MODEL_PARAMS,
    POOL_ROWS_PER_SAMPLE_ROW,
    SCORED_ROWS,
    SCORED_ROWS_PER_ADDED_ROW,
    STUDENT_PARAMS,
    Condenser,
    compute_step_sizes,
)
from fecli.samplers.condense_regression import RegressionCondenser
from fecli.samplers.herding import Herding
from fecli.samplers.proxy_models import ProxyModelTrainer
from fecli.samplers.stratified import Stratified
from fecli.splitting.stratification import shuffle_by_class_weight
from fecli.splitting.weighted_sampling import draw_reweighted_subset, get_unequal_weights

_TEACHER_PARAMS = BoostingParams(round_count=100, learning_rate=0.15, l2_penalty=30)
_REGRET_EXPONENT = 4
_INITIAL_FRACTION = 0.3
"""The fraction of the sample that is selected to represent the classes, before the first student is fitted."""
_MIN_INITIAL_ROWS_PER_CLASS = 12
"""With fewer rows per class, a student's errors are uninformative."""
_MAX_HERDED_ROWS_PER_CLASS = 150
"""For larger samples, kernel herding is no better than random sampling."""
_SMALL_SAMPLE_HERDING_RUNS = 3
"""The number of herded samples to compare when the sample is too small for any student step."""

# Detection of rare classes that editing would remove, and the uncertainty sampling that is used then.
_RARE_CLASS_RELATIVE_SIZE = 0.3
_MIN_RARE_CLASS_RECALL = 0.5
_MIN_AFFECTED_FRACTION = 0.002
_UNCERTAINTY_SAMPLE_FRACTION = 0.6
_ODDS_EXPONENT = 0.5
_UNCERTAINTY_EXPONENT = 0.6
_MIN_PROBABILITY = 1e-3


@dataclass(frozen=True)
class Condense(Sampler):
    """The most informative rows for boosted trees; for training only."""

    steps: int = setting(
        12, ParameterConstraint(int, 1, 1000), "maximum steps; each adds rows that a model of the sample gets wrong"
    )

    is_representative = False
    candidates_per_row = POOL_ROWS_PER_SAMPLE_ROW
    uses_metric = True
    fits_teacher = True
    required_module = "lightgbm"

    def prepare_sampling(self, dataset: Dataset, run_config: RunConfig, rng: np.random.Generator) -> SamplingFunction:
        """Return a function that selects a requested number of the rows most useful for training boosted trees.

        The reference (teacher) LightGBM model that scores the rows of `dataset` is fitted once, for all sample sizes.
        """
        if not dataset.schema.is_regression and np.count_nonzero(dataset.class_counts) == 1:
            return Stratified().prepare_sampling(dataset, run_config, rng)
        if np.count_nonzero(dataset.class_counts) > MAX_BOOSTED_CLASSES:
            return Herding().prepare_sampling(dataset, run_config, rng)
        seed = int(rng.integers(1 << 62))
        condenser = (
            RegressionCondenser(dataset, rng)
            if dataset.schema.is_regression
            else _ClassificationCondenser(dataset, run_config, rng)
        )
        weights = get_unequal_weights(dataset)

        def sample_rows(row_count: int) -> Sample:
            """Select `row_count` rows. The same `row_count` always gives the same sample."""
            sample_rng = np.random.default_rng([seed, row_count])
            row_indices = np.sort(condenser.sample_indices(row_count, self.steps, sample_rng))
            return create_sample(row_indices, weights, sample_rng)

        return sample_rows


class _ClassificationCondenser(Condenser):
    """Builds condensed samples of a classification dataset."""

    def __init__(self, dataset: Dataset, run_config: RunConfig, rng: np.random.Generator) -> None:
        trainer = ProxyModelTrainer(dataset, rng)
        self._run_config = run_config
        self._class_weights: Floats = METRICS[run_config.metric].compute_class_weights(trainer.weighted_class_counts)
        row_order = shuffle_by_class_weight(trainer.labels, self._class_weights, rng)
        super().__init__(trainer, row_order, _TEACHER_PARAMS, self._class_weights)

    def sample_indices(self, row_count: int, max_steps: int, rng: np.random.Generator) -> Ints:
        """Select `row_count` rows to train a classifier on, and return their unsorted indices in the dataset.

        An initial subset grows in up to `max_steps` steps. Each fits a model (the student) to the subset, and favors
        rows on which it does worse than a reference model fitted to many more rows (the teacher).
        """
        class_count = self._trainer.class_count
        if row_count <= class_count:
            return self._row_order[:row_count]
        pool, probabilities, out_of_fold = self._get_pool(row_count)
        labels = self._trainer.labels[pool]
        weights = self._trainer.sample_weights[pool]
        # `clean`, `order`, `available` and `scored` are indices into `pool`.
        clean = _filter_noisy_labels(probabilities, labels, row_count)
        if len(clean) == row_count:
            return pool[clean]
        clean = clean[np.argsort(pool[clean])]

        min_initial_count = _MIN_INITIAL_ROWS_PER_CLASS * class_count
        initial_count = max(round(_INITIAL_FRACTION * row_count), min(row_count, min_initial_count))
        is_selected = np.zeros(len(pool), bool)
        has_missed_class = _has_missed_rare_class(out_of_fold, labels, weights)
        if has_missed_class:
            initial_count = max(round(_UNCERTAINTY_SAMPLE_FRACTION * row_count), initial_count)
            is_selected[clean[np.unique(labels[clean], return_index=True)[1]]] = True  # one row of each class
            order = _sample_by_uncertainty(out_of_fold, labels, weights, initial_count, rng)
            is_selected[order[~is_selected[order]][: initial_count - np.count_nonzero(is_selected)]] = True
        else:
            is_selected[clean[self._select_representatives(pool[clean], initial_count, rng, Herding(tries=0))]] = True

        for step_size in compute_step_sizes(initial_count, row_count, max_steps):
            available = clean[~is_selected[clean]]
            order = shuffle_by_class_weight(labels[available], self._class_weights, rng)
            scored = available[order[: max(SCORED_ROWS, SCORED_ROWS_PER_ADDED_ROW * step_size)]]
            student_probabilities = self._fit_and_predict(pool[is_selected], pool[scored], STUDENT_PARAMS)
            regret = probabilities[scored].max(axis=1) - (probabilities[scored] * student_probabilities).sum(axis=1)
            # The largest log weights plus Gumbel noise are a weighted sample without replacement.
            priority = _REGRET_EXPONENT * np.log(np.maximum(regret, 1e-9)) + rng.gumbel(size=len(scored))
            priority += np.log(weights[scored])
            top_positions = np.argsort(-priority)[:step_size]
            is_selected[scored[top_positions]] = True
        if has_missed_class or row_count > _MAX_HERDED_ROWS_PER_CLASS * class_count:
            return pool[is_selected]

        # A small sample of hard rows can train a worse model than a herded sample does.
        herded_samples = [
            pool[clean[self._select_representatives(pool[clean], row_count, rng, Herding())]]
            for _ in range(_SMALL_SAMPLE_HERDING_RUNS if row_count <= min_initial_count else 1)
        ]
        return self._choose_best_sample([pool[is_selected], *herded_samples], pool, probabilities)

    def _choose_best_sample(self, samples: list[Ints], pool: Ints, probabilities: Floats) -> Ints:
        """Fit a model to each of `samples` (arrays of row indices), and return the array whose model is most accurate.

        Expected accuracy is measured on the dataset rows at the indices `pool`. `probabilities`, of shape (len(pool),
        class_count), is taken as their true class distribution.
        """
        scored = get_evenly_spaced_indices(len(pool), SCORED_ROWS)
        X = self._trainer.get_feature_values(pool[scored])

        def score_sample(row_indices: Ints) -> float:
            """Return the expected number of correct predictions by a model that is fitted to `row_indices`."""
            y_pred = (
                self._trainer.fit_student(row_indices, EVALUATION_MODEL_PARAMS).predict_raw_scores(X).argmax(axis=1)
            )
            return float((probabilities[scored, y_pred] * self._trainer.sample_weights[pool[scored]]).sum())

        return samples[int(np.argmax(list(map_in_threads(score_sample, samples))))]

    def _select_representatives(
        self, row_indices: Ints, count: int, rng: np.random.Generator, herding: Herding
    ) -> Ints:
        """Select `count` rows that match each class's feature distribution, and return their indices in `row_indices`.

        `row_indices` lists the eligible dataset rows in ascending order. `herding` is the sampler that selects them by
        kernel herding. Above an average of 150 selected rows per class, stratified random sampling is used instead.
        """
        labels = self._trainer.labels[row_indices]
        is_herded = count <= _MAX_HERDED_ROWS_PER_CLASS * self._trainer.class_count
        candidate_count = int(herding.candidates_per_row * count) if is_herded else count
        candidates = np.sort(shuffle_by_class_weight(labels, self._class_weights, rng)[:candidate_count])
        weights = get_unequal_weights(self._trainer.dataset)
        if weights is not None:  # redraw as many rows of each class, by weight
            class_counts = np.bincount(labels[candidates], minlength=self._trainer.class_count)
            candidates, weights = draw_reweighted_subset(labels, weights[row_indices], class_counts, rng)
            weights *= class_counts[labels[candidates]] / np.bincount(labels[candidates], weights)[labels[candidates]]
        if not is_herded:
            return candidates
        subset = replace(self._trainer.dataset.subset_rows(row_indices[candidates]), weights=weights)
        return candidates[herding.prepare_sampling(subset, self._run_config, rng)(count).row_indices]


def _sample_by_uncertainty(
    probabilities: Floats, labels: Ints, weights: Floats, row_count: int, rng: np.random.Generator
) -> Ints:
    """Draw `row_count` row indices without replacement, by uncertainty sampling.

    `probabilities` has each row's predicted class probabilities, and `labels` its true class. A row's sampling weight
    is its entry in `weights` times (1 − highest probability)^0.6 / (probability of its label)^0.5, which also
    oversamples rare classes.
    """
    label_probabilities = np.maximum(probabilities[np.arange(len(labels)), labels], _MIN_PROBABILITY)
    uncertainties = np.maximum(1 - probabilities.max(axis=1), _MIN_PROBABILITY)
    log_weights = _UNCERTAINTY_EXPONENT * np.log(uncertainties) - (1 - _ODDS_EXPONENT) * np.log(label_probabilities)
    return np.argsort(-(log_weights + np.log(weights) + rng.gumbel(size=len(labels))))[:row_count]


def _has_missed_rare_class(probabilities: Floats, labels: Ints, weights: Floats) -> bool:
    """Return whether the predicted class `probabilities` have a recall below 50% on a rare class of `labels`.

    A class is rare if its total in the sample `weights` is below 30% of the mean class total. Such classes count only
    if together they have at least 0.2% of the rows or of the weight. Dropping misclassified rows as label noise would
    then remove most of their rows.
    """
    class_totals = np.bincount(labels, weights)
    correct_totals = np.bincount(labels, weights * (probabilities.argmax(axis=1) == labels))
    has_low_recall = correct_totals < _MIN_RARE_CLASS_RECALL * class_totals
    is_rare = class_totals < _RARE_CLASS_RELATIVE_SIZE * class_totals.mean()
    is_affected = (has_low_recall & is_rare)[labels]
    return bool(max(is_affected.mean(), np.average(is_affected, weights=weights)) >= _MIN_AFFECTED_FRACTION)


def _filter_noisy_labels(probabilities: Floats, labels: Ints, min_row_count: int) -> Ints:
    """Return the indices of the rows to keep after dropping misclassified rows as label noise.

    A row is misclassified if its label is not the argmax of its predicted class `probabilities`. Misclassified rows are
    still kept, smallest probability margin first, as needed for one row per class and `min_row_count` in total.
    """
    deficits = probabilities.max(axis=1) - probabilities[np.arange(len(labels)), labels]
    order = np.argsort(deficits, kind="stable")
    deficits[order[np.unique(labels[order], return_index=True)[1]]] = -1
    row_count = max(int(np.count_nonzero(deficits <= 0)), min_row_count)
    return np.argsort(deficits, kind="stable")[:row_count]
