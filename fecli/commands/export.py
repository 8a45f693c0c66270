"""The `export` command: write a saved model as an ONNX file."""

from fecli.errors import UsageError
from fecli.io.output_stream import get_format_extension, open_output
from fecli.pipeline.fitted_pipeline import FittedPipeline
from fecli.pipeline.onnx_export import serialize_onnx_model


def export_model(model: FittedPipeline, output_path: str | None) -> None:
    """Write `model` to `output_path`, which must end in .onnx."""
    if get_format_extension(output_path) != "onnx":
        raise UsageError("export needs -o FILE.onnx.")
    content = serialize_onnx_model(model)
    with open_output(output_path) as file:
        file.write(content)
