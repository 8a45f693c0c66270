"""The ranges of the shift α that the DCG paper warns about. They annotate an α sweep, and never affect a score."""

from dataclasses import dataclass
from itertools import takewhile

from fecli.experiments.experiment import ExperimentResults, ResultRecord
from fecli.extractors.dcg import compute_problem_maker_range
from fecli.extractors.reda import REDA
from fecli.pipeline.trainer import PipelineTrainer


@dataclass(frozen=True)
class AlphaRanges:
    """The ranges of α, as open intervals, for one pipeline configuration on one dataset."""

    problem_maker_range: tuple[float, float]
    """The paper's "problem maker" range, in which the shift moves two class means closer together."""
    is_reda: bool
    reda_bound: tuple[float, float] | None
    """For the REDA extractor, the α that satisfy equation 3 of the paper, or None if no α does."""

    def is_in_problem_maker_range(self, alpha: float) -> bool:
        """Return whether `alpha` is in the "problem-maker" range, in which two class means move closer together.

        `alpha` scales the shift that is applied to each class before feature extraction. Return False for 0 (no shift).
        """
        return alpha != 0 and self.problem_maker_range[0] < alpha < self.problem_maker_range[1]

    def is_in_reda_bound(self, alpha: float) -> bool:
        """Return whether `alpha` is strictly inside `self.reda_bound`, the interval that the REDA extractor requires.

        `alpha` scales the shift that separates the classes before feature extraction. Return False if the pipeline uses
        another feature extractor, or if the interval is empty.
        """
        return self.reda_bound is not None and self.reda_bound[0] < alpha < self.reda_bound[1]


def compute_alpha_ranges(results: ExperimentResults) -> list[AlphaRanges]:
    """Compute the ranges of the class shift alpha for each (dataset, configuration) pair, ordered by dataset first.

    Alpha scales the shift that separates the classes before feature extraction. Each result has the range in which two
    classes move closer instead, and the range that the REDA feature extractor requires, if it is used. Rows of a
    user-supplied test set are excluded.
    """
    plan = results.experiment.plan
    extractors = [config.extractor for config in plan.configs]
    shifted_extractor = next(extractor for extractor in extractors if extractor.transforms_features)
    ranges = []
    for dataset in results.experiment.datasets:
        trainer = PipelineTrainer(dataset.subset_rows(dataset.predefined_split.train_indices), plan.run_config)
        problem_maker_range = compute_problem_maker_range(trainer.get_preprocessed_data(shifted_extractor).training)
        reda_bounds: dict[object, tuple[float, float] | None] = {
            extractor: extractor.compute_alpha_bounds(trainer.get_preprocessed_data(extractor).training)
            for extractor in set(extractors)
            if isinstance(extractor, REDA)
        }
        ranges += [
            AlphaRanges(problem_maker_range, extractor in reda_bounds, reda_bounds.get(extractor))
            for extractor in extractors
        ]
    return ranges


def add_alpha_range_columns(records: list[ResultRecord], ranges: list[AlphaRanges]) -> list[ResultRecord]:
    """Return copies of the result rows `records` with the bounds in `ranges` (one item per record) as new columns.

    The bounds are for alpha, the size of the shift that separates the classes before feature extraction: the range in
    which two classes move closer instead, and the range that the REDA feature extractor requires.
    """
    has_reda = any(record_ranges.is_reda for record_ranges in ranges)
    extended_records = []
    for record, record_ranges in zip(records, ranges, strict=True):
        columns = dict(takewhile(lambda item: item[0] != "target", record.items()))
        alpha = record["alpha"]
        columns["problem_maker"] = alpha != "auto" and record_ranges.is_in_problem_maker_range(alpha)
        columns["problem_maker_low"], columns["problem_maker_high"] = record_ranges.problem_maker_range
        if has_reda:
            columns["reda_bound_low"], columns["reda_bound_high"] = record_ranges.reda_bound or (None, None)
        extended_records.append(columns | record)
    return extended_records
