"""The CLI front end of `fecli reproduce`."""

from typing import Annotated

import typer

from fecli.errors import UsageError
from fecli.messages import format_suggestion
from fecli.options.definitions import CommandOptions
lazy from fecli.cli import output
lazy from fecli.reproductions import dcg, sampling

_PAPERS = ("sampling", "dcg")
PaperArgument = Annotated[
    str, typer.Argument(metavar="PAPER", help="sampling or dcg.", autocompletion=lambda: list(_PAPERS))
]
ExtraDataArgument = Annotated[list[str] | None, typer.Argument(metavar="DATA", help="Additional datasets to include.")]


def run_command(paper: PaperArgument, data: ExtraDataArgument, options: CommandOptions) -> None:
    """Run a paper's experiments, and report which of its claims hold.

    \b
    Examples:
      fecli reproduce sampling --timings
      fecli reproduce dcg -o dcg.html
    """
    if paper not in _PAPERS:
        raise UsageError(f"Unknown paper {paper!r}. {format_suggestion(paper, _PAPERS)}")
    if paper == "dcg":
        options.execution_options.reject_if_set("has no effect on dcg, whose paper reports no times.", "timings")
    output.validate_output_options(options, data or [])
    reproduce_paper = dcg.reproduce_dcg_paper if paper == "dcg" else sampling.reproduce_sampling_paper
    result, report = reproduce_paper(
        data or [], options.pipeline_options, options.evaluation_options, options.execution_options
    )
    output.write_result(options.output_options, result.records, lambda: report)
