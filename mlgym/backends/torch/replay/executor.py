"""Runs each part of a step in Python, or replays its kernels: as a tape on a CPU, as a CUDA graph on a GPU.

A replay changes no bit of any result. Code that left its state alone and did nothing but compute will do the same again
for as long as that state stays. So a part is watched, recorded, tried on another batch and only then replayed. Its
state is checked whenever other code has run, and audits compare it with Python again.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from mlgym.backends.torch.randomness import own_random_state, seed_globally
from mlgym.backends.torch.replay.graphs import CudaGraph
from mlgym.backends.torch.replay.recording import MOST_BYTES, Recording, Unrecordable
from mlgym.backends.torch.replay.side_effects import observe
from mlgym.backends.torch.replay.tape import Tape
from mlgym.backends.torch.state.graph import Graph, readable
from mlgym.backends.torch.step_inputs import Inputs

FEWEST_CALLS = 12  # that a part can be expected to have; fewer would not repay recording it
MOST_PARTS = 64  # a collator may give ever new shapes

Function = Callable[[Inputs], Sequence[Any]]  # gives tensors, and constants such as None


class ReplayMismatch(Exception):
    """A replay has differed from Python, and what was trained since the last audit cannot be trusted."""


@dataclass
class _Part:
    function: Function
    calls: int = 0
    observations: int = 0  # the first shows which code runs, and the second whether that changes anything
    recording: Recording | None = None
    inputs: Inputs | None = None  # where the recording reads them
    trusted: bool = False
    refused: bool = False


class StepExecutor:
    def __init__(self, roots: dict[str, Any], on_gpu: bool, weights: int, why_not: str | None, seeds: bool) -> None:
        """`roots` reach all that the parts read. With `seeds`, Python's generators are seeded before it runs."""
        if not on_gpu and 4 * weights >= MOST_BYTES:
            why_not = why_not or "a step of this size would gain nothing"
        self.roots, self.seeds = roots, seeds
        self.recording_type: type[Recording] = CudaGraph if on_gpu else Tape
        self.enabled, self.obstacle = why_not is None, why_not
        self.parts: dict[Hashable, _Part] = {}
        self.replays = 0
        self.ran_python = False  # in the last call
        self._graph: Graph | None = None
        self._modes: list[tuple[nn.Module, bool]] = []
        self._unchecked = False
        self._epochs_seen, self._epochs_left = 0, 1
        self._patience, self._replays_before = 1, 0

    def begin_epoch(self, epochs_left: int) -> None:
        self._epochs_seen, self._epochs_left = self._epochs_seen + 1, epochs_left
        self.disturb()

    def disturb(self) -> None:
        """Other code has run, and may have changed what the parts read."""
        self._unchecked = True

    def run(self, name: Hashable, function: Function, inputs: Inputs) -> Sequence[Any]:
        """The results of a replay hold until the next one."""
        part = self._part(name, function, inputs) if self.enabled else None
        if part and not part.refused and self._unchecked:
            self._check_state()
        self.ran_python = not (part and part.trusted)
        if not self.ran_python:
            part.inputs.take(inputs)  # type: ignore[union-attr]
            self.replays += 1
            return part.recording.replay()  # type: ignore[union-attr]
        self._unchecked = True
        self._seed(inputs)
        if part is None or part.refused or not self._is_due(part):
            return function(inputs)
        if part.observations < 2:
            return self._observe(part, inputs)
        return self._try(part, inputs) if part.recording else self._record(part, inputs)

    def audit(self) -> None:
        """Run each replayed part in Python too, on its last batch, and undo both."""
        if self.enabled and self._graph:
            self._check_state()
        for part in self.parts.values():
            if part.trusted and part.recording and part.inputs:
                inputs = part.inputs.cloned()
                replayed = part.recording.rehearse()
                with part.recording.undone(), own_random_state():
                    self._seed(inputs)
                    agrees = part.recording.agrees(replayed, part.function(inputs))
                if not agrees or self._change():
                    raise ReplayMismatch("a replayed step differed from the same step in Python")

    def _part(self, name: Hashable, function: Function, inputs: Inputs) -> _Part | None:
        key = name, inputs.shape()
        if key not in self.parts:
            if key[1] is None or len(self.parts) >= MOST_PARTS:
                self.obstacle = self.obstacle or "its inputs are not tensors of a few shapes"
                return None
            self.parts[key] = _Part(function)
        return self.parts[key]

    def _is_due(self, part: _Part) -> bool:
        part.calls += 1
        expected = part.calls * self._epochs_left / max(1, self._epochs_seen)
        # In the last epoch, the calls so far are all that tells of those to come, so it takes more of them.
        fewest = FEWEST_CALLS * (2 if self._epochs_left == 1 else 1)
        return part.observations > 0 or (part.calls >= self._patience and expected >= fewest)

    def _seed(self, inputs: Inputs) -> None:
        if self.seeds:
            seed_globally(int(inputs.seeds[0]))

    def _change(self) -> str | None:
        """What is no longer as the recordings found it."""
        assert self._graph
        if any(module.training != training for module, training in self._modes):
            return "a module's mode"
        if not self._graph.changed():
            return None
        return next((f"`{readable(node.path) or 'network'}`" for node, _ in self._graph.differing()), "a tensor")

    def _check_state(self) -> None:
        self._unchecked = False
        if self._graph and (change := self._change()):
            self._graph = None
            for part in self.parts.values():
                part.calls, part.observations, part.recording, part.trusted = 0, 0, None, False
            repaid = self.replays - self._replays_before >= FEWEST_CALLS
            self._patience, self._replays_before = 1 if repaid else 2 * self._patience, self.replays
            self.obstacle = self.obstacle or (None if repaid else f"{change} keeps changing")

    def _refuse(self, part: _Part, obstacle: str) -> None:
        part.refused, part.recording, self.obstacle = True, None, obstacle

    def _observe(self, part: _Part, inputs: Inputs) -> Sequence[Any]:
        results, seen = observe(lambda: part.function(inputs))
        if part.observations and self._graph and (change := self._change()):
            seen.obstacle = seen.obstacle or f"each step changes {change}"
        self._check_state()
        if seen.obstacle:
            self._refuse(part, seen.obstacle)
            return results
        self._graph = graph = self._graph or Graph(self.roots, follow_code=True)
        graph.extend({}, seen.code.items())
        graph.watch()
        self._modes = [(module, module.training) for module in graph.of_type(nn.Module)]
        part.observations += 1
        if not graph.complete:
            self._refuse(part, "its code reaches too many objects to watch them")
        elif large := graph.too_large(seen.code):
            self._refuse(part, f"`{readable(large.path)}` is too large to watch")
        elif change := self._change():  # at once, as an iterator seems to
            self._refuse(part, f"{change} cannot be watched")
        return results

    def _record(self, part: _Part, inputs: Inputs) -> Sequence[Any]:
        """A recorded run may round differently, so it is undone, and Python does the real one."""
        assert self._graph
        part.inputs = fixed = inputs.cloned()
        memories = [(tensor, tensor.data) for tensor in self._graph.of_type(Tensor)]
        try:
            with own_random_state():
                part.recording = self.recording_type(lambda: part.function(fixed))
        except Unrecordable as refusal:
            self._refuse(part, str(refusal))
        except Exception as error:  # if the fault is the step's own, Python meets it again below
            self._refuse(part, f"recording it failed ({type(error).__name__})")
        if change := self._change():
            self._refuse(part, f"each step changes {change}")
            self._graph.reset()
            for tensor, memory in memories:  # it may have assigned `.data`
                tensor.data = memory
            for module, training in self._modes:
                module.training = training
        return part.function(inputs)

    def _try(self, part: _Part, inputs: Inputs) -> Sequence[Any]:
        """A recording is trusted only if, on another batch than its own, it gives just what Python gives."""
        assert part.recording and part.inputs
        part.inputs.take(inputs)
        try:
            replayed = part.recording.rehearse()
        except Exception:
            replayed = None
        results = part.function(inputs)
        part.trusted = replayed is not None and part.recording.agrees(replayed, results)
        if not part.trusted:
            self._refuse(part, "a replay of it differed from Python")
        return results
