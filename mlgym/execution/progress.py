"""Shows a run's progress on stderr: a live bar in a terminal, plain lines in a pipe or a file."""

import sys
import time
from collections import Counter
from datetime import timedelta
from typing import Any

from mlgym.runs.log import Event
from mlgym.runs.state import RunState


class Display:
    def __init__(self, state: RunState, quiet: bool) -> None:
        self.state, self.quiet = state, quiet
        self.bar: Any = None
        self.next_at = 0.0
        self.began: tuple[float, float] | None = None  # when training began, and how much was done by then
        self.errors: set[str] = set()

    def __enter__(self) -> "Display":
        if sys.stderr.isatty() and not self.quiet:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

            columns = SpinnerColumn(), BarColumn(bar_width=20), TextColumn("{task.description}", markup=False)
            self.bar = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4)
            self.item = self.bar.add_task("starting", total=1)
            self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar:
            self.bar.stop()

    def say(self, text: str) -> None:
        if self.bar:
            self.bar.console.print(text, markup=False, highlight=False, soft_wrap=True)
        elif not self.quiet:
            print(text, file=sys.stderr, flush=True)

    def __call__(self, event: Event) -> None:
        kind, now = event["type"], time.monotonic()
        if kind == "note":
            self.say(event["text"])
        elif kind == "failed" and event["error"] not in self.errors:
            self.errors.add(event["error"])
            params = self.state.params(self.state.jobs[event["jobs"][0]])
            settings = ", ".join(f"{name}={value}" for name, value in params.items())
            self.say(f"Job {event['jobs'][0]}{f' ({settings})' if settings else ''} failed:\n{event['error']}")
        elif kind == "start" and not self.began:
            self.began = now, self._share_done()
        elif kind in ("epoch", "progress", "done") and now >= self.next_at and not self.quiet:
            share = self._share_done()
            line = self._line(share, event)
            self.bar.update(self.item, completed=share, description=line) if self.bar else self.say(line)
            pause = 0.2 if self.bar else 0.9 if kind == "progress" else 2.0
            self.next_at = now + max(pause, 50 * (time.monotonic() - now))  # with many jobs, counting takes a while

    def _share_done(self) -> float:
        state = self.state
        epochs = sum(job.epochs if job.result or job.error else len(job.history) for job in state.jobs.values())
        within = sum(len(state.stacks[n]["jobs"]) * e["batch"] / e["batches"] for n, e in state.progress.items())
        return min(1.0, (epochs + within) / max(1, state.plan["total_epochs"]))

    def _line(self, share: float, event: Event) -> str:
        counts = Counter(map(self.state.status, self.state.jobs.values()))
        parts = [f"{share:4.0%}", f"{counts['done']:,}/{counts.total():,} jobs done"]
        parts += [f"{counts['failed']:,} failed"] if counts["failed"] else []
        if event["type"] != "done":
            parts.append(f"epoch {event['epoch']}/{self.state.stacks[event['stack']]['until']}")
        if event["type"] == "progress":
            parts.append(f"batch {event['batch']:,}/{event['batches']:,}")
        if self.began and share > self.began[1]:
            left = (time.monotonic() - self.began[0]) * (1 - share) / (share - self.began[1])
            parts.append(f"{timedelta(seconds=round(left))} left")
        return "  ".join(parts)
