"""Prints, as JSON, what other software finds in a run's model.safetensors and among an ONNX file's initializers."""

import json
import sys

import onnx
from onnx import numpy_helper
from safetensors.numpy import load_file


def main() -> None:
    saved = load_file(sys.argv[1])
    exported = {t.name: numpy_helper.to_array(t) for t in onnx.load(sys.argv[2]).graph.initializer}
    json.dump(
        [
            {name: {"dtype": str(a.dtype), "shape": a.shape, "values": a.ravel().tolist()} for name, a in arrays.items()}
            for arrays in (saved, exported)
        ],
        sys.stdout,
    )


if __name__ == "__main__":
    main()
