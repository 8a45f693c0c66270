"""The CLI front end of `fecli datasets`."""

from typing import Annotated

import typer

from fecli.bundled_datasets import get_dataset_paths
from fecli.cli.stderr import log_to_stderr
from fecli.options.definitions import CommandOptions
lazy from fecli.cli import output
lazy from fecli.commands.datasets import list_bundled_datasets, load_bundled_table
lazy from fecli.io.output_stream import DATA_FORMATS
lazy from fecli.reports.report import Report, ReportTable
lazy from fecli.tables.writers.table_writer import create_table_writer

DatasetNameArgument = Annotated[
    str | None, typer.Argument(metavar="NAME", help="The dataset to write (default: list all).")
]


def run_command(name: DatasetNameArgument, options: CommandOptions) -> None:
    """List the bundled datasets, or write one.

    \b
    Examples:
      fecli datasets
      fecli datasets glass -o glass.csv
    """
    paths = map(str, get_dataset_paths().values())
    if name is not None:
        output.validate_output_options(options, paths, DATA_FORMATS)
        create_table_writer(options.output_options)(load_bundled_table(name))
        return
    output.validate_output_options(options, paths)
    with log_to_stderr(quiet=True):
        records = list_bundled_datasets()
    rows = [list(map(str, record.values())) for record in records]
    table = ReportTable("Bundled datasets", list(records[0]), rows, trailing_text_column_count=1)
    output.write_result(options.output_options, records, lambda: Report("fecli datasets", [table]))
