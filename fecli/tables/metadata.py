"""Table metadata: what fecli knew about a table that it wrote, and that the next command could not infer.

It is the table's schema and lineage as one query string, such as `fecli_record&target=Status&group=client`. ARFF
stores it in a comment, Parquet in its key-value metadata, a text file in the sidecar NAME-metadata.json, and piped
text as the name of an extra column of zeros. It is only data: parsing it never runs or imports anything.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlencode

from fecli.data.lineage import Lineage, LineageStep
from fecli.data.split_column_name import get_custom_split_name
from fecli.data.table_schema import DISABLED, ColumnKind, ColumnRole, RoleReason, TableSchema, ValueFormat
from fecli.errors import DataError
from fecli.io import atomic_write
from fecli.io.output_stream import write_text
from fecli.io.partitions import SIDECAR_SUFFIX
from fecli.messages import logger

_PREFIX = "fecli_record&"
_VERSION_1_PREFIX = "fecli:"
"""Read but never written, because LightGBM rejects a column name that contains a colon."""
_STORED_KEYS = {
    "target": "target",
    "ignore": "ignore",
    "use": "use",
    "nominal": "nominal",
    "numeric": "numeric",
    "missing": "missing",
    "group": "group",
    "time": "time",
    "weight": "weight",
    "split": "split",
    "positive": "positive",
    "ignore_reasons": "why",
    "categorical": "words",
    "text": "text",
    "vectors": "vector",
    "group_duplicates": "copies",
    "blocked": "blocks",
    "columns_digest": "settled",
}
"""{field of TableMetadata: key in the stored text}, in stored order. The keys are part of the file format."""
_SIDECAR_KEYS = {"@context", "url", "fecli:sha256", "fecli:record"}
"""The keys that fecli writes. Any others were added by the user."""
_MAX_SIDECAR_BYTES = 1 << 26


@dataclass(frozen=True)
class TableMetadata:
    """The parsed metadata of a table. The fields up to `positive` supply the options of the same names."""

    target: str | None = None
    ignore: tuple[str, ...] = ()
    use: tuple[str, ...] = ()
    nominal: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    split: str | None = None
    positive: str | None = None
    ignore_reasons: tuple[str, ...] = ()
    """The stored `RoleReason` of each column in `ignore`."""
    categorical: tuple[str, ...] = ()
    """The categorical columns that are not in `nominal`."""
    text: tuple[str, ...] = ()
    """The features of free text."""
    vectors: tuple[str, ...] = ()
    group_duplicates: str | None = None
    """Set to "yes" if duplicate rows must stay on one side of a split."""
    blocked: str | None = None
    """Set to "yes" if the rows are a time series, to be split into contiguous blocks."""
    columns_digest: str | None = None
    """A digest of the column names. While it matches, every column that no field names is a numeric feature."""
    lineage: Lineage = Lineage()

    @property
    def serialized_text(self) -> str | None:
        """The metadata as a URL query string, such as `fecli_record&target=Status`, or None if every field is empty."""
        values = {key: getattr(self, field_name) for field_name, key in _STORED_KEYS.items()}
        values |= {"step": [_serialize_step(step) for step in self.lineage.steps], "seed": self.lineage.seed}
        values |= {"leak": self.lineage.leaking_columns, "fitted_rows": "yes" if self.lineage.has_fitted_rows else None}
        pairs = [(key, value) for key, value in values.items() if value]
        return _PREFIX + urlencode(pairs, doseq=True) if pairs else None


def is_metadata_text(text: str) -> bool:
    """Return whether `text`, such as a column name or an ARFF comment, starts with a prefix of fecli's table metadata.

    That metadata is a query string with column roles and processing history, such as `fecli_record&target=Status`.
    """
    return text.startswith((_PREFIX, _VERSION_1_PREFIX))


def has_leakage_flags(lineage: Lineage) -> bool:
    """Return whether `lineage` has a label-dependent step or a leaking column, which later leakage checks need."""
    return bool(lineage.leaking_columns) or any(step.is_supervised for step in lineage.steps)


def compute_columns_digest(column_names: Iterable[str]) -> str:
    """Return a short hash of the column names that does not depend on their order."""
    return hashlib.sha256(json.dumps(sorted(column_names)).encode()).hexdigest()[:8]


def build_table_metadata(schema: TableSchema, lineage: Lineage) -> TableMetadata:
    """Return the metadata to store with a written table, so that later commands can restore how to read it.

    It records the column roles and types in `schema`, and the sampling and feature extraction steps in `lineage`.
    """
    features = list(schema.iter_columns_with_role(ColumnRole.FEATURE))
    targets = list(schema.iter_columns_with_role(ColumnRole.TARGET))
    passthrough = list(schema.iter_columns_with_role(ColumnRole.PASSTHROUGH))
    constraints = schema.split_constraints
    return TableMetadata(
        target=schema.get_column_name(ColumnRole.TARGET) or (DISABLED if schema.is_target_disabled else None),
        ignore=tuple(column.name for column in passthrough),
        use=tuple(column.name for column in features if column.reason == RoleReason.USE_OPTION),
        nominal=tuple(column.name for column in schema.columns if column.value_format == ValueFormat.EXACT),
        numeric=(
            *(column.name for column in features if column.reason == RoleReason.NUMERIC_OPTION),
            *(column.name for column in targets if column.kind == ColumnKind.NUMERIC),
        ),
        missing=schema.missing_markers,
        group=DISABLED if constraints.is_explicitly_disabled("group") else constraints.group_column,
        time=DISABLED if constraints.is_explicitly_disabled("time") else constraints.time_column,
        weight=schema.get_column_name(ColumnRole.WEIGHT),
        split=get_custom_split_name(schema),
        positive=schema.positive_label,
        ignore_reasons=tuple(column.reason for column in passthrough),
        categorical=tuple(
            column.name
            for column in (*features, *targets)
            if column.kind == ColumnKind.CATEGORICAL and column.value_format != ValueFormat.EXACT
        ),
        text=tuple(column.name for column in features if column.kind == ColumnKind.TEXT),
        vectors=tuple(column.name for column in features if column.kind == ColumnKind.VECTOR),
        group_duplicates="yes" if constraints.group_duplicates else None,
        blocked="yes" if constraints.is_blocked else None,
        columns_digest=compute_columns_digest(column.name for column in schema.columns),
        lineage=lineage,
    )


def _serialize_step(step: LineageStep) -> str:
    """Format a sampling or feature extraction step as five space-separated fields, such as "sampler 0.1 0 0 random".

    The fields are: the step type ("sampler", "rest" for the rows that a sampler did not select, or "fe" for feature
    extraction); the fraction of rows kept, or the extractor's alpha hyperparameter; 1 if it used the labels; 1 if it
    created new features; and the method name.
    """
    kind = "rest" if step.is_remainder else step.flag
    return f"{kind} {step.fraction_or_alpha:.10g} {step.is_supervised:d} {step.is_projection:d} {step.method_name}"


def _parse_step(text: str) -> LineageStep:
    """Parse a sampling or feature extraction step such as "sampler 0.1 0 0 random", a 10% random sample.

    The fields are: the step type ("sampler", "rest" for the rows that a sampler did not select, or "fe" for feature
    extraction); the fraction of rows kept, or the extractor's alpha hyperparameter; 1 if it used the labels; 1 if it
    created new features; and the method name. Raise ValueError if `text` is malformed.
    """
    kind, fraction_or_alpha, is_supervised, is_projection, method_name = text.split(" ", 4)
    return LineageStep(
        "sampler" if kind == "rest" else kind,
        method_name,
        float(fraction_or_alpha),
        is_supervised=is_supervised == "1",
        is_projection=is_projection == "1",
        is_remainder=kind == "rest",
    )


def _parse_version_1_steps(values: dict[str, str]) -> list[LineageStep]:
    """Return the sampling step and the feature extraction step, where present, from legacy-format table metadata.

    `values` holds the key-value pairs of the metadata's query string, such as {"sampler": "random", "size": "0.1"}.
    """
    steps = []
    if "sampler" in values or "size" in values:
        fraction = float(values.get("size", 1))
        steps.append(LineageStep("sampler", values.get("sampler", ""), fraction, is_supervised="unfair" in values))
    if "fe" in values:
        alpha = float(values.get("alpha", 0))
        steps.append(LineageStep("fe", values["fe"], alpha, "fitted" in values, "has_new_features" in values))
    return steps


def parse_table_metadata(text: str, table_name: str) -> TableMetadata:
    """Parse the URL query string in which fecli stores a table's column roles and processing history.

    Unknown keys are ignored. Raises DataError, naming `table_name`, if the history is corrupt.
    """
    all_values = parse_qs(text.strip().removeprefix(_PREFIX).removeprefix(_VERSION_1_PREFIX))
    last_values = {key: values[-1] for key, values in all_values.items()}
    try:
        steps = (*_parse_version_1_steps(last_values), *map(_parse_step, all_values.get("step", ())))
        lineage = Lineage(
            steps, int(last_values.get("seed", 0)), tuple(all_values.get("leak", ())), "fitted_rows" in all_values
        )
        if lineage.seed < 0 or not all(0 < step.fraction_or_alpha <= 1 for step in lineage.filter_steps("sampler")):
            raise ValueError
    except ValueError:
        raise DataError(f"{table_name} has corrupt fecli metadata. Write the table again.") from None
    field_values: dict[str, Any] = {
        name: tuple(all_values[key]) if isinstance(getattr(TableMetadata, name), tuple) else last_values[key]
        for name, key in _STORED_KEYS.items()
        if key in all_values
    }
    return TableMetadata(**field_values, lineage=lineage)


def _get_sidecar_path(table_path: str | Path) -> Path:
    """Return the path of the NAME-metadata.json file beside a table, following symbolic links."""
    return Path(os.path.realpath(table_path) + SIDECAR_SUFFIX)


def _load_sidecar_document(table_path: str | Path) -> dict[str, Any] | None:
    """Return the JSON of a table's sidecar file, or None if it is absent, unreadable or another program's."""
    sidecar_path = _get_sidecar_path(table_path)
    try:
        document = json.loads(sidecar_path.read_bytes()) if sidecar_path.stat().st_size < _MAX_SIDECAR_BYTES else None
    except OSError, ValueError, RecursionError:
        return None
    return document if isinstance(document, dict) and isinstance(document.get("fecli:record"), str) else None


def _compute_file_sha256(path: str | Path) -> str:
    """Return the SHA-256 digest of the file's contents, in hexadecimal."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def can_write_sidecar(table_path: str) -> bool:
    """Return whether the table's NAME-metadata.json can be written without replacing another program's file."""
    return not os.path.lexists(_get_sidecar_path(table_path)) or _load_sidecar_document(table_path) is not None


def read_sidecar(table_path: Path) -> str | None:
    """Return the metadata text in the table's sidecar file, or None if there is none.

    If the table has changed, the text has only its lineage, provided that it has leakage flags: editing a file may
    invalidate its column roles, but does not undo target leakage.
    """
    document = _load_sidecar_document(table_path)
    if document is None or not document["fecli:record"] or not table_path.is_file():
        return None
    metadata_text = str(document["fecli:record"])
    if document.get("fecli:sha256") == _compute_file_sha256(table_path):
        return metadata_text
    sidecar_name = _get_sidecar_path(table_path).name
    message = f"{table_path} has changed since fecli wrote it, so {sidecar_name} is ignored"
    lineage = parse_table_metadata(metadata_text, sidecar_name).lineage
    if not has_leakage_flags(lineage):
        logger.warning(f"{message}.")
        return None
    logger.warning(f"{message}, except for its leakage flags. Delete it if the table now has other data.")
    return TableMetadata(lineage=lineage).serialized_text


def write_sidecar(table_path: str, metadata_text: str | None) -> None:
    """Write `metadata_text` to the table's NAME-metadata.json, or remove a stale sidecar if it is None.

    Keys that the user has added to the sidecar are kept in both cases.
    """
    sidecar_path = _get_sidecar_path(table_path)
    table_name = Path(table_path).name
    previous_document = _load_sidecar_document(table_path)
    document = {"@context": "http://www.w3.org/ns/csvw", "url": table_name} | (previous_document or {})
    if metadata_text is not None:
        logger.info(f"{sidecar_path.name} holds the metadata of {table_name} for later fecli commands. Keep both.")
    if metadata_text is not None or document.keys() - _SIDECAR_KEYS:
        digest = _compute_file_sha256(atomic_write.resolve_pending_path(table_path))
        document |= {"fecli:sha256": digest, "fecli:record": metadata_text or ""}
        write_text(str(sidecar_path), json.dumps(document, indent=2) + "\n")
    elif previous_document is not None:
        atomic_write.remove_on_commit(sidecar_path)
