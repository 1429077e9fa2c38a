"""A run's state, with the few extra facts that only the board shows."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from mlgym.core.events import Event
from mlgym.runs.divergence import diverged_jobs
from mlgym.runs.short_epochs import Expander
from mlgym.runs.state import RunState

T = TypeVar("T")


class BoardState(RunState):
    def __init__(self) -> None:
        super().__init__()
        self.expand = Expander()  # for the lines that this state is read from
        self.curve_metrics: dict[str, None] = {}
        self.trial_metrics: dict[str, None] = {}
        self.final_metrics: dict[str, None] = {}  # of jobs of any role
        self.has_logged_files = False
        self.checkpoint_keys: set[str | None] = set()  # all that were ever named

    def apply(self, event: Event) -> None:
        super().apply(event)
        self.has_logged_files |= "files" in event
        match event["type"]:
            case "epoch":
                self.curve_metrics.update(dict.fromkeys(event["metrics"]))
            case "done" | "scores":
                self.final_metrics |= dict.fromkeys(event["metrics"])
                for job in self._named(event["jobs"]):
                    if job.role == "trial" and job.last_result:
                        self.trial_metrics |= dict.fromkeys(job.last_result.metrics)
            case "checkpoint" | "keep":
                self.checkpoint_keys.add(event["key"])


def until_next_event(compute: Callable[[RunState], T]) -> Callable[[RunState], T]:
    """A page asks several questions of each version of a run, and they share this answer."""
    known: WeakKeyDictionary[RunState, tuple[int, T]] = WeakKeyDictionary()

    @wraps(compute)
    def cached(state: RunState) -> T:
        found = known.get(state)
        if found is None or found[0] != state.next_seq:
            found = known[state] = state.next_seq, compute(state)
        return found[1]

    return cached


diverged = until_next_event(diverged_jobs)
