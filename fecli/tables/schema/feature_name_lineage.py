"""Recover a table's lineage from the names of its extracted features, such as `npar_1` or `pca_dcg_1`."""

import re
from collections.abc import Sequence

from fecli.data.lineage import LineageStep
from fecli.registry import EXTRACTORS

EXTRACTOR_NAME_PATTERN = "|".join(name for name in EXTRACTORS.class_loaders if name not in ("plain", "select"))
"""Matches the name of any built-in extractor that creates new features."""
EXTRACTED_FEATURE_NAME_PATTERN = re.compile(rf"({EXTRACTOR_NAME_PATTERN})(?:_(dcg|{EXTRACTOR_NAME_PATTERN}))?_[1-9]\d*")
"""Matches EXTRACTOR[_SOURCE]_NUMBER. SOURCE is `dcg` or the upstream extractor that brought in label information."""


def infer_steps_from_feature_names(feature_names: Sequence[str]) -> tuple[LineageStep, ...]:
    """Infer which feature extraction method produced a table from feature names of the form METHOD_NUMBER.

    For example, pca_1 and pca_2 imply a PCA step. Return () unless every name has that form.
    """
    matches = [EXTRACTED_FEATURE_NAME_PATTERN.fullmatch(name) for name in feature_names]
    if not all(matches):
        return ()
    steps = []
    for extractor_name, label_source in sorted({match.groups("") for match in matches if match}):
        if label_source not in ("", "dcg"):
            steps.append(LineageStep("fe", label_source, is_supervised=True, is_projection=True))
        is_supervised = label_source == "dcg" or EXTRACTORS.load_class(extractor_name).reads_labels
        steps.append(LineageStep("fe", extractor_name, is_supervised=is_supervised, is_projection=True))
    return tuple(steps)
