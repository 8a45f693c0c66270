"""The keys of model format version 4. Changing one requires a new format version and a migration."""

import json

from fecli.pipeline.serialization import load_model, save_model
from tests.helpers import ROOT

RELEASE_DIRECTORY = ROOT / "tests" / "fixtures" / "released-0.3.0"

DOCUMENT_KEYS = """
    format version fecli provenance target classes positive_class_index trained_class_indices features table_schema
    steps predictor calibration predict_from_calibrated_probabilities threshold dropped_features training_fingerprint
    group_hashes
    leaking_columns training_end_time prior_shift_step upstream_supervised_step checksum
"""
LINEAGE_STEP_KEYS = "option method fraction_or_alpha supervised projection remainder"
NAIVE_BAYES_KEYS = "kind log_prior category_counts log_probabilities numeric_indices offset means variances"
KEYS_BY_PATH = {
    "": DOCUMENT_KEYS,
    "/provenance": "sampler feature_method alpha learner row_count scaling seed dataset_name data_digest",
    "/features": "name categories",
    "/table_schema": """
        columns split_constraints decimal_separator missing_markers delimiter positive_label ignores_weights
        target_disabled
    """,
    "/table_schema/columns": "name role kind reason format date_parts note",
    "/table_schema/split_constraints": """
        group_column group_by_prefix group_duplicates time_column blocked alternative_group explicit panel_column
    """,
    "/steps:outlier_transform": "kind median threshold low_fill high_fill asinh_scale",
    "/steps:target_encoder": "kind feature_indices category_counts encodings",
    "/steps:encoder": "kind feature_indices category_codes impute_values center scale",
    "/steps:projection": "kind mean components",
    "/predictor:naive_bayes": NAIVE_BAYES_KEYS,
    "/predictor:weka_naive_bayes": f"{NAIVE_BAYES_KEYS} precision",
    "/predictor:gradient_boosting": """
        kind category_counts class_indices target_encoded_features target_encodings split_counts feature_indices
        thresholds decision_type left_children right_children category_bitsets leaf_values feature_scales target_center
        target_scale imputed_features impute_values
    """,
    "/predictor:decision_tree": "kind center scale feature_indices thresholds left_children right_children leaf_values",
    "/predictor:linear": "kind center coefficients intercepts",
    "/predictor:rbf_svm": "kind center support_vectors gamma dual_coefficients intercepts",
    "/predictor:knn_regressor": "kind rows k targets",
    "/predictor:knn_classifier": "kind rows k labels class_weights",
    "/calibration": "slopes intercepts",
    "/training_fingerprint": """
        row_hashes max_hash collision_rate hash_sum lower_bounds upper_bounds class_max_hashes class_collision_rates
    """,
    "/prior_shift_step": LINEAGE_STEP_KEYS,
    "/upstream_supervised_step": LINEAGE_STEP_KEYS,
}


def iter_object_keys(value, path=""):
    """Yield the path and key set of each JSON object in `value`. The path of a step or predictor ends in its kind."""
    if isinstance(value, list):
        for item in value:
            yield from iter_object_keys(item, path)
    elif isinstance(value, dict):
        yield f"{path}:{value['kind']}" if path in ("/steps", "/predictor") else path, frozenset(value)
        for key, item in value.items():
            yield from iter_object_keys(item, f"{path}/{key}")


def test_save_model_writes_version_4_keys(tmp_path):
    """Together, the models of release 0.3.0 contain every kind of step and predictor, and every optional object."""
    output_path = tmp_path / "model.json"
    actual = set()
    for path in RELEASE_DIRECTORY.glob("model-*.json"):
        save_model(str(output_path), load_model(str(path)))
        document = json.loads(output_path.read_text("utf-8"))
        assert (document["format"], document["version"]) == ("fecli-model", 4)
        actual.update(iter_object_keys(document))
    assert actual == {(path, frozenset(keys.split())) for path, keys in KEYS_BY_PATH.items()}
