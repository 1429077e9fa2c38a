"""`NeighbourDistance.decision_function` as an ONNX graph, since skl2onnx knows only scikit-learn's own estimators."""

import numpy as np
import onnx
from onnx import numpy_helper, parser

_TYPES = {"float32": onnx.TensorProto.FLOAT, "float64": onnx.TensorProto.DOUBLE}
# The k nearest are found from |x - r|² = |x|² - 2 x·r + |r|², in float64, as scikit-learn finds them. It rounds
# the squares and their roots to float32. So does this graph, since a threshold may lie right at a row's distance.
_MEAN_DISTANCE = """
    products{n} = Gemm <alpha = -2.0, transB = 1> (inputs, references{n}, lengths{n})
    nearest{n}, positions{n} = TopK <largest = 0> (products{n}, k{n})
    squares{n} = Add (nearest{n}, lengths)
    clipped{n} = Max (squares{n}, zero)
    rounded{n} = Cast <to = {float32}> (clipped{n})
    roots{n} = Sqrt (rounded{n})
    widened{n} = Cast <to = {float64}> (roots{n})
    mean{n} = ReduceMean (widened{n}, columns)
"""
_DECISIONS = """
    <ir_version: 10, opset_import: ["": 20]>
    neighbours (double[rows, {width}] x) => (double[rows, {classes}] decisions) {{
        rounded = Cast <to = {float32}> (x)
        inputs = Cast <to = {float64}> (rounded)
        lengths = ReduceSumSquare (inputs, columns)
        {mean_distances}
        distances = Concat <axis = 1> ({means})
        margins = Sub (threshold, distances)
        decisions = Div (margins, scale)
    }}
"""


def decisions_model(references: list[np.ndarray], k: int, threshold: float, scale: float) -> onnx.ModelProto:
    """`(threshold - distance) / scale`, with a column for each class's references."""
    numbers = range(len(references))
    text = _DECISIONS.format(
        width=references[0].shape[1],
        classes=len(references),
        mean_distances="".join(_MEAN_DISTANCE.format(n=number, **_TYPES) for number in numbers),
        means=", ".join(f"mean{number}" for number in numbers),
        **_TYPES,
    )
    constants: dict[str, object] = {"columns": [1], "zero": 0.0, "threshold": threshold, "scale": scale}
    for number, rows in enumerate(references):
        constants[f"references{number}"] = rows = rows.astype(np.float64)
        constants[f"lengths{number}"] = np.square(rows).sum(1)
        constants[f"k{number}"] = [min(k, len(rows))]
    model = parser.parse_model(text)
    model.graph.initializer.extend(numpy_helper.from_array(np.array(value), name) for name, value in constants.items())
    return model
