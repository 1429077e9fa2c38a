"""What training does differently on a GPU. Tests let a CPU take these paths too."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

GPU_TYPES = {"cuda"}


def is_gpu(device: torch.device) -> bool:
    return device.type in GPU_TYPES


def free_bytes(device: torch.device) -> int:
    """What torch keeps for reuse counts as free."""
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


@cache
def _stream_of(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@contextmanager
def on_gpu(device: torch.device) -> Iterator[None]:
    """Makes the GPU the current one, with a stream of its own, since the default stream cannot be captured.

    Eager steps run on it too, so no tensor and no node of autograd passes between streams.
    """
    with torch.cuda.device(device):
        callers, stream = torch.cuda.current_stream(), _stream_of(device)
        stream.wait_stream(callers)
        try:
            # In another thread, the user's code in a backward pass would run without being watched.
            with torch.cuda.stream(stream), torch.autograd.set_multithreading_enabled(False):
                yield
        finally:
            callers.wait_stream(stream)
