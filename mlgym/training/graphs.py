"""Replays a stack's step as a CUDA graph, so that its kernels are launched with one call."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from mlgym.training.steps import Inputs, Step

WARM_UP_STEPS = 2  # these train as usual, and let the libraries allocate what a capture may not


class StepGraphs:
    """One graph for each shape of step. They run one at a time, so they share their memory."""

    def __init__(self, step: Callable[[Step, Inputs], Tensor]) -> None:
        self.eager = step
        self.seen: Counter[tuple[object, ...]] = Counter()
        self.graphs: dict[tuple[object, ...], tuple[torch.cuda.CUDAGraph, Inputs, Tensor]] = {}
        self.pool = torch.cuda.graph_pool_handle()
        self.stream = torch.cuda.Stream()

    def __call__(self, step: Step, inputs: Inputs) -> Tensor:
        shape = (step, inputs.x.shape, inputs.shared)
        self.seen[shape] += 1
        if self.seen[shape] <= WARM_UP_STEPS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                losses = self.eager(step, inputs)
            torch.cuda.synchronize()
            return losses
        if shape not in self.graphs:
            graph = torch.cuda.CUDAGraph()
            fixed = replace(inputs, x=inputs.x.clone(), y=inputs.y.clone(), keys=inputs.keys.clone())
            with torch.cuda.graph(graph, pool=self.pool, stream=self.stream):  # records without running
                losses = self.eager(step, fixed)
            self.graphs[shape] = graph, fixed, losses
        graph, fixed, losses = self.graphs[shape]
        fixed.x.copy_(inputs.x)
        fixed.y.copy_(inputs.y)
        fixed.keys.copy_(inputs.keys)
        graph.replay()
        return losses
