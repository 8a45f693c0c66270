"""The CLI front end of `fecli sample`."""

from fecli.cli.command import DataArgument
from fecli.options.definitions import CommandOptions
lazy from fecli.cli import output
lazy from fecli.commands.sample import sample_table
lazy from fecli.io.output_stream import DATA_FORMATS, resolve_output_format
lazy from fecli.tables.writers.table_writer import save_tables


def run_command(data: DataArgument, options: CommandOptions) -> None:
    """Sample rows, and write them with their values unchanged.

    \b
    Examples:
      fecli sample waveform --size 10% --sampler herding -o small.arff
      fecli sample data.csv --size 80% -o train.csv --rest test.csv
    """
    output.validate_output_options(options, [data], DATA_FORMATS)
    output_options = options.output_options
    paths = [output_options.output] if output_options.rest is None else [output_options.output, output_options.rest]
    formats = [resolve_output_format(path, output_options.format, DATA_FORMATS) for path in paths]
    sample_table(
        data,
        options.input_options,
        options.pipeline_options,
        options.evaluation_options,
        lambda tables: save_tables(tables, [output_options.output, output_options.rest], output_options),
        formats,
    )
