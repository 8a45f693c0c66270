"""The CLI front end of `fecli sweep-alpha`."""

from fecli.cli.command import DataListArgument
from fecli.messages import logger
from fecli.options.definitions import CommandOptions
lazy from fecli.cli import output
lazy from fecli.commands.sweep_alpha import run_alpha_sweep
lazy from fecli.reports.alpha_sweep import build_alpha_sweep_report


def run_command(data: DataListArgument, options: CommandOptions) -> None:
    """Score DCG at each alpha, and with alpha tuned on the training rows.

    DCG, Dispelling Classes Gradually, shifts the training classes apart by alpha before the extractor
    is fitted. In the paper's "problem-maker range" of alpha, some classes move closer instead.

    \b
    Examples:
      fecli sweep-alpha haberman --fe srda --alpha 0..30
      fecli sweep-alpha glass --fe reda --alpha -2..2:0.25 --label-noise 20% --plot alpha.png
    """
    output.validate_output_options(options, data or ["-"])
    sweep = run_alpha_sweep(
        data or ["-"],
        options.input_options,
        options.pipeline_options,
        options.evaluation_options,
        options.execution_options,
    )
    output.write_result(
        options.output_options, sweep.records, lambda: build_alpha_sweep_report(sweep), sweep.gate.result_message
    )
    if output.is_machine_readable(options.output_options):
        logger.info("The curve's peak is optimistic, since it is selected on the test rows. The auto row is unbiased.")
    sweep.gate.raise_if_failed()
