"""The commands as Python functions, whose keyword arguments are named like the CLI flags."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fecli.commands.classify import fit_and_predict, predict_with_model
from fecli.commands.compare import compare_trials_files
from fecli.commands.evaluate import evaluate_pipeline
from fecli.commands.export import export_model
from fecli.commands.extract import extract_with_model, fit_and_extract
from fecli.commands.inputs import reject_training_options
from fecli.commands.prediction_stream import PredictionTable
from fecli.commands.recommend import recommend_pipeline
from fecli.commands.sample import sample_table
from fecli.commands.sweep import run_sweep
from fecli.commands.sweep_alpha import run_alpha_sweep
from fecli.io.atomic_write import commit_atomically
from fecli.io.output_stream import validate_output_paths
from fecli.messages import logger
from fecli.options.definitions import CommandOptions, OutputOptions
from fecli.options.signatures import attach_option_docs, parse_keywords
from fecli.pipeline import serialization
from fecli.pipeline.fitted_pipeline import FittedPipeline
from fecli.reports.comparison import build_comparison_records, describe_identical_methods
from fecli.runtime.thread_pool import limit_threads
from fecli.tables.loading.loader import load_table
from fecli.tables.parsing.labels import parse_boolean_literal
from fecli.tables.readers.format_detection import open_table
from fecli.tables.writers.output_table import OutputTable
from fecli.tables.writers.table_writer import save_tables
from fecli.tables.writers.to_pandas import convert_loaded_table_to_pandas, convert_output_table_to_pandas
lazy from fecli.reports.sweep import describe_smallest_noninferior_config

type DataInput = Any
"""A path, the name of a bundled dataset, a pandas or polars DataFrame, or an Arrow table."""

_NUMERIC_LABEL_PATTERN = r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?"
"""A number without leading zeros or a plus sign, which would mark it as a code, and within the range of int64."""


@contextmanager
def _prepare_call(command: str, keywords: Mapping[str, Any], sources: Sequence[DataInput]) -> Iterator[CommandOptions]:
    """Yield the parsed `keywords` of `command`, with thread limits and atomic file output in effect.

    Output paths are validated first, so that none replaces one of the input `sources`.
    """
    options = parse_keywords(command, keywords)
    sources = [*sources, options.evaluation_options.test, options.model]
    input_paths = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    output_options = options.output_options
    validate_output_paths(output_options, output_options.output, options.execution_options.trials, input_paths)
    with limit_threads(options.execution_options.jobs), commit_atomically():
        yield options


class _DataFrameSink:
    """An output callback that stores a command's table in `frame`, and also writes it if `output` is set."""

    def __init__(self, output_options: OutputOptions, source: DataInput) -> None:
        self._output_options = output_options
        self._source = source
        self.frame = pd.DataFrame()

    def __call__(self, table: OutputTable) -> None:
        frames = list(table.iter_batches())  # The table may be read twice.
        table = replace(table, iter_batches=lambda: iter(frames))
        if self._output_options.output is not None:
            save_tables([table], [self._output_options.output], self._output_options)
        self.frame = convert_output_table_to_pandas(table, self._source)
        if isinstance(table, PredictionTable) and isinstance(self._source, pd.DataFrame):
            self.frame.index = self._source.index[np.concatenate(table.row_index_batches).astype(np.intp)]


def _to_source_list(data: DataInput | Sequence[DataInput]) -> list[DataInput]:
    """Convert a list or tuple of data sources, or a single source, to a list."""
    return list(data) if isinstance(data, list | tuple) else [data]


class LoadedModel:
    """A saved model, as returned by `load_model`. Its methods take a table with the columns it was trained on.

    Attributes
    ----------
    target : str
        The name of the target column.
    classes : list of str
        The class labels seen in training. Empty for regression.
    features : list of str
        The names of the input columns.
    """

    def __init__(self, model: FittedPipeline) -> None:
        self._model = model
        schema = model.schema
        self.target = schema.target_name
        self.classes = [] if schema.is_regression else [schema.classes[index] for index in model.trained_class_indices]
        self.features = list(schema.column_names)

    @attach_option_docs("info")
    def predict(self, data: DataInput, **keywords: Any) -> np.ndarray[Any, Any]:
        """Predict the class or the regression target of each row.

        Parameters
        ----------
        {data}
        {options}

        Returns
        -------
        ndarray of shape (row_count,)
            The predictions. Class labels have the type of the target column of `data` if that is a pandas DataFrame
            with labels, and otherwise the type that they had in training: strings, numbers or booleans.
        """
        predictions = _classify_rows(data, {**keywords, "model": self}, test_only=False)["predicted"]
        if not self.classes:
            return predictions.to_numpy()
        class_indices = pd.Index(self._model.schema.classes).get_indexer(pd.Index(predictions.astype(str)))
        return self._get_typed_classes(data)[class_indices]

    def _get_typed_classes(self, data: DataInput) -> np.ndarray[Any, Any]:
        """Return all class labels of the model, with the type of the labels in `data`, or else in the training data."""
        schema = self._model.schema
        classes = pd.Series(schema.classes, dtype=object)
        if isinstance(data, pd.DataFrame) and self.target in data and data[self.target].notna().any():
            kind = data[self.target].dropna().astype(object).infer_objects().dtype.kind
        elif schema.table_schema.columns_by_name[self.target].has_string_labels:
            kind = "O"
        elif set(classes.str.lower()) <= {"true", "false"}:
            kind = "b"
        else:
            kind = "f" if classes.str.fullmatch(_NUMERIC_LABEL_PATTERN).all() else "O"
        if kind not in "iufb":
            return classes.to_numpy()
        numbers = pd.to_numeric(classes, errors="coerce")
        if kind == "b" or numbers.isna().any():
            booleans = classes.map(parse_boolean_literal)
            return classes.to_numpy() if booleans.isna().any() else booleans.to_numpy(bool)
        return np.asarray(numbers)

    @attach_option_docs("info")
    def predict_proba(self, data: DataInput, **keywords: Any) -> np.ndarray[Any, Any]:
        """Predict the class probabilities of each row.

        Parameters
        ----------
        {data}
        {options}

        Returns
        -------
        ndarray of shape (row_count, class_count)
            The probabilities, with columns in the order of `classes`.
        """
        predictions = _classify_rows(data, {**keywords, "model": self, "probabilities": True}, test_only=False)
        return predictions.iloc[:, -len(self.classes) :].to_numpy()

    @attach_option_docs("info")
    def transform(self, data: DataInput, **keywords: Any) -> pd.DataFrame:
        """Apply the model's feature extraction or selection.

        Parameters
        ----------
        {data}
        {options}

        Returns
        -------
        DataFrame
            The same table as `fecli.extract(data, model=self)`.
        """
        return extract(data, model=self, **keywords)


def load_model(path: str | os.PathLike[str]) -> LoadedModel:
    """Load a saved model.

    Parameters
    ----------
    path : path-like
        A JSON file written by the `save` keyword or by --save.

    Returns
    -------
    LoadedModel
        The model, with `predict`, `predict_proba` and `transform` methods.
    """
    return LoadedModel(serialization.load_model(os.fspath(path)))


def export(model: str | os.PathLike[str] | LoadedModel, output: str | os.PathLike[str]) -> None:
    """Write a saved model as ONNX, as `fecli export` does. It needs the extra `onnx`.

    Parameters
    ----------
    model : path-like or LoadedModel
        A model from the `save` keyword or from --save.
    output : path-like
        The .onnx file to write.
    """
    with _prepare_call("export", {"output": output}, [model]) as options:
        loaded_model = model if isinstance(model, LoadedModel) else load_model(model)
        export_model(loaded_model._model, options.output_options.output)


def _resolve_fitted_pipeline(options: CommandOptions) -> FittedPipeline:
    """Return the trained pipeline that `options.model` refers to, which is a loaded model or a model file path.

    Raises UsageError if `options` also sets an option that only applies to training.
    """
    reject_training_options(
        options.input_options, options.pipeline_options, options.evaluation_options, options.output_options
    )
    model = options.model if isinstance(options.model, LoadedModel) else load_model(options.model)
    return model._model


@attach_option_docs("info")
def load(data: DataInput, **keywords: Any) -> pd.DataFrame:
    """Read a table with the same schema inference as the commands.

    Parameters
    ----------
    {data}
    {options}

    Returns
    -------
    DataFrame
        Numeric columns as floats, categorical columns as categories, vectors as arrays, and the rest as text. `attrs`
        names the `target`, the `features` and the `ignored` columns, and the other functions honor it.
    """
    with _prepare_call("info", keywords, [data]) as options:
        reader = open_table(data, options.input_options)
        return convert_loaded_table_to_pandas(load_table(reader, options.input_options))


@attach_option_docs("sample")
def sample(data: DataInput, **keywords: Any) -> pd.DataFrame:
    """Sample rows, as `fecli sample` does.

    Parameters
    ----------
    {data}
    {options}

    Returns
    -------
    DataFrame
        The sampled rows. Rows of a pandas DataFrame keep their index and dtypes.
    """
    frames = []
    with _prepare_call("sample", keywords, [data]) as options:
        output_options = options.output_options

        def collect_tables(tables: list[OutputTable]) -> None:
            """Keep the sample as a DataFrame, and write it and the remaining rows if they have output paths."""
            paths = [output_options.output, output_options.rest]
            outputs = [(table, path) for table, path in zip(tables, paths, strict=False) if path is not None]
            save_tables([table for table, _ in outputs], [path for _, path in outputs], output_options)
            frames.append(convert_output_table_to_pandas(tables[0], data))

        formats = ["frame"] if output_options.rest is None else ["frame", "frame"]
        sample_table(
            data, options.input_options, options.pipeline_options, options.evaluation_options, collect_tables, formats
        )
    return frames[0]


@attach_option_docs("extract")
def extract(data: DataInput, **keywords: Any) -> pd.DataFrame:
    """Extract or select features, as `fecli extract` does.

    Parameters
    ----------
    {data}
    {options}

    Returns
    -------
    DataFrame
        The features, with the target and the passthrough columns. A pandas DataFrame keeps its index.
    """
    with _prepare_call("extract", keywords, [data]) as options:
        output_options = options.output_options
        sink = _DataFrameSink(output_options, data)
        if options.model is None:
            fit_and_extract(
                data, options.input_options, options.pipeline_options, options.evaluation_options, output_options, sink
            )
        else:
            extract_with_model(_resolve_fitted_pipeline(options), data, options.input_options, output_options, sink)
    if isinstance(data, pd.DataFrame) and len(data) == len(sink.frame):
        sink.frame.index = data.index
    return sink.frame


@attach_option_docs("classify")
def classify(data: DataInput, **keywords: Any) -> pd.DataFrame:
    """Train and predict, or predict with a saved model, as `fecli classify` does. `predict` is an alias.

    Parameters
    ----------
    {data}
    {options}

    Returns
    -------
    DataFrame
        The predictions, in the column `predicted`. If the rows are labeled, `attrs` has the scores by metric name.
        The predicted rows of a pandas DataFrame keep their index.
    """
    return _classify_rows(data, keywords, test_only=True)


def _classify_rows(data: DataInput, keywords: Mapping[str, Any], test_only: bool) -> pd.DataFrame:
    """Run `classify`. With `test_only`, a saved model predicts only the test rows of a table with a split column."""
    with _prepare_call("classify", keywords, [data]) as options:
        evaluation_options = options.evaluation_options
        output_options = options.output_options
        sink = _DataFrameSink(output_options, data if evaluation_options.test is None else evaluation_options.test)
        if options.model is None:
            result = fit_and_predict(
                data, options.input_options, options.pipeline_options, evaluation_options, output_options, sink
            )
        else:
            evaluation_options.reject_unused("has no effect with a model: the model predicts `data`.", "test")
            result = predict_with_model(
                _resolve_fitted_pipeline(options),
                data,
                options.input_options,
                evaluation_options,
                output_options,
                sink,
                test_only,
            )
    result.gate.raise_if_failed()
    if result.evaluation is not None:
        sink.frame.attrs.update(result.evaluation.scores.items())
    return sink.frame


predict = classify


@attach_option_docs("evaluate")
def evaluate(data: DataInput, **keywords: Any) -> pd.DataFrame:
    """Score one pipeline on held-out rows, as `fecli evaluate` does.

    Parameters
    ----------
    {data}
    {options}

    Returns
    -------
    DataFrame
        One summary row, with the configuration and its mean scores.
    """
    with _prepare_call("evaluate", keywords, [data]) as options:
        result = evaluate_pipeline(
            data, options.input_options, options.pipeline_options, options.evaluation_options, options.execution_options
        )
    result.gate.raise_if_failed()
    return pd.DataFrame(result.records)


@attach_option_docs("sweep")
def sweep(data: DataInput | Sequence[DataInput], **keywords: Any) -> pd.DataFrame:
    """Score a grid of sample sizes and methods on shared splits, as `fecli sweep` does.

    Parameters
    ----------
    {data}
        A list of these runs the grid on each.
    {options}

    Returns
    -------
    DataFrame
        One summary row for each dataset and configuration. The smallest configuration whose score is within
        `tolerance` of the best is reported to the logger `fecli`.
    """
    sources = _to_source_list(data)
    with _prepare_call("sweep", keywords, sources) as options:
        result = run_sweep(
            sources,
            options.input_options,
            options.pipeline_options,
            options.evaluation_options,
            options.execution_options,
        )
    if (tolerance := options.evaluation_options.tolerance) is not None:
        for index, dataset in enumerate(result.results.experiment.datasets):
            for note in describe_smallest_noninferior_config(result.results, index, tolerance):
                logger.info(f"{dataset.name}: {note}")
    result.gate.raise_if_failed()
    return pd.DataFrame(result.records)


@attach_option_docs("sweep-alpha")
def sweep_alpha(data: DataInput | Sequence[DataInput], **keywords: Any) -> pd.DataFrame:
    """Score DCG (Dispelling Classes Gradually) at each class shift alpha, as `fecli sweep-alpha` does.

    Parameters
    ----------
    {data}
        A list of these runs the sweep on each.
    {options}

    Returns
    -------
    DataFrame
        One summary row for each alpha, and then the unbiased row `auto`, whose alpha is tuned on the training rows.
    """
    sources = _to_source_list(data)
    with _prepare_call("sweep-alpha", keywords, sources) as options:
        result = run_alpha_sweep(
            sources,
            options.input_options,
            options.pipeline_options,
            options.evaluation_options,
            options.execution_options,
        )
    result.gate.raise_if_failed()
    return pd.DataFrame(result.records)


@attach_option_docs("recommend")
def recommend(data: DataInput, **keywords: Any) -> pd.DataFrame:
    """Search for the best pipeline and the smallest one within `tolerance` of it, as `fecli recommend` does.

    Parameters
    ----------
    {data}
    {options}

    Returns
    -------
    DataFrame
        Two summary rows: the recommended configuration, and then the best-scoring one.
    """
    with _prepare_call("recommend", keywords, [data]) as options:
        result = recommend_pipeline(
            data,
            options.input_options,
            options.pipeline_options,
            options.evaluation_options,
            options.output_options,
            options.execution_options.config,
        )
    result.gate.raise_if_failed()
    return pd.DataFrame(result.records)


@attach_option_docs("compare")
def compare(trials: DataInput | Sequence[DataInput], **keywords: Any) -> pd.DataFrame:
    """Test the differences between methods for statistical significance, as `fecli compare` does.

    Parameters
    ----------
    trials : path-like, DataFrame or list
        One or more trials files, as written by the `trials` keyword of `sweep`, or DataFrames of their rows.
    {options}

    Returns
    -------
    DataFrame
        One row for each pair of methods.
    """
    sources = _to_source_list(trials)
    with _prepare_call("compare", keywords, sources) as options:
        result = compare_trials_files(sources, options.evaluation_options)
        for note in describe_identical_methods(result):
            logger.info(note)
        return pd.DataFrame(build_comparison_records(result))
