"""Decides when a step is replayed without its Python. That changes no bit of any result."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

from torch import Tensor

from mlgym.backends.torch.member import Member
from mlgym.backends.torch.randomness import own_random_state
from mlgym.backends.torch.replay.graphs import Eager, StepGraphs
from mlgym.backends.torch.replay.recording import MOST_BYTES
from mlgym.backends.torch.replay.steadiness import Steadiness
from mlgym.backends.torch.replay.tape import Tape, bits
from mlgym.backends.torch.steps import Inputs, Step
from mlgym.core.job_config import component_of

PLAIN_STEPS = 5  # so that a very short job pays for neither watching nor recording
MOST_SHAPES = {"cpu": 16, "cuda": 64}  # a collator may give ever new ones

Part = Callable[[Inputs], Sequence[Any]]  # gives tensors, or None in place of one


class Replays:
    """On a GPU, whole steps are CUDA graphs. On a CPU, the parts of a step around its optimizer are tapes.

    Each shape of step is watched twice first, since another shape may take another way through the user's code.
    """

    def __init__(self, members: list[Member], graphs: bool = False) -> None:
        first = members[0]
        self.network, self.device, self.uses_graphs = first.network, first.batch_source.device.type, graphs
        weights = len(members) * sum(tensor.nbytes for tensor in self.network.parameters())
        self.enabled = graphs or (self.device == "cpu" and 4 * weights < MOST_BYTES)
        self.disturbed = _runs_code_between_steps(first)
        self._forget()

    def _forget(self) -> None:
        self.steadiness = Steadiness(self.network)
        self.graphs = StepGraphs() if self.uses_graphs else None
        self.updates = 0
        self.watched: Counter[Hashable] = Counter()
        self.hook_watched = False  # `after_step` runs only with an update
        self.taping: Hashable = None  # the shape of the step under way, if tapes may stand in for its parts
        self.untried: dict[Hashable, tuple[Tape, Inputs]] = {}
        self.tapes: dict[Hashable, tuple[Tape, Inputs]] = {}

    def begin_epoch(self) -> None:
        """Between epochs, a metric or a scheduler of the user's may have changed what the model reads."""
        if self.enabled and self.watched and self.steadiness.changed():
            self._forget()

    def step(self, eager: Eager, step: Step, inputs: Inputs) -> Tensor:
        self.updates, self.taping = self.updates + step.update, None
        if self.enabled and self.disturbed and self.watched:
            self.enabled = not self.steadiness.changed()
        x, y = inputs.x, inputs.y
        if not self.enabled or self.updates <= PLAIN_STEPS or not isinstance(x, Tensor):
            return eager(step, inputs)
        shape = (step, x.shape, x.stride(), x.dtype, y.shape, y.dtype, inputs.shared)
        if self.watched[shape] < 2 and (shape in self.watched or len(self.watched) < MOST_SHAPES[self.device]):
            self.watched[shape] += 1
            self.hook_watched |= step.update and self.watched[shape] == 2
            losses, self.enabled = self.steadiness.watch(lambda: eager(step, inputs))
            return losses
        if shape in self.watched and self.hook_watched:
            if self.graphs:
                return self.graphs.run(shape, eager, step, inputs)
            self.taping = shape
        return eager(step, inputs)

    def part(self, name: Hashable, part: Part, inputs: Inputs) -> Sequence[Any]:
        """A tape is kept only if, on another batch than its own, it gives just what Python gives."""
        key = (name, self.taping)
        if not (self.taping and self.enabled):
            return part(inputs)
        if key in self.tapes:
            tape, fixed = self.tapes[key]
            fixed.take(inputs)
            return tape.replay()
        # Whatever goes wrong in a trial ends all replays: a part that has to run in Python may at any step change
        # what another does, as by freezing a layer.
        self.enabled = False
        if key not in self.untried:
            fixed = inputs.cloned()
            with suppress(Exception), own_random_state():
                self.untried[key] = Tape(lambda: part(fixed)), fixed
                self.enabled = True
            return part(inputs)
        (tape, fixed), replayed = self.untried.pop(key), None
        fixed.take(inputs)
        with suppress(Exception):
            replayed = tape.rehearse()
        results = part(inputs)
        if replayed and replayed == bits([*results, *tape.older]):
            self.tapes[key], self.enabled = (tape, fixed), True
        return results


def _runs_code_between_steps(member: Member) -> bool:
    """A collator, a dataset or a scheduler of the user's may hand the model a value by way of a global."""
    stepping = member.schedule_every == "step" and component_of(member.job_config["scheduler"]).factory
    own_scheduler = stepping and not stepping.__module__.startswith("mlgym.")
    return bool(own_scheduler or member.parts["collator"] or member.batch_source.x is None)
