"""A run's state, with the few extra facts that only the board shows."""

from mlgym.runs.log import Event
from mlgym.runs.state import RunState


class BoardState(RunState):
    def __init__(self) -> None:
        super().__init__()
        self.notes: list[Event] = []
        self.curve_metrics: dict[str, None] = {}
        self.trial_metrics: dict[str, None] = {}
        self.checkpoint_keys: set[str] = set()  # all that were ever named
        self._first_start: float | None = None  # of this launch
        self._epochs_trained = 0

    @property
    def epochs_per_second(self) -> float | None:
        """Over all jobs, since this launch began to train."""
        elapsed = self.time - (self._first_start or self.time)
        return self._epochs_trained / elapsed if self._epochs_trained and elapsed > 0 else None

    def apply(self, event: Event) -> None:
        super().apply(event)
        match event["type"]:
            case "epoch":
                self._epochs_trained += len(event["jobs"])
                self.curve_metrics.update(dict.fromkeys(event["metrics"]))
            case "done":
                for job in self._named(event):
                    if job.role == "trial" and job.last_result:
                        self.trial_metrics |= dict.fromkeys(job.last_result.metrics)
            case "launch":
                self._first_start, self._epochs_trained = None, 0
            case "start":
                self._first_start = self._first_start or event["time"]
            case "checkpoint" | "keep":
                self.checkpoint_keys.add(event["key"])
            case "note":
                self.notes.append(event)
