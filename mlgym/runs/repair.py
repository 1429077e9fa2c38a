"""Mends a log with damaged or missing lines. What a lost line said is rebuilt from the lines after it."""

import itertools
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import cast, get_args

import orjson

from mlgym.core.errors import InputError
from mlgym.core.events import DoneEvent, EpochEvent, Event
from mlgym.runs.log import LOG_NAME, MALFORMED, exclusive
from mlgym.runs.records import Job
from mlgym.runs.short_epochs import Expander
from mlgym.runs.state import RunState

_FIELDS = {get_args(kind.__annotations__["type"])[0]: kind.__required_keys__ for kind in get_args(Event)}


def repair(folder: Path) -> str:
    """Rewrite the log with all that can be read, keep the original beside it, and say what is left to do."""
    path = folder / LOG_NAME
    with exclusive(folder):
        original = path.read_bytes()
        try:
            RunState.read(folder)
            return f"{path} is whole."
        except InputError:
            pass
        expand = Expander()
        readable = [event for line in original.split(b"\n") if (event := _parsed(line, expand))]
        rebuilt = _Rebuilt()
        for event in _with_whole_launches(readable):
            rebuilt.take(event)
        rebuilt.restart_where_gaps_matter()
        names = (path.with_name(f"events.damaged-{number}.jsonl") for number in itertools.count(1))
        copy = next(name for name in names if not name.exists())
        lost = max(1, max((event["seq"] + 1 for event in readable), default=0) - rebuilt.kept)
        summary = f"The log was repaired, and lost {lost:,} of its events. The original is {copy.name}."
        rebuilt.add({"type": "note", "text": summary})
        try:
            copy.write_bytes(original)
            draft = path.with_name(".partial-events")
            draft.write_bytes(b"".join(rebuilt.lines))
            draft.replace(path)
        except OSError as error:
            raise InputError(f"Cannot write to the run folder {folder}: {error.strerror}.") from None
    launches = sum(event["type"] == "launch" for event in readable)
    if rebuilt.state.plan and launches == len(rebuilt.state.launches) == sum(e["type"] == "plan" for e in readable):
        return f"{summary}\nTo make up for them: mlgym resume {shlex.quote(str(folder))}"
    return f"{summary}\nA plan was lost. Run the config again with --out {folder}: its finished jobs are reused."


def _parsed(line: bytes, expand: Expander) -> Event | None:
    try:
        event = expand(orjson.loads(line))
        whole = _FIELDS[event["type"]] <= event.keys() and isinstance(event["seq"], int) and event["time"] >= 0
    except MALFORMED:
        return None
    return event if whole else None


def _with_whole_launches(events: list[Event]) -> Iterator[Event]:
    """A plan counts only with its launch, which names its code. The first launch stays, for the run's id."""
    kinds = [None, *(event["type"] for event in events), None]
    for index, event in enumerate(events):
        before, after = kinds[index], kinds[index + 2]
        lone_plan = event["type"] == "plan" and before != "launch"
        lone_launch = event["type"] == "launch" and after != "plan" and index > 0
        if not (lone_plan or lone_launch):
            yield event


class _Rebuilt:
    def __init__(self) -> None:
        self.state = RunState()
        self.lines: list[bytes] = []
        self.with_gaps: set[str] = set()
        self.kept = 0  # of the original's events

    def take(self, event: Event) -> None:
        try:
            self._fill_in_before(event)
            self.add(event)
            self.kept += 1
        except MALFORMED:  # a value is damaged, and may have changed the state before it raised
            self.state = RunState(map(orjson.loads, self.lines))

    def add(self, event: Event) -> None:
        stamped = cast(Event, {"seq": 0, "time": self.state.time, **event} | {"seq": len(self.lines)})
        self.state.apply(stamped)
        self.lines.append(orjson.dumps(stamped) + b"\n")

    def restart_where_gaps_matter(self) -> None:
        """A search such as halving decides by the curves, so there a job with a gap trains again."""
        search = self.state.plan.get("study", {}).get("search") or {}
        if self.with_gaps and search.get("use") not in ("search/grid", "search/random"):
            self.add({"type": "discard", "jobs": sorted(self.with_gaps), "restart": True})

    def _fill_in_before(self, event: Event) -> None:
        named = [] if event["type"] == "jobs" else cast(list[str], event.get("jobs", []))
        # These belong to no config until the next launch announces them, and finds their results.
        if unknown := [job for job in named if job not in self.state.all_jobs]:
            self.add({"type": "jobs", "jobs": [Job(job).record() for job in unknown]})
        if event["type"] == "start" and event["stack"] not in self.state.stacks:
            until = self.state.all_jobs[named[0]].epochs
            self.add(
                {
                    "type": "stack",
                    "stack": event["stack"],
                    "jobs": named,
                    "until": until,
                    "threads": 1,
                    "stackable": len(named) > 1,
                    "reason": None,
                }
            )
        elif event["type"] == "progress" and event["stack"] not in self.state.stacks:
            raise KeyError(event["stack"])
        elif event["type"] == "epoch":
            self._fill_in_epochs(event, [event["epoch"] - 1] * len(named))
        elif event["type"] == "done":
            self._fill_in_epochs(event, event["trained"])

    def _fill_in_epochs(self, event: EpochEvent | DoneEvent, trained: Iterable[int]) -> None:
        """A lost epoch stays as a gap in the curves, so that the later ones keep their numbers."""
        for job, expected in zip(event["jobs"], trained, strict=True):
            for epoch in range(len(self.state.all_jobs[job].history) + 1, min(expected, len(self.lines) + 10_000) + 1):
                self.with_gaps.add(job)
                self.add(
                    {
                        "type": "epoch",
                        "stack": event["stack"],
                        "jobs": [job],
                        "epoch": epoch,
                        "seconds": 0,
                        "metrics": {},
                    }
                )
