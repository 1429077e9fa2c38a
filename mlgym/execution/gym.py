"""What it takes to run stacks somewhere."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from mlgym.core.events import (
    Message,
)
from mlgym.planning.capacity import Capacity

if TYPE_CHECKING:
    from mlgym.backends.work_item import WorkItem
    from mlgym.execution.shipping import Environment, ShippedData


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
        report: Callable[[Message], None],
        stop_asked: Callable[[], bool],
    ) -> None:
        """Train the assignments, to which `report` may add. When asked to stop, let running stacks checkpoint."""

    def close(self) -> None: ...
