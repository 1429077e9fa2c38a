"""Shows a run's progress: a live bar in a terminal or a notebook, and plain lines on stderr in a pipe or a file."""

import html
import sys
import time
from collections import Counter
from datetime import timedelta

from mlgym.core.events import (
    DoneEvent,
    EpochEvent,
    Event,
    FailedEvent,
    ProgressEvent,
)
from mlgym.runs.progress import seconds_left, share_done
from mlgym.runs.state import RunState


class _TerminalBar:
    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

        columns = SpinnerColumn(), BarColumn(bar_width=20), TextColumn("{task.description}", markup=False)
        self.bar = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4)
        self.task = self.bar.add_task("starting", total=1)
        self.bar.start()

    def update(self, share: float, line: str) -> None:
        self.bar.update(self.task, completed=share, description=line)

    def say(self, text: str) -> None:
        self.bar.console.print(text, markup=False, highlight=False, soft_wrap=True)

    def close(self) -> None:
        self.bar.stop()


class _NotebookBar:
    """One output of the cell, which is replaced in place. It needs no widgets."""

    def __init__(self) -> None:
        from IPython.display import display

        self.output = display(self._drawn(0.0, "starting"), raw=True, display_id=True)

    def _drawn(self, share: float, line: str) -> dict[str, str]:
        return {"text/plain": line, "text/html": f'<progress value="{share:.3f}"></progress> {html.escape(line)}'}

    def update(self, share: float, line: str) -> None:
        self.output.update(self._drawn(share, line), raw=True)

    def say(self, text: str) -> None:
        print(text, flush=True)  # a notebook shows stderr in red

    def close(self) -> None:
        """The last state stays in the notebook."""


def _in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


class Display:
    def __init__(self, state: RunState, quiet: bool) -> None:
        self.state, self.quiet = state, quiet
        self.bar: _TerminalBar | _NotebookBar | None = None
        self.next_at = 0.0
        self.errors: set[str] = set()

    def __enter__(self) -> "Display":
        if not self.quiet and _in_notebook():
            self.bar = _NotebookBar()
        elif not self.quiet and sys.stderr.isatty():
            self.bar = _TerminalBar()
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar:
            self.bar.update(share := share_done(self.state), "  ".join(self._counts(share)))
            self.bar.close()

    def say(self, text: str) -> None:
        if self.bar:
            self.bar.say(text)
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
            self.bar.update(share, line)
            pause = 0.2
        else:
            self.say(line)
            pause = 0.9 if event["type"] == "progress" else 2.0
        self.next_at = now + max(pause, 50 * (time.monotonic() - now))  # with many jobs, counting takes a while

    def _counts(self, share: float) -> list[str]:
        counts = Counter(map(self.state.status, self.state.jobs.values()))
        parts = [f"{share:4.0%}", f"{counts['done']:,}/{counts.total():,} jobs done"]
        if counts["failed"]:
            parts.append(f"{counts['failed']:,} failed")
        return parts

    def _line(self, share: float, event: EpochEvent | ProgressEvent | DoneEvent) -> str:
        parts = self._counts(share)
        if event["type"] != "done":
            parts.append(f"epoch {event['epoch']}/{self.state.stacks[event['stack']]['until']}")
        if event["type"] == "progress":
            parts.append(f"batch {event['batch']:,}/{event['batches']:,}")
        if (left := seconds_left(self.state)) is not None:
            parts.append(f"{timedelta(seconds=round(left))} left")
        return "  ".join(parts)
