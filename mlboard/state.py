"""A run's state, with the few extra facts that only the board shows."""

from mlgym.core.events import Event
from mlgym.runs.state import RunState


class BoardState(RunState):
    def __init__(self) -> None:
        super().__init__()
        self.curve_metrics: dict[str, None] = {}
        self.trial_metrics: dict[str, None] = {}
        self.checkpoint_keys: set[str | None] = set()  # all that were ever named

    def apply(self, event: Event) -> None:
        super().apply(event)
        match event["type"]:
            case "epoch":
                self.curve_metrics.update(dict.fromkeys(event["metrics"]))
            case "done" | "scores":
                for job in self._named(event["jobs"]):
                    if job.role == "trial" and job.last_result:
                        self.trial_metrics |= dict.fromkeys(job.last_result.metrics)
            case "checkpoint" | "keep":
                self.checkpoint_keys.add(event["key"])
