"""Choose the positive class, to which binary metrics such as F1 and recall refer."""

from dataclasses import replace

import numpy as np

from fecli.core.arrays import Ints
from fecli.data.dataset import Dataset, count_stratum_rows
from fecli.messages import logger, quote_value
from fecli.metrics.scores import METRICS, infer_positive_class, is_balanced_binary
lazy from fecli.tables.loading.inference_loader import InferenceLoader


def resolve_positive_class(
    dataset: Dataset, metric_name: str | None, test_loader: InferenceLoader | None = None
) -> Dataset:
    """Return `dataset` with the positive class of a binary target set to the minority class, unless the user chose it.

    If the training classes are about equally frequent, which resampling may have caused, the test rows (in `dataset` or
    read by `test_loader`) are counted too. If there is still no clear minority, and the metric `metric_name` depends on
    the positive class, a warning is logged.
    """
    schema = dataset.schema
    if (
        schema.positive_index is None
        or schema.table_schema.positive_label is not None
        or not is_balanced_binary(count_stratum_rows(dataset.train_strata, len(dataset.class_counts)))
    ):
        return dataset
    class_counts = dataset.class_counts
    if test_loader is not None and test_loader.batch_loader.target_index is not None:
        class_counts = class_counts + _count_test_classes(test_loader)[: len(class_counts)]
    if (positive_index := infer_positive_class(class_counts)) is not None:
        schema = replace(schema, positive_index=positive_index)
    metric = METRICS.get(metric_name or "")
    if metric and (label := metric.get_positive_label(schema)) and is_balanced_binary(class_counts):
        logger.warning(
            f"{dataset.name}: the classes are balanced, and the {metric.display_name} refers to class "
            f"{quote_value(label)}. Choose the class with --positive."
        )
    return replace(dataset, schema=schema)


def _count_test_classes(loader: InferenceLoader) -> Ints:
    """Count the rows of each class in a test file, which takes an extra pass over it."""
    loader.reader.allow_multiple_passes()
    labels = np.concatenate([batch.labels for batch in loader.batch_loader.iter_batches()])
    return count_stratum_rows(labels, len(loader.classes))
