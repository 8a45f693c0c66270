"""Migrate the JSON of older model files to the current format version, one version at a time.

Each function describes released formats, so it uses literal keys and must not change with the rest of the code.
The loader validates the result.
"""

import re
from typing import Any

from fecli.core.fitted_state import CorruptModelError

type JsonObject = dict[str, Any]

# Each table maps names in version 3 to names in version 4. Names that are not listed stay the same.
_STEP_KEYS = {
    "taming": (
        "outlier_transform",
        {"reach": "threshold", "low": "low_fill", "high": "high_fill", "knee": "asinh_scale"},
    ),
    "evidence": ("target_encoder", {"source": "feature_indices", "levels": "category_counts", "table": "encodings"}),
    "encoder": (
        "encoder",
        {
            "source": "feature_indices",
            "category": "category_codes",
            "fill": "impute_values",
            "centre": "center",
            "spread": "scale",
        },
    ),
    "projection": ("projection", {"centre": "mean", "axes": "components"}),
}
"""The kind and array keys of each preprocessing step, in the order in which the steps are applied."""
_PREDICTOR_KINDS = {
    "Bayes": "naive_bayes",
    "WekaBayes": "weka_naive_bayes",
    "Forest": "gradient_boosting",
    "Nodes": "decision_tree",
    "Planes": "linear",
    "Kernels": "rbf_svm",
    "Averagers": "knn_regressor",
    "Voters": "knn_classifier",
}
_PREDICTOR_KEYS = {
    "centre": "center",
    "classes": "class_indices",
    "column": "feature_indices",
    "crowded": "target_encoded_features",
    "evidence": "target_encodings",
    "left": "left_children",
    "levels": "category_counts",
    "log_shares": "log_probabilities",
    "numbers": "targets",
    "numeric": "numeric_indices",
    "pivot": "offset",
    "right": "right_children",
    "rule": "decision_type",
    "sets": "category_bitsets",
    "shares": "leaf_values",
    "splits": "split_counts",
    "spread": "scale",
    "threshold": "thresholds",
    "value": "leaf_values",
    "vectors": "support_vectors",
    "worth": "class_weights",
}
"""The array keys of all predictors except `weights`, whose new name depends on the kind."""
_FINGERPRINT_KEYS = {
    "marks": "row_hashes",
    "limit": "max_hash",
    "by_chance": "collision_rate",
    "total": "hash_sum",
    "low": "lower_bounds",
    "high": "upper_bounds",
}
_SPLIT_CONSTRAINT_KEYS = {
    "group": "group_column",
    "by_stem": "group_by_prefix",
    "copies": "group_duplicates",
    "time": "time_column",
    "blocks": "blocked",
    "rival": "alternative_group",
    "given": "explicit",
}
_VALUE_FORMATS = {"share": "fraction", "dressed": "affixed"}


def migrate_document(document: JsonObject) -> JsonObject:
    """Upgrade `document`, the parsed JSON of a saved model, from its format `version` to the current one.

    The caller must verify the checksum first. Raises CorruptModelError if `document` lacks the structure of its
    version.
    """
    migrations = (_migrate_v1_to_v2, _migrate_v2_to_v3, _migrate_v3_to_v4)
    version = document["version"]
    try:
        for migrate in migrations[version - 1 :]:
            document = migrate(document)
    except AttributeError, KeyError, TypeError, ValueError:
        raise CorruptModelError(f"structure for format version {version}") from None
    return document


def _migrate_v1_to_v2(document: JsonObject) -> JsonObject:
    """Upgrade a saved model's JSON from format version 1 to 2, by adding empty entries for the new fields.

    They are the positive class, outlier handling, target encoding and the hashes of the training rows.
    """
    return dict.fromkeys(["positive", "taming", "evidence", "footprint"]) | document


def _migrate_v2_to_v3(document: JsonObject) -> JsonObject:
    """Upgrade a saved model's JSON from format version 2 to 3.

    The table schema (the training table's columns and parsing settings) is derived from the feature list. Empty entries
    are added for probability calibration and the decision threshold.
    """
    column_defaults = {"why": "", "spelling": "", "parts": [], "note": ""}
    columns = [
        {"name": feature["name"], "role": "feature", "kind": "nominal" if feature["categories"] else "numeric"}
        for feature in document["features"]
    ]
    columns.append({"name": document["target"], "role": "target", "kind": "nominal"})
    table_schema = {
        "columns": [column | column_defaults for column in columns],
        "ties": {
            "group": None,
            "by_stem": False,
            "copies": False,
            "time": None,
            "blocks": False,
            "rival": None,
            "given": [],
        },
        "decimal": None,
        "missing": document["origin"].get("missing", []),
        "delimiter": ",",
        "positive": None,
        "ignores_weights": False,
        "is_without_target": False,
    }
    return document | {"spec": table_schema, "calibration": None, "threshold": None}


def _migrate_v3_to_v4(document: JsonObject) -> JsonObject:
    """Upgrade a saved model's JSON from format version 3 to 4.

    Keys are renamed, the preprocessing steps are collected in a "steps" list, and the training metadata under "origin"
    moves to "provenance" and to top-level keys.
    """
    origin = document["origin"]
    fingerprint = _rename_keys(document["footprint"], _FINGERPRINT_KEYS)
    return {
        "provenance": {
            "sampler": origin["sampler"],
            "feature_method": origin["fe"],
            "alpha": origin["alpha"],
            "learner": origin.get("classifier"),
            "row_count": origin["rows"],
            "scaling": origin["scale"],
            "seed": origin["seed"],
            "dataset_name": origin.get("dataset", ""),
            "data_digest": origin.get("data_digest", ""),
        },
        "target": document["target"],
        "classes": document["classes"],
        "positive_class_index": document["positive"],
        "trained_class_indices": document["trained"],
        "features": document["features"],
        "table_schema": _migrate_v3_table_schema(document["spec"]),
        "steps": [
            _rename_keys(document[old_key], array_keys) | {"kind": kind}
            for old_key, (kind, array_keys) in _STEP_KEYS.items()
            if document[old_key] is not None
        ],
        "predictor": _migrate_v3_predictor(document["predictor"]),
        "calibration": _rename_keys(document["calibration"], {"offsets": "intercepts"}),
        "predict_from_calibrated_probabilities": origin.get("follows_chances", False),
        "threshold": document["threshold"],
        "dropped_features": origin.get("unselected"),
        "training_fingerprint": fingerprint and fingerprint | {"class_max_hashes": [], "class_collision_rates": []},
        "leaking_columns": [],
        "training_end_time": [],
        "group_hashes": origin.get("subjects", []),
        "prior_shift_step": parse_lineage_step(origin.get("distortion", "")),
        "upstream_supervised_step": parse_lineage_step(origin.get("fitted", "")),
    }


def _migrate_v3_table_schema(table_schema: JsonObject) -> JsonObject:
    """Upgrade a saved model's table schema (columns and parsing settings) from format version 3 to 4.

    This includes renaming the stored values for column roles, data types and value formats.
    """
    columns = [
        {
            "name": column["name"],
            "role": "passthrough" if column["role"] == "carried" else column["role"],
            "kind": "categorical" if column["kind"] == "nominal" else column["kind"],
            "reason": column["why"],
            "format": _VALUE_FORMATS.get(column["spelling"], column["spelling"]),
            "date_parts": column["parts"],
            "note": column["note"],
        }
        for column in table_schema["columns"]
    ]
    return {
        "columns": columns,
        "split_constraints": _rename_keys(table_schema["ties"], _SPLIT_CONSTRAINT_KEYS) | {"panel_column": None},
        "decimal_separator": table_schema["decimal"],
        "missing_markers": table_schema["missing"],
        "delimiter": table_schema["delimiter"],
        "positive_label": table_schema["positive"],
        "ignores_weights": table_schema["ignores_weights"],
        "target_disabled": table_schema["is_without_target"],
    }


def _migrate_v3_predictor(predictor: JsonObject | None) -> JsonObject | None:
    """Upgrade the JSON of a fitted classifier or regressor from model format version 3 to 4. None stays None.

    Its type tag ("kind") and the keys of its parameter arrays are renamed.
    """
    if predictor is None:
        return None
    kind = _PREDICTOR_KINDS[predictor["kind"]]
    array_keys = _PREDICTOR_KEYS | {"weights": "dual_coefficients" if kind == "rbf_svm" else "coefficients"}
    if kind == "gradient_boosting":  # Version 3 passed the features and the target to LightGBM unscaled.
        predictor = predictor | {
            "feature_scales": [1] * len(predictor["levels"]),
            "imputed_features": [],
            "impute_values": [],
            "target_center": 0,
            "target_scale": 1,
        }
    return {**_rename_keys(predictor, array_keys), "kind": kind}


def _rename_keys(record: JsonObject | None, new_keys: dict[str, str]) -> Any:
    """Return a copy of `record` with keys renamed by `new_keys` (old key to new key), or None if `record` is None."""
    return None if record is None else {new_keys.get(key, key): value for key, value in record.items()}


def parse_lineage_step(flags: str) -> JsonObject | None:
    """Parse flags such as `--fe pca --alpha 2` into the JSON record of a supervised sampling or extraction step.

    Model files of versions 2 and 3 store such a step as its flags, and version 4 as this record. Returns None if
    `flags` does not start with --sampler or --fe and a method.
    """
    match = re.fullmatch(
        r"--(?P<option>sampler|fe) (?P<method>.+?)"
        r"(?: --size (?P<percent>[\d.]+)%| --(?:size|rows) \S+| --alpha (?P<alpha>-?[\d.]+(?:e[-+]\d+)?)?\w*)?",
        flags,
    )
    return match and {
        "option": match["option"],
        "method": match["method"],
        "fraction_or_alpha": float(match["percent"]) / 100 if match["percent"] else float(match["alpha"] or 0),
        "supervised": True,
        "projection": False,
        "remainder": False,
    }
