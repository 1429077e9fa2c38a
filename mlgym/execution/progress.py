"""Shows a run's progress on stderr: a live bar in a terminal, plain lines in a pipe or a file."""

import sys
import time
from collections import Counter
from datetime import timedelta
from typing import Any

from mlgym.core.events import (
    DoneEvent,
    EpochEvent,
    Event,
    FailedEvent,
    ProgressEvent,
)
from mlgym.runs.progress import seconds_left, share_done
from mlgym.runs.state import RunState


class Display:
    def __init__(self, state: RunState, quiet: bool) -> None:
        self.state, self.quiet = state, quiet
        self.bar: Any = None
        self.next_at = 0.0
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
        if event["type"] == "note":
            self.say(event["text"])
        elif event["type"] == "failed":
            self._show_failure(event)
        elif event["type"] == "epoch" or event["type"] == "progress" or event["type"] == "done":
            self._show_progress(event)

    def _show_failure(self, event: FailedEvent) -> None:
        if event["error"] not in self.errors:
            self.errors.add(event["error"])
            job = self.state.jobs[event["jobs"][0]]
            settings = ", ".join(f"{name}={value}" for name, value in self.state.params(job).items())
            self.say(f"Job {job.id}{f' ({settings})' if settings else ''} failed:\n{event['error']}")

    def _show_progress(self, event: EpochEvent | ProgressEvent | DoneEvent) -> None:
        now = time.monotonic()
        if self.quiet or now < self.next_at:
            return
        share = share_done(self.state)
        line = self._line(share, event)
        if self.bar:
            self.bar.update(self.item, completed=share, description=line)
            pause = 0.2
        else:
            self.say(line)
            pause = 0.9 if event["type"] == "progress" else 2.0
        self.next_at = now + max(pause, 50 * (time.monotonic() - now))  # with many jobs, counting takes a while

    def _line(self, share: float, event: EpochEvent | ProgressEvent | DoneEvent) -> str:
        counts = Counter(map(self.state.status, self.state.jobs.values()))
        parts = [f"{share:4.0%}", f"{counts['done']:,}/{counts.total():,} jobs done"]
        if counts["failed"]:
            parts.append(f"{counts['failed']:,} failed")
        if event["type"] != "done":
            parts.append(f"epoch {event['epoch']}/{self.state.stacks[event['stack']]['until']}")
        if event["type"] == "progress":
            parts.append(f"batch {event['batch']:,}/{event['batches']:,}")
        if (left := seconds_left(self.state)) is not None:
            parts.append(f"{timedelta(seconds=round(left))} left")
        return "  ".join(parts)
