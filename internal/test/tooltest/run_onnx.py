"""Checks ONNX models and runs them in ONNX Runtime.

The file that the argument names lists, as JSON, a model, an input file and an output file for each run.
Both files are safetensors. A run that fails writes no output, and its error is printed, as JSON, by output file.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import load_file, save_file


def run(model: str, inputs: str, outputs: str) -> None:
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = load_file(inputs)
    results = session.run(None, {i.name: feed[i.name] for i in session.get_inputs()})
    named = {o.name: np.asarray(result, order="C") for o, result in zip(session.get_outputs(), results)}
    save_file(named, outputs, metadata=dict(session.get_modelmeta().custom_metadata_map) or None)


def main() -> None:
    errors: dict[str, str] = {}
    for model, inputs, outputs in json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")):
        try:
            run(model, inputs, outputs)
        except Exception as error:  # ONNX Runtime's errors share no narrower base class
            errors[outputs] = str(error)
    json.dump(errors, sys.stdout)


if __name__ == "__main__":
    main()
