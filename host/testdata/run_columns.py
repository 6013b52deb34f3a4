"""Checks ONNX models that take a table's columns, and runs them in ONNX Runtime.

The file that the argument names lists, as JSON, a model and the cells of each column for each run. The results are printed as JSON.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

FLOATS = {"tensor(float)": np.float32, "tensor(double)": np.float64}


def column(cells: list[str], onnx_type: str) -> np.ndarray[Any, Any]:
    if onnx_type in FLOATS:
        return np.array([float(cell or "nan") for cell in cells], FLOATS[onnx_type])
    return np.array(cells, object)


def run(model: str, cells: dict[str, list[str]]) -> dict[str, Any]:
    onnx.checker.check_model(model, full_check=True)
    graph = onnx.load(model).graph
    bodies = [attribute.g for node in graph.node for attribute in node.attribute]
    used = {name for each in [graph, *bodies] for node in each.node for name in node.input}
    assert all(constant.name in used for constant in graph.initializer), "ONNX Runtime warns of an unused initializer"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    results = session.run(None, {i.name: column(cells[i.name], i.type) for i in session.get_inputs()})
    return {
        "Types": {value.name: value.type for value in session.get_inputs() + session.get_outputs()},
        "Outputs": [value.name for value in session.get_outputs()],
        "Values": {
            value.name: [[str(cell) for cell in np.ravel(row).tolist()] for row in result]
            for value, result in zip(session.get_outputs(), results)
        },
        "Metadata": dict(session.get_modelmeta().custom_metadata_map),
    }


def main() -> None:
    runs = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    json.dump([run(each["Model"], each["Cells"]) for each in runs], sys.stdout)


if __name__ == "__main__":
    main()
