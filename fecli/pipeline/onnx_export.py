"""Export a fitted pipeline as one ONNX graph, from the original columns to the predictions or the features."""

import json
from importlib.util import find_spec
from itertools import groupby

import numpy as np
import polars as pl

from fecli import __version__
from fecli.core.onnx_graph import GraphBuilder, Tensor
from fecli.data.dataset import UNSEEN_CATEGORY, Feature
from fecli.errors import DataError, UsageError
from fecli.messages import format_list, quote_value
from fecli.pipeline.fitted_pipeline import FittedPipeline
from fecli.tables.loading.converter import create_number_parser
from fecli.tables.parsing.category_encoder import CategoryEncoder, ValueCounter
from fecli.tables.parsing.labels import BOOLEAN_LITERALS
from fecli.tables.parsing.number_parser import LABEL_MISSING_MARKERS, NumberParser
from fecli.tables.table_reader import TableReader


def serialize_onnx_model(model: FittedPipeline) -> bytes:
    """Return `model` as the content of an .onnx file. Raise DataError, naming the part, if ONNX cannot express it."""
    if find_spec("onnx") is None:
        raise UsageError("export needs the package onnx. Install fecli with its extra: pip install '.[onnx]'.")
    _reject_unsupported_columns(model)
    graph = GraphBuilder()
    values = _add_input_nodes(graph, model)
    for step in model.steps:
        values = step.add_onnx_nodes(values)
    metadata: dict[str, str] = {}
    if model.predictor is None:
        graph.add_output("features", values, float, [model.output_feature_count])
        return graph.serialize_model(__version__, metadata)
    scores = model.predictor.add_score_nodes(values)
    if scores is None:
        raise DataError(
            f"The learner {quote_value(model.learner_name)} cannot be exported to ONNX. "
            "Train linear, tree, boost, svm, or nb with another density than weka."
        )
    metadata["target"] = model.schema.target_name
    if model.schema.is_regression:
        predictions = scores if model.calibration is None else model.calibration.add_onnx_nodes(scores)
        graph.add_output("predicted", predictions.reshape_rows(), float, [])
    else:
        classes = [model.schema.classes[index] for index in model.trained_class_indices]
        metadata["classes"] = json.dumps(classes, ensure_ascii=False)
        _add_classifier_outputs(scores, model, classes)
    return graph.serialize_model(__version__, metadata)


def _reject_unsupported_columns(model: FittedPipeline) -> None:
    """Raise DataError if `model` encodes text or dates, or if an input would have the name of an output."""
    features = model.schema.features
    unused_names = model.unused_text_names
    texts = [feature for feature in features if feature.has_text and feature.name not in unused_names]
    if names := [feature.name for feature in texts if feature.is_free_text]:
        raise DataError(f"ONNX cannot express the text column {format_list(names)}. Train with --ignore for it.")
    if names := [feature.name for feature in texts]:
        raise DataError(
            f"ONNX cannot express the text encoding of column {format_list(names)}. "
            "Train with --nominal for it, which keeps its categories."
        )
    if names := list(dict.fromkeys(feature.column_name for feature in features if feature.date_part)):
        raise DataError(f"ONNX cannot parse the date column {format_list(names)}. Supply its parts as columns.")
    output_names = ["features"] if model.predictor is None else ["predicted", "probabilities"]
    if names := [name for name in output_names if name in model.schema.column_names]:
        raise DataError(f"Column {format_list(names)} has the name of an ONNX output. Rename it, and train again.")


def _add_input_nodes(graph: GraphBuilder, model: FittedPipeline) -> Tensor:
    """Declare one input per column of `model`, and return the feature matrix, with category codes and NaN."""
    number_parser = create_number_parser(TableReader(), model.schema.table_schema)
    columns = []
    for name, group in groupby(model.schema.features, lambda feature: feature.column_name):
        feature, *other_elements = group
        if feature.is_free_text:  # Screening has dropped it, so every text counts as 0.
            column = _map_strings(graph.add_input(name, str, 1), {"": 0}, default=0)
        elif feature.categories is not None:
            codes = _list_category_codes(feature, number_parser)
            column = _map_strings(graph.add_input(name, str, 1), codes, default=UNSEEN_CATEGORY)
        else:
            column = graph.add_input(name, float, 1 + len(other_elements))
            for sentinel in sorted(number_parser.missing_sentinels):
                column = column.replace_where(column.compare_equal(sentinel), np.nan)
        columns.append(column)
    return columns[0].append_columns(*columns[1:])


def _list_category_codes(feature: Feature, number_parser: NumberParser) -> dict[str, float]:
    """Return the code, or NaN, that fecli gives each category, missing-value marker and common other spelling."""
    categories = feature.categories or ()
    words = [*categories, *BOOLEAN_LITERALS, *LABEL_MISSING_MARKERS]
    spellings = {*words, *number_parser.text_missing_markers}
    for word in words:
        spellings.update([word.lower(), word.upper(), word.capitalize(), word.removesuffix(".0")])
        if word.isdecimal():
            spellings.add(f"{word}.0")
    strings = sorted(spellings)
    encoder = CategoryEncoder(categories, number_parser, ValueCounter(TableReader()))
    codes = encoder.encode_cells(pl.Series(strings)).tolist()
    return {string: code for string, code in zip(strings, codes, strict=True) if code != UNSEEN_CATEGORY}


def _map_strings(strings: Tensor, numbers: dict[str, float], default: float) -> Tensor:
    """Return the entry of `numbers` for each of `strings`, or `default`."""
    indices = strings.apply(
        "LabelEncoder", keys_strings=list(numbers), values_int64s=list(range(len(numbers))), default_int64=len(numbers)
    )
    return indices.gather_rows_from(np.array([*numbers.values(), default], float))


def _add_classifier_outputs(scores: Tensor, model: FittedPipeline, classes: list[str]) -> None:
    """Add the outputs `predicted` and `probabilities` over `classes`, as `FittedPipeline.predict_from_features` does.

    A model that was trained on a sample with shifted class priors has no valid probabilities, and gets no such output.
    """
    assert model.predictor is not None
    labels = model.predictor.add_label_nodes(scores)
    probabilities = model.predictor.add_probability_nodes(scores)
    if model.calibration is not None:
        probabilities = model.calibration.add_onnx_nodes(probabilities)
        if model.predicts_from_calibrated_probabilities:
            labels = probabilities.find_first_argmax()
    is_positive_class = model.trained_class_indices == model.schema.positive_index
    if model.threshold is not None and is_positive_class.any():
        positive_index = int(is_positive_class.argmax())
        other_labels = (probabilities - 2.0 * is_positive_class).find_first_argmax()
        is_positive = probabilities.take_columns([positive_index]) >= model.threshold
        labels = other_labels.replace_where(is_positive, positive_index)
    scores.graph.add_output("predicted", labels.reshape_rows().gather_rows_from(np.array(classes, object)), str, [])
    if model.prior_shift_step is None:
        scores.graph.add_output("probabilities", probabilities, float, [len(classes)])
