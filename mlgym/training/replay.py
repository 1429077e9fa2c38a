"""Decides when a step is replayed without its Python. That changes no bit of any result."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from mlgym.training.graphs import Eager, StepGraphs
from mlgym.training.steadiness import Steadiness
from mlgym.training.steps import Inputs, Step
from mlgym.training.tape import MOST_BYTES, Tape

PLAIN_STEPS = 3  # before watching, and again for each shape before recording, so that very short jobs pay for neither
MOST_TAPES = 16  # a collator may give ever new shapes

Part = Callable[[Inputs], Sequence[Any]]  # gives tensors, or None in place of one


class Replays:
    """On a GPU, whole steps are CUDA graphs. On a CPU, the parts of a step around its optimizer are tapes."""

    def __init__(self, network: nn.Module, state: list[Tensor], graphs: bool = False) -> None:
        self.network, self.state = network, state  # all that a part may change
        self.uses_graphs = graphs
        self.uses_tapes = state[0].is_cpu and 4 * sum(tensor.nbytes for tensor in state) < MOST_BYTES
        self._forget()

    def _forget(self) -> None:
        self.steadiness = Steadiness(self.network)
        self.graphs = StepGraphs() if self.uses_graphs else None
        self.updates = 0
        self.seen: Counter[Hashable] = Counter()
        self.untried: dict[Hashable, tuple[Tape, Inputs]] = {}
        self.tapes: dict[Hashable, tuple[Tape, Inputs]] = {}

    def begin_epoch(self) -> None:
        """Between epochs, a metric or a scheduler of the user's may have changed what the model reads."""
        if self.steadiness.steady and self.steadiness.changed():
            self._forget()

    def step(self, eager: Eager, step: Step, inputs: Inputs) -> Tensor:
        self.updates += step.update
        if self.graphs and self.steadiness.steady:
            return self.graphs.run(eager, step, inputs)
        due = step.update and self.updates > PLAIN_STEPS and self.steadiness.steady is None
        if due and (self.graphs or self.uses_tapes):
            return self.steadiness.watch(lambda: eager(step, inputs))
        return eager(step, inputs)

    def part(self, name: Hashable, part: Part, inputs: Inputs) -> Sequence[Any]:
        if not (self.uses_tapes and self.steadiness.steady and isinstance(inputs.x, Tensor)):
            return part(inputs)
        shape = (name, inputs.x.shape, inputs.x.stride(), inputs.x.dtype, inputs.y.shape, inputs.shared)
        if shape in self.tapes:
            return _replay(*self.tapes[shape], inputs)
        if shape in self.untried:
            return self._try(shape, part, inputs)
        self.seen[shape] += 1
        if self.seen[shape] == PLAIN_STEPS and len(self.tapes) + len(self.untried) < MOST_TAPES:
            fixed = replace(inputs, x=inputs.x.clone(), y=inputs.y.clone(), keys=inputs.keys.clone())
            with self._undone():
                self.untried[shape] = Tape(lambda: part(fixed), self.state), fixed
            # A part that has to run in Python may at any step change what another does, as by freezing a layer.
            self.uses_tapes = shape in self.untried
        return part(inputs)

    def _try(self, shape: Hashable, part: Part, inputs: Inputs) -> Sequence[Any]:
        """A tape is kept only if, on another batch than its own, it gives just what Python gives."""
        taped, replayed = self.untried.pop(shape), None
        with self._undone():
            replayed = _bits([*_replay(*taped, inputs), *self.state])
        results = part(inputs)
        if replayed and replayed == _bits([*results, *self.state]):
            self.tapes[shape] = taped
        return results

    @contextmanager
    def _undone(self) -> Iterator[None]:
        """A trial leaves no trace, and whatever goes wrong in it only means that there is no tape."""
        before = [tensor.detach().clone() for tensor in self.state]
        with suppress(Exception):
            yield
        for tensor, value in zip(self.state, before, strict=True):
            tensor.detach().copy_(value)


def _replay(tape: Tape, fixed: Inputs, inputs: Inputs) -> list[Tensor | None]:
    fixed.x.copy_(inputs.x)
    fixed.y.copy_(inputs.y)
    fixed.keys.copy_(inputs.keys)
    return tape.replay()


def _bits(tensors: list[Tensor | None]) -> list[bytes | None]:
    return [None if t is None else t.detach().flatten().clone().view(torch.uint8).numpy().tobytes() for t in tensors]
