"""Write and resume the trials file: a CSV checkpoint with one row per configuration and run.

Runs are appended in order, so an interrupted file is a prefix of the finished one. An existing file is kept intact
until its replacement is complete; meanwhile, rows are written to NAME.partial.

Only the current format version is written. Older versions ran with other defaults, so they are never appended to:
`--resume` uses a finished one as it is, and reruns an unfinished one.
"""

import csv
import hashlib
import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import numpy as np

from fecli import __version__
from fecli.errors import DataError, UsageError
from fecli.experiments.experiment import Experiment, ResultRecord
from fecli.experiments.plan import SplitResult, SplitTask, compute_split_digest
from fecli.io.compression import COMPRESSION_CODECS
from fecli.io.output_stream import get_format_extension, is_special_file, lock_file, wrap_write_errors
from fecli.io.result_serialization import serialize_csv
from fecli.messages import format_count, logger
from fecli.metrics.scores import DEFAULT_CLASSIFICATION_METRICS, METRICS
from fecli.options.definitions import DEFAULT_HOLDOUT_FRACTION
from fecli.options.parsers import to_int_if_integral

TRIALS_FORMAT_VERSION = 4
"""Version 2 added the columns target, split_digest and metric, and version 3 added test_classes and positive.
Version 4 weights the confusion counts, and its experiment digest covers everything that determines the splits."""
_HEADER_PREFIX = b"dataset,sampler,size,fe,alpha,classifier,run,"
_STORED_THRESHOLD_CRITERIA = {"probability": "chance", "recall": "recall", "precision": "precision"}
"""Maps `ThresholdOption.criterion` to its fixed spelling in the experiment digest."""


def require_supported_trials_version(path: str, version: str) -> None:
    """Raise DataError unless `version`, the format version of the scores file at `path`, is empty or supported."""
    if version not in ("", *map(str, range(1, TRIALS_FORMAT_VERSION + 1))):
        raise DataError(
            f"{path} has trials format version {version}, and this fecli reads up to {TRIALS_FORMAT_VERSION}. "
            "Upgrade fecli."
        )


@contextmanager
def open_trials_writer(path: str, experiment: Experiment, resume: bool) -> Iterator[TrialsWriter]:
    """Lock the CSV file of per-split scores at `path`, and yield a writer; with `resume`, keep its finished splits.

    Otherwise, an existing file is replaced only when the `with` block succeeds.
    """
    is_compressed = Path(path).suffix.lower() in COMPRESSION_CODECS
    is_other_format = get_format_extension(path) in ("json", "parquet")
    if path == "-" or is_compressed or is_other_format or (resume and is_special_file(path)):
        raise UsageError(f"--trials {path} must be a plain CSV file, so that it can be resumed.")
    with lock_file(path):
        writer = TrialsWriter(path, experiment, resume)
        try:
            yield writer
        finally:
            writer.close()
        writer.commit()


class TrialsWriter:
    """Appends runs to a trials file, after recovering its finished runs if `resume` is set. The caller locks it."""

    def __init__(self, path: str, experiment: Experiment, resume: bool) -> None:
        self._path = path
        self._experiment = experiment
        self._digest = _compute_experiment_digest(experiment, TRIALS_FORMAT_VERSION)
        self._file: IO[bytes] | None = None
        self._partial_path = f"{os.path.realpath(path)}.partial"
        uses_partial_file = os.path.exists(self._partial_path) if resume else _is_nonempty_file(path)
        self._write_path = self._partial_path if uses_partial_file else path
        self._recovered_byte_count = 0
        self.recovered_results: list[SplitResult] = []
        if resume and _is_nonempty_file(self._write_path):
            self._resume_from_file()

    def append_result(self, task: SplitTask, result: SplitResult) -> None:
        """Write and flush one CSV row per configuration for the (dataset index, split index) `task`.

        When resuming, the first call discards the rows of an incomplete split at the end of the file.
        """
        with wrap_write_errors(self._path):
            needs_header = self._file is None and not self._recovered_byte_count
            if self._file is None:
                if not needs_header:
                    os.truncate(self._write_path, self._recovered_byte_count)
                self._file = open(self._write_path, "wb" if needs_header else "ab")  # noqa: SIM115 - see close()
            self._file.write(serialize_csv(self._build_records(task, result), include_header=needs_header).encode())
            self._file.flush()

    def close(self) -> None:
        """Close the CSV file if it is open, ignoring OSError."""
        if self._file:
            with suppress(OSError):  # `append_result` has flushed each run, and reported any error.
                self._file.close()

    def commit(self) -> None:
        """Finish a successful experiment by renaming the temporary "<path>.partial" scores file to the final path.

        If the scores were written directly to the final path, delete any leftover ".partial" file instead.
        """
        with wrap_write_errors(self._path):
            if self._write_path == self._partial_path:
                os.replace(self._partial_path, os.path.realpath(self._path))
            elif os.path.exists(self._partial_path):
                os.unlink(self._partial_path)

    def _build_records(self, task: SplitTask, result: SplitResult) -> list[ResultRecord]:
        """Build one CSV row per configuration for the (dataset index, split index) `task`, in fixed column order."""
        experiment = self._experiment
        plan = experiment.plan
        dataset_index, run_index = task
        dataset = experiment.datasets[dataset_index]
        run_columns: ResultRecord = {
            "split": dataset.split_strategy,
            "train_rows": result.train_row_count,
            "test_rows": result.test_row_count,
            "runs": experiment.run_counts[dataset_index],
            "seed": plan.run_config.seed,
            "data_digest": experiment.dataset_digests[dataset_index],
            "study_digest": self._digest,
            "study_rows": len(experiment.tasks) * len(plan.configs),
            "fecli_version": __version__,
            "trials_version": TRIALS_FORMAT_VERSION,
        }
        if result.confusion_entries is not None:
            run_columns["confusion"] = " ".join(
                ":".join(str(to_int_if_integral(value)) for value in row) for row in result.confusion_entries.tolist()
            )
        run_columns |= {
            "target": dataset.schema.target_name,
            "split_digest": result.split_digest,
            "metric": plan.run_config.metric,
            "test_classes": result.test_class_count,
            "positive": METRICS[plan.run_config.metric].get_positive_label(dataset.schema),
        }
        if result.selected_feature_indices is not None:
            run_columns["kept"] = " ".join(map(str, result.selected_feature_indices))
        records = []
        for config_index, measurements in enumerate(result.config_measurements):
            record = experiment.get_config_record(dataset_index, config_index, result.train_row_count)
            record |= {"run": run_index} | dict.fromkeys(["rows", "features", *DEFAULT_CLASSIFICATION_METRICS])
            record |= {name: to_int_if_integral(float(measurements[name])) for name in plan.measurement_names}
            record["rows_asked"] = plan.configs[config_index].sample_size.row_count
            extra_scores = {
                name: record.pop(name)
                for name in METRICS
                if name in record and name not in DEFAULT_CLASSIFICATION_METRICS
            }
            records.append(record | run_columns | extra_scores)
        return records

    def _resume_from_file(self) -> None:
        """Load the finished train/test splits from the existing CSV file, so that they are not evaluated again.

        Discard them if the file is unfinished and has an older format. Raise DataError if it is corrupt or is from
        another experiment.
        """
        with wrap_write_errors(self._path):
            content = Path(self._write_path).read_bytes()
        if not _HEADER_PREFIX.startswith(content[: len(_HEADER_PREFIX)]):
            raise self._create_resume_error("is not a fecli trials file")
        complete_lines = content[: content.rfind(b"\n") + 1]
        try:
            rows = list(csv.DictReader(io.StringIO(complete_lines.decode(), newline="")))
            version = self._validate_first_row(rows[0]) if rows else TRIALS_FORMAT_VERSION
            self._recover_split_results(rows, complete_lines, version)
        except DataError:
            raise
        except KeyError, TypeError, ValueError, AttributeError, csv.Error:
            raise self._create_resume_error("is corrupt or was edited") from None
        recovered_count = len(self.recovered_results)
        run_count = len(self._experiment.tasks)
        logger.info(f"{self._path}: {recovered_count:,} of {format_count(run_count, 'run')} are already done.")
        if version < TRIALS_FORMAT_VERSION and recovered_count < run_count:
            logger.warning(f"{self._path} used the defaults of an older fecli version, so all its runs are done again.")
            self._write_path = self._partial_path
            self._recovered_byte_count = 0
            self.recovered_results = []

    def _validate_first_row(self, row: dict[str, str]) -> int:
        """Check that the scores file to resume belongs to this experiment, and return its file format version.

        `row` is the file's first CSV row. Raise DataError if the version is unsupported, or if the data hash, seed or
        settings hash in `row` differs from this experiment's.
        """
        experiment = self._experiment
        require_supported_trials_version(self._write_path, row["trials_version"])
        version = int(row["trials_version"])
        if version == 1 and any(dataset.split_strategy in ("group", "time") for dataset in experiment.datasets):
            raise self._create_resume_error("was made with random splits, but this table has a group or time column")
        if row["data_digest"] != experiment.dataset_digests[0]:
            raise self._create_resume_error("was made from other data")
        if row["seed"] != str(experiment.plan.run_config.seed):
            raise self._create_resume_error(f"was made with another seed (--seed {row['seed']})")
        if version > 1 and row["study_digest"] != _compute_experiment_digest(experiment, version):
            raise self._create_resume_error("was made with other settings or other datasets")
        dataset = experiment.datasets[0]
        if version in (2, 3) and dataset.split_strategy == "time":
            # Their experiment digest is the same for the default test window and for --holdout 20%.
            first_split = experiment.plan.splitter.split_dataset(dataset, 0)
            if row["split_digest"] != compute_split_digest(first_split):
                raise self._create_resume_error("was made with other test windows (see --holdout)")
        return version

    def _recover_split_results(self, rows: list[dict[str, str]], content: bytes, version: int) -> None:
        """Parse the scores of each finished train/test split from a file being resumed into `self.recovered_results`.

        `rows` are the file's parsed CSV rows, `content` its bytes, and `version` its format version. To detect
        corruption, each result is serialized again; raise ValueError if that differs from `content`. An incomplete last
        split is ignored.
        """
        plan = self._experiment.plan
        tasks = self._experiment.tasks
        config_count = len(plan.configs)
        if len(rows) > len(tasks) * config_count:
            raise ValueError("The file has more rows than the experiment.")
        for task, start in zip(tasks, range(0, len(rows) - config_count + 1, config_count), strict=False):
            result = _parse_split_result(rows[start : start + config_count], plan.measurement_names)
            provenance = {name: rows[start][name] for name in ("fecli_version", "study_digest")}
            records = [
                record | provenance | {"trials_version": version} for record in self._build_records(task, result)
            ]
            if version < TRIALS_FORMAT_VERSION:  # An older version has a subset of the columns.
                records = [{name: record[name] for name in rows[start]} for record in records]
            expected_bytes = serialize_csv(records, include_header=not start).encode()
            if not content.startswith(expected_bytes, self._recovered_byte_count):
                raise ValueError("The stored rows do not match the experiment.")
            self._recovered_byte_count += len(expected_bytes)
            self.recovered_results.append(result)

    def _create_resume_error(self, reason: str) -> DataError:
        """Create the error "Cannot resume: <path> <reason>", where `reason` is a phrase such as "is corrupt"."""
        return DataError(f"Cannot resume: {self._write_path} {reason}. Use another --trials file, or omit --resume.")


def _is_nonempty_file(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) > 0


def _parse_split_result(rows: list[dict[str, str]], measurement_names: list[str]) -> SplitResult:
    """Parse the CSV `rows` of one train/test split, one row per pipeline configuration, into its result.

    `measurement_names` are the numeric columns to read from each row, such as "accuracy".
    """
    first_row = rows[0]
    confusion_entries = None
    if "confusion" in first_row:
        confusion_entries = np.array([entry.split(":") for entry in first_row["confusion"].split()], float).reshape(
            -1, 3
        )
    return SplitResult(
        [{name: float(row[name]) for name in measurement_names} for row in rows],
        train_row_count=int(first_row["train_rows"]),
        test_row_count=int(first_row["test_rows"]),
        split_digest=first_row.get("split_digest", ""),
        confusion_entries=confusion_entries,
        selected_feature_indices=list(map(int, first_row["kept"].split())) if "kept" in first_row else None,
        test_class_count=int(first_row.get("test_classes", 0)),
    )


def _compute_experiment_digest(experiment: Experiment, version: int) -> str:
    """Hash the data and settings of `experiment`, to detect an attempt to resume from another experiment's file.

    `version` (2 or later) is the file format version, which determines what is hashed. Existing files store this hash,
    so the hashed keys and values must never change.
    """
    plan = experiment.plan
    run_config = plan.run_config
    datasets = experiment.datasets
    run_settings: dict[str, object] = {
        "seed": run_config.seed,
        "scale": run_config.scale,
        "search": run_config.alpha_search_strategy,
        "candidates": run_config.alpha_candidates,
        "noise": run_config.feature_noise,
        "label_noise": run_config.label_noise,
        "indicators": str(run_config.max_one_hot_categories),
        "metric": run_config.metric,
        "ties": [
            [dataset.split_constraints.group_column, dataset.split_constraints.time_column, dataset.split_strategy]
            for dataset in datasets
        ],
    }
    if run_config.kept_columns:
        run_settings["keep"] = run_config.kept_columns
    if version > 2:
        threshold = run_config.threshold
        stored_threshold = [_STORED_THRESHOLD_CRITERIA[threshold.criterion], threshold.value] if threshold else None
        metric_names = run_config.reported_metrics if version > 3 else run_config.gated_metrics
        run_settings["more"] = [metric_names, stored_threshold, run_config.is_metric_explicit]
        run_settings["positive"] = [dataset.schema.positive_index for dataset in datasets]
    if version > 3:
        run_settings["datasets"] = [
            [
                plan.splitter.get_test_fraction(dataset),
                dataset.compute_split_key_digest(),
                run_config.resolve_scaling(dataset.schema),
            ]
            for dataset in datasets
        ]
    settings = {
        "cells": [[config.result_columns, str(config.sample_size)] for config in plan.configs],
        "conditions": run_settings,
        "splits": [
            experiment.run_counts,
            plan.splitter.holdout_fraction or DEFAULT_HOLDOUT_FRACTION,
            plan.splitter.fold_count,
        ],
        "columns": [plan.should_record_timings, plan.first_test_run_indices is not None],
        "data": [[dataset.name for dataset in datasets], experiment.dataset_digests],
    }
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]
