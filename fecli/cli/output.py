"""Validate output options, choose the output format, and write results, reports and plots."""

import os
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

from fecli.errors import UsageError
from fecli.io.output_stream import (
    PLOT_FORMATS,
    RESULT_FORMATS,
    get_format_extension,
    get_result_stdout,
    is_stdout,
    open_output,
    resolve_output_format,
    validate_output_paths,
    write_text,
)
from fecli.io.result_serialization import serialize_csv, serialize_json
from fecli.options.definitions import CommandOptions, OutputOptions
lazy from fecli.reports.html import render_html
lazy from fecli.reports.latex import render_latex
lazy from fecli.reports.markdown import render_markdown
lazy from fecli.reports.plots import render_plot
lazy from fecli.reports.report import Plot, Report
lazy from fecli.reports.terminal import render_terminal_text


def validate_output_options(
    options: CommandOptions, input_paths: Iterable[str | None], allowed_formats: Sequence[str] = RESULT_FORMATS
) -> None:
    """Fail before any work is done if an output has an unsupported format, is unwritable or would replace an input.

    None in `input_paths` means standard input. --test, --model and --config count as inputs too.
    """
    output_options = options.output_options
    resolve_output_format(output_options.output, output_options.format, allowed_formats)
    if output_options.plot is not None and get_format_extension(output_options.plot) not in PLOT_FORMATS:
        raise UsageError(f"--plot {output_options.plot} must end in .png, .svg or .pdf.")
    other_paths = [] if options.evaluation_options.test is None else [options.evaluation_options.test]
    if options.execution_options.config is not None:
        other_paths.append(options.execution_options.config)
    if options.model is not None and os.path.exists(options.model):  # A missing model is reported when it is loaded.
        other_paths.append(options.model)
    validate_output_paths(
        output_options, output_options.output or "-", options.execution_options.trials, [*input_paths, *other_paths]
    )


def is_terminal_output(output_options: OutputOptions) -> bool:
    """Return whether results go to standard output, and that is a terminal."""
    stream = get_result_stdout()
    return is_stdout(output_options.output) and stream is not None and stream.isatty()


def resolve_result_format(
    output_options: OutputOptions, allowed_formats: Sequence[str] = RESULT_FORMATS, piped_format: str = "csv"
) -> str:
    """Return the format set by --format or the extension of -o, else "table" on a terminal, else `piped_format`."""
    requested_format = resolve_output_format(output_options.output, output_options.format, allowed_formats)
    return requested_format or ("table" if is_terminal_output(output_options) else piped_format)


def is_machine_readable(output_options: OutputOptions) -> bool:
    """Return whether the output format is CSV or JSON, which have only data and no explanatory notes."""
    return resolve_result_format(output_options) in ("csv", "json")


def write_result(
    output_options: OutputOptions,
    records: Sequence[Mapping[str, object]],
    build_report: Callable[[], Report],
    footer: str | None = None,
) -> None:
    """Write a command's result to the --output file or standard output, in the format that `output_options` select.

    CSV and JSON output is `records`, one per row. Other formats render the human-readable report from `build_report()`,
    followed by the text `footer`. With --plot, the report's first plot is saved too. `build_report` is called at most
    once, and only if needed.
    """
    format_name = resolve_result_format(output_options)
    get_report = cache(build_report)
    if format_name == "csv":
        write_text(output_options.output, serialize_csv(records))
    elif format_name == "json":
        write_text(output_options.output, serialize_json(records))
    else:
        write_report(output_options, get_report().with_footer(footer), format_name)
    if output_options.plot is not None:
        save_plot(output_options.plot, get_report().plots[0])


def write_report(output_options: OutputOptions, report: Report, format_name: str) -> None:
    """Render `report` as "table", "markdown", "latex" or "html", and write it to -o or standard output."""
    if format_name == "table":
        text = render_terminal_text(report, is_terminal_output(output_options))
    elif format_name == "markdown":
        text = render_markdown(report)
    elif format_name == "latex":
        text = render_latex(report)
    else:
        text = render_html(report, shlex.join(["fecli", *sys.argv[1:]]))
    write_text(output_options.output, text)


def save_plot(path: str, plot: Plot) -> None:
    """Render `plot` to an image file, in the format of the extension of `path`."""
    image = render_plot(plot, get_format_extension(path))
    with open_output(path) as file:
        file.write(image)
