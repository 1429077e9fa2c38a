"""The mark of tests that need a GPU, and a stand-in with which a CPU takes a GPU's paths."""

from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@dataclass(frozen=True)
class Stream:
    device: torch.device
    is_default: bool = False

    def wait_stream(self, other):
        assert other.device == self.device


class Graph(TorchDispatchMode):
    """As a CUDA graph, it runs the same kernels on the same memory, and none of them while it is captured."""

    def __init__(self):
        super().__init__()
        self.calls, self.before, self.made = [], {}, {}

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if torch.Tag.data_dependent_output in func.tags:
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        given = tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}))
        for memory in _memories(given):
            if memory.data_ptr() not in self.made and memory.data_ptr() not in self.before:
                self.before[memory.data_ptr()] = memory, memory.clone()
        result = func(*args, **kwargs or {})
        known = self.made.keys() | self.before.keys()
        new = {memory.data_ptr(): memory for memory in _memories(result) if memory.data_ptr() not in known}
        self.made |= new
        if new or (func._schema.is_mutable and torch.Tag.inplace_view not in func.tags):
            self.calls.append((func, *given, tree_map_only(Tensor, Tensor.detach, result) if new else None))
        return result

    def end_capture(self):
        for memory, content in self.before.values():
            memory.copy_(content)
        for memory in self.made.values():
            memory.fill_(255)

    @torch.no_grad()
    def replay(self):
        for func, args, kwargs, places in self.calls:
            results = func(*args, **kwargs)
            for place, result in zip(tree_leaves(places), tree_leaves(results), strict=False):
                if place is not None:
                    place.copy_(result)


def _memories(values):
    return [value.untyped_storage() for value in tree_leaves(values) if isinstance(value, Tensor) and value.numel()]


@dataclass
class StandIn:
    """Takes the place of `torch.cuda`. The devices cpu:0 and cpu:1 stand for two GPUs."""

    free: int = 1 << 34
    fails_to_capture: bool = False
    current: Stream = field(default_factory=lambda: Stream(torch.device("cpu:0"), is_default=True))

    def install(self, monkeypatch, device_type="cpu"):
        monkeypatch.setattr("mlgym.backends.torch.gpu.GPU_TYPES", {device_type})
        monkeypatch.setattr("mlgym.backends.torch.kernels.products.suits_numpy", lambda tensor: False)
        replacements = {
            "CUDAGraph": Graph,
            "Stream": Stream,
            "current_stream": lambda: self.current,
            "device": lambda device: self.stream(Stream(device, is_default=True)),
            "stream": self.stream,
            "graph": self.capture,
            "mem_get_info": lambda device: (self.free, 1 << 34),
            "memory_reserved": lambda device: 0,
            "memory_allocated": lambda device: 0,
        }
        for name, replacement in replacements.items():
            monkeypatch.setattr(torch.cuda, name, replacement)
        return self

    @contextmanager
    def stream(self, stream):
        before, self.current = self.current, stream
        try:
            yield
        finally:
            self.current = before

    @contextmanager
    def capture(self, graph, stream, capture_error_mode):
        if stream.is_default:
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        try:
            with graph:
                yield
        finally:
            graph.end_capture()
        if self.fails_to_capture:
            raise RuntimeError("CUDA error: operation failed due to a previous error during capture")
        if stream != self.current:  # the kernels went to another stream
            graph.calls = []
