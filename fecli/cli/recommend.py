"""The CLI front end of `fecli recommend`."""

from dataclasses import replace

from fecli.cli.command import DataArgument
from fecli.errors import UsageError
from fecli.messages import format_list, logger
from fecli.options.definitions import CommandOptions
lazy from fecli.cli import output
lazy from fecli.commands.recommend import recommend_pipeline
lazy from fecli.io.output_stream import DATA_FORMATS, get_format_extension, is_stdout
lazy from fecli.reports.recommendation import build_recommendation_report
lazy from fecli.reports.recommendation_text import build_recommendation_caveats, summarize_recommendation


def run_command(data: DataArgument, options: CommandOptions) -> None:
    """Find the best pipeline, and the smallest nearly as good.

    \b
    Examples:
      fecli recommend vehicle
      fecli recommend big.csv --fe select -o small.csv
      fecli recommend big.csv --tolerance 0.5 -o small.csv --save model.json
    """
    # -o receives the report if it has a report's extension, and otherwise the reduced table.
    summary_options = options.output_options
    table_options = replace(summary_options, format=None)
    if get_format_extension(summary_options.output) in ("html", "htm", "md", "tex"):
        table_options = replace(table_options, output=None)
        output.validate_output_options(options, [data])
    else:
        if table_options.output is not None and is_stdout(table_options.output):
            raise UsageError("The summary goes to standard output, so -o must name a file for the reduced table.")
        summary_options = replace(summary_options, output=None)
        output.validate_output_options(replace(options, output_options=table_options), [data], DATA_FORMATS)
    logs_summary = output.is_machine_readable(summary_options)  # This also validates --format before the search.
    result = recommend_pipeline(
        data,
        options.input_options,
        options.pipeline_options,
        options.evaluation_options,
        table_options,
        options.execution_options.config,
    )
    output.write_result(
        summary_options, result.records, lambda: build_recommendation_report(result), result.gate.result_message
    )
    if logs_summary:
        summary = " ".join([*summarize_recommendation(result), *build_recommendation_caveats(result)])
        if (selection := result.recommendation.selection) is not None:
            summary += f" Columns to keep, best first: {format_list(selection.selected_names)}."
        logger.info(f"{summary} To fit it yourself:\n  {result.records[0]['command']}")
    result.gate.raise_if_failed()
