"""What it takes to run stacks somewhere."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from mlgym.planning.capacity import Capacity
from mlgym.runs.log import Event

if TYPE_CHECKING:
    from mlgym.backends.work_item import WorkItem
    from mlgym.execution.shipping import Environment, ShippedData

ENDINGS = ("done", "paused", "error")
"""The last event of a task. An `error` has a `cause` (raised, memory, died or fatal) and its `error` text."""


@dataclass(frozen=True)
class Assignment:
    item: "WorkItem"
    data: "ShippedData"


class Gym(Protocol):
    def capacity(self) -> Capacity: ...

    def train(
        self,
        environment: "Environment",
        assignments: deque[Assignment],
        report: Callable[[Event], None],
        stop_asked: Callable[[], bool],
    ) -> None:
        """Work through the orders, to which `report` may add. When asked to stop, let running tasks checkpoint."""

    def close(self) -> None: ...
