"""Builds an ONNX graph, node by node or from graphs that converters made."""

from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from mlgym.core.errors import InputError

OPSET, ML_OPSET, IR_VERSION = 20, 3, 10  # what ONNX Runtime 1.18 reads
ML = "ai.onnx.ml"
PLACEHOLDERS = "mlgym"  # the domain of nodes that stand for other graphs
ROWS = "rows"


class NotExportable(InputError):
    def __init__(self, obstacle: str) -> None:
        super().__init__(f"This model cannot be exported to ONNX: {obstacle}")
        self.obstacle = obstacle


class Graph:
    """Values go by their names. Those of inner values start with `mlgym/`, so that a column's name is free."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self._numbers = count()
        self._constant_names: dict[bytes, str] = {}

    def input(self, name: str, dtype: Any, shape: tuple[int, ...] = ()) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, element_type(dtype), [ROWS, *shape]))
        return name

    def output(self, name: str, value: str, dtype: Any, shape: tuple[int, ...] = ()) -> str:
        """The output's name, which differs where an input has taken it."""
        name = f"output.{name}" if any(name == given.name for given in self.inputs) else name
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, element_type(dtype), [ROWS, *shape]))
        return name

    def constant(self, value: Any, dtype: Any = None) -> str:
        array = np.asarray(value, dtype)
        array = array.astype(object) if array.dtype.kind == "U" else array
        tensor = numpy_helper.from_array(array)
        if (content := tensor.SerializeToString()) not in self._constant_names:
            tensor.name = self._constant_names[content] = self._name("constant")
            self.constants.append(tensor)
        return self._constant_names[content]

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, outputs: int, *inputs: str, domain: str = "", **attributes: Any) -> list[str]:
        names = [self._name(kind) for _ in range(outputs)]
        self.nodes.append(helper.make_node(kind, inputs, names, domain=domain, **attributes))
        return names

    def cast(self, value: str, dtype: Any) -> str:
        return self.op("Cast", value, to=element_type(dtype))

    def look_up(self, texts: str, table: Mapping[str, float]) -> str:
        """As float32, with NaN for a text that the table lacks."""
        table = table or {"": np.nan}
        values = [float(value) for value in table.values()]
        return self.op(
            "LabelEncoder", texts, domain=ML, keys_strings=list(table), values_floats=values, default_float=np.nan
        )

    def include(
        self, model: onnx.ModelProto, *inputs: str, fill: Callable[["Graph", onnx.NodeProto], list[str]] | None = None
    ) -> list[str]:
        """Adds a whole graph that reads these values, and gives its outputs. `fill` does that for a placeholder."""
        graph = onnx.compose.add_prefix_graph(model.graph, self._name("part") + "/")
        for given, value in zip(graph.input, inputs, strict=True):
            self.nodes.append(helper.make_node("Identity", [value], [given.name]))
        for node in graph.node:
            if fill and node.domain == PLACEHOLDERS:
                pairs = zip(fill(self, node), node.output, strict=True)
                self.nodes += [helper.make_node("Identity", [value], [name]) for value, name in pairs]
            else:
                self.nodes.append(node)
        self.constants += graph.initializer
        return [output.name for output in graph.output]

    def model(self, metadata: dict[str, str]) -> onnx.ModelProto:
        if sum(constant.ByteSize() for constant in self.constants) > onnx.checker.MAXIMUM_PROTOBUF - 2**24:
            raise NotExportable("its weights exceed the 2 GB that one ONNX file holds.")
        for number, node in enumerate(self.nodes):
            node.name, node.doc_string = f"{node.name or node.op_type} ({number})", ""
            del node.metadata_props[:]  # stack traces, with this machine's paths
        graph = helper.make_graph(self.nodes, "mlgym", self.inputs, self.outputs, self.constants)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(ML, ML_OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="mlgym")
        helper.set_model_props(model, metadata)
        return model

    def _name(self, kind: str) -> str:
        return f"mlgym/{kind}_{next(self._numbers)}"


def element_type(dtype: Any) -> int:
    return TensorProto.STRING if np.dtype(dtype).kind in "UO" else helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
