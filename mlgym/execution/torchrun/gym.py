"""The gym under torchrun. Rank 0 plans, writes and prints, and all processes train one job at a time."""

import os
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from mlgym.core.events import (
    Message,
)
from mlgym.execution.gym import Assignment
from mlgym.planning.capacity import Capacity

if TYPE_CHECKING:
    from mlgym.execution.shipping import Environment


def join() -> bool:
    """Whether this is one of several processes that torchrun, or a launcher with its variables, has started.

    It returns in rank 0 alone. The others serve that one until it exits, however many runs it starts.
    """
    launched = all(name in os.environ for name in ("RANK", "LOCAL_RANK", "MASTER_ADDR", "MASTER_PORT"))
    if not launched or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return False
    from mlgym.execution.torchrun.team import team

    if team().rank:
        team().follow()
        raise SystemExit(0)
    return True


class TorchrunGym:
    def __init__(self, device: str | None) -> None:
        self.device = device
        self.mixing: dict[str, bool] = {}

    def capacity(self) -> Capacity:
        from mlgym.execution.torchrun.team import process_capacity

        return process_capacity(self.device)

    def train(
        self,
        environment: "Environment",
        assignments: deque[Assignment],
        report: Callable[[Message], None],
        stop_asked: Callable[[], bool],
    ) -> None:
        from mlgym.execution.runner import Runner
        from mlgym.execution.torchrun.probe import why_unshared
        from mlgym.execution.torchrun.team import team

        def note(text: str) -> None:
            report({"type": "note", "text": text})

        first_device = self.capacity().devices[0]
        device = "cpu" if first_device == "cpu" else self.device or "cuda"
        while assignments and not stop_asked():
            assignment = assignments.popleft()
            if why := why_unshared(assignment, self.mixing, note):
                note(f"Stack {assignment.item.stack} trains in one process: {why}.")
                Runner(first_device).run(assignment, report, stop_asked)
                continue
            ending = team().lead(device, environment, assignment, report, stop_asked)
            report(ending)
            if ending["type"] == "paused":  # any process may have been told to stop, and is then leaving
                return

    def close(self) -> None:
        """The other processes stay for the next run."""
