"""Check whether a table has rows that a saved model was fitted to."""

from fecli.diagnostics.train_test_overlap import OverlapChecker
from fecli.pipeline.fitted_pipeline import FittedPipeline
from fecli.tables.loading.inference_loader import InferenceLoader


def has_training_rows(model: FittedPipeline, loader: InferenceLoader, test_only: bool = False) -> bool:
    """Return whether the rows of `loader`, overall or of one class, overlap the training fingerprint of `model`.

    This takes a pass over the table. With `test_only`, only the rows that a split column marks as test are checked.
    """
    loader.reader.allow_multiple_passes()
    class_names = () if model.schema.is_regression else model.schema.classes
    checker = OverlapChecker(model.training_fingerprint, class_names=class_names)
    for batch in loader.batch_loader.iter_batches():
        rows = batch.filter_rows(batch.test_mask) if test_only and batch.test_mask is not None else batch
        checker.add_test_rows(rows.values, labels=rows.labels)
    return checker.build_result().gate_invalid_reason is not None
