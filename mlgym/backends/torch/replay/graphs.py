"""A function's kernels as a CUDA graph, which launches them all with one call."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch

from mlgym.backends.torch.replay.recording import Recorder, Recording
from mlgym.core.garbage import collector_paused


@cache
def _side_stream(device: int) -> torch.cuda.Stream:
    """One for each device, since each stream keeps its own workspaces."""
    return torch.cuda.Stream(device)


class CudaGraph(Recording):
    def __init__(self, function: Callable[[], Sequence[Any]]) -> None:
        stream = _side_stream(torch.cuda.current_device())
        # This first run shows which memory the function writes and whether it waits for the host. It also lets the
        # libraries allocate what they may not during a capture.
        stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(stream):
                self.run_and_undo(Recorder(for_tape=False), function)
        finally:
            torch.cuda.current_stream().wait_stream(stream)
        self.graph = torch.cuda.CUDAGraph()
        # A capture records without running. Freeing an older graph meanwhile would spoil it.
        with collector_paused(), torch.cuda.graph(self.graph, stream=stream):
            self.outputs = function()

    def replay(self) -> Sequence[Any]:
        self.graph.replay()
        return self.outputs
