"""Traces one of an ensemble's members for all that differ only in their tensors, such as the folds of a config.

Tracing takes half a second for each member. In the ensemble's own trace, a placeholder stands for each of these.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import partial

import onnx
import torch
from onnx import helper
from torch import Tensor, nn

from mlgym.backends.estimator.model import EstimatorModel
from mlgym.core.job_config import digest
from mlgym.inference.export.estimators import Placeholders
from mlgym.inference.export.graph import PLACEHOLDERS, Graph
from mlgym.inference.export.tracing import traced
from mlgym.inference.torch_model import TorchModel

FEWEST_ALIKE = 3  # each trace also has a fixed cost


class SharedTraces:
    def __init__(self, members: list[TorchModel], estimators: Placeholders, example: Tensor) -> None:
        """`estimators` have noted their examples."""
        self.members, self.estimators = members, estimators
        self.traces: dict[int, tuple[onnx.ModelProto, dict[str, Tensor]]] = {}  # and the example's outputs, by member
        groups = defaultdict(list)
        for number, member in enumerate(members):
            groups[self._kind(member) or number].append(number)
        for numbers in groups.values():
            if len(numbers) >= FEWEST_ALIKE:
                first = members[numbers[0]]
                with torch.no_grad(), estimators.answering(estimators.note_example):
                    shown = first.forward(example)
                outputs = {name: value for name, value in shown.items() if name in ("value", "probabilities", "score")}
                with estimators.answering(estimators.placeholder):
                    trace = traced(_WithTensors(first, list(outputs)), example, tuple(_tensors(first).values()))
                self.traces |= dict.fromkeys(numbers, (trace, outputs))

    def _kind(self, member: TorchModel) -> Hashable:
        """Equal for members that run the same operations. None where Python state might set one apart."""
        model, config = member.network.model, member.job_config
        operations = self.estimators.kind(model) if isinstance(model, EstimatorModel) else digest(config["model"])
        if not (member.has_only_tensors and operations):
            return None
        shapes = tuple((name, tensor.shape, tensor.dtype) for name, tensor in _tensors(member).items())
        return operations, digest([member.steps, config["post_processors"]]), shapes

    @contextmanager
    def standing_in(self) -> Iterator[None]:
        try:
            for number in self.traces:
                vars(self.members[number])["forward"] = partial(self._placeholder, number)
            yield
        finally:
            for number in self.traces:
                vars(self.members[number]).pop("forward", None)

    def _placeholder(self, number: int, x: Tensor) -> dict[str, Tensor]:
        examples = self.traces[number][1]
        outputs = torch.onnx.ops.symbolic_multi_out(
            f"{PLACEHOLDERS}::Member",
            [x],
            {"number": number},
            dtypes=[value.dtype for value in examples.values()],
            shapes=[(x.shape[0], *value.shape[1:]) for value in examples.values()],
            version=1,
        )
        return dict(zip(examples, outputs, strict=True))

    def fill(self, graph: Graph, node: onnx.NodeProto) -> list[str]:
        """Adds the nodes that a member's or an estimator's placeholder stands for, and gives its outputs."""
        if node.op_type != "Member":
            return self.estimators.fill(graph, node)
        number = helper.get_node_attr_value(node, "number")
        member = self.members[number]
        constants = [graph.constant(tensor.numpy()) for tensor in _tensors(member).values()]
        fill = partial(self.estimators.fill, model=member.network.model)
        return graph.include(self.traces[number][0], node.input[0], *constants, fill=fill)


def _tensors(member: TorchModel) -> dict[str, Tensor]:
    predictor = member.network.predictor
    return {name: tensor.detach() for name, tensor in (*predictor.named_parameters(), *predictor.named_buffers())}


class _Member(nn.Module):
    def __init__(self, member: TorchModel) -> None:
        super().__init__()
        self.predictor, self.forward = member.network.predictor, member.forward


class _WithTensors(nn.Module):
    """A member that takes its tensors as inputs, so that none is folded into the graph."""

    def __init__(self, member: TorchModel, outputs: list[str]) -> None:
        super().__init__()
        self.member, self.outputs = _Member(member), outputs
        self.names = [f"predictor.{name}" for name in _tensors(member)]
        self.training = False

    def forward(self, x: Tensor, tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        found = torch.func.functional_call(self.member, dict(zip(self.names, tensors, strict=True)), (x,))
        return tuple(found[name] for name in self.outputs)
