"""The CLI front end of `fecli sweep`."""

from fecli.cli.command import DataListArgument
from fecli.messages import logger
from fecli.options.definitions import CommandOptions
lazy from fecli.cli import output
lazy from fecli.commands.sweep import run_sweep
lazy from fecli.reports.sweep import build_sweep_report, describe_smallest_noninferior_config


def run_command(data: DataListArgument, options: CommandOptions) -> None:
    """Score a grid of sample sizes and methods on shared splits.

    \b
    Examples:
      fecli sweep --sampler kdtree-strat --fe npar ionosphere
      fecli sweep vehicle glass --sampler stratified,herding --size 5%,10%,30% -o report.html
    """
    output.validate_output_options(options, data or ["-"])
    sweep = run_sweep(
        data or ["-"],
        options.input_options,
        options.pipeline_options,
        options.evaluation_options,
        options.execution_options,
    )
    requested_tolerance = options.evaluation_options.tolerance
    tolerance = sweep.results.primary_metric.default_tolerance if requested_tolerance is None else requested_tolerance
    output.write_result(
        options.output_options, sweep.records, lambda: build_sweep_report(sweep, tolerance), sweep.gate.result_message
    )
    if requested_tolerance is not None and output.is_machine_readable(options.output_options):
        for index, dataset in enumerate(sweep.results.experiment.datasets):
            for note in describe_smallest_noninferior_config(sweep.results, index, tolerance):
                logger.info(f"{dataset.name}: {note}")
    sweep.gate.raise_if_failed()
