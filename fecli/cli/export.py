"""The CLI front end of `fecli export`."""

from typing import Annotated

import typer

from fecli.options.definitions import CommandOptions
lazy from fecli.commands.export import export_model
lazy from fecli.io.output_stream import validate_output_paths
lazy from fecli.pipeline.serialization import load_model

ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help="A model file from --save.", show_default=False)]


def run_command(model_path: ModelArgument, options: CommandOptions) -> None:
    """Write a saved model, with its preprocessing, as ONNX.

    \b
    Examples:
      fecli classify glass --save model.json && fecli export model.json -o model.onnx
    """
    model = load_model(model_path)
    validate_output_paths(options.output_options, options.output_options.output, None, [model_path])
    export_model(model, options.output_options.output)
