"""Runs tasks in this process, and turns whatever ends one into an event."""

import gc
import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from datastack import StorageError
from mlgym.backends.torch.batch_source import BatchSource, float_type
from mlgym.backends.torch.loop import Loop, Paused
from mlgym.backends.torch.randomness import own_random_state
from mlgym.config.plugins import describe_failure
from mlgym.core.errors import InputError, MLgymError
from mlgym.core.job_config import BuildError
from mlgym.data.source import Data
from mlgym.execution.gym import Assignment
from mlgym.execution.shipping import Environment
from mlgym.planning.capacity import Capacity, local_capacity
from mlgym.runs.log import Event


class Runner:
    """It holds one dataset at a time, however many tasks use it."""

    def __init__(self, device: str, loop: type[Loop] = Loop) -> None:
        self.device, self.loop = torch.device(device), loop
        self.held: tuple[str, Data] | None = None
        self.batch_source: BatchSource | None = None
        if self.device.type == "cuda":
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.cuda.set_device(self.device)

    def run(self, assignment: Assignment, emit: Callable[[Event], None], stop_asked: Callable[[], bool]) -> None:
        ending = None
        try:
            with cpu_settings(assignment.item.threads), gpu_settings() if self.device.type == "cuda" else nullcontext():
                self.loop(assignment.item, self._batch_source(assignment), emit, stop_asked).run()
        except Paused:
            ending = {"type": "paused"}
        except (Exception, SystemExit) as error:
            cause = (error.__cause__ or error) if isinstance(error, BuildError) else error
            ending = {"type": "error", **_diagnosis(cause)}
        if ending:
            gc.collect()  # a smaller stack may follow at once, and needs this one's memory
            emit(ending | {"stack": assignment.item.stack})

    def _batch_source(self, assignment: Assignment) -> BatchSource:
        if not self.held or self.held[0] != assignment.data.fingerprint:
            self.held = self.batch_source = None
            self.held = assignment.data.fingerprint, assignment.data.open(assignment.item.base)
        dtype = float_type(assignment.item.jobs[0].job_config["precision"])
        if not self.batch_source or self.batch_source.dtype != dtype:
            self.batch_source = None  # so that the two are not held at once
            self.batch_source = BatchSource(self.held[1], self.device, dtype)
        return self.batch_source


def _diagnosis(error: BaseException) -> dict[str, str]:
    if isinstance(error, StorageError) or (isinstance(error, MLgymError) and not isinstance(error, InputError)):
        return {"cause": "fatal", "error": str(error)}  # no job is at fault, and none would fare better
    out_of_memory = isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error)
    return {"cause": "memory" if out_of_memory else "raised", "error": describe_failure(error)}


@contextmanager
def cpu_settings(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # numbers below 1e-38 are many times slower, and weight decay breeds them
    try:
        with own_random_state():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


@contextmanager
def gpu_settings() -> Iterator[None]:
    """Deterministic kernels, in which float32 means float32."""
    memory: Any = torch.utils.deterministic
    mode = torch.get_deterministic_debug_mode()
    before = memory.fill_uninitialized_memory, torch.backends.cudnn.allow_tf32
    torch.set_deterministic_debug_mode("warn")  # as `use_deterministic_algorithms`, which imports for a second
    memory.fill_uninitialized_memory = torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(mode)
        memory.fill_uninitialized_memory, torch.backends.cudnn.allow_tf32 = before


class InlineGym:
    """Trains in the caller's process, where a debugger can follow."""

    def __init__(self, device: str | None) -> None:
        self.device = device

    def capacity(self) -> Capacity:
        return local_capacity(self.device, 1)

    def train(
        self,
        environment: Environment,
        assignments: deque[Assignment],
        report: Callable[[Event], None],
        stop_asked: Callable[[], bool],
    ) -> None:
        runner = Runner(self.capacity().devices[0])
        while assignments and not stop_asked():
            runner.run(assignments.popleft(), report, stop_asked)

    def close(self) -> None:
        """It holds nothing between stages."""
