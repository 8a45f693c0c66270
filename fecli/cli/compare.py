"""The CLI front end of `fecli compare`."""

from typing import Annotated

import typer

from fecli.messages import logger
from fecli.options.definitions import CommandOptions
lazy from fecli.cli import output
lazy from fecli.commands.compare import compare_trials_files
lazy from fecli.reports.comparison import build_comparison_records, build_comparison_report, describe_identical_methods

TrialsFilesArgument = Annotated[
    list[str] | None, typer.Argument(metavar="TRIALS", help="Files written by --trials, or - (default: stdin).")
]


def run_command(paths: TrialsFilesArgument, options: CommandOptions) -> None:
    """Test the differences in one or more sweeps for significance.

    \b
    Example:
      fecli sweep vehicle glass liver --size 100% --trials trials.csv
      fecli compare trials.csv --plot ranks.png
    """
    output.validate_output_options(options, paths or ["-"])
    result = compare_trials_files(paths or ["-"], options.evaluation_options)
    output.write_result(
        options.output_options, build_comparison_records(result), lambda: build_comparison_report(result)
    )
    if output.is_machine_readable(options.output_options):
        for note in describe_identical_methods(result):
            logger.info(note)
