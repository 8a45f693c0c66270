"""Detect train/test overlap: test rows, or groups of test rows, that the model was trained on.

The training data is represented by the smallest hashes of its rows and of its group names (a bottom-k sketch). The
test hashes in the same range are a random sample, for which membership in the training data is known exactly.
"""

import math
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fecli.core.arrays import Ints, Matrix
from fecli.data.table_schema import SplitConstraints
from fecli.diagnostics.training_fingerprint import TrainingFingerprint, compute_fingerprint_hashes
from fecli.messages import quote_value

_MAX_GROUP_HASHES = 512
_MIN_OVERLAP_FRACTION = 0.1
"""A smaller overlap is not reported. Rows that are equal by coincidence do not count."""
_COMPLETE_OVERLAP_FRACTION = 0.95
_MIN_STANDARD_DEVIATIONS = 4
"""How far the number of matching rows must exceed the number that coincidence explains."""
_MIN_CLASS_MATCHES = 3
"""The fewest matching rows, beyond coincidence, from which a single class counts as overlapping."""
_ALL_CLASSES = -1
"""The key of the counts over all test rows, among the counts by class index."""
_ZERO_DECIMALS = re.compile(r"\.0+$")


def _count_rows_by_group_hash(group_names: pl.Series) -> dict[int, int]:
    """Map the hash of each non-null group name to its row count. The names 7 and 7.0 have the same hash.

    Model files store these hashes, so the formula must not change.
    """
    row_counts = group_names.drop_nulls().alias("name").value_counts(name="row_count").rows()
    return {zlib.crc32(_ZERO_DECIMALS.sub("", name).encode()): row_count for name, row_count in row_counts}


def compute_group_hashes(group_name_batches: Iterable[pl.Series]) -> list[int]:
    """Return the 512 smallest distinct hashes of the group IDs in `group_name_batches`, in ascending order.

    A group ID, such as a patient ID, marks related rows. The hashes are a bottom-k sketch of the training groups, for
    detecting those groups in test data.
    """
    hashes: list[int] = []
    for group_names in group_name_batches:
        hashes = sorted({*hashes, *_count_rows_by_group_hash(group_names)})[:_MAX_GROUP_HASHES]
    return hashes


@dataclass(frozen=True)
class OverlapResult:
    """The outcome of the train/test overlap check."""

    notes: tuple[str, ...] = ()
    """Warnings to show next to the scores. They include `gate_invalid_reason`."""
    gate_invalid_reason: str | None = None
    """Why the scores cannot pass a quality gate, or None if they can."""


class OverlapChecker:
    """Compares test rows with the training rows and training groups, one batch at a time.

    Rows are not compared without a `fingerprint`, and groups are not compared without `group_hashes`. Overlap
    is measured over all rows and for each of `class_names`, because a score can depend on the few rows of a rare class.
    """

    def __init__(
        self,
        fingerprint: TrainingFingerprint | None,
        group_hashes: Sequence[int] = (),
        constraints: SplitConstraints = SplitConstraints(),
        class_names: Sequence[str] = (),
    ) -> None:
        self._class_names = tuple(class_names)
        self._fingerprint = fingerprint
        self._group_hashes = set(group_hashes)
        self._max_group_hash = max(group_hashes) if len(group_hashes) == _MAX_GROUP_HASHES else math.inf
        self._constraints = constraints
        self._hash_sum = 0
        self._sampled_row_counts: Counter[int] = Counter()
        self._matched_row_counts: Counter[int] = Counter()
        self._group_sampled_row_counts: Counter[int] = Counter()
        self._group_matched_row_counts: Counter[int] = Counter()

    def add_test_rows(self, values: Matrix, group_names: pl.Series | None = None, labels: Ints | None = None) -> None:
        """Add a batch of test rows to the counts of those that match a training row or a training group, by hash.

        `values` has shape (row_count, feature_count), `group_names` has each row's group ID, such as a patient ID, and
        `labels` has each row's class index.
        """
        rows_by_class = {_ALL_CLASSES: np.arange(values.shape[0])}
        if labels is not None:
            present_labels = [label for label in np.unique(labels).tolist() if 0 <= label < len(self._class_names)]
            rows_by_class |= {label: np.flatnonzero(labels == label) for label in present_labels}
        if self._fingerprint is not None:
            hashes = compute_fingerprint_hashes(values)
            self._hash_sum += int(hashes.sum())
            for label, rows in rows_by_class.items():
                sampled_hashes = hashes[rows][hashes[rows] <= self._get_sketch_parameters(label)[0]]
                self._sampled_row_counts[label] += len(sampled_hashes)
                self._matched_row_counts[label] += int(np.isin(sampled_hashes, self._fingerprint.row_hashes).sum())
        if group_names is not None and self._group_hashes:
            for label, rows in rows_by_class.items():
                for group_hash, row_count in _count_rows_by_group_hash(group_names.gather(rows)).items():
                    self._group_sampled_row_counts[label] += row_count * (group_hash <= self._max_group_hash)
                    self._group_matched_row_counts[label] += row_count * (group_hash in self._group_hashes)

    def build_result(self, score_bias: str | None = None, allows_seen_groups: bool = False) -> OverlapResult:
        """Return a warning about the test rows added so far, and whether it makes their scores invalid.

        Only the first problem that applies is reported: (1) test rows are also training rows; (2) `score_bias`, a
        message that the scores are biased for another reason, is set; (3) test rows share group IDs with training
        rows, unless `allows_seen_groups` is set.
        """
        reason = self._describe_row_overlap() or score_bias
        if not reason and not allows_seen_groups:
            reason = self._describe_group_overlap()
        return OverlapResult((reason,), reason) if reason else OverlapResult()

    def _get_sketch_parameters(self, label: int) -> tuple[int, float]:
        """Return the largest stored row hash, and the rate of coincidental matches, for the class index `label`."""
        fingerprint = self._fingerprint
        assert fingerprint is not None
        if 0 <= label < len(fingerprint.class_max_hashes):
            return int(fingerprint.class_max_hashes[label]), float(fingerprint.class_collision_rates[label])
        return int(fingerprint.max_hash), float(fingerprint.collision_rate)

    def _estimate_row_overlap(self, label: int) -> float:
        """Estimate the fraction (0 to 1) of the test rows of class index `label` that are also training rows.

        Returns 0 if the matches beyond chance are under 10% of the checked rows, or within 4 standard deviations.
        """
        assert self._fingerprint is not None
        if self._hash_sum and self._hash_sum % (1 << 64) == int(self._fingerprint.hash_sum) % (1 << 64):
            return 1.0
        sampled_count = self._sampled_row_counts[label]
        expected_count = sampled_count * self._get_sketch_parameters(label)[1]
        excess_count = self._matched_row_counts[label] - expected_count
        is_significant = excess_count > _MIN_STANDARD_DEVIATIONS * math.sqrt(max(expected_count, 0))
        min_count = max(_MIN_OVERLAP_FRACTION * sampled_count, 0 if label == _ALL_CLASSES else _MIN_CLASS_MATCHES)
        if not is_significant or excess_count < min_count:
            return 0.0
        return excess_count / max(sampled_count - expected_count, 1)

    def _describe_test_rows(self, label: int) -> str:
        """Return a noun phrase for the test rows of class index `label`."""
        return "test rows" if label == _ALL_CLASSES else f"test rows of class {quote_value(self._class_names[label])}"

    def _describe_row_overlap(self) -> str | None:
        """Return a warning if test rows, overall or of one class, are also training rows, or else None."""
        for label in sorted(self._sampled_row_counts):
            if fraction := self._estimate_row_overlap(label):
                subject = "The" if fraction > _COMPLETE_OVERLAP_FRACTION else f"About {fraction:.0%} of the"
                return (
                    f"{subject} {self._describe_test_rows(label)} are training rows of the model, so the score does "
                    "not apply to new rows."
                )
        return None

    def _describe_group_overlap(self) -> str | None:
        """Return a warning if test rows, overall or of one class, belong to training groups, or else None."""
        column_name = self._constraints.group_column or self._constraints.panel_column or ""
        for label, sampled_count in sorted(self._group_sampled_row_counts.items()):
            fraction = self._group_matched_row_counts[label] / max(sampled_count, 1)
            if fraction >= _MIN_OVERLAP_FRACTION:
                subject = "All" if fraction == 1 else f"About {fraction:.0%} of the"
                return (
                    f"{subject} {self._describe_test_rows(label)} have a "
                    f"{quote_value(column_name)} value that occurs in the training data, so "
                    "the score does not apply to new groups. If the model is for these groups, pass --group none, "
                    "or test on later rows (see --time)."
                )
        return None
