"""The CLI front end of `fecli info`."""

from fecli.cli.command import DataArgument
from fecli.options.definitions import CommandOptions
lazy from fecli.cli import output
lazy from fecli.commands.info import describe_table
lazy from fecli.commands.pinned_config import build_pinned_config
lazy from fecli.io.output_stream import RESULT_FORMATS, write_text
lazy from fecli.io.result_serialization import serialize_json
lazy from fecli.reports.info import build_info_report


def run_command(data: DataArgument, options: CommandOptions) -> None:
    """Show how a table is read: target, features and missing values.

    \b
    Examples:
      fecli info glass
      fecli info export.csv --target outcome --format json
      fecli info glass --format toml > fecli.toml
    """
    formats = [*RESULT_FORMATS, "toml"]
    output.validate_output_options(options, [data], formats)
    if output.resolve_result_format(options.output_options, formats) == "toml":
        write_text(options.output_options.output, build_pinned_config(data, options.input_options))
        return
    description = describe_table(data, options.input_options)
    if output.resolve_result_format(options.output_options, piped_format="json") == "json":
        write_text(options.output_options.output, serialize_json(description.summary))
    else:
        output.write_result(options.output_options, description.column_records, lambda: build_info_report(description))
