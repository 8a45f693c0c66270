"""The CLI front end of `fecli classify`."""

from dataclasses import replace

from fecli.cli.command import DataArgument
from fecli.options.definitions import CommandOptions
lazy from fecli.cli import output
lazy from fecli.commands.classify import fit_and_predict, predict_with_model
lazy from fecli.commands.inputs import reject_training_options
lazy from fecli.io.output_stream import DATA_FORMATS
lazy from fecli.pipeline.serialization import load_model
lazy from fecli.reports.predictions import build_evaluation_plot, build_evaluation_tables, build_predictions_table
lazy from fecli.reports.report import Report
lazy from fecli.tables.writers.output_table import OutputTable
lazy from fecli.tables.writers.table_writer import create_table_writer, escape_table_formulas

_REPORT_FORMATS = ("table", "markdown", "latex")
_PREVIEW_ROW_COUNT = 30


def run_command(data: DataArgument, options: CommandOptions) -> None:
    """Train and predict, or predict with a saved model. Scores go to stderr. Alias: predict.

    \b
    Examples:
      fecli classify train.csv --fe npar --save model.json
      fecli classify new.csv --model model.json -o predictions.csv
    """
    input_options = options.input_options
    evaluation_options = options.evaluation_options
    output_options = options.output_options
    if options.model is not None:
        reject_training_options(input_options, options.pipeline_options, evaluation_options, output_options)
        if data is not None:
            evaluation_options.reject_unused("has no effect with --model and DATA: the model predicts DATA.", "test")
        data = data or evaluation_options.test
    allowed_formats = (*_REPORT_FORMATS, *DATA_FORMATS)
    output.validate_output_options(options, [data], allowed_formats)
    format_name = output.resolve_result_format(output_options, allowed_formats)
    report_tables = []

    def write_predictions(table: OutputTable) -> None:
        """Write the predictions as data, or keep them for the report if the format is a report format."""
        if format_name in _REPORT_FORMATS:
            max_row_count = None if output_options.format == "table" else _PREVIEW_ROW_COUNT
            report_tables.append(build_predictions_table(table, max_row_count))
        else:
            write_table = create_table_writer(replace(output_options, format=format_name))
            write_table(escape_table_formulas(table) if format_name in ("csv", "tsv") else table)

    if options.model is None:
        result = fit_and_predict(
            data, input_options, options.pipeline_options, evaluation_options, output_options, write_predictions
        )
    else:
        result = predict_with_model(
            load_model(options.model), data, input_options, evaluation_options, output_options, write_predictions
        )
    if result.evaluation and report_tables and format_name != "table":  # Markdown and LaTeX show scores, not rows.
        report_tables = build_evaluation_tables(result.evaluation)
    if report_tables:
        report = Report("fecli classify", report_tables).with_footer(result.gate.result_message)
        output.write_report(output_options, report, format_name)
    if result.evaluation and output_options.plot is not None:
        output.save_plot(output_options.plot, build_evaluation_plot(result.evaluation))
    result.gate.raise_if_failed()
