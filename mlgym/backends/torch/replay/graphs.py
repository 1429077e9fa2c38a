"""A function's kernels as a CUDA graph, which launches them all with one call."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tag, Tensor

from mlgym.backends.torch.gpu import free_bytes, is_gpu
from mlgym.backends.torch.replay.recording import Recorder, Recording
from mlgym.core.garbage import collector_paused

# These draw only with dropout, and a step that draws from torch's generator is refused before it is recorded.
_SELDOM_RANDOM = ("_scaled_dot_product", "_cudnn_rnn")
_USES_HOST = "it moves values between the CPU and the GPU"


class GraphRecorder(Recorder):
    """A graph takes any kernel of the GPU. It leaves out those of the CPU, and freezes the values that they give."""

    def __init__(self, room: int) -> None:
        super().__init__()
        self.room = room

    def unsuited(self, kernel: Any, given: list[Tensor]) -> str | None:
        name = kernel.overloadpacket.__name__
        # A graph keeps memory for all that it computes, and an audit makes two copies of all that it reads.
        if self.bytes + 3 * self.older_bytes > self.room:
            return "a graph of it would take too much of the GPU's memory"
        if Tag.nondeterministic_seeded in kernel.tags and not name.startswith(_SELDOM_RANDOM):
            return f"the kernel {name} is not known to be safe"
        on_host = [tensor for tensor in given if not is_gpu(tensor.device)]
        if on_host and (name == "copy_" or not all(map(self._is_constant, on_host))):
            return _USES_HOST
        return None

    def _is_constant(self, tensor: Tensor) -> bool:
        """A number that the step has made itself, as torch does of a Python number."""
        return tensor.ndim == 0 and tensor.untyped_storage().data_ptr() in self.made

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = super().__torch_dispatch__(func, types, args, kwargs)
        if func is torch.ops.aten._to_copy.default and isinstance(args[0], Tensor) and args[0].device != result.device:
            self.refusal = self.refusal or _USES_HOST
        return result


class CudaGraph(Recording):
    """It is captured on the current stream, which `on_gpu` has set."""

    def __init__(self, function: Callable[[], Sequence[Any]]) -> None:
        stream = torch.cuda.current_stream()
        # A capture records without running. This run shows which memory the function writes, and whether it can work.
        self.run_and_undo(GraphRecorder(room=free_bytes(stream.device) // 2), function)
        self.graph = torch.cuda.CUDAGraph()
        # Freeing an older graph would spoil the capture. Other threads, such as Dask's, may go on using CUDA.
        with collector_paused(), torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
            self.outputs = function()

    def replay(self) -> Sequence[Any]:
        self.graph.replay()
        return self.outputs
