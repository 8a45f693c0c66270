"""The CLI front end of `fecli evaluate`."""

from fecli.cli.command import DataArgument
from fecli.options.definitions import CommandOptions
lazy from fecli.cli import output
lazy from fecli.commands.evaluate import evaluate_pipeline
lazy from fecli.reports.evaluation import build_evaluation_report


def run_command(data: DataArgument, options: CommandOptions) -> None:
    """Score one pipeline on held-out rows.

    \b
    Examples:
      fecli evaluate vehicle --fe npar --classifier knn
      fecli evaluate data.csv --fe par --min accuracy=0.9
    """
    output.validate_output_options(options, [data])
    output_options = options.output_options
    needs_plots = output_options.plot is not None or output.resolve_result_format(output_options) == "html"
    result = evaluate_pipeline(
        data,
        options.input_options,
        options.pipeline_options,
        options.evaluation_options,
        options.execution_options,
        needs_plots,
    )
    output.write_result(
        output_options, result.records, lambda: build_evaluation_report(result), result.gate.result_message
    )
    result.gate.raise_if_failed()
