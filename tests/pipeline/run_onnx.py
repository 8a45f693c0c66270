"""Evaluate each NAME.onnx in a directory on NAME.inputs.npz, and write NAME.outputs.npz. It needs no fecli."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

for path in Path(sys.argv[1]).glob("*.onnx"):
    session = onnxruntime.InferenceSession(path)
    with np.load(path.with_suffix(".inputs.npz")) as columns:
        arrays = session.run(None, {value.name: columns[value.name] for value in session.get_inputs()})
    outputs = {
        value.name: array.astype(str) if array.dtype == object else array
        for value, array in zip(session.get_outputs(), arrays, strict=True)
    }
    np.savez(path.with_suffix(".outputs.npz"), **outputs)
