"""Save and load model files, which are versioned JSON of plain arrays. Loading validates every part and runs no code.

Stored keys are spelled out here and in `define_array_field`, so renaming a Python attribute does not change the format.
A change of format needs a new version number and a function in `migrations`.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import replace
from types import NoneType
from typing import Any

import numpy as np

from fecli import __version__
from fecli.core.fitted_state import CorruptModelError, FittedState, are_indices_in_range, parse_array, require_valid
from fecli.data.dataset import Feature, FeatureSchema
from fecli.data.lineage import LineageStep
from fecli.data.table_schema import ColumnKind, ColumnRole, ColumnSchema, SplitConstraints, TableSchema, ValueFormat
from fecli.diagnostics.training_fingerprint import TrainingFingerprint
from fecli.errors import DataError, FecliError
from fecli.extractors.base import Extractor
from fecli.extractors.plain import Plain
from fecli.io.input_stream import InputStream
from fecli.io.output_stream import write_text
from fecli.learners.base import Predictor
from fecli.metrics.calibration import ProbabilityCalibrator, RegressionCalibrator
from fecli.pipeline.fitted_pipeline import FittedPipeline, Provenance
from fecli.pipeline.migrations import JsonObject, migrate_document
from fecli.pipeline.steps import STEP_TYPES
from fecli.preprocessing.step import PreprocessingStep
from fecli.preprocessing.text.encoder import TextEncoder
from fecli.registry import EXTRACTORS, LEARNERS
from fecli.runtime import limits
from fecli.tables.loading.converter import derive_features

MODEL_FORMAT_NAME = "fecli-model"
MODEL_FORMAT_VERSION = 4

# The enums' own values belong to the table metadata format, so model files map them to their own names.
_STORED_ROLES = {
    ColumnRole.FEATURE: "feature",
    ColumnRole.TARGET: "target",
    ColumnRole.PASSTHROUGH: "passthrough",
    ColumnRole.SPLIT: "split",
    ColumnRole.WEIGHT: "weight",
}
_STORED_KINDS = {
    ColumnKind.NUMERIC: "numeric",
    ColumnKind.CATEGORICAL: "categorical",
    ColumnKind.DATE: "date",
    ColumnKind.TEXT: "text",
    ColumnKind.VECTOR: "vector",
}
_STORED_FORMATS: dict[str, str] = {ValueFormat.FRACTION: "fraction", ValueFormat.AFFIXED: "affixed"}
"""Other value formats, which include date formats, are stored unchanged."""


def compute_checksum(document: JsonObject) -> str:
    """Return the SHA-256 of `document` without its `checksum` key, as compact JSON with sorted keys."""
    body = {key: value for key, value in document.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(body, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def save_model(path: str, model: FittedPipeline) -> None:
    """Write `model` to `path` as a JSON model file, with one top-level key per line."""
    schema = model.schema
    provenance = model.provenance
    predictor: Any = model.predictor and model.predictor.to_serializable()
    document = {
        "format": MODEL_FORMAT_NAME,
        "version": MODEL_FORMAT_VERSION,
        "fecli": __version__,
        "provenance": {
            "sampler": provenance.sampler,
            "feature_method": provenance.feature_method,
            "alpha": provenance.alpha,
            "learner": provenance.learner,
            "row_count": provenance.row_count,
            "scaling": provenance.scaling,
            "seed": provenance.seed,
            "dataset_name": provenance.dataset_name,
            "data_digest": provenance.data_digest,
        },
        "target": schema.target_name,
        "classes": schema.classes,
        "positive_class_index": schema.positive_index,
        "trained_class_indices": model.trained_class_indices.tolist(),
        "features": [{"name": feature.name, "categories": feature.categories} for feature in schema.features],
        "table_schema": _serialize_table_schema(schema.table_schema),
        "steps": [{"kind": step.kind, **step.to_json()} for step in model.steps],
        "predictor": predictor and {"kind": predictor.kind, **predictor.to_json()},
        "calibration": model.calibration and model.calibration.to_json(),
        "predict_from_calibrated_probabilities": model.predicts_from_calibrated_probabilities,
        "threshold": model.threshold,
        "dropped_features": model.dropped_features,
        "training_fingerprint": model.training_fingerprint and model.training_fingerprint.to_json(),
        "group_hashes": model.group_hashes,
        "leaking_columns": model.leaking_columns,
        "training_end_time": model.training_end_time,
        "prior_shift_step": _serialize_lineage_step(model.prior_shift_step),
        "upstream_supervised_step": _serialize_lineage_step(model.upstream_supervised_step),
    }
    document["checksum"] = compute_checksum(document)
    lines = [f"{json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in document.items()]
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")


def _serialize_table_schema(schema: TableSchema) -> JsonObject:
    """Convert the description of how the training table was read to its JSON object in a model file."""
    constraints = schema.split_constraints
    return {
        "columns": [
            {
                "name": column.name,
                "role": _STORED_ROLES[column.role],
                "kind": _STORED_KINDS[column.kind],
                "reason": column.reason,
                "format": _STORED_FORMATS.get(column.value_format, column.value_format),
                "date_parts": column.date_parts,
                "note": column.note,
                **({"string_labels": True} if column.has_string_labels else {}),
                **({"names": True} if column.has_names else {}),
                **({"vector_length": column.vector_length} if column.vector_length else {}),
            }
            for column in schema.columns
        ],
        "split_constraints": {
            "group_column": constraints.group_column,
            "group_by_prefix": constraints.group_by_prefix,
            "group_duplicates": constraints.group_duplicates,
            "time_column": constraints.time_column,
            "blocked": constraints.is_blocked,
            "panel_column": constraints.panel_column,
            "alternative_group": constraints.alternative_group,
            "explicit": constraints.explicit_options,
        },
        "decimal_separator": schema.decimal_separator,
        "missing_markers": schema.missing_markers,
        "delimiter": schema.delimiter,
        "positive_label": schema.positive_label,
        "ignores_weights": schema.ignores_weights,
        "target_disabled": schema.is_target_disabled,
    }


def _serialize_lineage_step(step: LineageStep | None) -> JsonObject | None:
    """Convert an earlier command's sampling or extraction step to its JSON object in a model file."""
    if step is None:
        return None
    return {
        "option": step.flag,
        "method": step.method_name,
        "fraction_or_alpha": step.fraction_or_alpha,
        "supervised": step.is_supervised,
        "projection": step.is_projection,
        "remainder": step.is_remainder,
    }


def load_model(path: str) -> FittedPipeline:
    """Load a model file of any released version ("-" is standard input). Raises DataError if it is invalid."""
    if path != "-" and not os.path.exists(path):
        raise DataError(f"The model file {path} does not exist. Create one with --save.")
    try:
        document = json.loads(b"".join(InputStream(path, single_pass=True).iter_chunks()))
    except DataError as error:
        # The advice on text encodings that follows "Save it as" applies only to tables.
        raise DataError(f"Cannot load the model: {str(error).partition(' Save it as')[0]}") from None
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not a fecli model, or is corrupt: it is not valid JSON ({error}).") from None
    if not isinstance(document, dict) or document.get("format") != MODEL_FORMAT_NAME:
        raise DataError(f"{path} is not a fecli model. Create one with --save.")
    try:
        version = _get_value(document, "version", int)
        if version > MODEL_FORMAT_VERSION:
            raise DataError(
                f"{path} has model format version {version}, which is newer than this fecli supports "
                f"({MODEL_FORMAT_VERSION}). Upgrade fecli."
            )
        require_valid(version >= 1, "version")
        require_valid(document.get("checksum") == compute_checksum(document), "checksum")
        return _parse_pipeline(migrate_document(document))
    except CorruptModelError as error:
        raise DataError(f"The model {path} is corrupt: invalid {error}. Create it again with --save.") from None


def _get_value(record: JsonObject, key: str, *allowed_types: type) -> Any:
    """Return `record[key]`. Raises CorruptModelError if it is absent or its type is not in `allowed_types`."""
    require_valid(key in record and type(record[key]) in allowed_types, key)
    return record[key]


def _get_items(record: JsonObject, key: str, item_type: type) -> tuple[Any, ...]:
    """Return the list `record[key]` as a tuple. Raises CorruptModelError unless every item has `item_type`."""
    items = _get_value(record, key, list)
    require_valid(all(type(item) is item_type for item in items), key)
    return tuple(items)


def _get_names(record: JsonObject, key: str) -> tuple[str, ...]:
    """Return the list `record[key]`, which must hold at least one string, no duplicates and no invalid Unicode."""
    names = _get_items(record, key, str)
    has_surrogates = any("\ud800" <= character <= "\udfff" for character in "".join(names))
    require_valid(names and len(set(names)) == len(names) and not has_surrogates, key)
    return names


def _parse_pipeline(document: JsonObject) -> FittedPipeline:
    """Build and validate the fitted pipeline from a model file's JSON in the current format version."""
    schema = _parse_feature_schema(document)
    provenance = _parse_provenance(_get_value(document, "provenance", dict))
    class_indices = parse_array(document.get("trained_class_indices"), "trained_class_indices", 1, is_integer=True)
    is_ascending = len(class_indices) > 0 and (np.diff(class_indices) > 0).all()
    require_valid(is_ascending and are_indices_in_range(class_indices, len(schema.classes)), "trained_class_indices")
    predictor_record = _get_value(document, "predictor", dict, NoneType)
    try:  # parse_method accepts only built-in methods, so a model file cannot cause an import
        feature_method = EXTRACTORS.parse_method(provenance.feature_method)
        learner = None if predictor_record is None else LEARNERS.parse_method(str(provenance.learner))
    except FecliError:
        raise CorruptModelError("method") from None
    threshold = _get_value(document, "threshold", float, NoneType)
    require_valid(threshold is None or schema.positive_index is not None, "threshold")
    has_selection = _get_value(document, "dropped_features", list, NoneType) is not None
    axis_lengths = {"features": len(schema.features), "outputs": len(class_indices)}
    calibrator_type: Any = RegressionCalibrator if schema.is_regression else ProbabilityCalibrator
    model = FittedPipeline(
        schema,
        class_indices,
        extractor=feature_method if isinstance(feature_method, Extractor) else Plain(),
        calibration=_parse_optional_state(document, "calibration", calibrator_type, axis_lengths),
        predicts_from_calibrated_probabilities=_get_value(document, "predict_from_calibrated_probabilities", bool),
        threshold=threshold,
        dropped_features=_get_items(document, "dropped_features", str) if has_selection else None,
        training_fingerprint=_parse_optional_state(document, "training_fingerprint", TrainingFingerprint, axis_lengths),
        group_hashes=_get_items(document, "group_hashes", int),
        leaking_columns=_get_items(document, "leaking_columns", str),
        training_end_time=_get_items(document, "training_end_time", float),
        prior_shift_step=_parse_lineage_step(document, "prior_shift_step"),
        upstream_supervised_step=_parse_lineage_step(document, "upstream_supervised_step"),
        provenance=provenance,
    )
    for record in _get_items(document, "steps", dict):
        step = _parse_next_state(record, STEP_TYPES, model)
        has_required_input = model.encoder is not None or not step.requires_encoded_input
        require_valid(has_required_input and step.accepts_input(model.output_category_counts), step.kind)
        if isinstance(step, TextEncoder):
            require_valid(int(step.feature_index) in schema.text_feature_indices, step.kind)
        model = model.with_step(step)
    if learner is None:
        return model
    predictor = _parse_next_state(predictor_record, learner.predictor_types, model)
    if hasattr(predictor, "category_counts"):  # it takes category codes and missing values
        require_valid(np.array_equal(predictor.category_counts, model.output_category_counts), "predictor")
    else:
        require_valid(model.encoder is not None, "steps")
    return replace(model, predictor=predictor)


def _parse_next_state[S: PreprocessingStep | Predictor](
    record: JsonObject, allowed_types: Iterable[type[S]], model: FittedPipeline
) -> S:
    """Deserialize the JSON `record` as the next preprocessing step, or the final predictor, of a model being loaded.

    `model` has the steps loaded so far. The type tag `record["kind"]` selects the class among `allowed_types`. Array
    shapes are validated against the output feature count and the class count of `model`.
    """
    type_by_kind: dict[str, Any] = {state_type.kind: state_type for state_type in allowed_types}
    kind = _get_value(record, "kind", str)
    require_valid(kind in type_by_kind, "kind")
    axis_lengths = {"inputs": model.output_feature_count, "outputs": len(model.trained_class_indices)}
    state: S = type_by_kind[kind].from_json(record, kind, axis_lengths)
    return state


def _parse_optional_state[S: FittedState](
    document: JsonObject, key: str, state_type: type[S], axis_lengths: dict[str, int]
) -> S | None:
    """Deserialize `document[key]` of a model file as a fitted component of type `state_type`, or None if it is null.

    `axis_lengths` maps the names of its array dimensions to required lengths, such as {"outputs": 3} for 3 classes.
    """
    record = _get_value(document, key, dict, NoneType)
    return None if record is None else state_type.from_json(record, key, axis_lengths)


def _parse_provenance(record: JsonObject) -> Provenance:
    """Load the record of how a model was trained from its JSON object."""
    return Provenance(
        sampler=_get_value(record, "sampler", str),
        feature_method=_get_value(record, "feature_method", str),
        alpha=_get_value(record, "alpha", int, float),
        learner=_get_value(record, "learner", str, NoneType),
        row_count=_get_value(record, "row_count", int),
        scaling=_get_value(record, "scaling", str),
        seed=_get_value(record, "seed", int),
        dataset_name=_get_value(record, "dataset_name", str),
        data_digest=_get_value(record, "data_digest", str),
    )


def _parse_lineage_step(document: JsonObject, key: str) -> LineageStep | None:
    """Load `document[key]` as an earlier command's sampling or extraction step, or None if it is null."""
    record = _get_value(document, key, dict, NoneType)
    if record is None:
        return None
    require_valid(record.get("option") in ("sampler", "fe"), key)
    return LineageStep(
        flag=record["option"],
        method_name=_get_value(record, "method", str),
        fraction_or_alpha=_get_value(record, "fraction_or_alpha", int, float),
        is_supervised=_get_value(record, "supervised", bool),
        is_projection=_get_value(record, "projection", bool),
        is_remainder=_get_value(record, "remainder", bool),
    )


def _parse_feature_schema(document: JsonObject) -> FeatureSchema:
    """Load the features, target and classes of a model file, and check them against its table schema."""
    records = _get_items(document, "features", dict)
    column_names = [*(record.get("name") for record in records), document.get("target")]
    *feature_names, target_name = _get_names({"column names": column_names}, "column names")
    table_schema = _parse_table_schema(_get_value(document, "table_schema", dict))
    derived_features = {feature.name: feature for column in table_schema.columns for feature in derive_features(column)}
    features = []
    for name, record in zip(feature_names, records, strict=True):
        categories = None if record.get("categories") is None else _get_names(record, "categories")
        features.append(replace(derived_features.get(name, Feature(name)), categories=categories))
    require_valid(features and all(item.column_name in table_schema.columns_by_name for item in features), "features")
    classes = _get_names(document, "classes")
    positive_index = _get_value(document, "positive_class_index", int, NoneType)
    require_valid(positive_index is None or 0 <= positive_index < len(classes), "positive_class_index")
    return FeatureSchema(
        tuple(features),
        target_name,
        classes,
        positive_index=positive_index,
        table_schema=table_schema,
        is_regression=table_schema.is_regression,
    )


def _parse_table_schema(record: JsonObject) -> TableSchema:
    """Deserialize a model file's table schema: the columns and parsing settings of the training table."""
    constraints = _get_value(record, "split_constraints", dict)
    require_valid(record.get("decimal_separator", "") in (None, ".", ","), "decimal_separator")
    return TableSchema(
        columns=tuple(map(_parse_column, _get_items(record, "columns", dict))),
        split_constraints=SplitConstraints(
            group_column=_get_value(constraints, "group_column", str, NoneType),
            group_by_prefix=_get_value(constraints, "group_by_prefix", bool),
            group_duplicates=_get_value(constraints, "group_duplicates", bool),
            time_column=_get_value(constraints, "time_column", str, NoneType),
            is_blocked=_get_value(constraints, "blocked", bool),
            panel_column=_get_value(constraints, "panel_column", str, NoneType),
            alternative_group=_get_value(constraints, "alternative_group", str, NoneType),
            explicit_options=_get_items(constraints, "explicit", str),
        ),
        decimal_separator=record["decimal_separator"],
        missing_markers=_get_items(record, "missing_markers", str),
        delimiter=_get_value(record, "delimiter", str),
        positive_label=_get_value(record, "positive_label", str, NoneType),
        ignores_weights=_get_value(record, "ignores_weights", bool),
        is_target_disabled=_get_value(record, "target_disabled", bool),
    )


def _parse_column(record: JsonObject) -> ColumnSchema:
    """Load one column of the table schema from its JSON object."""
    role = _find_enum_member(_STORED_ROLES, record.get("role"))
    kind = _find_enum_member(_STORED_KINDS, record.get("kind"))
    if role is None or kind is None:
        raise CorruptModelError("columns")
    value_format = _get_value(record, "format", str)
    vector_length = _get_value(record, "vector_length", int) if kind == ColumnKind.VECTOR else 0
    require_valid(0 <= vector_length <= limits.MAX_COLUMNS, "vector_length")
    return ColumnSchema(
        name=_get_value(record, "name", str),
        role=role,
        kind=kind,
        reason=_get_value(record, "reason", str),
        value_format=_find_enum_member(_STORED_FORMATS, value_format) or value_format,
        date_parts=_get_items(record, "date_parts", str),
        note=_get_value(record, "note", str),
        has_string_labels=record.get("string_labels") is True,
        has_names=record.get("names") is True,
        vector_length=vector_length,
    )


def _find_enum_member[E](stored_names: dict[E, str], stored_name: object) -> E | None:
    """Return the enum member that `stored_names` maps to `stored_name`, or None if there is none."""
    return next((member for member, name in stored_names.items() if name == stored_name), None)
