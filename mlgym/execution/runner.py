"""Runs work items in this process, and turns whatever ends one into a message."""

import gc
from collections import deque
from collections.abc import Callable
from functools import cache, partial

import torch

from datastack import StorageError
from mlgym.backends.backend import Backend, open_backend
from mlgym.backends.work_item import Paused, WorkItem
from mlgym.config.user_code.failures import describe_failure
from mlgym.core.builder import BuildError
from mlgym.core.errors import InputError, MLgymError, Unstackable
from mlgym.core.events import ErrorMessage, Message
from mlgym.core.garbage import Collector
from mlgym.core.job_config import backend_name, dereferenced
from mlgym.core.registry import components
from mlgym.data.source import Data
from mlgym.execution.gym import Assignment
from mlgym.execution.shipping import Environment, reporting_reads
from mlgym.planning.capacity import local_capacity


class Runner:
    """It holds one dataset at a time, however many work items use it."""

    def __init__(self, device: str, torch_backend: Callable[[str], Backend] | None = None) -> None:
        self.device = device
        self.held: tuple[str, Data] | None = None
        self._torch_backend = torch_backend
        self._backends: dict[str, Backend] = {}
        self._collector = Collector()

    def run(self, assignment: Assignment, emit: Callable[[Message], None], stop_asked: Callable[[], bool]) -> None:
        item, emit = assignment.item, reporting_reads(emit, assignment.item.base)
        try:
            data = self._data(assignment)
            with self._collector.after_work():
                return self._backend(backend_name(item.jobs[0].job_config)).train(item, data, emit, stop_asked)
        except Paused:
            ending: Message = {"type": "paused", "stack": item.stack}
        except (Exception, SystemExit) as error:
            ending = _diagnosis(item, (error.__cause__ or error) if isinstance(error, BuildError) else error)
        gc.collect()  # a smaller stack may follow at once, and needs this one's memory
        return emit(ending)

    def _data(self, assignment: Assignment) -> Data:
        if not self.held or self.held[0] != assignment.data.fingerprint:
            self.held, self._backends = None, {}  # so that two datasets are not held at once
            self.held = assignment.data.fingerprint, assignment.data.open(assignment.item.base)
        return self.held[1]

    def _backend(self, name: str) -> Backend:
        if name not in self._backends:
            replaced = name == "torch" and self._torch_backend
            self._backends[name] = replaced(self.device) if replaced else open_backend(name, self.device)
        return self._backends[name]


def _diagnosis(item: WorkItem, error: BaseException) -> ErrorMessage:
    stack, model = item.stack, components().get(dereferenced(item.jobs[0].job_config["model"])["use"])
    if isinstance(error, Unstackable):
        return {"type": "error", "stack": stack, "cause": "unstackable", "error": str(error)}
    if isinstance(error, StorageError) or (isinstance(error, MLgymError) and not isinstance(error, InputError)):
        # No job is at fault, and none would fare better.
        return {"type": "error", "stack": stack, "cause": "fatal", "error": str(error)}
    out_of_memory = isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error)
    return {
        "type": "error",
        "stack": stack,
        "cause": "memory" if out_of_memory else "raised",
        "error": describe_failure(error, model.factory if model else None),
    }


class InlineGym:
    """Trains in the caller's process, where a debugger can follow."""

    def __init__(self, device: str | None) -> None:
        self.capacity = cache(partial(local_capacity, device, 1))

    def train(
        self,
        environment: Environment,
        assignments: deque[Assignment],
        report: Callable[[Message], None],
        stop_asked: Callable[[], bool],
    ) -> None:
        runner = Runner(self.capacity().devices[0])
        while assignments and not stop_asked():
            runner.run(assignments.popleft(), report, stop_asked)

    def close(self) -> None:
        """It holds nothing between stages."""
