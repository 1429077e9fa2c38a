"""What trains a work item. Planning and execution know no more of it than this."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

from mlgym.backends.work_item import JobSpec, WorkItem
from mlgym.core.events import TrainingEvent
from mlgym.core.job_config import JobConfig
from mlgym.data.source import Data

# By `backend_name`: the module, whose class `Backend` is built with a device's name.
BACKENDS = {name: f"mlgym.backends.{name}.backend" for name in ("torch", "estimator", "ensemble")}


@dataclass(frozen=True)
class TrialStep:
    """What one step of one job has shown. The figures follow from sizes, never from timings."""

    seconds: float = 0.0  # roughly, on one core, without Python's share
    memory: int = 0  # bytes that the job needs while it trains
    rows: int = 1  # in the step
    weight_bytes: int = 0
    convolves: bool = False  # over two or more axes
    notes: list[str] = field(default_factory=list)  # for the user
    unmatched: dict[str, str] = field(default_factory=dict)  # optimizers' patterns without a parameter, and hints


class Backend(Protocol):
    def train(
        self, item: WorkItem, data: Data, emit: Callable[[TrainingEvent], None], stop_asked: Callable[[], bool]
    ) -> None:
        """Its last event is `done`, unless it raises: Paused, Unstackable, or the job's own error.

        Jobs without epochs train in turn, and `done` may name only the first few. See `in_turn.py`.
        """


class StackingBackend(Backend, Protocol):
    def try_job(self, job: JobSpec, data: Data, base: Path) -> TrialStep:
        """Raises whatever training and scoring the job would, as far as one batch shows."""

    def check_variants(self, job: JobSpec, data: Data, base: Path) -> Callable[[JobConfig, Iterable[str]], None]:
        """A function that builds some entries of a config which differs from the job's only in numbers."""

    def why_alone(self, jobs: list[JobSpec], data: Data, base: Path) -> str | None:
        """None if these jobs can be one work item."""

    def fast_paths(self, item: WorkItem, data: Data) -> dict[str, str]:
        """Those that the work item can expect, and why not the others."""


def open_backend(name: str, device: str) -> Any:
    """A `Backend`. That of torch is a `StackingBackend`."""
    return import_module(BACKENDS[name]).Backend(device)
