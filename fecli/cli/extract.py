"""The CLI front end of `fecli extract`."""

from fecli.cli.command import DataArgument
from fecli.options.definitions import CommandOptions
lazy from fecli.cli import output
lazy from fecli.commands.extract import extract_with_model, fit_and_extract
lazy from fecli.commands.inputs import reject_training_options
lazy from fecli.io.output_stream import DATA_FORMATS
lazy from fecli.pipeline.serialization import load_model
lazy from fecli.reports.report import ScatterPlot
lazy from fecli.tables.writers.table_writer import create_table_writer


def run_command(data: DataArgument, options: CommandOptions) -> None:
    """Extract or select features, by fitting or with a saved model.

    \b
    Examples:
      fecli extract vehicle --fe npar:components=3 --save model.json -o features.csv
      fecli extract data.csv --fe select:components=5 -o narrow.csv
      fecli extract new.csv --model model.json
    """
    output.validate_output_options(options, [data], DATA_FORMATS)
    output_options = options.output_options
    option_groups = options.input_options, options.pipeline_options, options.evaluation_options, output_options
    write_table = create_table_writer(output_options)
    if options.model is None:
        scatter = fit_and_extract(data, *option_groups, write_table)
    else:
        reject_training_options(*option_groups)
        scatter = extract_with_model(
            load_model(options.model), data, options.input_options, output_options, write_table
        )
    if output_options.plot is not None and scatter is not None:
        output.save_plot(
            output_options.plot,
            ScatterPlot(scatter.points, scatter.labels, scatter.class_names, scatter.feature_names, scatter.title),
        )
