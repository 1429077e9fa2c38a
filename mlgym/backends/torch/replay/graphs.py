"""Replays a stack's step as a CUDA graph, so that its kernels are launched with one call."""

import warnings
from collections import Counter
from collections.abc import Callable, Hashable
from functools import cache

import torch
from torch import Tensor

from mlgym.backends.torch.steps import Inputs, Step
from mlgym.core.garbage import collector_paused

WARM_UP_STEPS = 2  # these train as usual, and let the libraries allocate what a capture may not

Eager = Callable[[Step, Inputs], Tensor]


@cache
def _side_stream() -> torch.cuda.Stream:
    """One for the process, since each stream keeps its own workspaces."""
    return torch.cuda.Stream()


class StepGraphs:
    """One graph for each shape of step. They run one at a time, so they share their memory."""

    def __init__(self) -> None:
        self.seen: Counter[Hashable] = Counter()
        self.graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Inputs, Tensor]] = {}
        self.pool = torch.cuda.graph_pool_handle()
        self.waits_for_host = False  # such a step cannot be captured

    def run(self, shape: Hashable, eager: Eager, step: Step, inputs: Inputs) -> Tensor:
        if shape not in self.graphs:
            if self.waits_for_host:
                return eager(step, inputs)
            self.seen[shape] += 1
            if self.seen[shape] <= WARM_UP_STEPS:
                return self._warm_up(eager, step, inputs, watch=self.seen[shape] == WARM_UP_STEPS)
            self.graphs[shape] = self._capture(eager, step, inputs)
        graph, fixed, losses = self.graphs[shape]
        fixed.take(inputs)
        graph.replay()
        return losses

    def _warm_up(self, eager: Eager, step: Step, inputs: Inputs, watch: bool) -> Tensor:
        _side_stream().wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(_side_stream()), warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn" if watch else "default")
            try:
                losses = eager(step, inputs)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        self.waits_for_host = any("called a synchronizing" in str(warning.message) for warning in caught or ())
        torch.cuda.synchronize()
        return losses

    def _capture(self, eager: Eager, step: Step, inputs: Inputs) -> tuple[torch.cuda.CUDAGraph, Inputs, Tensor]:
        graph = torch.cuda.CUDAGraph()
        fixed = inputs.cloned()
        # A capture records without running. Freeing an older graph meanwhile would spoil it.
        with collector_paused(), torch.cuda.graph(graph, pool=self.pool, stream=_side_stream()):
            return graph, fixed, eager(step, fixed)
